"""What we ask of the autopilot, and whether it answers. No request moves anything.

An answer is the only proof that the autopilot takes our packets. Without the right key, or with a
broken wire, it goes on sending telemetry and passes none of our texts on.
"""

from __future__ import annotations

import math

from pymavlink.dialects.v20 import ardupilotmega as dialect

from edgefire.flight.mavlink.port import COMPONENT
from edgefire.flight.poses.telemetry import Message, Telemetry

_ASK_AGAIN_S, _ACK_WITHIN_S = 10.0, 0.5
_IGNORED_AFTER = 4  # requests in a row
# Messages and their rates in Hz, for every autopilot and for each kind.
_RATES = {"ATTITUDE": 20, "GLOBAL_POSITION_INT": 10, "GIMBAL_DEVICE_ATTITUDE_STATUS": 10}
_RATES |= {"GPS_RAW_INT": 1, "DISTANCE_SENSOR": 2, "HOME_POSITION": 1}
_RATES_OF = {
    dialect.MAV_AUTOPILOT_ARDUPILOTMEGA: {"TERRAIN_REPORT": 1, "CAMERA_FOV_STATUS": 1},
    dialect.MAV_AUTOPILOT_PX4: {"ALTITUDE": 2},
}
_SET_RATE, _ASK_ONCE = dialect.MAV_CMD_SET_MESSAGE_INTERVAL, dialect.MAV_CMD_REQUEST_MESSAGE


class Requests:
    """Holds no clock and no link. With `rates` it asks for the telemetry that locating needs."""

    def __init__(self, telemetry: Telemetry, rates: bool) -> None:
        self._telemetry, self._rates = telemetry, rates
        self._to_ask: list[tuple[int, int, float]] = []  # a command and its first two parameters
        self._asked_s = self._listed_s = -math.inf
        self._listed_after: int | None = None  # that many restarts of the autopilot
        self._unanswered, self._ever_answered = 0, False

    @property
    def ignored(self) -> bool:
        return self._unanswered > _IGNORED_AFTER

    @property
    def answered(self) -> bool:
        return self._ever_answered and not self.ignored

    def take(self, message: Message) -> None:
        """A refusal is an answer too."""
        if (
            message.get_type() == "COMMAND_ACK"
            and message.get_srcSystem() == self._telemetry.system
            and message.command in (_SET_RATE, _ASK_ONCE)
            and message.target_component in (0, COMPONENT)
        ):
            if self.ignored:  # so it has not heard what was asked before
                self._listed_after = None
            self._unanswered, self._ever_answered, self._asked_s = 0, True, -math.inf

    def next_request(self, autopilot: Message, now_s: float) -> Message | None:
        """One at a time. A restart forgets the rates, and a ground station resets them."""
        if self._rates and self._rates_are_due(now_s):
            rates = _RATES | _RATES_OF.get(autopilot.autopilot, {})
            self._to_ask = [
                (_SET_RATE, getattr(dialect, f"MAVLINK_MSG_ID_{name}"), 1e6 / rate_hz)
                for name, rate_hz in rates.items()
            ]
        wait_s = 4 * _ACK_WITHIN_S if self.ignored else _ACK_WITHIN_S
        if now_s - self._asked_s < wait_s or (self.answered and not self._to_ask):
            return None
        probe = (_ASK_ONCE, dialect.MAVLINK_MSG_ID_HEARTBEAT, 0.0)
        command, *parameters = self._to_ask.pop(0) if self._to_ask else probe
        self._asked_s, self._unanswered = now_s, self._unanswered + 1
        target = (autopilot.get_srcSystem(), autopilot.get_srcComponent())
        return dialect.MAVLink_command_long_message(*target, command, 0, *parameters, 0, 0, 0, 0, 0)

    def _rates_are_due(self, now_s: float) -> bool:
        restarts = self._telemetry.restarts
        overdue = not self._to_ask and now_s - self._listed_s > _ASK_AGAIN_S
        if restarts == self._listed_after and not overdue:
            return False
        due = restarts != self._listed_after or not self._telemetry.history.flowing(now_s)
        self._listed_s, self._listed_after = now_s, restarts
        return due
