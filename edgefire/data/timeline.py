"""A video's clock: each frame's time, the stretches with no frame, and how far damage reaches."""

from __future__ import annotations

import math
from dataclasses import dataclass

# Recorders drop a frame now and then, and stamp others late. Where nothing else is amiss, a pause
# up to this long is no loss.
_PAUSE_S = 0.25
_MOST_PAUSES = 64


@dataclass(frozen=True)
class Gap:
    """A stretch of a video that gave no frame, in seconds from its start."""

    start_s: float
    end_s: float | None  # None: up to an end that the file does not state

    def __str__(self) -> str:
        if self.end_s == self.start_s:
            return f"for a moment at {self.start_s:.2f} s"
        end = "its end" if self.end_s is None else f"{self.end_s:.2f} s"
        return f"from {self.start_s:.2f} s to {end}"


class Timeline:
    """Takes the frames in the order of showing. Times count from `start_s`, and never go back."""

    def __init__(self, fps: float, start_s: float | None) -> None:
        self._step_s = 1 / fps
        self._offset_s = None if start_s is None else -start_s
        self._latest_s = -math.inf
        self.due_s = 0.0  # when the next frame should come
        self.damaged = False  # the latest frame
        self._broken_s: list[float] = []  # the stamps of bad packets that no frame has reached
        self._pauses: list[Gap] = []  # since the last key frame: losses, if damage shows

    def break_at(self, stamp_s: float | None) -> None:
        """A packet was incomplete, or could not be decoded."""
        stamp_s = -math.inf if stamp_s is None else stamp_s
        self._broken_s = [*self._broken_s[:_MOST_PAUSES], stamp_s]

    def is_stale(self, stamp_s: float | None, key: bool) -> bool:
        """After a loss a decoder can give a frame from before it, whose time was named as a gap."""
        return self.damaged and not key and stamp_s is not None and self._goes_back(stamp_s)

    def place(
        self, stamp_s: float | None, lasts_s: float, key: bool, corrupt: bool
    ) -> tuple[float, list[Gap]]:
        """The frame's time, and the gaps that it has brought to light."""
        time_s = self._time_of(stamp_s)
        now_s = math.inf if stamp_s is None else stamp_s
        broken = [at_s for at_s in self._broken_s if at_s <= now_s]
        self._broken_s = [at_s for at_s in self._broken_s if at_s > now_s]
        late_s = time_s - self.due_s
        if late_s > self._step_s / 2:
            self._pauses = [*self._pauses[-_MOST_PAUSES:], Gap(self.due_s, time_s)]
        lost = late_s > max(_PAUSE_S, self._step_s / 2)
        harmed = corrupt or lost or self.damaged or bool(broken)
        gaps = self._pauses if harmed else []
        if broken and key and not gaps and now_s not in broken:
            gaps = [Gap(time_s, time_s)]  # without stamps, the length of what was lost is unknown
        if harmed or key:
            self._pauses = []
        self.damaged = corrupt or now_s in broken or (harmed and not key)
        self._latest_s, self.due_s = time_s, time_s + max(lasts_s, self._step_s)
        return time_s, gaps

    def finish(self, end_s: float | None) -> list[Gap]:
        """`end_s` is how long the file says that it is."""
        harmed = self.damaged or bool(self._broken_s)
        allowed_s = self._step_s / 2 if harmed else max(_PAUSE_S, self._step_s / 2)
        if end_s is not None and end_s - self.due_s > allowed_s:
            return [*self._pauses, Gap(self.due_s, end_s)]
        return [*self._pauses, Gap(self.due_s, None)] if self._broken_s else []

    def _time_of(self, stamp_s: float | None) -> float:
        """A raw stream has no time stamps, and joined recordings have some that go back."""
        if stamp_s is None:
            return self.due_s
        if self._offset_s is None or self._goes_back(stamp_s):
            self._offset_s = self.due_s - stamp_s
        return max(stamp_s + self._offset_s, self._latest_s + 1e-6, 0.0)

    def _goes_back(self, stamp_s: float) -> bool:
        return stamp_s + (self._offset_s or 0.0) < self._latest_s - _PAUSE_S
