"""The back end of the device "cuda" when there is no engine: ONNX Runtime's CUDA provider.

It needs no build and takes any input shape. It works on the pipeline's own buffers and stream.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from types import ModuleType

import onnx

import edgefire.backends.ort  # noqa: F401  (imports ONNX Runtime with its telemetry off)
from edgefire.backends.cuda import NoGpu
from edgefire.backends.cuda.driver import Gpu
from edgefire.backends.cuda.network import Tensor
from edgefire.backends.cuda.pipeline import GpuPipeline
from edgefire.backends.protocol import Backend
from edgefire.errors import DetectorFault
from edgefire.runtime.model import Model
from edgefire.runtime.options import Options

_PROVIDER = "CUDAExecutionProvider"


def _library() -> ModuleType:
    return importlib.import_module("onnxruntime")


def has_cuda_provider() -> bool:
    return _PROVIDER in _library().get_available_providers()


def open_backend(model: Model, options: Options, threads: int | None) -> Backend:
    return GpuPipeline(lambda gpu: ProviderNetwork(gpu, model.proto), model.description, options)


class ProviderNetwork:
    name = "ONNX Runtime's CUDA provider"
    can_capture = False  # it allocates and synchronizes while it runs

    def __init__(self, gpu: Gpu, proto: onnx.ModelProto) -> None:
        ort, values = _library(), [*proto.graph.input, *proto.graph.output]
        self._names = [value.name for value in values]
        self.dtypes = [
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            for value in values
        ]
        if hasattr(ort, "preload_dlls"):  # finds the CUDA and cuDNN that pip installed
            ort.preload_dlls()
        options = ort.SessionOptions()
        options.log_severity_level = 4
        # With TF32, an FP32 model would round as FP16 does.
        settings = {"device_id": "0", "user_compute_stream": str(gpu.stream), "use_tf32": "0"}
        try:
            self._session = ort.InferenceSession(
                proto.SerializeToString(), options, [(_PROVIDER, settings)], enable_fallback=False
            )
        except Exception as error:  # its exceptions share no base class
            raise NoGpu(f"{self.name} cannot load the model: {error}") from error
        if _PROVIDER not in self._session.get_providers():  # it falls back to the CPU by itself
            del self._session
            raise NoGpu(
                f"{self.name} did not start. Install its libraries: "
                "pip install 'onnxruntime-gpu[cuda,cudnn]'"
            )
        self._session.disable_fallback()
        self._binding = self._session.io_binding()

    def bind(self, tensors: Sequence[Tensor]) -> None:
        for index, (name, tensor) in enumerate(zip(self._names, tensors, strict=True)):
            bind = self._binding.bind_output if index else self._binding.bind_input
            bind(name, "cuda", 0, tensor.dtype.type, tensor.shape, tensor.address)

    def enqueue(self) -> None:
        try:
            self._session.run_with_iobinding(self._binding)
        except Exception as error:
            raise DetectorFault(f"The network failed: {error}") from error

    def close(self) -> None:
        del self._binding, self._session
