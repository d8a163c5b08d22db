"""The way of a frame on the CPU: the C core's letterbox, a network, the C core's decoding.

The network is any `HostNetwork`, so the CPU's back ends, a torch checkpoint and the gate's
reference all share the steps around it.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from edgefire.runtime.boxes import BoxDecoder
from edgefire.runtime.description import STRIDES, Description
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame, as_frame
from edgefire.runtime.letterbox import Letterbox
from edgefire.runtime.options import Options


class HostNetwork(Protocol):
    """A network whose input is in host memory, in one of the forms that `Letterbox` writes."""

    takes_bytes: bool

    def propose(self, images: NDArray[Any], decoder: BoxDecoder) -> None:
        """Run, and hand `decoder` the scores and the boxes of the anchors that it selects."""


def count_anchors(input_hw: tuple[int, int], strides: Sequence[int]) -> int:
    return sum((input_hw[0] // stride) * (input_hw[1] // stride) for stride in strides)


def propose_from_maps(outputs: Sequence[NDArray[np.float32]], decoder: BoxDecoder) -> None:
    """Decode our own layout: a map of class logits per stride, then one of box logits each."""
    levels = len(STRIDES)
    for classes, boxes, stride in zip(outputs[:levels], outputs[levels:], STRIDES, strict=True):
        picked = decoder.select(flatten(classes), logits=True)
        decoder.add_dfl(flatten(boxes), picked, classes.shape[-1], stride)


def propose_from_rows(rows: NDArray[np.float32], decoder: BoxDecoder) -> None:
    """Decode (4 + classes, anchors): centres and sizes in pixels, then a score for each class."""
    decoder.select(rows[4:], logits=False)
    decoder.add_xywh(rows[:4])


def flatten(level: NDArray[np.float32]) -> NDArray[np.float32]:
    """(1, channels, rows, columns) as (channels, anchors)."""
    return level.reshape(level.shape[1], -1)


def network_input(
    pixels: NDArray[Any], description: Description, options: Options
) -> NDArray[np.float32]:
    """A new array that holds what the pipeline would feed its network for this picture."""
    frame = as_frame(pixels)
    input_hw = options.input_hw((frame.height, frame.width))
    images = np.empty((1, 3, *input_hw), np.float32)
    Letterbox(input_hw, description.resampling)(frame, images)
    return images


class HostPipeline:
    """Not thread-safe: it reuses its buffers for as long as the input's shape stays."""

    def __init__(self, network: HostNetwork, description: Description, options: Options) -> None:
        self._network, self._description, self._options = network, description, options
        self._input_hw = (0, 0)

    def __call__(self, pixels: Frame | NDArray[Any]) -> Detections:
        return self.timed(pixels)[0]

    def timed(self, pixels: Frame | NDArray[Any]) -> tuple[Detections, dict[str, float]]:
        """The detections, and the milliseconds of each stage in running order."""
        started = time.perf_counter()
        frame = as_frame(pixels)
        input_hw = self._options.input_hw((frame.height, frame.width))
        if input_hw != self._input_hw:
            self._reshape(input_hw)
        placement = self._letterbox(frame, self._images)
        prepared = time.perf_counter()
        self._decoder.begin()
        self._network.propose(self._images, self._decoder)
        proposed = time.perf_counter()
        found = self._decoder.finish(placement)
        return found, {
            "preprocess": (prepared - started) * 1000,
            "network": (proposed - prepared) * 1000,
            "postprocess": (time.perf_counter() - proposed) * 1000,
        }

    def _reshape(self, input_hw: tuple[int, int]) -> None:
        anchors = count_anchors(input_hw, self._description.strides)
        self._letterbox = Letterbox(input_hw, self._description.resampling)
        self._decoder = BoxDecoder(anchors, self._options.conf, self._options.iou)
        self._images: NDArray[Any] = (
            np.empty((1, *input_hw, 3), np.uint8)
            if self._network.takes_bytes
            else np.empty((1, 3, *input_hw), np.float32)
        )
        self._input_hw = input_hw
