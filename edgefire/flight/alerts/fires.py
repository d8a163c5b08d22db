"""Which tracks are one fire, where that fire is, and when there is news of it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from edgefire.flight.alerts.tracks import Track, gap
from edgefire.flight.events import Alert, Box, Event, Position
from edgefire.flight.locate.estimate import Estimate
from edgefire.flight.locate.sighting import Fix
from edgefire.flight.poses.geometry import distance_m, wrap_deg

# Two sightings are one fire if they lie within their errors. A second alert for one fire is better
# than none for the next, so a large error counts only so far.
_ALWAYS_SAME_M, _MOST_FOR_TERRAIN_M, _NEVER_SAME_M = 15.0, 40.0, 100.0
_SIDE_BY_SIDE_M = 10.0
_NEAR_IN_FRAME = 0.03
_UPDATE_EVERY_S = 5.0


@dataclass(eq=False)
class Fire:
    id: int
    anchor: Estimate  # what newcomers are compared with
    tracks: dict[Track, Estimate] = field(default_factory=dict)
    flames: bool = False
    score: float = 0.0
    told: Event | None = None
    told_s: float = 0.0
    in_view: bool = False

    def best(self) -> Estimate:
        return min([*self.tracks.values(), self.anchor], key=Estimate.rank)

    def mismatch(self, track: Track, estimate: Estimate) -> float | None:
        """Up to 1 if the track fits this fire, and None if nothing speaks for or against it."""
        others = [other for other in self.tracks if other is not track]
        flames = [other for other in others if other.label == "fire"]
        mine, theirs = estimate.fix, self.anchor.fix
        if track.label == "fire" and flames:
            # Seen together, two fires are told apart far more finely than the telemetry could.
            apart = min(_apart(track.box, other.box) for other in flames)
            if mine and theirs:
                between_m = _distance_m(mine, theirs) - mine.extent_m - theirs.extent_m
                apart = min(apart, max(between_m, 0) / _SIDE_BY_SIDE_M)
            if apart <= 1 or any(other.misses == 0 for other in flames):
                return apart
        by_plume = track.label == "smoke" or not self.flames
        if by_plume and any(gap(track.box, other.box) <= _NEAR_IN_FRAME for other in others):
            return 0.0
        if not (mine and theirs):
            return None
        errors_m = 1.5 * math.hypot(mine.sensor_m, theirs.sensor_m)
        errors_m += min(mine.terrain_m + theirs.terrain_m, _MOST_FOR_TERRAIN_M)
        gate_m = max(errors_m + mine.extent_m + theirs.extent_m, _ALWAYS_SAME_M)
        return _distance_m(mine, theirs) / min(gate_m, _NEVER_SAME_M)

    def join(self, track: Track, estimate: Estimate) -> None:
        self.tracks[track] = estimate
        if track.label == "fire" and not self.flames:
            self.flames, self.score = True, 0.0
            self.anchor = estimate if estimate.fix or not self.anchor.fix else self.anchor

    def drop(self, gone: Iterable[Track]) -> None:
        """A track that has fitted to its end may improve on the anchor."""
        for track in gone:
            self.anchor = min(self.tracks.pop(track), self.anchor, key=Estimate.rank)

    def describe(self, source: str, size_hw: tuple[int, int]) -> Event:
        shown = [track for track in self.tracks if track.detections]
        own = [track for track in shown if (track.label == "fire") == self.flames]
        self.score = max([self.score, *(track.score for track in own)])
        lead = next(iter(own + shown), None)
        height, width = size_hw
        box = None
        if lead:
            x1, y1, x2, y2 = lead.box
            box = (round(x1 * width), round(y1 * height), round(x2 * width), round(y2 * height))
        best = self.best()
        fix, sighting = best.fix, (self.tracks[lead] if lead else best).sighting
        bearing_deg, seen_from = sighting.bearing_deg, sighting.seen_from
        return Event(
            self.id,
            "fire" if self.flames else "smoke",
            round(self.score, 3),
            source,
            box,
            Position(round(fix.lat, 7), round(fix.lon, 7), round(fix.radius_m, 1)) if fix else None,
            None if bearing_deg is None else round(bearing_deg, 1),
            seen_from and (round(seen_from[0], 7), round(seen_from[1], 7)),
            None if fix else sighting.unlocated,
        )

    def news(self, event: Event, now_s: float) -> Alert | None:
        told, was_in_view, self.in_view = self.told, self.in_view, bool(self.tracks)
        if told is None:
            alert = Alert("new", event)
        elif not self.in_view:
            alert = Alert("end", event)
        elif not was_in_view or _differs(told, event, now_s - self.told_s >= _UPDATE_EVERY_S):
            alert = Alert("update", event)
        else:
            return None
        self.told, self.told_s = event, now_s
        return alert


def _apart(a: Box, b: Box) -> float:
    size = min(max(box[2] - box[0], box[3] - box[1]) for box in (a, b))
    return gap(a, b) / min(max(size, _NEAR_IN_FRAME / 2), 2 * _NEAR_IN_FRAME)


def _distance_m(a: Fix | Position, b: Fix | Position) -> float:
    return distance_m((a.lat, a.lon), (b.lat, b.lon))


def _differs(told: Event, event: Event, in_detail: bool) -> bool:
    old, new = told.position, event.position
    if told.label != event.label or (new and not old):
        return True
    if not in_detail:
        return False
    if old and new:
        return new.radius_m < 0.7 * old.radius_m or _distance_m(old, new) > max(new.radius_m / 2, 5)
    if event.bearing_deg is None:
        return False
    return told.bearing_deg is None or abs(wrap_deg(event.bearing_deg - told.bearing_deg)) > 15
