"""Whether a camera's frame shows the world as it is now."""

from __future__ import annotations

import zlib
from collections import deque

import cv2

from edgefire.flight.thumbnail import Grey, shrink, thumbnail
from edgefire.runtime.frame import Frame

FROZEN, FLAT = "picture frozen", "picture flat"

# In grey levels. H.264 and MPEG-4 encoders that are fed one picture keep changing their output: by
# up to 5 in a 4x4 mean, and by over 2 in single pixels at key frames and in the first few frames.
_CODEC_DRIFT = 8
_CODEC_RIPPLE = 2
_NOISY_SHARE = 0.003
_NOISY_FRAMES, _OF_FRAMES = 4, 12
_FLAT_RANGE = 10
_DARK = 40


class Freshness:
    """A frame is fresh if the scene has changed, or if most frames carry new sensor noise."""

    def __init__(self) -> None:
        self._previous: Grey | None = None
        self._last_fresh: Grey | None = None
        self._noisy: deque[bool] = deque(maxlen=_OF_FRAMES)
        self._checksums: deque[int] = deque(maxlen=8)  # a stalled driver cycles its buffers

    def fault(self, frame: Frame) -> str | None:
        fine = thumbnail(frame)
        coarse = shrink(fine, 4)
        darkest, brightest = cv2.minMaxLoc(coarse)[:2]
        dark = cv2.mean(coarse)[0] < _DARK
        if not dark and brightest - darkest < _FLAT_RANGE:
            return FLAT
        previous, self._previous = self._previous, fine
        repeated = (checksum := zlib.crc32(fine.data)) in self._checksums
        self._checksums.append(checksum)
        if previous is not None and self._last_fresh is not None and previous.shape == fine.shape:
            # An encoder leaves little of a dark scene's noise, so there any change counts.
            changed = dark or (cv2.absdiff(fine, previous) > _CODEC_RIPPLE).mean() > _NOISY_SHARE
            self._noisy.append(bool(changed) and not repeated)
            alive = self._noisy[-1] and (dark or sum(self._noisy) >= _NOISY_FRAMES)
            moved = cv2.norm(coarse, self._last_fresh, cv2.NORM_INF) > _CODEC_DRIFT
            if repeated or not (alive or moved):
                return FROZEN
        self._last_fresh = coarse
        return None
