"""The ground's height from a GeoTIFF."""

from __future__ import annotations

import functools
import math
import warnings
from pathlib import Path

import numpy as np
import rasterio
import rasterio.warp
from numpy.typing import NDArray

from edgefire.errors import InputError
from edgefire.flight.locate.sighting import MAX_RANGE_M, Reach
from edgefire.flight.poses.geometry import LatLon, moved

MAX_CELLS = 100_000_000
_FOOT_M = 0.3048
_LOWEST_M, _HIGHEST_M = -500, 9000
# Steps of 1 m close by and 16 m at the far end.
_RANGES_M = np.concatenate([[0], np.cumsum(np.geomspace(1, 16, 925))]).clip(max=MAX_RANGE_M)
_PATCH_DEG = 0.01


class Terrain:
    """Heights over sea level in any map projection, held in memory."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with rasterio.open(path.absolute(), driver="GTiff") as raster:
                    self._heights_m = _read_heights(raster, path)
                    self._crs, self._to_cell = raster.crs, ~raster.transform
        except rasterio.errors.RasterioError as error:
            raise InputError(f"Cannot read {path}: it is damaged, or no GeoTIFF.") from error
        self._patch = functools.lru_cache(maxsize=64)(self._fit_patch)
        self.error_m = 2.0

    def along(self, start: LatLon, altitude_m: float, bearing: float) -> Reach:
        """Lines that leave the map, or meet a hole in it, before they land have no range."""
        ends = np.array([start, moved(start, 1000 * math.cos(bearing), 1000 * math.sin(bearing))])
        corner = np.round(ends[0] / _PATCH_DEG) * _PATCH_DEG
        origin, per_degree = self._patch(*corner.tolist())
        first, second = origin + ((ends - corner + 180) % 360 - 180) @ per_degree
        cells = first[:, None] + (second - first)[:, None] * (_RANGES_M / 1000)
        depths_m = altitude_m - self._sample(cells)

        def reach(down: float, raised_m: float) -> float | None:
            clear_m = depths_m + raised_m - _RANGES_M * math.tan(down)
            index = int(np.argmin(clear_m > 0))
            if index == 0 or math.isnan(clear_m[index]):
                return None
            share = clear_m[index - 1] / (clear_m[index - 1] - clear_m[index])
            return float(_RANGES_M[index - 1] + share * (_RANGES_M[index] - _RANGES_M[index - 1]))

        return reach

    def _fit_patch(self, lat: float, lon: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The projection is slow, and over a few kilometres as good as linear."""
        step = math.copysign(_PATCH_DEG / 10, -lon)
        try:
            xs, ys = rasterio.warp.transform(
                "EPSG:4326", self._crs, [lon, lon, lon + step], [lat, lat + step, lat]
            )
        except Exception:  # GDAL's errors have no public class. The place is off the projection.
            return np.full(2, np.nan), np.zeros((2, 2))
        cells = (np.reshape(self._to_cell, (3, 3)) @ [xs, ys, [1, 1, 1]])[:2].T
        return cells[0], (cells[1:] - cells[0]) / step

    def _sample(self, cells: NDArray[np.float64]) -> NDArray[np.float64]:
        """Bilinear heights at (2, n) columns and rows, and NaN off the map."""
        size = np.array(self._heights_m.shape[::-1])[:, None]
        inside = ((cells >= 0) & (cells <= size)).all(axis=0)
        centred = np.where(inside, cells - 0.5, 0).clip(0, size - 1)
        low = np.minimum(centred.astype(int), size - 2)
        (column, row), (right, below), heights = low, centred - low, self._heights_m
        top = heights[row, column] * (1 - right) + heights[row, column + 1] * right
        bottom = heights[row + 1, column] * (1 - right) + heights[row + 1, column + 1] * right
        return np.where(inside, top * (1 - below) + bottom * below, np.nan)


def _read_heights(raster: rasterio.DatasetReader, path: Path) -> NDArray[np.float32]:
    if not raster.crs or raster.transform.is_identity:
        raise InputError(f"{path} does not say where on Earth it lies. Export it as a GeoTIFF.")
    if raster.dtypes[0] == "uint8" or raster.count > 2 or min(raster.shape) < 2:
        raise InputError(f"{path} looks like a picture. --dem needs a grid of heights.")
    if raster.width * raster.height > MAX_CELLS:
        raise InputError(
            f"{path} has {raster.width}x{raster.height} cells, but the limit is "
            f"{MAX_CELLS // 10**6} million. Cut it down to the area of the flight."
        )
    unit = (raster.units[0] or "").lower()
    unit_m = _FOOT_M if any(word in unit for word in ("ft", "foot", "feet")) else 1.0
    if not unit and raster.crs.is_projected and raster.crs.linear_units_factor[1] != 1:
        raise InputError(
            f"{path} is mapped in {raster.crs.linear_units} and does not give its heights' unit. "
            "Set it: gdal_edit -units m (or ft)."
        )
    heights: NDArray[np.float32] = raster.read(1, out_dtype="float32", masked=True).filled(np.nan)
    heights *= raster.scales[0] * unit_m
    heights += raster.offsets[0] * unit_m
    heights[(heights < _LOWEST_M) | (heights > _HIGHEST_M)] = np.nan  # holes that are not declared
    return heights
