"""Whether one picture shows anything, by how its contrast is spread over scales.

Ground has about as much contrast at each scale as at the next. Noise has half as much at twice the
scale, and a blur has several times more.
"""

from __future__ import annotations

import cv2
import numpy as np

from edgefire.flight.doubt.cells import cell_means, rank
from edgefire.flight.thumbnail import Grey, shrink

DARK, FLAT, BLURRED, STATIC = "picture dark", "picture flat", "picture blurred", "picture static"

_DARK_BELOW = 40
# In grey levels: what an encoder makes of a smooth surface, more so of a bright one.
_RIPPLE, _RIPPLE_PER_LEVEL = 0.27, 0.002
_FAINT, _COARSE_RIPPLE = 1.5, 0.21
_NOISE_FALLS_TO, _BLUR_FALLS_TO = 0.58, 0.17
_STATIC_FALLS_TO, _STATIC_MATCH = 0.7, 0.27


class Detail:
    """Of a thumbnail at half size. `share` of the picture may be blank, as sky is."""

    def __init__(self, half: Grey, share: float) -> None:
        fine = shrink(half, 2)
        middle = shrink(fine, 2)
        self._share, self._brightness = share, cv2.mean(middle)[0]
        self._texture, *others = map(_band, (fine, middle, shrink(middle, 2)))
        # At 1/80, 1/40 and 1/20 of the width.
        self._cells = [np.sqrt(cell_means(band * band)) for band in (self._texture, *others)]

    def fault(self, before: Detail | None = None) -> str | None:
        """Static can be told from fine texture only with the picture `before`."""
        fine, middle, coarse = (rank(cells, self._share) for cells in self._cells)
        ripple = _RIPPLE + _RIPPLE_PER_LEVEL * self._brightness
        if fine < _BLUR_FALLS_TO * coarse + ripple and coarse > _FAINT:
            return BLURRED
        if min(fine, middle) < ripple or (middle < _FAINT and self._is_noise()):
            return DARK if self._brightness < _DARK_BELOW else FLAT
        if before and rank(self._cells[2]) < _STATIC_FALLS_TO * rank(self._cells[0]):
            return None if self._follows(before) else STATIC
        return None

    def _is_noise(self) -> bool:
        """An overlay reaches far at the coarsest scale, so fewer cells are asked."""
        middle, coarse = (rank(cells, self._share - 0.2) for cells in self._cells[1:])
        return coarse < max(_COARSE_RIPPLE, _NOISE_FALLS_TO * middle)

    def _follows(self, before: Detail) -> bool:
        """Whether the middle of this picture is anywhere in that one."""
        height, width = self._texture.shape
        if before._texture.shape != (height, width):
            return True
        middle = self._texture[height // 4 : -height // 4, width // 4 : -width // 4]
        matches = cv2.matchTemplate(before._texture, middle, cv2.TM_CCOEFF_NORMED)
        return bool(matches.max() > _STATIC_MATCH)


def _band(grey: Grey) -> Grey:
    """What a 3x3 mean takes away, which of an even slope is nothing."""
    band: Grey = (grey - cv2.blur(grey, (3, 3)))[1:-1, 1:-1]
    return band
