"""Messages that wait on disk until a broker has acknowledged them."""

from __future__ import annotations

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from edgefire.errors import InputError
from edgefire.files import prepare_folder

_NAME = re.compile(r"(\d{12})-(new|update|end)-(.+)\.json")


def place_for(link: str, outboxes: Path | None) -> Path:
    """A name of its own for what waits for one link, below `--outbox`."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return (outboxes or state / "edgefire/outbox") / hashlib.sha256(link.encode()).hexdigest()[:12]


class Outbox:
    """One file for each message, oldest first. What the disk will not take waits in memory.

    It holds at most two messages of an event, the first and the latest, and never gives one up.
    Without a `folder`, nothing outlasts the process.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder, self.unwritable = folder, False
        names = []
        if folder:
            try:
                prepare_folder(folder)
            except InputError:
                self.unwritable = True
            names = sorted(path.name for path in folder.glob("*") if _NAME.fullmatch(path.name))
        self._waiting: dict[str, bytes | None] = dict.fromkeys(names)
        self._number = int(names[-1][:12]) if names else 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, kind: str, uid: str, payload: bytes) -> None:
        """An event's later news replaces its earlier news, but never its first alert."""
        outdated = (f"-update-{uid}.json", f"-end-{uid}.json")
        replaced = [name for name in self._waiting if name.endswith(outdated)]
        self._number += 1
        name = f"{self._number:012d}-{kind}-{uid}.json"
        self._waiting[name] = payload
        if self._folder:
            try:
                with (self._folder / name).open("wb") as file:
                    file.write(payload)
                    file.flush()
                    os.fsync(file.fileno())
                self._waiting[name], self.unwritable = None, False
            except OSError:
                self.unwritable = True
        for old in replaced:
            self.remove(old)

    def oldest(self) -> tuple[str, bytes] | None:
        while self._waiting:
            name, payload = next(iter(self._waiting.items()))
            try:
                payload = payload or Path(self._folder or "", name).read_bytes()
                json.loads(payload)
            except (OSError, ValueError):  # cut off by a power failure, or sent by another run
                self.remove(name)
            else:
                return name, payload
        return None

    def remove(self, name: str) -> None:
        self._waiting.pop(name, None)
        if self._folder:
            with suppress(OSError):
                (self._folder / name).unlink()
