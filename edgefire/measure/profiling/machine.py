"""The hardware and software that a profile was taken on."""

from __future__ import annotations

import platform
import re
from importlib import metadata

import cv2
import psutil

from edgefire.board import read_text
from edgefire.measure.profiling.result import MB, Machine
from edgefire.measure.sensors import Sensors

_PACKAGES = re.compile(
    r"edgefire|numpy|onnx|onnxruntime.*|openvino|tensorrt(.rtx|.cu\d+)?|cuda.bindings"
)


def describe_machine(sensors: Sensors) -> Machine:
    cpu = re.search(r"model name\s*: (.+)", read_text(sensors.root / "proc/cpuinfo") or "")
    return Machine(
        system=f"{platform.system()} {platform.machine()}",
        cpu=cpu[1] if cpu else platform.machine(),
        cores=psutil.cpu_count() or 1,
        memory_mb=psutil.virtual_memory().total // MB,
        gpus=[gpu.model for gpu in sensors.gpus],
        board=sensors.board,
    )


def describe_software() -> dict[str, str]:
    found = {"python": platform.python_version(), "opencv": cv2.__version__}
    for package in metadata.distributions():
        if _PACKAGES.fullmatch(name := package.metadata["Name"] or ""):
            found.setdefault(name, package.version)  # the first on the path is the one in use
    return dict(sorted(found.items()))
