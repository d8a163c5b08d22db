"""Seeded random calls of the binding. test_builds.py runs them under the sanitizers too."""

import os
from contextlib import suppress

import numpy as np

from edgefire import EdgefireError, _core

ROUNDS = 20 * int(os.environ.get("EDGEFIRE_FUZZ_ROUNDS", "40"))
REFUSALS = (EdgefireError, OverflowError)
ODD_INTEGERS = [0, -1, 2**20 + 1, 2**31 - 1, -(2**31), 2**40]
ODD_FLOATS = [0, -1, 1e-45, 3e38, -3e38, np.inf, -np.inf, np.nan]
DEPTHS = {"bgr": (3,), "rgb": (3,), "bgrx": (4,), "grey": (), "nv12": (), "yuyv": (2,)}


def mostly(rng, usual, odd):
    return usual if rng.random() < 0.95 else odd[rng.integers(len(odd))]


def array(rng, shape, dtype, low=0, high=255):
    """Mostly as asked. Otherwise of another size, type or layout, or with an odd value."""
    shape = [max(0, side + mostly(rng, 0, [-1, 1])) for side in shape]
    values = rng.uniform(low, high, shape).astype(mostly(rng, dtype, ["u1", "i8", "f8", ">f4"]))
    if values.dtype == np.float32 and values.size and rng.random() < 0.2:
        values.flat[rng.integers(values.size)] = ODD_FLOATS[rng.integers(len(ODD_FLOATS))]
    views = [values[::-1], np.asfortranarray(values), values[None], values.tobytes(), None]
    return mostly(rng, values, [*views, np.broadcast_to(values[:1], values.shape)])


def test_resampler_writes_all_of_its_output_or_refuses(rng, instruction_set):
    ran = 0
    for _ in range(ROUNDS):
        form = list(DEPTHS)[rng.integers(len(DEPTHS))]
        height, width = (2 * rng.integers(1, [20, 60])).tolist()
        content = [*rng.integers(0, 3, 2).tolist(), *rng.integers(1, 50, 2).tolist()]
        input_hw = [content[1] + content[3] + 1, content[0] + content[2]]
        sizes = [
            tuple(mostly(rng, value, ODD_INTEGERS) for value in group)
            for group in ((height, width), input_hw, content)
        ]
        pixels = array(
            rng, (height * (3 if form == "nv12" else 2) // 2, width, *DEPTHS[form]), "u1"
        )
        with suppress(*REFUSALS):
            resampler = _core.Resampler(form, *sizes, rng.random() < 0.5, instruction_set)
            flags = rng.random(2) < 0.5
            resampler.run(pixels, planes := array(rng, (1, 3, *input_hw), "f4", 5, 9), *flags)
            resampler.run_bytes(pixels, packed := array(rng, (1, *input_hw, 3), "u1"), *flags)
            assert np.abs(packed.transpose(0, 3, 1, 2) - 255 * planes).max() < 0.501
            ran += 1
    assert ROUNDS / 10 < ran < ROUNDS


def test_decoder_survives_any_order_of_calls(rng, instruction_set):
    boxes = 0
    for _ in range(ROUNDS // 10):
        anchors, most = int(rng.integers(20, 200)), int(rng.integers(1, 20))
        decoder = _core.Decoder(anchors, rng.random(), rng.random(), most, instruction_set)
        level = picked = 0
        for step in range(40):
            with suppress(*REFUSALS):
                step = step % 4 if rng.random() < 0.8 else rng.integers(4)
                if step == 0:
                    decoder.begin()
                elif step == 1:
                    level = int(rng.integers(anchors + 2))
                    scores = array(rng, (rng.integers(1, 4), level), "f4", -3, 1)
                    picked = decoder.select(scores, rng.random() < 0.5, array(rng, [anchors], "i4"))
                elif step == 2 and rng.random() < 0.5:
                    decoder.add_xywh(array(rng, (4, level), "f4"))
                elif step == 2:
                    columns = array(rng, [picked], "i4", mostly(rng, 0, [-9]), mostly(rng, 7, [99]))
                    grid = mostly(rng, 9, ODD_INTEGERS), mostly(rng, 8, ODD_FLOATS)
                    decoder.add_dfl(array(rng, (64, 7), "f4", -40, 40), columns, *grid)
                else:
                    way_back = [(mostly(rng, usual, ODD_FLOATS),) * 2 for usual in (3, 0.5, 400)]
                    xyxy, scores = array(rng, (most, 4), "f4"), array(rng, [most], "f4")
                    count = decoder.finish(*way_back, xyxy, scores, array(rng, [most], "i4"))
                    assert (xyxy[:count, 2:] > xyxy[:count, :2]).all()
                    assert (scores[: count - 1] >= scores[1:count]).all() if count else True
                    boxes += count
    assert boxes > ROUNDS / 4
