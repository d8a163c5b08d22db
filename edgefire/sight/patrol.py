"""The closer look over a video: tiles take turns, and what one finds is then followed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgefire.runtime.frame import Frame
from edgefire.sight.boxes import Box, best_first
from edgefire.sight.closer import MOST_FOLLOWED, Closer

FRAMES_PER_PASS = 18  # of the search, where it has no spare time to run in
TILES_PER_SPOTS = 3  # the spots have a turn before each run of this many tiles
SPOTS_COST = 2  # in passes: finding them takes about as long as looking at them
_LOST_AFTER_S, _LOST_AFTER_FRAMES = 0.7, 3
_NEAR_PX = 48  # of the network's: one window serves boxes that are this close together


@dataclass
class _Followed:
    box: Box
    seen_s: float
    step_xy: tuple[float, float] = (0.0, 0.0)  # in a frame
    misses: int = 0

    def expected(self) -> Box:
        (x1, y1, x2, y2), (right, down) = self.box.xyxy, self.step_xy
        right, down = right * (self.misses + 1), down * (self.misses + 1)
        return self.box._replace(xyxy=(x1 + right, y1 + down, x2 + right, y2 + down))


class Patrol:
    def __init__(self, closer: Closer) -> None:
        self._closer = closer
        self._followed: list[_Followed] = []
        self._turn, self._wait = 0, 0

    def count_frame(self) -> None:
        self._wait -= 1

    @property
    def is_due(self) -> bool:
        return self._wait <= 0

    def search(self, frame: Frame, hints: Sequence[Box]) -> list[Box]:
        """Take the next turn."""
        self._wait = FRAMES_PER_PASS
        if not (tiles := self._closer.tiles((frame.height, frame.width))):
            return []
        runs, place = divmod(self._turn, TILES_PER_SPOTS + 1)
        self._turn += 1
        if place == 0:
            self._wait *= SPOTS_COST
            return self._closer.at_spots(frame, hints)
        return self._closer.in_tile(frame, tiles[(runs * TILES_PER_SPOTS + place - 1) % len(tiles)])

    def revisit(self, frame: Frame) -> list[Box]:
        """Look again where the followed boxes should be, so that they can be confirmed."""
        boxes = [item.expected() for item in self._followed]
        return self._closer.around(frame, boxes) if boxes else []

    def follow(self, kept: Sequence[Box], time_s: float, revisited: bool = True) -> None:
        """`kept` is what a closer look found and Sight stands behind."""
        earlier, self._followed = self._followed, []
        for box in best_first(kept):
            if self._has_room_for(box):
                item = _Followed(box, time_s)
                reach = 3 * _NEAR_PX * box.scale
                if revisited and (before := _nearest(earlier, box, reach)):
                    (x, y), (x0, y0), frames = box.centre, before.box.centre, before.misses + 1
                    item.step_xy = ((x - x0) / frames, (y - y0) / frames)
                    earlier.remove(before)
                self._followed.append(item)
        for item in earlier:
            item.misses += revisited
            alive = item.misses < _LOST_AFTER_FRAMES or time_s - item.seen_s < _LOST_AFTER_S
            if alive and self._has_room_for(item.box):
                self._followed.append(item)

    def _has_room_for(self, box: Box) -> bool:
        served = _nearest(self._followed, box, _NEAR_PX * box.scale)
        return not served and len(self._followed) < MOST_FOLLOWED


def _nearest(followed: Sequence[_Followed], box: Box, within_px: float) -> _Followed | None:
    def distance(item: _Followed) -> float:
        return math.dist(item.expected().centre, box.centre)

    return min(
        (item for item in followed if distance(item) < within_px), key=distance, default=None
    )
