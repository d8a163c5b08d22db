"""The bytes of a MAVLink connection: UDP, TCP or a serial port.

pymavlink's own connections print to stdout, hide their errors and run a path that looks like a
program, so only its codec is used.
"""

from __future__ import annotations

import os
import re
import select
import socket
import termios
import tty
from dataclasses import dataclass
from typing import Any

from edgefire.errors import InputError

_NETWORK = re.compile(r"(udp|udpin|udpout|tcp|tcpout):(?://)?([\w.-]*):(\d{1,5})")
_SERIAL = re.compile(r"(?:serial:(?://)?)?(/.+?)(?:[,:](\d+))?")
_USUAL_BAUD = 57600
_MOST_PEERS = 4


@dataclass(frozen=True)
class Address:
    kind: str  # udpin, udpout, tcp or serial
    name: str
    number: int  # the port or the baud rate

    def __str__(self) -> str:
        return self.name if self.kind == "serial" else f"{self.kind}:{self.name}:{self.number}"


def parse_address(text: str, option: str = "--mavlink") -> Address:
    if text.lower().endswith(".tlog"):
        raise InputError(f"{option} takes a live link. Replay a log beside a video with --tlog.")
    if (match := _NETWORK.fullmatch(text)) and 0 < int(match[3]) < 65536:
        kind = {"udp": "udpin", "tcpout": "tcp"}.get(match[1], match[1])
        return Address(kind, match[2] or "127.0.0.1", int(match[3]))
    if match := _SERIAL.fullmatch(text):
        baud = int(match[2] or _USUAL_BAUD)
        if not baud or not hasattr(termios, f"B{baud}"):
            raise InputError(f"A serial port cannot run at {baud} baud. Try 57600 or 921600.")
        return Address("serial", match[1], baud)
    raise InputError(
        f"{option} must look like udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT "
        "or /dev/ttyTHS1,921600."
    )


class Wire:
    """Raises `OSError` when it must be opened again. What cannot be sent at once is lost."""

    def __init__(self, address: Address) -> None:
        self._kind = address.kind
        self._peers: list[Any] = []
        self._socket: socket.socket | None = None
        if address.kind == "serial":
            self._fd = _open_serial(address)
            return
        where = (socket.gethostbyname(address.name), address.number)
        if address.kind == "tcp":
            self._socket = socket.create_connection(where, timeout=1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            if address.kind == "udpout":
                self._peers = [where]
            else:
                try:
                    self._socket.bind(where)
                except OSError:
                    self._socket.close()
                    raise
        self._socket.setblocking(False)
        self._fd = self._socket.fileno()

    @property
    def has_peer(self) -> bool:
        return self._kind != "udpin" or bool(self._peers)

    def read(self, timeout_s: float) -> bytes:
        if not select.select([self._fd], [], [], timeout_s)[0]:
            return b""
        if self._socket and self._kind != "tcp":
            data, peer = self._socket.recvfrom(1 << 16)
            if self._kind == "udpin" and peer not in self._peers:
                self._peers = [*self._peers, peer][-_MOST_PEERS:]
            return data
        if not (data := os.read(self._fd, 1 << 16)):
            raise ConnectionError("the other end has closed it")
        return data

    def write(self, data: bytes) -> None:
        try:
            if self._socket and self._kind != "tcp":
                for peer in self._peers:
                    self._socket.sendto(data, peer)
            else:
                os.write(self._fd, data)
        except BlockingIOError:
            pass

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        else:
            os.close(self._fd)


def _open_serial(address: Address) -> int:
    port = os.open(address.name, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        tty.setraw(port, termios.TCSANOW)
        settings = termios.tcgetattr(port)
        settings[2] |= termios.CLOCAL | termios.CREAD
        settings[2] &= ~(termios.CSTOPB | termios.CRTSCTS)
        settings[4] = settings[5] = getattr(termios, f"B{address.number}")
        termios.tcsetattr(port, termios.TCSANOW, settings)
    except termios.error as error:
        os.close(port)
        raise OSError("it is no serial port") from error
    return port
