"""Bringing a frame to where the kernels can read it.

This is the first step of `pipeline`. A frame in host memory is copied, and one that is already on
the GPU stays where it is.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from edgefire.backends.cuda.driver import Gpu
from edgefire.errors import InputError
from edgefire.runtime.frame import Frame, as_frame
from edgefire.runtime.gpu_frame import GpuFrame, Picture

_BAND_BYTES = 1 << 20  # one band crosses the bus while the next is copied


@dataclass(frozen=True)
class Resident:
    """Pixels on the GPU. `layout` gives their size and format, and `steps` their strides."""

    layout: Frame
    address: int
    steps: tuple[int, ...]


class Uploader:
    """Owns the buffers that frames pass through, and grows them to the largest frame."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._owner, self._capacity = gpu, ExitStack(), 0

    def __call__(self, picture: Picture) -> Resident:
        if isinstance(picture, GpuFrame):
            return self._borrow(picture)
        if hasattr(picture, "__cuda_array_interface__"):
            return self._borrow(GpuFrame(picture))
        return self._send(as_frame(picture))

    def close(self) -> None:
        self._capacity = 0
        self._owner.close()

    def _send(self, frame: Frame) -> Resident:
        gpu, pixels = self._gpu, frame.pixels
        if pixels.nbytes > self._capacity:
            gpu.synchronize()
            self.close()
            self._pinned = gpu.pin(self._owner, pixels.nbytes)
            self._address = self._pinned.device_address
            if not gpu.integrated:
                self._address = gpu.allocate(self._owner, pixels.nbytes)
            self._capacity = pixels.nbytes
        staged = self._pinned.bytes[: pixels.nbytes].reshape(pixels.shape)
        row_bytes = pixels[0].nbytes
        rows = len(pixels) if gpu.integrated else -(-_BAND_BYTES // row_bytes)
        for top in range(0, len(pixels), rows):
            band, offset = staged[top : top + rows], top * row_bytes
            np.copyto(band, pixels[top : top + rows])
            if not gpu.integrated:
                gpu.upload(self._address + offset, self._pinned.address + offset, band.nbytes)
        return Resident(frame, self._address, staged.strides)

    def _borrow(self, frame: GpuFrame) -> Resident:
        interface = getattr(frame.pixels, "__cuda_array_interface__", None)
        if interface is None:
            raise InputError(f"A GpuFrame needs a CUDA array, not a {type(frame.pixels).__name__}.")
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        if dtype != np.uint8 or len(shape) not in (2, 3) or interface.get("mask") is not None:
            raise InputError(
                "A frame on the GPU must be uint8 of shape (H, W) or (H, W, channels), with no "
                f"mask, but this is {dtype} of shape {shape}."
            )
        # One row, repeated, lets `Frame` judge the shape.
        row = np.empty(shape[1:], np.uint8)
        outline = np.broadcast_to(row, shape)
        layout = (
            as_frame(outline)
            if frame.format is None
            else Frame(outline, frame.format, frame.matrix, frame.full_range)
        )
        address = int(interface["data"][0])
        self._gpu.check_reachable(address)
        # torch, and PyCUDA by default, name no stream although their work may be under way.
        self._gpu.wait_for(interface.get("stream"))
        return Resident(
            layout, address, tuple(interface.get("strides") or (row.size, *row.strides))
        )
