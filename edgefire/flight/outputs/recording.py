"""What the outputs that write to a disk share: bearing with one that is full or failing."""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from edgefire.errors import InputError
from edgefire.flight.events import Problem, ProblemKind
from edgefire.flight.outputs.sink import Sink

# Pictures and video leave this much free, for events and the outbox.
_RESERVE_BYTES, _RESERVE_SHARE = 200 * 2**20, 0.1
RETRY_AFTER_S, _MENDED_AFTER_S = 2.5, 10.0


class Recording(Sink):
    """A job that the disk refuses stops it, and `problem` says why. A live one soon tries again."""

    fails_as: ProblemKind = "recording"

    def __init__(self, what: str, live: bool) -> None:
        self._what, self._live = what, live
        self.name = f"The writer of {what}"
        self.patience_s = math.inf  # a file run waits for its records, also behind `| less`
        self._cause: str | None = None
        self._failed_s, self._stopped = -math.inf, False
        self.left_out = False

    def attempt(self, job: Callable[[], object], last: bool = False) -> bool:
        """Whether the job was done. The `last` one is tried whatever came before."""
        since_s = time.monotonic() - self._failed_s
        if self._stopped and not last and not (self._live and since_s >= RETRY_AFTER_S):
            return False
        try:
            job()
        except (OSError, InputError) as error:
            if not self._stopped:
                self._cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            self._failed_s, self._stopped = time.monotonic(), True
            return False
        # Not every job touches the disk, so one success proves little.
        self._stopped &= last or since_s < _MENDED_AFTER_S
        return True

    def problem(self) -> Problem | None:
        if self._stopped:
            return Problem("recording", f"Recording stopped for {self._what}: {self._cause}.")
        if self.left_out:
            cause = self._cause or "it could not be written fast enough"
            return Problem("behind", f"Some of {self._what} was left out: {cause}.")
        return None

    def close(self) -> None:
        self.attempt(self._release, last=True)

    def _release(self) -> None:
        """Close what the jobs have opened."""


def check_room(folder: Path) -> None:
    """OpenCV's writers say nothing when the disk is full, so this is asked first."""
    total, _, free = shutil.disk_usage(folder)
    if free < min(_RESERVE_BYTES, _RESERVE_SHARE * total):
        raise OSError("the disk is nearly full")
