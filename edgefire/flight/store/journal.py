"""A flight folder, and reading its journal back."""

from __future__ import annotations

import itertools
import json
import re
from dataclasses import astuple, dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any

import msgspec

from edgefire.errors import InputError
from edgefire.files import atomic_path, prepare_folder
from edgefire.flight.events import Event

JOURNAL, GEOJSON = "events.jsonl", "fires.geojson"
JOURNAL_FORMAT = 1
_ROUND_THE_EARTH_M = 4e7
_FLIGHT_NAME = re.compile(r"flight-(\d+)")


def list_flights(out: Path) -> list[tuple[int, Path]]:
    """By number, because a board without a clock battery may not know the date."""
    matches = ((_FLIGHT_NAME.fullmatch(path.name), path) for path in out.iterdir())
    return sorted((int(match[1]), path) for match, path in matches if match)


def new_flight(out: Path) -> Path:
    prepare_folder(out)
    numbers = itertools.count(max((number for number, _ in list_flights(out)), default=0) + 1)
    while True:
        folder = out / f"flight-{next(numbers):04d}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def snapshot_path(folder: Path, event_id: int) -> Path:
    return folder / "snapshots" / f"{event_id:04d}.jpg"


@dataclass
class Sighted:
    event: Event
    time: str
    t_s: float


@dataclass
class BlindPeriod:
    t_s: float
    cause: str
    duration_s: float | None = None  # None if sight never came back


@dataclass
class FlightRecord:
    """Times count from the start of a live run, or through the videos of a file run."""

    folder: Path
    started: str = ""
    duration_s: float = 0.0
    frames: int | None = None  # None if the run did not end in good order
    sources: list[str] = field(default_factory=list)
    fires: dict[int, Sighted] = field(default_factory=dict)
    track: list[tuple[float, float, float]] = field(default_factory=list)  # t_s, lat, lon
    blind: list[BlindPeriod] = field(default_factory=list)
    unseen: list[tuple[str, str]] = field(default_factory=list)  # of files: cause and reason
    warnings: list[str] = field(default_factory=list)
    damaged_lines: int = 0

    def add(self, record: dict[str, Any]) -> None:
        kind, t_s = record["type"], float(record["t_s"])
        self.duration_s = max(self.duration_s, t_s)
        if kind == "start":
            self.started = _in_utc(record["time"])
        elif kind == "source":
            self.sources.append(str(record["source"]))
        elif kind in ("new", "update", "end") and record["label"] != "test":
            event = msgspec.convert(record, Event, strict=False)
            _check_place(*(astuple(event.position) if event.position else ()))
            _check_place(*event.seen_from or ())
            first = Sighted(event, _in_utc(record["time"]), t_s)
            self.fires.setdefault(event.id, first).event = event
        elif kind == "aircraft":
            _check_place(lat := float(record["lat"]), lon := float(record["lon"]))
            self.track.append((t_s, lat, lon))
        elif kind == "blind":
            self.blind.append(BlindPeriod(t_s, str(record["cause"])))
        elif kind == "recovered" and self.blind:
            self.blind[-1].duration_s = t_s - self.blind[-1].t_s
        elif kind == "warning" and record.get("kind") == "unseen":
            self.unseen.append((str(record["cause"]), str(record["text"])))
        elif kind == "warning":
            self.warnings.append(str(record["text"]))
        elif kind == "stop":
            self.frames = int(record["frames"])
        elif kind not in ("new", "update", "end", "recovered", "alive"):
            raise ValueError("no kind of line that is known")


def _in_utc(text: object) -> str:
    """A tool may have rewritten the journal in local time."""
    moment = msgspec.convert(text, Annotated[datetime, msgspec.Meta(tz=True)])
    in_utc: str = moment.astimezone(timezone.utc).isoformat(timespec="milliseconds")
    return in_utc.replace("+00:00", "Z")


def _check_place(lat: float = 0, lon: float = 0, radius_m: float = 0) -> None:
    if not (abs(lat) <= 90 and abs(lon) <= 360 and 0 <= radius_m <= _ROUND_THE_EARTH_M):
        raise ValueError("no place on Earth")


def read_flight(folder: Path) -> FlightRecord:
    """A line that a power cut has spoilt is counted, and the rest is read."""
    flight, path = FlightRecord(folder), folder / JOURNAL
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for line in filter(str.strip, lines):
            try:
                record = msgspec.json.decode(line, type=dict)
                newer = float(record.get("format", 0)) > JOURNAL_FORMAT
                if not newer:
                    flight.add(record)
            except (msgspec.MsgspecError, KeyError, TypeError, ValueError, OverflowError):
                flight.damaged_lines += 1
                continue
            if newer:
                raise InputError(f"{path} is from a newer edgefire. Upgrade to read it.")
    return flight


def write_geojson(flight: FlightRecord) -> None:
    """A fire without a position has no geometry, as RFC 7946 allows."""

    def feature(geometry: object, **properties: object) -> dict[str, object]:
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    features = []
    for fire in flight.fires.values():
        event, place = fire.event, fire.event.position
        features.append(
            feature(
                place and {"type": "Point", "coordinates": [place.lon, place.lat]},
                id=event.id,
                label=event.label,
                score=event.score,
                time=fire.time,
                radius_m=place and place.radius_m,
                bearing_deg=event.bearing_deg,
                seen_from=event.seen_from,
            )
        )
    if len(flight.track) > 1:
        line = {"type": "LineString", "coordinates": [[lon, lat] for _, lat, lon in flight.track]}
        features.append(feature(line, label="track"))
    collection = {"type": "FeatureCollection", "format": JOURNAL_FORMAT, "features": features}
    with atomic_path(flight.folder / GEOJSON) as scratch:
        scratch.write_text(json.dumps(collection) + "\n")
