import json
import platform
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest

from edgefire import Detector, InputError, scenes
from edgefire.backends.cpu import products_saturate
from edgefire.backends.ort import Session
from edgefire.calibration.frames import choose_frames
from edgefire.calibration.quantize import fewest, prepare
from edgefire.calibration.ranges import measure_ranges
from edgefire.calibration.settings import Int8Settings, Method
from edgefire.data import footage
from edgefire.data.dataset import Sample, Split
from edgefire.export.portable import export
from edgefire.graph import integer, qdq, unsigned
from edgefire.graph.editor import Editor, float_value
from edgefire.graph.folds import add_activation
from edgefire.graph.precision import to_fp32
from edgefire.measure.parity import raw_gap
from edgefire.progress import silently
from edgefire.runtime.host import network_input
from edgefire.runtime.model import BUNDLED_MODEL, load_model
from edgefire.runtime.options import Options
from tests.tools import need

MODEL = load_model(BUNDLED_MODEL)


def inputs(count, size_hw=(64, 96)):
    for shot in scenes.stills(count, size_hw, seed=3, fire_share=1):
        yield network_input(shot.pixels, MODEL.description, Options(0.25, 0.7, size_hw))


def test_file_records_how_it_was_made(int8):
    record = load_model(int8.path).description.calibration
    assert record == int8.calibration
    assert record.data.endswith("train split") and "/" not in record.data
    assert {"fire", "smoke", "nothing", "small objects"} == record.coverage.keys()
    assert record.versions.keys() == {"edgefire", "onnx", "onnxruntime"}
    floats = {layer.name for layer in record.float_layers}
    assert {"classes_8", "boxes_32"} <= floats and record.int8_layers > 40


@pytest.mark.parametrize("device", ["cpu", "openvino"])
def test_int8_detects_what_float_does(int8, device):
    need("openvino" if device == "openvino" else "onnxruntime", module=True)
    pixels = next(scenes.stills(1, (192, 320), seed=51, fire_share=1)).pixels
    found, wanted = Detector(int8.path, device=device)(pixels), Detector(imgsz=320)(pixels)
    assert found.scores[0] == pytest.approx(wanted.scores[0], abs=0.06)
    assert np.abs(found.xyxy - wanted.xyxy[0]).max(axis=1).min() < 3
    assert int8.verdict.boxes.reproduced >= 0.9 * int8.verdict.boxes.reference_boxes > 10


@pytest.mark.parametrize("kind", [integer.IntegerLowering, unsigned.Lowering])
@pytest.mark.parametrize("saturates", sorted({True, products_saturate()}))
def test_integer_graph_follows_the_float_one(int8, saturates, kind):
    model = load_model(int8.path)
    plain, plan = qdq.strip_qdq(to_fp32(model.proto))
    plan = qdq.Plan({*plan.layers, "backbone.stem"}, model.description.calibration.ranges)
    lowered = kind(plain, plan, saturates).run()
    kernels = [item for item in lowered.graph.initializer if len(item.dims) == 4]
    assert sum(item.data_type == item.INT8 for item in kernels) == len(plan.layers)
    frames = list(inputs(3, (192, 320)))
    packed = [np.rint(images * 255).astype(np.uint8).transpose(0, 2, 3, 1) for images in frames]
    found = [Session(lowered).run({"images/packed": images}) for images in packed]
    assert 0 < raw_gap(found, [Session(plain).run({"images": images}) for images in frames]) < 0.3


@pytest.mark.parametrize("kind", [integer.IntegerLowering, unsigned.Lowering])
@pytest.mark.parametrize("activation", ["silu", "relu"])
def test_both_activations_survive_a_sum_a_shuffle_and_a_join(kind, activation):
    rng, editor = np.random.default_rng(0), Editor(MODEL.proto)

    def layer(source, name, inputs, outputs):
        weights = [rng.normal(0, 2 / inputs**0.5, (outputs, inputs, 3, 3)).astype("f") / 3]
        conv = editor.add("Conv", [source, *weights], f"{name}.conv", pads=[1] * 4)
        return add_activation(editor, activation, conv, name)

    first = layer("images", "first", 3, 16)
    total = editor.add("Add", [first, layer(first, "second", 16, 16)], "sum")
    pooled = editor.add("MaxPool", [total], "pool", kernel_shape=[2, 2], strides=[2, 2])
    wide = editor.add("Conv", [pooled, rng.normal(0, 0.2, (32, 16, 1, 1)).astype("f")], "wide")
    grown = editor.add("DepthToSpace", [wide], "grown", blocksize=2, mode="DCR")
    last = layer(editor.add("Concat", [grown, first], "join", axis=1), "last", 24, 16)
    model = editor.finish(outputs=[float_value(last)])
    pixels = rng.integers(0, 256, (1, 32, 64, 3), np.uint8)
    images = pixels.transpose(0, 3, 1, 2) / np.float32(255)
    ranges = measure_ranges(model, lambda: [images], Method.minmax)
    plan = qdq.Plan(qdq.quantizable_layers(Editor(model)).keys(), ranges)
    (found,) = Session(kind(model, plan, True).run()).run({"images/packed": pixels})
    (wanted,) = Session(model).run({"images": images})
    assert len(plan.layers) == 4 and 0 < (found - wanted).std() < 0.06 * wanted.std()


@pytest.mark.parametrize("kind", [integer.IntegerLowering, unsigned.Lowering, None])
def test_a_huge_range_joined_for_a_float_layer_spoils_no_other_layer(kind):
    rng, editor = np.random.default_rng(0), Editor(MODEL.proto)

    def layer(source, name, inputs):
        conv = editor.add("Conv", [source, rng.random((4, inputs, 1, 1), "f")], f"{name}.conv")
        return add_activation(editor, "relu", conv, name)

    small = layer("images", "small", 3)
    huge = editor.add("Mul", [layer(small, "next", 4), np.array(1e4, "f")], "huge")
    last = layer(editor.add("Concat", [small, huge], "join", axis=1), "last", 8)
    model = editor.finish(outputs=[float_value("join"), float_value(last)])
    pixels = rng.integers(0, 256, (1, 32, 32, 3), np.uint8)
    images = {"images": pixels.transpose(0, 3, 1, 2) / np.float32(255)}
    ranges = measure_ranges(model, images.values, Method.minmax)
    plan = qdq.Plan({"small.conv", "next.conv"}, ranges)
    if kind:
        found = Session(kind(model, plan, True).run()).run({"images/packed": pixels})
    else:
        found = Session(qdq.insert_qdq(model, plan)).run(images)
    assert 0 < raw_gap([found], [Session(model).run(images)]) < 0.05


@pytest.mark.parametrize(
    ("outputs", "size", "stride", "columns"),
    [(16, 3, 2, 2), (16, 5, 2, 3), (8, 3, 1, 3), (4, 3, 2, 2), (32, 3, 2, 3), (16, 6, 2, 6)],
)
def test_widened_layer_gives_the_plain_one_s_bytes(outputs, size, stride, columns):
    rng, editor = np.random.default_rng(size), Editor(MODEL.proto)
    kernel = rng.normal(0, 0.2, (outputs, 3, size, size)).astype("f")
    settings = {"strides": [stride] * 2, "pads": [(size - 1) // 2] * 4}
    editor.add("Conv", ["images", kernel, np.ones(outputs, "f")], "conv", **settings)
    model = editor.finish(outputs=[float_value(editor.add("Relu", ["conv"], "out"))])
    plan = qdq.Plan({"conv"}, {"images": 1, "out": 2.55})
    wide, plain = (
        kind(model, plan, True).run() for kind in (integer.IntegerLowering, unsigned.Lowering)
    )
    assert [item.dims[3] for item in wide.graph.initializer if len(item.dims) == 4] == [columns]
    pixels = {"images/packed": rng.integers(0, 256, (1, 32, 96, 3), np.uint8)}
    (found,), (wanted,) = Session(wide).run(pixels), Session(plain).run(pixels)
    np.testing.assert_allclose(found, wanted, atol=0.0101)
    assert (found == wanted).mean() > 0.98 and wanted.std() > 0.1


def test_cpu_without_vnni_is_found_to_saturate():
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    program = "from edgefire.backends.cpu import products_saturate as s; print(s())"
    command = [need("qemu-x86_64"), "-cpu", "Haswell", sys.executable, "-c", program]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "True\n"


@pytest.mark.parametrize(
    ("method", "least", "most"),
    [(Method.minmax, 8, 8), (Method.percentile, 0.99, 1.01), (Method.entropy, 0.9, 4)],
)
def test_range_holds_or_clips_one_outlier_in_four_million(method, least, most):
    editor = Editor(MODEL.proto)
    same = editor.add("Conv", ["images", np.eye(3, dtype="f")[..., None, None]], "same")
    model = editor.finish(outputs=[float_value(editor.add("Relu", [same], "out"))])
    frames = np.random.default_rng(0).random((4, 1, 3, 576, 576), np.float32)
    frames[2, 0, 0, 0, 0] = 8
    assert least <= measure_ranges(model, lambda: frames, method)["out"] <= most


def test_calibration_memory_does_not_grow_with_the_frames():
    prepared, peaks = prepare(MODEL.proto), []
    (images,) = inputs(1, (192, 320))
    for count in (2, 2, 12):  # the first run pays for the imports
        tracemalloc.start()
        measure_ranges(prepared, lambda count=count: [images] * count, Method.percentile)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_rare_kinds_of_frame_are_chosen_and_the_choice_repeats():
    rng = np.random.default_rng(0)
    rows = [[[0, 0, 0.5, 0.5, 0]]] * 97 + [[[0, 0, 0.5, 0.5, 1]], [[0, 0, 0.01, 0.01, 0]], []]
    rows = [np.array(row, "f").reshape(-1, 5) for row in rows]
    labels = Split(("fire", "smoke"), [Sample(None, r[:, :4], r[:, 4].astype("i")) for r in rows])
    pool = footage.Footage("pool", list(rng.integers(0, 256, (100, 16, 16, 3), np.uint8)), labels)
    first, second = (choose_frames(pool, None, 16, silently) for _ in range(2))
    assert first.coverage == {"fire": 14, "nothing": 1, "small objects": 1, "smoke": 1}
    assert first.sha256 == second.sha256


@pytest.mark.parametrize("kind", ["few", "black", "repeated"])
def test_too_little_data_is_refused(tmp_path, kind):
    fires = [shot.pixels for shot in scenes.stills(5, (64, 96), fire_share=1)]
    frames = {"few": fires, "black": [fires[0] * 0] * 40, "repeated": fires * 8}[kind]
    for index, pixels in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"{index}.png"), pixels)
    with pytest.raises(InputError, match="needs at least 16"):
        export(target=tmp_path / "a.onnx", int8=Int8Settings(tmp_path), imgsz=(64, 96))
    assert not list(tmp_path.glob("*onnx"))


def test_video_calibrates_from_a_recipe(edgefire, tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (256, 160)
    )
    for shot in scenes.stills(36, (160, 256), seed=9, fire_share=1):
        video.write(shot.pixels)
    video.release()
    (tmp_path / "recipe.yaml").write_text("int8: true\nmethod: minmax\nimgsz: 160x256\n")
    result = edgefire("export", "--config", "recipe.yaml", "--data", "a.mp4", "--json", "-")
    record = json.loads(result.stdout)["calibration"]
    assert (record["data"], record["frames"], record["method"]) == ("a.mp4", 24, "minmax")
    assert "These stay in FP16" in result.stderr


@pytest.mark.parametrize("needed", [0, 1, 2, 6, 20, 21])
def test_search_finds_the_fewest(needed):
    assert fewest(lambda count: count >= needed, 20) == (needed if needed <= 20 else None)
