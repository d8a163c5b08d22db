"""One place from many sightings. Points on the map are complex: metres north, and east times j."""

from __future__ import annotations

import math

import numpy as np

from edgefire.flight.locate.sighting import Fix, Sighting
from edgefire.flight.poses.geometry import LatLon, moved, north_east_m

_SHORTEST_SPREAD_M = 8.0  # of the aircraft's places, as a standard deviation
_VARYING_SHARE = 0.2  # of the sensors' error, that changes within a pass. Our choice.
# Crossing also cancels the error of height and some of that of tilt. From benchmarks/flight.
_CANCELLED_SHARE = 0.2


class Estimate:
    """The mean of a track's fixes, in which the best count for most.

    The sensors' share of its radius does not shrink with their number, as their errors are shared.
    The terrain's does: lines of sight from different places cross at the ground's true height.
    """

    def __init__(self, smoke: bool) -> None:
        self.smoke = smoke
        self.sighting = Sighting()
        self.fix: Fix | None = None
        self._origin: LatLon = (0.0, 0.0)
        self._sums = np.zeros(7, complex)
        self._crossing = _Crossing()

    def add(self, sighting: Sighting) -> None:
        if sighting.bearing_deg is not None or self.sighting.bearing_deg is None:
            self.sighting = sighting
        if (fix := sighting.fix) is None or sighting.seen_from is None:
            return
        if self.fix is None:
            self._origin = (fix.lat, fix.lon)
        place = complex(*north_east_m(self._origin, (fix.lat, fix.lon)))
        at_sea_level = place + fix.ground_m * fix.run
        if fix.run and not self.smoke:  # a plume moves by itself
            aircraft = complex(*north_east_m(self._origin, sighting.seen_from))
            self._crossing.add(aircraft, at_sea_level, fix.run, weight=fix.sensor_m**-2)
        values = (1, place, at_sea_level, fix.run, fix.sensor_m, fix.terrain_m, fix.extent_m)
        self._sums += np.array(values) * fix.radius_m**-4
        _, place, at_sea_level, run, *sizes_m = (self._sums / self._sums[0]).tolist()
        sensor_m, terrain_m, extent_m = (size.real for size in sizes_m)
        if terrain_m and (crossing := self._crossing.solve()):
            ground_m, parallax = crossing
            doubt_m = abs(run) * _VARYING_SHARE * sensor_m / parallax
            trust = terrain_m**2 / (terrain_m**2 + doubt_m**2)
            place += trust * (at_sea_level - ground_m * run - place)
            sensor_m *= 1 - trust * _CANCELLED_SHARE
            crossed_m = math.hypot(sensor_m, trust * doubt_m) - sensor_m
            terrain_m = crossed_m + (1 - trust) * terrain_m
        self.fix = Fix(*moved(self._origin, place.real, place.imag), sensor_m, terrain_m, extent_m)

    def rank(self) -> tuple[bool, bool, float]:
        """Lowest for the one to believe: flames mark a fire's place better than smoke does."""
        return self.fix is None, self.smoke, self.fix.radius_m if self.fix else 0.0


class _Crossing:
    """The height at which a thing stands still while the aircraft moves.

    Plain least squares would let the angles' noise pull the crossing up to a hovering camera.
    """

    def __init__(self) -> None:
        self._sums = np.zeros((2, 4), complex)

    def add(self, aircraft: complex, at_sea_level: complex, run: complex, weight: float) -> None:
        row = weight * np.array((1, aircraft, at_sea_level, run))
        self._sums += (row, row * aircraft.conjugate())

    def solve(self) -> tuple[float, float] | None:
        """The ground's height, and the parallax behind it as a spread of `Fix.run`."""
        if not self._sums[0, 0]:
            return None
        means, products = self._sums / self._sums[0, 0]
        _, spread, with_place, with_run = (products - means * means[1].conjugate()).real.tolist()
        if spread < _SHORTEST_SPREAD_M**2 or with_run >= 0:
            return None
        return with_place / with_run, -with_run / math.sqrt(spread)
