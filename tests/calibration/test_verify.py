import dataclasses
import json

import cv2
import msgspec
import numpy as np
import onnx
import pytest

from edgefire import InputError
from edgefire.calibration.quantize import assemble, prepare
from edgefire.calibration.ranges import measure_ranges
from edgefire.calibration.settings import Method
from edgefire.export.portable import export
from edgefire.measure.deployed import verify_file
from edgefire.measure.verify import TOLERANCES
from edgefire.runtime.model import BUNDLED_MODEL, load_model
from tests.calibration.test_rules import change
from tests.samples import constant_model, one_fire

SMALL = (192, 320)
LAST_LAYERS = [
    f"head.{branch}.{level}.2.{part}"
    for branch in ("classes", "boxes")
    for level in range(3)
    for part in ("weight", "bias")
]
FAULTS = {
    "zeros": dict.fromkeys(LAST_LAYERS, np.zeros_like),
    "overflow to NaN": {
        "backbone.stem.0.weight": lambda values: np.sign(values) * np.float32(3e38)
    },
    "swapped colours": {"backbone.stem.0.weight": lambda values: values[:, ::-1]},
    "swapped classes": dict.fromkeys(LAST_LAYERS[:6], lambda values: values[::-1]),
    "shifted scores": dict.fromkeys(LAST_LAYERS[1:6:2], lambda values: values - np.float32(0.2)),
}


def altered(path, changes):
    model = onnx.load(BUNDLED_MODEL)
    for name, how in changes.items():
        change(model, name, how)
    onnx.save(model, path)
    return path


def test_good_exports_pass_against_the_source_that_they_record(edgefire, tmp_path, int8, int8_data):
    export(target=tmp_path / "half.onnx", fp16=True, imgsz=SMALL)
    result = edgefire("verify", "half.onnx", "--data", int8_data, "--json", "verdict.json")
    assert result.returncode == 0 and "PASS" in result.stdout and "small" in result.stdout
    verdict = json.loads((tmp_path / "verdict.json").read_text())
    assert verdict["boxes"]["reproduced"] > 10 and verdict["accuracy"]["map50"] > 0
    assert verify_file(int8.path).passed


@pytest.mark.parametrize(("objects", "points"), [(0, 0.5), (50, 0.4), (100, 0.2), (5000, 0.2)])
def test_map_limit_is_no_finer_than_few_objects_can_show(objects, points):
    assert TOLERANCES["fp16"].for_objects(objects).map_loss == pytest.approx(points / 100)
    assert TOLERANCES["int8"].for_objects(objects) == TOLERANCES["int8"]


@pytest.mark.parametrize("fault", FAULTS)
def test_broken_model_fails(tmp_path, fault):
    verdict = verify_file(altered(tmp_path / "a.onnx", FAULTS[fault]), imgsz=SMALL)
    assert not verdict.passed and verdict.failures


def test_failure_exits_1_and_says_why(edgefire, tmp_path):
    altered(tmp_path / "a.onnx", FAULTS["swapped classes"])
    result = edgefire("verify", "a.onnx", "--imgsz", "192x320")
    assert result.returncode == 1 and "FAIL" in result.stdout and "It loses" in result.stdout


def test_zeros_fail_even_where_the_reference_finds_no_box(tmp_path):
    quiet = dict.fromkeys(LAST_LAYERS[1:6:2], lambda values: values - np.float32(30))
    reference = altered(tmp_path / "quiet.onnx", quiet)
    # Dead class branches with the same low bias: no boxes on either side.
    dead = altered(tmp_path / "dead.onnx", quiet | dict.fromkeys(LAST_LAYERS[:6:2], np.zeros_like))
    zeros = altered(tmp_path / "zeros.onnx", FAULTS["zeros"])
    verdicts = [verify_file(path, reference, imgsz=SMALL) for path in (reference, dead, zeros)]
    assert [verdict.boxes.reference_boxes for verdict in verdicts] == [0, 0, 0]
    assert [verdict.passed for verdict in verdicts] == [True, False, False]


def test_model_calibrated_on_black_frames_fails(tmp_path, int8):
    model = load_model(BUNDLED_MODEL)
    prepared, black = prepare(model.proto), np.zeros((1, 3, *SMALL), np.float32)
    ranges = measure_ranges(prepared, lambda: [black], Method.minmax)
    spoiled = assemble(model, prepared, dataclasses.replace(int8.calibration, ranges=ranges), [])
    onnx.helper.set_model_props(
        spoiled.proto, {"edgefire": msgspec.json.encode(spoiled.description)}
    )
    onnx.save(spoiled.proto, tmp_path / "black.onnx")
    assert not verify_file(tmp_path / "black.onnx", imgsz=SMALL).passed


def test_classes_in_another_order_fail(tmp_path):
    first = constant_model(tmp_path / "a.onnx", one_fire())
    second = constant_model(tmp_path / "b.onnx", one_fire(), names="{0: 'smoke', 1: 'fire'}")
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((64, 64, 3), np.uint8))
    assert "Its classes are" in verify_file(second, first, tmp_path / "a.png").failures[0]


def test_model_is_never_passed_against_itself(tmp_path):
    with pytest.raises(InputError, match="--against"):
        verify_file(constant_model(tmp_path / "a.onnx", one_fire()))
