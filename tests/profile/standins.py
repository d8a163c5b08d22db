"""A detector, a camera and a power supply whose behaviour is known beforehand."""

import logging
import mmap
import os
import signal
import struct
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from edgefire.errors import DetectorFault
from edgefire.runtime.frame import Frame
from edgefire.runtime.options import Options

MB = 1 << 20
FRAME = Frame(np.zeros((36, 64, 3), np.uint8))


def wait_until(moment):
    """A sleep alone overshoots."""
    time.sleep(max(0, moment - time.perf_counter() - 0.001))
    while time.perf_counter() < moment:
        pass


def allocate(megabytes):
    block = mmap.mmap(-1, int(megabytes * MB))
    np.frombuffer(block, np.uint8)[:] = 1
    return block


@dataclass
class StandIn:
    stages_ms: dict = field(default_factory=lambda: {"preprocess": 2, "network": 8})
    load_s: float = 0
    hold_mb: float = 0
    spike_mb: float = 0  # on top, and only while it loads
    leak_mb: float = 0  # with each frame
    at_frame: int = -1
    event: str = ""  # at that frame: stall, fault, bug, crash or warn
    stall_s: float = 0.5
    busy_file: Path | None = None  # where it tells a `Supply` how long it has worked
    device: str = "cpu"

    backend, engine = "a stand-in", None
    class_names = ("fire", "smoke")
    options = Options(0.25, 0.7, 640)

    def __post_init__(self):
        loaded = time.perf_counter() + self.load_s
        self._held = [allocate(self.hold_mb)] if self.hold_mb else []
        if self.spike_mb:
            allocate(self.spike_mb).close()
        self._frames, self._busy_s = 0, 0.0
        self._busy = self.busy_file and os.open(self.busy_file, os.O_WRONLY)
        wait_until(loaded)

    def timed(self, frame):
        began = start = due = time.perf_counter()
        self._tell(began)
        if self._frames == self.at_frame:
            due += self._happen()
        self._frames += 1
        if self.leak_mb:
            self._held.append(allocate(self.leak_mb))
        took_ms = {}
        for stage, ms in self.stages_ms.items():
            due += ms / 1000
            wait_until(due)
            now = time.perf_counter()
            took_ms[stage], start = (now - start) * 1000, now
        self._busy_s += start - began
        self._tell(0)
        return [None] * 2, took_ms

    def close(self):
        pass

    def _tell(self, working_since):
        if self._busy:
            os.pwrite(self._busy, struct.pack("dd", self._busy_s, working_since), 0)

    def _happen(self):
        if self.event == "fault":
            raise DetectorFault("The network gave NaN.")
        if self.event == "bug":
            raise KeyError("boxes")
        if self.event == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.event == "warn":
            logging.getLogger("edgefire.runtime").warning("Launching %s.", "plainly")
        return self.stall_s if self.event == "stall" else 0


def stand_in(name="stand-in", **behaviour):
    from edgefire.measure.profiling.worker import Subject

    return Subject(name, partial(StandIn, **behaviour))


def steady_feed(**behaviour):
    from edgefire.flight.sources.camera import CameraFeed

    return CameraFeed("0", lambda spec: SteadyCamera(**behaviour), timing=True)


class SteadyCamera:
    """A frame every `1 / fps` seconds, each of which takes `decode_ms` of CPU time."""

    coding = None

    def __init__(self, fps=50, decode_ms=0, frames=10**6):
        self.fps, self._decode_ms, self._frames = fps, decode_ms, frames
        self._start, self._count = time.perf_counter(), 0

    def read(self):
        self._count += 1
        time.sleep(max(0, self._start + self._count / self.fps - time.perf_counter()))
        decoded = time.thread_time() + self._decode_ms / 1000
        while time.thread_time() < decoded:
            pass
        return FRAME if self._count <= self._frames else None

    def close(self):
        pass


class Supply:
    """Draws `idle_w`, and `extra_w` more while a stand-in works. `show` writes it to a tree."""

    def __init__(self, busy_file, idle_w, extra_w, show):
        busy_file.write_bytes(struct.pack("dd", 0, 0))
        self._file, self._idle_w, self._extra_w, self._show = busy_file, idle_w, extra_w, show
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()

    def _run(self):
        """`show` gets the joules so far, and the mean watts of the last 0.2 s."""
        start, times, joules = time.perf_counter(), [-1.0], [-self._idle_w]
        while not self._stop.wait(0.004):
            done_s, since = struct.unpack("dd", self._file.read_bytes())
            now = time.perf_counter()
            busy_s = done_s + (now - since if since else 0)
            times.append(now - start)
            joules.append(max(joules[-1], self._idle_w * times[-1] + self._extra_w * busy_s))
            earlier = np.interp(times[-1] - 0.2, times[-200:], joules[-200:])
            self._show(joules[-1], (joules[-1] - earlier) / 0.2)
