"""ONNX Runtime on the CPU: one graph in, arrays out, and its failures as ours.

`backends.cpu` runs its networks in a `Session`, and so do calibration and the measurements. Import
the library only through this module, which switches its telemetry off first.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from edgefire.cores import usable_cores
from edgefire.errors import DetectorFault, InputError

# It is read when the library loads. The API's own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

VERSION: str = onnxruntime.__version__
_MAX_DEFAULT_THREADS = 8  # layers this small gain nothing from more

# Inside `profiling`: the folder for the profiler's files, and the sessions that write there.
_profiled: ContextVar[tuple[str, list[Any]] | None] = ContextVar("profiled", default=None)


class Session:
    """One graph on the CPU."""

    def __init__(self, model: onnx.ModelProto, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # failures arrive as exceptions
        options.intra_op_num_threads = threads or default_threads()
        # Threads spin between layers, but sleep while we wait for a camera.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # New threads spin too, and those of a session that is not running hinder the first frames.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "500")
        # Q/DQ pairs are computed as written. Fast INT8 comes from `graph.integer` instead.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        if profiled := _profiled.get():
            options.enable_profiling = True
            options.profile_file_prefix = f"{profiled[0]}/{len(profiled[1])}"
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its exceptions share no base class
            raise InputError(f"ONNX Runtime cannot load the model: {error}") from error
        self._session._model_bytes = None  # a second copy of the weights, kept only for a fallback
        if profiled:
            profiled[1].append(self._session)
        self._outputs = [value.name for value in model.graph.output]

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        try:
            return self._session.run(self._outputs, inputs)
        except Exception as error:
            raise DetectorFault(f"The network failed: {error}") from error


@contextmanager
def profiling() -> Iterator[list[list[dict[str, Any]]]]:
    """Profile each `Session` that is made in the block. Afterwards the list holds their events."""
    events: list[list[dict[str, Any]]] = []
    sessions: list[Any] = []
    with tempfile.TemporaryDirectory() as folder:
        token = _profiled.set((folder, sessions))
        try:
            yield events
        finally:
            _profiled.reset(token)
            files = [Path(session.end_profiling()) for session in sessions]
        events += [json.loads(file.read_bytes()) for file in files]


def default_threads() -> int:
    return min(usable_cores(), _MAX_DEFAULT_THREADS)
