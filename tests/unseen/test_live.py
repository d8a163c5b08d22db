"""A live flight that doubts its picture is BLIND, and goes on scoring."""

import threading

import numpy as np
import pytest

from edgefire import Flight, Pose
from edgefire.flight.doubt.motion import Motion
from edgefire.flight.sources import gstreamer
from edgefire.flight.sources.camera import CameraFeed
from edgefire.flight.sources.devices import Camera as Device
from tests.flight import servers
from tests.flight.standins import (
    Collector,
    FakeCamera,
    Seeing,
    found,
    read_lines,
    video_frames,
    wait_for,
    watching,
)
from tests.unseen.footage import Camera
from tests.unseen.media import scene, write_video

GROUND = scene((180, 320))


def red_is_fire(frame):
    return found(*[(288, 148, 316, 176)] * int(frame.pixels[-18, -18, 2] > 240))


@pytest.mark.parametrize(("kind", "cause"), [("lens cap", "dark"), ("frozen", "frozen")])
def test_flame_in_a_doubted_picture_raises_its_alert(tmp_path, kind, cause):
    camera, lit, seen = Camera(GROUND, 0, (320, 180)), threading.Event(), Collector()

    def picture(count):
        pixels = camera.show(kind, count / 10)
        if lit.is_set():
            pixels[-32:-4, -32:-4] = (0, 60, 255)
        return pixels

    log, feed = tmp_path / "log.jsonl", CameraFeed("0", FakeCamera(picture, 10))
    with watching(feed, red_is_fire, [seen], jsonl=log) as flight:
        wait_for(lambda: flight.health.cause == f"picture {cause}")
        lit.set()
        wait_for(lambda: seen.alerts)
        assert flight.health.state == "blind" and seen.alerts[0].label == "fire"
    lines = [line for line in read_lines(log) if "source_frame" in line]
    (alerting,) = (line for line in lines if "alerts" in line)
    assert alerting["doubt"] == f"picture {cause}" and alerting["detections"]
    doubted = [line for line in lines if line["status"] == "blind"]
    assert doubted and not any("detections" in line for line in doubted)
    if kind == "lens cap":
        assert "watching" not in {health.state for health in seen.healths}
        assert [] not in [line.get("detections") for line in lines]


def test_frozen_camera_is_opened_anew_and_stays_blind(monkeypatch):
    monkeypatch.setattr("edgefire.flight.flight._REFRESH_AFTER_S", 0)
    monkeypatch.setattr("edgefire.flight.sources.camera._FIRST_REFRESH_S", 0.2)
    seen = Collector()
    with watching(CameraFeed("0", FakeCamera(lambda n: GROUND, 10)), red_is_fire, [seen]):
        wait_for(lambda: len({frame.source for frame in list(seen.frames)}) > 2)
    assert all(frame.doubt for frame in seen.frames if frame.source is not seen.frames[0].source)


@pytest.mark.parametrize(("speed", "doubted"), [(0, False), (8, True)])
def test_fed_poses_tell_a_hover_from_a_frozen_picture(speed, doubted):
    camera = Camera(GROUND, 0, (320, 180))
    with Flight(sight=Seeing()) as flight:
        for time_s in np.arange(0, 5, 0.2):
            scored = flight.feed(camera.hover(0), time_s, Pose(45 + speed * time_s / 111_000, 7))
    assert bool(scored.doubt) == doubted


def test_turning_on_the_spot_is_motion_and_no_pose_is_no_answer():
    captures = list(video_frames([GROUND] * 2, fps=1))
    turning = Motion(lambda capture: Pose(45, 7, pitch_deg=-90, yaw_deg=9 * capture.time_s))
    assert list(map(turning, captures)) == [None, True]
    assert list(map(Motion(lambda capture: None), captures)) == [None, None]


def test_rtsp_frames_carry_the_streams_own_times(tmp_path):
    with servers.rtsp_server(tmp_path) as url:
        publisher, feed = servers.Publisher(url, fps=10), CameraFeed(url)
        try:
            captures = (item for item in feed if getattr(item, "coding", None))
            stamped = (item for item in captures if item.coding.time_s is not None)
            first, second = next(stamped), next(stamped)
        finally:
            feed.close()
            publisher.close()
    apart_s = second.coding.time_s - first.coding.time_s
    assert apart_s == pytest.approx((second.index - first.index) / 10, abs=1e-3)


def test_file_whose_name_looks_like_a_pipeline_is_played(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not gstreamer.is_pipeline("big fire!.mp4")
    assert gstreamer.is_pipeline("filesrc location=a.mp4 ! decodebin")
    write_video("big fire!.mp4", pictures=[GROUND] * 2)
    camera = Device("big fire!.mp4")
    assert camera.read().width == 320 and camera.fps == 10
    camera.close()
