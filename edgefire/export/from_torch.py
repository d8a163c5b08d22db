"""The one step of export that needs torch: a checkpoint's network as an ONNX graph."""

from __future__ import annotations

import logging
import warnings
from typing import Any

import onnx
import torch

from edgefire.models.judge import Judge
from edgefire.models.layers import reparameterize
from edgefire.models.network import Network
from edgefire.runtime.description import BOX_OUTPUTS, CLASS_OUTPUTS, INPUT_NAME, STRIDES

# The first opset with FP16 quantization scales. TensorRT 10.3 and ONNX Runtime 1.18 read it.
_OPSET, _IR_VERSION = 19, 9


def to_onnx(network: Network) -> onnx.ModelProto:
    """The reparameterized network in FP32, with a free height and width."""
    step = STRIDES[-1]
    free = {2: step * torch.export.Dim("rows"), 3: step * torch.export.Dim("columns")}
    return _trace(network, (2 * step, 3 * step), [*CLASS_OUTPUTS, *BOX_OUTPUTS], (free,))


def judge_to_onnx(judge: Judge, side_px: int) -> onnx.ModelProto:
    """The reparameterized second look in FP32, for crops of this side."""
    return _trace(judge, (side_px, side_px), ["judged"], None)


def _trace(
    network: torch.nn.Module, size_hw: tuple[int, int], outputs: list[str], dynamic_shapes: Any
) -> onnx.ModelProto:
    # The exporter warns about its own internals and about torchvision, which we do not use.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            reparameterize(network),
            (torch.zeros(1, 3, *size_hw),),
            input_names=[INPUT_NAME],
            output_names=outputs,
            dynamic_shapes=dynamic_shapes,
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.ir_version = _IR_VERSION
    graph = model.graph
    # The exporter's notes hold stack traces, and with them the paths of the user's machine.
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    _name_after_modules(graph)
    return model


def _name_after_modules(graph: onnx.GraphProto) -> None:
    """Call each convolution and its output by the module's name, which reports then show."""
    outputs = {value.name for value in graph.output}
    names = {}
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose"):
            node.name = node.input[1].removesuffix(".weight").removesuffix(".0")
            if node.output[0] not in outputs:
                names[node.output[0]] = node.name
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
