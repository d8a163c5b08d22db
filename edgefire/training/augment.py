"""Augmentation: crops at mixed scales, mosaic, MixUp, copy-paste and colour."""

from __future__ import annotations

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire.training.canvas import (
    PAD,
    Scene,
    feather,
    recompress,
    resize,
    shift_colours,
    to_autumn,
    touches,
)
from edgefire.training.decoys import paint_decoys
from edgefire.training.distant import Distant, Donors
from edgefire.training.settings import Recipe

_SCALES = (0.55, 1.4)  # against the size at which the picture would be run
_ASPECT_JITTER = 0.15
_HSV_GAINS = (0.02, 0.4, 0.4)  # the FRW paper's
_COARSE_SHARES = (0.3, 0.55)
_MIN_VISIBLE_SHARE = 0.2
_MIN_SIDE_PX = 2


class Augmenter:
    """Makes one training picture. `load` gives source pictures, which are never written to."""

    def __init__(
        self,
        load: Callable[[int], Scene],
        count: int,
        recipe: Recipe,
        rng: np.random.Generator,
        donors: Donors | None = None,
    ) -> None:
        self._distant = Distant(load, donors, rng) if donors else None
        self._load, self._count, self._recipe, self._rng = load, count, recipe, rng

    def __call__(self, index: int, side: int, compose: bool) -> Scene:
        recipe, source = self._recipe, self._load(index)
        if compose and self._chance(recipe.mosaic):
            scene = self._mosaic(source, side)
        else:
            scene = self._crop(source, side, side)
        if compose and self._chance(recipe.copy_paste):
            scene = self._paste(scene)
        # A picture with objects has less room, and is more use as it is.
        if self._distant and self._chance(recipe.distant * (0.4 if len(scene.boxes) else 1)):
            scene, _ = self._distant.set_into(scene, tries=int(self._rng.integers(2, 7)))
            if self._chance(0.5):
                scene = Scene(recompress(scene.pixels, self._rng), scene.boxes)
        if recipe.decoys and self._chance(recipe.decoys):
            paint_decoys(scene, self._rng)
        if compose and self._chance(recipe.mixup):
            scene = self._mix(scene, self._crop(self._any(), side, side))
        gains = self._rng.uniform(-1, 1, 3) * _HSV_GAINS
        return Scene(shift_colours(scene.pixels, *gains), scene.boxes)

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _any(self) -> Scene:
        return self._load(int(self._rng.integers(self._count)))

    def _crop(self, source: Scene, height: int, width: int) -> Scene:
        """A window of `source` at a random scale, mostly placed and sized to hold one object."""
        rng = self._rng
        source = self._degrade(source)
        window, size = np.array([width, height]), np.array(source.pixels.shape[1::-1])
        stretch = math.exp(rng.uniform(-_ASPECT_JITTER, _ASPECT_JITTER))
        scale = np.array([stretch, 1 / stretch]) * self._recipe.imgsz / size.max()
        scale *= math.exp(rng.uniform(*np.log(_SCALES)))
        focus = None
        if not len(source.boxes):
            scale *= rng.uniform(0.7 if self._distant else 1, 1.6)
        if len(source.boxes) and self._chance(0.85):
            focus = source.boxes[rng.integers(len(source.boxes)), :4].reshape(2, 2)
            excess = ((focus[1] - focus[0]) * scale / window).max()
            if excess > 1:
                scale *= rng.uniform(0.7, 1.15) / excess
        elif self._chance(0.5):
            # Otherwise only pictures with large objects would ever be seen whole.
            scale *= min(1.0, rng.uniform(0.9, 1.5) / (size * scale / window).max())

        scaled = np.maximum(np.rint(size * scale).astype(int), 1)
        scale = scaled / size
        low, high = np.sort([np.zeros(2), scaled - window], axis=0)
        if focus is not None:
            holding = np.sort([focus[1] * scale - window, focus[0] * scale], axis=0)
            low, high = np.clip(holding, low, high)
        corner = np.rint(rng.uniform(low, high)).astype(int)

        # Only the part that shows is resized.
        start, stop = np.maximum(corner, 0), np.minimum(corner + window, scaled)
        first = np.floor(start / scale).astype(int)
        last = np.minimum(np.ceil(stop / scale).astype(int), size)
        part = resize(source.pixels[first[1] : last[1], first[0] : last[0]], stop - start)
        if not len(source.boxes) and self._chance(0.5):
            part = to_autumn(part, rng)
        left, top = start - corner
        pixels = np.full((height, width, 3), PAD, np.uint8)
        pixels[top : top + part.shape[0], left : left + part.shape[1]] = part

        boxes = source.boxes.copy()
        gain = (stop - start) / (last - first)
        boxes[:, :4] = (boxes[:, :4] - np.tile(first, 2)) * np.tile(gain, 2) + [left, top] * 2
        boxes = _clip(boxes, height, width)
        if self._chance(0.5):
            pixels = np.asarray(cv2.flip(pixels, 1), np.uint8)
            boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
        return Scene(pixels, boxes)

    def _degrade(self, source: Scene) -> Scene:
        """Sometimes a coarse copy. Web pictures of fire are small, and blur must not mean fire."""
        height, width = source.pixels.shape[:2]
        shrink = self._rng.uniform(*_COARSE_SHARES) * self._recipe.imgsz / max(height, width)
        smallest = (source.boxes[:, 2:4] - source.boxes[:, :2]).min(initial=np.inf)
        if shrink > 0.7 or smallest * shrink < 6 or not self._chance(0.4):
            return source
        size = np.maximum(np.rint([width * shrink, height * shrink]).astype(int), 1)
        gains = np.array([*(size / [width, height]).tolist() * 2, 1], np.float32)
        return Scene(recompress(resize(source.pixels, size), self._rng), source.boxes * gains)

    def _mosaic(self, source: Scene, side: int) -> Scene:
        split_x, split_y = (int(side * share) for share in self._rng.uniform(0.3, 0.7, 2))
        sources = [source, self._any(), self._any(), self._any()]
        pixels, boxes = np.empty((side, side, 3), np.uint8), []
        for top, bottom in ((0, split_y), (split_y, side)):
            for left, right in ((0, split_x), (split_x, side)):
                chosen = sources.pop(self._rng.integers(len(sources)))
                tile = self._crop(chosen, bottom - top, right - left)
                pixels[top:bottom, left:right] = tile.pixels
                boxes.append(tile.boxes + np.array([left, top, left, top, 0], np.float32))
        return Scene(pixels, np.concatenate(boxes))

    def _paste(self, scene: Scene) -> Scene:
        """Feathered crops of other pictures, where they hide no object.

        The paper's copy-paste needs masks, which box datasets lack. Crops with no object in them
        are pasted too, or a soft-edged patch would itself come to mean fire.
        """
        side = len(scene.pixels)
        boxes = taken = scene.boxes
        for _ in range(3):
            donor = self._any()
            height, width = (int(side * share) for share in self._rng.uniform(0.12, 0.4, 2))
            left, top = self._rng.integers(0, [side - width, side - height])
            place = np.array([[left, top, left + width, top + height, 0]], np.float32)
            if touches(taken, place[0, :2], place[0, 2:4]):
                continue
            patch = self._crop(donor, height, width)
            weight = feather((height, width))
            under = scene.pixels[top : top + height, left : left + width]
            under[:] = cv2.blendLinear(patch.pixels, under, weight, 1 - weight)
            boxes = np.concatenate([boxes, patch.boxes + place[:, [0, 1, 0, 1, 4]]])
            taken = np.concatenate([taken, place])
        return Scene(scene.pixels, boxes)

    def _mix(self, first: Scene, second: Scene) -> Scene:
        share = self._rng.beta(32, 32)
        pixels = cv2.addWeighted(first.pixels, share, second.pixels, 1 - share, 0)
        return Scene(np.asarray(pixels, np.uint8), np.concatenate([first.boxes, second.boxes]))


def _clip(boxes: NDArray[np.float32], height: int, width: int) -> NDArray[np.float32]:
    """Clip to the picture, and drop the boxes of which too little is left."""
    whole = (boxes[:, 2:4] - boxes[:, :2]).prod(1)
    boxes[:, :4] = boxes[:, :4].clip(0, [width, height] * 2)
    sides = boxes[:, 2:4] - boxes[:, :2]
    # A plume that fills much of the window is still smoke, however much of it lies outside.
    enough = sides.prod(1) >= _MIN_VISIBLE_SHARE * np.minimum(whole, 2 * height * width)
    return boxes[enough & (sides.min(1) >= _MIN_SIDE_PX)]
