"""Recognizing the heads of stock Ultralytics exports. What is not recognized is left alone."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper

from edgefire.graph.editor import Editor, float_value

_CORNERS_TO_CENTRE = [[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]]


def _follow(editor: Editor, tensor: str, *op_types: str) -> onnx.NodeProto | None:
    """Walk back along first inputs through exactly these operators, and give the last."""
    node = None
    for op_type in op_types:
        if (node := editor.producer(tensor, op_type)) is None:
            return None
        tensor = node.input[0]
    return node


def without_top_k(model: onnx.ModelProto, classes: int) -> onnx.ModelProto | None:
    """An NMS-free model that gives every anchor, as (1, 4 + classes, anchors), like the others.

    Its own choice of the best 300 can hide NaN, and TensorRT 10.3 cannot build it in INT8.
    """
    editor, output = Editor(model), model.graph.output[0]
    chain = ("ReduceMax", "Split", "Transpose", "Concat")
    found = [_follow(editor, node.input[0], *chain) for node in editor.nodes("TopK")]
    joined = next((node for node in found if node), None)
    if joined is None or len(joined.input) != 2 or not editor.producer(joined.input[1], "Sigmoid"):
        return None
    corners, scores = joined.input
    floats = (item for item in model.graph.initializer if len(item.dims) == 4)
    element = next(floats).data_type
    matrix = np.array(_CORNERS_TO_CENTRE, helper.tensor_dtype_to_np_dtype(element))
    boxes = editor.add("MatMul", [matrix, corners], f"{output.name}/boxes")
    editor.add("Concat", [boxes, scores], output.name, axis=1)
    rows = helper.make_tensor_value_info(output.name, element, [1, 4 + classes, "anchors"])
    return editor.finish(outputs=[rows])


def head_maps(model: onnx.ModelProto, dfl_bins: int) -> onnx.ModelProto | None:
    """A YOLOv8 or YOLO11 graph without its decoding: three class maps, then three box maps."""
    editor = Editor(model)
    joined = editor.producer(model.graph.output[0].name, "Concat")
    if joined is None or len(joined.input) != 2:
        return None
    centres = ("Mul", "Concat", "Div", "Add", "Sub")
    near_corner = _follow(editor, joined.input[0], *centres)
    dfl = near_corner and _follow(editor, near_corner.input[1], "Slice", "Reshape", "Conv")
    bins = editor.constant(dfl.input[1]) if dfl else None
    if not dfl or bins is None or not np.array_equal(bins.ravel(), np.arange(dfl_bins)):
        return None
    concats = (
        _follow(editor, joined.input[1], "Sigmoid", "Concat"),
        _follow(editor, dfl.input[0], "Softmax", "Transpose", "Reshape", "Concat"),
    )
    levels = [
        name for concat in concats if concat and len(concat.input) == 3 for name in concat.input
    ]
    maps = [conv.output[0] for name in levels if (conv := _follow(editor, name, "Reshape", "Conv"))]
    return editor.finish(outputs=[float_value(name) for name in maps]) if len(maps) == 6 else None
