"""However a run ends, or fails to begin, the pilot hears of it."""

import os
import signal
import subprocess
import sys

import pytest

from edgefire import DetectorFault
from edgefire.flight import watch
from edgefire.flight.sources.camera import CameraFeed
from tests.flight.autopilot import in_the_air
from tests.flight.standins import (
    Collector,
    FakeCamera,
    Seeing,
    wait_for,
    watching,
    write_red_model,
)
from tests.flight.test_camera import moving


def test_detector_that_fails_on_every_frame_ends_the_run(start, fire_stream, tmp_path):
    model = write_red_model(tmp_path / "nan.onnx", poison=True)
    with in_the_air() as (aircraft, station):
        run = start("--camera", fire_stream, "--model", model, "--mavlink", aircraft.url)
        assert run.wait(60) == 1
    assert station.texts()[-1] == "edgefire BLIND: detector fault" and not station.texts("watching")


def test_program_that_never_waits_still_learns_that_its_flight_has_died(monkeypatch):
    def broken(frame):
        raise DetectorFault("sticky")

    monkeypatch.setattr(watch, "GIVE_UP_AFTER_S", 0.1)
    feed, seen = CameraFeed("0", FakeCamera(moving)), Collector()
    with pytest.raises(DetectorFault, match="sticky"), watching(feed, broken, [seen]):
        wait_for(lambda: seen.state == "stopped")
    assert seen.healths[-1].cause == "detector fault"


def test_failing_search_is_a_problem_while_whole_frames_go_on(monkeypatch):
    def broken(self, spare_s):
        raise DetectorFault("NaN in a tile")

    monkeypatch.setattr(Seeing, "search", broken)
    seen = Collector()
    with watching(CameraFeed("0", FakeCamera(moving)), Seeing().detect, [seen]):
        wait_for(lambda: seen.problems("search") and len(seen.frames) > 5)


def test_dead_terminal_stops_nothing_and_sighup_is_told(fire_model):
    ours, terminal = os.openpty()
    with in_the_air() as (aircraft, station):
        words = ["--camera", "/nonexistent", "--model", fire_model, "--mavlink", aircraft.url]
        command = [sys.executable, "-m", "edgefire", "run", *words]
        options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
        options["env"] = os.environ | {"TERM": "xterm"}
        with subprocess.Popen(command, stderr=terminal, **options) as run:
            try:
                os.close(terminal)
                wait_for(lambda: b"Waiting" in os.read(ours, 999), 60)
                os.close(ours)
                wait_for(lambda: len(station.texts("BLIND: no camera")) >= 2)
                run.send_signal(signal.SIGHUP)
                assert run.wait(20) == 0
            finally:
                run.kill()
    assert [text for text in station.texts() if "no camera" not in text] == [
        "edgefire stopped, detection is off"
    ]


@pytest.mark.parametrize(
    ("mistake", "words", "text"),
    [
        ("hfov: 62,2", [], "bad options"),
        ("mount: 45", [], "bad options"),
        ("", ["--hvof", "62"], "bad options"),
        ("", ["--help"], None),
        ("hfov: 62,2", ["--announce-death"], "process died"),
        ("\thfov: [", ["--announce-death"], "process died"),
        ("hvof: 62", ["old.mp4"], None),
    ],
)
def test_mistake_in_the_config_does_not_keep_the_pilot_from_being_told(
    mistake, words, text, edgefire, tmp_path
):
    with in_the_air() as (aircraft, station):
        settings = f"camera: /nonexistent\nmavlink: {aircraft.url}  # the autopilot\n{mistake}\n"
        (tmp_path / "flight.yaml").write_text(settings)
        result = edgefire("run", "--config", "flight.yaml", *words)
    assert result.returncode == (0 if {"--announce-death", "--help"} & set(words) else 2)
    assert station.texts() == ([f"edgefire BLIND: {text}"] if text else [])
