"""Whole commands, from start to exit, beside `yolo predict`. A part of benchmarks.speed."""

import os
import subprocess
import sys
import time
from functools import partial

import cv2

from benchmarks.timing import interleave

OFFLINE = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "False", "ORT_DISABLE_TELEMETRY": "1"}


def write_folder(folder, frames, size_wh, count):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        cv2.imwrite(str(folder / f"{index}.jpg"), cv2.resize(frames[index % len(frames)], size_wh))
    return folder


def compare_processes(peer, frames, options, targets):
    work, video, peaks_mb = options.work, options.data / "samples" / "burn.mp4", {}
    cv2.imwrite(str(work / "photo.jpg"), frames[0])
    # Each input, how much faster we aim to be, and how many rounds it gets.
    inputs = {
        "One 1080p photo": (work / "photo.jpg", 8, 5),
        "A 720p video": (video, 3, 3),
        "200 VGA pictures": (write_folder(work / "vga", frames, (640, 480), 200), 2, 1),
        "20 photos of 20 MP": (
            write_folder(work / "large", frames, (5472, 3648), 20),
            2,
            1,
        ),
    }
    ours = [sys.executable, "-m", "edgefire", "run", "--device", "cpu", "--jsonl", "run.jsonl"]
    model = options.data / "peer" / "yolov8n.onnx"
    theirs = [options.peer / "bin/yolo", "predict", f"model={model}", "save=False", "verbose=False"]
    # An installed package has its bytecode.
    environment = {**os.environ, **OFFLINE, "PYTHONDONTWRITEBYTECODE": ""}

    def run(side, *command):
        # GNU time is a small parent: a child of this process would start with its peak memory.
        command, started = ["time", "-f", "%M", *command], time.perf_counter()
        done = subprocess.run(command, capture_output=True, check=True, cwd=work, env=environment)
        peaks_mb[side] = int(done.stderr.split()[-1]) / 1024
        return [(time.perf_counter() - started) * 1000]

    for name, (source, target, rounds) in inputs.items():
        commands = {"ours": [*ours, source], "theirs": [*theirs, f"source={source}"]}
        ms = interleave({side: partial(run, side, *commands[side]) for side in commands}, rounds)
        sides = " against ".join(f"{ms[side] / 1000:.2f} s, {peaks_mb[side]:.0f} MB" for side in ms)
        targets.at_least(f"{name}, {sides}", ms["theirs"] / ms["ours"], target)
        if source.suffix == ".jpg":
            targets.at_least(f"{name}, in memory", peaks_mb["theirs"] / peaks_mb["ours"], 5)
        elif source == video:
            (long_ms,) = run("long", *ours, *[video] * 10)
            name = f"Ten times the frames, {long_ms / 1000:.1f} s, {peaks_mb['long']:.0f} MB"
            targets.at_least(f"{name}, per frame", 10 * ms["ours"] / long_ms, 1)
            targets.at_least(f"{name}, in memory", peaks_mb["ours"] / peaks_mb["long"], 0.95)
