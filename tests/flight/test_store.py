import json
import os
import shutil
import threading
from dataclasses import replace
from io import FileIO
from pathlib import Path
from unittest.mock import Mock

import cv2

from edgefire.flight.events import Capture, Source
from edgefire.flight.loop import Watch
from edgefire.flight.plan import Outputs, Plan
from edgefire.flight.store import writer
from edgefire.flight.store.jsonl import LineFile
from edgefire.flight.store.writer import Writer
from edgefire.runtime.frame import Frame
from tests.flight.standins import (
    LABELS,
    Collector,
    count_frames,
    found,
    ground,
    read_lines,
    wait_for,
)

CAMERA = Source("camera 0", Path("camera"), 10)


def fly(plan, captures=None):
    captures = captures or [Capture(CAMERA, Frame(ground()), n, n / 10) for n in range(8)]
    with Outputs(plan) as outputs:
        outputs.open_files(LABELS)
        outputs.add(seen := Collector())
        Watch(lambda frame: found((9, 9, 40, 40)), outputs.alerter(LABELS), outputs.sinks).files(
            captures
        )
    assert [alert.type for alert in seen.alerts] == ["new", "end"]
    return " ".join(outputs.problems())


def test_video_plays_in_real_time_and_starts_anew_at_another_size(tmp_path):
    first = Capture(CAMERA, Frame(ground()))
    larger = replace(first, frame=Frame(ground((241, 401))))
    captures = [replace(first, time_s=0.55), replace(first, time_s=1.05)]
    assert fly(Plan(live=True, out=tmp_path), [*captures, replace(larger, time_s=1.55)]) == ""
    assert [count_frames(path) for path in sorted(tmp_path.glob("*/video/*"))] == [6, 1]


def test_nearly_full_disk_stops_pictures_while_events_and_alerts_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: (10**10, 10**10, 10**6))
    assert "Recording stopped for the video" in fly(Plan(live=True, out=tmp_path))
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["events.jsonl", "fires.geojson"]
    assert read_lines(tmp_path / "flight-0001/events.jsonl")[-1]["type"] == "stop"
    (fire,) = json.loads((tmp_path / "flight-0001/fires.geojson").read_text())["features"]
    assert fire["geometry"] is None


def test_alerts_go_on_when_the_log_cannot_be_written():
    assert "No space left" in fly(Plan(live=True, jsonl=Path("/dev/full")))


def test_lines_that_the_disk_refused_are_written_whole_when_it_is_back(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_RETRY_AFTER_S", 0)
    monkeypatch.setattr(writer, "_MENDED_AFTER_S", 0)
    lines, room, write = LineFile(FileIO(tmp_path / "log", "w"), "the log", True), [12], os.write

    def filling(descriptor, data):
        if not (taken := min(room[0], len(data))):
            raise OSError(28, "No space left on device")
        room[0] -= taken
        return write(descriptor, data[:taken])

    monkeypatch.setattr(os, "write", filling)
    for number in range(3):
        lines.add({"n": number})
    assert "No space left" in wait_for(lines.problem)
    room[0] = 1000
    lines.add({"n": 3})
    wait_for(lambda: lines.problem() is None)
    lines.close()
    assert read_lines(tmp_path / "log") == [{"n": number} for number in range(4)]


def test_disk_that_is_full_from_the_start_does_not_stop_a_camera(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "mkdir", full)
    assert "before it began" in fly(Plan(live=True, out=tmp_path / "out"))


def test_snapshots_go_on_without_a_video_encoder(tmp_path, monkeypatch):
    unopened = Mock(return_value=cv2.VideoWriter(), fourcc=cv2.VideoWriter.fourcc)
    monkeypatch.setattr(cv2, "VideoWriter", unopened)
    assert "cannot encode" in fly(Plan(live=True, out=tmp_path))
    assert cv2.imread(str(tmp_path / "flight-0001/snapshots/0001.jpg")).shape == (192, 320, 3)


def test_stalled_disk_blocks_nobody_and_its_queue_is_bounded():
    video, release = Writer("the video", backlog=4), threading.Event()
    for _ in range(100):
        video.submit(release.wait)
    assert video.skipped >= 95 and "left out" in video.problem()
    release.set()
    video.close()
