"""Ten times the files and ten times the frames: the CPU time and peak memory of `edgefire run`.

    python -m benchmarks.scaling [--count 10000]

The network is the tests' tiny one, so that what is timed is everything round it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.flight.standins import write_red_model
from tests.unseen.media import FRAMES, as_image, ffmpeg, scene, write_video


def measure(source: Path, model: Path, count: int) -> tuple[float, float]:
    log = source.with_suffix(".jsonl")
    words = ["run", source, "--model", model, "--jsonl", log]
    command = [sys.executable, "-m", "edgefire", *map(str, words)]
    _, status, used = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    with log.open() as lines:
        if status or sum('"status": "ok"' in line for line in lines) != count:
            raise SystemExit(f"Not all of {source.name} was scored.")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    most = parser.parse_args().count
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        model, clip = write_red_model(root / "red.onnx"), write_video(root / "clip.mp4", "-bf", 0)
        as_image(scene()).save(root / "a.jpg")

        def folder(count: int) -> Path:
            (root / f"folder{count}").mkdir()
            for index in range(count):
                os.link(root / "a.jpg", root / f"folder{count}/{index:05}.jpg")
            return root / f"folder{count}"

        def video(count: int) -> Path:
            repeated = ["-stream_loop", count // FRAMES, "-i", clip, "-frames", count]
            return ffmpeg(*repeated, "-c", "copy", root / f"video{count}.mp4")

        print("| Input | CPU time | Peak memory |")
        for make, noun in ((folder, "photos in one folder"), (video, "frames of H.264")):
            for count in (most // 10, most):
                seconds, megabytes = measure(make(count), model, count)
                print(f"| {count:,} {noun} | {seconds:.1f} s | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
