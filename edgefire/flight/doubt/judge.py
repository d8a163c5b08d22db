"""The verdict on a photo, or on each frame of a video or a camera."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgefire.flight.doubt.detail import BLURRED, DARK, FLAT, STATIC, Detail
from edgefire.flight.doubt.life import FROZEN, Life
from edgefire.flight.thumbnail import shrink, thumbnail
from edgefire.runtime.frame import Frame

DAMAGED = "picture damaged"
_WORDS = {
    DARK: "is too dark to show any ground",
    FLAT: "shows one smooth colour",
    BLURRED: "shows only a blur",
    STATIC: "shows only static",
    FROZEN: "repeats one picture",
    DAMAGED: "is spoilt by lost data",
}
_LOOK_EVERY_S, _VOTE_S = 0.09, 1.0
# How much of the picture may be blank. What is left of a stream's could be its overlay.
_BLANK_IN_PHOTO, _BLANK_IN_STREAM = 0.95, 0.7


@dataclass(frozen=True)
class Doubt:
    """Why finding nothing in a frame says nothing about the ground."""

    cause: str  # a few fixed words, short enough for the pilot
    for_s: float = 0.0  # how long it has been so

    @property
    def words(self) -> str:
        """To follow the name of a camera or a file."""
        return _WORDS[self.cause]


def judge_photo(frame: Frame) -> Doubt | None:
    cause = Detail(shrink(thumbnail(frame).astype(np.float32), 2), _BLANK_IN_PHOTO).fault()
    return Doubt(cause) if cause else None


class Judge:
    """Looks up to ten times a second, and goes by the majority of the last second's looks.

    Only a `live` picture can be frozen: a recording shows the past anyway.
    """

    def __init__(self, live: bool = True) -> None:
        self._live = live
        self._start((0, 0))

    def _start(self, size_hw: tuple[int, int]) -> None:
        self._size_hw, self._life = size_hw, Life()
        self._detail: Detail | None = None
        self._faults: deque[tuple[float, str | None]] = deque()
        self._looked_s = -math.inf
        self._cause: str | None = None
        self._since_s = 0.0

    def __call__(
        self, frame: Frame, time_s: float, moving: Callable[[], bool | None] = lambda: None
    ) -> Doubt | None:
        """`moving` says whether the camera is, or None if that is not known."""
        if (frame.height, frame.width) != self._size_hw or time_s < self._looked_s:
            self._start((frame.height, frame.width))
        if time_s - self._looked_s >= _LOOK_EVERY_S:
            self._looked_s = time_s
            cause, for_s = self._look(frame, time_s, moving)
            if cause and not self._cause:
                self._since_s = time_s - for_s
            self._cause = cause
        return Doubt(self._cause, time_s - self._since_s) if self._cause else None

    def _look(
        self, frame: Frame, time_s: float, moving: Callable[[], bool | None]
    ) -> tuple[str | None, float]:
        fine = thumbnail(frame)
        half = shrink(fine.astype(np.float32), 2)
        before, self._detail = self._detail, Detail(half, _BLANK_IN_STREAM)
        self._faults.append((time_s, self._detail.fault(before)))
        while time_s - self._faults[0][0] >= _VOTE_S:
            self._faults.popleft()
        frozen_s = self._life.frozen_for_s(fine, half, time_s, moving) if self._live else None
        votes = Counter(fault for _, fault in self._faults if fault)
        if 2 * votes.total() > len(self._faults):
            # A picture on the border between two causes keeps the one that the pilot was told.
            return self._cause if self._cause in votes else votes.most_common(1)[0][0], 0.0
        return (None, 0.0) if frozen_s is None else (FROZEN, frozen_s)
