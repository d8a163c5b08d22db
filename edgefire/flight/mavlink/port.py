"""One MAVLink connection: it reconnects for ever, and signs what it sends if there is a key."""

from __future__ import annotations

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing

from pymavlink.dialects.v20 import ardupilotmega as dialect

from edgefire.flight.mavlink.wire import Address, Wire
from edgefire.flight.poses.telemetry import Message

COMPONENT = dialect.MAV_COMP_ID_ONBOARD_COMPUTER
KEY_VARIABLE = "EDGEFIRE_MAVLINK_KEY"
# A signature's time stamp counts steps of 10 microseconds from the start of 2015.
_STAMP_EPOCH_S, _STAMPS_PER_S = 1_420_070_400, 100_000


def signing_key() -> bytes | None:
    """64 hexadecimal digits, or else a passphrase, which is hashed as MAVProxy hashes it."""
    if not (secret := os.environ.get(KEY_VARIABLE)):
        return None
    if re.fullmatch(r"[0-9a-fA-F]{64}", secret):
        return bytes.fromhex(secret)
    return hashlib.sha256(os.fsencode(secret)).digest()


class Port:
    """`take` gets each message, in the port's own thread.

    Packets are read whether they are signed or not: we obey none, and a wrong key must not cost
    the positions too. Those with a good signature set our time stamps, which makes up for a board
    that does not know the date.
    """

    def __init__(
        self, address: Address, take: Callable[[Port, Message], None], key: bytes | None, link: int
    ) -> None:
        self.address, self._take = address, take
        self.error: str | None = None
        self._wire: Wire | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._codec = dialect.MAVLink(None, 0, COMPONENT)
        self._codec.robust_parsing = True
        signing = self._codec.signing
        signing.secret_key, signing.sign_outgoing, signing.link_id = key, key is not None, link
        signing.allow_unsigned_callback = lambda *_: True
        self._thread = threading.Thread(target=self._run, name="mavlink", daemon=True)
        self._thread.start()

    @property
    def has_peer(self) -> bool:
        wire = self._wire
        return wire is not None and wire.has_peer

    def send(self, system: int, message: Message) -> None:
        with self._lock:
            if not self.has_peer:
                return
            signing = self._codec.signing
            now = int((time.time() - _STAMP_EPOCH_S) * _STAMPS_PER_S)
            signing.timestamp = max(signing.timestamp, now)
            self._codec.file, self._codec.srcSystem = self._wire, system
            try:
                self._codec.send(message)
                self.error = None
            except OSError as error:  # no route just now, or a port that its reader will reopen
                self.error = error.strerror or str(error)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(0.5)

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(Wire(self.address)) as wire:
                    self._read(wire)
            except Exception as error:  # whatever a packet or a port does, the pilot must be told
                self.error = getattr(error, "strerror", None) or str(error)
            self._closing.wait(1.0)

    def _read(self, wire: Wire) -> None:
        self._wire, self.error = wire, None
        try:
            while not self._closing.is_set():
                data = wire.read(0.1)
                with self._lock:
                    messages = (data and self._codec.parse_buffer(data)) or ()
                for message in messages:
                    if message.get_msgId() >= 0:
                        self._take(self, message)
        finally:
            with self._lock:
                self._wire = None
