"""A CUDA driver backed by host memory, which the real cuda-bindings call through its C interface.

Work on a stream is put off until something waits for it, new memory holds NaN, and each
allocation lies between guards. A misuse gets an error status and is listed in `misuses`.
"""

import _ctypes
import ctypes
import functools
import itertools
import os
import subprocess
import tempfile
import threading
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgefire.backends.cuda.kernels import SOURCES

NO_DEVICE, INVALID_VALUE, CAPTURE_INVALIDATED, ILLEGAL_ADDRESS = 100, 1, 901, 700
PRIMARY_CONTEXT = 0x1000
_GUARD = 4096
_POISON = 0xFF

_functions = {}
active = None  # the Driver that answers


class Refusal(Exception):
    """An error status that a correct program may also get."""

    def __init__(self, status):
        self.status = status


def _api(*types, needs_context=True):
    """Make a method the driver function of that name."""

    def register(method):
        def entry(*arguments):
            driver, name = active, method.__name__
            if driver is None:
                return NO_DEVICE
            driver.calls.append(name)
            try:
                if name in driver.failing:
                    raise Refusal(driver.failing[name])
                assert driver.contexts or not needs_context, "no context is current"
                method(driver, *arguments)
            except Refusal as refusal:
                return refusal.status
            except Exception as error:
                driver.misuses.append(f"{name}: {error!r}")
                return INVALID_VALUE
            return 0

        _functions[method.__name__] = ctypes.CFUNCTYPE(c_int, *types)(entry)
        return method

    return register


def _put(pointer, value, kind=c_void_p):
    kind.from_address(pointer).value = value


@dataclass
class Memory:
    kind: str
    block: np.ndarray
    size: int
    context: int = PRIMARY_CONTEXT


class Stream:
    kind = "stream"

    def __init__(self):
        self.queue, self.done, self.recording = [], 0, None

    def run(self, until=None):
        """Do the work of the first `until` items ever queued, or of all."""
        while self.queue and (until is None or self.done < until):
            self.done += 1
            self.queue.pop(0)()


@dataclass
class Thing:
    kind: str
    value: object = None


P = c_void_p


class Driver:
    def __init__(self, name="Stand-in", sm=87, integrated=False):
        self.name, self.sm, self.integrated = name, sm, integrated
        self.objects, self.calls, self.misuses, self.failing = {}, [], [], {}
        self.retained = self.uploaded_bytes = self.downloaded_bytes = self.clock_ms = 0
        self._handles, self._thread = itertools.count(0x2000, 0x10), threading.local()

    @property
    def contexts(self):
        return self._thread.__dict__.setdefault("contexts", [])

    def check_clean(self):
        assert not self.misuses, self.misuses
        assert not self.objects, f"leaked: {[item.kind for item in self.objects.values()]}"
        assert not self.retained and not self.contexts, "the context was not given back"

    def add(self, item):
        self.objects[handle := next(self._handles)] = item
        return handle

    def get(self, handle, kind):
        assert self.objects[handle].kind == kind, f"not a {kind}"
        return self.objects[handle]

    def remove(self, handle, kind):
        self.get(handle, kind)
        return self.objects.pop(handle)

    def allocate(self, size, kind="device", context=PRIMARY_CONTEXT):
        assert size > 0
        block = np.full(size + 2 * _GUARD, _POISON, np.uint8)
        self.objects[address := block.ctypes.data + _GUARD] = Memory(kind, block, size, context)
        return address

    def free(self, address, kind="device"):
        block = self.remove(address, kind).block
        guards = np.concatenate([block[:_GUARD], block[-_GUARD:]])
        assert (guards == _POISON).all(), "written out of bounds"

    def owner(self, address, size=1):
        for start, item in self.objects.items():
            if isinstance(item, Memory) and start <= address <= start + item.size - size:
                return item
        return None

    def view(self, address, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        assert self.owner(address, size), f"{size} bytes here are not within one allocation"
        return np.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype).reshape(shape)

    def enqueue(self, handle, work):
        stream = self.get(handle, "stream")
        (stream.queue if stream.recording is None else stream.recording).append(work)

    def streams(self):
        return [item for item in self.objects.values() if item.kind == "stream"]

    def _assert_idle(self):
        assert not any(stream.queue for stream in self.streams()), "queued work may still use it"

    @_api(c_uint, needs_context=False)
    def cuInit(self, flags):
        assert flags == 0

    @_api(P, needs_context=False)
    def cuDriverGetVersion(self, version):
        _put(version, 12060, c_int)

    @_api(P, c_int, needs_context=False)
    def cuDeviceGet(self, device, ordinal):
        _put(device, ordinal, c_int)

    @_api(P, c_int, c_int, needs_context=False)
    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, self.name.encode() + b"\0", len(self.name) + 1)

    @_api(P, c_int, c_int, needs_context=False)
    def cuDeviceGetAttribute(self, value, attribute, device):
        _put(value, {75: self.sm // 10, 76: self.sm % 10, 18: self.integrated}[attribute], c_int)

    @_api(P, c_int, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, context, device):
        self.retained += 1
        _put(context, PRIMARY_CONTEXT)

    @_api(c_int, needs_context=False)
    def cuDevicePrimaryCtxRelease(self, device):
        assert self.retained > 0
        self.retained -= 1

    @_api(P, needs_context=False)
    def cuCtxPushCurrent(self, context):
        assert context == PRIMARY_CONTEXT and self.retained
        self.contexts.append(context)

    @_api(P)
    def cuCtxPopCurrent(self, context):
        _put(context, self.contexts.pop())

    @_api()
    def cuCtxSynchronize(self):
        for stream in self.streams():
            assert stream.recording is None
            stream.run()

    @_api(P, c_size_t)
    def cuMemAlloc(self, address, size):
        assert all(stream.recording is None for stream in self.streams())
        _put(address, self.allocate(size))

    @_api(P, c_size_t, c_uint)
    def cuMemHostAlloc(self, address, size, flags):
        _put(address, self.allocate(size, "mapped" if flags & 2 else "pinned"))

    @_api(P, P, c_uint)
    def cuMemHostGetDevicePointer(self, mapped, address, flags):
        self.get(address, "mapped")
        _put(mapped, address)

    @_api(P)
    def cuMemFree(self, address):
        self.cuCtxSynchronize()  # as the real one does
        self.free(address)

    @_api(P)
    def cuMemFreeHost(self, address):
        self._assert_idle()
        self.free(address, "mapped")

    @_api(P, P)
    def cuMemGetInfo(self, free, total):
        used = sum(item.size for item in self.objects.values() if isinstance(item, Memory))
        _put(free, (8 << 30) - used, c_size_t)
        _put(total, 8 << 30, c_size_t)

    @_api(P, c_int, P)
    def cuPointerGetAttribute(self, value, attribute, address):
        if (memory := self.owner(address or 0)) is None:
            raise Refusal(INVALID_VALUE)
        _put(value, *{1: (memory.context, c_void_p), 9: (0, c_int)}[attribute])

    @_api(P, P, c_size_t, P)
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert self.owner(target, size).kind == "device"
        if not self.owner(source, size):  # pageable memory is read at once
            assert not self.owner(source) and self.get(stream, "stream").recording is None
            source = ctypes.string_at(source, size)

        def copy():
            self.uploaded_bytes += size
            ctypes.memmove(self.view(target, size, np.uint8).ctypes.data, source, size)

        self.enqueue(stream, copy)

    @_api(P, P, c_size_t, P)
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        assert self.owner(source, size).kind == "device"
        self.downloaded_bytes += size
        self.enqueue(stream, lambda: ctypes.memmove(target, source, size))

    @_api(P, c_uint)
    def cuStreamCreate(self, stream, flags):
        _put(stream, self.add(Stream()))

    @_api(P)
    def cuStreamDestroy(self, handle):
        stream = self.remove(handle, "stream")
        assert not stream.queue and stream.recording is None

    @_api(P, P, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        other, position, _ = self.get(event, "event").value
        self.enqueue(stream, lambda: other.run(position))

    @_api(P, c_uint)
    def cuEventCreate(self, event, flags):
        _put(event, self.add(Thing("event")))

    @_api(P)
    def cuEventDestroy(self, event):
        self.remove(event, "event")

    @_api(P, P)
    def cuEventRecord(self, event, handle):
        stream, times = self.get(handle, "stream"), []
        assert stream.recording is None
        stream.queue.append(lambda: times.append(self.clock_ms))
        self.get(event, "event").value = (stream, stream.done + len(stream.queue), times)

    @_api(P)
    def cuEventSynchronize(self, event):
        stream, position, _ = self.get(event, "event").value
        stream.run(position)

    @_api(P, P, P)
    def cuEventElapsedTime(self, elapsed, *events):
        (start,), (end,) = (self.get(event, "event").value[2] for event in events)
        _put(elapsed, end - start, c_float)

    @_api(P, P)
    def cuModuleLoadData(self, module, image):
        assert ctypes.string_at(image, 4) == b"\x7fELF" or b".version" in ctypes.string_at(image)
        _put(module, self.add(Thing("module")))

    @_api(P)
    def cuModuleUnload(self, module):
        self._assert_idle()
        self.remove(module, "module")

    @_api(P, P, c_char_p)
    def cuModuleGetFunction(self, function, module, name):
        self.get(module, "module")
        _put(function, ctypes.cast(getattr(emulator(), name.decode()), c_void_p).value)

    @_api(P, *[c_uint] * 7, P, ctypes.POINTER(ctypes.POINTER(c_void_p)), P)
    def cuLaunchKernel(
        self, kernel, blocks, gy, gz, threads, by, bz, shared, stream, values, extra
    ):
        assert (gy, gz, by, bz, shared, extra) == (1, 1, 1, 1, 0, None) and 0 < threads <= 1024
        job = values[0][0]

        def run():
            assert self.owner(job, c_int.in_dll(emulator(), "job_bytes").value)
            assert emulator().launch(kernel, blocks, threads, job), "threads missed a barrier"
            self.clock_ms += 1

        self.enqueue(stream, run)

    @_api(P, c_int)
    def cuStreamBeginCapture(self, handle, mode):
        stream = self.get(handle, "stream")
        assert stream.recording is None
        stream.recording = []

    @_api(P, P)
    def cuStreamEndCapture(self, handle, graph):
        stream = self.get(handle, "stream")
        work, stream.recording = stream.recording, None
        if None in work:  # which marks a call that cannot be recorded
            raise Refusal(CAPTURE_INVALIDATED)
        _put(graph, self.add(Thing("graph", work)))

    @_api(P)
    def cuGraphDestroy(self, graph):
        self.remove(graph, "graph")

    @_api(P, P, ctypes.c_ulonglong)
    def cuGraphInstantiateWithFlags(self, runnable, graph, flags):
        _put(runnable, self.add(Thing("runnable graph", self.get(graph, "graph").value)))

    @_api(P)
    def cuGraphExecDestroy(self, runnable):
        self.remove(runnable, "runnable graph")

    @_api(P, P)
    def cuGraphLaunch(self, runnable, stream):
        for work in self.get(runnable, "runnable graph").value:
            self.enqueue(stream, work)


def _compile(folder, source, name, *flags):
    library = Path(folder) / name
    command = ["g++" if source.endswith("cpp") else "gcc", "-shared", "-fPIC", *flags]
    subprocess.run([*command, Path(__file__).with_name(source), "-o", library], check=True)
    return ctypes.CDLL(str(library))


@functools.cache
def emulator():
    with tempfile.TemporaryDirectory() as folder:
        flags = ("-std=c++17", "-O2", "-ffp-contract=off", "-fno-gnu-unique", f"-I{SOURCES}")
        library = _compile(folder, "emulator.cpp", "emulator.so", *flags)
    library.launch.argtypes, library.launch.restype = (P, c_uint, c_uint, P), ctypes.c_bool
    return library


@functools.cache
def link():
    """Point cuda-bindings at the functions above, for the rest of this process."""
    from cuda.bindings import driver

    @ctypes.CFUNCTYPE(c_void_p, c_char_p)
    def resolve(name):
        return ctypes.cast(_functions.get(name.decode()), c_void_p).value

    with tempfile.TemporaryDirectory() as folder:
        loader = _compile(folder, "loader.c", "libcuda.so.1", "-Wl,-soname,libcuda.so.1")
        c_void_p.in_dll(loader, "resolve").value = ctypes.cast(resolve, c_void_p).value
        driver.cuInit(0)
    # Unloaded again, so that torch and the other tests do not mistake it for a driver.
    while True:
        try:
            handle = _ctypes.dlopen("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY)
        except OSError:
            return
        _ctypes.dlclose(handle)
        _ctypes.dlclose(handle)
