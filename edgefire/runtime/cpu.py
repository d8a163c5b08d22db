"""A model's graph, tuned for the CPU and run by ONNX Runtime or OpenVINO."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.errors import DetectorFault
from edgefire.graph import imported, integer, on_demand, qdq, unsigned
from edgefire.graph.folds import fold
from edgefire.graph.precision import to_fp32
from edgefire.runtime.boxes import BoxDecoder
from edgefire.runtime.description import DFL_BINS, STRIDES, Description
from edgefire.runtime.host import HostNetwork, count_anchors, flatten, propose_from_maps
from edgefire.runtime.model import Model
from edgefire.runtime.ort import Session, default_threads

_neighbours = functools.lru_cache(maxsize=32)(on_demand.neighbours)


class _Runner(Protocol):
    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]: ...


def open_cpu_network(
    model: Model, threads: int | None = None, openvino: bool = False
) -> HostNetwork:
    description = model.description
    trunk, branches = _tune(model, unsigned.Lowering if openvino else integer.IntegerLowering)
    runner: _Runner
    if openvino:
        from edgefire.runtime.openvino import OpenVinoSession

        # Boxes that the graph decodes itself would be pixels off in bfloat16.
        sixteen_bits = description.precision != "fp32" and bool(branches)
        runner = OpenVinoSession(trunk, threads or default_threads(), sixteen_bits)
    else:
        runner = Session(trunk, threads)
    if branches:
        return OnDemandNetwork(trunk, runner, branches, threads)
    return DenseNetwork(trunk, description, runner)


def _tune(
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
    def __init__(self, proto: onnx.ModelProto, runner: _Runner) -> None:
        value = proto.graph.input[0]
        self._runner, self._input = runner, value.name
        self.takes_bytes = value.type.tensor_type.elem_type == onnx.TensorProto.UINT8

    def outputs(self, images: NDArray[Any]) -> list[NDArray[np.float32]]:
        return self._runner.run({self._input: images})


class DenseNetwork(_Graph):
    """Runs a graph as it is, by default with ONNX Runtime."""

    def __init__(
        self, proto: onnx.ModelProto, description: Description, runner: _Runner | None = None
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
        decoder.select(rows[4:], logits=False)
        decoder.add_xywh(rows[:4])


class OnDemandNetwork(_Graph):
    """Runs the class branches everywhere, and the box branches only at the candidates."""

    def __init__(
        self,
        trunk: onnx.ModelProto,
        runner: _Runner,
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
