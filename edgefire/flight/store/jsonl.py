"""JSON Lines: one line per frame, also when nothing was found."""

from __future__ import annotations

import json
import os
import stat
import sys
import time
from collections import deque
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from typing import Any

from edgefire.files import prepare_folder
from edgefire.flight.events import Scored, Unseen, utc_now
from edgefire.flight.store.writer import Writer

JSONL_FORMAT = 1
_BACKLOG_LINES = 2000
_SYNC_EVERY_S = 1.0


class LineFile(Writer):
    """Each line leaves the process at once. In a live run it reaches the disk within a second.

    While the disk refuses them, the latest lines wait in memory.
    """

    def __init__(self, stream: FileIO, what: str, live: bool) -> None:
        self._stream, self._synced_s = stream, 0.0
        self._on_disk = live and stream.closefd and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_BACKLOG_LINES)
        self._unwritten = b""  # the rest of a line that was begun
        super().__init__(what, _BACKLOG_LINES if live else None)

    def add(self, fields: dict[str, Any], urgent: bool = False) -> None:
        self.skipped += len(self._waiting) == _BACKLOG_LINES
        self._waiting.append(fields)
        self.submit(lambda: self._write(urgent))

    def _write(self, urgent: bool) -> None:
        while self._unwritten or self._waiting:
            self._unwritten = self._unwritten or f"{json.dumps(self._waiting.popleft())}\n".encode()
            self._unwritten = self._unwritten[os.write(self._stream.fileno(), self._unwritten) :]
        if self._on_disk and (urgent or time.monotonic() - self._synced_s > _SYNC_EVERY_S):
            os.fsync(self._stream.fileno())
            self._synced_s = time.monotonic()

    def _left_undone(self) -> None:
        """The next job writes its line too."""

    def _release(self) -> None:
        with self._stream:
            self._write(urgent=True)


class JsonLines(LineFile):
    """A `path` of - is stdout. A camera's lines cannot be made again, so a live run appends."""

    def __init__(self, path: Path, class_names: Sequence[str], live: bool) -> None:
        super().__init__(_open(path, live), "the JSON Lines", live)
        self._class_names, self._live = class_names, live
        self._lines = 0

    def scored(self, scored: Scored) -> None:
        capture, found = scored.capture, scored.found
        rows = zip(found.class_ids, found.scores.tolist(), found.xyxy.tolist(), strict=True)
        detections: list[dict[str, Any]] = [
            {
                "label": self._class_names[class_id],
                "score": round(score, 4),
                "box": [round(value, 2) for value in box],
            }
            for class_id, score, box in rows
        ]
        for index, event in scored.events.items():
            detections[index]["event"] = event.id
        fields = {
            "source": capture.source.label,
            "source_frame": capture.index,
            "status": "ok",
            "width": capture.frame.width,
            "height": capture.frame.height,
            "detections": detections,
        }
        if self._live:
            fields |= {"age_ms": scored.age_ms, "dropped": capture.dropped}
        if scored.recovered_after_s is not None:
            fields["recovered_after_s"] = round(scored.recovered_after_s, 2)
        if scored.alerts:
            fields["alerts"] = [alert.record() for alert in scored.alerts]
        self._add_line(fields)

    def unseen(self, unseen: Unseen) -> None:
        fields = {"source": unseen.label, "status": unseen.status, "reason": unseen.reason}
        blind = {"cause": unseen.cause, "blind_s": round(unseen.blind_s, 2)}
        self._add_line(fields | blind if unseen.status == "blind" else fields)

    def _add_line(self, fields: dict[str, Any]) -> None:
        stamp = {"time": utc_now()} if self._live else {}
        self.add({"frame": self._lines, **fields, **stamp, "format": JSONL_FORMAT})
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
