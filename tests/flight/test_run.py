import json
import os
import shutil
import subprocess
import sys

import cv2
import pytest

from tests.flight import autopilot
from tests.flight.standins import count_frames, ground, read_lines, with_flame, write_red_model

FLAME_JPEG = cv2.imencode(".jpg", with_flame(ground()))[1].tobytes()


@pytest.fixture
def run(edgefire, fire_model):
    return lambda *arguments: edgefire("run", "--model", fire_model, *arguments)


def test_unreadable_files_are_named_and_the_rest_is_scored(run, fire_video, tmp_path):
    (tmp_path / "half.jpg").write_bytes(FLAME_JPEG[: len(FLAME_JPEG) // 2])
    (tmp_path / "cut.avi").write_bytes(fire_video.read_bytes()[: fire_video.stat().st_size // 2])
    (tmp_path / "whole.jpg").write_bytes(FLAME_JPEG)
    cv2.imwrite(str(tmp_path / "clear.png"), ground())
    result = run("half.jpg", "cut.avi", "absent.mp4", "whole.jpg", "clear.png", "--jsonl", "-")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    skipped = [line for line in lines if line["status"] != "ok"]
    assert result.returncode == 2
    assert list(dict.fromkeys(line["source"] for line in skipped)) == [
        "half.jpg",
        "cut.avi",
        "absent.mp4",
    ]
    assert all("detections" not in line and line["source"] in result.stderr for line in skipped)
    assert [line["frame"] for line in lines] == list(range(len(lines)))
    assert [[d["label"] for d in line["detections"]] for line in lines[-2:]] == [["fire"], []]


def test_odd_names_are_saved_and_a_second_run_overwrites_nothing(run, fire_video, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("[red]\x1b%d é.JPG", os.fsdecode(b"caf\xe9.jpg")):
        (folder / name).write_bytes(FLAME_JPEG)
    shutil.copy(fire_video, folder / "12:30 %03d.avi")

    def saved():
        result = run("in", "--out", "out")
        assert result.returncode == 0 and result.stdout == "" and "\x1b" not in result.stderr
        return {path: path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file()}

    first, both = saved(), saved()
    assert first.items() < both.items() and len(both) == 2 * len(first)
    assert len(list(tmp_path.glob("out/*.*"))) == 6
    assert count_frames(tmp_path / "out/12:30 %03d.mp4") == 60


def test_nan_from_the_network_is_an_error_and_never_an_empty_result(edgefire, fire_video, tmp_path):
    model = write_red_model(tmp_path / "nan.onnx", poison=True)
    result = edgefire("run", fire_video, "--model", model, "--jsonl", "-")
    line = json.loads(result.stdout)
    assert result.returncode == 1 and line["status"] == "blind" and "detections" not in line


def test_video_with_a_log_is_located_from_a_config_file(run, fire_video, tmp_path):
    def state_at(t):
        return autopilot.State(yaw_deg=90 * (t > 3), gimbal_pitch_deg=-45)

    autopilot.write_tlog(tmp_path / "a.tlog", state_at, 9)
    settings = "camera: 0\nhfov: 40\ntlog: a.tlog\ntlog-start: 5\nout: out\nvideo: no\n"
    (tmp_path / "flight.yaml").write_text(settings)
    assert run(fire_video, "--config", "flight.yaml").returncode == 0
    fire, track = json.loads((tmp_path / "out/flight-0001/fires.geojson").read_text())["features"]
    lon, lat = fire["geometry"]["coordinates"]
    assert ((lon - 7) * autopilot.M_PER_LON, lat) == pytest.approx((100, 45), rel=0.05)
    assert track["geometry"]["type"] == "LineString" and not any(tmp_path.glob("out/*.mp4"))


def test_dji_photos_are_located_from_their_tags(run, real_data):
    result = run(real_data / "samples/dji/DJI_0020.JPG", "--conf", 0.01, "--jsonl", "-")
    place = json.loads(result.stdout)["alerts"][0]["position"]
    assert (place["lat"], place["lon"]) == pytest.approx((46.842778, -91.994299), abs=2e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Name pictures"),
        ("a.jpg --jsonl b.jpg", "would overwrite"),
        ("rtsp://user:hunter2@127.0.0.1/a", "--camera"),
        ("a.mp4 --tlog a.tlog", "--tlog-start"),
        ("a.mp4 --mount 45", "Down is negative"),
        ("a.mp4 --hfov nan", "--hfov"),
    ],
)
def test_bad_options_are_refused(run, arguments, cause):
    result = run(*arguments.split())
    assert result.returncode == 2 and cause in result.stderr and "hunter2" not in result.stderr


def test_demo_needs_no_extra_and_no_network_and_ends_with_a_report(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "pymavlink", "paho", "rasterio"]))
def guard(event, arguments):
    assert event not in ("socket.connect", "socket.bind", "socket.sendto"), event
sys.addaudithook(guard)
from edgefire.cli import main
main()
"""
    command = [sys.executable, "-c", script, "demo", "--frames", "30"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    flight = tmp_path / "runs/demo/flight-0001"
    assert count_frames(tmp_path / "runs/demo/patrol.mp4") == 30
    assert any(
        line["type"] == "new" and line["position"] for line in read_lines(flight / "events.jsonl")
    )
    assert "data:image/jpeg" in (flight / "report.html").read_text()
