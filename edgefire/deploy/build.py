"""Building an engine for this machine: the work of `edgefire build`.

The graph is brought to its precision, `plan` has TensorRT compile it, and the engine goes into the
`cache` only if the `gate` finds that it agrees with its ONNX file.
"""

from __future__ import annotations

import dataclasses
import hashlib
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import onnx

from edgefire.backends.cuda.driver import Gpu
from edgefire.backends.cuda.pipeline import USUAL_FRAME_HW
from edgefire.backends.tensorrt import is_engine
from edgefire.backends.tensorrt.library import find_tensorrt
from edgefire.backends.tensorrt.manifest import EngineFile, Manifest, manifest_path, write_engine
from edgefire.cache import cache_folder, cache_key
from edgefire.deploy import DEFAULT_WORKSPACE_MIB
from edgefire.deploy.cache import cached_path
from edgefire.deploy.gate import verify_engine
from edgefire.deploy.plan import Progress, build_plan
from edgefire.errors import EdgefireError, InputError
from edgefire.files import prepare_folder
from edgefire.graph.folds import fold
from edgefire.graph.precision import to_fp16
from edgefire.graph.qdq_rules import find_violations
from edgefire.runtime.letterbox import fit_input
from edgefire.runtime.model import BUNDLED_MODEL, file_sha256, load_model
from edgefire.runtime.options import InputSize, check_input_size


@dataclass(frozen=True)
class Built:
    path: Path
    manifest: Manifest


def build_engine(
    source: Path | None = None,
    target: Path | None = None,
    *,
    imgsz: InputSize | None = None,
    frame_hw: tuple[int, int] = USUAL_FRAME_HW,
    fp16: bool = False,
    workspace_mib: int = DEFAULT_WORKSPACE_MIB,
    verify: bool = True,
    progress: Progress = lambda phase, done, total: True,
) -> Built:
    """Build into the cache, and also to `target`. `fp16` lowers a model that is FP32."""
    model = load_model(source or BUNDLED_MODEL)
    onnx_sha256, size = file_sha256(model.path), model.input_size(imgsz)
    check_input_size(size)
    input_hw = size if isinstance(size, tuple) else fit_input(frame_hw, size)
    _check_folders(target)

    proto, description = model.proto, model.description
    if violations := find_violations(proto):
        raise InputError(f"{model.path} breaks TensorRT's rules for INT8. {violations[0]}")
    if description.precision != "int8":
        proto = fold(proto)
        is_half = proto.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
        if fp16 or is_half:
            proto = proto if is_half else to_fp16(proto)
            description = dataclasses.replace(description, precision="fp16")

    trt = find_tensorrt()
    with ExitStack() as stack:
        gpu = None
        if verify or not trt.is_rtx:  # TensorRT for RTX builds without a GPU
            gpu = stack.enter_context(closing(Gpu()))
            stack.enter_context(gpu.current())
        timings = cache_folder("timings") / f"{cache_key(trt.name, trt.target(gpu))}.bin"
        plan = build_plan(trt, proto, input_hw, workspace_mib, timings, progress)
        manifest = Manifest(
            description=description,
            input_hw=input_hw,
            tensorrt=trt.name,
            gpu=trt.target(gpu),
            onnx=str(model.path.resolve()),
            onnx_sha256=onnx_sha256,
            plan_sha256=hashlib.sha256(plan).hexdigest(),
            largest_gap=None,
        )
        cached = cached_path(manifest)
        if verify:
            file = EngineFile(target or cached, plan, description, input_hw, manifest)
            try:
                gap = verify_engine(trt, file)
            except EdgefireError as error:
                raise EdgefireError(f"The new engine was not kept. {error}") from error
            manifest = dataclasses.replace(manifest, largest_gap=gap)
    for path in filter(None, (cached, target)):
        write_engine(path, plan, manifest)
    return Built(target or cached, manifest)


def _check_folders(target: Path | None) -> None:
    if target is not None:
        if not is_engine(target):
            raise InputError(f"Cannot write an engine to {target}. Name an .engine file.")
        prepare_folder(target.parent)
        for path in (target, manifest_path(target)):
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is not a plain file. Name a file to write.")
    for kind in ("engines", "timings"):
        prepare_folder(cache_folder(kind))
