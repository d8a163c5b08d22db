"""Run the GPU tests on a real GPU, then time a 1080p frame to boxes beside the usual way.

Usage: python benchmarks/gpu.py [--wheels DIR]

It works from a bare checkout, offline, with PyTorch and no TensorRT. Whatever Python packages
the machine lacks are taken from DIR. Exits 1 if a test fails or the gain is under 3x.
"""

import argparse
import functools
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TARGET = 3.0
CONF, IOU, FRAME_HW, INPUT_HW = 0.25, 0.7, (1080, 1920), (384, 640)
SCENES, ROUNDS, FRAMES_PER_ROUND = 6, 5, 200
PACKAGES = {
    "cuda.bindings": "cuda-bindings",
    "cv2": "opencv-python-headless",
    "yaml": "pyyaml",
    **{name: name for name in ("msgspec", "onnx", "onnxruntime", "psutil", "pytest", "rich")},
    **{name: name for name in ("safetensors", "setuptools", "torch", "torchvision", "typer")},
}


def is_installed(module):
    return all(map(importlib.util.find_spec, (module.partition(".")[0], module)))


def prepare(wheels, site):
    """Make the checkout importable, here and in child processes."""
    sys.path[:0] = [str(ROOT), site]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.getenv("PYTHONPATH")]))
    lacking = [package for module, package in PACKAGES.items() if not is_installed(module)]
    if lacking and not wheels:
        sys.exit(f"This machine lacks {', '.join(lacking)}. Bring wheels, and pass --wheels DIR.")
    if lacking:
        offline = ["--no-index", "--no-deps", "--find-links", wheels.resolve(), "--target", site]
        run("-m", "pip", "install", "--quiet", *offline, *lacking)
        importlib.invalidate_caches()
    if not is_installed("edgefire._core"):
        run("setup.py", "--quiet", "build_ext", "--inplace", "--build-temp", site)
        importlib.invalidate_caches()


def run(*arguments):
    if subprocess.run([sys.executable, *arguments], cwd=ROOT).returncode:
        sys.exit(f"This failed: python {' '.join(map(str, arguments))}")


def usual_way(device, nms):
    """OpenCV's letterbox, the same network in eager FP16, decoding in torch, and `nms`."""
    import cv2
    import torch

    from edgefire.runtime.description import STRIDES
    from edgefire.runtime.letterbox import place
    from tests.gpu.torch_network import bundled_network

    dtype = torch.float16 if device == "cuda" else torch.float32
    network = bundled_network(device, dtype == torch.float16)
    anchors = torch.tensor(
        [
            (x + 0.5, y + 0.5, stride)
            for stride in STRIDES
            for y in range(INPUT_HW[0] // stride)
            for x in range(INPUT_HW[1] // stride)
        ],
        device=device,
    )
    bins = torch.arange(16.0, device=device)

    @torch.inference_mode()
    def detect(frame):
        at = place(frame.shape[:2], INPUT_HW)
        small = cv2.resize(frame, (at.width, at.height))  # bilinear, which is the faster
        below, right = INPUT_HW[0] - at.height - at.top, INPUT_HW[1] - at.width - at.left
        padded = cv2.copyMakeBorder(
            small, at.top, below, at.left, right, cv2.BORDER_CONSTANT, value=(114,) * 3
        )
        planes = torch.from_numpy(cv2.cvtColor(padded, cv2.COLOR_BGR2RGB)).to(device)
        images = planes.permute(2, 0, 1)[None].contiguous().to(dtype) / 255
        classes, boxes = (torch.cat([m[0].flatten(1) for m in maps], 1) for maps in network(images))
        scores, class_ids = classes.float().sigmoid().max(0)
        picked = (scores > CONF).nonzero()[:, 0]
        reach = boxes[:, picked].T.float().reshape(-1, 4, 16).softmax(2) @ bins
        centres, strides = anchors[picked, :2], anchors[picked, 2:]
        xyxy = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1) * strides
        rows = torch.cat([xyxy, scores[picked, None], class_ids[picked, None]], 1)
        found = rows[nms(xyxy, scores[picked], class_ids[picked], IOU)[:300]].cpu().numpy()
        found[:, :4] = (found[:, :4] - (at.left, at.top) * 2) / (at.scale_xy * 2)
        return found

    return detect


def median_times_ms(ways, frames):
    """The ways take turns, and the first round is not counted."""
    times = {name: [] for name in ways}
    for round_number in range(ROUNDS + 1):
        for name, detect in ways.items():
            for index in range(FRAMES_PER_ROUND):
                started = time.perf_counter()
                detect(frames[index % len(frames)])
                if round_number:
                    times[name].append((time.perf_counter() - started) * 1000)
    return {name: statistics.median(values) for name, values in times.items()}


def compare(nms, standin=None):
    """Print both times, and return how many times faster ours is."""
    from edgefire import scenes
    from edgefire.backends.cuda.pipeline import GpuPipeline
    from edgefire.runtime.model import BUNDLED_MODEL, load_model
    from edgefire.runtime.options import Options
    from tests.gpu.torch_network import TorchNetwork

    frames = [shot.pixels for shot in scenes.stills(SCENES, FRAME_HW)]
    network = functools.partial(TorchNetwork, half=True, standin=standin)
    description = load_model(BUNDLED_MODEL).description
    with closing(GpuPipeline(network, description, Options(CONF, IOU, INPUT_HW))) as ours:
        ways = {"usual way": usual_way("cpu" if standin else "cuda", nms), "edgefire": ours}
        times = median_times_ms(ways, frames)
        print(f"{ours.gpu}, 1080p to boxes, median of {ROUNDS * FRAMES_PER_ROUND} frames")
        for name, detect in ways.items():
            boxes = sum(len(detect(frame)) for frame in frames)
            print(f"{name:<10} {times[name]:7.3f} ms   {boxes} boxes in {len(frames)} frames")
        stages = [ours.timed(frames[0])[1] for _ in range(3)][-1]
        print(", ".join(f"{stage} {ms:.3f} ms" for stage, ms in stages.items()))
    return times["usual way"] / times["edgefire"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheels", type=Path, metavar="DIR")
    with tempfile.TemporaryDirectory() as site:
        prepare(parser.parse_args().wheels, site)
        from edgefire.backends.cuda import NoGpu
        from edgefire.backends.cuda.driver import Gpu

        try:
            Gpu().close()
        except NoGpu as reason:
            sys.exit(str(reason))
        tests = subprocess.run(
            [sys.executable, "-m", "pytest", "tests/backends/test_device.py"], cwd=ROOT
        )
        from torchvision.ops import batched_nms

        gain = compare(batched_nms)
    print(f"{gain:.1f}x; the target is {TARGET:g}x")
    sys.exit(1 if tests.returncode or gain < TARGET else 0)


if __name__ == "__main__":
    main()
