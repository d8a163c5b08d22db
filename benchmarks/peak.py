"""How near the bundled model comes to this CPU's best rate. A part of benchmarks.speed."""

import numpy as np
import onnx

from benchmarks.timing import INPUT_HW, timed
from edgefire.backends.ort import Session
from edgefire.graph.on_demand import split_off_boxes
from edgefire.measure.size import measure_graph
from edgefire.runtime.model import BUNDLED_MODEL, load_model

ROWS, SIDE = 4096, 1024
PRODUCTS = {"FP32": ("MatMul", "f4", "f4", "f4"), "INT8": ("MatMulInteger", "u1", "i1", "i4")}


def peak_per_ms(operator, left, right, result):
    """Multiply-adds of a large matrix product with packed weights, at its fastest."""
    helper = onnx.helper
    x, y = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), None)
        for name, kind in (("x", left), ("y", result))
    )
    weights = onnx.numpy_helper.from_array(np.ones((SIDE, SIDE), right), "w")
    node = helper.make_node(operator, ["x", "w"], ["y"])
    graph = helper.make_graph([node], "peak", [x], [y], [weights])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    run = Session(model).run
    return ROWS * SIDE**2 / min(timed(run, [{"x": np.ones((ROWS, SIDE), left)}] * 20))


def report_peak(*frame_ms):
    """Counts only the layers that run on every frame, over the time of the whole frame."""
    _, multiply_adds = measure_graph(
        split_off_boxes(load_model(BUNDLED_MODEL).proto).trunk, INPUT_HW
    )
    for (name, product), ms in zip(PRODUCTS.items(), frame_ms, strict=True):
        peak, ours = peak_per_ms(*product), multiply_adds / ms
        print(f"{name}: {2 * ours / 1e6:.0f} of {2 * peak / 1e6:.0f} GOPS, {ours / peak:.0%}")
