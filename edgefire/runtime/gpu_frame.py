"""Frames whose pixels are already on an NVIDIA GPU, where the CUDA back ends read them in place.

These are only descriptions, so importing them loads none of NVIDIA's libraries.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from edgefire.runtime.frame import Frame, PixelFormat, YuvMatrix


class CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class GpuFrame:
    """A `Frame` whose pixels are a PyCUDA, CuPy or torch array on the GPU, with any strides.

    A bare array is read as OpenCV would mean it, so only other formats need this.
    """

    pixels: CudaArray
    format: PixelFormat | None = None
    matrix: YuvMatrix = "bt601"
    full_range: bool = False


Picture = Frame | NDArray[Any] | GpuFrame | CudaArray
