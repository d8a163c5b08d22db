"""Parts of a frame at its full resolution: where they lie, and cutting them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefire import _core
from edgefire.runtime.frame import Frame

CROP_PX = 160  # the side at which the second look sees a crop
_CONTEXT_GAIN, _CONTEXT_PX = 1.6, 80


class Region(NamedTuple):
    """Whole pixels inside a frame. Its corner is even, because NV12 and YUYV pair their pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def corners(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.width, self.top + self.height


def centred(x: float, y: float, width: float, height: float, frame_hw: tuple[int, int]) -> Region:
    """As near to centred on (x, y), and to that size, as the frame allows."""

    def span(middle: float, wanted: float, whole: int) -> tuple[int, int]:
        length = min(2 * max(1, round(wanted / 2)), whole)
        return 2 * round(min(max(middle - length / 2, 0), (whole - length) & ~1) / 2), length

    (left, width), (top, height) = span(x, width, frame_hw[1]), span(y, height, frame_hw[0])
    return Region(left, top, width, height)


def with_context(xyxy: Sequence[float], frame_hw: tuple[int, int]) -> Region:
    """The square that the second look judges a box by, in training as in flight."""
    x1, y1, x2, y2 = xyxy
    side = _CONTEXT_GAIN * max(x2 - x1, y2 - y1) + _CONTEXT_PX
    return centred((x1 + x2) / 2, (y1 + y2) / 2, side, side, frame_hw)


def cut(frame: Frame, region: Region) -> Frame:
    """A view of the frame's pixels. Only NV12 is copied, to bring its two planes together."""
    left, top, width, height = region
    columns = frame.pixels[:, left : left + width]
    pixels = columns[top : top + height]
    if frame.format == "nv12":
        pixels = np.concatenate([pixels, columns[frame.height + top // 2 :][: height // 2]])
    return replace(frame, pixels=pixels)


def resampled(frame: Frame, region: Region, size_hw: tuple[int, int]) -> NDArray[np.uint8]:
    """A region as RGB of this size. It is stretched, because a model would read much into bars."""
    part, rgb = cut(frame, region), np.empty((1, *size_hw, 3), np.uint8)
    part_hw, whole = (part.height, part.width), (0, 0, size_hw[1], size_hw[0])
    resampler = _core.Resampler(part.format, part_hw, size_hw, whole, area=True)
    resampler.run_bytes(part.pixels, rgb, part.matrix == "bt709", part.full_range)
    return rgb[0]
