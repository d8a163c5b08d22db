"""Writing to a disk that may be slow or full, without holding up the alerts."""

from __future__ import annotations

import math
import queue
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path

from edgefire.errors import InputError
from edgefire.flight.events import Sink

RECORDING_STOPPED = "Recording stopped"
# Pictures and video leave this much free, for events and the outbox.
_RESERVE_BYTES, _RESERVE_SHARE = 200 * 2**20, 0.1
_CLOSE_WAIT_S = 3.0
_RETRY_AFTER_S, _MENDED_AFTER_S = 2.5, 10.0


class Writer(Sink):
    """An output whose jobs run at once, or for a live run in a thread with a bounded `backlog`.

    A job that fails stops it, and `problem` says why. In a live run it soon tries again.
    """

    def __init__(self, what: str, backlog: int | None) -> None:
        self._what = what
        self._cause: str | None = None
        self._failed_s, self._stopped = -math.inf, False
        self._jobs: queue.Queue[Callable[[], object] | None] | None = None
        self.skipped = 0
        if backlog:
            self._jobs, self._backlog = queue.Queue(), backlog
            self._thread = threading.Thread(
                name="writer", target=self._work, args=[self._jobs], daemon=True
            )
            self._thread.start()

    def submit(self, job: Callable[[], object]) -> None:
        if self._jobs is None:
            self._run(job)
        elif self._jobs.qsize() < self._backlog:
            self._jobs.put(job)
        else:
            self._left_undone()

    def problem(self) -> str | None:
        if self._stopped:
            return f"{RECORDING_STOPPED} for {self._what}: {self._cause}."
        if self.skipped:
            cause = self._cause or "it could not be written fast enough"
            return f"Some of {self._what} was left out: {cause}."
        return None

    def close(self) -> None:
        if self._jobs is None:
            self._run(self._release, always=True)
        else:
            self._jobs.put(None)
            self._thread.join(_CLOSE_WAIT_S)

    def _left_undone(self) -> None:
        self.skipped += 1

    def _release(self) -> None:
        """Close what the jobs have opened."""

    def _work(self, jobs: queue.Queue[Callable[[], object] | None]) -> None:
        while job := jobs.get():
            self._run(job)
        self._run(self._release, always=True)

    def _run(self, job: Callable[[], object], always: bool = False) -> None:
        since_s = time.monotonic() - self._failed_s
        if self._stopped and not always and (self._jobs is None or since_s < _RETRY_AFTER_S):
            self._left_undone()
            return
        try:
            job()
        except Exception as error:
            # In a file run, a reader that has left or a fault of ours ends the run.
            on_disk = isinstance(error, OSError | InputError) and not isinstance(
                error, BrokenPipeError
            )
            if self._jobs is None and not on_disk:
                raise
            if not self._stopped:
                self._cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            self._failed_s, self._stopped = time.monotonic(), True
            self._left_undone()
        else:
            # Not every job touches the disk, so one success proves little.
            self._stopped &= always or since_s < _MENDED_AFTER_S


def check_room(folder: Path) -> None:
    """OpenCV's writers say nothing when the disk is full, so this is asked first."""
    total, _, free = shutil.disk_usage(folder)
    if free < min(_RESERVE_BYTES, _RESERVE_SHARE * total):
        raise OSError("the disk is nearly full")
