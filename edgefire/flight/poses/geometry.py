"""Rotations and short distances. Axes are forward, right, down and north, east, down."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Rotation = NDArray[np.float64]
LatLon = tuple[float, float]

_EQUATOR_M, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669438  # WGS 84


def from_angles(pitch_deg: float, yaw_deg: float, roll_deg: float = 0.0) -> Rotation:
    """Yaw clockwise from north, then pitch up from level, then roll to the right."""
    return from_quaternion(quaternion(*map(math.radians, (pitch_deg, yaw_deg, roll_deg))))


def to_angles(rotation: Rotation) -> tuple[float, float, float]:
    """Pitch, yaw and roll in degrees. Straight down, where the last two are one turn, roll is 0."""
    level = math.hypot(rotation[0, 0], rotation[1, 0])
    pitch = math.atan2(-rotation[2, 0], level)
    if level < 1e-7:
        yaw, roll = math.atan2(-rotation[0, 1], rotation[1, 1]), 0.0
    else:
        yaw = math.atan2(rotation[1, 0], rotation[0, 0])
        roll = math.atan2(rotation[2, 1], rotation[2, 2])
    return math.degrees(pitch), math.degrees(yaw), math.degrees(roll)


def quaternion(pitch: float, yaw: float, roll: float) -> tuple[float, float, float, float]:
    """w, x, y and z from radians."""
    cp, cy, cr = (math.cos(angle / 2) for angle in (pitch, yaw, roll))
    sp, sy, sr = (math.sin(angle / 2) for angle in (pitch, yaw, roll))
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def from_quaternion(wxyz: Sequence[float]) -> Rotation:
    w, x, y, z = wxyz
    rows = (
        (w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z),
    )
    return np.array(rows) / (w * w + x * x + y * y + z * z)


def wrap_deg(angle_deg: float) -> float:
    return (angle_deg + 180) % 360 - 180


def moved(start: LatLon, north_m: float, east_m: float) -> LatLon:
    per_lat, per_lon = _metres_per_degree(start[0])
    return start[0] + north_m / per_lat, wrap_deg(start[1] + east_m / per_lon)


def north_east_m(start: LatLon, end: LatLon) -> tuple[float, float]:
    per_lat, per_lon = _metres_per_degree(start[0])
    return (end[0] - start[0]) * per_lat, wrap_deg(end[1] - start[1]) * per_lon


def distance_m(start: LatLon, end: LatLon) -> float:
    return math.hypot(*north_east_m(start, end))


def _metres_per_degree(lat: float) -> tuple[float, float]:
    squash = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(lat)) ** 2
    across = math.radians(_EQUATOR_M) / math.sqrt(squash)
    return across * (1 - _ECCENTRICITY_SQUARED) / squash, across * math.cos(math.radians(lat))
