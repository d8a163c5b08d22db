"""Time per layer, from ONNX Runtime's profiler, on the graph that the detector really runs."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from edgefire.backends import ort
from edgefire.measure.profiling.result import Layer
from edgefire.measure.profiling.worker import Subject
from edgefire.runtime.frame import Frame

_MIN_FRAMES = 16


def time_layers(subject: Subject, frames: Sequence[Frame]) -> list[Layer]:
    """Slowest first. The profiler slows each layer, so this is a pass of its own."""
    count = max(_MIN_FRAMES, len(frames))
    with ort.profiling() as sessions, closing(subject.open()) as detector:
        for frame in itertools.islice(itertools.cycle(frames), count):
            detector.timed(frame)
    times_us = defaultdict(list)
    for index, events in enumerate(sessions):
        for event in events:
            if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
                name = event["name"].removesuffix("_kernel_time")
                times_us[index, name, event["args"]["op_name"]].append(event["dur"])
    # The median leaves out the cold first call. Layers that run on demand have fewer calls.
    layers = [
        Layer(name, operator, statistics.median(times) * len(times) / count / 1000)
        for (_, name, operator), times in times_us.items()
    ]
    return sorted(layers, key=lambda layer: -layer.ms)
