"""Real builds through `edgefire build`, by TensorRT for RTX."""

import re
import subprocess
import sys

import pytest

from edgefire.backends.tensorrt.manifest import read_engine
from edgefire.export.portable import export
from edgefire.runtime.model import BUNDLED_SECOND_LOOK
from tests.gpu.rtx import build_log
from tests.gpu.tools import ROOT, has_real_gpu


@pytest.mark.parametrize(("precision", "element"), [("fp32", "Float"), ("fp16", "Half")])
def test_the_bundled_model_builds_in_its_precision(tmp_path, precision, element):
    log = build_log(export(None, tmp_path / "fire.onnx", fp16=precision == "fp16").path, tmp_path)
    layers = [
        line
        for line in log.splitlines()
        if re.search(r"LayerType: (runtime_fusion|correlation|deconv)", line)
    ]
    assert len(layers) > 50
    assert {re.search(r"Datatype: (\w+)", line)[1] for line in layers} == {element}  # of its input
    engine = read_engine(tmp_path / "rtx.engine")
    assert engine.plan[1:4] == b"trt" and engine.input_hw == (384, 640)
    assert engine.description.precision == precision and engine.manifest.largest_gap is None


def test_the_second_look_builds_in_half_precision(tmp_path):
    log = build_log(BUNDLED_SECOND_LOOK, tmp_path, "--fp16")
    engine = read_engine(tmp_path / "rtx.engine")
    assert "Datatype: Half" in log and engine.input_hw == (160, 160)
    assert (engine.description.layout, engine.description.precision) == ("verdict", "fp16")


def test_the_cpu_path_imports_nothing_of_the_gpu_path():
    if has_real_gpu():
        pytest.skip("needs a machine with no NVIDIA driver")
    code = "import sys, edgefire; edgefire.Detector(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    ours = ("edgefire.backends.cuda.", "edgefire.backends.tensorrt.", "edgefire.measure")
    assert not [name for name in loaded if name.startswith(("cuda", "tensorrt", *ours))]
