"""`edgefire.GpuFrame`, under the name that 0.2.0's manual gave it."""

from edgefire.runtime.gpu_frame import GpuFrame

__all__ = ["GpuFrame"]
