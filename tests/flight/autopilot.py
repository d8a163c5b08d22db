"""A scripted aircraft that speaks MAVLink as ArduPilot or PX4 does. No simulator is packaged."""

import contextlib
import hashlib
import math
import select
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


def heartbeat(px4=False, kind=2):
    return mavlink.MAVLink_heartbeat_message(kind, 12 if px4 else 3, 0, 0, 4, 3)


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


def codec(system, component, passphrase=None):
    """With a passphrase it signs, and rejects whatever is not signed with it."""
    result = mavlink.MAVLink(None, system, component)
    if passphrase:
        result.signing.secret_key = hashlib.sha256(passphrase.encode()).digest()
        result.signing.sign_outgoing = True
        result.signing.timestamp = int((time.time() - 1420070400) * 1e5)
    return result


def _loopback_socket():
    result = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    result.bind(("127.0.0.1", 0))
    return result


class _Peer:
    """Keeps what it hears. `_step` runs in a thread while the block lasts."""

    def __init__(self):
        self.heard, self._stop = [], False
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        time.sleep(0.05)
        self._stop = True
        self._thread.join()
        for each in self._sockets:
            each.close()

    def of(self, kind):
        return [message for message in self.heard if message.get_type() == kind]

    def texts(self, word=""):
        return [message.text for message in self.of("STATUSTEXT") if word in message.text]

    def _run(self):
        while not self._stop:
            self._step(select.select(self._sockets, [], [], 0.02)[0])


class Autopilot(_Peer):
    """Hovers, and routes as ArduPilot does: from the companion's link to the radio, and back.

    Nothing goes back on the link that it came by. While `out_of_range` the radio carries nothing,
    and while `silent` neither link does. `passphrase` makes it require signing of the companion.
    """

    def __init__(self, state, station_port=None, passphrase=None, companion_port=None):
        super().__init__()
        self.state, self.out_of_range, self.silent, self.rejected = state, False, False, 0
        self._sockets = self._serial, self._radio = _loopback_socket(), _loopback_socket()
        self.url = f"udpout:127.0.0.1:{self._serial.getsockname()[1]}"
        self._station = station_port and ("127.0.0.1", station_port)
        self._companion = companion_port and ("127.0.0.1", companion_port)
        self._codec, self.kind = codec(SYSTEM, 1, passphrase), 2  # a quadrotor
        self.booted_s, self._sent_s, self._beat_s = time.monotonic() - 60, 0, 0

    def _step(self, readable):
        now_s = time.monotonic()
        if now_s - self._sent_s > 0.045:
            self._sent_s = now_s
            batch = [m for m, _ in messages(self.state, round((now_s - self.booted_s) * 1000))]
            if now_s - self._beat_s > 0.2:
                self._beat_s, batch = now_s, [heartbeat(kind=self.kind), *batch]
            for message in batch:
                self._to_companion(data := message.pack(self._codec))
                self._to_station(data)
        if self._radio in readable:
            data = self._radio.recv(4096)
            if not self.out_of_range:
                self._to_companion(data)
        if self._serial in readable:
            data, self._companion = self._serial.recvfrom(4096)
            if not self.silent:
                self._take(data)

    def _take(self, data):
        try:
            message = self._codec.decode(bytearray(data))
        except mavlink.MAVError:
            self.rejected += 1
            return
        self.heard.append(message)
        if message.get_type() == "COMMAND_LONG":
            asker = (message.get_srcSystem(), message.get_srcComponent())
            answer = mavlink.MAVLink_command_ack_message(message.command, 0, 0, 0, *asker)
            self._to_companion(answer.pack(self._codec))
        else:
            self._to_station(data)

    def _to_companion(self, data):
        if self._companion and not self.silent:
            self._serial.sendto(data, self._companion)

    def _to_station(self, data):
        if self._station and not (self.silent or self.out_of_range):
            self._radio.sendto(data, self._station)


class Station(_Peer):
    """A scripted ground station. It beats to whoever has sent to its `port`, and keeps texts."""

    def __init__(self, beat_every_s=1.0):
        super().__init__()
        self._sockets = [_loopback_socket()]
        self.port, self._every_s = self._sockets[0].getsockname()[1], beat_every_s
        self._peers, self._beat_s = set(), 0

    def _step(self, readable):
        for own in readable:
            data, peer = own.recvfrom(4096)
            self._peers.add(peer)
            if int.from_bytes(data[7:10], "little") == mavlink.MAVLINK_MSG_ID_STATUSTEXT:
                self.heard.append(mavlink.MAVLink(None).decode(bytearray(data)))
        if self._peers and time.monotonic() - self._beat_s > self._every_s:
            self._beat_s, beat = (
                time.monotonic(),
                mavlink.MAVLink_heartbeat_message(6, 8, 0, 0, 4, 3),
            )
            for peer in self._peers:
                self._sockets[0].sendto(packed(beat, 190, 255), peer)


@contextlib.contextmanager
def in_the_air(state=None, **options):
    """An autopilot, and a ground station behind it that beats fast enough for short tests."""
    with Station(0.2) as station, Autopilot(state or State(), station.port, **options) as aircraft:
        yield aircraft, station
