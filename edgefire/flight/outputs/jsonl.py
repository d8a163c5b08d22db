"""JSON Lines: one line per frame, also when nothing was found."""

from __future__ import annotations

import json
import os
import stat
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import Any

from edgefire.files import prepare_folder
from edgefire.flight.events import Scored, Unseen, utc
from edgefire.flight.outputs.recording import Recording
from edgefire.flight.outputs.registry import Setup
from edgefire.flight.outputs.sink import Sink
from edgefire.runtime.detections import Detections

JSONL_FORMAT = 1
_BACKLOG_LINES = 2000
_SYNC_EVERY_S = 1.0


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
    """A `path` of - is stdout. A camera's lines cannot be made again, so a live run appends."""

    def __init__(
        self,
        path: Path,
        class_names: Sequence[str],
        live: bool,
        reader_left: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(_open(path, live), "the JSON Lines", live, reader_left)
        self._class_names = class_names
        self._lines = 0

    def scored(self, scored: Scored) -> None:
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
        fields = {"source": unseen.label, "status": unseen.status, "reason": unseen.reason}
        blind = {"cause": unseen.cause, "blind_s": round(unseen.blind_s, 2)}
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
        self.add(line, vital="alerts" in fields)
        self._lines += 1


def _open(path: Path, append: bool) -> FileIO:
    if str(path) == "-":
        return FileIO(sys.stdout.fileno(), "w", closefd=False)
    if not path.exists():
        prepare_folder(path.parent)
    elif append and path.is_file() and path.stat().st_size:
        with path.open("rb+") as earlier:
            earlier.seek(-1, os.SEEK_END)
            if earlier.read() != b"\n":  # a power cut has left half a line
                earlier.write(b"\n")
    return FileIO(path, "a" if append else "w")
