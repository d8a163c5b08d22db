"""Real builds, by TensorRT for RTX, which needs no GPU."""

import subprocess
import sys

from tests.gpu.tools import ROOT, need_module

_VERBOSE_BUILD = """
import logging, sys
sys.modules["tensorrt"] = None
log = logging.getLogger("edgefire.backends.tensorrt.library")
log.handlers, log.propagate = [logging.StreamHandler()], False
log.setLevel(logging.DEBUG)
from edgefire.cli import main
main()
"""


def build_log(onnx_path, tmp_path, *options):
    """Run `edgefire build` into tmp_path/rtx.engine, and return TensorRT's verbose log."""
    need_module("tensorrt_rtx")
    arguments = ["build", onnx_path, "--no-verify", "-o", tmp_path / "rtx.engine", *options]
    command = [sys.executable, "-c", _VERBOSE_BUILD, *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stderr
