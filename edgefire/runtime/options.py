"""The choices that a user makes about detection, checked once.

`Options` goes to the back end together with the model, and settles the input's shape for a frame.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from edgefire.errors import InputError
from edgefire.runtime.description import STRIDES
from edgefire.runtime.letterbox import fit_input

MAX_INPUT_SIDE = 4096

# A long side, to which the input is shaped frame by frame, or a fixed (height, width).
InputSize = int | tuple[int, int]


def check_input_size(size: InputSize) -> None:
    step = STRIDES[-1]
    sides = size if isinstance(size, tuple) and len(size) == 2 else (size,)
    if not all(side in range(step, MAX_INPUT_SIDE + 1, step) for side in sides):
        raise InputError(
            f"The input size is {size}, but it must be a long side or a height and width, "
            f"in multiples of {step} up to {MAX_INPUT_SIDE}: 640 or 384x640, for instance."
        )


def check_conf(conf: float) -> None:
    if not 0 <= conf < 1:
        raise InputError(f"conf is {conf}, but it must be at least 0 and below 1.")


def check_fits(path: Path, fixed_hw: tuple[int, int], wanted: InputSize | None) -> None:
    """A model or an engine with a fixed size accepts no other."""
    if wanted not in (None, fixed_hw, max(fixed_hw)):
        raise InputError(
            f"{path} takes only {fixed_hw[0]}x{fixed_hw[1]}. "
            "Leave out the input size, or make the file again at the one that you want."
        )


@dataclass(frozen=True)
class Options:
    conf: float
    iou: float
    size: InputSize

    def __post_init__(self) -> None:
        check_conf(self.conf)
        if not 0 <= self.iou <= 1:
            raise InputError(f"iou is {self.iou}, but it must be from 0 to 1.")
        check_input_size(self.size)

    def input_hw(self, frame_hw: tuple[int, int]) -> tuple[int, int]:
        return self.size if isinstance(self.size, tuple) else fit_input(frame_hw, self.size)
