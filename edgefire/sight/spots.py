"""Where a flame of a few pixels could be: small spots that are warmer in colour than all round."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire.runtime.frame import Frame
from edgefire.sight.regions import Region, resampled

_SHRINK = 2  # cameras and codecs keep colour at half the resolution anyway
_WARMTH = np.array([[0.5, -0.2, -0.3, 128]])  # of red, green and blue, with grey at 128
_AROUND_PX = 5  # larger flames show in the tiles
_FAINTEST = 5


def warm_spots(frame: Frame, most: int, apart_px: int) -> NDArray[np.float32]:
    """Rows of x and y in the frame, the warmest first."""
    size_hw = (max(frame.height // _SHRINK, 1), max(frame.width // _SHRINK, 1))
    rgb = resampled(frame, Region(0, 0, frame.width, frame.height), size_hw)
    warmth = cv2.transform(rgb, _WARMTH)
    # Measured from grey at the least, or a grey stone in a blue shadow would stand out.
    ground = cv2.max(cv2.blur(warmth, (_AROUND_PX, _AROUND_PX)), np.array([126.0]))
    excess = cv2.subtract(warmth, ground)
    cell = max(apart_px // _SHRINK, 1)
    rows, columns = (np.arange(0, side, cell) for side in size_hw)
    bands = np.stack([excess[row : row + cell].max(axis=0) for row in rows])
    peaks = np.maximum.reduceat(bands, columns, axis=1)
    spots: list[tuple[int, int]] = []
    for index in np.argsort(peaks, axis=None, kind="stable")[::-1][: 4 * most].tolist():
        top, left = rows[index // len(columns)], columns[index % len(columns)]
        _, peak, _, (x, y) = cv2.minMaxLoc(excess[top : top + cell, left : left + cell])
        if peak < _FAINTEST or len(spots) == most:
            break
        if all(max(abs(left + x - a), abs(top + y - b)) > cell / 2 for a, b in spots):
            spots.append((left + x, top + y))
    return (np.array(spots, np.float32).reshape(-1, 2) + 0.5) * _SHRINK
