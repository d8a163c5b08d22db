"""Rendered flights at 120 m past fires whose places are known."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import rasterio
import rasterio.warp

from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from edgefire.scenes import Camera
from edgefire.scenes.fire import Fire
from edgefire.scenes.forest import SEASONS, Forest
from edgefire.scenes.shot import shoot
from tests.flight import autopilot
from tests.flight.autopilot import State
from tests.flight.standins import alerter, found, video_frames

FPS, HFOV_DEG, HEIGHT_M = 5, 70, 120


@dataclass(frozen=True)
class Flight:
    state_at: Callable[[float], State]
    seconds: float
    fires_m: tuple[tuple[float, float], ...]
    slope: tuple[float, float] = (0, 0)
    latency_s: float = 0
    mount_deg: float | None = None  # a camera that is fixed to the airframe, looking ahead

    def render(self, size_hw=(360, 640)):
        fires = [Fire(at, 4.5, 4, (7, 3, 18), seed) for seed, at in enumerate(self.fires_m)]
        for index in range(round(self.seconds * FPS)):
            state = self.state_at(index / FPS - self.latency_s)
            angles = (state.yaw_deg, state.gimbal_pitch_deg, 0)
            if self.mount_deg is not None:
                angles = _bolted_on(state, self.mount_deg)
            position_m = (state.east_m, state.north_m, state.height_m)
            camera = Camera(position_m, *angles[:2], size_hw, HFOV_DEG, angles[2], self.slope)
            yield shoot(_forest().view(camera), camera, fires, index / FPS)


@functools.cache
def _forest():
    return Forest(np.random.default_rng(0), SEASONS["green"], 1024, 0.2, 55)


def _bolted_on(state, pitch_deg):
    """The yaw, pitch and roll of a camera that is pitched on a banked airframe."""
    pitch, bank = math.radians(pitch_deg), math.radians(state.roll_deg)
    yaw = math.atan2(math.sin(pitch) * math.sin(bank), math.cos(pitch))
    roll = math.atan2(math.sin(bank), math.cos(bank) * math.cos(pitch))
    tilt = math.asin(math.sin(pitch) * math.cos(bank))
    return state.yaw_deg + math.degrees(yaw), math.degrees(tilt), math.degrees(roll)


def straight(down_deg, slope=(0, 0), passes=1):
    """North at 20 m/s past two fires. A second pass comes back southwards, 15 m to the side."""
    ahead_m = HEIGHT_M / (math.tan(math.radians(down_deg)) + slope[1])

    def state_at(t):
        if t < 12:
            north_m = -ahead_m - 90 + 20 * t
            return State(0, north_m, HEIGHT_M + slope[1] * north_m, 0, -6, 0, -down_deg)
        north_m = ahead_m + 150 - 20 * (t - 12)
        return State(15, north_m, HEIGHT_M + slope[1] * north_m, 180, -6, 0, -down_deg)

    return Flight(state_at, 12 * passes, ((-30, 0), (35, 55)), slope)


def turn(latency_s=0.2):
    """A fixed camera on an aircraft that banks 15 degrees and turns 30 degrees a second."""

    def state_at(t):
        heading = math.radians(-90 + 30 * t)
        east_m, north_m = -20 * math.cos(heading), 20 * math.sin(heading)
        return State(east_m, north_m, HEIGHT_M, math.degrees(heading), 0, 15)

    return Flight(state_at, 11, ((-20, 115), (110, -30)), latency_s=latency_s, mount_deg=-45)


def write_dem(path, slope, crs="EPSG:32632"):
    """A plane through the origin, on a 10 m grid."""
    (x,), (y,) = rasterio.warp.transform("EPSG:4326", crs, [autopilot.LON], [autopilot.LAT])
    cell = 1e-4 if crs == "EPSG:4326" else 10
    steps = (np.arange(200) - 99.5) * cell
    xs, ys = np.meshgrid(x + steps, y - steps)
    lon, lat = np.array(rasterio.warp.transform(crs, "EPSG:4326", xs.ravel(), ys.ravel()))
    heights = slope[0] * (lon - autopilot.LON) * autopilot.M_PER_LON + autopilot.GROUND_M
    heights += slope[1] * (lat - autopilot.LAT) * autopilot.M_PER_LAT
    corner = rasterio.Affine(cell, 0, x - 100 * cell, 0, -cell, y + 100 * cell)
    with rasterio.open(path, "w", "GTiff", 200, 200, 1, crs, corner, "float32") as raster:
        raster.write(heights.reshape(200, 200).astype(np.float32), 1)
    return path


def true_boxes(shot):
    return found(*np.column_stack([shot.xyxy, shot.class_ids]))


def noisy(state_at, rng):
    """A bias for the whole flight, of the sizes that edgefire assumes, and jitter on top."""
    sigmas = {"east_m": 1.5, "north_m": 1.5, "height_m": 2, "yaw_deg": 2, "gimbal_pitch_deg": 1}
    biases = {name: rng.normal(0, sigma) for name, sigma in sigmas.items()}

    def measured(t):
        state = state_at(t)
        errors = {name: bias + rng.normal(0, sigmas[name] / 4) for name, bias in biases.items()}
        return replace(state, **{name: getattr(state, name) + errors[name] for name in errors})

    return measured


def replay(flight, shots, boxes, terrain=None, state_at=None, px4=False, **rig):
    """Telemetry comes as MAVLink at 10 Hz, up to each frame's arrival. Returns all alerts."""
    mount = None if flight.mount_deg is None else (flight.mount_deg, 0, 0)
    rig = Rig(**{"hfov_deg": HFOV_DEG, "mount_deg": mount, "latency_s": flight.latency_s} | rig)
    telemetry, tick, alerts = Telemetry(rig), -10, []
    telemetry.take(autopilot.received(autopilot.heartbeat(px4)), -1)
    watcher = alerter(telemetry, rig, terrain)
    for capture, seen in zip(video_frames((s.pixels for s in shots), FPS), boxes, strict=True):
        while tick / 10 <= capture.time_s:
            state = (state_at or flight.state_at)(tick / 10)
            for message in autopilot.messages(state, 9000 + 100 * tick, px4):
                telemetry.take(autopilot.received(*message), tick / 10)
            tick += 1
        alerts += watcher.observe(capture, seen).alerts
    return alerts + watcher.finish()


def errors_m(flight, alerts):
    """For each event as it was last told: its nearest fire, the distance, and its radius."""
    rows = []
    for event in {alert.event.id: alert.event for alert in alerts}.values():
        if event.position is None:
            rows.append((None, math.inf, math.inf))
            continue
        place = autopilot.east_north_m(event.position)
        error_m, fire = min((math.dist(place, at), n) for n, at in enumerate(flight.fires_m))
        rows.append((fire, error_m, event.position.radius_m))
    return rows
