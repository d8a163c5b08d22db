"""A detector in a process of its own, so that its memory and its start-up are its alone."""

from __future__ import annotations

import itertools
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from edgefire.errors import DetectorFault, EdgefireError
from edgefire.measure.profiling import feeds
from edgefire.measure.profiling.timing import Timings, time_frames
from edgefire.runtime.frame import Frame

if TYPE_CHECKING:
    from edgefire.detector import Detector
    from edgefire.measure.profiling.flown import Flown

START_PATIENCE_S = 600.0
FRAME_PATIENCE_S = 60.0
_CHUNK_BYTES = 1 << 16  # whole frames would pass through buffers that count as the detector's


@dataclass(frozen=True)
class Subject:
    """`open` must survive pickling, and take `conf` and `iou` if accuracy is wanted."""

    name: str
    open: Callable[..., Detector | Flown]
    path: Path | None = None


@dataclass(frozen=True)
class Started:
    device: str
    backend: str
    engine: Path | None
    class_names: tuple[str, ...]
    input_hw: tuple[int, int]
    entered_s: float  # when Python had started and imported edgefire
    load_s: float
    first_frame_s: float


@dataclass(frozen=True)
class Order:
    """One turn: paced at `fps`, or from the camera, or else flat out."""

    seconds: float
    warmup_s: float
    fps: float | None = None
    open_camera: Callable[[], feeds.Camera] | None = None


@dataclass(frozen=True)
class Mark:
    """The state of the detector's process at one moment."""

    time_s: float
    cpu_s: float
    rss_bytes: int


@dataclass
class Turn:
    """The marks span the measured part, after the warm-up."""

    timings: Timings = field(default_factory=Timings)
    marks: list[Mark] = field(default_factory=list)

    @property
    def window(self) -> tuple[float, float]:
        return self.marks[0].time_s, self.marks[-1].time_s


class Worker:
    """The conductor's end. Whatever goes wrong at the other end is raised here."""

    def __init__(self, subject: Subject, frames: Sequence[Frame]) -> None:
        self._name = subject.name
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, subject), daemon=True)
        self.launched_s = time.perf_counter()
        self._process.start()
        far_end.close()
        self.pid = self._process.pid or 0
        # A flight holds one frame too. The rest are ours, and are not charged to the detector.
        sizes = [frame.pixels.nbytes for frame in frames]
        self.spare_bytes = sum(sizes) - max(sizes)
        try:
            with suppress(ConnectionError):  # it died, which `_receive` explains
                _send_frames(self._pipe, frames)
            self.started: Started = self._receive(START_PATIENCE_S)
        except BaseException:
            self.close()
            raise

    def take_turn(self, order: Order, at_start: Callable[[], None] = lambda: None) -> Turn:
        """`at_start` is called when the warm-up is over."""
        with suppress(ConnectionError):
            self._pipe.send(order)
        turn = Turn()
        while message := self._receive(order.warmup_s + FRAME_PATIENCE_S):
            if not turn.marks:
                at_start()
            turn.timings.extend(message[0])
            turn.marks.append(message[1])
        return turn

    def close(self) -> None:
        self._pipe.close()
        self._process.join(2)
        self._process.kill()
        self._process.join()

    def _receive(self, patience_s: float) -> Any:
        while self._pipe.poll(patience_s):
            try:
                message = self._pipe.recv()
            except (EOFError, ConnectionError):
                self._process.join(2)
                code = self._process.exitcode
                how = signal.strsignal(-code) if code and code < 0 else f"exit code {code}"
                raise DetectorFault(f"{self._name}: the detector's process died ({how}).") from None
            if isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).handle(message)
            elif isinstance(message, EdgefireError) and self._name not in str(message):
                raise type(message)(f"{self._name}: {message}")
            elif isinstance(message, Exception):
                raise message
            else:
                return message
        raise DetectorFault(f"{self._name} gave no result for {patience_s:.0f} s.")


def _send_frames(pipe: Connection, frames: Sequence[Frame]) -> None:
    pipe.send([vars(frame) | {"pixels": frame.pixels.shape} for frame in frames])
    for frame in frames:
        flat = frame.pixels.ravel()
        for offset in range(0, flat.size, _CHUNK_BYTES):
            pipe.send_bytes(flat[offset : offset + _CHUNK_BYTES].data)


def _receive_frames(pipe: Connection) -> Iterator[Frame]:
    for fields in pipe.recv():
        pixels = np.empty(fields.pop("pixels"), np.uint8)
        for offset in range(0, pixels.size, _CHUNK_BYTES):
            pipe.recv_bytes_into(pixels.ravel().data, offset)
        yield Frame(pixels, **fields)


class _Outbox:
    """The way back, which the camera's thread shares for its log."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def put_nowait(self, message: object) -> None:
        with self._lock:
            self._pipe.send(message)


def _serve(pipe: Connection, subject: Subject) -> None:
    entered_s = time.perf_counter()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the conductor ends us
    os.dup2(2, 1)  # stdout may be carrying JSON
    outbox, log = _Outbox(pipe), logging.getLogger("edgefire")
    log.handlers, log.propagate = [QueueHandler(outbox)], False  # type: ignore[arg-type]
    log.setLevel(logging.INFO)
    with suppress(EOFError, ConnectionError):  # the conductor has finished
        try:
            _work(pipe, outbox.put_nowait, subject, entered_s)
        except (EdgefireError, ModuleNotFoundError) as error:
            outbox.put_nowait(error)
        except Exception as error:
            outbox.put_nowait(DetectorFault(f"The detector failed: {error!r}"))


def _work(
    pipe: Connection, send: Callable[[Any], None], subject: Subject, entered_s: float
) -> None:
    frames, process = list(_receive_frames(pipe)), psutil.Process()
    endless, opening = itertools.cycle(frames), time.perf_counter()

    def mark() -> Mark:
        return Mark(time.perf_counter(), time.process_time(), process.memory_info().rss)

    with closing(subject.open()) as detector:
        opened = time.perf_counter()
        detector.timed(frames[0])
        times = entered_s, opened - opening, time.perf_counter() - opened
        input_hw = detector.options.input_hw((frames[0].height, frames[0].width))
        running = detector.device, detector.backend, detector.engine
        send(Started(*running, detector.class_names, input_hw, *times))
        while order := pipe.recv():
            with ExitStack() as stack:
                feed: Callable[[float], Iterator[feeds.Offer]]
                if order.open_camera:
                    live = stack.enter_context(closing(feeds.Live(order.open_camera)))
                    feed, before = live.offers, "capture"
                elif order.fps:
                    feed, before = partial(feeds.paced, endless, order.fps), "wait"
                else:
                    feed, before = partial(feeds.flat_out, endless), None
                for _ in time_frames(detector, feed(order.warmup_s), before):
                    pass
                send((Timings(), mark()))
                for batch in time_frames(detector, feed(order.seconds), before):
                    send((batch, mark()))
            send(None)
