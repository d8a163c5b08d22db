"""A new back end is one file and one line."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

from edgefire import Detector, InputError, backends
from edgefire.backends import protocol
from tests.samples import constant_model, one_fire

FRAME = np.zeros((64, 128, 3), np.uint8)


@pytest.fixture
def example(tmp_path):
    """A folder that holds the example of the protocol's docstring as `reference.py`."""
    lines = [line for line in protocol.__doc__.splitlines() if line.startswith("    ")]
    (tmp_path / "reference.py").write_text(textwrap.dedent("\n".join(lines)))
    return tmp_path


def test_the_protocols_example_serves_a_detector(example, monkeypatch):
    monkeypatch.setattr(backends, "__path__", [*backends.__path__, str(example)])
    monkeypatch.setitem(backends.DEVICES, "reference", "reference")
    with Detector(constant_model(example / "m.onnx", one_fire()), device="reference") as detector:
        found, stages = detector.timed(FRAME)
        (raw,) = detector.raw_outputs(np.zeros((1, 3, 64, 64), np.float32))
    assert (detector.backend, detector.device) == ("ONNX's reference on the CPU", "cpu")
    assert found.xyxy.tolist() == [[48, 24, 80, 40]] and "network" in stages
    np.testing.assert_allclose(raw, one_fire())


def test_a_registered_back_end_is_a_choice_of_the_commands(example):
    program = f"""
from edgefire import backends
backends.__path__.append({str(example)!r})
backends.DEVICES["reference"] = "reference"
from edgefire.cli import main
main()
"""
    model = constant_model(example / "m.onnx", one_fire())
    command = [sys.executable, "-c", program, "doctor", "--model", model, "--device", "reference"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "ONNX's reference on the CPU" in result.stdout, result.stderr


def test_an_unknown_device_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match=r"no device 'npu'\. Choose auto, cpu, cuda or openvino"):
        Detector(device="npu")
