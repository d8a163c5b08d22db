"""A live flight's record that could not be started, as on a full disk, starts when it can."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from edgefire.errors import InputError
from edgefire.flight.events import Alert, Health, Problem, Scored, Unseen
from edgefire.flight.outputs import recording
from edgefire.flight.outputs.sink import Sink


class Retrying(Sink):
    """Stands in for the sinks that `open_sinks` will give, and keeps the alerts for them."""

    wants_pixels = True

    def __init__(self, open_sinks: Callable[[], Iterable[Sink]], problem: Problem) -> None:
        self._open_sinks, self._problem, self.fails_as = open_sinks, problem, problem.kind
        self.name = "The writer of the records"
        self._sinks: list[Sink] = []
        self._class_names: Sequence[str] = ()
        self._alerts: list[Alert] = []
        self._frames: list[Scored] = []  # those that raised the alerts, without their pixels
        self._tried_s = time.monotonic()

    def begin(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        if not self._sinks:
            self._alerts.append(alert)
        for sink in self._sinks:
            sink.alert(alert, scored)

    def scored(self, scored: Scored) -> None:
        if scored.alerts and not self._sinks:
            self._frames.append(replace(scored, frame=None))
        for sink in self._sinks:
            sink.scored(scored)

    def unseen(self, unseen: Unseen) -> None:
        for sink in self._sinks:
            sink.unseen(unseen)

    def health(self, health: Health) -> None:
        due = time.monotonic() - self._tried_s >= recording.RETRY_AFTER_S
        if not self._sinks and (due or health.state == "stopped"):
            self._try()
        for sink in self._sinks:
            sink.health(health)

    def problem(self) -> Problem | None:
        if not self._sinks:
            return self._problem
        return next(filter(None, (sink.problem() for sink in self._sinks)), None)

    def close(self) -> None:
        for sink in self._sinks:
            sink.close()

    def _try(self) -> None:
        self._tried_s = time.monotonic()
        try:
            self._sinks = list(self._open_sinks())
        except (OSError, InputError):
            return
        for sink in self._sinks:
            sink.begin(self._class_names)
        for alert in self._alerts:
            self.alert(alert, None)
        for scored in self._frames:
            self.scored(scored)
        self._alerts, self._frames = [], []
