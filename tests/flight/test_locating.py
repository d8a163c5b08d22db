import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from edgefire.errors import InputError
from edgefire.flight.locate.sighting import Locator
from edgefire.flight.locate.terrain import Terrain
from edgefire.flight.poses.geometry import distance_m
from edgefire.flight.poses.photos import photo_pose
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.rig import Rig
from tests.flight import flights
from tests.flight.autopilot import GROUND_M, LAT, LON, State, east_north_m

# A field of view of 90 degrees makes the focal length 500 px.
SIZE_HW, RIG = (1000, 1000), Rig(hfov_deg=90)
RISE = math.tan(math.radians(20))


def sight(pitch, yaw=0, roll=0, x=500, y=500, terrain=None, rig=RIG, **changes):
    pose = Pose(
        LAT,
        LON,
        altitude_m=GROUND_M + 100,
        height_m=100,
        pitch_deg=pitch,
        yaw_deg=yaw,
        roll_deg=roll,
    )
    return Locator(rig, terrain).sight(replace(pose, **changes), (x, y, x, y), SIZE_HW)


@pytest.mark.parametrize(
    ("angles", "pixel", "expected_m"),
    [
        ((-45, 0, 0), (500, 500), (0, 100)),
        ((-45, 90, 0), (500, 500), (100, 0)),
        ((-30, 225, 0), (500, 500), (-122.47, -122.47)),  # 100 / tan 30, over root 2
        ((-90, 0, 0), (750, 400), (50, 20)),
        ((-90, 90, 0), (750, 400), (20, -50)),
        ((-45, 0, 0), (750, 500), (70.71, 100)),  # half the slant range to the right
        ((-45, 0, 0), (500, 750), (0, 33.33)),  # tan(45 - atan 0.5) is a third
        ((0, 0, 90), (750, 500), (0, 200)),  # rolled to the right, the picture's right is down
    ],
)
def test_places_worked_by_hand(angles, pixel, expected_m):
    assert east_north_m(sight(*angles, *pixel).fix) == pytest.approx(expected_m, abs=0.1)


@pytest.mark.parametrize("crs", ["EPSG:32632", "EPSG:4326"])
@pytest.mark.parametrize(("rise", "north_m"), [(0.25, 80), (-0.5, 200)])  # 100 - x = rise * x
def test_hillside_worked_by_hand(tmp_path, crs, rise, north_m):
    terrain = Terrain(flights.write_dem(tmp_path / "dem.tif", (0, rise), crs))
    assert east_north_m(sight(-45, terrain=terrain).fix) == pytest.approx((0, north_m), abs=0.2)


def test_radius_allows_for_slope_without_a_dem_and_off_it(tmp_path):
    downhill_m = 100 / (1 - RISE) - 100
    terrain = Terrain(flights.write_dem(tmp_path / "dem.tif", (0, 0)))
    assert sight(-45).fix.radius_m > downhill_m > 3 * sight(-45, terrain=terrain).fix.radius_m
    assert sight(-45, terrain=terrain, lat=LAT + 1).fix.radius_m > downhill_m


@pytest.mark.parametrize("pitch", [-9, 0, 10])
def test_near_the_horizon_there_is_only_a_bearing(pitch):
    seen = sight(pitch, yaw=120)
    assert (seen.fix, seen.unlocated) == (None, "near the horizon")
    assert seen.bearing_deg == pytest.approx(120)


def test_what_is_not_known_is_not_made_up():
    assert Locator(RIG).sight(None, (1, 1, 2, 2), SIZE_HW).unlocated == "no telemetry"
    for seen, why in [
        (sight(-45, rig=Rig()), "no field of view"),
        (sight(-45, yaw_deg=None), "no camera direction"),
        (sight(-45, height_m=-30), "no height"),
    ]:
        assert (seen.fix, seen.unlocated) == (None, why)


def test_unusable_dem_is_refused_with_its_cause(tmp_path):
    (tmp_path / "text.tif").write_text("heights")
    cv2.imwrite(str(tmp_path / "bare.tif"), np.zeros((9, 9), np.float32))
    grid = ("EPSG:4326", rasterio.Affine(1e-4, 0, 7, 0, -1e-4, 45))
    rasterio.open(tmp_path / "shade.tif", "w", "GTiff", 9, 9, 1, *grid, "uint8").close()
    huge = (20000, 20000, 1, *grid, "int16")
    rasterio.open(tmp_path / "huge.tif", "w", "GTiff", *huge, sparse_ok=True).close()
    causes = {"text": "no GeoTIFF", "bare": "where on Earth", "shade": "picture", "huge": "limit"}
    for name, cause in (causes | {"absent": "no file"}).items():
        with pytest.raises(InputError, match=cause):
            Terrain(tmp_path / f"{name}.tif")


@pytest.mark.parametrize(
    ("flight", "dem"),
    [
        (flights.straight(90), False),
        (flights.straight(45, passes=2), False),
        (flights.straight(30, (0, RISE)), True),
        (flights.straight(60, (0, -RISE)), False),  # the lines of sight cross at the ground
        (flights.turn(), False),
    ],
)
def test_rendered_flight_gives_one_event_per_fire_within_5_m(tmp_path, flight, dem):
    shots = list(flight.render((180, 320)))
    terrain = Terrain(flights.write_dem(tmp_path / "dem.tif", flight.slope)) if dem else None
    boxes = [flights.true_boxes(shot) for shot in shots]
    rows = flights.errors_m(flight, flights.replay(flight, shots, boxes, terrain))
    assert sorted(fire for fire, _, _ in rows) == [0, 1]
    assert all(error_m < min(5, radius_m) for _, error_m, radius_m in rows)
    if flight.latency_s:
        unaware = flights.errors_m(flight, flights.replay(flight, shots, boxes, latency_s=0))
        assert max(error_m for _, error_m, _ in unaware) > 5


def test_hovering_with_noisy_angles_does_not_pass_for_parallax():
    flight = flights.Flight(lambda t: State(0, -120, 120, gimbal_pitch_deg=-45), 6, ((0, 0),))
    shots = list(flight.render((180, 320)))
    measured = flights.noisy(flight.state_at, np.random.default_rng(0))
    alerts = flights.replay(flight, shots, list(map(flights.true_boxes, shots)), None, measured)
    ((_, error_m, radius_m),) = flights.errors_m(flight, alerts)
    assert error_m < 15 and radius_m > 120 / (1 - RISE) - 120


def test_ground_seen_in_two_dji_photos_is_located_twice_within_5_m(real_data):
    paths = sorted((real_data / "samples/dji").iterdir())
    sift = cv2.SIFT_create(2000)
    (points_a, a), (points_b, b) = (
        sift.detectAndCompute(cv2.imread(str(path), cv2.IMREAD_REDUCED_GRAYSCALE_4), None)
        for path in paths
    )
    nearest = cv2.BFMatcher().knnMatch(a, b, k=2)
    matches = [best for best, second in nearest if best.distance < 0.7 * second.distance]
    pairs = 4 * np.array([(points_a[m.queryIdx].pt, points_b[m.trainIdx].pt) for m in matches])
    on_ground = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 8)[1].ravel() == 1
    poses, apart_m = list(map(photo_pose, paths)), []
    for pair in pairs[on_ground]:
        boxes = zip(poses, np.tile(pair, 2), strict=True)
        fixes = [Locator(Rig()).sight(pose, box, (2250, 4000)).fix for pose, box in boxes]
        apart_m.append(distance_m(*((fix.lat, fix.lon) for fix in fixes)))
    print(f"{len(apart_m)} features: median {np.median(apart_m):.1f} m, worst {max(apart_m):.1f} m")
    assert distance_m(*((pose.lat, pose.lon) for pose in poses)) > 10
    assert len(apart_m) > 20 and max(apart_m) < 5


def test_dji_tags_as_elements_with_the_misspelt_longitude(tmp_path):
    tags = {"GpsLatitude": "-33.5", "GpsLongtitude": "+151.25", "RelativeAltitude": "+80.0"}
    tags |= {"GimbalPitchDegree": "-45", "GimbalYawDegree": "+90"}
    tags |= {"CalibratedFocalLength": "2000", "CalibratedOpticalCenterX": "2000"}
    xmp = "".join(f"<drone-dji:{name}>{value}</drone-dji:{name}>" for name, value in tags.items())
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg", xmp=xmp.encode())
    Image.new("RGB", (64, 48)).save(tmp_path / "untagged.jpg")
    pose = photo_pose(tmp_path / "a.jpg")
    assert (pose.lat, pose.lon, pose.height_m, pose.hfov_deg) == (-33.5, 151.25, 80, 90)
    assert pose.rotation[:, 0] == pytest.approx((0, 0.7071, 0.7071), abs=1e-4)
    assert photo_pose(tmp_path / "untagged.jpg") is None
