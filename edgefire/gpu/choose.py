"""Choosing what runs a model on the GPU: a named engine, a cached one, or ONNX Runtime."""

from __future__ import annotations

import dataclasses
import functools
import logging
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from edgefire.errors import InputError
from edgefire.gpu import NoGpu
from edgefire.gpu.cache import cache_folder
from edgefire.gpu.driver import Gpu
from edgefire.gpu.engine import EngineNetwork, mismatch
from edgefire.gpu.manifest import (
    EngineFile,
    build_command,
    cached_engines,
    read_engine,
    write_manifest,
)
from edgefire.gpu.pipeline import GpuPipeline
from edgefire.gpu.provider import ProviderNetwork, has_cuda_provider
from edgefire.gpu.trt import TensorRt, find_tensorrt
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU
from edgefire.runtime.letterbox import fit_input, place
from edgefire.runtime.model import Model, file_sha256
from edgefire.runtime.options import InputSize, Options, check_fits

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    pipeline: GpuPipeline
    engine: Path | None = None

    def __str__(self) -> str:
        pipeline = self.pipeline
        precision = pipeline.description.precision.upper()
        if self.engine is None:
            return f"{pipeline.network.name} on {pipeline.gpu}"
        return f"{pipeline.network.name} on {pipeline.gpu}, {precision}, from {self.engine}"


def engine_pipeline(
    trt: TensorRt, file: EngineFile, conf: float = DEFAULT_CONF, iou: float = DEFAULT_IOU
) -> GpuPipeline:
    options = Options(conf, iou, file.input_hw)
    return GpuPipeline(lambda gpu: EngineNetwork(gpu, trt, file), file.description, options)


def open_engine(path: Path, conf: float, iou: float, imgsz: InputSize | None) -> Choice:
    """An engine that was built without verification is verified now, once."""
    file = read_engine(path)
    check_fits(path, file.input_hw, imgsz)
    trt = find_tensorrt()
    if file.manifest and file.manifest.largest_gap is None:
        from edgefire.gpu.verify import verify_engine

        _log.info("Verifying %s against %s, which is done once.", path, file.manifest.onnx)
        gap = verify_engine(trt, file)
        with suppress(OSError, InputError):  # in a read-only folder it is verified each time
            write_manifest(path, dataclasses.replace(file.manifest, largest_gap=gap))
    return Choice(engine_pipeline(trt, file, conf, iou), path)


def open_model(model: Model, options: Options, exports: bool, engine_only: bool) -> Choice:
    """Run an ONNX model. With `exports`, an engine of one of its exports may stand for it."""
    with closing(Gpu()) as gpu:  # held, so that its context is made only once
        try:
            path = _find_engine(model, options.size, exports, gpu)
        except NoGpu as missing:
            if engine_only or not has_cuda_provider():
                raise
            _log.info("%s", missing)
            network = functools.partial(ProviderNetwork, proto=model.proto)
            return Choice(GpuPipeline(network, model.description, options))
        choice = open_engine(path, options.conf, options.iou, options.size)
    if isinstance(options.size, int):
        _warn_of_shrinking(choice.pipeline, model.path, options.size)
    return choice


def _find_engine(model: Model, size: InputSize, exports: bool, gpu: Gpu) -> Path:
    trt, sha256, problem = find_tensorrt(), file_sha256(model.path), None
    for path, manifest in cached_engines():
        made_from = (manifest.onnx_sha256, manifest.description.source_sha256)
        if sha256 not in made_from[: 2 if exports else 1]:
            continue
        if size not in (manifest.input_hw, max(manifest.input_hw)):
            continue
        if (reason := mismatch("The cached engine", manifest, trt, gpu)) is None:
            return path
        problem = problem or reason
    usual = size == model.input_size(None)
    command = build_command(
        model.path, None if usual else size, fp16=model.description.precision == "fp32"
    )
    absent = f"{cache_folder('engines')} has no TensorRT engine for this model. Build it: {command}"
    raise NoGpu(problem or absent)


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
