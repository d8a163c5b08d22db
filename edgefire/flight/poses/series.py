"""Values over time, read back at any moment."""

from __future__ import annotations

import bisect
import math
from collections import deque
from collections.abc import Sequence

_LONGEST_GAP_S = 2.0
_PREDICT_S = 0.3
_HOLD_S = 1.0
_CLOCK_DRIFT = 1e-3
_RESTART_S = 1.0


class Series:
    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=1024)
        self._values: deque[Sequence[float]] = deque(maxlen=1024)

    @property
    def latest(self) -> Sequence[float] | None:
        return self._values[-1] if self._values else None

    def add(self, time_s: float, values: Sequence[float]) -> None:
        if not all(map(math.isfinite, values)):
            return
        while self._times and self._times[-1] >= time_s - 1e-3:
            self._times.pop()
            self._values.pop()
        self._times.append(time_s)
        self._values.append(values)

    def add_quaternion(self, time_s: float, wxyz: Sequence[float]) -> None:
        """q and -q are one rotation, so the one nearer to the last is kept."""
        if abs(math.hypot(*wxyz) - 1) < 0.1:
            agreement = sum(a * b for a, b in zip(wxyz, self.latest or wxyz, strict=True))
            self.add(time_s, wxyz if agreement >= 0 else [-part for part in wxyz])

    def at(self, time_s: float) -> Sequence[float] | None:
        """Interpolated, or carried on a little past the newest value. None where data is stale."""
        times = self._times
        after = bisect.bisect_right(times, time_s)
        if after == 0:
            return None
        if after == len(times) or times[after] - times[after - 1] > _LONGEST_GAP_S:
            after -= 1
            if time_s - times[after] > _HOLD_S:
                return None
            if after == 0 or not 0.01 < times[after] - times[after - 1] <= _LONGEST_GAP_S:
                return self._values[after]
            time_s = min(time_s, times[after] + _PREDICT_S)
        share = (time_s - times[after - 1]) / (times[after] - times[after - 1])
        pairs = zip(self._values[after - 1], self._values[after], strict=True)
        return [early + share * (late - early) for early, late in pairs]

    def distance_s(self, time_s: float) -> float:
        """To the nearest value: a measure of how much `at` had to guess."""
        after = bisect.bisect_right(self._times, time_s)
        near = range(max(after - 1, 0), min(after + 1, len(self._times)))
        return min((abs(self._times[index] - time_s) for index in near), default=0.0)


class Clock:
    """Turns a sender's time since boot into ours, by the quickest delivery seen."""

    def __init__(self) -> None:
        self._offset_s, self._boot_s = math.inf, 0.0
        self.restarts = 0

    def local_s(self, boot_ms: int, arrival_s: float) -> float:
        boot_s = boot_ms / 1000
        passed_s, self._boot_s = boot_s - self._boot_s, boot_s
        if passed_s < -_RESTART_S:
            self.restarts += 1
            self._offset_s = math.inf
        if not boot_ms:  # a device that does not fill its clock in
            return arrival_s
        drifted_s = self._offset_s + _CLOCK_DRIFT * max(passed_s, 0)
        self._offset_s = min(drifted_s, arrival_s - boot_s)
        return boot_s + self._offset_s
