"""An ArduPilot or PX4 aircraft's MAVLink messages, live or from a log, fed to a pose history."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from edgefire.flight.poses.geometry import quaternion
from edgefire.flight.poses.history import STALE_S, History
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.rig import GimbalFrame, Rig
from edgefire.flight.poses.series import Clock
from edgefire.flight.sources.capture import Capture

Message = Any  # pymavlink's, which has no types

_NO_AUTOPILOT, _GENERIC, _FLIGHT_CONTROLLER = 8, 0, 1
# The values of MAV_TYPE that fly. Antenna trackers and rovers have autopilots too.
_AIRCRAFT = frozenset({1, 2, 3, 4, 7, 8, 9, *range(13, 18), *range(19, 26), 28, 29, 35, 43, 47})
_ROLL_AND_PITCH_LOCK, _YAW_LOCK, _YAW_FROM_NOSE, _YAW_FROM_NORTH = 4 | 8, 16, 32, 64
_GIMBAL_FAILURES = 0x1F8  # all but an axis at its limit, and having no manager
_DOWNWARD = 25  # MAV_SENSOR_ROTATION_PITCH_270
_FIX_3D = 3


class Telemetry:
    """A pose source. It follows one vehicle: `system`, or else the first aircraft that is heard."""

    def __init__(self, rig: Rig, system: int | None = None) -> None:
        self.system = system
        self.autopilot: Message | None = None  # its latest heartbeat
        self.history = History(rig)
        self._clocks: defaultdict[tuple[int, str], Clock] = defaultdict(Clock)
        self._gimbal_from: tuple[int, int, int] | None = None
        self._gimbal_s = -math.inf
        self._has_fix = True

    def __call__(self, capture: Capture) -> Pose | None:
        arrived_s = capture.time_s if capture.arrived_s is None else capture.arrived_s
        return self.history.pose_of_frame_at(arrived_s)

    @property
    def restarts(self) -> int:
        component = self.autopilot.get_srcComponent() if self.autopilot else 0
        return self._clocks[component, "ATTITUDE"].restarts

    def take(self, message: Message, arrival_s: float) -> None:
        kind, component = message.get_type(), message.get_srcComponent()
        if self.system not in (None, message.get_srcSystem()):
            return
        if kind == "HEARTBEAT" and message.autopilot != _NO_AUTOPILOT:
            generic = (message.type, component) == (_GENERIC, _FLIGHT_CONTROLLER)
            if self.system is None and not (message.type in _AIRCRAFT or generic):
                return
            # Some gimbals and cameras claim to be autopilots too. The real one has the lowest id.
            if self.autopilot is None or component <= self.autopilot.get_srcComponent():
                self.system, self.autopilot = message.get_srcSystem(), message
            return
        if self.autopilot is None:
            return
        handle = getattr(self, f"_any_{kind.lower()}", None)
        if handle is None and component == self.autopilot.get_srcComponent():
            handle = getattr(self, f"_own_{kind.lower()}", None)
        if handle:
            boot_ms = getattr(message, "time_boot_ms", 0)
            handle(message, self._clocks[component, kind].local_s(boot_ms, arrival_s))

    # Each message has a method of its name: `_own_` from the autopilot, `_any_` from any component.

    def _own_global_position_int(self, message: Message, time_s: float) -> None:
        lat, lon, height_m = message.lat / 1e7, message.lon / 1e7, message.relative_alt / 1000
        if self._has_fix and (lat or lon) and abs(lat) < 90:
            speed = math.hypot(message.vx, message.vy) / 100
            self.history.add_position(time_s, (lat, lon), message.alt / 1000, height_m, speed)

    def _own_gps_raw_int(self, message: Message, time_s: float) -> None:
        self._has_fix = message.fix_type >= _FIX_3D
        self.history.gps_error_m = message.h_acc / 1000 if message.h_acc < 2**32 - 1 else 0.0

    def _own_home_position(self, message: Message, time_s: float) -> None:
        if message.latitude or message.longitude:
            self.history.home = (message.latitude / 1e7, message.longitude / 1e7)

    def _own_attitude(self, message: Message, time_s: float) -> None:
        if math.isfinite(message.pitch + message.yaw + message.roll):
            wxyz = quaternion(message.pitch, message.yaw, message.roll)
            self.history.add_attitude(time_s, wxyz)

    def _own_attitude_quaternion(self, message: Message, time_s: float) -> None:
        self.history.add_attitude(time_s, (message.q1, message.q2, message.q3, message.q4))

    def _own_terrain_report(self, message: Message, time_s: float) -> None:
        if message.spacing:
            self.history.add_clearance(time_s, "terrain", message.current_height)

    def _own_altitude(self, message: Message, time_s: float) -> None:
        # PX4's altitude_terrain is the ground's own height, whatever the definition says.
        self.history.add_clearance(time_s, "rangefinder", message.bottom_clearance)

    def _any_distance_sensor(self, message: Message, time_s: float) -> None:
        in_range = message.min_distance < message.current_distance < message.max_distance
        if message.orientation == _DOWNWARD and in_range and message.signal_quality != 1:
            self.history.add_range(time_s, message.current_distance / 100)

    def _any_camera_fov_status(self, message: Message, time_s: float) -> None:
        if 0 < message.hfov < 180:
            self.history.hfov_deg = message.hfov

    def _any_gimbal_device_attitude_status(self, message: Message, time_s: float) -> None:
        flags = message.flags
        frame: GimbalFrame = "airframe"
        # ArduPilot sets yaw lock beside yaw-from-nose, and means the latter.
        if flags & _YAW_FROM_NORTH or flags & (_YAW_LOCK | _YAW_FROM_NOSE) == _YAW_LOCK:
            frame = "north"
        elif flags & _ROLL_AND_PITCH_LOCK == _ROLL_AND_PITCH_LOCK:
            frame = "heading"
        if not message.failure_flags & _GIMBAL_FAILURES:
            self._note_gimbal(0, message, frame, message.q, time_s)

    def _any_mount_orientation(self, message: Message, time_s: float) -> None:
        # A sender without the extension field leaves yaw_absolute at zero.
        north = math.isnan(message.yaw)
        angles = (message.pitch, message.yaw_absolute if north else message.yaw, message.roll)
        if math.isfinite(sum(angles)):
            wxyz = quaternion(*map(math.radians, angles))
            self._note_gimbal(1, message, "north" if north else "heading", wxyz, time_s)

    def _any_mount_status(self, message: Message, time_s: float) -> None:
        angles = (message.pointing_a, message.pointing_c, message.pointing_b)
        wxyz = quaternion(*(math.radians(angle / 100) for angle in angles))
        self._note_gimbal(2, message, "heading", wxyz, time_s)

    def _note_gimbal(
        self, rank: int, message: Message, frame: GimbalFrame, wxyz: Sequence[float], time_s: float
    ) -> None:
        """Of several reports, follow the newest kind of message from the lowest ids."""
        sender = (rank, message.get_srcComponent(), getattr(message, "gimbal_device_id", 0))
        outranked = self._gimbal_from is not None and sender > self._gimbal_from
        if not (outranked and time_s - self._gimbal_s < STALE_S):
            self._gimbal_from, self._gimbal_s = sender, time_s
            self.history.add_gimbal(time_s, wxyz, frame, sender)
