"""The camera model: how the camera sits on the aircraft, and so which way it looks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from edgefire.flight.config import FlightConfig
from edgefire.flight.poses.geometry import Rotation, from_angles

# What a camera's angles count from. With "heading", pitch and roll are from the horizon.
GimbalFrame = Literal["north", "heading", "airframe"]


@dataclass(frozen=True)
class Rig:
    """What the user says about the camera. It overrides what the aircraft says."""

    hfov_deg: float | None = None
    mount_deg: tuple[float, float, float] | None = None  # pitch, yaw and roll on the airframe
    stabilized: bool = False  # the mount holds pitch and roll to the horizon
    latency_s: float | None = None  # from exposure to the frame's arrival
    pointing_error_deg: float = 1.0  # one sigma of tilt; that of bearing is twice as much
    slope_deg: float = 20.0  # the steepest ground to allow for where the terrain is unknown

    @classmethod
    def of(cls, config: FlightConfig) -> Rig:
        latency_s = None if config.latency_ms is None else config.latency_ms / 1000
        errors = (config.pointing_error, config.slope)
        return cls(config.hfov, config.mount_deg, config.stabilized, latency_s, *errors)

    def aim(
        self, airframe: Rotation | None, gimbal: Rotation | None, frame: GimbalFrame
    ) -> Rotation | None:
        """From the camera's axes to north, east and down, if enough is known."""
        camera = gimbal
        if self.mount_deg is not None:
            camera = from_angles(*self.mount_deg)
            frame = "heading" if self.stabilized else "airframe"
        if camera is None or frame == "north":
            return camera
        if airframe is None:
            return None
        if frame == "heading":
            airframe = from_angles(0, math.degrees(math.atan2(airframe[1, 0], airframe[0, 0])))
        return airframe @ camera
