"""When the detector gets a frame: at once, on a schedule, or when a camera delivers one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from edgefire.runtime.frame import Frame


class Offer(NamedTuple):
    """As in flight, the newest frame wins over those that came while the detector was busy."""

    frame: Frame
    due_s: float
    skipped_due_s: list[float]


class Capture(Protocol):
    @property
    def frame(self) -> Frame: ...
    @property
    def time_s(self) -> float: ...
    @property
    def decode_s(self) -> float: ...
    @property
    def dropped(self) -> int: ...


class Camera(Protocol):
    """The flight's `CameraFeed`, which the command hands down: what is timed is what flies."""

    def take(self, timeout_s: float) -> Capture | None: ...
    def close(self) -> None: ...


def flat_out(frames: Iterator[Frame], seconds: float) -> Iterator[Offer]:
    end = time.perf_counter() + seconds
    for frame in frames:
        yield Offer(frame, time.perf_counter(), [])
        if time.perf_counter() >= end:
            return


def paced(frames: Iterator[Frame], fps: float, seconds: float) -> Iterator[Offer]:
    """The schedule never slips, so a stall delays every frame that falls due during it."""
    start, count, index = time.perf_counter(), max(1, round(seconds * fps)), 0
    while True:
        time.sleep(max(0.0, start + index / fps - time.perf_counter()))
        if index == count:
            return
        newest = min(max(index, int((time.perf_counter() - start) * fps)), count - 1)
        *skipped, due = (start + number / fps for number in range(index, newest + 1))
        yield Offer(next(frames), due, skipped)
        index = newest + 1


class Live:
    """A camera's frames, each due when it reached this computer: before it was decoded."""

    def __init__(self, open_camera: Callable[[], Camera]) -> None:
        self._camera = open_camera()
        self._due_s: float | None = None
        self._dropped = 0

    def offers(self, seconds: float) -> Iterator[Offer]:
        offer = self._take()  # opening a stream can take seconds, which do not count
        end = time.perf_counter() + seconds
        yield offer
        while time.perf_counter() < end:
            yield self._take()

    def close(self) -> None:
        self._camera.close()

    def _take(self) -> Offer:
        """Skipped frames are counted, and taken to have come evenly since the last one."""
        while (capture := self._camera.take(1.0)) is None:
            pass
        due_s = capture.time_s - capture.decode_s + time.perf_counter() - time.monotonic()
        steps, last_s = capture.dropped - self._dropped + 1, self._due_s or due_s
        self._due_s, self._dropped = due_s, capture.dropped
        skipped = [last_s + (due_s - last_s) * step / steps for step in range(1, steps)]
        return Offer(capture.frame, due_s, skipped)
