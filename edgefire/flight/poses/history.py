"""What an aircraft has lately said of itself, and from that the camera's pose at any moment.

It knows no protocol. A link or a log adds what it hears, from any thread, with times on the clock
by which frames arrive.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Sequence
from typing import Literal

from edgefire.flight.poses.geometry import (
    LatLon,
    Rotation,
    distance_m,
    from_quaternion,
    to_angles,
    wrap_deg,
)
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.rig import GimbalFrame, Rig
from edgefire.flight.poses.series import Series

Clearance = Literal["rangefinder", "terrain"]

STALE_S = 3.0
# One sigma of a frame's time, with and without a stated latency.
_TIMING_ERROR_S, _UNKNOWN_LATENCY_S = 0.02, 0.12
# A rangefinder may see the canopy, and an autopilot's terrain map is coarse. The first wins.
_CLEARANCE_ERROR_M: dict[Clearance, float] = {"rangefinder": 8.0, "terrain": 8.0}


class History:
    def __init__(self, rig: Rig) -> None:
        self.home: LatLon | None = None
        self.hfov_deg: float | None = None
        self.gps_error_m = 0.0
        self._rig = rig
        self._lock = threading.Lock()
        self._position, self._attitude, self._gimbal = Series(), Series(), Series()
        self._gimbal_from: tuple[Hashable, GimbalFrame] = (None, "airframe")
        self._ground_m: dict[Clearance, tuple[float, float]] = {}  # time, and height over take-off

    def add_position(
        self, time_s: float, place: LatLon, altitude_m: float, height_m: float, speed_m_s: float
    ) -> None:
        """`altitude_m` is over sea level, and `height_m` over the take-off point."""
        lat, lon = place
        with self._lock:
            if self.home is None and abs(height_m) < 2:
                self.home = place
            if last := self._position.latest:
                lon = last[1] + wrap_deg(lon - last[1])
            self._position.add(time_s, (lat, lon, altitude_m, height_m, speed_m_s))

    def add_attitude(self, time_s: float, wxyz: Sequence[float]) -> None:
        with self._lock:
            self._attitude.add_quaternion(time_s, wxyz)

    def add_gimbal(
        self, time_s: float, wxyz: Sequence[float], frame: GimbalFrame, sender: Hashable = None
    ) -> None:
        """Nothing is interpolated between two senders, or two frames of reference."""
        with self._lock:
            if (sender, frame) != self._gimbal_from:
                self._gimbal_from, self._gimbal = (sender, frame), Series()
            self._gimbal.add_quaternion(time_s, wxyz)

    def add_clearance(self, time_s: float, kind: Clearance, clearance_m: float) -> None:
        """The height over the ground below."""
        with self._lock:
            if 0 < clearance_m < math.inf and (position := self._position.at(time_s)):
                self._ground_m[kind] = (time_s, position[3] - clearance_m)

    def add_range(self, time_s: float, range_m: float) -> None:
        """From a rangefinder that looks down, and tilts with the airframe."""
        with self._lock:
            attitude = self._attitude.latest
        upright = from_quaternion(attitude)[2, 2] if attitude else 1.0
        self.add_clearance(time_s, "rangefinder", range_m * upright)

    def flowing(self, now_s: float) -> bool:
        """Whether attitude comes often enough to follow a turn."""
        with self._lock:
            moments = (now_s - 0.5 - 0.1 * step for step in range(5))
            gaps_s = [self._attitude.distance_s(moment) for moment in moments]
            return self._attitude.at(now_s) is not None and max(gaps_s) < 0.1

    def pose_of_frame_at(self, arrival_s: float) -> Pose | None:
        time_s = arrival_s - (self._rig.latency_s or 0.0)
        with self._lock:
            if (position := self._position.at(time_s)) is None:
                return None
            lat, lon, altitude_m, height_m, speed = position
            place, height_error_m = (lat, wrap_deg(lon)), 2.0
            away_m = self.home and distance_m(self.home, place)
            for kind, error_m in _CLEARANCE_ERROR_M.items():
                measured_s, ground_m = self._ground_m.get(kind, (-math.inf, 0.0))
                if abs(measured_s - time_s) < STALE_S:
                    height_m, height_error_m, away_m = height_m - ground_m, error_m, 0.0
                    break
            timing_s = _UNKNOWN_LATENCY_S if self._rig.latency_s is None else _TIMING_ERROR_S
            timing_s += self._attitude.distance_s(time_s) / 4
            rotation, earlier = self._rotation(time_s), self._rotation(time_s - timing_s)
        pitch_deg, yaw_deg, roll_deg = (
            (None, None, 0.0) if rotation is None else to_angles(rotation)
        )
        tilt_error = yaw_error = 0.0
        if rotation is not None and earlier is not None:
            turn = rotation @ earlier.T
            tilt_error, yaw_error = math.hypot(turn[0, 2], turn[1, 2]), abs(turn[1, 0])
        return Pose(
            *place,
            altitude_m=altitude_m,
            height_m=height_m,
            pitch_deg=pitch_deg,
            yaw_deg=yaw_deg,
            roll_deg=roll_deg,
            hfov_deg=self.hfov_deg,
            reference_away_m=away_m,
            position_error_m=math.hypot(max(1.5, self.gps_error_m), speed * timing_s),
            height_error_m=height_error_m,
            tilt_error_deg=math.degrees(tilt_error),
            yaw_error_deg=math.degrees(yaw_error),
        )

    def _rotation(self, time_s: float) -> Rotation | None:
        airframe, gimbal = (
            from_quaternion(wxyz) if (wxyz := series.at(time_s)) else None
            for series in (self._attitude, self._gimbal)
        )
        return self._rig.aim(airframe, gimbal, self._gimbal_from[1])
