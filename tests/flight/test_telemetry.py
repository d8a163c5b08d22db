import math

import pytest

from edgefire.errors import InputError
from edgefire.flight.poses.geometry import distance_m
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from edgefire.flight.poses.tlog import read_tlog
from tests.flight.autopilot import (
    State,
    east_north_m,
    gimbal,
    heartbeat,
    mavlink,
    messages,
    received,
)


def flying(*extra, state=None, rig=None):
    telemetry = Telemetry(rig or Rig())
    state = state or State(yaw_deg=90, pitch_deg=-10)
    for message in [(heartbeat(), 1), *messages(state, 1000), *((m, 1) for m in extra)]:
        telemetry.take(received(*message), 0)
    return telemetry


def pointing_deg(pose):
    north, east, down = pose.rotation[:, 0]
    return pytest.approx(
        (math.degrees(math.atan2(east, north)), -math.degrees(math.asin(down))), abs=0.01
    )


@pytest.mark.parametrize(
    ("message", "yaw_pitch"),
    [
        (gimbal(1000, 4 | 8 | 16 | 32, -30, 20), (110, -30)),  # ArduPilot
        (gimbal(1000, 4 | 8, -30, 20), (110, -30)),  # older ArduPilot
        (gimbal(1000, 4 | 8 | 16, -30, 20), (20, -30)),
        (gimbal(1000, 4 | 8 | 64, -30, 20), (20, -30)),
        (gimbal(1000, 32, -30), (90, -40)),  # not stabilized
        (mavlink.MAVLink_mount_orientation_message(1000, 0, -30, 20, 0), (110, -30)),
        (mavlink.MAVLink_mount_orientation_message(1000, 0, -30, math.nan, 20), (20, -30)),
        (mavlink.MAVLink_mount_status_message(0, 0, -3000, 0, 2000), (110, -30)),
    ],
)
def test_each_way_of_reporting_a_gimbal(message, yaw_pitch):
    assert yaw_pitch == pointing_deg(flying(message).history.pose_of_frame_at(0))


@pytest.mark.parametrize(("stabilized", "pitch"), [(False, -55), (True, -45)])
def test_fixed_mount(stabilized, pitch):
    telemetry = flying(rig=Rig(mount_deg=(-45, 0, 0), stabilized=stabilized))
    assert pointing_deg(telemetry.history.pose_of_frame_at(0)) == (90, pitch)


def rangefinder(cm, orientation=25):
    return mavlink.MAVLink_distance_sensor_message(1000, 10, 9000, cm, 0, 0, orientation, 0)


@pytest.mark.parametrize(
    ("message", "height_m"),
    [
        (mavlink.MAVLink_altitude_message(0, 0, 600, 0, 100, 33, 67), 67),  # PX4's 33 is the ground
        (mavlink.MAVLink_altitude_message(0, 0, 600, 0, 100, math.nan, math.nan), 100),
        (mavlink.MAVLink_terrain_report_message(0, 0, 100, 530, 70, 0, 0), 70),
        (mavlink.MAVLink_terrain_report_message(0, 0, 0, 0, 600, 0, 0), 100),
        (rangefinder(6000), 60 * math.cos(math.radians(10))),
        (rangefinder(9000), 100),
        (rangefinder(6000, orientation=0), 100),
    ],
)
def test_height_over_the_ground(message, height_m):
    assert flying(message).history.pose_of_frame_at(0).height_m == pytest.approx(height_m)


def test_stale_broken_and_foreign_data_give_no_pose():
    assert flying().history.pose_of_frame_at(1.5) is None
    assert flying().history.pose_of_frame_at(0).rotation is None
    assert flying(gimbal(1000, 12, -30, failures=8)).history.pose_of_frame_at(0).rotation is None
    other, unfixed = flying(), flying(mavlink.MAVLink_gps_raw_int_message(0, 1, *[0] * 8))
    for message, _ in messages(State(), 11000):
        other.take(received(message, system=9), 10)
        unfixed.take(received(message), 10)
    assert (
        other.history.pose_of_frame_at(10) is None and unfixed.history.pose_of_frame_at(10) is None
    )


def test_pose_is_that_of_the_exposure_despite_jitter_a_restart_and_the_wrap_of_yaw():
    telemetry = flying(rig=Rig(mount_deg=(-45, 0, 0), latency_s=0.25))
    for tick in range(1, 41):
        boot_ms = 50_000 + 100 * tick if tick < 15 else 100 * tick
        for message in messages(State(north_m=tick, yaw_deg=75 + 3 * tick), boot_ms):
            telemetry.take(received(*message), tick / 10 + 0.08 * (tick % 3 > 0))
    pose = telemetry.history.pose_of_frame_at(3.8)
    assert east_north_m(pose)[1] == pytest.approx(35.5, abs=0.05)
    assert pointing_deg(pose) == (-178.5, -45) and telemetry.restarts == 1


def test_real_log_with_damaged_packets_replays(real_data):
    telemetry, poses, count = Telemetry(Rig()), {}, 0
    for time_s, message in read_tlog(real_data / "samples/flight.tlog"):
        count += 1
        telemetry.take(message, time_s)
        if int(time_s) not in poses:
            poses[int(time_s)] = telemetry.history.pose_of_frame_at(time_s)
    known = [pose for pose in poses.values() if pose]
    assert count > 75_000 and max(poses) > 1000
    assert not any(poses.get(second) for second in range(40))  # there is no fix yet
    assert len(known) > 700 and sum(pose.rotation is not None for pose in known) > 700
    assert max(distance_m((-35.3623, 149.1657), (pose.lat, pose.lon)) for pose in known) < 100
    assert 8 < max(pose.height_m for pose in known) < 30


def test_file_that_is_no_log_is_refused(tmp_path):
    (tmp_path / "a.tlog").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(InputError, match="no MAVLink"):
        list(read_tlog(tmp_path / "a.tlog"))
