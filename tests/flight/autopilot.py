"""A scripted aircraft that speaks MAVLink as ArduPilot or PX4 does. No simulator is packaged."""

import math
import socket
import threading
import time
from dataclasses import dataclass

from pymavlink.dialects.v20 import ardupilotmega as mavlink

SYSTEM = 7
LAT, LON, GROUND_M = 45.0, 7.0, 500.0
# At 45 degrees on WGS 84, from a table: the code under test is not asked.
M_PER_LAT, M_PER_LON = 111131.78, 78846.84


@dataclass(frozen=True)
class State:
    east_m: float = 0
    north_m: float = 0
    height_m: float = 100
    yaw_deg: float = 0
    pitch_deg: float = 0
    roll_deg: float = 0
    gimbal_pitch_deg: float | None = None


def east_north_m(position):
    return (position.lon - LON) * M_PER_LON, (position.lat - LAT) * M_PER_LAT


def packed(message, component=1, system=SYSTEM):
    return message.pack(mavlink.MAVLink(None, system, component))


def received(message, component=1, system=SYSTEM):
    return mavlink.MAVLink(None).decode(bytearray(packed(message, component, system)))


def heartbeat(px4=False):
    return mavlink.MAVLink_heartbeat_message(2, 12 if px4 else 3, 0, 0, 4, 3)


def gimbal(boot_ms, flags, pitch_deg, yaw_deg=0, failures=0):
    p, y = math.radians(pitch_deg) / 2, math.radians(yaw_deg) / 2
    wxyz = [math.cos(p) * math.cos(y), -math.sin(p) * math.sin(y)]
    wxyz += [math.sin(p) * math.cos(y), math.cos(p) * math.sin(y)]
    kind = mavlink.MAVLink_gimbal_device_attitude_status_message
    return kind(0, 0, boot_ms, flags, wxyz, 0, 0, 0, failures)


def messages(state, boot_ms, px4=False):
    """Position, attitude and gimbal, each with the component that sends it."""
    lat = round((LAT + state.north_m / M_PER_LAT) * 1e7)
    lon = round((LON + state.east_m / M_PER_LON) * 1e7)
    heights_mm = (round((GROUND_M + state.height_m) * 1000), round(state.height_m * 1000))
    yield mavlink.MAVLink_global_position_int_message(boot_ms, lat, lon, *heights_mm, 0, 0, 0, 0), 1
    angles = (state.roll_deg, state.pitch_deg, (state.yaw_deg + 180) % 360 - 180)
    yield mavlink.MAVLink_attitude_message(boot_ms, *map(math.radians, angles), 0, 0, 0), 1
    if state.gimbal_pitch_deg is not None and px4:
        yield gimbal(boot_ms + 777, 4 | 8 | 16 | 64, state.gimbal_pitch_deg, state.yaw_deg), 154
    elif state.gimbal_pitch_deg is not None:
        yield gimbal(boot_ms, 4 | 8 | 16 | 32, state.gimbal_pitch_deg), 1


def write_tlog(path, state_at, seconds, px4=False):
    with path.open("wb") as log:
        for tick in range(round(seconds * 10)):
            stamp = (1_700_000_000_000_000 + tick * 100_000).to_bytes(8, "big")
            batch = [(heartbeat(px4), 1), *messages(state_at(tick / 10), 5000 + tick * 100, px4)]
            log.writelines(stamp + packed(*message) for message in batch)
    return path


class Autopilot:
    """Hovers, keeps what the companion sends, and passes it on to a ground station's port."""

    def __init__(self, state, station_port=None):
        self.state, self.heard, self.out_of_range = state, [], False
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(0.02)
        self.url = f"udpout:127.0.0.1:{self._socket.getsockname()[1]}"
        self._station = ("127.0.0.1", station_port) if station_port else None
        self._companion, self._stop = None, False
        self.booted_s = time.monotonic() - 60
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        time.sleep(0.05)
        self._stop = True
        self._thread.join()
        self._socket.close()

    def of(self, kind):
        return [message for message in self.heard if message.get_type() == kind]

    def texts(self, word=""):
        return [message.text for message in self.of("STATUSTEXT") if word in message.text]

    def _run(self):
        sent_s = 0
        while not self._stop:
            if time.monotonic() - sent_s > 0.045 and not self.out_of_range:
                sent_s = time.monotonic()
                batch = messages(self.state, round((sent_s - self.booted_s) * 1000))
                for message in [(heartbeat(), 1), *batch]:
                    for peer in filter(None, (self._companion, self._station)):
                        self._socket.sendto(packed(*message), peer)
            try:
                data, peer = self._socket.recvfrom(4096)
            except TimeoutError:
                continue
            if peer == self._station or self.out_of_range:
                continue
            self._companion = peer
            self.heard.append(message := mavlink.MAVLink(None).decode(bytearray(data)))
            if message.get_type() == "COMMAND_LONG":
                self._socket.sendto(packed(mavlink.MAVLink_command_ack_message(511, 0)), peer)
            elif self._station:
                self._socket.sendto(data, self._station)
