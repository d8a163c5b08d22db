"""Heads in the forms of Ultralytics' exports, put on the bundled network."""

import numpy as np
import onnx
import pytest

from edgefire import Detector, InputError, scenes
from edgefire.graph.editor import Editor
from edgefire.graph.imported import head_maps
from edgefire.runtime.model import BUNDLED_MODEL, load_model
from tests.samples import constant_model

SIZE_HW = (192, 320)
PIXELS = next(scenes.stills(1, SIZE_HW, fire_share=1)).pixels


def stock_form(path, nms_free=False, swap_classes=False):
    model = onnx.load(BUNDLED_MODEL)
    editor, count = Editor(model), iter(range(1000))

    def op(op_type, *inputs, output=None, **settings):
        inputs = [np.array(item) if isinstance(item, list) else item for item in inputs]
        return editor.add(op_type, inputs, output or f"head{next(count)}", **settings)

    def joined(kind, channels):
        levels = [op("Reshape", f"{kind}_{stride}", [1, channels, -1]) for stride in (8, 16, 32)]
        return op("Concat", *levels, axis=2)

    grids = [
        np.mgrid[: SIZE_HW[0] // s, : SIZE_HW[1] // s][::-1].reshape(2, -1) for s in (8, 16, 32)
    ]
    centres = np.concatenate(grids, axis=1).astype("f") + 0.5
    strides = np.repeat(np.array([8, 16, 32], "f"), [grid.shape[1] for grid in grids])
    bins = op("Transpose", op("Reshape", joined("boxes", 64), [1, 4, 16, -1]), perm=[0, 2, 1, 3])
    means = op("Conv", op("Softmax", bins, axis=1), np.arange(16, dtype="f").reshape(1, 16, 1, 1))
    sides = op("Reshape", means, [1, 4, -1])
    near = op("Sub", centres, op("Slice", sides, [0], [2], [1]))
    far = op("Add", centres, op("Slice", sides, [2], [4], [1]))
    middle = op("Div", op("Add", near, far), np.array(2, "f"))
    box = op("Concat", *((near, far) if nms_free else (middle, op("Sub", far, near))), axis=1)
    scores = op("Sigmoid", joined("classes", 2))
    scores = op("Gather", scores, [1, 0], axis=1) if swap_classes else scores
    rows = op("Concat", op("Mul", box, strides), scores, axis=1, output=None if nms_free else "out")
    shape = [1, 6, len(strides)]
    if nms_free:
        parts = ["boxes", "scores"]
        inputs = [op("Transpose", rows, perm=[0, 2, 1]), op("Identity", [4, 2])]
        editor.producers.update(
            dict.fromkeys(parts, onnx.helper.make_node("Split", inputs, parts, axis=2))
        )
        best = [op("ReduceMax", "scores", [2], keepdims=0), op("Identity", [300])]
        editor.producers["out"] = onnx.helper.make_node("TopK", best, ["out", "indices"])
        shape = [1, 300, 6]

    value = onnx.helper.make_tensor_value_info
    result = editor.finish([value("images", 1, [1, 3, *SIZE_HW])], [value("out", 1, shape)])
    metadata = {"names": "{0: 'fire', 1: 'smoke'}", "end2end": str(nms_free)}
    onnx.helper.set_model_props(result, metadata)
    onnx.save(result, path)
    return path


@pytest.mark.parametrize("form", [{}, {"nms_free": True}, {"swap_classes": True}])
def test_stock_head_gives_the_same_boxes(tmp_path, form):
    path = stock_form(tmp_path / "a.onnx", **form)
    found, wanted = Detector(path, 0.05)(PIXELS), Detector(conf=0.05, imgsz=SIZE_HW)(PIXELS)
    assert len(wanted)
    np.testing.assert_allclose(found.xyxy, wanted.xyxy, atol=0.01)
    np.testing.assert_array_equal(found.class_ids, wanted.class_ids ^ ("swap_classes" in form))
    # Only the stock decoding may be skipped: a head that does anything else runs as written.
    assert (head_maps(load_model(path).proto, 16) is not None) == (not form)


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_other_tasks_are_refused_by_name(tmp_path, task):
    with pytest.raises(InputError, match=task):
        Detector(constant_model(tmp_path / "a.onnx", np.ones((1, 6, 84)), task=task))


def test_model_with_a_fourth_level_runs(tmp_path):
    output = np.full((1, 6, 84 + 256), 0.1, np.float32)
    output[0, :, -1] = [32, 32, 8, 8, 0.9, 0]
    assert len(Detector(constant_model(tmp_path / "a.onnx", output))(PIXELS)) == 1
