"""Running a TensorRT engine as the network of the GPU's pipeline.

An engine belongs to one GPU type and one TensorRT, and must be a plain detector. Loading checks
both, and its errors give the command that builds a fitting one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefire.backends.cuda.driver import Gpu
from edgefire.backends.cuda.network import Tensor
from edgefire.backends.cuda.pipeline import GpuPipeline
from edgefire.backends.tensorrt.library import TensorRt
from edgefire.backends.tensorrt.manifest import EngineFile, Manifest
from edgefire.errors import DetectorFault, InputError
from edgefire.runtime.description import BOX_OUTPUTS, CLASS_OUTPUTS
from edgefire.runtime.options import Options

# TensorRT's own `nptype` breaks with some versions of NumPy.
_DTYPES = {"FLOAT": np.float32, "HALF": np.float16}


class EngineBackend(GpuPipeline):
    """Runs the engine as it is. `deploy.engines.open_engine` first sees that it is verified."""

    def __init__(self, trt: TensorRt, file: EngineFile, conf: float, iou: float) -> None:
        options = Options(conf, iou, file.input_hw)
        super().__init__(lambda gpu: EngineNetwork(gpu, trt, file), file.description, options)
        self.engine = file.path
        self.name += f", {file.description.precision.upper()}, from {file.path}"


def mismatch(name: object, manifest: Manifest, trt: TensorRt, gpu: Gpu) -> str | None:
    """Why this machine cannot run that engine, if it cannot."""
    if (manifest.tensorrt, manifest.gpu) == (trt.name, trt.target(gpu)):
        return None
    return (
        f"{name} was built with {manifest.tensorrt} for {manifest.gpu}, but this machine has "
        f"{trt.name} and {gpu}. Rebuild it here: {manifest.rebuild_command}"
    )


class EngineNetwork:
    can_capture = True
    _runtime: Any = None
    _engine: Any = None
    _context: Any = None

    def __init__(self, gpu: Gpu, trt: TensorRt, file: EngineFile) -> None:
        self._stream, self._trt, self._path = gpu.stream, trt, file.path
        self.name = trt.name
        if file.manifest and (problem := mismatch(file.path, file.manifest, trt, gpu)):
            raise InputError(problem)
        try:
            self._load(gpu, file)
        except BaseException:
            self.close()  # now, while the GPU is current
            raise

    def _load(self, gpu: Gpu, file: EngineFile) -> None:
        trt, api = self._trt, self._trt.api
        trt.take_errors()
        try:
            self._runtime = api.Runtime(trt.logger)
        except TypeError as error:  # how the bindings report a null pointer
            raise DetectorFault(f"{trt.name} cannot start. {trt.take_errors()}") from error
        self._engine = self._runtime.deserialize_cuda_engine(file.plan)
        if self._engine is None:
            command = file.manifest.rebuild_command if file.manifest else "edgefire build MODEL"
            raise InputError(
                f"{trt.name} on {gpu} cannot load {file.path}. {trt.take_errors()} An engine runs "
                f"only where it was built. Build it here from its ONNX file: {command}"
            )
        self._names = self._find_tensors(file)
        self.dtypes = [self._dtype(name) for name in self._names]
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise DetectorFault(f"{file.path} cannot start. {trt.take_errors()}")

    def _find_tensors(self, file: EngineFile) -> list[str]:
        engine, mode = self._engine, self._trt.api.TensorIOMode
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == mode.INPUT]
        outputs = [name for name in names if name not in inputs]
        wanted = (
            [*CLASS_OUTPUTS, *BOX_OUTPUTS] if file.description.layout == "maps" else outputs[:1]
        )
        if len(inputs) != 1 or not outputs or set(outputs) != set(wanted):
            raise InputError(
                f"{file.path} takes {inputs} and gives {outputs}, "
                "but edgefire runs a plain detector, with no NMS in the model."
            )
        return inputs + wanted

    def _dtype(self, name: str) -> np.dtype[Any]:
        kind = self._engine.get_tensor_dtype(name).name
        layout = self._engine.get_tensor_format(name).name
        if kind not in _DTYPES or layout != "LINEAR":
            raise InputError(
                f"In {self._path}, '{name}' is {kind} in the format {layout}, "
                "but edgefire needs FLOAT or HALF in LINEAR."
            )
        return np.dtype(_DTYPES[kind])

    def bind(self, tensors: Sequence[Tensor]) -> None:
        if -1 in tuple(self._engine.get_tensor_shape(self._names[0])):
            self._check(self._context.set_input_shape(self._names[0], tensors[0].shape))
        for name, tensor in zip(self._names, tensors, strict=True):
            if (shape := tuple(self._context.get_tensor_shape(name))) != tensor.shape:
                raise InputError(
                    f"In {self._path}, '{name}' is {list(shape)}, but edgefire needs "
                    f"{list(tensor.shape)}: one picture at a time, with no NMS in the model."
                )
            self._check(self._context.set_tensor_address(name, tensor.address))

    def enqueue(self) -> None:
        self._check(self._context.execute_async_v3(self._stream))

    def _check(self, succeeded: bool) -> None:
        if not succeeded:
            raise DetectorFault(f"The engine failed. {self._trt.take_errors()}")

    def close(self) -> None:
        # Each must go before the one that made it.
        self._context = None
        self._engine = None
        self._runtime = None
