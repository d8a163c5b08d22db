"""Fit a frame into the network's input, keeping its proportions.

This is the first step of every pipeline. Its `Placement` says where the frame lies in the input,
which is how boxes find their way back to the frame's pixels.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from edgefire import _core
from edgefire.errors import InputError
from edgefire.runtime.frame import Frame, PixelFormat

Resampling = Literal["area", "bilinear"]

INPUT_MULTIPLE = 32  # the network's largest stride


@dataclass(frozen=True)
class Placement:
    """Where a frame's content lies in the network's input, in input pixels."""

    frame_hw: tuple[int, int]
    input_hw: tuple[int, int]
    left: int
    top: int
    width: int
    height: int

    @property
    def scale_xy(self) -> tuple[float, float]:
        """Input pixels per frame pixel, by which boxes are mapped back."""
        return self.width / self.frame_hw[1], self.height / self.frame_hw[0]


def place(frame_hw: tuple[int, int], input_hw: tuple[int, int]) -> Placement:
    """Centre the frame, as large as fits. An odd pixel of padding goes below or to the right."""
    _check_positive("frame_hw", frame_hw)
    _check_positive("input_hw", input_hw)
    scale = min(input_hw[0] / frame_hw[0], input_hw[1] / frame_hw[1])
    height, width = (max(1, round(side * scale)) for side in frame_hw)
    left, top = (input_hw[1] - width) // 2, (input_hw[0] - height) // 2
    return Placement(frame_hw, input_hw, left, top, width, height)


def fit_input(frame_hw: tuple[int, int], long_side: int) -> tuple[int, int]:
    """The smallest input, (height, width), that holds the frame with its long side so long."""
    content = place(frame_hw, (long_side, long_side))
    return _round_up(content.height), _round_up(content.width)


class Letterbox:
    """Resizes, pads and converts frames in one pass. One thread may use it at a time.

    "area" averages when shrinking and is bilinear when enlarging. `instruction_set` is one of
    `_core.instruction_sets()`; the default is the fastest.
    """

    def __init__(
        self,
        input_hw: tuple[int, int],
        resampling: Resampling,
        *,
        instruction_set: str | None = None,
    ) -> None:
        _check_positive("input_hw", input_hw)
        if resampling not in get_args(Resampling):
            raise InputError(f"resampling must be area or bilinear, not {resampling!r}.")
        self.input_hw = input_hw
        self.resampling = resampling
        self._instruction_set = instruction_set
        self._plan: _Plan | None = None

    def __call__(self, frame: Frame, out: NDArray[Any]) -> Placement:
        """Overwrite the caller's `out` with RGB: (1, 3, H, W) in 0..1, or (1, H, W, 3) bytes."""
        frame_hw = (frame.height, frame.width)
        plan = self._plan
        if plan is None or plan.format != frame.format or plan.placement.frame_hw != frame_hw:
            plan = self._plan = self._make_plan(frame.format, frame_hw)
        is_bytes = isinstance(out, np.ndarray) and out.dtype == np.uint8
        run = plan.resampler.run_bytes if is_bytes else plan.resampler.run
        run(frame.pixels, out, frame.matrix == "bt709", frame.full_range)
        return plan.placement

    def _make_plan(self, pixel_format: PixelFormat, frame_hw: tuple[int, int]) -> "_Plan":
        placement = place(frame_hw, self.input_hw)
        resampler = _core.Resampler(
            pixel_format,
            frame_hw,
            self.input_hw,
            (placement.left, placement.top, placement.width, placement.height),
            area=self.resampling == "area",
            instruction_set=self._instruction_set,
        )
        return _Plan(pixel_format, placement, resampler)


@dataclass(frozen=True)
class _Plan:
    format: PixelFormat
    placement: Placement
    resampler: _core.Resampler


def _round_up(side: int) -> int:
    return side + -side % INPUT_MULTIPLE


def _check_positive(name: str, size_hw: tuple[int, int]) -> None:
    if len(size_hw) != 2 or min(size_hw) < 1:
        raise InputError(f"{name} must be a positive height and width, but is {size_hw}.")
