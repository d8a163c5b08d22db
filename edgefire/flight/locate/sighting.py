"""Following a box's line of sight to the ground, and how far off the result may be."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from edgefire.flight.events import Box
from edgefire.flight.poses.geometry import LatLon, moved
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.rig import Rig

if TYPE_CHECKING:
    from edgefire.flight.locate.terrain import Terrain

NEAR_HORIZON_DEG = 10.0
MAX_RANGE_M = 5000.0
# This many sigmas hold 91% of errors along a line, and 94% of those that spread evenly.
_SIGMAS = 1.7
# No slope goes on for ever. Our choices: the rise or fall within view and that since take-off, and
# the distance flown from an unknown take-off point.
_RELIEF_IN_VIEW_M, _RELIEF_SINCE_TAKE_OFF_M, _USUAL_AWAY_M = 250.0, 100.0, 50.0
_WORST_SHALLOW_RADIUS_M = 250.0  # a hillside ahead is located, but not a plain that is grazed
_EDGE_PX = 2

# The range over the ground of a line that sinks by an angle, from a camera raised by some metres.
Reach = Callable[[float, float], float | None]


@dataclass(frozen=True)
class Fix:
    lat: float
    lon: float
    sensor_m: float  # the part of the radius that comes from the telemetry and the box
    terrain_m: float  # the part that comes from not knowing the ground
    extent_m: float  # half the size of what was seen
    # Where the ground is not known: the height that was assumed for it, and how far the fix moves
    # for each metre that it is lower, as north + east * 1j.
    ground_m: float = 0.0
    run: complex = 0j

    @property
    def radius_m(self) -> float:
        return self.sensor_m + self.terrain_m


@dataclass(frozen=True)
class Sighting:
    fix: Fix | None = None
    bearing_deg: float | None = None
    seen_from: LatLon | None = None
    unlocated: str | None = None


class Locator:
    def __init__(self, rig: Rig, terrain: Terrain | None = None) -> None:
        self._rig, self._terrain = rig, terrain

    def missing(self, pose: Pose | None) -> str | None:
        """What keeps any box from getting even a bearing."""
        if pose is None:
            return "no telemetry"
        if not (self._rig.hfov_deg or pose.hfov_deg):
            return "no field of view"
        return "no camera direction" if pose.rotation is None else None

    def sight(
        self, pose: Pose | None, box: Box, size_hw: tuple[int, int], smoke: bool = False
    ) -> Sighting:
        hfov_deg = self._rig.hfov_deg or (pose and pose.hfov_deg)
        if pose is None or pose.rotation is None or not hfov_deg:
            return Sighting(seen_from=pose.place if pose else None, unlocated=self.missing(pose))
        (x1, y1, x2, y2), (height, width), rotation = box, size_hw, pose.rotation
        focal_px = width / 2 / math.tan(math.radians(hfov_deg) / 2)

        def line(x: float, y: float) -> tuple[float, float]:
            north, east, sink = rotation @ (focal_px, x - width / 2, y - height / 2)
            return math.atan2(east, north), math.atan2(sink, math.hypot(north, east))

        # Flames and smoke rise: their foot is the box's middle from above, and its lowest edge from
        # the side. Which edge that is depends on how the camera is rolled.
        middle_x, middle_y = (x1 + x2) / 2, (y1 + y2) / 2
        down = max(line(middle_x, middle_y)[1], 0)
        lean = math.cos(down) / (math.sin(down) + math.cos(down))
        lean = min(2 * lean, 1) if smoke else lean
        sink_x = line(middle_x + 1, middle_y)[1] - line(middle_x - 1, middle_y)[1]
        sink_y = line(middle_x, middle_y + 1)[1] - line(middle_x, middle_y - 1)[1]
        step = lean / 2 / max(abs(sink_x), abs(sink_y), 1e-12)
        bearing, down = line(
            middle_x + step * sink_x * (x2 - x1), middle_y + step * sink_y * (y2 - y1)
        )

        half_angle = math.hypot(x2 - x1, y2 - y1) / 2 / focal_px
        cut = min(x1, y1, width - x2, height - y2) < _EDGE_PX
        # A plume's source may be anywhere along its box, and a cut box's beyond the frame.
        box_share = (0.7 if smoke else 0.15) + cut
        fix = self._fix(pose, bearing, down, half_angle, box_share)
        why = "near the horizon" if down < math.radians(NEAR_HORIZON_DEG) else "no height"
        return Sighting(fix, math.degrees(bearing) % 360, pose.place, None if fix else why)

    def _fix(
        self, pose: Pose, bearing: float, down: float, half_angle: float, box_share: float
    ) -> Fix | None:
        tilt = _SIGMAS * math.radians(math.hypot(self._rig.pointing_error_deg, pose.tilt_error_deg))
        yaw = _SIGMAS * math.radians(
            math.hypot(2 * self._rig.pointing_error_deg, pose.yaw_error_deg)
        )
        down = min(down, math.radians(89.99))

        def follow(reach: Reach, rise_m: float, unknown_ground: bool) -> Fix | None:
            steeper = min(down + tilt, math.radians(89.99))
            lines = ((down, 0.0), (down - tilt, 0.0), (steeper, 0.0), (down, rise_m))
            ranges = [found for line in lines if (found := reach(*line)) is not None]
            if len(ranges) < len(lines) or ranges[0] > MAX_RANGE_M:
                return None
            range_m, far_m, near_m, raised_m = ranges
            slant_m = range_m / math.cos(down)
            sensor_m = math.hypot(
                (far_m - near_m) / 2 if steeper - down > tilt / 2 else far_m - range_m,
                raised_m - range_m,
                range_m * yaw,
                slant_m * math.sin(down) * tilt,
                _SIGMAS * math.sqrt(2) * pose.position_error_m,
                box_share * half_angle * slant_m,
            )
            # Just over a ridge, the far line lands much further off than the near one.
            sensor_m = max(sensor_m, far_m - range_m, range_m - near_m)
            offset_m = cmath.rect(range_m, bearing)
            place = moved(pose.place, offset_m.real, offset_m.imag)
            fix = Fix(*place, sensor_m, 0.0, half_angle * slant_m)
            if not unknown_ground:
                return fix
            height_m = range_m * math.tan(down)
            ground_m = 0.0 if pose.altitude_m is None else pose.altitude_m - height_m
            terrain_m = self._slope_allowance_m(pose, range_m, down)
            return replace(fix, terrain_m=terrain_m, ground_m=ground_m, run=offset_m / height_m)

        if self._terrain and pose.altitude_m is not None:
            reach = self._terrain.along(pose.place, pose.altitude_m, bearing)
            error_m = math.hypot(pose.altitude_error_m, self._terrain.error_m)
            if fix := follow(reach, _SIGMAS * error_m, unknown_ground=False):
                shallow = down < math.radians(NEAR_HORIZON_DEG)
                return None if shallow and fix.radius_m > _WORST_SHALLOW_RADIUS_M else fix
        height_m = pose.height_m
        if height_m is None or height_m < 1 or down < math.radians(NEAR_HORIZON_DEG):
            return None

        def level(angle: float, raised_m: float) -> float | None:
            return (height_m + raised_m) / math.tan(angle) if angle > 0 else None

        return follow(level, _SIGMAS * pose.height_error_m, unknown_ground=True)

    def _slope_allowance_m(self, pose: Pose, range_m: float, down: float) -> float:
        """How much further the line goes if the ground falls away as steeply as is allowed for."""
        slope, sink = math.tan(math.radians(self._rig.slope_deg)), math.tan(down)
        away_m = _USUAL_AWAY_M if pose.reference_away_m is None else pose.reference_away_m
        below_m = min(slope * away_m, _RELIEF_SINCE_TAKE_OFF_M)
        ahead_m = slope * (range_m * sink + below_m) / (sink - slope) if sink > slope else math.inf
        return (below_m + min(ahead_m, _RELIEF_IN_VIEW_M)) / sink
