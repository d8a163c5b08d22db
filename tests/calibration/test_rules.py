import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from edgefire.graph.editor import Editor
from edgefire.graph.qdq import residual_additions, scale_groups, strip_qdq
from edgefire.graph.qdq_rules import find_violations


def change(model, name, how):
    tensor = next(item for item in model.graph.initializer if item.name == name)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(how(numpy_helper.to_array(tensor))), name))


def last_layer(model):
    """The last INT8 convolution, and the DQ of its input and of its weights."""
    editor = Editor(model)
    conv = [node for node in editor.nodes("Conv") if node.input[1].endswith("/dq")][-1]
    return conv, *(editor.producers[name] for name in conv.input[:2])


def weights_on_axis_1(model):
    last_layer(model)[2].attribute[0].i = 1


def transposed_on_axis_0(model):
    last_layer(model)[0].op_type = "ConvTranspose"


def unsigned(model):
    change(model, last_layer(model)[1].input[2], lambda zero: zero.astype(np.uint8))


def shifted(model):
    change(model, last_layer(model)[1].input[2], lambda zero: zero + np.int8(3))


def fp32_scale(model):
    change(model, last_layer(model)[1].input[1], lambda scale: scale.astype(np.float32))


def float_input(model):
    conv, source, _ = last_layer(model)
    conv.input[0] = source.output[0].removesuffix("/dq")


def float_skip(model):
    for node, skip, _ in residual_additions(Editor(model)):
        node.input[skip] = node.input[skip].removesuffix("/dq")


def two_scales_in_a_concat(model):
    plain, plan = strip_qdq(model)
    groups = scale_groups(Editor(plain), plan.layers)
    name = next(n for n in plan.ranges if len(plan.ranges.keys() & groups.get(n, ())) > 1)
    for part in ("q", "dq"):
        change(model, f"{name}/{part}/1", lambda scale: scale * np.float16(2))


def test_our_file_keeps_the_rules_and_has_nothing_in_fp32(int8):
    model = onnx.load(int8.path)
    onnx.checker.check_model(model, full_check=True)
    assert find_violations(model) == []
    types = {tensor.data_type for tensor in model.graph.initializer}
    assert types == {onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (weights_on_axis_1, "Conv's weight scales belong on axis 0"),
        (transposed_on_axis_0, "ConvTranspose's weight scales belong on axis 1"),
        (unsigned, "signed 8-bit 0"),
        (shifted, "signed 8-bit 0"),
        (fp32_scale, "must be FP16"),
        (float_input, "both be quantized"),
        (float_skip, "skip input"),
        (two_scales_in_a_concat, "share one scale"),
    ],
)
def test_wrong_form_is_caught(int8, spoil, message):
    model = onnx.load(int8.path)
    spoil(model)
    assert message in " ".join(find_violations(model))
