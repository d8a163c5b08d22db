"""What the pilot is told, and when.

A text is not acknowledged. It counts as heard by a ground station only if that station's heartbeats
came just before it and just after it. A station that appears, or returns from out of range, gets
the present state and then every fire that it has missed, the newest first.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from edgefire.flight.events import Alert, Event, Health, ProblemKind

CRITICAL, WARNING, INFO = 2, 4, 6
LONGEST_TEXT = 50
# Stations beat once a second, so this allows for one lost beat.
AWAY_AFTER_S = 2.5

_PROBLEM_TEXTS: dict[ProblemKind, str] = {
    "second look": "edgefire: second look off, alerts go on",
    "search": "edgefire: small flames may be missed",
    "recording": "edgefire: recording stopped, alerts go on",
    "page": "edgefire: live page is down, alerts go on",
    "output": "edgefire: an output failed, alerts go on",
}
_REPEATS_AFTER_S = (4.0, 15.0)
_HEARD_ENOUGH = 2  # times, as a text can be lost on a link that is up
_UPDATE_GAP_S, _STATE_GAP_S, _PROBLEM_GAP_S = 15.0, 3.0, 60.0
_BLIND_EVERY_S, _WATCHING_EVERY_S = 10.0, 30.0
# A camera that fails again this soon must then work for a while, or it would flood the screen.
_FLAPPING_WITHIN_S, _PROVEN_AFTER_S = 10.0, 5.0
# A signed text is at most 76 bytes, so old news takes 152 of a 57,600-baud radio's 5,760 a second.
_BETWEEN_TEXTS_S, _BETWEEN_OLD_TEXTS_S = 0.25, 0.5
_MOST_HEARD_FIRES, _MOST_STATIONS = 200, 8


@dataclass(eq=False)
class _Notice:
    text: str
    severity: int
    due_s: float
    repeats_s: list[float] = field(default_factory=list)
    every_s: float = math.inf
    event: Event | None = None
    sent_s: float = -math.inf
    needed: int = 1  # times that a station must hear it
    owed: bool = False  # to a station that has just returned
    heard: Counter[Hashable] = field(default_factory=Counter)  # times, by each station


@dataclass
class _Station:
    beat_s: float
    sent: list[tuple[_Notice, Counter[Hashable]]] = field(default_factory=list)  # since that beat


class Pilot:
    """Holds no clock and no link: `next_text` is asked what to send now."""

    def __init__(self, replay: bool = False) -> None:
        self._mark = "REPLAY " if replay else ""
        self._state: _Notice | None = None
        self._health = Health("starting")
        self._fires: dict[int, _Notice] = {}  # by event id, with the latest news last
        self._problems: dict[ProblemKind, _Notice] = {}
        self._stations: dict[Hashable, _Station] = {}
        self._sent_s = self._changed_s = self._recovered_s = -math.inf
        self._flapping = False
        self._told_unlocated: str | None = None

    def alert(self, alert: Alert, now_s: float) -> None:
        event, notice = alert.event, self._fires.get(alert.event.id)
        text = self._word(event)
        if notice and notice.event and alert.type != "new" and notice.event.label == event.label:
            if alert.type == "update" or notice.event.where() != event.where():
                first_place = event.position and not notice.event.position
                due_s = now_s if first_place else notice.sent_s + _UPDATE_GAP_S
                if self._all_have_heard(notice):
                    notice.needed = 1
                notice.due_s, notice.heard = min(notice.due_s, due_s), Counter()
            notice.text, notice.event = text, event
        elif alert.type != "end" or notice:
            self._fires.pop(event.id, None)
            self._fires[event.id] = notice = _Notice(text, CRITICAL, now_s, event=event)
            if event.label != "test":
                notice.repeats_s, notice.needed = list(_REPEATS_AFTER_S), _HEARD_ENOUGH
            heard = [key for key, old in self._fires.items() if self._all_have_heard(old)]
            for key in heard[:-_MOST_HEARD_FIRES]:
                del self._fires[key]

    def recall(self, events: list[Event], now_s: float) -> None:
        """Fires of an earlier run, oldest first. This run will give their numbers to others."""
        for number, event in enumerate(events, 1):
            text = f"EARLIER {event.label.upper()} {event.where()}"
            # As if it had been sent into silence, so it waits for a station.
            notice = _Notice(text, CRITICAL, math.inf, event=event, sent_s=now_s)
            if self.stations(now_s):
                notice.due_s, notice.owed = now_s, True
            self._fires[-number], notice.needed = notice, _HEARD_ENOUGH

    def health(self, health: Health, now_s: float) -> None:
        if self._health.state == "stopped":
            return
        before, self._health = self._health, health
        self._note_problems({p.kind for p in before.problems}, now_s)
        state, changed = self._state, health.state != before.state
        if changed:
            self._changed_s = now_s
        if health.state == "stopped":
            self._stop(health.cause, now_s)
        elif health.cause:
            text = f"edgefire BLIND: {health.cause}"
            if state and state.severity == CRITICAL:
                state.text = text
            else:
                self._state = _Notice(text, CRITICAL, now_s, [2.0], _BLIND_EVERY_S)
                self._flapping = now_s - self._recovered_s < _FLAPPING_WITHIN_S
        elif health.state == "watching" and state and state.severity == CRITICAL:
            if not self._flapping or now_s - self._changed_s >= _PROVEN_AFTER_S:
                self._recovered_s = now_s
                self._state = _Notice("edgefire watching again", WARNING, now_s)
            elif changed:
                state.repeats_s = []
        elif health.state == "watching":
            self._note_watching(now_s)

    def heartbeat(self, name: Hashable, now_s: float) -> None:
        """A ground station has been heard, on a route by which it would hear us."""
        station = self._stations.pop(name, None)
        self._stations[name] = _Station(now_s)
        if len(self._stations) > _MOST_STATIONS:
            del self._stations[next(iter(self._stations))]
        if station and now_s - station.beat_s <= AWAY_AFTER_S:
            for _, heard in station.sent:
                heard[name] += 1
            return
        standing = [self._problems.get(problem.kind) for problem in self._health.problems]
        for notice in filter(None, [self._state, *standing]):
            if notice is self._state or not notice.heard[name]:
                notice.due_s, notice.owed = now_s, notice.sent_s > -math.inf
        stopped = self._health.state == "stopped"
        for notice in self._fires.values():
            if (times := notice.heard[name]) < (1 if stopped else notice.needed):
                notice.due_s, notice.owed = now_s, notice.sent_s > -math.inf and not times
                if times + 1 < notice.needed and not stopped:
                    notice.repeats_s = notice.repeats_s or [_REPEATS_AFTER_S[-1]]

    def stations(self, now_s: float) -> list[Hashable]:
        """Those that are there now."""
        return [key for key, at in self._stations.items() if now_s - at.beat_s <= AWAY_AFTER_S]

    def next_text(self, now_s: float) -> tuple[int, str] | None:
        """The severity and the text. The caller must send it."""
        if now_s - self._sent_s < _BETWEEN_TEXTS_S or not (notice := self._most_urgent(now_s)):
            return None
        is_old = notice.sent_s > -math.inf and notice is not self._state
        if is_old and now_s - self._sent_s < _BETWEEN_OLD_TEXTS_S:
            return None
        notice.due_s = now_s + (notice.repeats_s.pop(0) if notice.repeats_s else notice.every_s)
        notice.sent_s, notice.owed, self._sent_s = now_s, False, now_s
        for name in self.stations(now_s):
            self._stations[name].sent.append((notice, notice.heard))
        if notice is self._state and notice.severity == INFO:
            self._told_unlocated = self._health.unlocated
        elif notice is not self._state and self._state and self._health.state == "stopped":
            self._state.due_s = now_s  # the last word must be that detection is off
        return notice.severity, (self._mark + notice.text)[:LONGEST_TEXT]

    def all_sent(self, now_s: float) -> bool:
        return self._most_urgent(now_s) is None

    def unheard(self) -> list[Event]:
        """The fires of which no ground station is known to have heard the latest."""
        notices = self._fires.values()
        return [n.event for n in notices if n.event and not any(n.heard.values())]

    def give_up(self) -> None:
        """There is time for the last word only."""
        for notice in self._fires.values():
            notice.due_s = math.inf

    def _word(self, event: Event) -> str:
        """The score is what a long text can best spare."""
        text = event.summary()
        fits = len(self._mark + text) <= LONGEST_TEXT
        return text if fits else f"{event.label.upper()} {event.where()} #{event.id}"

    def _most_urgent(self, now_s: float) -> _Notice | None:
        state = self._state if self._state and self._state.due_s <= now_s else None
        fires = [notice for notice in self._fires.values() if notice.due_s <= now_s]
        urgent = state and (state.owed or state.severity == CRITICAL)
        ranked = [
            state if urgent and self._health.state != "stopped" else None,
            *(notice for notice in fires if notice.sent_s == -math.inf),
            *(notice for notice in reversed(fires) if notice.owed),
            *(fires if self._health.state == "stopped" else ()),
            state,
            *(notice for notice in self._problems.values() if notice.due_s <= now_s),
            *fires,
        ]
        return next(filter(None, ranked), None)

    def _all_have_heard(self, notice: _Notice) -> bool:
        return bool(self._stations) and all(notice.heard[name] for name in self._stations)

    def _note_problems(self, before: set[ProblemKind], now_s: float) -> None:
        """Each kind is told as it begins, but not more than once a minute."""
        kinds = {problem.kind for problem in self._health.problems}
        for kind, text in _PROBLEM_TEXTS.items():
            if kind in kinds - before:
                notice = self._problems.setdefault(kind, _Notice(text, WARNING, now_s))
                notice.due_s, notice.heard = max(now_s, notice.sent_s + _PROBLEM_GAP_S), Counter()
            elif kind in self._problems and kind not in kinds:
                self._problems[kind].due_s = math.inf

    def _note_watching(self, now_s: float) -> None:
        health, state = self._health, self._state
        if state and state.severity == WARNING and state.due_s < math.inf:
            return  # "watching again" has yet to go out
        rate = f" {health.fps:.0f} fps" if health.fps >= 1 else ""
        text = f"edgefire watching{rate}" + (f", {health.unlocated}" if health.unlocated else "")
        if state is None:
            state = _Notice(text, INFO, now_s, every_s=_WATCHING_EVERY_S)
        elif state.sent_s > -math.inf:
            news = health.unlocated != self._told_unlocated
            due_s = state.sent_s + (_STATE_GAP_S if news else _WATCHING_EVERY_S)
            state.due_s, state.every_s = state.due_s if state.owed else due_s, _WATCHING_EVERY_S
        state.text, state.severity = text, INFO
        self._state = state

    def _stop(self, cause: str | None, now_s: float) -> None:
        """Repeats are dropped. What is news still goes out, before the last word."""
        self._problems.clear()
        for notice in self._fires.values():
            waiting = notice.due_s < math.inf and not any(notice.heard.values())
            in_flight = any(notice is n for at in self._stations.values() for n, _ in at.sent)
            news = notice.owed or (waiting and not in_flight)
            notice.due_s, notice.repeats_s = now_s if news else math.inf, []
        if cause:
            self._state = _Notice(f"edgefire BLIND: {cause}", CRITICAL, now_s)
        else:
            self._state = _Notice("edgefire stopped, detection is off", WARNING, now_s)
