"""A second look at a large frame, in overlapping tiles, for flames that shrinking would erase."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from edgefire.detector import Detector
from edgefire.runtime.defaults import MAX_DETECTIONS
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame

_OVERLAP = 0.12  # of a tile's short side: what is smaller than this lies whole in some tile
_SAME_SHARE = 0.5  # of the smaller box, covered by the other
_EDGE_PX = 2


class Tiled:
    """`scale` is the number of the frame's pixels to one of the network's, within a tile."""

    def __init__(self, detector: Detector, scale: float = 1.0) -> None:
        self._detector, self._scale = detector, scale

    def __call__(self, frame: Frame) -> Detections:
        whole = self._detector(frame)
        size_hw = (frame.height, frame.width)
        tile_h, tile_w = (
            min(side, round(seen * self._scale))
            for side, seen in zip(size_hw, self._detector.options.input_hw(size_hw), strict=True)
        )
        if (tile_h, tile_w) == size_hw:
            return whole
        if frame.format in ("nv12", "yuyv"):
            frame = Frame(frame.to_bgr())
        overlap = _OVERLAP * min(tile_h, tile_w)
        tops, lefts = _starts(frame.height, tile_h, overlap), _starts(frame.width, tile_w, overlap)
        parts, ranks = [whole], [np.zeros(len(whole))]
        for top, left in itertools.product(tops, lefts):
            pixels = frame.pixels[top : top + tile_h, left : left + tile_w]
            found = self._detector(replace(frame, pixels=pixels))
            inner = np.array([left > 0, top > 0, left < lefts[-1], top < tops[-1]])
            cut = (np.abs(found.xyxy - (0, 0, tile_w, tile_h)) < _EDGE_PX) & inner
            parts.append(replace(found, xyxy=found.xyxy + np.array([left, top] * 2, np.float32)))
            ranks.append(1 + cut.any(axis=1))
        return _merge(parts, np.concatenate(ranks).tolist())


def _starts(length: int, tile: int, overlap: float) -> list[int]:
    count = 1 + math.ceil((length - tile) / (tile - overlap))
    return np.linspace(0, length - tile, count).round().astype(int).tolist()


def _merge(parts: list[Detections], ranks: list[float]) -> Detections:
    """All of the whole frame's boxes stay. Then come those that no tile's edge cuts."""
    xyxy = np.concatenate([part.xyxy for part in parts])
    scores = np.concatenate([part.scores for part in parts])
    class_ids = np.concatenate([part.class_ids for part in parts])
    areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)
    free, kept = np.ones(len(scores), bool), []
    for index in np.lexsort(np.stack([-scores, ranks])).tolist():
        if free[index] or ranks[index] == 0:
            kept.append(index)
            if len(kept) == MAX_DETECTIONS:
                break
            box = xyxy[index]
            sides = np.minimum(xyxy[:, 2:], box[2:]) - np.maximum(xyxy[:, :2], box[:2])
            same = sides.clip(0).prod(axis=1) > _SAME_SHARE * np.minimum(areas, areas[index])
            free &= ~same | (class_ids != class_ids[index])
    kept.sort(key=lambda index: -scores[index])
    return Detections(xyxy[kept], scores[kept], class_ids[kept])
