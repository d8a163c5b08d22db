"""Knowing when a flight is blind, and saying so.

The scoring thread tells a `Monitor` what it does. In a live flight another thread calls `check`,
so that there is somebody to speak up when the first one hangs.
"""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from edgefire.flight.events import Health, Problem, ProblemKind, Scored, Unseen
from edgefire.flight.outputs.dispatch import Dispatcher

BLIND_AFTER_S = 2.0
STEADY_AFTER_S = 1.0  # of sight, before a recovery is announced
_REPORT_EVERY_S = 1.0
_PROBLEM_LASTS_S = 10.0  # after it was last met, so that one which comes and goes is told once


class Monitor:
    """`silence` is why no frames come, until the source gives a better reason."""

    def __init__(self, outputs: Dispatcher, live: bool, silence: Unseen) -> None:
        self._outputs, self.live = outputs, live
        self.silence = silence
        self.health = Health("starting")  # as last reported
        self._next = self.health  # as it will be reported
        self._lock = threading.RLock()
        self._recent_s: deque[float] = deque(maxlen=64)  # when the last frames were scored
        self._seen_s = time.monotonic()
        self._reported_s = self._recovered_s = -math.inf
        self._busy_since_s = math.inf
        self._blind = False
        self._fault: Unseen | None = None  # the detector's, on the latest frame
        self._doubt: Unseen | None = None  # about the latest frame's picture
        self._problems: dict[ProblemKind, tuple[Problem, float]] = {}  # and when it was last met

    def begin(self) -> None:
        """Time without sight counts from now."""
        self._seen_s = time.monotonic()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Round work on a frame: if that takes long, the camera is not to blame."""
        self._busy_since_s = time.monotonic()
        try:
            yield
        finally:
            self._busy_since_s = math.inf

    def saw(self, age_s: float, doubt: Unseen | None = None) -> float | None:
        """A result is ready. Returns the time without sight that it ends, if any."""
        with self._lock:
            now_s, recovered_after_s = time.monotonic(), None
            # A doubted or late result still counts for its fires, but not as sight.
            self._doubt = doubt
            if doubt:
                self._seen_s = min(self._seen_s, now_s - min(doubt.blind_s, BLIND_AFTER_S))
            elif age_s < BLIND_AFTER_S:
                if self._blind or self._fault:
                    recovered_after_s = now_s - self._seen_s
                if self._blind:
                    self._recovered_s = now_s
                self._seen_s, self._blind = now_s, False
            self._fault = None
            self._recent_s.append(now_s)
            return recovered_after_s

    def count(self, scored: Scored, events: int, unlocated: str | None) -> None:
        with self._lock:
            self._next = replace(
                self._next,
                frames=self._next.frames + 1,
                age_ms=scored.age_ms,
                dropped=scored.dropped,
                events=events,
                unlocated=unlocated,
            )
            if not self.live:
                self._report(replace(self._next, state="watching"))

    def fault(self, label: str, reason: str, cause: str) -> None:
        """A frame could not be scored."""
        with self._lock:
            self._fault = Unseen(label, "blind", reason, cause, time.monotonic() - self._seen_s)
            self._outputs.unseen(self._fault)

    def complain(self, problem: Problem) -> None:
        """The first wording of a kind stands for as long as that kind goes on."""
        with self._lock:
            first = next((old for old in self._own_problems() if old.kind == problem.kind), problem)
            self._problems[problem.kind] = (first, time.monotonic())

    def problems(self) -> tuple[Problem, ...]:
        with self._lock:
            return (*self._own_problems(), *self._outputs.problems())

    def check(self) -> None:
        with self._lock:
            now_s, health = time.monotonic(), self._next
            if (blind_s := now_s - self._seen_s) >= BLIND_AFTER_S:
                if not self._blind or now_s - self._reported_s >= _REPORT_EVERY_S:
                    unseen = replace(self._why_blind(now_s), blind_s=blind_s, at_s=now_s)
                    self._blind, self._reported_s = True, -math.inf
                    self._outputs.unseen(unseen)
                    health = replace(health, state="blind", cause=unseen.cause)
            elif health.frames and self._is_steady():
                health = replace(health, state="watching", cause=None)
            self._report(health)

    def stopped(self, cause: str | None) -> None:
        """The last report. A `cause` says that nobody asked for the stop."""
        with self._lock:
            self._report(replace(self._next, state="stopped", cause=cause))

    def _is_steady(self) -> bool:
        return not self._doubt and self._seen_s - self._recovered_s >= STEADY_AFTER_S

    def _own_problems(self) -> list[Problem]:
        since_s = time.monotonic() - _PROBLEM_LASTS_S if self.live else -math.inf
        return [problem for problem, met_s in self._problems.values() if met_s > since_s]

    def _why_blind(self, now_s: float) -> Unseen:
        if self._doubt and now_s - self._doubt.at_s < BLIND_AFTER_S:
            return self._doubt
        slow = self._recent_s and self._recent_s[-1] > self._seen_s and self._busy_since_s < now_s
        if slow or now_s - self._busy_since_s > BLIND_AFTER_S / 2:
            reason = f"The detector is stuck, or needs over {BLIND_AFTER_S:.0f} s for a frame."
            return Unseen(self.silence.label, "blind", reason, "detector stuck")
        if self._fault and now_s - self._fault.at_s < BLIND_AFTER_S / 2:
            return self._fault
        return self.silence

    def _report(self, health: Health) -> None:
        now_s, before, self._next = time.monotonic(), self.health, health
        due = health.state != before.state or now_s - self._reported_s >= _REPORT_EVERY_S
        if before.state == "stopped" or not due:
            return
        recent_s = [time_s for time_s in self._recent_s if now_s - time_s < 2 * BLIND_AFTER_S]
        fps = (len(recent_s) - 1) / (now_s - recent_s[0]) if len(recent_s) > 1 else 0.0
        self._reported_s = now_s
        self.health = replace(
            health,
            fps=0.0 if self._blind else round(fps, 1),
            age_ms=None if self._blind else health.age_ms,
            problems=self.problems(),
            at_s=now_s,
        )
        self._outputs.health(self.health)
