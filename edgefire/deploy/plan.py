"""Having TensorRT turn a graph into a plan. The graph's own types decide the precision.

This is the slow step of `build`, and the only user of TensorRT's builder.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from edgefire.backends.tensorrt.library import TensorRt
from edgefire.errors import EdgefireError, InputError
from edgefire.files import atomic_path

# Hears a phase's name, its steps done and its steps in all. False stops the build.
Progress = Callable[[str, int, int], bool]


def build_plan(
    trt: TensorRt,
    proto: onnx.ModelProto,
    input_hw: tuple[int, int],
    workspace_mib: int,
    timing_cache: Path,
    progress: Progress,
) -> bytes:
    api = trt.api
    trt.take_errors()
    try:
        builder = api.Builder(trt.logger)
    except TypeError as error:  # how the bindings report a null pointer
        raise EdgefireError(f"{trt.name} cannot start. {trt.take_errors()}") from error
    # The flag's bit differs between versions.
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, trt.logger)
    if not parser.parse(_with_fixed_input(proto, input_hw).SerializeToString()):
        reasons = " ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise InputError(f"{trt.name} cannot read the model. {reasons}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    config.clear_flag(api.BuilderFlag.TF32)  # or an FP32 model would round as FP16 does
    config.profiling_verbosity = api.ProfilingVerbosity.DETAILED  # for trtexec's layer reports
    monitor = _monitor(api, progress)  # the configuration does not own it, nor the timings
    config.progress_monitor = monitor
    timings = None if trt.is_rtx else _attach_timings(config, timing_cache)  # RTX times nothing
    plan = builder.build_serialized_network(network, config)
    if timings is not None:  # also after a failure, so that the next try starts further on
        with atomic_path(timing_cache) as scratch:
            scratch.write_bytes(bytes(timings.serialize()))
    if plan is None:
        raise EdgefireError(
            f"{trt.name} could not build the engine. {trt.take_errors()} "
            "If memory ran out, close other programs or change --workspace."
        )
    return bytes(plan)


def _with_fixed_input(proto: onnx.ModelProto, input_hw: tuple[int, int]) -> onnx.ModelProto:
    fixed = onnx.ModelProto()
    fixed.CopyFrom(proto)
    dimensions = fixed.graph.input[0].type.tensor_type.shape.dim
    for dimension, size in zip(dimensions, (1, 3, *input_hw), strict=True):
        dimension.dim_value = size
    return fixed


def _attach_timings(config: Any, path: Path) -> Any:
    """The kernel timings of earlier builds, or an empty set if TensorRT refuses them."""
    stored = b""
    with suppress(OSError):
        stored = path.read_bytes()
    for contents in (stored, b""):
        timings = config.create_timing_cache(contents)
        if timings is not None and config.set_timing_cache(timings, False):
            return timings
    return None


def _monitor(api: Any, progress: Progress) -> Any:
    totals: dict[str, int] = {}

    class Monitor(api.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, name: str, parent: str | None, steps: int) -> None:
            totals[name] = steps
            progress(name, 0, steps)

        def step_complete(self, name: str, step: int) -> bool:
            return progress(name, min(step + 1, totals[name]), totals[name])

        def phase_finish(self, name: str) -> None:
            progress(name, totals[name], totals[name])

    return Monitor()
