"""A quantization plan as ONNX Runtime's integer operators.

It has no kernel for a convolution with its SiLU, so it rounds before the SiLU too. It keeps bytes
with the channels last, and cancels the transposes that are written here against its own.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.graph.editor import Editor, attributes
from edgefire.graph.qdq import moved_inputs
from edgefire.graph.unsigned import (
    SILU_MINIMUM,
    TO_CHANNELS_FIRST,
    TO_CHANNELS_LAST,
    Bytes,
    Lowering,
    grid,
)
from edgefire.graph.widen import widen

_CONTRIB = "com.microsoft"
_Step = tuple[str, list[NDArray[Any]], dict[str, Any]]  # an operator, its constants, its attributes


def _silu_floor(step: float) -> float:
    """The input below which a SiLU rounds to zero: clipping there costs nothing."""
    depth = 5.0
    for _ in range(8):
        depth = max(2.0, math.log(2 * depth / step))
    return -depth


class IntegerLowering(Lowering):
    def run(self) -> onnx.ModelProto:
        lowered = super().run()
        if all(item.domain != _CONTRIB for item in lowered.opset_import):
            lowered.opset_import.add(domain=_CONTRIB, version=1)
        return lowered

    def _add_contrib(self, op_type: str, *inputs: Bytes, out: Bytes) -> Bytes:
        flat = [part for item in inputs for part in item]
        self._editor.add(op_type, [*flat, out.scale, out.zero], out.name, domain=_CONTRIB)
        return out

    def _add_picture(self, packed: str) -> None:
        name = self._of(self._picture).name
        self._editor.add("Transpose", [packed], name, perm=TO_CHANNELS_FIRST)

    def _add_sum(self, node: onnx.NodeProto) -> None:
        self._add_contrib("QLinearAdd", *map(self._bytes, node.input), out=self._of(node.output[0]))

    def _add_mover(self, node: onnx.NodeProto) -> None:
        conv = self._layers.get(node.input[0])
        if not conv or attributes(node) != {"blocksize": 2, "mode": b"DCR"}:
            moved = moved_inputs(node)
            inputs = [*(self._bytes(item).name for item in moved), *node.input[len(moved) :]]
            self._editor.add(
                node.op_type, inputs, self._of(node.output[0]).name, **attributes(node)
            )
            return
        # With the channels last a pixel shuffle moves whole runs, where DepthToSpace moves bytes.
        channels = len(np.asarray(self._original.constant(conv.input[1]))) // 4
        steps: list[_Step] = [
            ("Reshape", [np.array([0, 0, 0, 2, -1])], {}),
            ("Transpose", [], {"perm": [0, 1, 3, 2, 4]}),
            ("Flatten", [], {"axis": 3}),
            ("Reshape", [np.array([0, -1, channels])], {}),
            ("Unsqueeze", [np.array([0])], {}),
        ]
        self._channels_last(self._of(node.input[0]).name, steps, self._of(node.output[0]).name)

    def _channels_last(self, tensor: str, steps: list[_Step], output: str) -> str:
        add = self._editor.add
        tensor = add("Transpose", [tensor], f"{output}/last", perm=TO_CHANNELS_LAST)
        for index, (op_type, constants, settings) in enumerate(steps):
            tensor = add(op_type, [tensor, *constants], f"{output}/step{index}", **settings)
        return add("Transpose", [tensor], output, perm=TO_CHANNELS_FIRST)

    def _regroup(self, tensor: str, channels: int, output: str) -> str:
        """The same bytes, read with another number of channels to a pixel."""
        step: _Step = ("Reshape", [np.array([0, 0, -1, channels])], {})
        return self._channels_last(tensor, [step], output)

    def _add_layer(self, conv: onnx.NodeProto, last: onnx.NodeProto) -> None:
        name = last.output[0]
        out = self._of(name)
        if last.op_type == "Conv" or (last.op_type == "Relu" and out.zero == 0):
            self._add_conv(conv, out)  # with no room below zero, rounding is the ReLU
        elif last.op_type == "Relu":
            linear = self._add_conv(conv, out._replace(name=f"{name}/linear"))
            self._editor.add("Clip", [linear.name, out.zero], out.name)
        else:
            low, high = _silu_floor(float(out.scale)), self._own_highs[name] - SILU_MINIMUM
            linear = self._add_conv(conv, grid(f"{name}/linear", low, high))
            gate = self._add_contrib("QLinearSigmoid", linear, out=grid(f"{name}/gate", 0, 1))
            self._add_contrib("QLinearMul", linear, gate, out=out)

    def _add_conv(self, conv: onnx.NodeProto, out: Bytes) -> Bytes:
        source, own = self._bytes(conv.input[0]), self._weights(conv)
        weights, settings = widen(conv, own, self._shrinkage(conv.input[0]))
        kernel, scales, bias = weights
        if kernel.shape[1] != own.kernel.shape[1]:
            grouped = self._regroup(source.name, kernel.shape[1], f"{out.name}/grouped")
            source = source._replace(name=grouped)
        whole_bias = np.rint(bias / (scales * source.scale)).clip(-2e9, 2e9).astype(np.int32)
        zeros = np.zeros(len(kernel), np.int8)
        inputs: list[Any] = [*source, kernel, scales, zeros, out.scale, out.zero, whole_bias]
        name = out.name if weights is own else f"{out.name}/wide"
        self._editor.add("QLinearConv", inputs, name, **settings)
        if weights is not own:
            self._regroup(name, len(own.kernel), out.name)
        return out

    def _shrinkage(self, tensor: str) -> float:
        """How many times narrower than the picture a tensor is; infinite if that is unknown."""
        factor = 1
        while node := self._original.producers.get(tensor):
            if node.op_type not in ("Conv", "Relu", "Mul", "Add", "Concat"):
                return math.inf
            factor *= attributes(node).get("strides", [1])[-1]
            tensor = node.input[0]
        return factor if tensor == self._picture else math.inf


def saturation_probe() -> tuple[onnx.ModelProto, dict[str, NDArray[np.uint8]], int]:
    """A convolution at full scale, its input, and the value that every output should have.

    Without VNNI, x86 adds pairs of byte products in 16 bits, and 2 x 255 x 127 does not fit.
    """
    channels, wanted, bytes_type = 64, 200, onnx.TensorProto.UINT8
    values = [onnx.helper.make_tensor_value_info(name, bytes_type, None) for name in "xy"]
    graph = onnx.helper.make_graph([], "probe", values[:1], values[1:])
    opsets = [onnx.helper.make_opsetid("", 13)]
    editor = Editor(onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets))
    one, zero = np.array(1, np.float32), np.array(0, np.uint8)
    kernel = np.full((channels, channels, 1, 1), 127, np.int8)
    scale = np.array(channels * 255 * 127 / wanted, np.float32)
    editor.add("QLinearConv", ["x", one, zero, kernel, one, zero.view(np.int8), scale, zero], "y")
    return editor.finish(), {"x": np.full((1, channels, 4, 4), 255, np.uint8)}, wanted
