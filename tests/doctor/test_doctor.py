import json
import sys

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from edgefire.board import Board
from edgefire.cli import app
from edgefire.deploy.build import build_engine
from edgefire.doctor import system
from edgefire.doctor.examine import examine
from edgefire.doctor.self_test import self_test
from edgefire.flight.sources import gstreamer
from tests.gpu import standin
from tests.gpu.standin import tensorrt
from tests.gpu.tools import has_real_gpu

ORIN = Board("Orin Nano", "36.4.4", "6.2", "15W")


def by_topic(findings):
    return {finding.topic: finding for finding in findings}


@pytest.fixture
def orin(tmp_path):
    for name, text in {
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.4, GCID: 1",
        "var/lib/nvpmodel/status": "pmode:0002",
        "etc/nvpmodel.conf": "< POWER_MODEL ID=2 NAME=MAXN_SUPER >",
        "sys/class/video4linux/video0/name": "vi-output, imx219 9-0010",
        "sys/class/video4linux/video1/name": "Webcam",
        "sys/class/video4linux/video2/name": "Webcam",
        "sys/class/video4linux/video2/index": "1",
        "sys/class/video4linux/video3/name": "Locked",
        "dev/video0": "",
        "dev/video1": "",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_the_bundled_model_passes_on_the_cpu(edgefire):
    result = edgefire("doctor", "--device", "cpu", "--json", "-")
    diagnosis = json.loads(result.stdout)
    assert result.returncode == 0 and diagnosis["passed"] and "PASS" in result.stderr
    network, second_look = (item["found"] for item in diagnosis["findings"][-2:])
    assert network.startswith("Found the fire in") and second_look.startswith("Kept the fire in")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (("--camera", "absent.mp4"), "No frame came from absent.mp4"),
        (("--camera", "csi:x"), "csi:0"),
        (("--model", "absent.onnx"), "Cannot read absent.onnx"),
        (("--device", "cuda"), "No NVIDIA driver"),
    ],
)
def test_a_problem_is_named_and_fails(option, cause):
    if "cuda" in option and has_real_gpu():
        pytest.skip("needs a machine with no NVIDIA driver")
    result = CliRunner().invoke(app, ["doctor", "--imgsz", "160", *option])
    assert result.exit_code == 1 and cause in result.stdout and "FAIL" in result.stdout


@pytest.mark.parametrize(("bias", "cause"), [(-30, "blind"), (30, "grey"), (np.inf, "NaN")])
def test_a_model_that_cannot_see_fails_the_self_test(model, bias, cause):
    proto = onnx.load(model)
    proto.graph.initializer[1].raw_data = np.float32([bias, bias]).tobytes()
    onnx.save(proto, model)
    *_, finding = self_test(model, None, "cpu")
    assert finding.status == "problem" and cause in finding.found


def test_a_jetson_is_described_and_its_engine_is_checked(orin, model, driver, monkeypatch):
    monkeypatch.setattr(gstreamer, "is_available", lambda: False)
    assert "edgefire build" in by_topic(examine(model, device="cuda", root=orin))["Self-test"].found
    build_engine(model)
    found = by_topic(examine(model, root=orin))
    assert found["JetPack"].found == "6.2 (L4T 36.4.4)"
    assert found["Power mode"].found == "MAXN_SUPER"
    assert found["CUDA"].found.startswith("CUDA 12.6 on Stand-in (sm_87)")
    assert found["TensorRT"].found == "TensorRT 10.3.0" and found["Engine"].status == "ok"
    assert found["GStreamer"].status == "problem" and "install.sh" in found["GStreamer"].fix
    monkeypatch.setattr(tensorrt, "_spoil", lambda values: values * 0.9)
    assert "does not agree" in by_topic(examine(model, root=orin))["Self-test"].found


def test_bindings_for_a_newer_cuda_and_a_missing_tensorrt_are_named(driver, monkeypatch):
    monkeypatch.setattr("cuda.bindings.driver.CUDA_VERSION", 13000)
    standin.install_tensorrt(monkeypatch, None)
    found = by_topic(system.check_gpu(needed=True))
    assert found["CUDA"].status == "problem" and "cuda-bindings==12.*" in found["CUDA"].fix
    assert found["TensorRT"].status == "warning"


def test_cameras_are_listed_with_their_option(orin):
    csi, webcam, locked = system.list_cameras(orin)
    assert "csi:N" in csi.found and webcam.found == "Webcam: --camera /dev/video1"
    assert locked.status == "warning" and "usermod" in locked.fix


@pytest.mark.parametrize(
    ("installed", "board", "remove"),
    [
        ({"onnxruntime", "opencv-python-headless", "tensorrt-cu13-bindings"}, None, ""),
        ({"onnxruntime", "onnxruntime-gpu"}, None, "onnxruntime onnxruntime-gpu"),
        ({"opencv-python", "opencv-python-headless"}, None, "opencv-python opencv-python-headless"),
        ({"tensorrt", "tensorrt-cu12-libs"}, ORIN, "tensorrt-cu12-libs"),
    ],
)
def test_clashing_packages_get_the_command_that_removes_them(installed, board, remove):
    (finding,) = system.check_packages(installed, board)
    assert finding.status == ("problem" if remove else "ok") and remove in finding.fix


def test_an_old_jetpack_is_a_problem():
    found = by_topic(system.check_board(Board("Orin", "36.3.0", "6.0", None)))
    assert (found["JetPack"].status, found["Power mode"].status) == ("problem", "warning")


def test_an_opencv_that_cannot_be_imported_is_a_finding(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    *_, last = examine()
    assert last.status == "problem" and "cv2 cannot be imported" in last.found
