import numpy as np
import pytest

from edgefire import InputError
from edgefire.data.dataset import Sample, Split
from edgefire.training.canvas import Scene, touches
from edgefire.training.distant import Distant, find_donors

BOX = np.array([[60, 60, 84, 90]], np.float32)
KINDS = ([], [0], [1])  # an empty picture, one with a flame, and one with a plume


def picture(index):
    """Green ground, on which only a flame is red and only a plume is pale."""
    pixels = np.random.default_rng(index).integers(0, 8, (200, 240, 3), np.uint8)
    pixels[..., 1] += 70
    for class_id in KINDS[index]:
        pixels[60:90, 60:84] = [(0, 120, 255), (200, 200, 200)][class_id]
    pixels.flags.writeable = False
    return Scene(pixels, np.insert(BOX[: len(KINDS[index])], 4, KINDS[index], axis=1))


def split(kinds=KINDS, names=("fire", "smoke")):
    unit = BOX / [240, 200, 240, 200]
    return Split(names, [Sample(None, unit[: len(ids)], np.array(ids, int)) for ids in kinds])


def test_what_is_set_in_has_its_box_and_a_blank_twin_has_nothing_to_box():
    distant, classes, twins = (
        Distant(picture, find_donors(split()), np.random.default_rng(0)),
        [],
        0,
    )
    for _ in range(150):
        ground = picture(0)
        scene, blanks = distant.set_into(Scene(ground.pixels.copy(), ground.boxes), tries=3)
        red, blue = scene.pixels[..., 2].astype(int), scene.pixels[..., 0]
        unboxed = red - blue > 100
        for x1, y1, x2, y2, class_id in scene.boxes.round().astype(int):
            window = np.s_[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1]
            assert (red[window] - blue[window] if class_id == 0 else blue[window]).max() > 15
            unboxed[window] = False
            classes.append(class_id)
        assert not unboxed.any()
        for x1, y1, x2, y2 in blanks:
            assert red[y1:y2, x1:x2].max() < 20 and not touches(scene.boxes, (x1, y1), (x2, y2))
        twins += len(blanks)
    assert min(np.bincount(classes)) > 50 and twins > 50


def test_a_dataset_with_nothing_to_cut_from_is_refused():
    with pytest.raises(InputError, match="no object"):
        find_donors(split(KINDS[1:]))
    with pytest.raises(InputError, match="fire and smoke"):
        find_donors(split(names=("cat", "dog")))
