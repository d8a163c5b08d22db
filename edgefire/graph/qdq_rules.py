"""TensorRT's rules for Q/DQ graphs. It accepts some wrong forms, and then runs float or garbage."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx

from edgefire.graph.editor import Editor, attributes
from edgefire.graph.qdq import residual_additions, scale_groups, strip_qdq

_WEIGHT_AXIS = {"Conv": 0, "ConvTranspose": 1}


def find_violations(model: onnx.ModelProto) -> list[str]:
    editor = Editor(model)
    if not editor.nodes("QuantizeLinear", "DequantizeLinear"):
        return []
    return [*_check_pairs(editor), *_check_layers(editor), *_check_sharing(model)]


def _check_pairs(editor: Editor) -> Iterator[str]:
    for node in editor.nodes("QuantizeLinear", "DequantizeLinear"):
        name, scale = node.output[0], editor.constant(node.input[1])
        zero = editor.constant(node.input[2]) if len(node.input) > 2 else None
        if zero is None or zero.dtype != np.int8 or zero.any():
            yield f"{name}: the zero point must be a signed 8-bit 0."
        if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
            yield f"{name}: the scale must be a positive constant."
        elif scale.dtype != np.float16:
            yield f"{name}: the scale must be FP16, or what is not INT8 runs in FP32."
        elif scale.size > 1 and not _is_constant(editor, node.input[0]):
            yield f"{name}: an activation must have one scale, not one per channel."
        elif (quantize := editor.producer(node.input[0], "QuantizeLinear")) and not np.array_equal(
            scale, np.asarray(editor.constant(quantize.input[1]))
        ):
            yield f"{name}: the scale differs from that of its QuantizeLinear."


def _is_constant(editor: Editor, tensor: str) -> bool:
    quantize = editor.producer(tensor, "QuantizeLinear")
    return editor.constant(quantize.input[0] if quantize else tensor) is not None


def _check_layers(editor: Editor) -> Iterator[str]:
    int8_layers = set()
    for node in editor.nodes(*_WEIGHT_AXIS):
        name, axis = node.output[0], _WEIGHT_AXIS[node.op_type]
        source, weights, *bias = (editor.producer(item, "DequantizeLinear") for item in node.input)
        if any(bias):
            yield f"{name}: the bias must stay in float."
        if bool(source) != bool(weights):
            yield f"{name}: its input and its weights must both be quantized, or neither."
        if weights is None:
            continue
        int8_layers.add(name)
        scale = editor.constant(weights.input[1])
        if scale is not None and scale.size > 1 and attributes(weights).get("axis", 1) != axis:
            yield f"{name}: a {node.op_type}'s weight scales belong on axis {axis}."
    for node, skip, layer in residual_additions(editor):
        if layer in int8_layers and not editor.producer(node.input[skip], "DequantizeLinear"):
            yield f"{node.output[0]}: the skip input of a residual Add must be quantized."


def _check_sharing(model: onnx.ModelProto) -> Iterator[str]:
    plain, plan = strip_qdq(model)
    for group in sorted(map(sorted, set(scale_groups(Editor(plain), plan.layers).values()))):
        if len({plan.ranges[name] for name in group if name in plan.ranges}) > 1:
            yield f"{', '.join(group)}: joined by Concat or MaxPool, these must share one scale."
