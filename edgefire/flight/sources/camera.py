"""Frames from a live camera: read in a thread of their own, and the newest wins."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import cv2

from edgefire.errors import EdgefireError
from edgefire.flight.events import Unseen
from edgefire.flight.sources import gstreamer
from edgefire.flight.sources.base import FrameSource
from edgefire.flight.sources.capture import Capture, Source
from edgefire.flight.sources.devices import Camera, camera_label, is_rehearsal

LOST, MISSING = "camera lost", "no camera"
_REASONS = {
    MISSING: "has sent no frame yet. Check its connection and address.",
    LOST: "stopped sending frames. Check its connection.",
}
_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 1.0
_FIRST_REFRESH_S, _LAST_REFRESH_S = 10.0, 120.0
_LONGEST_PERIOD_S = 1.0
_POLL_S = 0.2
_PERIOD_WEIGHT = 0.1  # of the latest gap between frames, in their running mean
# A driver that ignores its time-out is left to hang, and the camera is opened anew.
_HUNG_S, _MOST_READERS = 20.0, 4


class CameraFeed(FrameSource):
    """Reconnects for ever. Every frame is handed on, whatever it shows.

    For `timing`, as the profiler does it, a lost camera is an error.
    """

    live = True

    def __init__(
        self, spec: str, open_camera: Callable[[str], Camera] = Camera, timing: bool = False
    ) -> None:
        self.label, self.recorded = camera_label(spec), is_rehearsal(spec)
        self._spec, self._open_camera, self._timing = spec, open_camera, timing
        self._refresh_after_s, self._refreshing = _FIRST_REFRESH_S, False
        self._newest: Capture | None = None
        self._frames = self._dropped = 0
        self._opened_s = self._read_s = self._period_s = 0.0
        self._error: Exception | None = None
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._readers: list[threading.Thread] = []  # the last is in charge
        self._active_s = 0.0

    def __iter__(self) -> Iterator[Capture | Unseen]:
        while not self._stop.is_set():
            yield self.take(_POLL_S) or self._trouble()

    def spare_s(self) -> float:
        return 0.0 if self._newest else self._read_s + self._period_s - time.monotonic()

    def refresh(self) -> None:
        """Ever more rarely: no frame is scored meanwhile, and the scene may only be still."""
        if not self._refreshing and time.monotonic() - self._opened_s > self._refresh_after_s:
            self._refresh_after_s = min(2 * self._refresh_after_s, _LAST_REFRESH_S)
            self._refreshing = True

    def close(self) -> None:
        """A read that hangs is not waited for."""
        self._stop.set()
        for reader in self._readers[-1:]:
            reader.join(0.5)
        self.hung = any(reader.is_alive() for reader in self._readers)

    def _start_reader(self) -> None:
        self._active_s = time.monotonic()
        hung = [reader for reader in self._readers if reader.is_alive()]
        if len(hung) < _MOST_READERS:
            self._readers = [*hung, threading.Thread(target=self._run, name="camera", daemon=True)]
            self._readers[-1].start()

    def take(self, timeout_s: float) -> Capture | None:
        """The newest frame not yet taken. Raises a fault that no reconnection can mend."""
        if not self._readers or time.monotonic() - self._active_s > _HUNG_S:
            self._start_reader()
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._error, timeout_s)
            capture, self._newest = self._newest, None
        if self._error:
            raise self._error
        return capture

    def _trouble(self) -> Unseen:
        cause = LOST if self._frames else MISSING
        return Unseen(self.label, "blind", f"{self.label} {_REASONS[cause]}", cause)

    def _carry_on(self) -> bool:
        if self._stop.is_set() or threading.current_thread() is not self._readers[-1]:
            return False
        self._active_s = time.monotonic()
        return True

    def _run(self) -> None:
        retry_s = _FIRST_RETRY_S
        try:
            while self._carry_on():
                before = self._frames
                with suppress(cv2.error, OSError), closing(self._open_camera(self._spec)) as camera:
                    self._read(camera)
                if self._timing:
                    raise EdgefireError("The camera stopped sending frames.")
                worked = self._frames > before
                retry_s = _FIRST_RETRY_S if worked else min(2 * retry_s, _LAST_RETRY_S)
                self._stop.wait(retry_s)
        except Exception as error:
            with self._changed:
                self._error = error
                self._changed.notify()

    def _read(self, camera: Camera) -> None:
        source = Source("camera", self.label, Path("camera"), camera.fps)
        self._period_s = stated_s = 1 / camera.fps
        self._opened_s = due_s = time.monotonic()
        self._refreshing = False
        while self._carry_on() and not self._refreshing:
            # A read waits for the frame and then decodes it. Only the second takes CPU time.
            working_s = time.thread_time()
            if (frame := camera.read()) is None or not self._carry_on():
                return
            decode_s = time.thread_time() - working_s
            if self.recorded and not gstreamer.is_pipeline(self._spec):  # at its own speed
                due_s += stated_s
                self._stop.wait(due_s - time.monotonic())
            now_s = time.monotonic()
            if (gap_s := now_s - self._read_s) < _LONGEST_PERIOD_S:
                self._period_s += _PERIOD_WEIGHT * (gap_s - self._period_s)
            self._read_s = now_s
            with self._changed:
                self._dropped += self._newest is not None
                counts = (now_s, now_s, decode_s, self._dropped)
                self._newest = Capture(source, frame, self._frames, *counts, coding=camera.coding)
                self._changed.notify()
            self._frames += 1
