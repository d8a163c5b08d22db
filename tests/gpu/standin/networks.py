"""ONNX Runtime on the CPU, working on the stand-in driver's memory."""

import numpy as np
import onnx

from edgefire.backends.ort import Session, onnxruntime
from edgefire.graph.precision import to_fp32
from tests.gpu.standin import cuda

NETWORK_MS = 10


class Graph:
    """Computes in FP32, and reads and writes tensors in the types that the graph declares."""

    def __init__(self, serialized):
        self.proto = onnx.load_model_from_string(serialized)
        values = [*self.proto.graph.input, *self.proto.graph.output]
        self.names = [value.name for value in values]
        self.dtypes = {
            value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            for value in values
        }
        self._session = Session(to_fp32(self.proto), threads=1)

    def outputs(self, images):
        return self._session.run({self.names[0]: images.astype(np.float32)})

    def enqueue(self, stream, input_shape, addresses, spoil=None):
        driver, addresses = cuda.active, dict(addresses)
        assert driver.contexts, "no context is current"

        def run():
            first, *names = self.names
            outputs = self.outputs(driver.view(addresses[first], input_shape, self.dtypes[first]))
            for name, values in zip(names, outputs, strict=True):
                target = driver.view(addresses[name], values.shape, self.dtypes[name])
                target[:] = spoil(values) if spoil else values
            driver.clock_ms += NETWORK_MS

        driver.enqueue(stream, run)


class CudaSession:
    """What onnxruntime-gpu adds to `InferenceSession`."""

    starts = True

    def __init__(self, model, options, providers):
        ((name, settings),) = providers
        assert name == "CUDAExecutionProvider"
        self._graph, self._stream = Graph(model), int(settings["user_compute_stream"])
        self._real = _real_session(model, options, ["CPUExecutionProvider"])

    def get_providers(self):
        return ["CUDAExecutionProvider"] * self.starts + ["CPUExecutionProvider"]

    def disable_fallback(self):
        self._real.disable_fallback()

    def io_binding(self):
        return _Binding(self._real.io_binding())

    def run_with_iobinding(self, binding):
        assert cuda.active.get(self._stream, "stream").recording is None, "cannot be recorded"
        graph = self._graph
        assert binding.dtypes == graph.dtypes
        shapes = [binding.shapes[name] for name in graph.names]
        assert [out.shape for out in graph.outputs(np.zeros(shapes[0]))] == shapes[1:]
        graph.enqueue(self._stream, shapes[0], binding.addresses)


class _Binding:
    """The real binding checks each call's arguments too."""

    def __init__(self, real):
        self._real, self.addresses, self.shapes, self.dtypes = real, {}, {}, {}

    def _bind(self, method, name, device, ordinal, dtype, shape, address):
        assert (device, ordinal) == ("cuda", 0)
        method(name, "cpu", ordinal, dtype, shape, address)
        self.addresses[name], self.shapes[name] = address, tuple(shape)
        self.dtypes[name] = np.dtype(dtype)

    def bind_input(self, *arguments):
        self._bind(self._real.bind_input, *arguments)

    def bind_output(self, *arguments):
        self._bind(self._real.bind_output, *arguments)


_real_session = onnxruntime.InferenceSession


def add_cuda_provider(monkeypatch):
    def session(model, options, providers, **settings):
        kind = _real_session if providers == ["CPUExecutionProvider"] else CudaSession
        return kind(model, options, providers)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
