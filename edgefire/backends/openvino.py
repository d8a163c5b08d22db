"""The back end of the device "openvino": the graph that `backends.cpu` tunes, run by OpenVINO.

Import the library only here, where its telemetry is kept from loading. Its failures become ours.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import onnx
from numpy.typing import NDArray

from edgefire.backends import cpu
from edgefire.backends.ort import default_threads
from edgefire.backends.protocol import Backend
from edgefire.errors import DetectorFault, InputError
from edgefire.graph import unsigned
from edgefire.runtime.model import Model
from edgefire.runtime.options import Options

# Its model converter, which we do not need, reports every import to Intel. None blocks it.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
try:
    import openvino
finally:
    if sys.modules[_CONVERTER] is None:
        del sys.modules[_CONVERTER]


def open_backend(model: Model, options: Options, threads: int | None) -> Backend:
    trunk, branches = cpu.tune(model, unsigned.Lowering)
    # Boxes that the graph decodes itself would be pixels off in bfloat16.
    sixteen_bits = model.description.precision != "fp32" and bool(branches)
    session = OpenVinoSession(trunk, threads or default_threads(), sixteen_bits)
    network = cpu.join(trunk, session, branches, model.description, threads)
    return cpu.CpuBackend("OpenVINO on the CPU", network, model, options, threads)


class OpenVinoSession:
    """One graph with one input, on the CPU. Each run overwrites the last one's outputs.

    It is compiled for the first shape that it sees. Any others share one slower, general form.
    With `sixteen_bits`, floats may be computed in whichever 16-bit type the CPU has.
    """

    def __init__(self, model: onnx.ModelProto, threads: int, sixteen_bits: bool) -> None:
        self._core = openvino.Core()
        self._settings: dict[str, Any] = {"INFERENCE_NUM_THREADS": threads}
        if not sixteen_bits:
            self._settings["INFERENCE_PRECISION_HINT"] = "f32"
        try:
            self._model = self._core.read_model(model.SerializeToString())
        except Exception as error:  # its exceptions share no base class
            raise InputError(f"OpenVINO cannot load the model: {_gist(error)}") from error
        self._first_shape: tuple[int, ...] = ()
        self._requests: dict[bool, Any] = {}

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        (images,) = inputs.values()
        self._first_shape = self._first_shape or images.shape
        fixed = images.shape == self._first_shape
        try:
            if fixed not in self._requests:
                model = self._model.clone()
                if fixed:
                    model.reshape(list(images.shape))
                compiled = self._core.compile_model(model, "CPU", self._settings)
                self._requests[fixed] = compiled.create_infer_request()
            request = self._requests[fixed]
            request.set_input_tensor(openvino.Tensor(images, shared_memory=True))
            request.infer(share_outputs=True)
            return [tensor.data for tensor in request.output_tensors]
        except Exception as error:
            raise DetectorFault(f"The network failed: {_gist(error)}") from error


def _gist(error: Exception) -> str:
    """Its messages begin with the source lines that they passed through."""
    lines = [line for line in str(error).splitlines() if not line.startswith("Exception from")]
    return " ".join(" ".join(lines).split())[:300]
