"""Sight's own logic, round stand-in models."""

import cv2
import numpy as np
import pytest

from edgefire import Frame, InputError
from edgefire.sight import Sight
from edgefire.sight.closer import Closer
from edgefire.sight.patrol import FRAMES_PER_PASS
from edgefire.sight.regions import centred, cut
from tests.sight.standins import FAINT_FLAME, FLAME, ROOF, Judge, Network, scene

SMALL, FULL_HD, UHD = (360, 640), (1080, 1920), (2160, 3840)


@pytest.fixture(autouse=True)
def judge(monkeypatch):
    judge = Judge()
    monkeypatch.setattr("edgefire.sight.sight.Detector", Network)
    monkeypatch.setattr("edgefire.sight.sight.open_judge", lambda *_: judge)
    return judge


def corners(detections):
    return sorted(detections.xyxy[:, :2].round().tolist())


def test_second_look_keeps_a_faint_flame_and_doubts_a_bright_roof():
    photo = scene(SMALL, (50, 50, 20, FAINT_FLAME), (400, 200, 20, ROOF))
    seen = Sight().look(photo)
    assert corners(seen.found) == [[50, 50]] and corners(seen.doubted) == [[400, 200]]
    assert seen.doubted.scores[0] < 0.25 < seen.found.scores[0] and seen.trouble is None
    alone = Sight(second_look=False).look(photo)
    assert corners(alone.found) == [[400, 200]] and not len(alone.doubted)


def test_a_class_that_the_second_look_does_not_know_passes_at_its_usual_threshold(judge):
    photo = scene(SMALL, (50, 50, 20, (255, 0, 0)), (400, 200, 20, (200, 0, 0)))
    assert corners(Sight().look(photo).found) == [[50, 50]] and not judge.crops


@pytest.mark.parametrize("time_s", [None, 0.0])
def test_every_box_of_the_network_alone_is_found_or_doubted(time_s):
    roofs = [(x, y, 8, ROOF) for x in range(20, 600, 100) for y in (20, 120, 220)]
    seen = Sight().look(scene(SMALL, *roofs, (600, 340, 8, FLAME)), time_s)
    assert corners(seen.found) == [[600, 340]] and len(seen.doubted) == len(roofs)


def test_a_failed_second_look_is_told_and_leaves_the_networks_own_boxes(judge):
    sight, judge.broken = Sight(), True
    frame = scene(FULL_HD, (90, 90, 60, ROOF), (900, 90, 60, FAINT_FLAME), (1500, 900, 6, ROOF))
    seen = sight.look(frame, 0.0)
    assert corners(seen.found) == [[90, 90]] and "NaN" in seen.trouble
    assert sight.look(scene(FULL_HD), 0.1).trouble  # an empty frame shows no recovery
    assert corners(sight.look(frame).found) == [[90, 90]]
    judge.broken = False
    seen = sight.look(frame, 0.2)
    assert corners(seen.found) == [[900, 90]] and seen.trouble is None


def test_a_second_look_that_says_nothing_has_failed(judge, monkeypatch):
    monkeypatch.setattr(Judge, "__call__", lambda self, crop: [])
    seen = Sight().look(scene(SMALL, (50, 50, 20, FLAME)))
    assert len(seen.found) == 1 and "no verdict" in seen.trouble


def test_a_followed_box_is_judged_now_and_then(judge):
    sight = Sight()
    for index in range(150):
        seen = sight.look(
            scene(SMALL, (index, 50, 20, FLAME), (300 + index, 200, 20, ROOF)), index / 30
        )
        assert (len(seen.found), len(seen.doubted)) == (1, 1)
    assert 10 <= len(judge.crops) <= 24


def test_a_verdict_on_the_border_passes_in_a_photo_but_not_in_a_video(judge):
    sight, judge.answers = Sight(), [0.15, 0.15]
    frame = scene(SMALL, (50, 50, 20, ROOF))
    assert (len(sight.look(frame).found), len(sight.look(frame, 0.0).found)) == (1, 0)


def test_one_lucky_verdict_does_not_last_until_an_alert(judge):
    sight, judge.answers = Sight(), [0.9]
    frame = scene(SMALL, (50, 50, 20, ROOF))
    kept = [len(sight.look(frame, index / 30).found) for index in range(30)]
    assert kept[0] == 1 and sum(kept) / 30 < 0.3  # an alert takes half a second


def test_a_fire_that_starts_beside_a_doubted_box_is_found_within_a_second():
    sight = Sight()
    for index in range(300):
        sight.look(scene(SMALL, (50, 50, 20, ROOF)), index / 30)
    frame = scene(SMALL, (50, 50, 20, ROOF), (72, 50, 20, FLAME))
    assert any(len(sight.look(frame, 10 + index / 30).found) for index in range(30))


@pytest.mark.parametrize("size_hw", [FULL_HD, UHD, (3648, 5472), (4001, 2999)])
def test_a_photos_speck_is_found_once_wherever_it_lies(size_hw):
    rng, (height, width) = np.random.default_rng(0), size_hw
    for x, y in [(0, 0), (width - 6, height - 6), rng.integers(0, (width - 6, height - 6))]:
        photo = scene(size_hw, (x, y, 6, FLAME))
        (box,) = Sight().look(photo).found.xyxy
        np.testing.assert_allclose(box, (x, y, x + 6, y + 6), atol=2)
        assert not len(Sight(tile=False).look(photo).found)


def test_tiles_cover_every_frame_in_few_passes():
    rng, closer = np.random.default_rng(0), Closer(Network(None, 0.25))
    assert closer.tiles((480, 640)) == [] and len(closer.tiles(UHD)) == 9
    for height, width in [(1, 5000), (5000, 3), *rng.integers(1000, 9000, (40, 2)).tolist()]:
        tiles = np.array([tile.corners for tile in closer.tiles((height, width))])
        points = rng.integers(0, (width - 1, height - 1), (500, 1, 2), endpoint=True)
        assert ((points >= tiles[:, :2]) & (points <= tiles[:, 2:])).all(2).any(1).all()
        assert len(tiles) <= 36 and (tiles[:, 2:] <= (width, height)).all()


def test_a_videos_distant_fire_is_found_in_turn_and_then_in_every_frame():
    sight, found = Sight(tile=True, second_look=False), []
    for index in range(16 * FRAMES_PER_PASS):
        # A blue speck is no warm spot, so only its tile can find it.
        seen = sight.look(scene(FULL_HD, (1800 - index, 1000, 7, (255, 0, 0))), index / 30)
        found.append(len(seen.found))
    first = found.index(1)
    assert first > FRAMES_PER_PASS and found[first:] == [1] * (len(found) - first)


def test_an_empty_video_costs_few_extra_passes(judge):
    sight, frame = Sight(), scene(FULL_HD)
    for index in range(200):
        sight.look(frame, index / 30)
    assert 200 < sight.detector.passes <= 216 and not judge.crops


def test_a_camera_is_searched_only_between_its_frames():
    sight, frame = Sight(live=True), scene(FULL_HD, (1800, 1000, 6, FLAME))
    assert not len(sight.look(frame, 0.0).found) and sight.detector.passes == 1
    sight.search(spare_s=1)
    assert len(sight.look(frame, 0.1).found) == 1
    before = sight.detector.passes
    sight.search(spare_s=0)
    assert sight.detector.passes == before
    sight.forget()
    assert not len(sight.look(frame, 0.2).found)


@pytest.mark.parametrize("kind", ["nv12", "yuyv", "bgrx", "grey"])
def test_a_region_of_any_format_holds_the_same_pixels(kind):
    rng = np.random.default_rng(1)
    shape = {"nv12": (90, 80), "yuyv": (60, 80, 2), "bgrx": (60, 80, 4), "grey": (60, 80)}[kind]
    frame = Frame(rng.integers(0, 256, shape, np.uint8), kind)
    for x, y, width, height in rng.uniform(-5, 95, (30, 4)):
        left, top, right, bottom = (region := centred(x, y, width, height, (60, 80))).corners
        gap = cv2.absdiff(cut(frame, region).to_bgr(), frame.to_bgr()[top:bottom, left:right])
        assert gap.max() <= 1


@pytest.mark.parametrize(
    "options",
    [
        {"conf": 1.5},
        {"tile": False, "tile_scale": 2},
        {"tile_scale": float("nan")},
        {"second_look": False, "second_look_model": "a.onnx"},
    ],
)
def test_options_that_cannot_hold_are_refused(options):
    with pytest.raises(InputError):
        Sight(**options)
