"""JSON Lines: one line per frame, also when nothing was found."""

from __future__ import annotations

import itertools
import json
import logging
import os
import shutil
import stat
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import Any

from edgefire.errors import InputError
from edgefire.files import atomic_path, prepare_folder
from edgefire.flight.events import Scored, Unseen, utc
from edgefire.flight.outputs.recording import Recording
from edgefire.flight.outputs.registry import Setup
from edgefire.flight.outputs.sink import Sink
from edgefire.runtime.detections import Detections

JSONL_FORMAT = 1
_BACKLOG_LINES = 2000
_SYNC_EVERY_S = 1.0

_log = logging.getLogger(__name__)


def open_sinks(setup: Setup) -> Iterator[Sink]:
    if path := setup.config.jsonl:
        yield JsonLines(path, setup.class_names, setup.live, None if setup.live else setup.stop)


class LineFile(Recording):
    """Each line leaves the process at once. In a live run it reaches the disk within a second.

    While the disk refuses them, the latest lines wait in memory, and so does every `vital` one.
    `reader_left` is called if the stream is a pipe that has been closed.
    """

    def __init__(
        self, stream: FileIO, what: str, live: bool, reader_left: Callable[[], None] | None = None
    ) -> None:
        super().__init__(what, live)
        self._stream, self._synced_s, self._reader_left = stream, 0.0, reader_left
        self._on_disk = live and stream.closefd and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        self._overdue: deque[dict[str, Any]] = deque()  # vital lines, from before `_waiting`
        self._waiting: deque[tuple[dict[str, Any], bool]] = deque()
        self._unwritten = b""  # the rest of a line that was begun

    def add(self, fields: dict[str, Any], vital: bool = False) -> None:
        self._waiting.append((fields, vital))
        if len(self._waiting) > _BACKLOG_LINES:
            oldest, keep = self._waiting.popleft()
            self._overdue += [oldest] * keep
            self.left_out |= not keep
        self.attempt(lambda: self._write(vital))

    def _write(self, sync: bool) -> None:
        while self._unwritten or self._overdue or self._waiting:
            if not self._unwritten:
                fields = self._overdue.popleft() if self._overdue else self._waiting.popleft()[0]
                self._unwritten = f"{json.dumps(fields)}\n".encode()
            try:
                written = os.write(self._stream.fileno(), self._unwritten)
            except BrokenPipeError:
                if self._reader_left:
                    self._reader_left()
                raise
            self._unwritten = self._unwritten[written:]
        if self._on_disk and (sync or time.monotonic() - self._synced_s > _SYNC_EVERY_S):
            os.fsync(self._stream.fileno())
            self._synced_s = time.monotonic()

    def _release(self) -> None:
        with self._stream:
            self._write(sync=True)


class JsonLines(LineFile):
    """A `path` of - is stdout. A camera's lines cannot be made again, so a live run appends.

    A file run sets an earlier log aside, but not before it has scored a frame.
    """

    def __init__(
        self,
        path: Path,
        class_names: Sequence[str],
        live: bool,
        reader_left: Callable[[], None] | None = None,
    ) -> None:
        self._earlier = path if _holds_a_log(path) and not live else None
        super().__init__(_open(path, live), "the JSON Lines", live, reader_left)
        self._held: list[dict[str, Any]] = []  # until `_earlier` has been set aside
        self._class_names = class_names
        self._lines = 0

    def scored(self, scored: Scored) -> None:
        if earlier := self._earlier:
            self.attempt(lambda: self._set_aside(earlier))
        detections = self._rows(scored.found)
        for index, event in scored.events.items():
            detections[index]["event"] = event.id
        fields = {
            "source": scored.source.label,
            "source_frame": scored.index,
            "status": "ok",
            "width": scored.size_hw[1],
            "height": scored.size_hw[0],
            "detections": detections,
        }
        if (doubt := scored.doubt) and detections:
            fields["doubt"] = doubt.cause
        elif doubt:
            del fields["detections"]
            fields |= {"status": "blind", "reason": f"The picture {doubt.words}."}
            fields |= {"cause": doubt.cause, "blind_s": round(doubt.for_s, 2)}
        if scored.source.kind == "video":
            fields["time_s"] = round(scored.time_s, 3)
        if len(scored.doubted):
            fields["doubted"] = self._rows(scored.doubted)
        if scored.unjudged:
            fields["unjudged"] = scored.unjudged
        if self._live:
            fields |= {"age_ms": scored.age_ms, "dropped": scored.dropped}
        if scored.recovered_after_s is not None:
            fields["recovered_after_s"] = round(scored.recovered_after_s, 2)
        if scored.alerts:
            fields["alerts"] = [alert.record() for alert in scored.alerts]
        self._add_line(fields, scored.at_s)

    def unseen(self, unseen: Unseen) -> None:
        if unseen.frames:  # each has had its line
            return
        fields: dict[str, Any] = {
            "source": unseen.label,
            "status": unseen.status,
            "reason": unseen.reason,
        }
        fields |= {"cause": unseen.cause, **stretch_fields(unseen)}
        blind = {"blind_s": round(unseen.blind_s, 2)}
        self._add_line(fields | blind if unseen.status == "blind" else fields, unseen.at_s)

    def _rows(self, found: Detections) -> list[dict[str, Any]]:
        rows = zip(found.class_ids, found.scores.tolist(), found.xyxy.tolist(), strict=True)
        return [
            {
                "label": self._class_names[class_id],
                "score": round(score, 4),
                "box": [round(value, 2) for value in box],
            }
            for class_id, score, box in rows
        ]

    def _add_line(self, fields: dict[str, Any], at_s: float) -> None:
        stamp = {"time": utc(at_s)} if self._live else {}
        line = {"frame": self._lines, **fields, **stamp, "format": JSONL_FORMAT}
        self._lines += 1
        if self._earlier:
            self._held.append(line)
        else:
            self.add(line, vital="alerts" in fields)

    def _set_aside(self, path: Path) -> None:
        """By copying, so that links to the log and its owner stay as they are."""
        names = (path.with_name(f"{path.name}.~{number}~") for number in itertools.count(1))
        aside = next(name for name in names if not os.path.lexists(name))
        with atomic_path(aside) as scratch:
            shutil.copy2(path, scratch)
        _log.info("The earlier %s is kept as %s.", path.name, aside.name)
        self._stream.truncate(0)
        self._earlier = None
        for line in self._held:
            self.add(line)

    def _release(self) -> None:
        if self._earlier and not self.problem():
            _log.warning("No frame was scored, so %s is left as it was.", self._earlier.name)
        super()._release()


def stretch_fields(unseen: Unseen) -> dict[str, float | None]:
    if unseen.from_s is None:
        return {}
    return {"from_s": round(unseen.from_s, 3), "to_s": unseen.to_s and round(unseen.to_s, 3)}


def _holds_a_log(path: Path) -> bool:
    """It raises for a file that holds anything else. A name for an open stream holds nothing."""
    if str(path) == "-" or path.is_relative_to("/dev/fd") or path.parent == Path("/dev"):
        return False
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file:
        if path.suffix.lower() not in (".jsonl", ".ndjson") and file.read(9) != b'{"frame":':
            raise InputError(f"--jsonl would overwrite {path}. Give it a name of its own.")
    return True


def _open(path: Path, live: bool) -> FileIO:
    if str(path) == "-":
        return FileIO(sys.stdout.fileno(), "w", closefd=False)
    if not path.exists():
        prepare_folder(path.parent)
    elif live and path.is_file() and path.stat().st_size:
        with path.open("rb+") as earlier:
            earlier.seek(-1, os.SEEK_END)
            if earlier.read() != b"\n":  # a power cut has left half a line
                earlier.write(b"\n")
    return FileIO(path, "a")
