import os
import select
import signal
import socket
from pathlib import Path

import pytest

from edgefire.errors import InputError
from edgefire.flight.events import Alert, Event, Health, Position
from edgefire.flight.mavlink.wire import Address, parse_address
from edgefire.flight.outputs.mavlink import MavlinkLink
from edgefire.flight.outputs.pilot import Pilot
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from tests.flight import autopilot, servers
from tests.flight.autopilot import SYSTEM, Autopilot, State, east_north_m, in_the_air, mavlink
from tests.flight.standins import wait_for

FIRE = Alert("new", Event(1, "fire", 0.9, position=Position(45, 7, 12)))
WATCHING, BLIND = Health("watching", fps=30), Health("blind", "camera lost")
JETSON = Path(__file__).parents[2] / "jetson"


def texts(seconds, health_at, alerts=(), listening=lambda t: ["station"], replay=False):
    """(time, severity, text) of all that is sent. `listening` names who beats at each second."""
    pilot, sent = Pilot(replay), []
    for t in (tick / 4 for tick in range(seconds * 4)):
        pilot.health(health_at(t), t)
        for alert in [alert for at, alert in alerts if at == t]:
            pilot.alert(alert, t)
        for station in listening(t) if t % 1 == 0 else ():
            pilot.heartbeat(station, t)
        if text := pilot.next_text(t):
            sent.append((t, *text))
    return sent


def test_one_fire_is_told_three_times_and_life_shows_slowly():
    sent = texts(100, lambda t: WATCHING, [(5, FIRE)])
    assert [(t, severity) for t, severity, text in sent if "FIRE" in text] == [
        (5, 2),
        (9, 2),
        (24, 2),
    ]
    assert [t for t, _, text in sent if text == "edgefire watching 30 fps"] == [0, 30, 60, 90]


def test_blindness_is_told_at_once_repeated_and_taken_back():
    sent = texts(45, lambda t: BLIND if 5 <= t < 35 else WATCHING)
    assert [t for t, _, text in sent if "BLIND" in text] == [5, 7, 17, 27]
    assert sent[-1] == (35, 4, "edgefire watching again")


def test_flapping_ten_times_does_not_flood_the_screen():
    sent = texts(50, lambda t: BLIND if t < 30 and t % 3 >= 1 else WATCHING)
    assert len(sent) <= 10 and sent[-1][2] == "edgefire watching again"


def test_alert_sent_into_silence_is_sent_again_when_the_link_returns():
    sent = texts(70, lambda t: WATCHING, [(5, FIRE)], listening=lambda t: ["station"] * (t >= 60))
    assert any(t >= 60 and text.startswith("FIRE") for t, _, text in sent)


def test_addresses():
    assert parse_address("udp:127.0.0.1:14550") == parse_address("udpin://127.0.0.1:14550")
    assert parse_address("/dev/ttyTHS1,921600") == Address("serial", "/dev/ttyTHS1", 921600)
    for wrong in ("14550", "udp:127.0.0.1:99999", "/dev/ttyUSB0,1234", "flight.tlog"):
        with pytest.raises(InputError):
            parse_address(wrong)


@pytest.mark.parametrize("kind", ["serial", "tcp"])
def test_alert_goes_out_on_a_stream_after_line_noise(kind, monkeypatch):
    for wait in ("_LISTEN_FIRST_S", "_CLOSE_WAIT_S"):
        monkeypatch.setattr(f"edgefire.flight.outputs.mavlink.{wait}", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        ours, theirs = os.openpty()
        url = os.ttyname(theirs) if kind == "serial" else f"tcp:127.0.0.1:{server.getsockname()[1]}"
        link = MavlinkLink(parse_address(url), Telemetry(Rig()))
        port = ours if kind == "serial" else server.accept()[0].detach()
        codec, heard = mavlink.MAVLink(None), []

        def text():
            if select.select([port], [], [], 0.1)[0]:
                heard.extend(codec.parse_buffer(os.read(port, 999)) or [])
            return [message for message in heard if message.get_type() == "STATUSTEXT"]

        wait_for(lambda: text() or heard)
        os.write(port, b"\x00noise\n" + autopilot.packed(autopilot.heartbeat()))
        link.alert(FIRE, None)
        message = wait_for(text)[0]
        link.close()
        for descriptor in {ours, theirs, port}:
            os.close(descriptor)
    assert message.text == "FIRE 90% 45.00000,7.00000 +-12m #1"
    assert (message.get_srcSystem(), message.get_srcComponent()) == (SYSTEM, 191)


def test_ground_station_shows_a_located_fire(start, fire_model, fire_stream):
    port = servers.free_port(socket.SOCK_DGRAM)
    with (
        Autopilot(State(gimbal_pitch_deg=-45), port) as aircraft,
        servers.mavsdk_station(port) as shown,
    ):
        run = start(
            "--camera", fire_stream, "--model", fire_model, "--mavlink", aircraft.url, "--hfov", 40
        )
        text = wait_for(lambda: [text for text in shown if "+-" in text])[0]
        run.send_signal(signal.SIGUSR1)
        wait_for(lambda: any(text.startswith("TEST") for text in shown))
        wait_for(lambda: len(aircraft.of("COMMAND_LONG")) >= 8)
        aircraft.booted_s += 50  # it restarts, and forgets the rates
        wait_for(lambda: len(aircraft.of("COMMAND_LONG")) >= 16)
        run.terminate()
        assert run.wait(10) == 0
    label, _, place, _, number = text.split()
    assert (label, number) == ("FIRE", "#1")
    position = Position(*map(float, place.split(",")), 0)
    assert east_north_m(position) == pytest.approx((0, 100), abs=5)
    assert aircraft.texts()[-1] == "edgefire stopped, detection is off"
    assert {m.get_type() for m in aircraft.heard} == {"HEARTBEAT", "STATUSTEXT", "COMMAND_LONG"}
    assert {m.command for m in aircraft.of("COMMAND_LONG")} == {511}
    assert {(m.type, m.autopilot) for m in aircraft.of("HEARTBEAT")} == {(18, 8)}


def test_units_command_tells_the_pilot_of_a_death_but_not_of_a_clean_stop(edgefire):
    unit = dict(line.partition("=")[::2] for line in (JETSON / "edgefire.service").open())
    words = unit["ExecStopPost"].replace("/etc/edgefire", str(JETSON)).split()[1:]
    with Autopilot(State()) as aircraft:
        for result in ("success", "watchdog"):
            environment = os.environ | {"SERVICE_RESULT": result}
            edgefire(*words, "--mavlink", aircraft.url, env=environment, check=True)
    (message,) = aircraft.of("STATUSTEXT")
    assert (message.text, message.severity) == ("edgefire BLIND: process died", 2)
    assert message.get_srcSystem() == SYSTEM


def test_test_alert_fails_when_nobody_is_there(edgefire):
    with in_the_air() as (aircraft, station):
        edgefire("run", "--test-alert", "--mavlink", aircraft.url, check=True)
    assert station.texts() == ["TEST alert from edgefire, not a real one"]
    result = edgefire("run", "--test-alert", "--mavlink", aircraft.url)
    assert result.returncode == 1 and "silent" in result.stderr
