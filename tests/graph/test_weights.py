import numpy as np
import onnx
import pytest

from edgefire.backends.cpu import products_saturate
from edgefire.backends.ort import Session
from edgefire.graph import integer, qdq, unsigned
from edgefire.graph.editor import Editor, float_value
from edgefire.graph.weights import round_weights
from tests.tools import need


def random_kernel(seed, inputs, side):
    """With heavy tails, as trained weights have."""
    return np.random.default_rng(seed).standard_t(3, (16, inputs, side, side)).astype("f")


@pytest.mark.parametrize("saturates", [False, True])
@pytest.mark.parametrize(("inputs", "side"), [(1, 1), (1, 3), (3, 3), (32, 1), (32, 3), (6, 5)])
def test_each_weight_moves_less_than_a_step_and_each_window_keeps_its_sum(inputs, side, saturates):
    kernel = random_kernel(inputs, inputs, side)
    kernel[0] = 0
    whole, scales, bias = round_weights(kernel, None, saturates)
    errors = whole - kernel / scales[:, None, None, None]
    assert np.abs(errors).max() < 1 and not whole[0].any() and not bias.any()
    assert np.abs(errors.sum((2, 3) if side > 1 else 1)).max() <= 0.501


@pytest.mark.parametrize("inputs", [3, 32])
def test_no_pair_of_products_can_overflow_16_bits(inputs):
    for seed in range(20):
        whole = round_weights(random_kernel(seed, inputs, 3), None, True).kernel.astype(int)
        pairs = 2 * whole if inputs % 2 else whole[:, ::2] + whole[:, 1::2]
        assert 125 < np.abs(pairs).max() <= 128


def test_a_lone_large_weight_keeps_all_8_bits():
    kernel = np.eye(4, dtype="f")[..., None, None]
    assert round_weights(kernel, None, True).kernel.max() == 127


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(("outputs", "inputs", "side"), [(32, 32, 3), (8, 16, 3), (16, 64, 1)])
def test_runtimes_pair_the_channels_that_we_do(runtime, outputs, inputs, side):
    """On white, with one full weight in each pair, any other pairing saturates without VNNI."""
    need(runtime, module=True)
    first = np.random.default_rng(0).integers(2, size=(outputs, inputs // 2, 1, side, side))
    kernel = np.concatenate([first, 1 - first], 2).reshape(outputs, inputs, side, side)
    picture = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, inputs, 32, 32])
    graph = onnx.helper.make_graph([], "pairs", [picture], [])
    opsets = [onnx.helper.make_opsetid("", qdq.OPSET)]
    editor = Editor(onnx.helper.make_model(graph, ir_version=9, opset_imports=opsets))
    weights = (kernel / kernel[0].sum()).astype("f")
    editor.add("Conv", ["x", weights], "conv", pads=[side // 2] * 4)
    model = editor.finish(outputs=[float_value(editor.add("Relu", ["conv"], "out"))])
    plan = qdq.Plan({"conv"}, {"x": 1, "out": 1.275})
    if runtime == "openvino":
        from edgefire.backends.openvino import OpenVinoSession

        lowered = unsigned.Lowering(model, plan, products_saturate()).run()
        session = OpenVinoSession(lowered, 1, sixteen_bits=False)
    else:
        session = Session(integer.IntegerLowering(model, plan, products_saturate()).run())
    (found,) = session.run({"x/packed": np.full((1, 32, 32, inputs), 255, np.uint8)})
    np.testing.assert_allclose(found[..., 1:-1, 1:-1], 1, atol=0.006)
