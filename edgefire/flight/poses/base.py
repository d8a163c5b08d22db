"""The protocol of a source of poses."""

from __future__ import annotations

from typing import Protocol

from edgefire.flight.poses.pose import Pose
from edgefire.flight.sources.capture import Capture


class PoseSource(Protocol):
    """Any function from a frame to its camera's pose, or to None if that is not known.

        def on_a_mast(capture):
            return Pose(45.0, 7.0, height_m=30, yaw_deg=turned(capture.time_s), pitch_deg=-20)

        Flight(camera=0, hfov=60, poses=on_a_mast)

    It is asked in the scoring thread, about once a second and more often while a fire is in view,
    so it must not wait.
    """

    def __call__(self, capture: Capture, /) -> Pose | None: ...
