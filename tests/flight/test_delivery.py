"""Delivery, judged at the far end: what a ground station shows, and what a subscriber gets."""

import json
import socket
import time
from pathlib import Path

import pytest

from edgefire import EdgefireError, Flight, FlightConfig, InputError
from edgefire.flight.checks import send_test_alert
from edgefire.flight.events import Alert, Event, Health, Position
from edgefire.flight.mavlink import port as mavlink_port
from edgefire.flight.mavlink import requests
from edgefire.flight.outputs import mavlink as link
from edgefire.flight.outputs import pilot
from edgefire.flight.outputs.untold import Untold
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from tests.flight import autopilot, servers
from tests.flight.autopilot import SYSTEM, Autopilot, State, Station, in_the_air
from tests.flight.standins import Feeder, Seeing, found, wait_for
from tests.flight.test_pilot import BLIND, FIRE, WATCHING, texts

BURNING = Seeing(lambda frame: found((150, 90, 170, 102)))


def fire(number):
    return Alert("new", Event(number, "fire", 0.9, position=Position(45, 7, 12)))


def numbers(shown):
    """Of the fires among these texts, in the order in which each first came."""
    return list(dict.fromkeys(int(text.split("#")[1]) for text in shown if "#" in text))


def udp_port():
    return servers.free_port(socket.SOCK_DGRAM)


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the waits for what will never come."""
    monkeypatch.setattr(link, "_CLOSE_WAIT_S", 2.0)
    monkeypatch.setattr(link, "_LISTEN_FIRST_S", 0.5)
    monkeypatch.setattr(requests, "_ACK_WITHIN_S", 0.2)


def test_station_that_returns_gets_the_state_and_every_missed_fire_newest_first():
    alerts = [(1, fire(1)), *((30 + number / 2, fire(number)) for number in range(2, 62))]
    sent = texts(200, lambda t: WATCHING, alerts, lambda t: ["station"] * (not 30 < t < 110))
    later = [(t, text) for t, _, text in sent if t >= 110]
    assert later[0] == (110, "edgefire watching 30 fps")
    assert numbers(text for _, text in later) == list(range(61, 1, -1))
    # Signed texts of 76 bytes take under 3% of a 57,600-baud radio's 5,760 bytes a second.
    assert max(sum(t <= at < t + 10 for at, _ in later) for t, _ in later) * 76 / 10 < 170
    assert not [text for t, text in later if t > 180 and "FIRE" in text]


def test_fire_sent_just_as_the_station_went_out_of_range_is_not_taken_as_heard():
    sent = texts(80, lambda t: WATCHING, [(10.25, FIRE)], lambda t: ["station"] * (not 10 < t < 50))
    assert any(t >= 50 and text.startswith("FIRE") for t, _, text in sent)


def test_one_station_does_not_hear_for_another():
    sent = texts(80, lambda t: WATCHING, [(10, FIRE)], lambda t: ["router", *["pilot"] * (t > 60)])
    assert any(t > 60 and text.startswith("FIRE") for t, _, text in sent)


def test_fresh_fire_and_blindness_go_before_old_news():
    alerts = [*((number, fire(number)) for number in range(1, 30)), (62, fire(30))]
    sent = texts(70, lambda t: BLIND if t >= 64 else WATCHING, alerts, lambda t: ["s"] * (t >= 60))
    assert min(t for t, _, text in sent if text.endswith("#30")) <= 62.25
    assert min(t for t, _, text in sent if "BLIND" in text) <= 64.25


def test_mavsdk_behind_a_ridge_is_told_when_it_returns(monkeypatch):
    monkeypatch.setattr(pilot, "_REPEATS_AFTER_S", (900, 900))  # so only its return can tell it
    with (
        Autopilot(State(), port := udp_port()) as aircraft,
        servers.mavsdk_station(port) as shown,
        Feeder(mavlink=aircraft.url) as fed,
    ):
        fed.watch_until(lambda: shown)
        aircraft.out_of_range, back_s = True, time.monotonic() + pilot.AWAY_AFTER_S + 0.5
        for _ in range(3):
            fed.burn()
        fed.watch_until(lambda: len(aircraft.texts("FIRE")) >= 3 and time.monotonic() > back_s)
        assert not numbers(shown)
        aircraft.out_of_range, before = False, len(shown)
        fed.watch_until(lambda: len(numbers(shown)) == 3)
    assert shown[before].startswith("edgefire watching") and numbers(shown) == [3, 2, 1]
    assert not fed.flight.problems


def test_silent_autopilot_does_not_silence_a_direct_route():
    with Autopilot(State()) as aircraft, Station(0.2) as station:
        direct = f"udpout:127.0.0.1:{station.port}"
        with Feeder(mavlink=aircraft.url, ground_station=direct) as fed:
            fed.watch_until(station.texts)
            aircraft.silent = True
            fed.burn()
            fed.watch_until(lambda: station.texts("FIRE"))
    assert {message.get_srcSystem() for message in station.heard} == {SYSTEM}


def test_fire_that_nobody_heard_is_named_at_the_end_and_told_by_the_next_run(impatient, tmp_path):
    with in_the_air() as (aircraft, station):
        aircraft.out_of_range = True
        with Feeder(mavlink=aircraft.url, outbox=tmp_path) as fed:
            fed.burn()
            fed.watch_until(lambda: any(tmp_path.glob("[!.]*.json")))  # in case of SIGKILL
        assert aircraft.texts("FIRE") and fed.has_problem("known to have heard the latest of #1")
        aircraft.out_of_range = False
        with Feeder(mavlink=aircraft.url, outbox=tmp_path) as fed:
            fed.watch_until(lambda: station.texts("EARLIER FIRE 45.01"))
    assert not fed.flight.problems and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "told"), [({}, 1), ({"boot": "another"}, 0), ({"format": 2}, 0), ({"fires": 5}, 0)]
)
def test_untold_fires_last_for_one_boot_and_half_an_hour(change, told, tmp_path):
    event, now_s = {"id": 3, "label": "fire", "score": 0.9}, time.monotonic()
    fires = [[now_s - 1801, event | {"id": 2}], [now_s - 60, event]]
    kept = {"format": 1, "boot": Path("/proc/sys/kernel/random/boot_id").read_text()}
    (path := tmp_path / "a.json").write_text(json.dumps(kept | {"fires": fires} | change))
    assert Untold(path, list).earlier == [Event(3, "fire", 0.9)] * told


def test_behind_mavproxy_a_test_alert_fails_until_the_station_is_named(impatient, tmp_path):
    master, ours, theirs = udp_port(), udp_port(), udp_port()
    outs = (f"udp:127.0.0.1:{ours}", f"udp:127.0.0.1:{theirs}")
    with (
        Autopilot(State(), companion_port=master) as aircraft,
        servers.mavproxy(tmp_path, f"udpin:127.0.0.1:{master}", *outs),
        servers.mavsdk_station(theirs) as shown,
    ):
        routed = {"mavlink": f"udpin:127.0.0.1:{ours}"}
        with pytest.raises(EdgefireError, match=r"no ground station.*--ground-station"):
            send_test_alert(FlightConfig(**routed))
        assert aircraft.texts("TEST") and not shown
        with Feeder(**routed, ground_station=f"udpout:127.0.0.1:{theirs}") as fed:
            fed.burn()
            fed.watch_until(lambda: numbers(shown) == [1])
    assert not fed.flight.problems


@pytest.mark.parametrize("key", [None, "wrong"])
def test_autopilot_that_rejects_our_packets_is_noticed(key, impatient, monkeypatch):
    monkeypatch.setenv("EDGEFIRE_MAVLINK_KEY", key or "")
    with (
        in_the_air(passphrase="right") as (aircraft, station),
        pytest.raises(EdgefireError, match=r"does not answer.*EDGEFIRE_MAVLINK_KEY"),
    ):
        send_test_alert(FlightConfig(mavlink=aircraft.url))
    assert aircraft.rejected and not station.texts()


@pytest.mark.parametrize("form", ["passphrase", "hex, on a board whose clock says 1972"])
def test_signed_texts_pass_an_autopilot_that_requires_them(form, monkeypatch):
    key = autopilot.codec(1, 1, "right").signing.secret_key
    monkeypatch.setenv("EDGEFIRE_MAVLINK_KEY", "right" if form == "passphrase" else key.hex())
    if "1972" in form:
        monkeypatch.setattr(mavlink_port, "time", type("Clock", (), {"time": lambda: 7e7}))
    with in_the_air(passphrase="right") as (aircraft, station):
        send_test_alert(FlightConfig(mavlink=aircraft.url))
    assert station.texts() == ["TEST alert from edgefire, not a real one"]


@pytest.mark.parametrize("kind", [5, 6, 10, 26])  # tracker, ground station, rover, gimbal
def test_only_an_aircraft_is_joined(kind):
    telemetry = Telemetry(Rig())
    telemetry.take(autopilot.received(autopilot.heartbeat(kind=kind), system=2), 0)
    assert telemetry.system is None
    telemetry.take(autopilot.received(autopilot.heartbeat()), 1)
    assert telemetry.system == SYSTEM


def test_nothing_is_sent_as_system_1_and_texts_wait_for_the_aircraft():
    with in_the_air() as (aircraft, station):
        aircraft.kind = 5
        with Feeder(mavlink=aircraft.url) as fed:
            fed.burn()
            fed.watch_until(lambda: len(aircraft.heard) >= 3)
            early = {(m.get_type(), m.get_srcSystem()) for m in aircraft.heard}
            aircraft.kind = 2
            fed.watch_until(lambda: station.texts("FIRE"))
    assert early == {("HEARTBEAT", 191)} and station.heard[0].get_srcSystem() == SYSTEM


def test_old_footage_reaches_the_links_only_when_asked_and_marked(fire_video, tmp_path, caplog):
    port = servers.free_port()
    with (
        servers.broker(tmp_path, port),
        servers.subscriber(port) as topics,
        in_the_air() as (aircraft, station),
    ):
        links = {"mavlink": aircraft.url, "mqtt": f"mqtt://127.0.0.1:{port}", "confirm": 0}
        for source in ({"sources": fire_video}, {"camera": fire_video}):
            with Flight(**source, **links, sight=BURNING, max_frames=3) as flight:
                flight.wait()
            assert flight.health.events == 1 and not aircraft.heard and not topics
        assert caplog.text.count("--replay-to-links") == 2
        with Flight(sources=fire_video, **links, sight=BURNING, replay_to_links=True) as flight:
            pass
    assert not flight.problems and numbers(station.texts()) == [1]
    assert all(text.startswith("REPLAY ") for text in station.texts())
    assert topics.keys() == {"edgefire/events", "edgefire/replay/health"}
    assert all(json.loads(each)["replay"] for topic in topics.values() for each in topic)


def test_rehearsal_with_the_broker_down_is_not_published_by_the_next_flight(fire_video, tmp_path):
    port = servers.free_port()
    links = {"mqtt": f"mqtt://127.0.0.1:{port}", "outbox": tmp_path / "outbox"}
    rehearsal = {"camera": fire_video, "replay_to_links": True, "confirm": 0, "max_frames": 3}
    with Flight(**rehearsal, **links, sight=BURNING) as flight:
        flight.wait()
    assert "has not got every alert" in flight.problems[0].text
    with servers.broker(tmp_path, port), servers.subscriber(port) as topics:
        with Feeder(**links) as fed:
            fed.burn()
        wait_for(lambda: topics.get("edgefire/available", [])[-1:] == ["stopped"])
    assert {json.loads(each)["source"] for each in topics["edgefire/events"]} == {"the program"}


def test_longest_replayed_text_keeps_its_place_and_number():
    far = Alert("new", Event(123, "smoke", 1.0, position=Position(-33.12345, -122.12345, 1234)))
    sent = texts(1, lambda t: Health("starting"), [(0, far)], replay=True)
    assert sent[0][2] == "REPLAY SMOKE -33.12345,-122.12345 +-1234m #123"


@pytest.mark.parametrize("last", [Health("stopped"), Health("stopped", "run failed")])
def test_no_fire_is_told_after_the_stop(last):
    alerts = [(5, fire(1)), (8.75, fire(2)), (8.75, fire(3)), (8.75, fire(4))]
    sent = [text for _, _, text in texts(60, lambda t: last if t >= 9 else WATCHING, alerts)]
    assert [text[-2:] for text in sent[1:-1]] == ["#1", "#2", "#3", "#4"]
    assert sent[-1] in ("edgefire stopped, detection is off", "edgefire BLIND: run failed")


def test_late_telemetry_is_told_within_seconds_and_flapping_does_not_flood():
    waiting = Health("watching", fps=30, unlocated="no telemetry")
    sent = texts(25, lambda t: waiting if t < 2 else WATCHING)
    assert [(t, "no telemetry" in text) for t, _, text in sent] == [(0, True), (3, False)]
    assert len(texts(60, lambda t: waiting if t % 2 < 1 else WATCHING)) <= 20


def test_model_with_no_class_that_can_alert_is_refused_for_a_flight(fire_video, caplog):
    sight = Seeing()
    sight.class_names = ("person", "fire hydrant")
    with in_the_air() as (aircraft, station):
        for options in ({"camera": "/nonexistent", "mavlink": aircraft.url}, {}):
            with pytest.raises(InputError, match="--alert-class"):
                Flight(sight=sight, **options)
    assert station.texts() == ["edgefire BLIND: cannot start"]
    with Flight(sources=fire_video, sight=sight, max_frames=1):
        assert "can raise no alert" in caplog.text
