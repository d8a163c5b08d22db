import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from paho.mqtt import client as paho

from edgefire import FlightConfig
from edgefire.errors import InputError
from edgefire.flight.checks import send_test_alert
from edgefire.flight.events import Alert, Event, Health
from edgefire.flight.outputs import outbox
from edgefire.flight.outputs.mqtt import MqttLink, parse_broker
from edgefire.flight.outputs.segments import FPS
from tests.flight import servers
from tests.flight.standins import Feeder, count_frames, read_lines, wait_for

FIRE = Alert("new", Event(1, "fire", 0.9))


def test_alerts_logs_and_video_survive_a_dead_broker_and_sigkill(
    start, edgefire, fire_model, fire_stream, tmp_path
):
    port, log = servers.free_port(), tmp_path / "frames.jsonl"
    links = ("--mqtt", f"mqtt://127.0.0.1:{port}/drone", "--outbox", "outbox")
    run = start(
        "--camera", fire_stream, "--model", fire_model, "--jsonl", log, "--out", "out", *links
    )
    wait_for(lambda: any(tmp_path.glob("outbox/*/*.json")))
    time.sleep(3)
    run.kill()
    run.wait()
    lines, flight = read_lines(log), tmp_path / "out/flight-0001"
    raised = [alert for line in lines for alert in line.get("alerts", [])]
    times_s = [line["source_frame"] / 20 for line in lines if line["status"] == "ok"]
    video_s = sum(map(count_frames, flight.glob("video/*.mkv"))) / FPS
    assert video_s > max(times_s[-1] - times_s[0] - 2, 1)
    assert json.loads((flight / "fires.geojson").read_text())["features"]
    edgefire("report", "out", check=True)
    assert "was cut off" in (tmp_path / "out/report.html").read_text()
    with servers.broker(tmp_path, port), servers.subscriber(port) as topics:
        run = start(
            "--camera", tmp_path / "unplugged", "--model", fire_model, "--jsonl", log, *links
        )
        wait_for(lambda: '"blind"' in "".join(topics.get("drone/health", [])))
        run.kill()
        wait_for(lambda: topics["drone/available"] == ["online", "offline"])
    delivered = [json.loads(payload) for payload in topics["drone/events"]]
    assert [(a["id"], a["time"]) for a in delivered] == [(a["id"], a["time"]) for a in raised] != []
    assert not any(tmp_path.glob("outbox/*/*")) and read_lines(log)[: len(lines)] == lines


def test_outbox_empties_only_on_the_acknowledgement(tmp_path):
    port = servers.free_port()
    with servers.broker(tmp_path, port) as broker, servers.subscriber(port) as topics:
        link = MqttLink(parse_broker(f"mqtt://127.0.0.1:{port}"), tmp_path / "outbox")
        wait_for(lambda: "edgefire/available" in topics)
        broker.send_signal(signal.SIGSTOP)
        link.alert(FIRE, None)
        wait_for(lambda: any(tmp_path.glob("outbox/*/*")))
        time.sleep(0.6)
        assert any(tmp_path.glob("outbox/*/*"))
        broker.send_signal(signal.SIGCONT)
        wait_for(lambda: not any(tmp_path.glob("outbox/*/*")))
        link.health(Health("stopped"))
        link.close()
        wait_for(lambda: topics["edgefire/available"] == ["online", "stopped"])
    assert len(topics["edgefire/events"]) == 1


def retained(port):
    with servers.subscriber(port) as topics:
        return wait_for(lambda: topics.get("edgefire/available"))[-1]


def test_available_follows_the_live_run(tmp_path):
    port = servers.free_port()
    url = f"mqtt://127.0.0.1:{port}"
    with servers.broker(tmp_path, port), servers.subscriber(port) as topics:
        said = topics.setdefault("edgefire/available", [])
        earlier = paho.Client(paho.CallbackAPIVersion.VERSION2)
        earlier.will_set("edgefire/available", "offline", qos=1, retain=True)
        earlier.connect("127.0.0.1", port)
        wait_for(lambda: earlier.loop(0.1) == 0 and earlier.is_connected())
        with Feeder(mqtt=url):
            wait_for(lambda: said)
            for _ in range(15):
                send_test_alert(FlightConfig(mqtt=url))
            wait_for(lambda: len(topics.get("edgefire/events", [])) == 15)
            assert said == ["online"]
            earlier.socket().close()  # a hung run is given up, and its last will goes out
            wait_for(lambda: said == ["online", "offline", "online"])
            assert retained(port) == "online"
        assert retained(port) == "stopped"


def test_clean_exit_of_the_process_sets_off_no_last_will(tmp_path):
    port = servers.free_port()
    program = f"""
import os
from edgefire.flight.outputs.mqtt import MqttLink, parse_broker
for _ in range(15):
    if os.fork() == 0:
        MqttLink(parse_broker("mqtt://127.0.0.1:{port}")).close()
        os._exit(0)
    os.wait()
"""
    with servers.broker(tmp_path, port), servers.subscriber(port) as topics:
        subprocess.run([sys.executable, "-c", program], check=True)
        assert retained(port) == "stopped"
        wait_for(lambda: topics["edgefire/available"].count("stopped") == 15)
    assert "offline" not in topics["edgefire/available"]


def test_tls_and_credentials(edgefire, tmp_path):
    port, password = servers.free_port(), "p@ss/w#rd:1"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {subject}".split()
    for command in (
        ["openssl", *request],
        ["mosquitto_passwd", "-c", "-b", "users", "uav", password],
    ):
        subprocess.run([servers.need(command[0]), *command[1:]], cwd=tmp_path, check=True)
    settings = ("certfile ca.pem", "keyfile key.pem", "password_file users")

    def send(secret, *options):
        url = f"mqtts://uav:{secret}@127.0.0.1:{port}"
        result = edgefire("run", "--test-alert", "--mqtt", url, *options)
        assert secret not in result.stderr
        return result

    with (
        servers.broker(tmp_path, port, *settings),
        servers.subscriber(port, ("uav", password), str(tmp_path / "ca.pem")) as topics,
    ):
        assert "cannot trust" in send(password).stderr
        refused = send("hunter2", "--mqtt-ca", "ca.pem")
        assert refused.returncode == 1 and "Not authorized" in refused.stderr
        assert send(password, "--mqtt-ca", "ca.pem").returncode == 0
        assert len(wait_for(lambda: topics.get("edgefire/events"))) == 1


@pytest.mark.parametrize(
    "url", ["http://u:hunter2@host", "mqtt://u:hunter2@host:99999", "u:hunter2"]
)
def test_bad_url_is_not_quoted(url):
    with pytest.raises(InputError) as error:
        parse_broker(url)
    assert "hunter2" not in str(error.value)


def drain(box):
    while oldest := box.oldest():
        box.remove(oldest[0])
        yield json.loads(oldest[1])


def test_outbox_keeps_the_first_and_the_latest_of_every_fire(tmp_path):
    box = outbox.Outbox(tmp_path)
    for number, (kind, uid) in enumerate(
        [("new", "a"), ("update", "a"), ("end", "a"), ("new", "b"), ("new", "c")]
    ):
        box.add(kind, uid, b"%d" % number)
    assert list(drain(outbox.Outbox(tmp_path))) == [0, 2, 3, 4]


def test_outbox_reads_its_stored_form_and_falls_back_on_memory(tmp_path):
    (tmp_path / "000000000001-new-0a1b-1.json").write_text('{"uid": "0a1b-1", "format": 1}')
    (tmp_path / "000000000002-new-0a1b-2.json").write_text('{"uid": "0a')
    box = outbox.Outbox(tmp_path)
    Path(tmp_path, "000000000003-new-x.json").symlink_to("/dev/full")
    box.add("new", "x", b"7")
    assert box.unwritable and list(drain(box)) == [{"uid": "0a1b-1", "format": 1}, 7]
