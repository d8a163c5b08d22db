"""`edgefire run` on a real stream, broker and link, with a new fire and a new fault every minute.

The ground station is MAVSDK, behind a scripted autopilot. All along, the run also has one output
that hangs and one that raises.

python -m benchmarks.flight.soak [--minutes 30]
"""

import argparse
import functools
import itertools
import json
import math
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.flight import conclude
from tests.flight import servers
from tests.flight.autopilot import Autopilot, State
from tests.flight.flights import HFOV_DEG, Flight
from tests.flight.standins import read_lines

SIZE_HW, FPS, HEIGHT_M = (192, 320), 10, 40
FAULT_S, FLAME_S, SWAY_S, BETWEEN_FIRES_M = 20, 8, 6, 400
OUT_OF_RANGE_S = 40  # until after the last repeat, so that only the station's return can tell it
COMMAND = """
import threading
from edgefire import Flight, Sink
from edgefire.cli import flying, main

class Hangs(Sink):
    wants_pixels = True
    def scored(self, scored): threading.Event().wait()
    def alert(self, alert, scored): threading.Event().wait()

class Raises(Sink):
    def scored(self, scored): raise RuntimeError("on purpose")
    def alert(self, alert, scored): raise RuntimeError("on purpose")

flying.Flight = lambda config, sinks: Flight(config, sinks=[Hangs(), Raises(), *sinks])
main()
"""


def over(fire):
    return State(north_m=BETWEEN_FIRES_M * fire, height_m=HEIGHT_M, gimbal_pitch_deg=-90)


@functools.cache
def clip(burning):
    """A hover in a circle: a picture that stood quite still would count as frozen."""

    def swaying(t):
        turned = 2 * math.pi * t / SWAY_S
        return replace(over(0), east_m=2 * math.sin(turned), north_m=2 * math.cos(turned))

    return [shot.pixels for shot in Flight(swaying, SWAY_S, ((0, 0),) * burning).render(SIZE_HW)]


class Rig:
    """Everything round the run, and the ways to break it."""

    def __init__(self, folder, stack):
        self.folder, self.burning = folder, False
        self.url, self.port = stack.enter_context(servers.rtsp_server(folder)), servers.free_port()
        self._broker_stack = stack.enter_context(ExitStack())
        self._start_broker()
        self.topics = stack.enter_context(servers.subscriber(self.port, lasting_id="ground"))
        radio = servers.free_port(socket.SOCK_DGRAM)
        self.autopilot = stack.enter_context(Autopilot(over(0), radio))
        self.shown = stack.enter_context(servers.mavsdk_station(radio))
        self._start_camera()
        stack.callback(lambda: self.publisher.close())
        options = {
            "camera": self.url,
            "mavlink": self.autopilot.url,
            "mqtt": f"mqtt://127.0.0.1:{self.port}",
            "outbox": folder / "outbox",
            "out": folder / "out",
            "jsonl": folder / "run.jsonl",
            "hfov": HFOV_DEG,
            "imgsz": SIZE_HW[1],
            "view-at": servers.free_port(),
        }
        words = [f"--{name}={value}" for name, value in options.items()]
        command = [sys.executable, "-c", COMMAND, "run", "--view", *words]
        self.run, self.messages = psutil.Popen(command, stderr=subprocess.PIPE, text=True), []
        stack.callback(lambda: self.run.poll() is None and self.run.kill())
        threading.Thread(target=self.messages.extend, args=[self.run.stderr], daemon=True).start()

    def _start_broker(self):
        keep = ["persistence true", "autosave_interval 1", "autosave_on_changes true"]
        broker = servers.broker(self.folder, self.port, "allow_anonymous true", *keep)
        self.broker = self._broker_stack.enter_context(broker)

    def _start_camera(self):
        def picture(index):
            frames = clip(self.burning)
            return frames[index % len(frames)]

        self.publisher = servers.Publisher(self.url, SIZE_HW, picture, FPS)

    def _restart_camera(self):
        self.publisher.close()
        self._start_camera()

    def burn(self):
        self.burning = True
        time.sleep(FLAME_S)
        self.burning = False

    def faults(self):
        """Each is a name, what breaks, and what mends."""

        def switch(owner, flag):
            return [lambda on=on: setattr(owner(), flag, on) for on in (True, False)]

        def hang(process):
            signals = (signal.SIGSTOP, signal.SIGCONT)
            return [lambda number=number: process().send_signal(number) for number in signals]

        def file_limit(size):
            return lambda: self.run.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

        away = ("station out of range", *switch(lambda: self.autopilot, "out_of_range"))
        link = [away, away, ("autopilot silent", *switch(lambda: self.autopilot, "silent"))]
        disk = ("disk refuses writes", file_limit(0), file_limit(psutil.RLIM_INFINITY))
        camera = [
            ("camera killed", lambda: self.publisher.close(), self._restart_camera),
            ("camera frozen", *switch(lambda: self.publisher, "frozen")),
            # The server drops a publisher that is silent for 10 s, so only a new one mends this.
            ("camera hung", hang(lambda: self.publisher.process)[0], self._restart_camera),
        ]
        broker = [
            ("broker killed", self._broker_stack.close, self._start_broker),
            ("broker hung", *hang(lambda: self.broker)),
        ]
        for three in zip(*map(itertools.cycle, (camera, broker, link)), strict=True):
            yield from (*three, disk)


@contextmanager
def lasting(seconds):
    end_s = time.monotonic() + seconds
    yield
    time.sleep(max(0, end_s - time.monotonic()))


def fly(rig, minutes):
    """A fire burns within each fault, or just after one of the camera's. Returns the footprints."""
    footprints = []
    for minute, (name, begin, mend) in zip(range(minutes), rig.faults(), strict=False):
        with lasting(60):
            rig.autopilot.state = over(minute)
            time.sleep(8)
            begin()
            with lasting(OUT_OF_RANGE_S if "range" in name else FAULT_S):
                time.sleep(2)
                if "camera" not in name:
                    rig.burn()
            mend()
            if "camera" in name:
                time.sleep(10)
                rig.burn()
        run = rig.run
        footprints.append((run.memory_info().rss / 1e6, run.num_fds(), run.num_threads()))
        print(f"{minute + 1}. {name}: MB, handles and threads {footprints[-1]}", flush=True)
    return footprints


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    minutes = parser.parse_args().minutes
    clip(False), clip(True)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(Path(folder), stack)
        footprints = fly(rig, minutes)
        rig.run.terminate()
        code = rig.run.wait(20)
        journal = read_lines(rig.folder / "out" / "flight-0001" / "events.jsonl")
        lines = read_lines(rig.folder / "run.jsonl")
        print("".join(rig.messages))
        segments = len(list(rig.folder.glob("out/*/video/*.mkv")))

    def new_fires(records):
        return {record["id"]: record for record in records if record["type"] == "new"}

    logged = new_fires(journal)
    brokered = new_fires(map(json.loads, rig.topics.get("edgefire/events", [])))
    told = {int(text.rpartition("#")[2]) for text in rig.shown if "#" in text}
    raised = set(range(1, 1 + max([*logged, *brokered, *told], default=0)))
    minutes_with_alert = {int(record["t_s"] // 60) for record in logged.values()}
    blind = {int(record["t_s"] // 60) for record in journal if record["type"] == "blind"}
    quarter = max(1, minutes // 4)
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (footprints[quarter : 2 * quarter], footprints[-quarter:])
    )
    print(
        f"{minutes} fires, {len(raised)} alerts: {len(logged)} in the log, {len(brokered)} at the "
        f"broker, {len(told)} to the pilot. Blind in {len(blind)} minutes. {len(lines)} lines, "
        f"{segments} video files. MB, handles and threads: {early} in the second quarter, "
        f"{late} in the last."
    )
    conclude(
        {
            "no crash": code == 0 and not any("Traceback" in line for line in rig.messages),
            "both bad outputs were named": all(
                any(words in line for line in rig.messages)
                for words in ("Hangs hangs", "Raises has failed")
            ),
            "every fire raised an alert": minutes_with_alert == set(range(minutes)),
            "every alert reached the log": logged.keys() == raised,
            "every alert reached the broker": brokered.keys() == raised,
            "every alert reached the pilot": told == raised,
            "blind in each minute of a camera fault, and no other": blind
            == {*range(0, minutes, 4)},
            "no line is missing": [line["frame"] for line in lines] == list(range(len(lines))),
            "memory within 2%": late[0] <= 1.02 * early[0],
            "no more handles or threads": late[1] <= early[1] and late[2] <= early[2],
        }
    )


if __name__ == "__main__":
    main()
