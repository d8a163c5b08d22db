"""Fixtures for every test that needs a GPU. This folder holds the stand-ins and their tests."""

import gc

import pytest

from tests.gpu import models
from tests.gpu.tools import has_real_gpu, need_module


@pytest.fixture
def driver(monkeypatch):
    """The stand-in GPU with TensorRT 10.3. The test fails on any misuse or leak."""
    if has_real_gpu():
        pytest.skip("the stand-in driver cannot share a process with a real one")
    need_module("cuda.bindings")
    from tests.gpu import standin

    plugged = standin.plug_in(monkeypatch)
    yield plugged
    if plugged.objects:
        gc.collect()
    plugged.check_clean()


@pytest.fixture
def one_torch_thread():
    """Its threads spin, which on a busy machine costs far more than they save."""
    need_module("torch")
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def any_gpu(request):
    """The real GPU, as None, if there is one, and otherwise the stand-in."""
    return None if has_real_gpu() else request.getfixturevalue("driver")


@pytest.fixture
def model(tmp_path):
    return models.write_model(tmp_path / "colours.onnx")
