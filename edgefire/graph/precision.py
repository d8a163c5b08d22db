"""Moving a graph between FP32 and FP16."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from edgefire.errors import InputError

_FP16_MAX = float(np.finfo(np.float16).max)


def to_fp32(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same weights with FP32 arithmetic, which CPUs run faster. It may be `model` itself."""
    graph = model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    if TensorProto.FLOAT16 not in types | {tensor.data_type for tensor in graph.initializer}:
        return model
    return _retype(model, TensorProto.FLOAT16, TensorProto.FLOAT, keep=set())


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """FP16 weights, arithmetic, input and outputs."""
    # Resize's scales are FP32 whatever it resizes.
    keep = {
        name for node in model.graph.node if node.op_type == "Resize" for name in node.input[2:]
    }
    return _retype(model, TensorProto.FLOAT, TensorProto.FLOAT16, keep)


def _retype(model: onnx.ModelProto, old: int, new: int, keep: set[str]) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        for item in node.attribute:
            if item.type == item.TENSOR:
                tensors[node.output[0]] = item.t
            elif node.op_type == "Cast" and item.name == "to" and item.i == old:
                item.i = old if node.output[0] in keep else new
    for name, tensor in tensors.items():
        if tensor.data_type == old and name not in keep:
            values = numpy_helper.to_array(tensor)
            if new == TensorProto.FLOAT16 and np.abs(values).max(initial=0) > _FP16_MAX:
                raise InputError(f"The weights '{name}' are too large for FP16. Export in FP32.")
            values = values.astype(onnx.helper.tensor_dtype_to_np_dtype(new))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == old:
            value.type.tensor_type.elem_type = new
    return result
