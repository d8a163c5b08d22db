"""Telling systemd that the loop runs. See sd_notify(3)."""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress

from edgefire.flight.flight import Flight

_PING_EVERY_S = 0.5


def serve(flight: Flight) -> None:
    """Wait for the flight to end. The watchdog is fed only while its scoring loop turns."""
    _notify("READY=1")
    try:
        while not flight.wait(_PING_EVERY_S):
            if time.monotonic() - flight.pulse_s < _PING_EVERY_S:
                _notify("WATCHDOG=1")
    finally:
        _notify("STOPPING=1")


def _notify(state: str) -> None:
    """Does nothing outside a service, and never blocks."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
