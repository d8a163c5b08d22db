"""What the second look trains on: crops round labels, and round the network's own boxes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame
from edgefire.sight.boxes import Corners, shared, unpack
from edgefire.sight.regions import CROP_PX, Region, centred, resampled, with_context
from edgefire.sight.second_look import SAME_CROP
from edgefire.sight.spots import warm_spots
from edgefire.training.canvas import (
    Scene,
    log_uniform,
    recompress,
    resize,
    shift_colours,
    to_autumn,
    touches,
)
from edgefire.training.decoys import paint_decoys, paint_stones
from edgefire.training.distant import Distant, Donors

Detect = Callable[[NDArray[np.uint8]], Detections]

_LABELS, _PROPOSALS, _SPOTS = 2, 3, 2  # the most of each from one picture
_GROUND_PX = 320
_BLOB_PX = 22  # a lone plume that is smaller cannot be told from a stone


@dataclass(frozen=True)
class Example:
    """`label` is None where the boxes do not say: beside the labelled ones, there is often more."""

    picture: int
    xyxy: Corners
    label: bool | None
    score: float = 0.0  # the network's, if it proposed this


def examples_of(picture: int, scene: Scene, networks: Sequence[Detect]) -> list[Example]:
    """The crops worth having from one picture, no two of them alike.

    The last of `networks` proposes in every picture, and the others in the empty ones.
    """
    size_hw = scene.pixels.shape[:2]
    rng = np.random.default_rng(picture)
    labels = [_corners(box) for box in rng.permutation(scene.boxes)]
    wanted = [Example(picture, box, True) for box in labels[:_LABELS]]
    for detect in networks[-1:] if labels else networks[::-1]:
        for box in unpack(detect(scene.pixels))[:_PROPOSALS]:
            on_label = box.lies_on(labels)
            wanted.append(
                Example(picture, box.xyxy, (on_label or None) if labels else False, box.score)
            )
    if not labels:
        height, width = size_hw
        boxes = [(width / 4, height / 4, width * 0.75, height * 0.75)] + [
            (x - 6, y - 6, x + 6, y + 6)
            for x, y in warm_spots(Frame(scene.pixels), _SPOTS, apart_px=64).tolist()
        ]
        wanted += [Example(picture, box, False) for box in boxes]
    kept: dict[Corners, Example] = {}
    for example in wanted:
        crop = with_context(example.xyxy, size_hw).corners
        if all(shared(crop, other)[1] <= SAME_CROP for other in kept):
            kept[crop] = example
    return list(kept.values())


def _corners(row: NDArray[Any]) -> Corners:
    x1, y1, x2, y2 = row[:4].tolist()
    return x1, y1, x2, y2


def plain_crop(pixels: NDArray[np.uint8], xyxy: Corners) -> NDArray[np.uint8]:
    """RGB, as the second look gets it in flight."""
    return resampled(Frame(pixels), with_context(xyxy, pixels.shape[:2]), (CROP_PX, CROP_PX))


def varied_crop(
    pixels: NDArray[np.uint8], xyxy: Corners, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """RGB, as another camera and another box might have given it."""
    (x1, y1, x2, y2), size_hw = xyxy, pixels.shape[:2]
    usual = with_context(xyxy, (1 << 15, 1 << 15)).width
    # The picture may have had more pixels, and then the fixed part of the context is less.
    side = min(usual, 1.4 * max(size_hw)) * log_uniform(rng, 0.65, 1.35)
    x, y = np.array([x1 + x2, y1 + y2]) / 2 + rng.uniform(-0.12, 0.12, 2) * side
    stretch = log_uniform(rng, 0.8, 1.25)
    region = centred(x, y, side * stretch, side / stretch, size_hw)
    part = pixels[region.top :, region.left :][: region.height, : region.width]
    part = shift_colours(
        part[:, :: rng.choice([1, -1])], *rng.uniform(-1, 1, 3) * (0.015, 0.3, 0.3)
    )
    if rng.random() < 0.4:  # web pictures of fire are coarse, and blur must not mean fire
        shrink = min(log_uniform(rng, 64, 200) / max(part.shape), 1)
        part = recompress(resize(part, np.maximum(np.array(part.shape[1::-1]) * shrink, 2)), rng)
    whole = Region(0, 0, part.shape[1], part.shape[0])
    return resampled(Frame(part), whole, (CROP_PX, CROP_PX))


def random_crop(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Any part of an empty picture, at times in autumn colours."""
    middle, reach = rng.uniform(0, pixels.shape[1::-1]), log_uniform(rng, 3, 120)
    pixels = to_autumn(pixels, rng) if rng.random() < 0.3 else pixels
    return varied_crop(pixels, _corners(np.concatenate([middle - reach, middle + reach])), rng)


def made_up(
    load: Callable[[int], Scene], donors: Donors, rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.uint8], bool]]:
    """Crops without end of distant fires, of their blank twins, and of painted roofs."""
    distant = Distant(load, donors, rng)
    while True:
        hosts = donors.lone_plumes if donors.lone_plumes and rng.random() < 0.2 else donors.empty
        host = load(hosts[int(rng.integers(len(hosts)))])
        # With a plume, the host lends its horizon. The crop must then keep clear of that plume.
        pixels = host.pixels.copy()
        if not len(host.boxes):
            x, y = rng.uniform(0, pixels.shape[1::-1])
            left, top, width, height = centred(x, y, _GROUND_PX, _GROUND_PX, pixels.shape[:2])
            pixels = pixels[top : top + height, left : left + width].copy()
            pixels = to_autumn(pixels, rng) if rng.random() < 0.25 else pixels
        if min(pixels.shape[:2]) < 32:
            continue
        scene, bare = Scene(pixels, host.boxes), pixels.copy()
        if rng.random() < 0.17:
            blanks = (paint_decoys if rng.random() < 0.5 else paint_stones)(scene, rng)
        else:
            scene, blanks = distant.set_into(scene, tries=1)
        fires = scene.boxes[len(host.boxes) :]
        if len(fires):
            row = rng.choice(fires)
            box = _corners(row)
            is_blob = row[4] == donors.smoke_id and max(row[2:4] - row[:2]) < _BLOB_PX
            if len(fires) == 1 and (is_blob or not _stands_out(row, pixels, bare)):
                continue
        elif blanks:
            near, far = np.reshape(blanks[0], (2, 2))
            middle, reach = rng.uniform(near, far), (far - near) * rng.uniform(0.05, 0.5)
            box = _corners(np.concatenate([middle - reach, middle + reach]))
            near, far = np.reshape(with_context(box, pixels.shape[:2]).corners, (2, 2))
            if touches(host.boxes, near - 20, far + 20):
                continue
        else:
            continue
        pixels = recompress(pixels, rng) if rng.random() < 0.7 else pixels
        yield varied_crop(pixels, box, rng), bool(len(fires))


def _stands_out(box: NDArray[Any], pixels: NDArray[np.uint8], bare: NDArray[np.uint8]) -> bool:
    """Whether what was set in shows against this ground. If not, only its seam could be learned."""
    left, top, right, bottom = box[:4].astype(int)
    after, before = (
        item[top : bottom + 1, left : right + 1].astype(int) for item in (pixels, bare)
    )
    change = np.percentile(np.abs(after - before).max(axis=2), 80)
    return bool(change > max(12, 1.5 * before.std(axis=1).mean()))
