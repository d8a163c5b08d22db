"""The engines that were built on this machine: where `build` puts one, and how it is found again.

An engine is known by the hash of its ONNX file, never by that file's name, so a changed model
cannot be served by an old engine.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgefire.backends.cuda import NoGpu
from edgefire.backends.cuda.driver import Gpu
from edgefire.backends.tensorrt.engine import mismatch
from edgefire.backends.tensorrt.library import find_tensorrt
from edgefire.backends.tensorrt.manifest import Manifest, build_command, read_manifest
from edgefire.cache import cache_folder, cache_key
from edgefire.errors import InputError
from edgefire.runtime.model import Model, file_sha256
from edgefire.runtime.options import InputSize


def cached_path(manifest: Manifest) -> Path:
    (height, width), precision = manifest.input_hw, manifest.description.precision
    key = cache_key(manifest.onnx_sha256, manifest.tensorrt, manifest.gpu)
    return cache_folder("engines") / f"{key}-{precision}-{height}x{width}.engine"


def cached_engines() -> Iterator[tuple[Path, Manifest]]:
    """The last built comes first."""
    paths = cache_folder("engines").glob("[!.]*.engine")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        with suppress(InputError):  # what a crash or a later edgefire left is as good as absent
            yield path, read_manifest(path)


def find_engine(model: Model, size: InputSize, exports: bool, gpu: Gpu) -> Path:
    """With `exports`, an engine of one of the model's exports may stand for it.

    Raises `NoGpu`, with the command to run, if no cached engine fits this machine.
    """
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
