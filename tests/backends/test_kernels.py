"""The real NVRTC, which needs no GPU."""

import ctypes

import pytest

from edgefire.backends.cuda import NoGpu, job, kernels
from edgefire.cache import cache_folder
from edgefire.runtime.defaults import MAX_DETECTIONS
from tests.gpu.standin import cuda
from tests.gpu.tools import need_module


@pytest.fixture(autouse=True)
def bindings():
    need_module("cuda.bindings")


@pytest.mark.parametrize("sm", [87, 90, 110])
def test_the_kernels_compile(sm):
    image = kernels.kernel_image(sm)
    assert image.startswith(b"\x7fELF") and f"sm_{sm}".encode() in image
    assert all(f".text.{name}".encode() in image for name in kernels.NAMES)


def test_a_gpu_newer_than_nvrtc_gets_ptx_and_an_older_one_a_message():
    assert b".entry ef_suppress" in kernels.kernel_image(990)
    with pytest.raises(NoGpu, match="sm_30"):
        kernels.kernel_image(30)


def test_a_compiler_error_comes_with_its_log():
    with pytest.raises(NoGpu, match="nonsense"):
        kernels._compile(87, b"nonsense x;", b"")


def test_the_cache_is_used_unless_it_is_damaged_or_unwritable(monkeypatch):
    compiled = []
    monkeypatch.setattr(kernels, "_compile", lambda sm, *_: compiled.append(sm) or b"image")
    assert kernels.kernel_image(87) == kernels.kernel_image(87) == b"image" and compiled == [87]
    (path,) = cache_folder("kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert kernels.kernel_image(87) == b"image" and compiled == [87, 87]
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert kernels.kernel_image(87) == b"image"


def test_the_structures_have_one_size_in_python_and_in_cuda():
    result = ctypes.sizeof(job.ResultHead) + MAX_DETECTIONS * job.DETECTION.itemsize
    for name, size in (("job_bytes", ctypes.sizeof(job.Job)), ("result_bytes", result)):
        assert ctypes.c_int.in_dll(cuda.emulator(), name).value == size
