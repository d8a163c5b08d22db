"""Which source gives a frame its pose. A source that fails costs positions, and never an alert."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from edgefire.flight.config import FlightConfig
from edgefire.flight.events import Problem
from edgefire.flight.poses.base import PoseSource
from edgefire.flight.poses.photos import photo_pose
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from edgefire.flight.sources.capture import Capture


def open_poses(config: FlightConfig, telemetry: Telemetry | None) -> PoseSource | None:
    """`telemetry` is that of the aircraft now, which says nothing of a file."""
    if config.tlog:
        from edgefire.flight.poses.tlog import Replay

        logged = Telemetry(Rig.of(config), config.mavlink_system)
        return Replay(config.tlog, config.tlog_start or 0.0, logged)
    return telemetry


class Poses:
    """The pose that came with the frame, or else that of `source`, or else a photo's own tags."""

    def __init__(self, source: PoseSource | None, complain: Callable[[Problem], None]) -> None:
        self._source, self._complain = source, complain

    def __call__(self, capture: Capture) -> Pose | None:
        try:
            pose = capture.pose or (self._source(capture) if self._source else None)
            if pose is None and capture.source.kind == "photo":
                pose = photo_pose(Path(capture.source.label))
            if pose is None or pose.is_possible():
                return pose
            fault = "a pose has NaN in it, or a place or a field of view that cannot be"
        except Exception as error:
            fault = f"the pose source raised {error!r}"
        self._complain(Problem("poses", f"Alerts have no position, because {fault}."))
        return None
