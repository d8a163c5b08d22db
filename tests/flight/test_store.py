import json
import os
import shutil
from io import FileIO
from pathlib import Path
from unittest.mock import Mock

import cv2

from edgefire import Flight
from edgefire.flight.outputs import jsonl, recording
from edgefire.flight.outputs.jsonl import LineFile
from tests.flight.standins import (
    Seeing,
    count_frames,
    found,
    ground,
    read_lines,
)


def fly(frames=None, **options):
    """Feeds a live flight that sees a fire, and returns its problems."""
    alerts, sight = [], Seeing(lambda frame: found((9, 9, 40, 40)))
    with Flight(on_alert=alerts.append, sight=sight, **options) as flight:
        for time_s, pixels in frames or [(n / 10, ground()) for n in range(8)]:
            flight.feed(pixels, time_s)
    assert [alert.type for alert in alerts] == ["new", "end"]
    return " ".join(problem.text for problem in flight.problems)


def test_video_plays_in_real_time_and_starts_anew_at_another_size(tmp_path):
    frames = [(0.55, ground()), (1.05, ground()), (1.55, ground((241, 401)))]
    assert fly(frames, out=tmp_path) == ""
    assert [count_frames(path) for path in sorted(tmp_path.glob("*/video/*"))] == [6, 1]


def test_nearly_full_disk_stops_pictures_while_events_and_alerts_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: (10**10, 10**10, 10**6))
    assert "Recording stopped for the video" in fly(out=tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["events.jsonl", "fires.geojson"]
    assert read_lines(tmp_path / "flight-0001/events.jsonl")[-1]["type"] == "stop"
    (fire,) = json.loads((tmp_path / "flight-0001/fires.geojson").read_text())["features"]
    assert fire["geometry"] is None


def test_alerts_go_on_when_the_log_cannot_be_written():
    assert "No space left" in fly(jsonl="/dev/full")


def test_alerts_and_the_latest_lines_are_written_whole_when_the_disk_is_back(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "RETRY_AFTER_S", 0)
    monkeypatch.setattr(recording, "_MENDED_AFTER_S", 0)
    lines, room, write = LineFile(FileIO(tmp_path / "log", "w"), "the log", True), [12], os.write

    def filling(descriptor, data):
        if not (taken := min(room[0], len(data))):
            raise OSError(28, "No space left on device")
        room[0] -= taken
        return write(descriptor, data[:taken])

    monkeypatch.setattr(os, "write", filling)
    monkeypatch.setattr(jsonl, "_BACKLOG_LINES", 2)
    for number in range(7):
        lines.add({"n": number}, vital=number == 2)
    assert "No space left" in lines.problem().text
    room[0] = 1000
    lines.add({"n": 7})
    assert lines.problem().kind == "behind"
    lines.close()
    assert [line["n"] for line in read_lines(tmp_path / "log")] == [0, 1, 2, 6, 7]


def test_disk_that_is_full_from_the_start_does_not_stop_a_camera(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "mkdir", full)
    assert "Recording did not start" in fly(out=tmp_path / "out")


def test_snapshots_go_on_without_a_video_encoder(tmp_path, monkeypatch):
    unopened = Mock(return_value=cv2.VideoWriter(), fourcc=cv2.VideoWriter.fourcc)
    monkeypatch.setattr(cv2, "VideoWriter", unopened)
    assert "cannot encode" in fly(out=tmp_path)
    assert cv2.imread(str(tmp_path / "flight-0001/snapshots/0001.jpg")).shape == (192, 320, 3)
