"""An output's faults stay with it."""

import json
import os
import select
import socket
import subprocess
import sys
import threading
import time

import pytest

from edgefire import Flight, Sink
from edgefire.cli.status import Status
from edgefire.flight import health
from edgefire.flight.outputs import dispatch
from edgefire.sight import Seen
from tests.flight import servers
from tests.flight.autopilot import in_the_air
from tests.flight.standins import Collector, Feeder, Seeing, found, ground, read_lines, wait_for


class Hanging(Collector):
    wants_pixels, patience_s = True, 0.3

    def __init__(self):
        super().__init__()
        self.release = threading.Event()

    def begin(self, class_names):
        self.release.wait()


class Raising(Sink):
    def alert(self, alert, scored):
        raise RuntimeError("broken")

    def scored(self, scored):
        sys.exit(1)

    def problem(self):
        raise RuntimeError("broken too")


def test_sinks_that_hang_or_raise_cost_the_others_no_alert_and_no_blind(monkeypatch):
    monkeypatch.setattr(health, "BLIND_AFTER_S", 0.3)
    hanging, last = Hanging(), Collector()
    with Feeder(sinks=[hanging, Raising(), last]) as fed:
        fed.burn()
        fed.burn()
        wait_for(lambda: last.state == "blind" and len(last.problems("output")) == 2)
    assert [alert.id for alert in last.alerts if alert.type == "new"] == [1, 2]
    assert last.state == "stopped" and fed.flight.hung and "Hanging hangs" in str(last.healths)
    hanging.release.set()


def test_full_queue_drops_frames_and_pixels_but_never_an_alert(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_LETTERS", 10)
    late, prompt = Hanging(), Collector()
    with Feeder(sinks=[late, prompt]) as fed:
        for _ in range(30):
            fed.burn()
            for _ in range(5):
                fed.watch_until(lambda: True)
        late.release.set()
        wait_for(lambda: fed.has_problem("left out"))
    assert late.alerts == prompt.alerts and len(late.alerts) == 60
    assert sum(bool(frame.alerts) for frame in late.frames) == 30 and len(late.frames) <= 40
    assert sum(frame.frame is not None for frame in late.frames) <= 4


def test_file_run_waits_for_a_slow_sink_but_not_for_one_that_hangs(
    monkeypatch, fire_video, tmp_path
):
    class Slow(Collector):
        wants_pixels = True

        def scored(self, scored):
            time.sleep(0.005)
            super().scored(scored)

    monkeypatch.setattr(dispatch, "MOST_LETTERS", 10)
    slow, hanging, log = Slow(), Hanging(), tmp_path / "log"
    with Flight(sources=fire_video, sight=Seeing(), sinks=[hanging, slow], jsonl=log) as flight:
        pass
    assert [line["source_frame"] for line in read_lines(log)] == list(range(60))
    assert [frame.index for frame in slow.frames if frame.frame] == list(range(60))
    assert [problem.kind for problem in flight.problems] == ["output"]
    hanging.release.set()


def test_optional_outputs_that_cannot_open_are_told_and_stop_nothing(tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, in_the_air() as (aircraft, station):
        page = {"view": True, "view_at": taken.getsockname()[1]}
        broker = {"mqtt": "mqtts://127.0.0.1:1", "mqtt_ca": tmp_path / "absent.pem"}
        with Feeder(mavlink=aircraft.url, out=tmp_path / "file/out", **page, **broker) as fed:
            fed.burn()
            for words in ("FIRE", "live page is down", "recording stopped", "an output failed"):
                fed.watch_until(lambda words=words: station.texts(words))


def test_output_that_hangs_as_it_opens_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("edgefire.flight.outputs.registry._OPENS_WITHIN_S", 0.2)
    os.mkfifo(pipe := tmp_path / "nobody-reads")
    with Feeder(jsonl=pipe, sinks=[seen := Collector()]) as fed:
        fed.burn()
        assert wait_for(lambda: seen.alerts) and fed.has_problem("still not open")
        with pipe.open() as reader:  # and it takes up its work when it can
            fed.watch_until(lambda: select.select([reader], [], [], 0)[0])


def test_failed_second_look_is_told_once_to_each_output(tmp_path, capsys):
    frames, port = iter(range(10**9)), servers.free_port()

    def look(frame):
        number = next(frames)
        return Seen(found(), trouble=None if number % 2 else f"NaN in crop {number}")

    with (
        servers.broker(tmp_path, port),
        servers.subscriber(port) as topics,
        in_the_air() as (aircraft, station),
    ):
        links = {"mavlink": aircraft.url, "mqtt": f"mqtt://127.0.0.1:{port}"}
        kept = {"out": tmp_path, "video": False, "jsonl": tmp_path / "log"}
        with Flight(sight=Seeing(look), sinks=[Status()], **links, **kept) as flight:
            wait_for(lambda: flight.feed(ground()).index > 150 and station.texts("second look"))
    assert len(station.texts("second look")) == capsys.readouterr().err.count("second look") == 1
    (problem,) = json.loads(topics["edgefire/health"][-1])["problems"]
    assert problem["kind"] == "second look" and problem["text"].endswith("crop 0")
    journal = read_lines(flight.folder / "events.jsonl")
    assert [line["kind"] for line in journal if line["type"] == "warning"] == ["second look"]
    assert ["unjudged" in line for line in read_lines(tmp_path / "log")[:2]] == [True, False]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_closed_pipe_ends_a_file_run_only_if_it_carried_the_lines(
    stream, fire_model, fire_video, tmp_path
):
    command = [sys.executable, "-m", "edgefire", "run", fire_video, "--model", fire_model]
    with (tmp_path / "other").open("w") as other:
        streams = {"stdout": other, "stderr": other} | {stream: subprocess.PIPE}
        with subprocess.Popen([*command, "--no-second-look", "--jsonl", "-"], **streams) as run:
            getattr(run, stream).close()
    if stream == "stdout":
        assert run.returncode == 1 and "Broken pipe" in (tmp_path / "other").read_text()
    else:
        assert run.returncode == 0 and len(read_lines(tmp_path / "other")) == 60
