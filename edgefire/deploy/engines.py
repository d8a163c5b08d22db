"""Opening a model on the GPU: a named engine, a cached one, or else ONNX Runtime's provider.

Every engine that a `Detector` runs comes through `open_engine`, so one that was built unverified
meets the gate before it sees a frame.
"""

from __future__ import annotations

import dataclasses
import logging
from contextlib import closing, suppress
from pathlib import Path

from edgefire.backends import open_backend
from edgefire.backends.cuda import NoGpu
from edgefire.backends.cuda.driver import Gpu
from edgefire.backends.cuda.pipeline import GpuPipeline
from edgefire.backends.cuda.provider import has_cuda_provider
from edgefire.backends.protocol import Backend
from edgefire.backends.tensorrt.engine import EngineBackend
from edgefire.backends.tensorrt.library import find_tensorrt
from edgefire.backends.tensorrt.manifest import (
    build_command,
    read_engine,
    write_manifest,
)
from edgefire.deploy.cache import find_engine
from edgefire.errors import InputError
from edgefire.runtime.letterbox import fit_input, place
from edgefire.runtime.model import Model
from edgefire.runtime.options import InputSize, Options, check_fits

_log = logging.getLogger(__name__)


def open_engine(path: Path, conf: float, iou: float, imgsz: InputSize | None) -> EngineBackend:
    """An engine that was built without verification is verified now, once."""
    file = read_engine(path)
    check_fits(path, file.input_hw, imgsz)
    trt = find_tensorrt()
    if file.manifest and file.manifest.largest_gap is None:
        from edgefire.deploy.gate import verify_engine  # slow to load, and seldom needed

        _log.info("Verifying %s against %s, which is done once.", path, file.manifest.onnx)
        gap = verify_engine(trt, file)
        with suppress(OSError, InputError):  # in a read-only folder it is verified each time
            write_manifest(path, dataclasses.replace(file.manifest, largest_gap=gap))
    return EngineBackend(trt, file, conf, iou)


def open_model(model: Model, options: Options, exports: bool, engine_only: bool) -> Backend:
    """Run an ONNX model. With `exports`, an engine of one of its exports may stand for it."""
    with closing(Gpu()) as gpu:  # held, so that its context is made only once
        try:
            path = find_engine(model, options.size, exports, gpu)
        except NoGpu as missing:
            if engine_only or not has_cuda_provider():
                raise
            _log.info("%s", missing)
            return open_backend("cuda", model, options, threads=None)
        backend = open_engine(path, options.conf, options.iou, options.size)
    if isinstance(options.size, int):
        _warn_of_shrinking(backend, model.path, options.size)
    return backend


def _warn_of_shrinking(pipeline: GpuPipeline, model: Path, long_side: int) -> None:
    """Say, once, that frames of another shape than the engine's are seen smaller."""

    def check(frame_hw: tuple[int, int]) -> None:
        content = place(frame_hw, pipeline.options.input_hw(frame_hw))
        if (seen := max(content.height, content.width)) < long_side:
            fp16 = pipeline.description.precision == "fp16"
            _log.warning(
                "The engine's shape shrinks frames %d wide and %d high to %d pixels, not %d, so "
                "small fires may be missed. For such frames run: %s",
                *(frame_hw[1], frame_hw[0], seen, long_side),
                build_command(model, fit_input(frame_hw, long_side), fp16),
            )
            pipeline.on_frame_size = lambda frame_hw: None

    pipeline.on_frame_size = check
