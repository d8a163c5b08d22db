"""Being a companion computer: telemetry in, heartbeats and texts out. It never steers.

`Pilot` chooses the texts. This module finds out who could hear them: it joins the aircraft, checks
that the autopilot takes our packets, and listens for ground stations.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator

from pymavlink.dialects.v20 import ardupilotmega as dialect

from edgefire.flight.events import Alert, Event, Health, Problem, ProblemKind, Scored
from edgefire.flight.mavlink.port import COMPONENT, KEY_VARIABLE, Port, signing_key
from edgefire.flight.mavlink.requests import Requests
from edgefire.flight.mavlink.wire import Address, parse_address
from edgefire.flight.outputs.outbox import place_for
from edgefire.flight.outputs.pilot import Pilot
from edgefire.flight.outputs.registry import Setup
from edgefire.flight.outputs.sink import Sink
from edgefire.flight.outputs.untold import Untold
from edgefire.flight.poses.telemetry import Message, Telemetry

# A UDP peer learns of us only if we speak first, and some ports wait for that too. So until we know
# our aircraft we send heartbeats, and nothing else, under a system id that none comes with.
UNJOINED_SYSTEM = 191
_SILENT_AFTER_S = 5.0
_LISTEN_FIRST_S = 1.5  # for a heartbeat, before we speak to nobody in particular
_CLOSE_WAIT_S, _LONGEST_CLOSE_S = 4.0, 8.0  # for somebody to hear, and while somebody does
_TICK_S = 0.05
_HEARTBEAT = (dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID, 0, 0)


def open_sinks(setup: Setup) -> Iterator[Sink]:
    config = setup.config
    direct = config.ground_station and parse_address(config.ground_station, "--ground-station")
    address = parse_address(config.mavlink or "")
    yield (link := MavlinkLink(address, setup.telemetry, setup.live, direct or None, setup.replay))
    if setup.live and not setup.replay:
        untold = Untold(place_for(str(address), config.outbox).with_suffix(".json"), link.unheard)
        link.recall(untold.earlier)
        yield untold


class MavlinkLink(Sink):
    """`ask_rates` is for a live flight. `direct` is a second route, to a ground station."""

    name = "MAVLink"
    fails_as: ProblemKind = "pilot"

    def __init__(
        self,
        address: Address,
        telemetry: Telemetry,
        ask_rates: bool = True,
        direct: Address | None = None,
        replay: bool = False,
    ) -> None:
        self._address, self._telemetry = address, telemetry
        self._pilot, self._requests = Pilot(replay), Requests(telemetry, ask_rates)
        self._lock = threading.Lock()
        self._opened_s = time.monotonic()
        self._heard_s = self._autopilot_s = self._station_s = -math.inf
        self._ready_s = self._closing_s = math.inf
        key = signing_key()
        self._signed = key is not None
        self._ports = [Port(address, self._take, key, 0)]
        if direct:
            self._ports.append(Port(direct, self._take_direct, key, 1))
        self._thread = threading.Thread(target=self._run, name="pilot", daemon=True)
        self._thread.start()

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        with self._lock:
            self._pilot.alert(alert, time.monotonic())

    def health(self, health: Health) -> None:
        with self._lock:
            self._pilot.health(health, time.monotonic())

    def recall(self, events: list[Event]) -> None:
        with self._lock:
            self._pilot.recall(events, time.monotonic())

    def unheard(self, in_the_end: bool) -> list[Event]:
        if in_the_end:
            self._thread.join()
        with self._lock:
            return self._pilot.unheard()

    def problem(self) -> Problem | None:
        with self._lock:
            over = self._closing_s < math.inf
            unheard = self._pilot.unheard() if over else []
            texts = [self._trouble(time.monotonic(), over, bool(unheard))]
        if ids := [f"#{event.id}" for event in unheard if event.label != "test"]:
            listed = ", ".join(ids[:20]) + (" and more" if ids[20:] else "")
            texts.append(f"No ground station is known to have heard the latest of {listed}.")
        elif unheard and not texts[0]:
            texts.append("The ground station fell silent as the test alert was sent.")
        text = " ".join(filter(None, texts))
        return Problem("pilot", text) if text else None

    def close(self) -> None:
        """Waits a little for texts to go out, and to be heard."""
        self._closing_s = time.monotonic()
        self._thread.join()
        for port in self._ports:
            port.close()

    def _trouble(self, now_s: float, over: bool, unheard: bool) -> str | None:
        def lacks(last_s: float) -> bool:
            never = over and last_s == -math.inf
            return never or now_s - max(last_s, self._opened_s) > _SILENT_AFTER_S

        if not (over or self._thread.is_alive()):
            return "MAVLink has failed, and sends no more texts."
        for port in self._ports:
            if port.error:
                return f"MAVLink on {port.address} is down: {port.error}."
        link = f"MAVLink on {self._address}"
        if lacks(self._heard_s):
            return f"{link} is silent, so alerts may not reach the pilot."
        if self._telemetry.system is None and lacks(self._autopilot_s):
            return f"{link} has no aircraft, so no text is sent. Name one with --mavlink-system."
        if self._requests.ignored:
            key = "the right key" if self._signed else "its key"
            return (
                f"{link} does not answer us, so it may pass no text on. If the autopilot requires "
                f"signing, set {KEY_VARIABLE} to {key}. Otherwise check the wire towards it."
            )
        if lacks(self._station_s) and (unheard or not over):
            return (
                f"{link} has no ground station, so the pilot may not be told until one is heard. "
                "Behind MAVProxy, add --ground-station."
            )
        return None

    def _take(self, port: Port, message: Message) -> None:
        now_s = time.monotonic()
        with self._lock:
            if message.get_srcComponent() != COMPONENT:
                self._heard_s = now_s
            self._telemetry.take(message, now_s)
            if message is self._telemetry.autopilot:
                self._autopilot_s = now_s
            self._requests.take(message)
            # An autopilot that rejects our packets still passes a station's on to us.
            if self._requests.answered or self._telemetry.autopilot is None:
                self._note_station(message, now_s)

    def _take_direct(self, port: Port, message: Message) -> None:
        with self._lock:
            self._note_station(message, time.monotonic())

    def _note_station(self, message: Message, now_s: float) -> None:
        if message.get_type() == "HEARTBEAT" and message.type == dialect.MAV_TYPE_GCS:
            self._station_s = now_s
            self._pilot.heartbeat((message.get_srcSystem(), message.get_srcComponent()), now_s)

    def _run(self) -> None:
        beat_s, beat_as = -math.inf, None
        while True:
            now_s, system = time.monotonic(), self._telemetry.system
            reachable = any(port.has_peer for port in self._ports)
            calling = self._address.kind == "udpout" or now_s - self._opened_s > _LISTEN_FIRST_S
            if reachable and (system or calling) and (now_s - beat_s >= 1 or system != beat_as):
                beat_s, beat_as = now_s, system
                beat = dialect.MAVLink_heartbeat_message(*_HEARTBEAT, dialect.MAV_STATE_ACTIVE, 3)
                for port in self._ports if system else self._ports[:1]:
                    port.send(system or UNJOINED_SYSTEM, beat)
            with self._lock:
                autopilot = self._telemetry.autopilot
                present = now_s - self._autopilot_s < _SILENT_AFTER_S
                request = self._requests.next_request(autopilot, now_s) if present else None
                text = self._next_text(now_s) if system and reachable else None
                done = self._is_done(now_s)
            if system and request:
                self._ports[0].send(system, request)
            if system and text:
                words = text[1].encode("ascii", "replace")
                for port in self._ports:
                    port.send(system, dialect.MAVLink_statustext_message(text[0], words))
            if done:
                return
            time.sleep(_TICK_S)

    def _next_text(self, now_s: float) -> tuple[int, str] | None:
        self._ready_s = min(self._ready_s, now_s + _LISTEN_FIRST_S)
        if now_s - self._closing_s > _LONGEST_CLOSE_S - 0.5:
            self._pilot.give_up()
        if now_s < self._ready_s and self._station_s == -math.inf:
            return None
        return self._pilot.next_text(now_s)

    def _is_done(self, now_s: float) -> bool:
        if (waited_s := now_s - self._closing_s) < 0:
            return False
        sent = self._pilot.all_sent(now_s)
        if self._ready_s < math.inf and not sent:
            return waited_s > _LONGEST_CLOSE_S
        patience_s = _LONGEST_CLOSE_S if self._pilot.stations(now_s) else _CLOSE_WAIT_S
        return (sent and not self._pilot.unheard()) or waited_s > patience_s
