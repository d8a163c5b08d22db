"""Explicit quantization: writing Q/DQ pairs by TensorRT's rules, and reading them back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.graph.editor import Editor
from edgefire.graph.folds import activated_convolution

INT8_MAX = 127
OPSET = 19  # the first with FP16 scales
# These only move values. A scale that differs across one would cost a conversion.
MOVERS = ("Concat", "MaxPool", "Resize", "DepthToSpace")


@dataclass(frozen=True)
class Plan:
    """Which convolutions are INT8, by output name, and each tensor's largest magnitude."""

    layers: Collection[str]
    ranges: Mapping[str, float]


def moved_inputs(node: onnx.NodeProto) -> list[str]:
    return list(node.input if node.op_type == "Concat" else node.input[:1])


def scale_groups(editor: Editor, layers: Collection[str]) -> dict[str, frozenset[str]]:
    """For each tensor that must share its scale with others: all of them.

    What is moved only for float layers shares nothing, so one huge range cannot spoil the rest.
    """
    groups: dict[str, frozenset[str]] = {}
    rounded = {conv.input[0] for conv in editor.nodes("Conv") if conv.output[0] in layers}
    for node in reversed(editor.nodes(*MOVERS)):
        if node.output[0] not in rounded and node.output[0] not in groups:
            continue
        names = [*moved_inputs(node), node.output[0]]
        merged = frozenset(names).union(*(groups.get(name, ()) for name in names))
        groups.update(dict.fromkeys(merged, merged))
    return groups


def shared_ranges(editor: Editor, plan: Plan) -> dict[str, float]:
    groups, ranges = scale_groups(editor, plan.layers), plan.ranges
    names = {member for name in ranges for member in groups.get(name, [name])}
    return {
        name: max(ranges.get(member, 0.0) for member in groups.get(name, [name])) for name in names
    }


def quantizable_layers(editor: Editor) -> dict[str, str]:
    """Each convolution that may be INT8, and the tensor that it makes with its activation.

    A head's last convolutions and the DFL have no activation, so they are never among these:
    scores and box distances in 8 bits are what makes a quantized detector collapse.
    """
    layers = {}
    for node in editor.nodes("Mul", "Relu", "DepthToSpace"):
        if node.op_type == "DepthToSpace":
            if conv := editor.producer(node.input[0], "Conv"):
                layers[conv.output[0]] = conv.output[0]
        elif layer := activated_convolution(editor, node.output[0]):
            layers[layer[0].output[0]] = node.output[0]
    return {
        name: made
        for name, made in layers.items()
        if editor.constant(editor.producers[name].input[1]) is not None
    }


def residual_additions(editor: Editor) -> list[tuple[onnx.NodeProto, int, str]]:
    """Each Add of a layer's result to a skipped tensor: the node, the skip's place, the layer."""
    order = {node.output[0]: index for index, node in enumerate(editor.nodes("Mul", "Relu", "Add"))}
    found = []
    for node in editor.nodes("Add"):
        skip = int(order.get(node.input[0], -1) > order.get(node.input[1], -1))
        if layer := activated_convolution(editor, node.input[1 - skip]):
            found.append((node, skip, layer[0].output[0]))
    return found


def _scale(magnitude: Any) -> NDArray[np.float32]:
    """A scale that FP16 holds exactly, and not as a subnormal, which a GPU may flush to zero."""
    scale = np.maximum(np.divide(magnitude, INT8_MAX), np.finfo(np.float16).tiny)
    return np.asarray(scale.astype(np.float16), np.float32)


def insert_qdq(model: onnx.ModelProto, plan: Plan) -> onnx.ModelProto:
    """Quantize the inputs and weights of the plan's layers in an FP32 graph.

    Weights stay in float before their Q, so that a CPU can round them to the bits that it has.
    """
    editor = Editor(model)
    ranges = shared_ranges(editor, plan)

    def rounded(tensor: str, magnitude: Any, **axis: int) -> str:
        scale = _scale(magnitude)
        zero = np.zeros(scale.shape, np.int8)
        integers = editor.add("QuantizeLinear", [tensor, scale, zero], f"{tensor}/q", **axis)
        return editor.add("DequantizeLinear", [integers, scale, zero], f"{tensor}/dq", **axis)

    for conv in editor.nodes("Conv"):
        source, weights, *bias = conv.input
        if conv.output[0] in plan.layers and (kernel := editor.constant(weights)) is not None:
            per_channel = rounded(weights, np.abs(kernel).max((1, 2, 3)), axis=0)
            editor.rewire(conv, [rounded(source, ranges[source]), per_channel, *bias])
    # With a float skip, the convolution that TensorRT fuses with the Add would have to write float.
    for node, skip, layer in residual_additions(editor):
        if layer in plan.layers:
            inputs = list(node.input)
            inputs[skip] = rounded(inputs[skip], ranges[inputs[skip]])
            editor.rewire(node, inputs)
    return editor.finish()


def strip_qdq(model: onnx.ModelProto) -> tuple[onnx.ModelProto, Plan]:
    """The float graph under the Q/DQ pairs, and the plan that they spell out."""
    editor = Editor(model)
    originals, ranges = {}, {}
    for node in editor.nodes("DequantizeLinear"):
        quantize = editor.producer(node.input[0], "QuantizeLinear")
        if quantize and (scale := editor.constant(node.input[1])) is not None:
            originals[node.output[0]] = source = quantize.input[0]
            if editor.constant(source) is None:
                ranges[source] = float(scale.max()) * INT8_MAX
    if not originals:
        return model, Plan((), {})
    for node in model.graph.node:
        if originals.keys() & set(node.input):
            editor.rewire(node, [originals.get(name, name) for name in node.input])
    layers = {
        conv.output[0] for conv in editor.nodes("Conv") if set(conv.input[:2]) <= originals.keys()
    }
    return editor.finish(), Plan(layers, ranges)
