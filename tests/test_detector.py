from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from edgefire import Detector, DetectorFault, EdgefireError, InputError, scenes
from edgefire.runtime.model import BUNDLED_MODEL
from tests.samples import constant_model, one_fire

FRAME = np.zeros((64, 128, 3), np.uint8)


def test_boxes_come_back_in_the_frames_pixels(tmp_path):
    with Detector(constant_model(tmp_path / "m.onnx", one_fire())) as detector:
        found = detector(FRAME)
    assert found.xyxy.tolist() == [[48, 24, 80, 40]]
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([pytest.approx(0.9)], [0])


@pytest.mark.parametrize(
    "stub",
    [
        {"output": one_fire(), "divisor": 0.0},
        {"output": np.zeros((1, 6, 84))},
        {"output": one_fire(), "divisor": 64.0},
    ],
    ids=["nan", "zeros", "boxes in 0..1"],
)
def test_broken_network_is_a_fault_and_never_no_fire(tmp_path, stub):
    detector = Detector(constant_model(tmp_path / "m.onnx", **stub))
    with pytest.raises(DetectorFault):
        detector(FRAME)


def test_nan_in_a_branch_that_seldom_runs_is_found_at_once(tmp_path):
    model = onnx.load(BUNDLED_MODEL)
    tensor = next(item for item in model.graph.initializer if "boxes.2.2.weight" in item.name)
    tensor.raw_data = np.float32("nan").tobytes() + tensor.raw_data[4:]
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(DetectorFault, match="NaN"):
        Detector(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("stub", "message"),
    [
        ({"output": np.ones((1, 7, 84))}, r"\[1, 7, 84\]"),
        ({"output": np.ones((1, 7, 84)), "task": "obb"}, "obb"),
        ({"output": one_fire(), "names": ""}, "does not name its classes"),
        ({"output": one_fire(), "names": "print(1)"}, "damaged metadata"),
        ({"output": one_fire(), "edgefire": '{"format": 99}'}, "Upgrade edgefire"),
    ],
)
def test_model_that_would_need_a_guess_is_refused(tmp_path, stub, message):
    with pytest.raises(InputError, match=message):
        Detector(constant_model(tmp_path / "m.onnx", **stub))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9999])
def test_cut_off_model_is_refused(tmp_path, share):
    whole = BUNDLED_MODEL.read_bytes()
    (tmp_path / "m.onnx").write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(InputError, match=r"m\.onnx"):
        Detector(tmp_path / "m.onnx")


def test_model_cannot_name_another_file(tmp_path):
    model = onnx.load(constant_model(tmp_path / "m.onnx", one_fire()))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(InputError, match="other files"):
        Detector(tmp_path / "m.onnx")


def test_fixed_size_model_refuses_another_size(tmp_path):
    with pytest.raises(InputError, match="takes only 64x64"):
        Detector(constant_model(tmp_path / "m.onnx", one_fire()), imgsz=1280)


@pytest.mark.parametrize(
    "option",
    [
        {"conf": 25},
        {"conf": float("nan")},
        {"iou": -1},
        {"imgsz": 100},
        {"imgsz": (0, 64)},
        {"device": "tpu"},
    ],
)
def test_bad_option_is_refused(option):
    with pytest.raises(InputError):
        Detector(**option)


def test_threads_and_changing_sizes_share_one_detector():
    sizes = [(120, 200), (200, 120), (160, 160)]
    frames = [next(scenes.stills(1, size, fire_share=1)).pixels for size in sizes] * 4
    with Detector(conf=0.01, imgsz=160) as detector, ThreadPoolExecutor(3) as pool:
        alone = [detector(frame).xyxy.tolist() for frame in frames]
        assert [found.xyxy.tolist() for found in pool.map(detector, frames)] == alone
    assert all(alone)
    with pytest.raises(EdgefireError, match="closed"):
        detector(frames[0])
