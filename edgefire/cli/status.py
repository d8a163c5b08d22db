"""The console as an output: a status line, alerts and problems, and the closing summary."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.live import Live
from rich.text import Text

from edgefire.cli import console
from edgefire.flight.events import Alert, Health, Problem, ProblemKind, Scored, Unseen
from edgefire.flight.outputs.sink import Sink

_REDRAW_EVERY_S = 0.25


class Status(Sink):
    """A terminal that stalls holds up no live flight, and one that dies is not written to again."""

    name = "The console"
    fails_as: ProblemKind = "console"
    patience_s = math.inf

    def __init__(self) -> None:
        self._class_names: Sequence[str] = ()
        self._frames_with: Counter[str] = Counter()
        self._frames = self._doubted = 0
        self._unseen: Counter[str] = Counter()  # files and stretches, by cause
        self._detect_ms = self._drawn_s = 0.0
        self._latest: Scored | Unseen | None = None
        self._health = Health("starting")
        self._blind_cause: str | None = None
        self._problems: Sequence[Problem] = ()
        self._flames: set[int] = set()  # events in view that have been announced as fire
        self._closed = False
        self._line = Live(
            console=console.messages,
            transient=True,
            auto_refresh=False,
            get_renderable=self._render,
            redirect_stdout=False,
        )

    def begin(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        if console.messages.is_terminal:
            with console.writing():
                self._line.start(refresh=True)

    def scored(self, scored: Scored) -> None:
        self._latest = scored
        self._frames += 1
        self._doubted += scored.doubt is not None
        self._detect_ms += scored.detect_ms
        self._frames_with.update({self._class_names[i] for i in scored.found.class_ids.tolist()})
        self._redraw()

    def unseen(self, unseen: Unseen) -> None:
        self._latest = unseen
        of_a_file = unseen.status == "unreadable" or unseen.frames > 0
        if of_a_file or unseen.cause != self._blind_cause:
            console.say(f"{unseen.status.upper()}: {unseen.reason}", "red")
        if of_a_file:
            self._unseen[unseen.cause] += 1
        else:
            self._blind_cause = unseen.cause

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        event = alert.event
        still = scored is not None and scored.source.kind == "photo"
        ignited = event.label == "fire" and event.id not in self._flames
        if alert.type == "end":
            self._flames.discard(event.id)
        elif event.position if still else alert.type == "new" or ignited:
            console.say(event.summary() + (f" in {event.source}" if still else ""), "bold")
            if event.label == "fire" and not still:
                self._flames.add(event.id)

    def health(self, health: Health) -> None:
        if self._blind_cause and health.state == "watching" and isinstance(self._latest, Scored):
            self._blind_cause = None
            console.say("Watching again.", "green")
        self._health = health
        self._tell(health.problems)
        self._redraw()

    def close(self) -> None:
        with console.writing():
            self._line.stop()
        self._closed = True

    def conclude(
        self, problems: Sequence[Problem], passed_over: Mapping[str, int] | None = None
    ) -> None:
        """Call when the flight has closed, with what was wrong in the end."""
        if not self._closed:
            return
        self._tell(problems)
        if self._frames:
            console.say(self._summary())
        if passed_over:
            console.say(f"Passed over: {_listed(passed_over)}.")
        if self._unseen:
            console.say(f"NOT SEEN, in whole or in part: {_listed(self._unseen)}.", "red")

    def _summary(self) -> str:
        found = ", ".join(f"{name} in {n}" for name, n in sorted(self._frames_with.items()))
        if not found and self._doubted == self._frames:
            found = "none showed the ground"
        elif not found:
            found = "no detections" + " in what was seen" * bool(self._doubted or self._unseen)
        counts = {"Events:": self._health.events, "Dropped": self._health.dropped}
        counts["Blind in"] = self._doubted
        rest = "".join(f" {words} {count}." for words, count in counts.items() if count)
        return (
            f"Scored {self._frames} frame{'s' * (self._frames > 1)} at "
            f"{self._detect_ms / self._frames:.1f} ms each: {found}.{rest}"
        )

    def say(self, text: str, style: str | None = None) -> None:
        """A closing remark, unless the terminal has stalled."""
        if self._closed:
            console.say(text, style)

    def _tell(self, problems: Sequence[Problem]) -> None:
        for problem in problems:
            if problem not in self._problems:
                console.say(problem.text, "yellow")
        self._problems = problems

    def _redraw(self) -> None:
        if self._line.is_started and time.monotonic() - self._drawn_s >= _REDRAW_EVERY_S:
            self._drawn_s = time.monotonic()
            with console.writing():
                self._line.refresh()

    def _render(self) -> Text:
        latest = self._latest
        if latest is None:
            return Text("Waiting for the first frame")
        if isinstance(latest, Unseen):
            return Text(f"{latest.status.upper()}: {latest.cause}", "bold red")
        clear = (f"BLIND: {latest.doubt.cause}", "bold red") if latest.doubt else ("clear", "green")
        best: dict[str, float] = {}
        for class_id, score in zip(latest.found.class_ids, latest.found.scores, strict=True):
            best.setdefault(self._class_names[class_id], float(score))
        found = ", ".join(f"{name.upper()} {score:.0%}" for name, score in best.items())
        age = "" if latest.age_ms is None else f"age {latest.age_ms:.0f} ms  "
        return Text.assemble(
            f"frame {self._frames}  {self._health.fps:.0f} fps  {latest.detect_ms:.0f} ms  {age}",
            (console.printable(found), "bold red") if found else clear,
        )


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} ({count})" for reason, count in sorted(counts.items()))
