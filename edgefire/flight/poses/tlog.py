"""Replaying a ground station's telemetry log beside a video."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from pymavlink.dialects.v20 import ardupilotmega as dialect

from edgefire.errors import InputError
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.telemetry import Message, Telemetry
from edgefire.flight.sources.capture import Capture

_PACKET_START = re.compile(rb"[\xfd\xfe]")
_STAMP_BYTES = 8
_FIRST_PACKET_WITHIN = 1 << 16
_LONGEST_LOG_S = 86400
_READ_AHEAD_S = 2.0


def read_tlog(path: Path) -> Iterator[tuple[float, Message]]:
    """Each intact packet, with its seconds since the first. Damaged ones are stepped over."""
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"There is no file {path}, or it is empty.")
    decoder, first_s, offset = dialect.MAVLink(None), None, _STAMP_BYTES
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        while (found := _PACKET_START.search(log, offset)) and found.start() + 3 < len(log):
            start = found.start()
            if first_s is None and start > _FIRST_PACKET_WITHIN:
                break
            signature = 13 * (log[start + 2] & 1)
            end = start + log[start + 1] + (8 if log[start] == 0xFE else 12 + signature)
            offset = start + 1
            try:
                message = decoder.decode(bytearray(log[start:end]))
            except dialect.MAVError:
                continue
            if message.get_msgId() < 0:  # of an unknown kind, so its checksum proves nothing
                continue
            stamp_s = int.from_bytes(log[start - _STAMP_BYTES : start], "big") / 1e6
            first_s = stamp_s if first_s is None else first_s
            offset = end
            if abs(stamp_s - first_s) < _LONGEST_LOG_S:
                yield stamp_s - first_s, message
    if first_s is None:
        raise InputError(f"{path} holds no MAVLink packets. --tlog takes a ground station's .tlog.")


class Replay:
    """A pose source, for a video whose first frame lies `start_s` into the log."""

    def __init__(self, path: Path, start_s: float, telemetry: Telemetry) -> None:
        self._packets, self._start_s, self._telemetry = read_tlog(path), start_s, telemetry
        self._reached_s = -1.0
        self._read_to(max(start_s, 0))
        if self._reached_s < start_s:
            raise InputError(f"{path} ends after {self._reached_s:.0f} s, before --tlog-start.")

    def __call__(self, capture: Capture) -> Pose | None:
        time_s = self._start_s + capture.time_s
        self._read_to(time_s + _READ_AHEAD_S)
        return self._telemetry.history.pose_of_frame_at(time_s)

    def _read_to(self, time_s: float) -> None:
        while self._reached_s < time_s and (packet := next(self._packets, None)):
            self._reached_s, message = packet
            self._telemetry.take(message, self._reached_s)
