"""A real RTSP stream: frame age behind a slow detector, and how soon blindness is announced."""

import signal
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.flight import conclude
from edgefire.flight.sources.camera import CameraFeed
from edgefire.flight.sources.devices import Camera
from tests.flight.servers import Publisher, rtsp_server, stamp_age_ms
from tests.flight.standins import Collector, found, wait_for, watching

PERIOD_MS, SECONDS = 200, 60


def main() -> None:
    ages_ms, idle_ms, checks, seen = [], [], {}, Collector()

    def detect(frame):
        time.sleep(PERIOD_MS / 1000)
        ages_ms.append(stamp_age_ms(frame.pixels))
        return found()

    def read_idly(url, until_s):
        with closing(Camera(url)) as camera:
            while time.monotonic() < until_s and (frame := camera.read()):
                idle_ms.append(stamp_age_ms(frame.pixels))

    with tempfile.TemporaryDirectory() as folder, rtsp_server(Path(folder)) as url:
        publisher = Publisher(url, (360, 640))

        def fault(name, begin, end, pause_s=0):
            begin()
            started_s = time.monotonic()
            wait_for(lambda: seen.state == "blind")
            blind_s, cause = time.monotonic() - started_s, seen.healths[-1].cause
            time.sleep(pause_s)
            end()
            started_s, frames = time.monotonic(), len(seen.frames)
            wait_for(lambda: len(seen.frames) > frames and not seen.frames[-1].doubt, 30)
            back_s = time.monotonic() - started_s
            wait_for(lambda: seen.state == "watching")
            print(
                f"{name}: BLIND ({cause}) after {blind_s:.1f} s, sight {back_s:.1f} s after repair"
            )
            checks[f"{name}: BLIND within 5 s, and recovery"] = blind_s <= 5

        def restart(size_hw):
            nonlocal publisher
            publisher = Publisher(url, size_hw)

        try:
            with watching(CameraFeed(url), detect, [seen]):
                wait_for(lambda: seen.state == "watching")
                idle = threading.Thread(
                    target=read_idly, args=(url, time.monotonic() + SECONDS + 5)
                )
                idle.start()
                time.sleep(5)
                ages_ms.clear()
                idle_ms.clear()
                idle.join()
                idle_median_ms, worst_ms = np.median(idle_ms), max(ages_ms)
                print(
                    f"age of {len(ages_ms)} results: median {np.median(ages_ms):.0f} ms, worst "
                    f"{worst_ms} ms; idle reader: median {idle_median_ms:.0f} ms; "
                    f"{seen.healths[-1].dropped} frames dropped"
                )
                checks["every result under 2 periods older than an idle reader's frames"] = (
                    worst_ms - idle_median_ms < 2 * PERIOD_MS
                )
                fault("killed for 20 s", publisher.close, lambda: restart((360, 640)), 18)
                fault(
                    "frozen picture",
                    lambda: setattr(publisher, "frozen", True),
                    lambda: setattr(publisher, "frozen", False),
                )
                send = publisher.process.send_signal
                fault("hung", lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))
                fault("restarted at another size", publisher.close, lambda: restart((480, 800)))
                checks["the new size is scored"] = seen.frames[-1].size_hw[1] == 800
        finally:
            publisher.close()
    conclude(checks)


if __name__ == "__main__":
    main()
