"""A decoded frame, and what its stream states of it. Unlike `decoding`, this does not load PyAV."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

USUAL_FPS, _MOST_FPS = 30.0, 1000.0


@dataclass(frozen=True)
class Coding:
    time_s: float | None  # into a file, or by a live stream's clock, which may have none
    rotation_deg: int = 0  # anticlockwise, by which the frame was turned upright
    full_range: bool = False  # it was coded from 0 to 255, and not from 16 to 235
    damaged: bool = False  # it, or a frame that it builds on, did not arrive whole


@dataclass(frozen=True)
class Decoded:
    pixels: NDArray[np.uint8]  # upright BGR, by the stream's matrix and range, at its own size
    coding: Coding


def plausible_fps(stated: float) -> float:
    return stated if 0 < stated <= _MOST_FPS else USUAL_FPS
