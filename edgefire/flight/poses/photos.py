"""A photo's pose, from its EXIF tags and DJI's XMP tags."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefire.flight.poses.geometry import LatLon, from_angles, wrap_deg
from edgefire.flight.poses.pose import Pose

_XMP_START = b"http://ns.adobe.com/xap/1.0/"
_DJI_TAG = re.compile(rb"""drone-dji:(\w+)(?:\s*=\s*["']|>)\s*([-+]?\d+\.?\d*)\s*["'<]""")
_EXIF, _GPS, _ORIENTATION = 0x8769, 0x8825, 0x0112
_WIDTH, _HEIGHT, _ZOOM, _FOCAL_35_MM = 0xA002, 0xA003, 0xA404, 0xA405
# DJI's AbsoluteAltitude has a datum that varies by model.
_ALTITUDE_ERROR_M = 20.0
_COMPASSES_AGREE_DEG = 15.0


def photo_pose(path: Path) -> Pose | None:
    """None if the file is no JPEG or does not say where it was taken."""
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with JpegImageFile(path) as photo:
                exif, size_wh = photo.getexif(), photo.size
                xmp = b"".join(data for _, data in photo.applist if data.startswith(_XMP_START))
                dji = {name.decode(): float(value) for name, value in _DJI_TAG.findall(xmp)}
                place = _place(dji, exif.get_ifd(_GPS))
                # A photo that was turned afterwards no longer has the gimbal's up.
                upright = exif.get(_ORIENTATION, 1) in (0, 1)
                hfov_deg = _hfov_deg(dji, exif.get_ifd(_EXIF), size_wh)
    except (OSError, SyntaxError, ValueError, TypeError, ZeroDivisionError):
        return None
    if place is None:
        return None
    pitch, yaw, roll = (dji.get(f"Gimbal{axis}Degree") for axis in ("Pitch", "Yaw", "Roll"))
    yaw_error_deg = 0.0
    # Some models write zeros in place of the gimbal's angles.
    if upright and pitch is not None and yaw is not None and (pitch or yaw):
        rotation = from_angles(pitch, yaw, roll or 0.0)
        heading = math.degrees(math.atan2(-rotation[0, 1], rotation[1, 1]))
        apart_deg = abs(wrap_deg(heading - dji.get("FlightYawDegree", heading)))
        yaw_error_deg = apart_deg / 1.8 if apart_deg > _COMPASSES_AGREE_DEG else 0.0
    else:
        pitch = yaw = None
    return Pose(
        *place,
        altitude_m=dji.get("AbsoluteAltitude"),
        height_m=dji.get("RelativeAltitude"),
        pitch_deg=pitch,
        yaw_deg=yaw,
        roll_deg=roll or 0.0,
        hfov_deg=hfov_deg,
        reference_away_m=None,
        altitude_error_m=_ALTITUDE_ERROR_M,
        yaw_error_deg=yaw_error_deg,
    )


def _place(dji: Mapping[str, float], gps: Mapping[int, Any]) -> LatLon | None:
    def degrees(tag: int, negative: str) -> float:
        size = sum(float(part) / 60**index for index, part in enumerate(gps.get(tag, ())))
        return -size if str(gps.get(tag - 1)).upper().startswith(negative) else size

    lat = dji.get("GpsLatitude") or degrees(2, "S")
    lon = dji.get("GpsLongitude") or dji.get("GpsLongtitude") or degrees(4, "W")
    return (lat, lon) if lat and lon and abs(lat) < 90 and abs(lon) <= 180 else None


def _hfov_deg(
    dji: Mapping[str, float], exif: Mapping[int, Any], size_wh: tuple[int, int]
) -> float | None:
    """None for a photo that was cropped or digitally zoomed: its tags describe the whole sensor."""
    width, height = size_wh
    aspect = float(exif.get(_WIDTH, width)) / float(exif.get(_HEIGHT, height))
    if float(exif.get(_ZOOM, 1)) > 1.01 or abs(aspect * height / width - 1) > 0.01:
        return None
    if dji.get("CalibratedFocalLength") and dji.get("CalibratedOpticalCenterX"):
        half_width = dji["CalibratedOpticalCenterX"] / dji["CalibratedFocalLength"]
    elif focal_mm := float(exif.get(_FOCAL_35_MM, 0)):
        # Equivalence is by the diagonal, and 16:9 photos are cut from a 4:3 sensor.
        long_side_mm = 36.0 if abs(max(aspect, 1 / aspect) - 1.5) < 0.05 else 34.6
        half_width = long_side_mm * min(aspect, 1) / 2 / focal_mm
    else:
        return None
    return math.degrees(2 * math.atan(half_width)) if half_width > 0 else None
