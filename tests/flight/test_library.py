"""`Flight` as a program uses it."""

import csv
import json
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import pytest

from edgefire import DetectorFault, EdgefireError, Flight, FlightConfig, InputError, Pose
from edgefire.flight import health
from edgefire.flight.sources.camera import CameraFeed
from edgefire.sight import Seen
from tests.flight.autopilot import east_north_m
from tests.flight.standins import (
    Collector,
    FakeCamera,
    Feeder,
    Seeing,
    found,
    ground,
    read_lines,
    wait_for,
    with_flame,
)
from tests.flight.test_camera import moving

EXAMPLES = Path(__file__).parents[2] / "examples"
FLAME = (150, 90, 170, 102)
DESIGN = """
from edgefire import Flight, Pose  # also Alert and Sink

with Flight(on_alert=print) as flight:
    flight.feed(bgr, time_s=0.1, pose=Pose(lat=45.0, lon=7.0, height_m=100, yaw_deg=0,
                                           pitch_deg=-45, roll_deg=0, hfov_deg=70))
"""


@pytest.fixture
def red_by_default(monkeypatch, fire_model):
    """For programs that name no model."""
    from edgefire.sight import Sight

    def sight(model, **options):
        return Sight(fire_model, **options | {"second_look": False, "tile": False})

    monkeypatch.setattr("edgefire.flight.flight.Sight", sight)


def test_example_of_the_design_runs_and_prints_a_located_alert(red_by_default, capsys):
    names = {"bgr": with_flame(ground())}
    exec(DESIGN, names)
    assert names["flight"].health.frames == 1 and not capsys.readouterr().out
    # One frame is no alert yet, so here it stays in view for a second.
    lasting = DESIGN.replace("    flight.feed(", "    for n in range(10): flight.feed(")
    exec(lasting.replace("time_s=0.1", "time_s=n / 10"), names)
    new, end = capsys.readouterr().out.splitlines()
    assert new.startswith("new: FIRE") and " 45.000" in new and end.startswith("end: FIRE")


def test_alert_has_the_keys_of_its_json_as_attributes(tmp_path):
    alerts, pose = [], Pose(45, 7, height_m=100, yaw_deg=90, pitch_deg=-45, hfov_deg=70)
    sight, log = Seeing(lambda frame: found(FLAME)), tmp_path / "log"
    with Flight(FlightConfig(confirm=0), on_alert=alerts.append, sight=sight, jsonl=log) as flight:
        flight.feed(ground(), pose=pose)
    (record,) = read_lines(log)[0]["alerts"]
    values = {key: getattr(alerts[0], key) for key in record}
    assert json.loads(json.dumps(values, default=vars)) == record
    assert east_north_m(alerts[0].position) == pytest.approx((100, 0), abs=5)


def test_library_prints_nothing_and_leaves_signals_and_threads_alone(fire_model, tmp_path):
    program = f"""
import signal, sys, threading, numpy, edgefire
handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
before = handlers()
options = dict(model={str(fire_model)!r}, mqtt="mqtt://127.0.0.1:1", jsonl="/dev/full")
with edgefire.Flight(sources="absent.mp4", **options) as flight:
    assert handlers() == before
assert flight.problems and threading.active_count() == 1
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_two_flights_share_nothing(fire_model, fire_video):
    from_camera, from_program, handler = [], [], signal.getsignal(signal.SIGTERM)
    options = {"model": fire_model, "second_look": False, "on_alert": from_camera.append}
    with Flight(camera=fire_video, **options), Feeder(on_alert=from_program.append) as fed:
        fed.burn()
        fed.burn()
        wait_for(lambda: from_camera)
    assert {alert.id for alert in from_camera} == {1}
    assert [alert.id for alert in from_program if alert.type == "new"] == [1, 2]
    assert signal.getsignal(signal.SIGTERM) == handler


def test_program_that_stops_feeding_is_blind_and_may_reuse_its_buffer(monkeypatch):
    monkeypatch.setattr(health, "BLIND_AFTER_S", 0.2)
    seen, pixels = Collector(), ground()
    seen.wants_pixels = True
    with Flight(sight=Seeing(), sinks=[seen]) as flight:
        flight.feed(pixels)
        pixels[:] = 0
        wait_for(lambda: seen.state == "blind")
    assert seen.unseens[0].cause == "no frames" and (seen.frames[0].frame.pixels == ground()).all()
    with pytest.raises(EdgefireError, match="closed"):
        flight.feed(pixels)


def test_detector_fault_reaches_the_feeding_program_and_the_outputs():
    def broken(frame):
        raise DetectorFault("NaN")

    seen = Collector()
    with pytest.raises(DetectorFault), Flight(sight=Seeing(broken), sinks=[seen]) as flight:
        flight.feed(ground())
    assert not seen.frames and seen.unseens[0].cause == seen.healths[-1].cause == "detector fault"


def test_callback_that_raised_is_not_passed_over():
    with pytest.raises(EdgefireError, match="lable"), Feeder(on_alert=lambda a: a.lable) as fed:
        fed.burn()


@pytest.mark.parametrize(
    "options",
    [
        {"hfov": float("nan")},
        {"hfov": "62,2"},
        {"mount": (45, 0)},
        {"fov": 60},
        {"camera": 0, "sources": ["a.jpg"]},
        {"ground_station": "udpout:127.0.0.1:1"},
    ],
)
def test_bad_keywords_are_refused(options):
    with pytest.raises(InputError):
        Flight(sight=Seeing(), **options)


def test_config_shows_no_secret():
    secrets = {
        "camera": "rtsp://a:hunter2@b",
        "mqtt": "mqtt://a:hunter2@b",
        "view_token": "hunter2",
    }
    assert "hunter2" not in repr(FlightConfig(**secrets))


@pytest.mark.parametrize("poses", [lambda c: 1 / 0, lambda c: Pose(float("nan"), 7), lambda c: 5])
def test_broken_pose_source_costs_the_position_and_not_the_alert(poses):
    alerts, sight = [], Seeing(lambda frame: found(FLAME))
    with Flight(on_alert=alerts.append, sight=sight, poses=poses, confirm=0) as flight:
        flight.feed(ground())
    assert (alerts[0].label, alerts[0].position) == ("fire", None)
    assert [problem.kind for problem in flight.problems] == ["poses"]


class Recorded(Seeing):
    def __init__(self, seen=None):
        super().__init__()
        self.calls, self._seen = [], seen

    def look(self, frame, time_s=None):
        self.calls.append(("look", time_s))
        return super().look(frame)

    def search(self, spare_s):
        looks = sum(name == "look" for name, _ in self.calls)
        wait_for(lambda: len(self._seen.frames) == looks)  # it has been handed on already
        self.calls.append(("search", spare_s))

    def forget(self):
        self.calls.append(("forget", None))


def test_sight_is_told_of_photos_videos_and_each_change(fire_video, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "a.png"), ground())
    with Flight(sources=[photo, fire_video], sight=(sight := Recorded()), max_frames=3):
        pass
    assert sight.calls == [("look", None), ("forget", None), ("look", 0), ("look", 0.05)]
    with Flight(sight=(sight := Recorded())) as flight:
        for time_s in (5, 6, 1):
            flight.feed(ground(), time_s)
    assert sight.calls == [("look", 5), ("look", 6), ("forget", None), ("look", 1)]


def test_sight_searches_between_a_cameras_frames_and_forgets_on_reconnection():
    camera, seen = FakeCamera(lambda n: moving(n), fps=10), Collector()
    with Flight(source=CameraFeed("0", camera), sight=(sight := Recorded(seen)), sinks=[seen]):
        wait_for(lambda: len(sight.calls) >= 10)
        camera.picture, count = None, camera.count
        wait_for(lambda: camera.count > count + 1)
        camera.picture = moving
        wait_for(lambda: ("forget", None) in sight.calls)
    assert [name for name, _ in sight.calls[:10]] == ["look", "search"] * 5
    assert 0.02 < max(spare_s for _, spare_s in sight.calls[1:10:2]) < 0.2


def test_options_reach_sight_as_given(monkeypatch, fire_video, tmp_path):
    from typer.testing import CliRunner

    from edgefire.cli import app

    def sight(model, **options):
        given.append([options[name] for name in names])
        raise InputError("enough")

    given, names = [], ("second_look", "second_look_model", "tile", "tile_scale", "live")
    monkeypatch.setattr("edgefire.flight.flight.Sight", sight)
    monkeypatch.setattr("gc.disable", lambda: None)
    monkeypatch.setattr("edgefire.heap.share_one_heap", lambda: None)
    (config := tmp_path / "a.yaml").write_text("tile: false\ncamera: /nonexistent\n")
    for words in (
        [str(fire_video)],
        ["--config", str(config)],
        [str(fire_video), "--no-second-look", "--second-look-model=a", "--tile", "--tile-scale=2"],
    ):
        CliRunner().invoke(app, ["run", *words])
    assert given == [
        [None, None, None, None, False],
        [None, None, False, None, True],
        [False, Path("a"), True, 2, False],
    ]
    text = CliRunner().invoke(app, ["run", "--help"]).output
    assert text.index("Locating:") < text.index("--hfov DEG") < text.index("Pilot and broker:")


def test_doubted_boxes_are_logged_and_raise_no_alert(tmp_path):
    alerts, sight = [], Seeing(lambda frame: Seen(found(), found(FLAME, score=0.5)))
    with Flight(on_alert=alerts.append, sight=sight, confirm=0, jsonl=tmp_path / "log") as flight:
        flight.feed(ground())
    (line,) = read_lines(tmp_path / "log")
    assert (alerts, line["detections"]) == ([], [])
    assert line["doubted"] == [{"label": "fire", "score": 0.5, "box": list(FLAME)}]


def run_example(name, monkeypatch, *arguments):
    path = EXAMPLES / name
    assert len(path.read_text().splitlines()) < 40 and "from edgefire." not in path.read_text()
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(path), run_name="__main__")
    assert not any(thread.name == "detector" for thread in threading.enumerate())


def test_example_sink_writes_each_alert(red_by_default, monkeypatch, fire_video, tmp_path):
    run_example("csv_sink.py", monkeypatch, fire_video, table := tmp_path / "fires.csv")
    rows = list(csv.reader(table.read_text().splitlines()))
    assert [row[:2] for row in rows] == [["what", "id"], ["new fire", "1"], ["end fire", "1"]]


def test_example_poses_locate_a_video(red_by_default, monkeypatch, fire_video, tmp_path, capsys):
    rows = [f"{n / 10},45,7,100,0,-90,70\n" for n in range(30)]
    table = tmp_path / "poses.csv"
    table.write_text("time_s,lat,lon,height_m,yaw_deg,pitch_deg,hfov_deg\n" + "".join(rows))
    run_example("csv_poses.py", monkeypatch, fire_video, table)
    assert " 45.00000,7.00000 +-" in capsys.readouterr().out
