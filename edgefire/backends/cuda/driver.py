"""The CUDA driver, through cuda-bindings: one GPU's primary context and one stream in it.

The rest of the GPU's code reaches the driver only through `Gpu`, which turns its error codes into
exceptions.
"""

from __future__ import annotations

import ctypes
import importlib
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefire.backends import cuda
from edgefire.backends.cuda import NoGpu
from edgefire.errors import DetectorFault, InputError

INSTALL = "Install with jetson/install.sh on a Jetson, and elsewhere with: pip install '.[gpu]'"

_log = logging.getLogger(__name__)


class CudaError(DetectorFault):
    """A call to the driver failed."""


def import_bindings(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise NoGpu(f"cuda-bindings cannot be imported ({error}). {INSTALL}") from error


@dataclass(frozen=True)
class Pinned:
    """Page-locked host memory, which kernels can also reach at `device_address`."""

    bytes: NDArray[np.uint8]
    address: int
    device_address: int


class Gpu:
    """The first visible GPU. Use it only within `current()`, from one thread at a time.

    What a method makes for an `owner` is freed when that stack closes.
    """

    def __init__(self) -> None:
        cuda.require_driver()
        self._cu = import_bindings("driver")
        try:
            with ExitStack() as owner:
                self._open(owner)
                self._owner = owner.pop_all()
        except (CudaError, RuntimeError) as error:  # the latter if the driver lacks a function
            raise NoGpu(
                f"The NVIDIA driver offers no usable GPU. {error} Check nvidia-smi and "
                "CUDA_VISIBLE_DEVICES, and on a Jetson that this user is in the group video."
            ) from error

    def _open(self, owner: ExitStack) -> None:
        cu = self._cu
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", 0)
        self.name: str = self._call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        major, minor, integrated = (
            self._call(
                "cuDeviceGetAttribute",
                getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"),
                device,
            )
            for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "INTEGRATED")
        )
        self.sm: int = major * 10 + minor
        self.integrated = bool(integrated)
        version = self._call("cuDriverGetVersion")
        self.cuda_version: tuple[int, int] = (version // 1000, version % 1000 // 10)
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        owner.callback(self._release, "cuDevicePrimaryCtxRelease", device)
        with self.current():
            flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value
            self._stream = self._make(owner, "cuStreamCreate", "cuStreamDestroy", flags)
            self.stream = int(self._stream)
            # Spinning while the GPU works wakes soonest, but costs a Jetson a core and its power.
            flags = cu.CUevent_flags.CU_EVENT_DISABLE_TIMING.value
            flags |= cu.CUevent_flags.CU_EVENT_BLOCKING_SYNC.value if integrated else 0
            self._marker = self.event(owner, flags)

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.sm})"

    def close(self) -> None:
        self._owner.close()

    def _call(self, name: str, *arguments: object) -> Any:
        status, *values = getattr(self._cu, name)(*arguments)
        if status != self._cu.CUresult.CUDA_SUCCESS:
            raise CudaError(f"{name} failed with {status.name}.")
        return values[0] if values else None

    def _release(self, name: str, handle: object) -> None:
        """After a fault every call fails, and that must not hide the fault or stop the rest."""
        try:
            self._call(name, handle)
        except CudaError as error:
            _log.warning("While closing the GPU: %s", error)

    def _make(self, owner: ExitStack, create: str, destroy: str, *arguments: object) -> Any:
        handle = self._call(create, *arguments)
        self.on_close(owner, lambda: self._release(destroy, handle))
        return handle

    def on_close(self, owner: ExitStack, release: Callable[[], None]) -> None:
        """Have `owner` call `release` with this GPU current, whichever thread closes it."""

        def in_context() -> None:
            try:
                with self.current():
                    release()
            except CudaError as error:
                _log.warning("While closing the GPU: %s", error)

        owner.callback(in_context)

    @contextmanager
    def current(self) -> Iterator[None]:
        """The caller's own context, if there is one, is back afterwards."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def allocate(self, owner: ExitStack, size: int) -> int:
        return int(self._make(owner, "cuMemAlloc", "cuMemFree", size))

    def pin(self, owner: ExitStack, size: int) -> Pinned:
        mapped = self._cu.CU_MEMHOSTALLOC_DEVICEMAP
        address = int(self._make(owner, "cuMemHostAlloc", "cuMemFreeHost", size, mapped))
        view = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
        return Pinned(view, address, int(self._call("cuMemHostGetDevicePointer", address, 0)))

    def free_bytes(self) -> int:
        return int(self._call("cuMemGetInfo"))

    def upload(self, target: int, source: int, size: int) -> None:
        self._call("cuMemcpyHtoDAsync", target, source, size, self._stream)

    def download(self, target: int, source: int, size: int) -> None:
        self._call("cuMemcpyDtoHAsync", target, source, size, self._stream)

    def load_kernels(self, owner: ExitStack, image: bytes, *names: str) -> list[Any]:
        module = self._make(owner, "cuModuleLoadData", "cuModuleUnload", image)
        return [self._call("cuModuleGetFunction", module, name.encode()) for name in names]

    def launch(self, kernel: object, blocks: int, threads: int, address: int) -> None:
        """Queue a kernel whose one parameter is a pointer."""
        parameters = ((address,), (ctypes.c_void_p,))
        grid = (blocks, 1, 1, threads, 1, 1)
        self._call("cuLaunchKernel", kernel, *grid, 0, self._stream, parameters, 0)

    def capture(self, owner: ExitStack, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` puts on the stream, and return a function that queues it all."""
        mode = self._cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        with ExitStack() as recording:
            self._call("cuStreamBeginCapture", self._stream, mode)
            try:
                enqueue()
            finally:
                graph = self._make(recording, "cuStreamEndCapture", "cuGraphDestroy", self._stream)
            runnable = self._make(owner, "cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)
        return lambda: self._call("cuGraphLaunch", runnable, self._stream)

    def event(self, owner: ExitStack, flags: int = 0) -> Any:
        return self._make(owner, "cuEventCreate", "cuEventDestroy", flags)

    def record(self, event: object) -> None:
        self._call("cuEventRecord", event, self._stream)

    def elapsed_ms(self, start: object, end: object) -> float:
        return float(self._call("cuEventElapsedTime", start, end))

    def synchronize(self) -> None:
        self.record(self._marker)
        self._call("cuEventSynchronize", self._marker)

    def wait_for(self, stream: int | None) -> None:
        """Let later work follow all that is queued on `stream`, or with None on every stream."""
        if stream is None:
            self._call("cuCtxSynchronize")
        else:
            self._call("cuEventRecord", self._marker, self._cu.CUstream(stream))
            self._call("cuStreamWaitEvent", self._stream, self._marker, 0)

    def check_reachable(self, address: int) -> None:
        """Refuse a pointer that a kernel would crash on."""
        names = self._cu.CUpointer_attribute
        try:
            context, ordinal = (
                int(self._call("cuPointerGetAttribute", name, address))
                for name in (
                    names.CU_POINTER_ATTRIBUTE_CONTEXT,
                    names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                )
            )
        except CudaError as error:
            raise InputError(f"The frame's address is not in a GPU's memory: {error}") from error
        # Memory from a pool belongs to no context.
        if ordinal != 0 or context not in (0, int(self._context)):
            raise InputError(
                "The frame is not in the first GPU's primary context. Choose the GPU with "
                "CUDA_VISIBLE_DEVICES, and with PyCUDA import autoprimaryctx, not autoinit."
            )
