import signal
import socket
import threading
import time

import numpy as np
import pytest

from edgefire.cli import systemd
from edgefire.errors import DetectorFault
from edgefire.flight import health
from edgefire.flight.sources.camera import CameraFeed
from tests.flight import servers
from tests.flight.standins import (
    Collector,
    FakeCamera,
    found,
    ground,
    read_lines,
    wait_for,
    watching,
)

GROUND = ground()


def moving(count):
    return np.roll(GROUND, count, axis=1)


def grainy(pixels, seed):
    grain = np.random.default_rng(seed).normal(0, 2, GROUND.shape[:2])[..., None]
    return np.clip(pixels + grain + np.zeros(3), 0, 255).astype(np.uint8)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(health, "BLIND_AFTER_S", 0.6)
    monkeypatch.setattr(health, "STEADY_AFTER_S", 0.1)


def test_each_way_of_going_blind_is_announced_and_so_is_the_recovery(quick):
    camera, seen, running, faults = FakeCamera(), Collector(), threading.Event(), []
    running.set()

    def detect(frame):
        running.wait()
        if faults:
            raise faults[0]
        return found()

    troubles = {
        "no camera": lambda: None,
        "picture frozen": lambda: setattr(camera, "picture", lambda n: GROUND),
        "picture flat": lambda: setattr(camera, "picture", lambda n: grainy(200, n)),
        "detector fault": lambda: faults.append(DetectorFault("NaN")),
        "detector stuck": running.clear,
        "camera lost": lambda: setattr(camera, "picture", None),
    }
    with watching(CameraFeed("0", camera), detect, [seen]):
        for cause, begin in troubles.items():
            begin()
            wait_for(lambda cause=cause: seen.state == "blind" and seen.healths[-1].cause == cause)
            assert seen.unseens[-1].cause == cause
            before, camera.picture = len(seen.frames), moving
            faults.clear()
            running.set()
            wait_for(lambda: seen.state == "watching")
            assert any((frame.recovered_after_s or 0) >= 0.6 for frame in seen.frames[before:])
    assert seen.state == "stopped"


def test_camera_whose_driver_hangs_is_opened_anew(monkeypatch):
    monkeypatch.setattr("edgefire.flight.sources.camera._HUNG_S", 0.3)
    release, seen = threading.Event(), Collector()
    cameras = [FakeCamera(lambda n: release.wait() and GROUND), *[FakeCamera(moving)] * 9]
    with watching(CameraFeed("0", lambda spec: cameras.pop(0)), lambda frame: found(), [seen]):
        wait_for(lambda: len(seen.frames) > 3)
        release.set()


def test_one_frame_is_not_health(quick):
    camera, seen = FakeCamera(), Collector()
    with watching(CameraFeed("0", camera), lambda frame: found(), [seen]):
        wait_for(lambda: seen.state == "blind")
        camera.picture = lambda n: setattr(camera, "picture", None) or GROUND
        wait_for(lambda: seen.frames)
        time.sleep(0.8)
    assert "watching" not in {report.state for report in seen.healths}


def test_slow_detector_gets_the_newest_frame_and_drops_are_counted():
    camera, seen, behind = FakeCamera(moving), Collector(), []

    class Lag(Collector):
        def scored(self, scored):
            behind.append(camera.count - scored.index)

    spec = "a pipeline too long to be a file's name " * 9
    with watching(CameraFeed(spec, camera), lambda f: time.sleep(0.1) or found(), [seen, Lag()]):
        wait_for(lambda: len(seen.frames) >= 10)
    last = seen.frames[-1]
    assert last.dropped >= last.index - len(seen.frames) + 1 > 10
    assert np.median(behind) < 12 and last.age_ms >= 100


def test_watchdog_follows_the_loop_and_not_the_camera(monkeypatch, tmp_path):
    camera, stuck, release = FakeCamera(), threading.Event(), threading.Event()

    def detect(frame):
        stuck.set()
        release.wait()
        return found()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(tmp_path / "notify"))
        manager.settimeout(5)
        monkeypatch.setenv("NOTIFY_SOCKET", address)
        with watching(CameraFeed("0", camera), detect, []) as flight:
            threading.Thread(target=systemd.serve, args=[flight]).start()
            assert [manager.recv(64) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
            camera.picture = moving
            assert stuck.wait(5)
            manager.settimeout(1.2)
            with pytest.raises(TimeoutError):
                for _ in range(4):  # a few may have been on their way
                    manager.recv(64)
            release.set()


def test_rtsp_camera_that_is_absent_freezes_dies_and_returns_larger(start, fire_model, tmp_path):
    log = tmp_path / "frames.jsonl"

    def latest_is(**fields):
        return wait_for(
            lambda: any(fields.items() <= line.items() for line in read_lines(log)[-1:])
        )

    with servers.rtsp_server(tmp_path) as url:
        secret = url.replace("//", "//pilot:hunter2@")
        run = start("--camera", secret, "--model", fire_model, "--jsonl", log, "--out", "out")
        latest_is(status="blind", cause="no camera")
        publisher = servers.Publisher(url)
        try:
            latest_is(status="ok", width=320)
            publisher.frozen = True
            latest_is(cause="picture frozen")
            publisher.frozen = False
            latest_is(status="ok")
            publisher.close()
            latest_is(cause="camera lost")
            publisher = servers.Publisher(url, (240, 400))
            latest_is(status="ok", width=400)
            run.send_signal(signal.SIGTERM)
            assert run.wait(10) == 0
        finally:
            publisher.close()
    lines = read_lines(log)
    assert all(("detections" in line) == (line["status"] == "ok") for line in lines)
    assert sum("recovered_after_s" in line for line in lines) >= 3
    kept = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in kept)
    assert read_lines(tmp_path / "out/flight-0001/events.jsonl")[-1]["type"] == "stop"
