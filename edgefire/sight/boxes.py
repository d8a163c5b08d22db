"""A box on its way through Sight. A frame has few, and for those plain floats beat arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edgefire.runtime.defaults import MAX_DETECTIONS
from edgefire.runtime.detections import Detections

Corners = tuple[float, float, float, float]


class Box(NamedTuple):
    xyxy: Corners  # in pixels of the frame
    score: float
    class_id: int
    scale: float = 0.0  # of the closer look that found it, in frame pixels to one of the network's

    @property
    def centre(self) -> tuple[float, float]:
        return (self.xyxy[0] + self.xyxy[2]) / 2, (self.xyxy[1] + self.xyxy[3]) / 2

    @property
    def long_side(self) -> float:
        return max(self.xyxy[2] - self.xyxy[0], self.xyxy[3] - self.xyxy[1])

    def lies_on(self, labels: Iterable[Corners]) -> bool:
        """Whether, of it and one of these, over half of the smaller lies in the other."""
        return any(shared(self.xyxy, label)[0] > 0.5 for label in labels)

    def repeats(self, others: Iterable[Box]) -> bool:
        """Whether it and one of the others are mostly the same thing."""
        return self.lies_on(other.xyxy for other in others if other.class_id == self.class_id)


def shared(a: Corners, b: Corners) -> tuple[float, float]:
    """The area that two boxes have in common, as a share of the smaller and of the larger."""
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0.0, 0.0
    areas = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
    return width * height / min(areas), width * height / max(areas)


def unpack(found: Detections) -> list[Box]:
    rows = zip(found.xyxy.tolist(), found.scores.tolist(), found.class_ids.tolist(), strict=True)
    return [Box(tuple(xyxy), score, class_id) for xyxy, score, class_id in rows]


def best_first(boxes: Iterable[Box]) -> list[Box]:
    return sorted(boxes, key=lambda box: -box.score)


def pack(boxes: Iterable[Box]) -> Detections:
    best = best_first(boxes)[:MAX_DETECTIONS]
    return Detections(
        np.array([box.xyxy for box in best], np.float32).reshape(-1, 4),
        np.array([box.score for box in best], np.float32),
        np.array([box.class_id for box in best], np.int32),
    )
