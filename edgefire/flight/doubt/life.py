"""Whether a stream still shows the present.

An encoder that is fed one picture keeps changing its output, and an overlay's clock keeps running,
so change proves nothing. These do: the whole picture shifts, if only by a tenth of a pixel, or it
carries a sensor's noise, each step of which the next one takes back.
"""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from edgefire.flight.doubt.cells import cell_means, rank
from edgefire.flight.thumbnail import Grey, shrink

FROZEN = "picture frozen"

_WINDOW_S, _LIVELY_SHARE = 3.0, 0.35
_APART_S = 0.45  # between the two pictures whose shift is measured
_SHIFT = 0.035  # in pixels of 160; an encoder's refining seems to shift a picture by about 0.01
_NEW_SCENE = 4.0  # in grey levels, at 1/40 of the width
_TAKEN_BACK = -0.25  # the correlation of two steps: -0.5 for noise, and about 0 for an encoder
# A gimbal can hold a picture so still that an encoder passes on none of its sway, but not for long.
_HOVER_PATIENCE_S = 30.0


class _Look(NamedTuple):
    time_s: float
    moved: bool
    noisy: bool
    changed: bool  # at all, in most of the picture


class Life:
    """Takes thumbnails of one size, with times that go forward."""

    def __init__(self) -> None:
        self._halves: deque[tuple[float, Grey]] = deque()
        self._looks: deque[_Look] = deque()
        self._checksums: deque[int] = deque(maxlen=16)  # a stalled driver cycles its buffers
        self._previous: Grey | None = None
        self._step: tuple[Grey, Grey] | None = None  # the last difference, and its cells' energy
        self._since_s = self._lively_s = 0.0

    def frozen_for_s(
        self, fine: Grey, half: Grey, time_s: float, moving: Callable[[], bool | None]
    ) -> float | None:
        """`moving` says whether the camera is, or None, and is asked only if the picture is not."""
        if self._previous is None:
            self._since_s = self._lively_s = time_s
        look = self._look(fine, half, time_s)
        self._looks.append(look)
        while time_s - self._looks[0].time_s >= _WINDOW_S:
            self._looks.popleft()
        motion = None if look.moved else moving()
        # A video link can add noise of its own to a frozen picture.
        lively = sum(look.moved or (look.noisy and not motion) for look in self._looks)
        if lively > _LIVELY_SHARE * len(self._looks) or time_s - self._since_s < _WINDOW_S:
            self._lively_s = time_s
            return None
        hovering = motion is False and any(look.changed for look in self._looks)
        if hovering and time_s - self._lively_s < _HOVER_PATIENCE_S:
            return None
        return time_s - self._lively_s + (1 - _LIVELY_SHARE) * _WINDOW_S

    def _look(self, fine: Grey, half: Grey, time_s: float) -> _Look:
        repeated = (checksum := zlib.crc32(fine.data)) in self._checksums
        self._checksums.append(checksum)
        while len(self._halves) > 1 and time_s - self._halves[1][0] >= _APART_S:
            self._halves.popleft()
        moved = bool(self._halves) and not repeated and _has_moved(self._halves[0][1], half)
        self._halves.append((time_s, half))
        previous, self._previous = self._previous, fine
        if previous is None:
            return _Look(time_s, False, False, False)
        # Every other pixel is plenty, and unlike a mean it keeps the noise.
        step = np.subtract(fine[::2, ::2], previous[::2, ::2], dtype=np.float32)
        earlier, self._step = self._step, (step, energy := cell_means(step * step))
        changed = rank(energy) > 0 and not repeated
        if not (changed and earlier):
            return _Look(time_s, moved, False, changed)
        correlation = cell_means(step * earlier[0]) / np.sqrt(energy * earlier[1] + 1e-2)
        return _Look(time_s, moved, rank(correlation) < _TAKEN_BACK, changed)


def _has_moved(before: Grey, after: Grey) -> bool:
    """By Lucas and Kanade's least squares, in each cell."""
    step, mean = after - before, cv2.addWeighted(before, 0.5, after, 0.5, 0)
    if rank(cell_means(np.abs(shrink(step, 4)))) > _NEW_SCENE:
        return True
    x, y = (cv2.Sobel(mean, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy, xt, yt = (
        cell_means(a * b) for a, b in ((x, x), (x, y), (y, y), (x, step), (y, step))
    )
    xx, yy = xx + 1e-2, yy + 1e-2
    area = xx * yy - xy * xy
    across, down = (yy * xt - xy * yt) / area, (xx * yt - xy * xt) / area
    return bool(np.hypot(rank(across), rank(down)) > _SHIFT)
