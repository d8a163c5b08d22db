"""Fires that no ground station has heard of, kept on disk for the run that follows a crash.

A service that restarts behind a ridge would otherwise forget them. They are kept for one boot and
half an hour at most, so that the next flight is not told of this one's fires.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from edgefire.files import atomic_path
from edgefire.flight.events import Event, Health, Problem, ProblemKind
from edgefire.flight.outputs.recording import Recording

UNTOLD_FORMAT = 1
KEPT_FOR_S = 1800.0
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # a board's clock may not know the date


class _Kept(msgspec.Struct):
    format: int
    boot: str
    fires: list[tuple[float, Event]]  # each with the `time.monotonic()` at which it was first kept


class Untold(Recording):
    """An output of its own, so that a disk that stalls delays no text.

    `unheard` gives the fires that are owed now. With True, it first waits for the link to close.
    """

    fails_as: ProblemKind = "pilot"

    def __init__(self, path: Path, unheard: Callable[[bool], list[Event]]) -> None:
        super().__init__("the pilot's untold fires", live=True)
        self._path, self._unheard, self._boot = path, unheard, ""
        self._since_s: dict[Event, float] = {}
        with suppress(OSError, msgspec.MsgspecError):
            self._boot = _BOOT_ID.read_text()
            kept = msgspec.json.decode(path.read_bytes(), type=_Kept)
            if (kept.format, kept.boot) == (UNTOLD_FORMAT, self._boot):
                oldest_s = time.monotonic() - KEPT_FOR_S
                self._since_s = {event: at_s for at_s, event in kept.fires if at_s > oldest_s}
        self.earlier = list(self._since_s)

    def health(self, health: Health) -> None:
        self.attempt(lambda: self._save(self._unheard(False)))

    def problem(self) -> Problem | None:
        text = f"Cannot write {self._path}, so a restart would forget the fires not yet told."
        return super().problem() and Problem("pilot", text)

    def _release(self) -> None:
        self._save(self._unheard(True))

    def _save(self, unheard: list[Event]) -> None:
        fires = [event for event in unheard if event.label != "test"]
        if fires == list(self._since_s):
            return
        since_s = {event: self._since_s.get(event, time.monotonic()) for event in fires}
        if fires:
            kept = _Kept(UNTOLD_FORMAT, self._boot, [(s, event) for event, s in since_s.items()])
            with atomic_path(self._path) as scratch:
                scratch.write_bytes(msgspec.json.encode(kept))
        else:
            self._path.unlink(missing_ok=True)
        self._since_s = since_s
