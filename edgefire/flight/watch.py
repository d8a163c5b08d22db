"""The way of one frame: look at it, turn its boxes into alerts, and hand both to the outputs."""

from __future__ import annotations

import math
import threading
import time
from typing import Protocol

from edgefire.errors import DetectorFault, EdgefireError
from edgefire.flight.alerts.alerter import Alerter
from edgefire.flight.doubt.judge import DAMAGED, Doubt, Judge, judge_photo
from edgefire.flight.doubt.motion import Motion
from edgefire.flight.doubt.stretches import Stretches
from edgefire.flight.events import Problem, Scored, Unseen
from edgefire.flight.health import Monitor
from edgefire.flight.outputs.dispatch import Dispatcher
from edgefire.flight.sources.capture import Capture, Source
from edgefire.runtime.frame import Frame
from edgefire.sight import Seen

DETECTOR_FAULT = "detector fault"
# Some faults, such as CUDA's sticky errors, last as long as the process does.
GIVE_UP_AFTER_S, _GIVE_UP_AFTER_FRAMES = 5.0, 3


class Looks(Protocol):
    """What a flight needs of `edgefire.sight.Sight`."""

    @property
    def class_names(self) -> tuple[str, ...]: ...
    def look(self, frame: Frame, time_s: float | None = None) -> Seen: ...
    def search(self, spare_s: float) -> None: ...
    def forget(self) -> None: ...


class Watch:
    """`latency_s` is the camera's, and counts towards a result's age."""

    def __init__(
        self,
        sight: Looks,
        alerter: Alerter,
        monitor: Monitor,
        outputs: Dispatcher,
        motion: Motion,
        latency_s: float = 0.0,
    ) -> None:
        self._sight, self._alerter, self._monitor = sight, alerter, monitor
        self._outputs, self._latency_s = outputs, latency_s
        self._source: Source | None = None
        self._motion, self._judge, self._stretches = motion, Judge(), Stretches()
        self.unseen = 0  # files, and stretches of them
        self._alerting = threading.Lock()
        self._faults, self._first_fault_s = 0, math.inf  # of those in a row

    @property
    def failing(self) -> bool:
        """The latest frame met a fault of the detector's."""
        return self._faults > 0

    @property
    def hopeless(self) -> bool:
        """So has every frame for a while."""
        lasted_s = time.monotonic() - self._first_fault_s
        return self._faults >= _GIVE_UP_AFTER_FRAMES and lasted_s >= GIVE_UP_AFTER_S

    def score(self, capture: Capture) -> Scored:
        """A fault of the detector's is told to the outputs, and then raised."""
        started_s = time.monotonic()
        with self._monitor.busy():
            seen = self._look(capture)
            detect_ms = (time.monotonic() - started_s) * 1000
            with self._alerting:
                return self._tell(capture, seen, self._doubt(capture), detect_ms)

    def miss(self, unseen: Unseen) -> None:
        """A file, or a stretch of one, that gave no frame."""
        with self._alerting:
            self._name([*self._stretches.finish(), unseen])

    def search(self, spare_s: float) -> None:
        """The frame itself has been scored, so a fault here is not blindness."""
        try:
            with self._monitor.busy():
                self._sight.search(spare_s)
        except EdgefireError as error:
            text = f"The search for small flames has failed: {error}"
            self._monitor.complain(Problem("search", text))

    def finish(self) -> None:
        """Every fire goes out of view. A thread that hangs in a pose source is not waited for."""
        if self._alerting.acquire(timeout=1):
            for alert in self._alerter.finish():
                self._outputs.alert(alert, None)
            self._name(self._stretches.finish())
            self._alerting.release()

    def _name(self, parts: list[Unseen]) -> None:
        for unseen in parts:
            self.unseen += 1
            self._outputs.unseen(unseen)

    def _doubt(self, capture: Capture) -> Doubt | None:
        if capture.source.kind == "photo":
            return judge_photo(capture.frame)
        doubt = self._judge(capture.frame, capture.time_s, lambda: self._motion(capture))
        return Doubt(DAMAGED) if capture.coding and capture.coding.damaged else doubt

    def _look(self, capture: Capture) -> Seen:
        source = capture.source
        try:
            if self._source not in (None, source):
                self._sight.forget()
            # A frozen camera that has reconnected does not start with a clean sheet.
            if source is not self._source and source.kind != "camera":
                self._judge = Judge(self._monitor.live)
            self._source = source
            if source.kind == "photo":
                seen = self._sight.look(capture.frame)
            else:
                seen = self._sight.look(capture.frame, capture.time_s)
        except EdgefireError as error:
            if capture.arrived_s is not None or isinstance(error, DetectorFault):
                self._faults += 1
                self._first_fault_s = min(self._first_fault_s, time.monotonic())
                self._monitor.fault(source.label, str(error), DETECTOR_FAULT)
            raise
        self._faults, self._first_fault_s = 0, math.inf
        if seen.trouble:
            text = f"The second look has failed, so expect more false alerts: {seen.trouble}"
            self._monitor.complain(Problem("second look", text))
        return seen

    def _tell(self, capture: Capture, seen: Seen, doubt: Doubt | None, detect_ms: float) -> Scored:
        label, blind = capture.source.label, None
        if not self._monitor.live:
            self._name(self._stretches.add(capture, doubt))
        elif doubt:
            reason = f"The picture from {label} {doubt.words}."
            blind = Unseen(label, "blind", reason, doubt.cause, doubt.for_s)
        findings = self._alerter.observe(capture, seen.found)
        age_s = None if capture.arrived_s is None else time.monotonic() - capture.arrived_s
        scored = Scored(
            capture.source,
            capture.index,
            capture.time_s,
            (capture.frame.height, capture.frame.width),
            capture.frame,
            seen.found,
            seen.doubted,
            detect_ms,
            unjudged=seen.trouble,
            events=findings.events,
            alerts=tuple(findings.alerts),
            aircraft=findings.aircraft,
            dropped=capture.dropped,
            age_ms=None if age_s is None else round((age_s + self._latency_s) * 1000, 1),
            recovered_after_s=self._monitor.saw(age_s or 0.0, blind),
            doubt=doubt,
        )
        self._outputs.scored(scored)
        self._monitor.count(scored, self._alerter.count, self._alerter.unlocated)
        return scored
