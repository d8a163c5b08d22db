"""A quantization plan in unsigned bytes, for the CPU, with the standard Q/DQ operators.

A GPU rounds to signed bytes. Activations are hardly ever negative, so unsigned bytes over just the
values that can occur are twice as fine, and they are what x86 multiplies fastest.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.graph.editor import Editor, attributes
from edgefire.graph.folds import add_activation
from edgefire.graph.qdq import (
    MOVERS,
    Plan,
    moved_inputs,
    quantizable_layers,
    scale_groups,
    shared_ranges,
)
from edgefire.graph.weights import Weights, round_weights

SILU_MINIMUM = -0.2785
TO_CHANNELS_FIRST, TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


class Bytes(NamedTuple):
    """A tensor of bytes, as integer operators take it."""

    name: str
    scale: NDArray[np.float32]
    zero: NDArray[np.uint8]


def grid(name: str, low: float, high: float) -> Bytes:
    """256 steps from `low` to `high`, with zero on one of them."""
    scale = max(high - low, 1e-3) / 255
    zero = min(254, math.ceil(-low / scale - 0.25))
    step = np.array(max(high / (255 - zero), scale), np.float32)
    return Bytes(name, step, np.array(zero, np.uint8))


def _bytes_value(name: str) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, None)


class Lowering:
    """Rewrites an FP32 graph. `saturates` is as in `round_weights`.

    If the first layer is in the plan, the result takes (1, height, width, 3) bytes.
    """

    def __init__(self, model: onnx.ModelProto, plan: Plan, saturates: bool) -> None:
        self._model, self._editor, self._saturates = model, Editor(model), saturates
        editor, self._picture = self._editor, model.graph.input[0].name
        self._own_highs, self._highs = plan.ranges, shared_ranges(editor, plan)
        self._layers = {
            made: editor.producers[name]
            for name, made in quantizable_layers(editor).items()
            if name in plan.layers and made in plan.ranges
        }
        self._original = Editor(model)
        self._groups = scale_groups(editor, plan.layers)
        self._lows = self._lower_bounds()
        self._byte_outputs: dict[str, Bytes] = {}
        self._made: set[str] = set()  # tensors that exist as bytes first, and as floats if asked

    def run(self) -> onnx.ModelProto:
        reads_picture = any(conv.input[0] == self._picture for conv in self._layers.values())
        inputs = [self._add_byte_input()] if reads_picture else None
        for node in self._model.graph.node:
            name = node.output[0]
            if name in self._layers:
                self._add_layer(self._layers[name], node)
            elif name not in self._highs:
                continue
            elif node.op_type == "Add" and self._made.issuperset(node.input):
                self._add_sum(node)
            elif self._moves_bytes(node):
                self._add_mover(node)
            else:
                continue
            self._publish(name)
        return self._editor.finish(inputs, list(map(self._output, self._model.graph.output)))

    def reader(self, model: onnx.ModelProto, output: str) -> onnx.ModelProto:
        """After `run`: `model`, whose first input is that output, made to take it as it now is."""
        if output not in self._byte_outputs:
            return model
        editor, (first, *others) = Editor(model), model.graph.input
        source = self._byte_outputs[output]._replace(name=first.name)
        floats = editor.add("DequantizeLinear", source, f"{first.name}/float")
        for node in editor.readers(first.name):
            editor.rewire(node, [floats if name == first.name else name for name in node.input])
        return editor.finish([_bytes_value(first.name), *others])

    def _moves_bytes(self, node: onnx.NodeProto) -> bool:
        shares_scale = node.op_type in MOVERS and node.output[0] in self._groups
        return shares_scale and not self._made.isdisjoint(moved_inputs(node))

    def _output(self, value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        """A feature map stays in bytes: on most frames nothing reads it."""
        node = self._original.producer(value.name, "Transpose")
        if node is None or node.input[0] not in self._made:
            return value
        source = self._of(node.input[0])
        name = self._editor.add("Transpose", [source.name], f"{value.name}/u8", **attributes(node))
        self._byte_outputs[value.name] = source._replace(name=name)
        return _bytes_value(name)

    def _add_byte_input(self) -> onnx.ValueInfoProto:
        value = _bytes_value(f"{self._picture}/packed")
        sides = self._model.graph.input[0].type.tensor_type.shape.dim
        value.type.tensor_type.shape.dim.extend(sides[axis] for axis in TO_CHANNELS_LAST)
        self._add_picture(value.name)
        self._publish(self._picture)
        return value

    def _add_picture(self, packed: str) -> None:
        # OpenVINO makes a layer integer only behind a QuantizeLinear, and folds all of this away.
        add = self._editor.add
        levels = add("Cast", [packed], f"{packed}/float", to=onnx.TensorProto.FLOAT)
        scaled = add("Mul", [levels, self._of(self._picture).scale], f"{packed}/scaled")
        planar = add("Transpose", [scaled], f"{packed}/planar", perm=TO_CHANNELS_FIRST)
        self._round(planar, self._picture)

    def _publish(self, tensor: str) -> None:
        self._made.add(tensor)
        self._editor.add("DequantizeLinear", self._of(tensor), tensor)

    def _lower_bounds(self) -> dict[str, float]:
        lows = {self._picture: 0.0}
        activated = set(quantizable_layers(self._editor).values())
        for node in self._model.graph.node:
            name = node.output[0]
            if node.op_type in ("Relu", "Mul") and name in activated:
                lows[name] = 0.0 if node.op_type == "Relu" else SILU_MINIMUM
            elif node.op_type == "Add" and lows.keys() >= set(node.input):
                lows[name] = sum(lows[item] for item in node.input)
            elif node.op_type in MOVERS and lows.keys() >= set(moved_inputs(node)):
                lows[name] = min(lows[item] for item in moved_inputs(node))
        return lows

    def _of(self, tensor: str) -> Bytes:
        members = self._groups.get(tensor, [tensor])
        low = min(self._lows.get(name, -self._own_highs.get(name, 0.0)) for name in members)
        return grid(f"{tensor}/u8", low, 1.0 if tensor == self._picture else self._highs[tensor])

    def _round(self, source: str, tensor: str) -> Bytes:
        result = self._of(tensor)
        self._editor.add("QuantizeLinear", [source, result.scale, result.zero], result.name)
        return result

    def _bytes(self, tensor: str) -> Bytes:
        return self._of(tensor) if tensor in self._made else self._round(tensor, tensor)

    def _rounded(self, tensor: str) -> str:
        if tensor in self._made:
            return tensor
        return self._editor.add("DequantizeLinear", self._bytes(tensor), f"{tensor}/rounded")

    def _weights(self, conv: onnx.NodeProto) -> Weights:
        names = filter(None, conv.input[1:])
        kernel, *bias = (np.asarray(self._original.constant(item)) for item in names)
        return round_weights(kernel, bias[0] if bias else None, self._saturates)

    def _add_mover(self, node: onnx.NodeProto) -> None:
        moved, name = moved_inputs(node), node.output[0]
        inputs = [*map(self._rounded, moved), *node.input[len(moved) :]]
        self._round(
            self._editor.add(node.op_type, inputs, f"{name}/float", **attributes(node)), name
        )

    def _add_sum(self, node: onnx.NodeProto) -> None:
        name = node.output[0]
        self._round(self._editor.add("Add", node.input, f"{name}/float"), name)

    def _add_layer(self, conv: onnx.NodeProto, last: onnx.NodeProto) -> None:
        editor, name, source = self._editor, last.output[0], self._rounded(conv.input[0])
        kernel, scales, bias = self._weights(conv)
        weights = editor.add("DequantizeLinear", [kernel, scales], f"{name}/weights", axis=0)
        inputs: list[Any] = [source, weights, bias]
        result = editor.add("Conv", inputs, f"{name}/linear", **attributes(conv))
        if last.op_type != "Conv":
            activation = "relu" if last.op_type == "Relu" else "silu"
            result = add_activation(editor, activation, result, f"{name}/float")
        self._round(result, name)
