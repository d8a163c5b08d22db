"""Stand-ins for the CUDA driver, TensorRT and ONNX Runtime's CUDA provider."""

import functools
import sys
import types

from edgefire.backends import cuda as cuda_backend
from edgefire.backends.cuda import kernels
from tests.gpu.standin import cuda, tensorrt

_compile_once = functools.cache(kernels._compile)


def plug_in(monkeypatch, **settings):
    """Give this process a GPU and TensorRT, until `monkeypatch` is undone."""
    cuda.link()
    driver = cuda.Driver(**settings)
    monkeypatch.setattr(cuda, "active", driver)
    monkeypatch.setattr(cuda_backend, "require_driver", lambda: None)
    monkeypatch.setattr(kernels, "_compile", _compile_once)
    monkeypatch.setattr(tensorrt, "_builds", [])
    install_tensorrt(monkeypatch, "10.3.0")
    return driver


def install_tensorrt(monkeypatch, version):
    """With None there is no TensorRT of either kind."""
    monkeypatch.setattr(tensorrt, "__version__", version)
    module = types.ModuleType("tensorrt")
    vars(module).update(vars(tensorrt))
    monkeypatch.setitem(sys.modules, "tensorrt", module if version else None)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
