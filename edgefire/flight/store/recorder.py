"""Filling a flight folder: the journal, GeoJSON, and a snapshot of each fire."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from typing import Any

from edgefire.files import atomic_path
from edgefire.flight.drawing import jpeg
from edgefire.flight.events import Alert, Health, Scored, Unseen, utc_now
from edgefire.flight.store import journal
from edgefire.flight.store.jsonl import LineFile
from edgefire.flight.store.writer import Writer, check_room

_FIRES_ON_THE_LIVE_MAP = 500
_ALIVE_EVERY_S = 5.0


class Journal(LineFile):
    """During a live run the GeoJSON has the latest fires. In the end it has all, and the track."""

    def __init__(self, folder: Path, live: bool) -> None:
        super().__init__(FileIO(folder / journal.JOURNAL, "x"), "the events", live)
        self._folder, self._live = folder, live
        self._latest, self._map_is_old = journal.Flight(folder), False
        self._unmapped: deque[dict[str, Any]] = deque(maxlen=_FIRES_ON_THE_LIVE_MAP)
        self._started_s = time.monotonic()
        self._played_s = self._earlier_videos_s = self._noted_s = 0.0
        self._source: str | None = None
        self._blind = False
        self._warnings: tuple[str, ...] = ()
        self._note("start", format=journal.JOURNAL_FORMAT)

    def scored(self, scored: Scored) -> None:
        capture = scored.capture
        if capture.source.label != self._source:
            self._source, self._earlier_videos_s = capture.source.label, self._played_s
            self._note("source", source=self._source)
        self._played_s = self._earlier_videos_s + capture.time_s
        if self._blind and scored.recovered_after_s is not None:
            self._blind = False
            self._note("recovered")
        if scored.aircraft:
            lat, lon = scored.aircraft
            self._note("aircraft", lat=round(lat, 7), lon=round(lon, 7))

    def unseen(self, unseen: Unseen) -> None:
        if unseen.status == "unreadable":
            self._note("warning", text=unseen.reason)
        elif not self._blind:
            self._blind = True
            since_s = unseen.blind_s if self._live else 0.0
            self._note("blind", ago_s=since_s, cause=unseen.cause, reason=unseen.reason)

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        record = self._note(alert.type, 0.0, **alert.record())
        if self._live:
            self._unmapped.append(record)

    def health(self, health: Health) -> None:
        for text in health.warnings:
            if text not in self._warnings:
                self._note("warning", text=text)
        self._warnings = health.warnings
        if health.state == "stopped":
            self._note("stop", frames=health.frames, dropped=health.dropped, cause=health.cause)
        elif self._live:
            self.submit(self._refresh_map)
            if self._now_s() - self._noted_s > _ALIVE_EVERY_S:
                self._note("alive")

    def _now_s(self) -> float:
        return time.monotonic() - self._started_s if self._live else self._played_s

    def _note(self, kind: str, ago_s: float = 0.0, **fields: Any) -> dict[str, Any]:
        self._noted_s = self._now_s()
        t_s = round(max(self._noted_s - ago_s, 0), 2)
        record = {"type": kind, "time": utc_now(), "t_s": t_s, **fields}
        self.add(record, urgent=kind != "aircraft")
        return record

    def _refresh_map(self) -> None:
        while self._unmapped:
            self._latest.add(self._unmapped.popleft())
            self._map_is_old = True
            if len(self._latest.fires) > _FIRES_ON_THE_LIVE_MAP:
                del self._latest.fires[next(iter(self._latest.fires))]
        if self._map_is_old:
            journal.write_geojson(self._latest)
            self._map_is_old = False

    def _release(self) -> None:
        super()._release()
        journal.write_geojson(journal.read_flight(self._folder))


class Snapshots(Writer):
    """The frame of each fire's latest alert."""

    def __init__(self, folder: Path, class_names: Sequence[str], live: bool) -> None:
        super().__init__("snapshots", backlog=8 if live else None)
        self._folder, self._class_names = folder, class_names

    def scored(self, scored: Scored) -> None:
        if ids := [alert.event.id for alert in scored.alerts if alert.event.box]:
            self.submit(lambda: self._save(scored, ids))

    def _save(self, scored: Scored, event_ids: list[int]) -> None:
        check_room(self._folder)
        picture = jpeg(scored, self._class_names)
        for event_id in event_ids:
            with atomic_path(journal.snapshot_path(self._folder, event_id)) as scratch:
                scratch.write_bytes(picture)
