"""Choosing the back end for a model file and a device. This is what `Detector` calls.

An engine file runs with TensorRT. On "auto" and "cuda", an ONNX file runs with its cached engine or
with the CUDA provider, and "auto" takes the CPU if it has neither. Any other device is the back end
of that name. The GPU's modules are imported only for an engine, or where there is a driver.
"""

from __future__ import annotations

import logging
from pathlib import Path

from edgefire import backends, board
from edgefire.backends import cuda
from edgefire.backends.protocol import Backend
from edgefire.backends.tensorrt import is_engine
from edgefire.errors import EdgefireError, InputError
from edgefire.runtime.model import BUNDLED_MODEL, Model, load_model
from edgefire.runtime.options import InputSize, Options

_MAY_USE_GPU = ("auto", "cuda")

_log = logging.getLogger(__name__)


def choose_backend(
    path: Path | None,
    *,
    conf: float,
    iou: float,
    imgsz: InputSize | None,
    device: str,
    threads: int | None,
    live: bool,
) -> Backend:
    """The arguments are `Detector`'s. The caller closes the back end."""
    _check_device(device)
    if path is not None and is_engine(path):
        if device not in _MAY_USE_GPU:
            raise InputError(f"{path} is a TensorRT engine. For the CPU, name its ONNX file.")
        from edgefire.deploy.engines import open_engine

        return open_engine(path, conf, iou, imgsz)
    model = load_model(path or BUNDLED_MODEL)
    options = Options(conf, iou, model.input_size(imgsz))
    if device not in _MAY_USE_GPU:
        return backends.open_backend(device, model, options, threads)
    # A file that is named to be measured must not be swapped for one of its exports.
    on_gpu = _try_gpu(model, options, device, live, exports=live or path is None)
    return on_gpu or backends.open_backend("cpu", model, options, threads)


def _check_device(device: str) -> None:
    *others, last = known = ("auto", *backends.DEVICES)
    if device not in known:
        raise InputError(f"There is no device '{device}'. Choose {', '.join(others)} or {last}.")


def _try_gpu(
    model: Model, options: Options, device: str, live: bool, exports: bool
) -> Backend | None:
    """None if the CPU is to run the model."""
    in_flight_on_jetson = live and board.read_board() is not None
    try:
        cuda.require_driver()
        from edgefire.deploy.engines import open_model

        return open_model(model, options, exports, engine_only=in_flight_on_jetson)
    except cuda.NoGpu as reason:
        if in_flight_on_jetson:
            raise EdgefireError(
                f"A Jetson's CPU is too slow to fly on, unless --device cpu asks for it. {reason}"
            ) from reason
        if device == "cuda":
            raise cuda.NoGpu(f"The device cuda cannot be used. {reason}") from reason
        _log.info("Running on the CPU. %s", reason)
        return None
