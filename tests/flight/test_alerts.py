import gc

import pytest

from edgefire.flight.alerts.labels import alert_labels
from edgefire.flight.events import Event, Position
from edgefire.flight.outputs.pilot import Pilot
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.rig import Rig
from tests.flight.standins import alerter, found, ground, read_lines, video_frames

FLAME, OTHER_FLAME, PLUME = (150, 100, 160, 110), (40, 100, 50, 110), (140, 30, 200, 104, 1)
DOWN = {"height_m": 100, "pitch_deg": -90, "yaw_deg": 0}


def told(script, fps=10, pictures=None, **options):
    """(frame, type, id, label) of each alert, for a list of each frame's boxes."""
    watcher, frames = alerter(**options), video_frames(pictures or [ground()] * len(script), fps)
    return [
        (capture.index, alert.type, alert.event.id, alert.event.label)
        for capture, boxes in zip(frames, script, strict=True)
        for alert in watcher.observe(capture, found(*boxes)).alerts
    ]


@pytest.mark.parametrize("fps", [1, 5, 30])
def test_flash_of_two_frames_raises_nothing(fps):
    assert told([[FLAME]] * 2 + [[]] * 20 + [[FLAME]] + [[]] * 5, fps) == []


@pytest.mark.parametrize(("fps", "frame"), [(1, 2), (10, 4), (30, 14)])
def test_lasting_fire_raises_one_alert_after_half_a_second(fps, frame):
    assert told([[FLAME]] * 40, fps) == [(frame, "new", 1, "fire")]


def test_fire_that_flickers_or_hides_keeps_its_id_and_ends_when_gone():
    script = [[FLAME], []] * 15 + [[]] * 60 + [[FLAME]] * 10 + [[]] * 110
    assert [alert[1:3] for alert in told(script)] == [("new", 1), ("end", 1)]


def test_smoke_and_its_flames_are_one_event_and_another_fire_is_another():
    script = [[PLUME]] * 10 + [[PLUME, FLAME]] * 10 + [[PLUME, FLAME, OTHER_FLAME]] * 10
    assert told(script) == [
        (4, "new", 1, "smoke"),
        (14, "update", 1, "fire"),
        (24, "new", 2, "fire"),
    ]


@pytest.mark.parametrize("step_px", [20, 60])
def test_small_fire_is_followed_through_a_fast_pan(step_px):
    wide = ground((192, 640))
    pictures = [wide[:, n * step_px :][:, :320].copy() for n in range(5)]
    script = [[(300 - n * step_px, 90, 304 - n * step_px, 94)] for n in range(5)]
    assert told(script, 5, pictures) == [(2, "new", 1, "fire")]
    # Boxes that jump as far over ground that stands still are not one thing.
    assert told(script, 5) == []


def test_hidden_fire_is_carried_along_at_a_high_frame_rate():
    wide = ground((192, 640))
    pictures = [wide[:, 3 * n :][:, :320].copy() for n in range(90)]
    script = [[] if 20 < n < 70 else [(300 - 3 * n, 90, 304 - 3 * n, 94)] for n in range(90)]
    assert told(script, 30, pictures) == [(14, "new", 1, "fire")]


@pytest.mark.parametrize(("north_deg", "last"), [(0, ("update", 1)), (0.001, ("new", 2))])
def test_second_pass_keeps_the_id_only_at_the_same_place(north_deg, last):
    def pose(capture):
        return Pose(45 + north_deg * (capture.index > 100), 7, altitude_m=600, **DOWN)

    alerts = told([[FLAME]] * 10 + [[]] * 120 + [[FLAME]] * 10, poses=pose, rig=Rig(hfov_deg=70))
    assert [alert[1:3] for alert in alerts] == [("new", 1), ("end", 1), last]


def test_longest_text_fits_a_statustext():
    event = Event(999999, "smoke", 1.0, position=Position(-33.123456, -122.123456, 1234.5))
    assert event.summary() == "SMOKE 100% -33.12346,-122.12346 +-1234m #999999"


def test_only_fire_and_smoke_classes_raise_alerts():
    names = ["Fire", "fire hydrant", "flames", "white_smoke", "no-smoke", "fuego"]
    assert alert_labels(names, ["fuego=fire"]) == ["fire", None, "fire", "smoke", None, "fire"]


@pytest.mark.parametrize(
    ("label", "names"),
    [
        (
            "fire",
            "ground fire|Crown_Fire|small_fire|fire-large|SmallFire|groundfire|Wildfire|fire2",
        ),
        ("fire", "fire and smoke|firesmoke|fire_no_smoke|Open Flames|fire (night)|blaze"),
        ("smoke", "smoke_no_fire|northern smoke|SmokePlume|smoke column|thinsmoke"),
        (None, "no fire|nofire|Non-Fire|not_fire|no fire or smoke|fire-free|fire_like|NoSmoke"),
        (None, "fire truck|Fire_Extinguisher|firefighter|fireplace|smoke detector|fireworks|tree"),
    ],
)
def test_class_names_as_datasets_have_them(label, names):
    names = names.split("|")
    assert dict(zip(names, alert_labels(names), strict=True)) == dict.fromkeys(names, label)


def test_memory_stays_flat_over_fires_without_end(monkeypatch):
    monkeypatch.setattr("edgefire.flight.alerts.alerter._REMEMBERED_FIRES", 20)
    monkeypatch.setattr("edgefire.flight.outputs.pilot._MOST_HEARD_FIRES", 20)
    sizes, pilot = [], Pilot()
    watcher = alerter(lambda c: Pose(40 + c.index // 15 / 200, 7, **DOWN), Rig(60))
    for capture in video_frames([ground((64, 96))] * 3001, fps=1):
        boxes = [(40, 20, 46, 26)] * (capture.index % 15 < 3)
        for alert in watcher.observe(capture, found(*boxes)).alerts:
            pilot.alert(alert, capture.time_s)
        pilot.heartbeat("station", capture.time_s)
        pilot.next_text(capture.time_s)
        if capture.index % 1500 == 0:
            gc.collect()
            sizes.append(len(gc.get_objects()))
    assert watcher.count == 200 and sizes[2] - sizes[1] < 20


def test_real_burn_gives_a_prompt_alert_and_few_events(edgefire, real_data, tmp_path):
    edgefire("run", real_data / "samples/burn.mp4", "--jsonl", "a.jsonl", check=True)
    lines = read_lines(tmp_path / "a.jsonl")
    fires = [
        (line["frame"], a["id"])
        for line in lines
        for a in line.get("alerts", [])
        if a["label"] == "fire"
    ]
    assert fires[0][0] <= 10 and len({event for _, event in fires}) <= 3
