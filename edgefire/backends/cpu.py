"""The back end of the device "cpu": a model's graph, tuned on loading and run by ONNX Runtime.

`tune` folds the graph, lowers INT8 to integer layers, and splits off the box branches so that they
run only where there is a candidate. Another library that runs on the CPU reuses all of this and
brings only its `Runner`, as `backends.openvino` does.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.backends.ort import Session
from edgefire.backends.protocol import Backend
from edgefire.errors import DetectorFault
from edgefire.graph import imported, integer, on_demand, qdq, unsigned
from edgefire.graph.folds import fold
from edgefire.graph.precision import to_fp32
from edgefire.runtime.boxes import BoxDecoder
from edgefire.runtime.description import DFL_BINS, STRIDES, Description
from edgefire.runtime.host import (
    HostNetwork,
    HostPipeline,
    count_anchors,
    flatten,
    propose_from_maps,
    propose_from_rows,
)
from edgefire.runtime.model import Model, load_model
from edgefire.runtime.options import Options

ON_ORT = "ONNX Runtime on the CPU"

_neighbours = functools.lru_cache(maxsize=32)(on_demand.neighbours)


class Runner(Protocol):
    """One graph in some library: inputs by name, and outputs in the graph's order."""

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]: ...


class CpuBackend(HostPipeline):
    """Makes a `Backend` of any network whose input is in host memory."""

    device = "cpu"
    engine: Path | None = None

    def __init__(
        self, name: str, network: HostNetwork, model: Model, options: Options, threads: int | None
    ) -> None:
        super().__init__(network, model.description, options)
        self.name, self.description, self.options = name, model.description, options
        self._path, self._threads = model.path, threads
        self._dense: DenseNetwork | None = None

    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """Those of the graph as written, since the tuned one computes only some of its boxes."""
        if self._dense is None:  # from the file, so that a flight holds no second set of weights
            proto = to_fp32(load_model(self._path).proto)
            self._dense = DenseNetwork(proto, self.description, Session(proto, self._threads))
        return self._dense.outputs(images)

    def close(self) -> None:
        """Its memory goes with the last reference to it."""


def open_backend(model: Model, options: Options, threads: int | None) -> Backend:
    return CpuBackend(ON_ORT, open_cpu_network(model, threads), model, options, threads)


def open_cpu_network(model: Model, threads: int | None = None) -> HostNetwork:
    trunk, branches = tune(model, integer.IntegerLowering)
    return join(trunk, Session(trunk, threads), branches, model.description, threads)


def join(
    trunk: onnx.ModelProto,
    runner: Runner,
    branches: list[onnx.ModelProto],
    description: Description,
    threads: int | None,
) -> HostNetwork:
    """One network from `tune`'s parts. `runner` runs the trunk, and ONNX Runtime the branches."""
    if branches:
        return OnDemandNetwork(trunk, runner, branches, threads)
    return DenseNetwork(trunk, description, runner)


def tune(
    model: Model, lowering_kind: type[unsigned.Lowering]
) -> tuple[onnx.ModelProto, list[onnx.ModelProto]]:
    """The graph that runs on every frame, and the box branches if they can be split off it."""
    description = model.description
    proto, plan = qdq.strip_qdq(to_fp32(model.proto))
    proto = proto if plan.layers else fold(proto)
    maps = proto if description.layout == "maps" else imported.head_maps(proto, DFL_BINS)
    parts = maps and description.strides == STRIDES and on_demand.split_off_boxes(maps)
    trunk, branches = (parts.trunk, parts.branches) if parts else (proto, [])
    if not plan.layers:
        return trunk, branches
    measured = description.calibration.ranges if description.calibration else {}
    plan = qdq.Plan(plan.layers, {**measured, **plan.ranges})
    lowering = lowering_kind(trunk, plan, products_saturate())
    features = [value.name for value in trunk.graph.output[len(STRIDES) :]]
    return lowering.run(), list(map(lowering.reader, branches, features))


@functools.cache
def products_saturate() -> bool:
    """Whether this CPU adds byte products in 16 bits. Asking it beats reading its flags."""
    probe, inputs, wanted = integer.saturation_probe()
    return bool((Session(probe, threads=1).run(inputs)[0] != wanted).any())


class _Graph:
    def __init__(self, proto: onnx.ModelProto, runner: Runner) -> None:
        value = proto.graph.input[0]
        self._runner, self._input = runner, value.name
        self.takes_bytes = value.type.tensor_type.elem_type == onnx.TensorProto.UINT8

    def outputs(self, images: NDArray[Any]) -> list[NDArray[np.float32]]:
        return self._runner.run({self._input: images})


class DenseNetwork(_Graph):
    """Runs a graph as it is, by default with ONNX Runtime."""

    def __init__(
        self, proto: onnx.ModelProto, description: Description, runner: Runner | None = None
    ) -> None:
        super().__init__(proto, runner or Session(proto))
        self._description = description

    def propose(self, images: NDArray[Any], decoder: BoxDecoder) -> None:
        outputs = self.outputs(images)
        if self._description.layout == "maps":
            propose_from_maps(outputs, decoder)
            return
        rows = outputs[0][0]
        height, width = images.shape[1:3] if self.takes_bytes else images.shape[2:]
        anchors = count_anchors((height, width), self._description.strides)
        fits = len(rows) == 4 + len(self._description.class_names) and rows.shape[1] <= anchors
        if not fits or rows[:2].max() <= 2:
            raise DetectorFault(
                f"The model's output of {list(outputs[0].shape)} does not hold boxes in pixels "
                "and a score for each class. Export it again, as a plain detection model."
            )
        propose_from_rows(rows, decoder)


class OnDemandNetwork(_Graph):
    """Runs the class branches everywhere, and the box branches only at the candidates."""

    def __init__(
        self,
        trunk: onnx.ModelProto,
        runner: Runner,
        branches: list[onnx.ModelProto],
        threads: int | None,
    ) -> None:
        super().__init__(trunk, runner)
        self._branches = [Session(branch, threads) for branch in branches]

    def propose(self, images: NDArray[Any], decoder: BoxDecoder) -> None:
        outputs = self.outputs(images)
        levels = zip(outputs, outputs[len(STRIDES) :], self._branches, STRIDES, strict=False)
        for classes, features, branch, stride in levels:
            cells = decoder.select(flatten(classes), logits=True)
            if len(cells):
                rows, columns = classes.shape[2:]
                inputs = on_demand.branch_inputs(features, _neighbours(rows, columns), cells)
                (logits,) = branch.run(inputs)
                decoder.add_dfl(logits.T, np.arange(len(cells), dtype=np.int32), columns, stride)
