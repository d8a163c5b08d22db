"""Distant fires for training: real flames and plumes, shrunk and set into other ground.

Public pictures show fires from close by, and a patrol first sees one as a few pixels. Each way of
setting a fire in has a blank twin, which leaves the same seam and holds no fire, so the seam
teaches nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire import scenes
from edgefire.data.dataset import Split
from edgefire.errors import InputError
from edgefire.scenes.fire import Fire, paint_smoke
from edgefire.scenes.paint import blend
from edgefire.text import name_key
from edgefire.training.canvas import PAD, Scene, feather, log_uniform, resize, touches

FLAME_PX, PLUME_PX = (5, 60), (12, 110)
_PATCH_PX = (48, 170)
_BLANK_SHARE = 0.4
_LONE_SHARE = 0.08  # of its picture: a box this small has plain ground round it
_SMALLEST_PX = 2.5
_NO_BOXES = np.empty((0, 5), np.float32)


@dataclass(frozen=True)
class Donors:
    """Which pictures to cut from, by their index."""

    fire_id: int
    smoke_id: int
    flames: Sequence[int]
    lone_plumes: Sequence[int]
    sparse: Sequence[int]  # their objects are small, as seen from the air
    empty: Sequence[int]


def class_ids_of_fire_and_smoke(class_names: Sequence[str], need: str) -> list[int]:
    names = list(map(name_key, class_names))
    if not set(scenes.CLASS_NAMES) <= set(names):
        raise InputError(f"{need} fire and smoke, but the dataset has {', '.join(class_names)}.")
    return [names.index(name) for name in scenes.CLASS_NAMES]


def find_donors(split: Split) -> Donors:
    fire_id, smoke_id = class_ids_of_fire_and_smoke(split.class_names, "Distant fires are cut from")

    def having(test: Callable[[NDArray[Any], NDArray[Any]], Any]) -> list[int]:
        return [
            index
            for index, item in enumerate(split.samples)
            if test(item.class_ids, (item.unit_xyxy[:, 2:] - item.unit_xyxy[:, :2]).prod(1))
        ]

    donors = Donors(
        fire_id,
        smoke_id,
        flames=having(lambda ids, areas: fire_id in ids),
        lone_plumes=having(lambda ids, areas: [*ids] == [smoke_id] and areas[0] < _LONE_SHARE),
        sparse=having(lambda ids, areas: 0 < areas[ids == fire_id].sum() < _LONE_SHARE / 2),
        empty=having(lambda ids, areas: not len(ids)),
    )
    if not (donors.flames and donors.empty):
        raise InputError("Distant fires need pictures with flames, and pictures with no object.")
    return donors


class Distant:
    """`load` gives source pictures, which are never written to."""

    def __init__(self, load: Callable[[int], Scene], donors: Donors, rng: np.random.Generator):
        self._load, self._donors, self._rng = load, donors, rng

    def set_into(self, scene: Scene, tries: int) -> tuple[Scene, list[list[int]]]:
        """Paint on `scene`, clear of its objects. Also returns where the blank twins are."""
        ways = (self._patch, self._flame, self._real_plume, self._painted_plume)
        self._pixels, self._taken = scene.pixels, scene.boxes[:, :4]
        self._blanks: list[list[int]] = []
        # Distant plumes stand on the horizon, and one that is there shows where that is.
        plumes = scene.boxes[scene.boxes[:, 4] == self._donors.smoke_id]
        self._horizon = float(plumes[0, 3]) if len(plumes) else None
        made = [
            ways[way](self._rng.random() < _BLANK_SHARE)
            for way in self._rng.choice(len(ways), tries, p=(0.25, 0.3, 0.25, 0.2))
        ]
        boxes = np.concatenate([scene.boxes, *made], dtype=np.float32)
        return Scene(scene.pixels, boxes), self._blanks

    def _any_of(self, indices: Sequence[int]) -> Scene:
        return self._load(indices[int(self._rng.integers(len(indices)))])

    def _room(
        self, size_wh: NDArray[Any], blank: bool, on_horizon: bool = False
    ) -> tuple[NDArray[np.uint8], NDArray[Any]] | None:
        """A free window that stands on ground, and its corner as an offset for rows of boxes."""
        spare = np.array(self._pixels.shape[1::-1]) - size_wh
        for _ in range(4 * bool((spare > 0).all())):
            near = self._rng.integers(0, spare)
            if on_horizon and self._horizon is not None:
                bottom = self._horizon + self._rng.uniform(-5, 30)
                near[1] = np.clip(bottom - size_wh[1], 0, spare[1])
            far = near + size_wh
            window = self._pixels[near[1] : far[1], near[0] : far[0]]
            # Sky, fog and padding are smooth.
            foot = window[-max(3, len(window) // 5) :, :, 1]
            textured = np.abs(np.diff(foot.astype(np.int16))).mean() > 0.7
            padded = (window[[0, -1], [0, -1]] == PAD).all(axis=1).any()
            if textured and not padded and not touches(self._taken, near, far):
                self._taken = np.concatenate([self._taken, [[*near, *far]]], dtype=np.float32)
                self._blanks += [[*near, *far]] * blank
                return window, np.array([*near, *near, 0])
        return None

    def _blank_pixels(self, size_wh: NDArray[Any]) -> NDArray[np.uint8]:
        """Part of an empty picture, or the ground beside a small fire, such as its snow."""
        beside = self._donors.sparse and self._rng.random() < 0.4
        for donor in (self._any_of(self._donors.sparse),) * 6 if beside else ():
            size = np.array(donor.pixels.shape[1::-1])
            extent = np.maximum(size * self._rng.uniform(0.25, 0.5), 1).astype(int)
            near = self._rng.integers(0, size - extent + 1)
            if not touches(donor.boxes, near - 8, near + extent + 8):
                part = resize(donor.pixels[near[1] :, near[0] :][: extent[1], : extent[0]], size_wh)
                if _flame_opacity(part).mean() < 0.002:  # not every flame has its box
                    return part
        return resize(self._any_of(self._donors.empty).pixels, size_wh)

    def _patch(self, blank: bool) -> NDArray[Any]:
        """A whole picture of a fire, with the ground round it."""
        rng, donors = self._rng, self._donors
        donor = self._any_of(
            donors.sparse if donors.sparse and rng.random() < 0.7 else donors.flames
        )
        size = np.array(donor.pixels.shape[1::-1])
        size_wh = np.maximum(size * log_uniform(rng, *_PATCH_PX) / size.max(), 4).astype(int)
        if (room := self._room(size_wh, blank)) is None:
            return _NO_BOXES
        window, corner = room
        pixels = self._blank_pixels(size_wh) if blank else resize(donor.pixels, size_wh)
        blend(window, pixels, feather(window.shape, log_uniform(rng, 0.005, 0.15)))
        boxes = donor.boxes * [*(size_wh / size).tolist() * 2, 1]
        visible = (boxes[:, 2:4] - boxes[:, :2]).max(1) >= _SMALLEST_PX
        return _NO_BOXES if blank else boxes[visible] + corner

    def _flame(self, blank: bool) -> NDArray[Any]:
        """A flame alone, cut out by its colour."""
        rng, donor = self._rng, self._any_of(self._donors.flames)
        box = rng.choice(donor.boxes[donor.boxes[:, 4] == self._donors.fire_id])
        cut = _cut(donor.pixels, box, margin=0.15)
        size = np.array(cut.shape[1::-1])
        size_wh = np.maximum(size * min(log_uniform(rng, *FLAME_PX) / size.max(), 1), 4).astype(int)
        cut = resize(cut, size_wh)
        white_hot = ((cut[..., 2] - 235.0) / 15).clip(0, 1)
        opacity = np.maximum(_flame_opacity(cut), white_hot) * feather(cut.shape, 0.2)
        solid = opacity > 0.4
        if solid.mean() < 0.12 or (room := self._room(size_wh, blank)) is None:
            return _NO_BOXES
        window, corner = room
        if rng.random() < 0.5:  # burnt ground
            blend(window, window // 5, feather(cut.shape, 0.35) * rng.uniform(0.3, 1))
        blend(window, self._blank_pixels(size_wh) if blank else cut, opacity)
        left, top, width, height = cv2.boundingRect(solid.view(np.uint8))
        found = [[left, top, left + width, top + height, self._donors.fire_id]]
        return _NO_BOXES if blank else found + corner

    def _real_plume(self, blank: bool) -> NDArray[Any]:
        """What a plume adds to its picture, over the ground to its left and right."""
        if not self._donors.lone_plumes:
            return _NO_BOXES
        rng, donor = self._rng, self._any_of(self._donors.lone_plumes)
        box, margin = donor.boxes[0].copy(), 0.12
        if blank:
            aside = 1.3 * (box[2] - box[0]) + 4
            box[[0, 2]] += aside if box[0] + box[2] < donor.pixels.shape[1] else -aside
        cut = _cut(donor.pixels, box, margin)[:, :: rng.choice([1, -1])]
        size = np.array(cut.shape[1::-1])
        if size.min() < 4:
            return _NO_BOXES
        scale = min(log_uniform(rng, *PLUME_PX) / size.max(), 2) * rng.uniform(0.8, 1.25, 2)
        size_wh = np.maximum(size * scale, 8).astype(int)
        plume = resize(cut, size_wh).astype(np.float32)
        sides = np.stack([plume[:, :2].mean(1), plume[:, -2:].mean(1)], 1)
        ground = cv2.resize(cv2.blur(sides, (1, 3)), plume.shape[1::-1])
        added = cv2.blur(plume - ground, (3, 3)) * feather(plume.shape, 0.2)[..., None]
        added *= rng.uniform(0.9, 1.6)
        visible = blank or (added.mean(2) > 9).mean() > 0.1
        if not visible or (room := self._room(size_wh, blank, on_horizon=True)) is None:
            return _NO_BOXES
        window, corner = room
        if not blank and window.std(axis=1).mean() > 1.5 * np.percentile(added, 85):
            return _NO_BOXES  # it would be lost in this ground's own contrast
        window[:] = (window + added).clip(0, 255)
        inset = size_wh * margin / (1 + 2 * margin)
        return (
            _NO_BOXES
            if blank
            else corner + np.array([[*inset, *(size_wh - inset), self._donors.smoke_id]])
        )

    def _painted_plume(self, _blank: bool) -> NDArray[Any]:
        """A rendered plume, of shapes and colours that the few real ones lack. It has no seam."""
        rng = self._rng
        length, turn = log_uniform(rng, 1.6 * PLUME_PX[0], 1.5 * PLUME_PX[1]), rng.normal(0, 0.8)
        drift = length * np.array([np.sin(turn), -np.cos(turn)])
        size_wh = (np.abs(drift) + 0.45 * length).astype(int)
        if (room := self._room(size_wh, blank=False, on_horizon=True)) is None:
            return _NO_BOXES
        window, corner = room
        camera = scenes.Camera((0, 0, 100), 0, -90, window.shape[:2])
        source, tip = (camera.ground_point_m(*(size_wh + sign * drift) / 2) for sign in (-1, 1))
        grey = rng.uniform(150, 245) if rng.random() < 0.85 else rng.uniform(40, 90)
        tint = rng.uniform(-0.08, 0.08) * grey
        fire = Fire(
            (source[0], source[1]),
            flame_m=0,
            front_m=rng.uniform(0, 0.4) * float(np.hypot(*(tip - source)[:2])),
            plume_m=(tip[0] - source[0], tip[1] - source[1], 0),
            seed=int(rng.integers(1 << 16)),
            smoke_colour=(grey + tint, grey, grey - tint),
            smoke_density=log_uniform(rng, 0.25, 1.3),
        )
        painted = window.copy()
        box = paint_smoke(painted, camera, fire, time_s=0)
        if box is None or (box[2] - box[0]) * (box[3] - box[1]) < 0.08 * length**2:
            return _NO_BOXES
        added = cv2.GaussianBlur(painted - window.astype(np.float32), (0, 0), rng.uniform(0.4, 1.6))
        window[:] = (window + added * feather(window.shape, 0.08)[..., None]).clip(0, 255)
        return corner + np.array([[*box, self._donors.smoke_id]])


def _flame_opacity(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    blue, _, red = pixels.astype(np.float32).transpose(2, 0, 1)
    return ((red - blue - 35) / 45).clip(0, 1) * ((red - 120) / 60).clip(0, 1)


def _cut(pixels: NDArray[np.uint8], box: NDArray[Any], margin: float) -> NDArray[np.uint8]:
    """The box, and this share of its size on each side, as far as the picture reaches."""
    reach = (box[2:4] - box[:2]) * margin
    left, top = np.maximum(box[:2] - reach, 0).astype(int)
    right, bottom = np.maximum(box[2:4] + reach + 1, 0).astype(int)
    return pixels[top:bottom, left:right]
