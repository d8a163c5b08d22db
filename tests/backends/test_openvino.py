import os
import subprocess
import sys

import numpy as np
import pytest

from edgefire import Detector, DetectorFault, InputError, scenes
from tests.samples import constant_model, one_fire
from tests.tools import need

SHOTS = list(scenes.stills(2, (192, 320), seed=51, fire_share=1))


@pytest.fixture(autouse=True)
def installed():
    need("openvino", module=True)


def test_float_model_gives_onnx_runtimes_boxes_at_changing_shapes():
    ours, usual = (Detector(conf=0.05, imgsz=320, device=name) for name in ("openvino", "cpu"))
    assert (ours.device, ours.backend) == ("cpu", "OpenVINO on the CPU")
    for pixels in (SHOTS[0].pixels, SHOTS[1].pixels[:, :200], SHOTS[1].pixels[:150]):
        found, wanted = ours(pixels), usual(pixels)
        np.testing.assert_allclose(found.scores, wanted.scores, atol=1e-4)
        np.testing.assert_allclose(found.xyxy, wanted.xyxy, atol=0.01)
    assert len(ours(SHOTS[0].pixels))


def test_nan_is_a_fault_and_never_no_fire(tmp_path):
    model = constant_model(tmp_path / "a.onnx", one_fire(), divisor=0)
    with pytest.raises(DetectorFault):
        Detector(model, device="openvino")(SHOTS[0].pixels)


def test_engine_is_refused(tmp_path):
    with pytest.raises(InputError, match="TensorRT engine"):
        Detector(tmp_path / "a.engine", device="openvino")


def test_it_reports_nothing_to_its_makers(tmp_path):
    """A new home has no opt-out, and its telemetry is off under CI."""
    program = """
import sys, numpy, edgefire
edgefire.Detector(imgsz=32, device="openvino")(numpy.zeros((9, 9), "u1"))
assert "openvino" in sys.modules and not any("telemetry" in name for name in sys.modules)
"""
    trace = [need("strace"), "-f", "-e", "trace=network,execve", "-o", tmp_path / "calls"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run([*trace, sys.executable, "-c", program], env=environment, check=True)
    calls = (tmp_path / "calls").read_text()
    assert "execve(" in calls and "AF_INET" not in calls
    assert list(tmp_path.iterdir()) == [tmp_path / "calls"]
