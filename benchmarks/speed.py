"""edgefire beside Ultralytics and OpenCV on this CPU. Exits 1 if a target is missed.

python -m benchmarks.speed DATA_FOLDER --peer VENV [--only frames sizes stages processes]
"""

import argparse
import itertools
import json
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.peak import report_peak
from benchmarks.processes import compare_processes
from benchmarks.stages import compare_stages
from benchmarks.timing import FRAME_HW, INPUT_HW, ROUNDS, Peer, Targets, interleave, timed
from edgefire import Detections, Detector
from edgefire.calibration.settings import Int8Settings
from edgefire.data.dataset import read_split
from edgefire.data.video import Video
from edgefire.export.portable import export
from edgefire.measure import accuracy
from edgefire.runtime.model import BUNDLED_MODEL, file_sha256

DEFAULT_PEER = "Ultralytics YOLOv8n, default ONNX, 640x640"


def peer_models(peer, data, work):
    """Each export's path and input size. We have no trained YOLO26n: its weights are random."""
    dataset = work / "data.yaml"
    settings = {"path": str(data / "wildfire"), "train": "images/train", "val": "images/val"}
    dataset.write_text(json.dumps(settings | {"names": ["fire", "smoke"]}))
    formats = {
        "onnx": {"format": "onnx"},
        "openvino": {"format": "openvino"},
        "openvino-int8": {"format": "openvino", "quantize": 8, "data": dataset},
    }
    models = {DEFAULT_PEER: (data / "peer" / "yolov8n.onnx", (640, 640))}
    for name, source in (("YOLOv8n", data / "peer" / "yolov8n.pt"), ("YOLO26n", "yolo26n.yaml")):
        for kind, options in formats.items():
            where = {"source": source, "folder": work, "name": f"{name.lower()}-{kind}"}
            path = peer.ask("export", **where, imgsz=INPUT_HW, **options)
            models[f"Ultralytics {name}, {kind}"] = (path, INPUT_HW)
    return models


def our_models(data, work):
    """Each file and its device. Exports are kept between runs, under their source's hash."""

    def exported(source, precision, **options):
        path = work / f"{file_sha256(source)[:12]}-{precision}.onnx"
        int8 = Int8Settings(data / "wildfire") if precision == "int8" else None
        if not path.exists():
            export(source, path, fp16=precision == "fp16", int8=int8, **options)
        return path

    imported = exported(data / "peer" / "yolov8n.pt", "fp32", imgsz=INPUT_HW)
    models = {}
    for name, source in (("FRW", BUNDLED_MODEL), ("YOLOv8n", imported)):
        files = {"fp32": source, **{kind: exported(source, kind) for kind in ("fp16", "int8")}}
        models |= {f"edgefire {name}, {kind}": (files[kind], "cpu") for kind in ("fp32", "int8")}
        for kind in ("fp16", "int8"):
            models[f"edgefire {name}, {kind}, openvino"] = (files[kind], "openvino")
    return models


def map50(predictions, split):
    return f"{accuracy.score(predictions, split.class_names, split, 0.25).map50:.3f}"


def compare_frames(peer, frames, options, targets):
    """From a 1080p frame of real fire to boxes."""
    np.save(options.work / "frames.npy", frames)
    theirs, ours = (
        peer_models(peer, options.data, options.work),
        our_models(options.data, options.work),
    )
    ask = partial(peer.ask, "predict", frames=options.work / "frames.npy")
    contestants = {
        name: partial(ask, model=path, imgsz=size) for name, (path, size) in theirs.items()
    }
    for name, (path, device) in ours.items():
        contestants[name] = partial(timed, Detector(path, imgsz=INPUT_HW, device=device), frames)
    ms = interleave(contestants, ROUNDS)

    scores = {}
    if options.accuracy:
        split = read_split(options.data / "wildfire", "test")
        pictures = [sample.path for sample in split.samples]
        for name, (path, device) in ours.items():
            detector = Detector(path, accuracy.PROTOCOL_CONF, imgsz=INPUT_HW, device=device)
            scores[name] = map50(accuracy.predict(detector, split), split)
        for name, (path, size) in theirs.items():
            if "YOLOv8n" in name:
                found = peer.ask("boxes", model=path, pictures=pictures, imgsz=size, conf=0.001)
                scores[name] = map50([as_prediction(*item) for item in found], split)
    for name, value in ms.items():
        print(
            f"| {name} | {value:.1f} | {ms[DEFAULT_PEER] / value:.2f} | {scores.get(name, '-')} |"
        )

    def best(prefix, *kinds):
        return min(ms[f"{prefix}, {kind}"] for kind in kinds)

    frw, same, peers = "edgefire FRW", "edgefire YOLOv8n", "Ultralytics YOLOv8n"
    default, tuned = ms[DEFAULT_PEER], min(ms[name] for name in theirs)
    floats = best(peers, "onnx", "openvino") / best(same, "fp32", "fp16, openvino")
    bytes_ = best(peers, "openvino-int8") / best(same, "int8", "int8, openvino")
    targets.at_least("FP32 against the default peer", default / best(frw, "fp32"), 3)
    targets.at_least("INT8 against the tuned peer", tuned / best(frw, "int8"), 2)
    targets.at_least("INT8 against our FP32", best(frw, "fp32") / best(frw, "int8"), 1.3)
    targets.at_least("Same weights against their default export", default / best(same, "fp32"), 2)
    targets.at_least("Same weights and shape, the best float of each", floats, 1)
    targets.at_least("Same weights and shape, the best INT8 of each", bytes_, 1)
    report_peak(best(frw, "fp32"), best(frw, "int8"))


def compare_sizes(peer, frames, options, targets):
    """Other frames than the one that we tuned for, each side at its defaults."""
    model, detector = options.data / "peer" / "yolov8n.onnx", Detector(device="cpu")
    for width, height in ((640, 480), (1280, 720), (3840, 2160), (5472, 3648)):
        sized = [cv2.resize(frame, (width, height)) for frame in frames[:3]]
        np.save(options.work / "sized.npy", sized)
        theirs = partial(peer.ask, "predict", model=model, frames=options.work / "sized.npy")
        ms = interleave({"ours": partial(timed, detector, sized), "theirs": theirs}, ROUNDS)
        name = f"A {width}x{height} frame, {ms['ours']:.1f} ms against {ms['theirs']:.1f}"
        targets.at_least(name, ms["theirs"] / ms["ours"], 2)


def as_prediction(picture_hw, rows):
    rows = np.array(rows, np.float32).reshape(-1, 6)
    found = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))
    return accuracy.Prediction(tuple(picture_hw), found)


SECTIONS = {
    "frames": compare_frames,
    "sizes": compare_sizes,
    "stages": compare_stages,
    "processes": compare_processes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--peer", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--work", type=lambda text: Path(text).resolve(), default="runs/benchmark")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--no-accuracy", dest="accuracy", action="store_false")
    options, targets = parser.parse_args(), Targets()
    options.work.mkdir(parents=True, exist_ok=True)
    with closing(Video(options.data / "samples" / "burn.mp4")) as video:
        frames = [
            cv2.resize(frame, FRAME_HW[::-1]) for frame in itertools.islice(video, 0, None, 10)
        ]
    with closing(Peer(options.peer, options.work / "peer.log")) as peer:
        for name in options.only:
            SECTIONS[name](peer, frames, options, targets)
    sys.exit(bool(targets.missed))


if __name__ == "__main__":
    main()
