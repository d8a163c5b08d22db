"""Frames that are already on the GPU, as PyCUDA, CuPy and torch hand them over."""

import types

import numpy as np
import pytest

from edgefire import Detector, Frame, GpuFrame, InputError
from edgefire.deploy.build import build_engine
from tests.gpu.models import assert_same_boxes, picture
from tests.gpu.standin import cuda


@pytest.fixture
def detector(driver, model):
    with Detector(build_engine(model, verify=False).path) as opened:
        yield opened


@pytest.fixture
def on_gpu(driver):
    """Make an array whose pixels arrive only when its stream, which is not ours, has run."""
    stream, addresses = driver.add(cuda.Stream()), []

    def make(pixels, names_stream=True, context=cuda.PRIMARY_CONTEXT, **changes):
        addresses.append(address := driver.allocate(pixels.nbytes, context=context))
        view = driver.view(address, pixels.shape, pixels.dtype)
        driver.enqueue(stream, lambda: np.copyto(view, pixels))
        interface = {"version": 3, "shape": pixels.shape, "typestr": pixels.dtype.str}
        interface |= {"data": (address, False), "stream": stream if names_stream else None}
        return types.SimpleNamespace(__cuda_array_interface__=interface | changes)

    yield make
    driver.remove(stream, "stream")
    for address in addresses:
        driver.free(address)


@pytest.mark.parametrize("names_stream", [True, False])
def test_it_is_read_in_place_after_the_work_on_its_stream(detector, on_gpu, driver, names_stream):
    wanted = detector(picture())
    driver.uploaded_bytes = 0
    assert_same_boxes(detector(on_gpu(picture(), names_stream)), wanted, 0, 0)
    assert driver.uploaded_bytes < 512
    assert ("cuCtxSynchronize" in driver.calls) != names_stream


def test_strides_and_formats_are_honoured(detector, on_gpu):
    pixels = picture()
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)[::-1])
    permuted = on_gpu(planes, shape=pixels.shape, strides=planes.transpose(1, 2, 0).strides)
    assert_same_boxes(detector(GpuFrame(permuted, "rgb")), detector(pixels), 0, 0)
    nv12 = np.concatenate([pixels[..., 0], np.tile(np.uint8([90, 240]), (135, 240))])
    wanted = detector(Frame(nv12, "nv12", "bt709"))
    assert_same_boxes(detector(GpuFrame(on_gpu(nv12), "nv12", "bt709")), wanted, 0, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"context": 0x7000}, "autoprimaryctx"),
        ({"data": (64, False)}, "not in a GPU's memory"),
        ({"typestr": "<f4"}, "float32"),
        ({"shape": (3, 270, 480)}, r"\(3, 270, 480\)"),
        ({"shape": (0, 480, 3)}, "non-empty"),
    ],
)
def test_an_array_that_cannot_be_read_is_refused(detector, on_gpu, changes, message):
    with pytest.raises(InputError, match=message):
        detector(on_gpu(picture(), **changes))


def test_gpu_frame_is_still_where_the_manual_of_0_2_0_put_it():
    from edgefire.gpu import frames

    assert frames.GpuFrame is GpuFrame
