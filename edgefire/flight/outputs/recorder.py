"""Filling a flight folder: the journal, GeoJSON, and a snapshot of each fire."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import Any

from edgefire.files import atomic_path
from edgefire.flight.drawing import jpeg
from edgefire.flight.events import Alert, Health, Problem, Scored, Unseen, utc
from edgefire.flight.outputs.annotated import Annotated
from edgefire.flight.outputs.jsonl import LineFile, stretch_fields
from edgefire.flight.outputs.recording import Recording, check_room
from edgefire.flight.outputs.registry import Setup
from edgefire.flight.outputs.segments import Segments
from edgefire.flight.outputs.sink import Sink
from edgefire.flight.store import journal
from edgefire.runtime.frame import Frame

_FIRES_ON_THE_LIVE_MAP = 500
_ALIVE_EVERY_S = 5.0


def open_sinks(setup: Setup) -> Iterator[Sink]:
    if (out := setup.config.out) is None:
        return
    setup.folder = folder = setup.folder or journal.new_flight(out)
    yield Journal(folder, setup.live)
    yield Snapshots(folder, setup.class_names, setup.live)
    if not setup.live:
        yield Annotated(out, setup.config.video)
    elif setup.config.video:
        yield Segments(folder / "video", setup.class_names)


class Journal(LineFile):
    """During a live run the GeoJSON has the latest fires. In the end it has all, and the track."""

    def __init__(self, folder: Path, live: bool) -> None:
        super().__init__(FileIO(folder / journal.JOURNAL, "x"), "the events", live)
        self._folder = folder
        self._latest, self._map_is_old = journal.FlightRecord(folder), False
        self._unmapped: deque[dict[str, Any]] = deque(maxlen=_FIRES_ON_THE_LIVE_MAP)
        self._started_s = time.monotonic()
        self._played_s = self._earlier_videos_s = self._noted_s = 0.0
        self._source: str | None = None
        self._blind = False
        self._problems: tuple[Problem, ...] = ()
        self._note("start", self._started_s, format=journal.JOURNAL_FORMAT)

    def scored(self, scored: Scored) -> None:
        if scored.source.label != self._source:
            self._source, self._earlier_videos_s = scored.source.label, self._played_s
            self._note("source", scored.at_s, source=self._source)
        self._played_s = self._earlier_videos_s + scored.time_s
        if self._blind and scored.recovered_after_s is not None:
            self._blind = False
            self._note("recovered", scored.at_s)
        if scored.aircraft:
            lat, lon = scored.aircraft
            self._note("aircraft", scored.at_s, lat=round(lat, 7), lon=round(lon, 7))

    def unseen(self, unseen: Unseen) -> None:
        if unseen.status == "unreadable" or unseen.frames:
            fields = {"source": unseen.label, "cause": unseen.cause, **stretch_fields(unseen)}
            self._note("warning", unseen.at_s, text=unseen.reason, kind="unseen", **fields)
        elif not self._blind:
            self._blind = True
            since_s = unseen.at_s - (unseen.blind_s if self._live else 0.0)
            self._note("blind", since_s, cause=unseen.cause, reason=unseen.reason)

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        record = self._note(alert.type, alert.at_s, **alert.record())
        if self._live:
            self._unmapped.append(record)

    def health(self, health: Health) -> None:
        for problem in health.problems:
            if problem not in self._problems:
                self._note("warning", health.at_s, text=problem.text, kind=problem.kind)
        self._problems = health.problems
        if health.state == "stopped":
            counts = {"frames": health.frames, "dropped": health.dropped}
            self._note("stop", health.at_s, **counts, cause=health.cause)
        elif self._live:
            self.attempt(self._refresh_map)
            if health.at_s - self._noted_s > _ALIVE_EVERY_S:
                self._note("alive", health.at_s)

    def _note(self, entry: str, at_s: float, /, **fields: Any) -> dict[str, Any]:
        self._noted_s = at_s
        t_s = max(at_s - self._started_s, 0) if self._live else self._played_s
        record = {"type": entry, "time": utc(at_s), "t_s": round(t_s, 2), **fields}
        self.add(record, vital=entry not in ("aircraft", "alive"))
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


class Snapshots(Recording):
    """The frame of each fire's latest alert."""

    wants_pixels = True

    def __init__(self, folder: Path, class_names: Sequence[str], live: bool) -> None:
        super().__init__("snapshots", live)
        self._folder, self._class_names = folder, class_names

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        """A frame is drawn once for all its alerts: at the last, which is let go of last."""
        if scored is None or alert is not scored.alerts[-1]:
            return
        if ids := [each.event.id for each in scored.alerts if each.event.box]:
            frame = scored.frame
            self.left_out |= not (frame and self.attempt(lambda: self._save(frame, scored, ids)))

    def _save(self, frame: Frame, scored: Scored, event_ids: list[int]) -> None:
        check_room(self._folder)
        picture = jpeg(frame, scored, self._class_names)
        for event_id in event_ids:
            with atomic_path(journal.snapshot_path(self._folder, event_id)) as scratch:
                scratch.write_bytes(picture)
