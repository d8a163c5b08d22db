"""What a flight tells its outputs: frames, alerts, health and problems.

These are values. An output decides by their fields, never by their sentences, and words them as its
medium allows. Each has `at_s`, the `time.monotonic()` at which it came about, because an output
that is behind gets it later.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal

from edgefire.flight.doubt.judge import Doubt
from edgefire.flight.sources.capture import Source
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame

Box = tuple[float, float, float, float]
Label = Literal["fire", "smoke", "test"]
ProblemKind = Literal[
    "second look",  # it has failed, so the boxes are the network's own
    "search",  # the closer look between a camera's frames has failed
    "poses",  # a pose source has raised, or given an impossible pose
    "pilot",  # texts may not reach the ground station
    "broker",  # alerts are waiting for the MQTT broker
    "recording",  # a log, a picture or a video cannot be written
    "page",  # the live page is not served
    "console",  # the terminal has gone
    "output",  # any other output has raised, hangs, or did not open
    "behind",  # an output has left frames out, but no alert
]


def _now() -> Any:
    return field(default_factory=time.monotonic, repr=False, compare=False)


def utc(at_s: float | None = None) -> str:
    """A moment of `time.monotonic()`, by default this one, in ISO 8601."""
    ago_s = 0.0 if at_s is None else time.monotonic() - at_s
    moment = datetime.fromtimestamp(time.time() - ago_s, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Position:
    lat: float
    lon: float
    radius_m: float


@dataclass(frozen=True)
class Event:
    """One fire, as it is known now."""

    id: int
    label: Label
    score: float
    source: str = ""
    box: Box | None = None
    position: Position | None = None
    bearing_deg: float | None = None  # from `seen_from`, clockwise from north
    seen_from: tuple[float, float] | None = None  # the aircraft's latitude and longitude
    unlocated: str | None = None  # why there is no position

    def where(self) -> str:
        if place := self.position:
            return f"{place.lat:.5f},{place.lon:.5f} +-{place.radius_m:.0f}m"
        if self.bearing_deg is not None:
            return f"bearing {round(self.bearing_deg) % 360:03d}"
        return "no position"

    def summary(self) -> str:
        """One short line of ASCII."""
        if self.label == "test":
            return "TEST alert from edgefire, not a real one"
        return f"{self.label.upper()} {self.score:.0%} {self.where()} #{self.id}"


TEST_EVENT = Event(0, "test", 1.0)


@dataclass(frozen=True)
class Alert:
    """News of a fire. Each key of its JSON is an attribute: `alert.label`, `alert.position.lat`."""

    type: Literal["new", "update", "end"]  # "end" means out of view, not put out
    event: Event
    time: str = field(default_factory=utc)
    at_s: float = _now()

    def __getattr__(self, name: str) -> Any:
        if name not in Event.__dataclass_fields__:
            raise AttributeError(f"'Alert' object has no attribute '{name}'")
        return getattr(self.event, name)

    def __str__(self) -> str:
        return f"{self.type}: {self.event.summary()}"

    def record(self) -> dict[str, object]:
        """Ready for `json.dumps`."""
        place = self.event.position
        fields = vars(self.event) | {"position": dict(vars(place)) if place else None}
        return {"type": self.type, "time": self.time, **fields}


@dataclass(frozen=True)
class Scored:
    """A frame that was looked at."""

    source: Source
    index: int  # within its source
    time_s: float  # the frame's own time
    size_hw: tuple[int, int]
    frame: Frame | None  # None for an output that wants no pixels, or is behind
    found: Detections
    doubted: Detections  # what the second look turned down
    detect_ms: float = 0.0
    unjudged: str | None = None  # why the second look did not judge this frame
    events: dict[int, Event] = field(default_factory=dict)  # by the index of their detections
    alerts: tuple[Alert, ...] = ()
    aircraft: tuple[float, float] | None = None  # latitude and longitude, about once a second
    dropped: int = 0  # a camera's frames that a newer one has replaced, so far
    age_ms: float | None = None  # of a live frame, when its result was ready
    recovered_after_s: float | None = None  # on the first frame after a blind period
    doubt: Doubt | None = None  # why it is no proof if nothing was found
    at_s: float = _now()


@dataclass(frozen=True)
class Unseen:
    """Something that was not looked at. It never has detections, not even an empty list."""

    label: str
    status: Literal["unreadable", "blind"]
    reason: str
    cause: str = "unreadable file"  # a few fixed words, short enough for the pilot
    blind_s: float = 0.0  # since a frame was last seen
    from_s: float | None = None  # into a video, for a stretch of one
    to_s: float | None = None  # None with a `from_s`: up to an end that the file does not state
    frames: int = 0  # of a file that were scored all the same, each with its `Scored.doubt`
    at_s: float = _now()


@dataclass(frozen=True)
class Problem:
    """Something is wrong, but the flight goes on. `text` stays the same while it lasts."""

    kind: ProblemKind
    text: str


@dataclass(frozen=True)
class Health:
    """Sent once a second and at every change of state."""

    state: Literal["starting", "watching", "blind", "stopped"]
    cause: str | None = None  # of being blind, or of a stop that nobody asked for
    fps: float = 0.0
    age_ms: float | None = None
    frames: int = 0
    dropped: int = 0
    events: int = 0
    unlocated: str | None = None  # why a fire would get no position now
    problems: tuple[Problem, ...] = ()
    at_s: float = _now()

    def record(self) -> dict[str, object]:
        """Ready for `json.dumps`."""
        return {name: value for name, value in vars(self).items() if name != "at_s"} | {
            "problems": [dict(vars(problem)) for problem in self.problems],
            "warnings": [problem.text for problem in self.problems],
        }
