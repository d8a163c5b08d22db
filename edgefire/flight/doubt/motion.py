"""Whether the camera is moving, by its poses."""

from __future__ import annotations

import math

import numpy as np

from edgefire.flight.poses.base import PoseSource
from edgefire.flight.poses.geometry import distance_m
from edgefire.flight.poses.pose import Pose
from edgefire.flight.sources.capture import Capture

_EVERY_S, _STALE_S = 1.0, 4.0
# Between the two lies what a receiver's and a compass's own wandering could explain.
_STILL_BELOW, _MOVING_ABOVE = 0.7, 2.0  # in metres a second, and in degrees a second


class Motion:
    def __init__(self, poses: PoseSource) -> None:
        self._poses = poses
        self._pose: Pose | None = None
        self._time_s = -math.inf
        self._moving: bool | None = None

    def __call__(self, capture: Capture) -> bool | None:
        """None if that is not known."""
        apart_s = capture.time_s - self._time_s
        if not 0 <= apart_s < _EVERY_S:
            before, self._pose, self._time_s = self._pose, self._poses(capture), capture.time_s
            self._moving = None
            if before and self._pose and 0 < apart_s < _STALE_S:
                rate = _change(before, self._pose) / apart_s
                if not _STILL_BELOW <= rate <= _MOVING_ABOVE:
                    self._moving = rate > _MOVING_ABOVE
        return self._moving


def _change(before: Pose, after: Pose) -> float:
    """Metres flown or degrees turned, whichever is more."""
    climb_m = turn_deg = 0.0
    if before.height_m is not None and after.height_m is not None:
        climb_m = after.height_m - before.height_m
    if before.rotation is not None and after.rotation is not None:
        cosine = (np.trace(before.rotation.T @ after.rotation) - 1) / 2
        turn_deg = math.degrees(math.acos(min(max(cosine, -1.0), 1.0)))
    return max(math.hypot(distance_m(before.place, after.place), climb_m), turn_deg)
