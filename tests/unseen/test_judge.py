"""Useless and legitimate pictures, through the real H.264 encoder."""

import numpy as np
import pytest

from edgefire.flight.doubt.judge import Judge, judge_photo
from edgefire.runtime.frame import Frame
from tests.unseen.footage import Camera, blind_at, film
from tests.unseen.media import scene

GROUND = scene((360, 640))
SIZE_WH = (480, 270)
CAUSES = {
    **dict.fromkeys(("lens cap", "black, clock"), "picture dark"),
    **dict.fromkeys(("frozen", "frozen, clock", "frozen night"), "picture frozen"),
    "tape": "picture flat",
    "white": "picture flat",
    "blur": "picture blurred",
    "static": "picture static",
}


@pytest.mark.parametrize("bit_rate", [0, 600_000])
@pytest.mark.parametrize("kind", CAUSES)
def test_useless_picture_is_blind_within_5_s(kind, bit_rate):
    frames = film(Camera(GROUND, 1, SIZE_WH), kind, 5, 10, bit_rate, lead_s=0.5)
    time_s, cause = next(blind_at(frames))
    assert 0 < time_s < 5 and (cause == CAUSES[kind] or kind == "blur")


@pytest.mark.parametrize("kind", ["pan", "hover", "night", "night hover", "water"])
def test_legitimate_picture_is_never_doubted(kind):
    judge, frames = Judge(), film(Camera(GROUND, 2, SIZE_WH), kind, 5, 10, 600_000)
    assert not any(judge(frame, time_s) for time_s, frame in frames)


def first_doubt_s(pictures, moving=None, seconds=40):
    judge, times = Judge(), np.arange(0, seconds, 0.2)
    doubts = (judge(Frame(pictures(n)), time_s, lambda: moving) for n, time_s in enumerate(times))
    return next((time_s for time_s, doubt in zip(times, doubts, strict=True) if doubt), None)


def test_driver_that_cycles_its_buffers_is_frozen():
    assert first_doubt_s(lambda n: np.roll(GROUND, 3 * (n % 4), 1)) < 5


def test_noise_proves_life_unless_the_aircraft_moves_and_the_picture_does_not():
    camera = Camera(GROUND, 3, SIZE_WH)
    assert first_doubt_s(lambda n: camera.hover(0), seconds=6) is None
    assert first_doubt_s(lambda n: camera.hover(0), moving=True) < 5


def test_hovering_aircraft_is_given_time_but_not_for_ever_nor_for_a_stalled_driver():
    camera = Camera(GROUND, 4, SIZE_WH)
    keys = [camera.hover(0) for _ in range(20)]  # an encoder passes on only its key frames' noise
    assert first_doubt_s(lambda n: keys[n // 10]) < 5
    assert 30 < first_doubt_s(lambda n: keys[n // 10], moving=False) < 35
    assert first_doubt_s(lambda n: GROUND, moving=False) < 5


@pytest.mark.parametrize("size_hw", [(1, 1), (2, 900), (900, 3), (33, 17)])
def test_any_shape_can_be_judged(size_hw):
    frame, judge = Frame(np.full((*size_hw, 3), 200, np.uint8)), Judge()
    assert judge_photo(frame).cause == "picture flat"
    assert {judge(frame, time_s).cause for time_s in (0, 1, 2, 9, 3)} == {"picture flat"}


def test_photo_that_is_mostly_sky_is_seen():
    pixels = np.full_like(GROUND, 230)
    pixels[-60:] = GROUND[-60:]
    assert judge_photo(Frame(pixels)) is None
