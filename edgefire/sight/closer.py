"""The closer look: the network on parts of a large frame, for fires that shrinking would erase.

Every pass is one canvas of the network's own shape, so it runs on any engine. A canvas holds one
tile of the frame, or a mosaic of small windows on the places where a fire is likeliest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from edgefire.detector import Detector
from edgefire.runtime.frame import Frame
from edgefire.sight.boxes import Box, best_first, shared, unpack
from edgefire.sight.regions import Region, centred, resampled
from edgefire.sight.spots import warm_spots

# Lengths are in the network's pixels.
_OVERLAP_PX = 32  # what is smaller than this lies whole in some tile
_WINDOW_PX = 96
_SEEN_WHOLE_PX = 64  # what is this large in the whole frame needs no closer look
_SPOT_SCALE = 0.75
_USUAL_SCALE = 2.2  # at which tiles still show a plume of 30 of the frame's pixels
_MOST_TILES_A_SIDE = 6
_GREY = 114
MOST_FOLLOWED = 6


class Closer:
    """`scale` fixes the number of the frame's pixels to one of the network's, within a tile."""

    def __init__(self, detector: Detector, scale: float | None = None) -> None:
        self._detector, self._scale = detector, scale

    def tiles(self, frame_hw: tuple[int, int]) -> list[Region]:
        """They cover the frame. A frame that the network sees at nearly its own size has none."""
        input_hw = self._detector.options.input_hw(frame_hw)
        shrink = self._shrink(frame_hw)
        count = min(round(shrink), max(3, math.ceil(shrink / _USUAL_SCALE)), _MOST_TILES_A_SIDE)
        if self._scale is None and count < 2:
            return []
        overlap = min(_OVERLAP_PX, min(input_hw) // 4)
        scale = self._scale or max(
            side / (count * (seen - overlap) + overlap)
            for side, seen in zip(frame_hw, input_hw, strict=True)
        )
        if scale >= shrink:
            return []

        def middles(side: int, seen: int) -> list[float]:
            steps = math.ceil((side / scale - seen) / (seen - overlap) - 1e-6)
            return np.linspace(
                seen * scale / 2, side - seen * scale / 2, max(steps, 0) + 1
            ).tolist()

        ys, xs = map(middles, frame_hw, input_hw)
        height, width = (seen * scale for seen in input_hw)
        return [centred(x, y, width, height, frame_hw) for y in ys for x in xs]

    def in_tile(self, frame: Frame, tile: Region) -> list[Box]:
        return self._scan(frame, [tile], (1, 1))

    def at_spots(self, frame: Frame, hints: Sequence[Box], passes: int = 1) -> list[Box]:
        """Windows on the small ones among `hints`, and on spots of a flame's colour."""
        frame_hw = (frame.height, frame.width)
        rows, columns = (max(side // _WINDOW_PX, 1) for side in self._input_hw(frame))
        height, width = self._input_hw(frame)
        size_wh = (width // columns * _SPOT_SCALE, height // rows * _SPOT_SCALE)
        room = rows * columns * passes
        centres = [box.centre for box in hints if box.long_side < min(size_wh) / 2][: room // 3]
        centres += warm_spots(frame, room - len(centres), int(min(size_wh))).tolist()
        windows = [centred(x, y, *size_wh, frame_hw) for x, y in centres]
        return [
            box
            for start in range(0, len(windows), rows * columns)
            for box in self._scan(frame, windows[start : start + rows * columns], (rows, columns))
        ]

    def around(self, frame: Frame, boxes: Sequence[Box]) -> list[Box]:
        """One pass with a window on each of up to `MOST_FOLLOWED` boxes, at its own scale."""
        rows, columns = (1, len(boxes)) if len(boxes) < 3 else (2, math.ceil(len(boxes) / 2))
        height, width = self._input_hw(frame)
        windows = []
        for box in boxes:
            scale = max(box.scale, 1.5 * box.long_side / min(height // rows, width // columns))
            size_wh = (width // columns * scale, height // rows * scale)
            windows.append(centred(*box.centre, *size_wh, (frame.height, frame.width)))
        return self._scan(frame, windows, (rows, columns))

    def _input_hw(self, frame: Frame) -> tuple[int, int]:
        return self._detector.options.input_hw((frame.height, frame.width))

    def _shrink(self, frame_hw: tuple[int, int]) -> float:
        height, width = self._detector.options.input_hw(frame_hw)
        return max(frame_hw[0] / height, frame_hw[1] / width)

    def _scan(self, frame: Frame, regions: Sequence[Region], grid: tuple[int, int]) -> list[Box]:
        canvas = np.full((*self._input_hw(frame), 3), _GREY, np.uint8)
        height, width = canvas.shape[0] // grid[0], canvas.shape[1] // grid[1]
        corners = [(i % grid[1] * width, i // grid[1] * height) for i in range(len(regions))]
        for (left, top), region in zip(corners, regions, strict=True):
            canvas[top : top + height, left : left + width] = resampled(
                frame, region, (height, width)
            )
        found = unpack(self._detector(Frame(canvas, "rgb")))
        largest = _SEEN_WHOLE_PX * self._shrink((frame.height, frame.width))
        return [
            box
            for corner, region in zip(corners, regions, strict=True)
            for box in _in_frame(found, corner, (height, width), region)
            if box.long_side < largest
        ]


def _in_frame(
    found: list[Box], corner: tuple[int, int], cell_hw: tuple[int, int], region: Region
) -> Iterator[Box]:
    """The boxes that lie in one cell of a canvas, mapped to the region that the cell shows."""
    (left, top), (height, width) = corner, cell_hw
    gain_x, gain_y = width / region.width, height / region.height
    content = (left, top, left + width, top + height)
    for box in found:
        x1, y1, x2, y2 = box.xyxy
        if shared(box.xyxy, content)[0] > 0.7 and (x2 - x1) * (y2 - y1) <= width * height:
            xs = [region.left + min(max((x - left) / gain_x, 0), region.width) for x in (x1, x2)]
            ys = [region.top + min(max((y - top) / gain_y, 0), region.height) for y in (y1, y2)]
            yield box._replace(xyxy=(xs[0], ys[0], xs[1], ys[1]), scale=1 / gain_x)


def new_boxes(close: Sequence[Box], known: Sequence[Box]) -> list[Box]:
    """Best first, without those that repeat a known box or a better one: tiles overlap."""
    new: list[Box] = []
    for box in best_first(close):
        if not (box.repeats(known) or box.repeats(new)):
            new.append(box)
    return new
