"""The way from one frame's detections to its alerts: confirm, locate, and tell once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgefire.flight.alerts.fires import Fire
from edgefire.flight.alerts.tracks import Track, Tracker
from edgefire.flight.events import Alert, Event, Label
from edgefire.flight.locate.estimate import Estimate
from edgefire.flight.locate.sighting import Locator
from edgefire.flight.poses.base import PoseSource
from edgefire.flight.poses.geometry import LatLon
from edgefire.flight.poses.pose import Pose
from edgefire.flight.sources.capture import Capture, Source
from edgefire.runtime.detections import Detections

_LOCATE_EVERY_S = 0.19
_AIRCRAFT_EVERY_S = 1.0
_REMEMBERED_FIRES = 500
_LEAVES_AT = 1.5  # times the mismatch at which a track joins, so that none goes back and forth


@dataclass
class Findings:
    events: dict[int, Event] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)
    aircraft: LatLon | None = None


class Alerter:
    """Takes each frame in turn. A photo needs no confirming."""

    def __init__(
        self,
        labels: Sequence[Label | None],
        locator: Locator,
        poses: PoseSource | None = None,
        confirm_s: float = 0.5,
    ) -> None:
        self._tracker, self._locator, self._poses = Tracker(labels, confirm_s), locator, poses
        self._in_view: list[Fire] = []
        self._earlier: list[Fire] = []
        self._fire_of: dict[Track, Fire] = {}
        self._events: dict[Fire, Event] = {}
        self._source: Source | None = None
        self._size_hw = (0, 0)
        self._located_s = self._aircraft_s = -math.inf
        self.count = 0
        self.unlocated: str | None = None

    def observe(self, capture: Capture, found: Detections) -> Findings:
        source, now_s, findings = capture.source, capture.time_s, Findings()
        if source is not self._source and not (source.kind == "camera" and self._source):
            findings.alerts += self.finish()
        self._source, self._size_hw = source, (capture.frame.height, capture.frame.width)
        self._tracker.update(capture, found)
        seen = [track for track in self._tracker.tracks if track.confirmed and track.detections]
        newcomers = any(track not in self._fire_of for track in seen)
        locate = newcomers or (self._in_view and now_s - self._located_s >= _LOCATE_EVERY_S)
        if locate or now_s - self._aircraft_s >= _AIRCRAFT_EVERY_S:
            pose = self._poses(capture) if self._poses else None
            self.unlocated = self._locator.missing(pose)
            if now_s - self._aircraft_s >= _AIRCRAFT_EVERY_S:
                findings.aircraft, self._aircraft_s = pose.place if pose else None, now_s
            if locate:
                self._located_s = now_s
                self._drop_lost_tracks()
                # Flames first, for their smoke to join.
                for track in sorted(seen, key=lambda track: track.label):
                    self._place(track, pose)
                findings.alerts += self._news(now_s)
        for track in seen:
            event = self._events[self._fire_of[track]]
            findings.events.update(dict.fromkeys(track.detections, event))
        return findings

    def finish(self) -> list[Alert]:
        """The source has ended, and with it the view of every fire."""
        self._tracker.forget()
        self._drop_lost_tracks()
        self._located_s = self._aircraft_s = -math.inf
        alerts = self._news(0.0)
        return alerts if self._source and self._source.kind != "photo" else []

    def _drop_lost_tracks(self) -> None:
        alive = set(self._tracker.tracks)
        for track in [track for track in self._fire_of if track not in alive]:
            self._fire_of.pop(track).drop([track])

    def _place(self, track: Track, pose: Pose | None) -> None:
        fire, smoke = self._fire_of.get(track), track.label == "smoke"
        estimate = fire.tracks[track] if fire else Estimate(smoke)
        (x1, y1, x2, y2), (height, width) = track.box, self._size_hw
        box = (x1 * width, y1 * height, x2 * width, y2 * height)
        estimate.add(self._locator.sight(pose, box, self._size_hw, smoke))
        if fire:
            # What looked like one fire from afar can turn out to be two. A plume just drifts.
            settled = smoke or estimate is fire.anchor
            if settled or (fire.mismatch(track, estimate) or 0) <= _LEAVES_AT:
                return
            del fire.tracks[track]
        known = self._in_view + self._earlier if estimate.fix else self._in_view
        fits = [
            (mismatch, other)
            for other in known
            if (mismatch := other.mismatch(track, estimate)) is not None and mismatch <= 1
        ]
        if fits:
            fire = min(fits, key=lambda fit: fit[0])[1]
        else:
            self.count += 1
            fire = Fire(self.count, estimate)
        if fire in self._earlier:
            self._earlier.remove(fire)
        if fire not in self._in_view:
            self._in_view.append(fire)
        fire.join(track, estimate)
        self._fire_of[track] = fire

    def _news(self, now_s: float) -> list[Alert]:
        label = self._source.label if self._source else ""
        self._events = {fire: fire.describe(label, self._size_hw) for fire in self._in_view}
        alerts = [fire.news(event, now_s) for fire, event in self._events.items()]
        self._earlier += [fire for fire in self._in_view if not fire.tracks and fire.anchor.fix]
        del self._earlier[:-_REMEMBERED_FIRES]
        self._in_view = [fire for fire in self._in_view if fire.tracks]
        return [alert for alert in alerts if alert]
