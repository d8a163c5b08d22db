"""Memory over 100,000 frames with dead links, and what each part of a flight costs."""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.flight import conclude
from edgefire import Detector, Flight, Pose
from edgefire.flight.sources.base import FrameSource
from edgefire.flight.sources.capture import Capture, Source
from edgefire.runtime.frame import Frame
from edgefire.scenes import patrol
from tests.flight import servers
from tests.flight.standins import Seeing, found, ground

RIG = {"hfov": 53, "mount": -47}
AUTOPILOT = """
import sys
from tests.flight.autopilot import Autopilot, State
with Autopilot(State()) as aircraft:
    print(aircraft.url, flush=True)
    sys.stdin.read()
"""
BROWSER = """
import sys, time, urllib.request
while True:
    for path in ("state.json", "frame.jpg"):
        try: urllib.request.urlopen(sys.argv[1] + path).read()
        except OSError: pass
    time.sleep(0.15)
"""


def rss_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def memory(folder, frames):
    """A new fire every 25 frames, each at its own place, so that every list fills to its bound."""
    dead = {"mqtt": f"mqtt://127.0.0.1:{servers.free_port()}", "outbox": folder / "outbox"}
    dead["mavlink"] = f"udpout:127.0.0.1:{servers.free_port(socket.SOCK_DGRAM)}"
    frame, sizes, now = ground((96, 160)), [], [0]

    def detect(frame):
        left = 10 + now[0] // 25 % 4 * 36
        return found((left, 40, left + 6, 46)) if now[0] % 25 < 10 else found()

    kept = {"out": folder, "jsonl": folder / "frames.jsonl", "video": False}
    with Flight(sight=Seeing(detect), view=True, view_at="0", **RIG, **kept, **dead) as flight:
        for now[0] in range(frames):
            if now[0] % (frames // 10) == 0 or now[0] == frames - 1:
                sizes.append(rss_mb())
            pose = Pose(40 + now[0] // 25 / 200, 7, height_m=100, pitch_deg=-90, yaw_deg=0)
            flight.feed(frame, now[0] / 3, pose)
            time.sleep(0.001)  # a camera leaves the outputs time too
    growth = max(sizes[1:]) / sizes[1] - 1
    print(f"{flight.health.events} events; MB at each tenth: {np.round(sizes, 1)}", flush=True)
    return {f"memory flat within 5% after the first tenth ({growth:+.1%})": growth <= 0.05}


def costs(folder, seconds):
    """CPU time in all our threads, with fires in view in every frame and the links busy."""
    shots = list(patrol(150, (1080, 1920)))[90:120]
    frames = [Frame(shot.pixels) for shot in shots]
    with Detector(threads=1) as detector:
        results = {frame: detector(frame) for frame in frames}
        started_s = time.process_time()
        for frame in frames:
            detector(frame)
        detect_s = (time.process_time() - started_s) / len(frames)
    port, page = servers.free_port(), servers.free_port()
    with ExitStack() as stack:

        def helper(script, *arguments):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen([sys.executable, "-c", script, *arguments], **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        class Camera(FrameSource):
            live, recorded = True, False

            def __iter__(self):
                source = Source("camera", "camera", Path("camera"))
                for index in range(seconds * 30):
                    time.sleep(1 / 30)
                    there_and_back, now_s = abs(index % 58 - 29), time.monotonic()
                    yield Capture(source, frames[there_and_back], index, now_s, now_s)

        def cost_s(**parts):
            options = RIG | links | parts | {"outbox": folder / "outbox"}
            with Flight(source=Camera(), sight=Seeing(results.get), **options) as flight:
                started_s = time.process_time()
                flight.wait()
                return (time.process_time() - started_s) / (seconds * 30)

        stack.enter_context(servers.broker(folder, port))
        links = {"mqtt": f"mqtt://127.0.0.1:{port}"}
        links["mavlink"] = helper(AUTOPILOT).stdout.readline().strip()
        alerting_s = cost_s()
        recording_s = cost_s(out=folder, jsonl=folder / "lines.jsonl") - alerting_s
        helper(BROWSER, f"http://127.0.0.1:{page}/")
        page_s = cost_s(view=True, view_at=str(page)) - alerting_s
    print(
        f"CPU ms a frame, 1080p at 30 fps: detector {detect_s * 1000:.1f}; "
        f"alerting {alerting_s * 1000:.2f}; "
        f"recording {recording_s * 1000:.1f}; page {page_s * 1000:.1f}"
    )
    share = alerting_s / (alerting_s + detect_s)
    return {f"confirming, locating and links cost under 10% ({share:.1%})": share < 0.1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--seconds", type=int, default=8, help="for each cost")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        conclude(memory(Path(folder), options.frames) | costs(Path(folder), options.seconds))


if __name__ == "__main__":
    main()
