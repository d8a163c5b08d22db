"""What the GPU pipeline asks of a network.

The pipeline owns the buffers and the stream, so a network only runs on what it is bound to:

    network.bind(tensors)  # once for each input shape
    network.enqueue()  # once for each frame, or once in all if a CUDA graph replays it

`provider.ProviderNetwork` and `backends.tensorrt.engine.EngineNetwork` are the two that exist.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from edgefire.runtime.description import DFL_BINS, Description
from edgefire.runtime.host import count_anchors

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    """A contiguous FP16 or FP32 array in the GPU's memory, which the pipeline owns."""

    address: int
    shape: Shape
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class DeviceNetwork(Protocol):
    """Lists hold the input, then the outputs in the model's order. The GPU is current in calls."""

    name: str
    dtypes: list[np.dtype[Any]]
    can_capture: bool

    def bind(self, tensors: Sequence[Tensor]) -> None:
        """Use these from now on."""

    def enqueue(self) -> None:
        """Put one run on the GPU's stream."""

    def close(self) -> None: ...


def tensor_shapes(description: Description, input_hw: tuple[int, int]) -> list[Shape]:
    images, classes = (1, 3, *input_hw), len(description.class_names)
    if description.layout == "verdict":
        return [images, (1, 4 + classes, 1)]
    if description.layout == "ultralytics":
        return [images, (1, 4 + classes, count_anchors(input_hw, description.strides))]
    grids = [(input_hw[0] // stride, input_hw[1] // stride) for stride in description.strides]
    return [images, *((1, depth, *grid) for depth in (classes, 4 * DFL_BINS) for grid in grids)]
