"""Timing side by side. Absolute times drift, so only ratios from one run count."""

import json
import statistics
import subprocess
import time
from pathlib import Path

FRAME_HW, INPUT_HW = (1080, 1920), (384, 640)
ROUNDS = 8
SETTLE_SECONDS = 0.15  # for the last contestant's worker threads to stop spinning


def timed(function, items):
    """Milliseconds per call."""
    times = []
    for item in items:
        started = time.perf_counter()
        function(item)
        times.append((time.perf_counter() - started) * 1000)
    return times


def interleave(contestants, rounds):
    """The median of each contestant, which is a function that returns some times.

    They take turns, in an order that rotates. The first round only warms up.
    """
    names, times = list(contestants), {name: [] for name in contestants}
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            time.sleep(SETTLE_SECONDS)
            measured = contestants[name]()
            times[name] += measured if turn else []
    return {name: statistics.median(values) for name, values in times.items()}


class Targets:
    """Prints each ratio beside its target, and remembers the misses."""

    def __init__(self):
        self.missed = []

    def at_least(self, name, ratio, target):
        print(f"{name}: {ratio:.2f}x (target {target:.3g}x{'' if ratio >= target else ', MISSED'})")
        self.missed += [name] * (ratio < target)


class Peer:
    """benchmarks/peer.py, running in Ultralytics' own environment."""

    def __init__(self, venv, log):
        command = [venv / "bin" / "python", Path(__file__).with_name("peer.py")]
        self._log = log
        with log.open("w") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            self._process = subprocess.Popen(command, text=True, **pipes)

    def ask(self, action, **request):
        print(
            json.dumps({"do": action, **request}, default=str), file=self._process.stdin, flush=True
        )
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"Ultralytics failed: see {self._log}")
        return json.loads(answer)

    def close(self):
        self._process.communicate()
