"""One offline page about the flights in a folder."""

from __future__ import annotations

import base64
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgefire import pages
from edgefire.errors import InputError
from edgefire.files import atomic_path
from edgefire.flight.poses.geometry import LatLon, north_east_m
from edgefire.flight.store import journal

REPORT = "report.html"
MOST_FLIGHTS, MOST_SNAPSHOTS = 20, 200
_MAP_WH = (960, 520)
_NARROWEST_M = 60.0


@dataclass(frozen=True)
class _Chart:
    """North is up, and the flight fills the map."""

    origin: LatLon
    centre_m: tuple[float, float]
    px_per_m: float

    def __call__(self, place: LatLon) -> tuple[float, float]:
        north_m, east_m = north_east_m(self.origin, place)
        x = _MAP_WH[0] / 2 + (east_m - self.centre_m[1]) * self.px_per_m
        return round(x, 1), round(_MAP_WH[1] / 2 - (north_m - self.centre_m[0]) * self.px_per_m, 1)


def write_report(folder: Path, target: Path | None = None) -> Path:
    """`folder` is one flight's, or the `--out` folder of several."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    folders = [folder, *(path for _, path in reversed(journal.list_flights(folder)))]
    folders = [path for path in folders if (path / journal.JOURNAL).is_file()]
    if not folders:
        raise InputError(f"{folder} holds no flight. Name the folder given to edgefire run --out.")
    target = target or folder / REPORT
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report's name must end in .html, but it is {target}.")
    flights = [journal.read_flight(path) for path in folders[:MOST_FLIGHTS]]
    fires = [(flight.folder, event_id) for flight in flights for event_id in flight.fires]
    snapshots = {key: _snapshot(*key) for key in fires[:MOST_SNAPSHOTS]}
    page = pages.render(
        "flight_report.html",
        flights=[(flight, _map(flight)) for flight in flights],
        left_out=len(folders) - len(flights),
        snapshots=snapshots,
        map_wh=_MAP_WH,
    )
    with atomic_path(target) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return target


def _snapshot(folder: Path, event_id: int) -> str | None:
    path = journal.snapshot_path(folder, event_id)
    # A link in a folder from someone else could put one of the reader's own files in the page.
    if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
        return None
    return base64.b64encode(path.read_bytes()).decode()


def _map(flight: journal.FlightRecord) -> dict[str, Any] | None:
    events = [fire.event for fire in flight.fires.values()]
    circles = [((lat, lon), 0.0) for _, lat, lon in flight.track]
    for event in events:
        if place := event.position:
            circles.append(((place.lat, place.lon), place.radius_m))
        elif event.seen_from:
            circles.append((event.seen_from, 0.0))
    if not circles:
        return None
    chart = _fit(circles)
    marks = []
    for event in events:
        if place := event.position:
            radius = round(place.radius_m * chart.px_per_m, 1)
            marks.append({"event": event, "xy": chart((place.lat, place.lon)), "radius": radius})
        elif event.seen_from and event.bearing_deg is not None:
            marks.append({"event": event, "xy": chart(event.seen_from), "radius": None})
    # While blind no frame is scored, so no place is noted: the gap is bridged in red.
    blind_legs = [
        (chart(start[1:]), chart(end[1:]))
        for start, end in itertools.pairwise(flight.track)
        if any(start[0] - 0.1 <= period.t_s < end[0] - 0.1 for period in flight.blind)
    ]
    widest_m = _MAP_WH[0] / 4 / chart.px_per_m
    decade_m = 10 ** math.floor(math.log10(widest_m))
    scale_m = max(step * decade_m for step in (1, 2, 5) if step * decade_m <= widest_m)
    return {
        "track": [chart(point[1:]) for point in flight.track],
        "blind_legs": blind_legs,
        "marks": marks,
        "scale_m": scale_m,
        "scale_px": round(scale_m * chart.px_per_m, 1),
    }


def _fit(circles: list[tuple[LatLon, float]]) -> _Chart:
    origin = circles[0][0]
    offsets = [(north_east_m(origin, place), radius_m) for place, radius_m in circles]
    centre_m, scales = [], []
    for axis, side_px in enumerate(reversed(_MAP_WH)):
        low = min(offset[axis] - radius_m for offset, radius_m in offsets)
        high = max(offset[axis] + radius_m for offset, radius_m in offsets)
        centre_m.append((low + high) / 2)
        scales.append(0.86 * side_px / max(high - low, _NARROWEST_M))
    return _Chart(origin, (centre_m[0], centre_m[1]), min(scales))
