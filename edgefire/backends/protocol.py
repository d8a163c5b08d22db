"""`Backend`: all that `Detector` asks of whatever runs a network.

It covers the whole way from a picture to its boxes, because a GPU also letterboxes and decodes.
A library that takes and gives NumPy arrays need only run the graph, and `cpu.CpuBackend` does the
rest. This is a whole back end:

    from onnx.reference import ReferenceEvaluator

    from edgefire.backends.cpu import CpuBackend, DenseNetwork

    class Reference:
        def __init__(self, proto):
            self._graph = ReferenceEvaluator(proto)

        def run(self, inputs):
            return self._graph.run(None, inputs)

    def open_backend(model, options, threads):
        network = DenseNetwork(model.proto, model.description, Reference(model.proto))
        return CpuBackend("ONNX's reference on the CPU", network, model, options, threads)

Saved as `backends/reference.py`, it is registered by `"reference": "reference"` in `DEVICES`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from edgefire.runtime.description import Description
from edgefire.runtime.detections import Detections
from edgefire.runtime.options import Options


class Backend(Protocol):
    """One model, ready to run. It need not be thread-safe: `Detector` makes callers take turns."""

    name: str  # what runs the network, in words for the user
    device: str  # the hardware: "cpu" or "cuda"
    engine: Path | None  # the file that was built for this machine, if it runs one
    description: Description
    options: Options

    def __call__(self, picture: Any, /) -> Detections:
        """The boxes in a `Frame` or an array. A failed network raises `DetectorFault`."""

    def timed(self, picture: Any, /) -> tuple[Detections, dict[str, float]]:
        """The same boxes, and the milliseconds of each stage in running order."""

    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """The undecoded outputs for RGB in 0..1 of shape (1, 3, H, W), which the gate compares."""

    def close(self) -> None:
        """Free what it holds. It is called once, and nothing is called after it."""
