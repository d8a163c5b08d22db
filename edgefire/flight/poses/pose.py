"""`Pose`: a camera's place and direction at the moment of one frame."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from edgefire.flight.poses.geometry import LatLon, Rotation, from_angles


@dataclass(frozen=True)
class Pose:
    """The camera's, and not the airframe's. Leave out what is not known.

        Pose(lat=45.0, lon=7.0, height_m=100, yaw_deg=0, pitch_deg=-45, hfov_deg=70)

    Errors are one sigma, and come on top of the flight's `pointing_error`.
    """

    lat: float
    lon: float
    _: KW_ONLY
    height_m: float | None = None  # over the ground
    altitude_m: float | None = None  # over sea level, for a terrain map
    yaw_deg: float | None = None  # clockwise from true north
    pitch_deg: float | None = None  # up from level: -90 looks straight down
    roll_deg: float = 0.0  # to the right
    hfov_deg: float | None = None
    # How far off the ground is that `height_m` counts from, such as the take-off point, if known.
    reference_away_m: float | None = 0.0
    position_error_m: float = 1.5
    altitude_error_m: float = 2.0
    height_error_m: float = 2.0
    tilt_error_deg: float = 0.0
    yaw_error_deg: float = 0.0

    @property
    def place(self) -> LatLon:
        return self.lat, self.lon

    @cached_property
    def rotation(self) -> Rotation | None:
        """From the camera's axes to north, east and down."""
        if self.pitch_deg is None or self.yaw_deg is None:
            return None
        return from_angles(self.pitch_deg, self.yaw_deg, self.roll_deg)

    def is_possible(self) -> bool:
        values = (getattr(self, name) for name in self.__dataclass_fields__)
        finite = all(value is None or math.isfinite(value) for value in values)
        lens = self.hfov_deg is None or 0 < self.hfov_deg < 180
        return finite and lens and abs(self.lat) < 90 and abs(self.lon) <= 360
