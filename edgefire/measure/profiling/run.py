"""Conducting a profile. This process reads the sensors, so the detector's never waits for them."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

import numpy as np
import psutil
from numpy.typing import NDArray

from edgefire.backends.cpu import ON_ORT
from edgefire.board import read_board
from edgefire.data.dataset import Split
from edgefire.measure import accuracy
from edgefire.measure.profiling import summary
from edgefire.measure.profiling.feeds import Camera
from edgefire.measure.profiling.layers import time_layers
from edgefire.measure.profiling.machine import describe_machine, describe_software
from edgefire.measure.profiling.memory import Footprint
from edgefire.measure.profiling.power import Aircraft
from edgefire.measure.profiling.result import Profile, Run, Scores, Span
from edgefire.measure.profiling.summary import Trial
from edgefire.measure.profiling.worker import Order, Subject, Worker
from edgefire.measure.sensors import Sensors
from edgefire.measure.sensors.sampling import Sampler, Window
from edgefire.progress import Track, silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.frame import Frame

log = logging.getLogger(__name__)

# Short enough that heat and other programs fall on all runs alike, and long enough for a meter.
_TURN_S = 3.0
_MAX_ROUNDS = 20
_BUSY_CORES = 0.25
_FRAMES_FOR_P99 = 100
_STAGES_MAY_MISS = 0.05


@dataclass(frozen=True, kw_only=True)
class Plan:
    frames: Sequence[Frame]  # with a camera, one of its frames to start up with
    frames_label: str = ""
    seconds: float = 10.0  # for each run
    warmup_s: float = 1.0  # before each turn
    idle_s: float = 3.0
    rates: Sequence[float | None] = (None,)  # frames a second, or None for flat out
    open_camera: Callable[[], Camera] | None = None  # must survive pickling
    aircraft: Aircraft | None = None
    split: Split | None = None
    conf: float = DEFAULT_CONF  # for precision and recall
    layers: bool = False
    settings: dict[str, str | int | float | None] = field(default_factory=dict)  # only recorded


def profile(
    subjects: Sequence[Subject], plan: Plan, sensors: Sensors, track: Track = silently
) -> Profile:
    """One run for each subject and rate. Raises if any detector or the camera fails."""
    created, origin_s = datetime.now(timezone.utc), time.perf_counter()
    notes: list[str] = []
    with Sampler(sensors.meters, sensors.monitors) as sampler, ExitStack() as workers:
        idle = _rest(plan) if sensors.meters and plan.idle_s else []
        trials = list(_start(subjects, plan, sensors, workers, notes))
        _interleave(trials, sensors)
    recording, edges_ms = sampler.recording(), summary.shared_edges(trials)
    runs = [summary.summarize(trial, recording, idle, edges_ms, plan.aircraft) for trial in trials]
    for subject in subjects:
        runs = _add_slow_figures(subject, runs, plan, track)
    for trial, run in zip(trials, runs, strict=True):
        notes += _cautions(trial, run, plan)
    windows = [(None, window) for window in idle]
    turns = [(index, window) for index, trial in enumerate(trials) for window in trial.windows]
    return Profile(
        created=created.isoformat(timespec="seconds"),
        machine=describe_machine(sensors),
        software=describe_software(),
        frames=plan.frames_label,
        settings=plan.settings,
        runs=runs,
        notes=list(dict.fromkeys(notes)),
        spans=[Span(run, a - origin_s, b - origin_s) for run, (a, b) in [*windows, *turns]],
        traces=list(summary.thin_traces(recording, origin_s)),
    )


def _rest(plan: Plan) -> list[Window]:
    """Before any model is loaded: a GPU that merely holds one draws more, which is our cost."""
    log.info("Measuring idle power for %g s.", plan.idle_s)
    time.sleep(plan.warmup_s)  # the clocks fall again after reading the frames
    start = time.perf_counter()
    time.sleep(plan.idle_s)
    return [(start, time.perf_counter())]


def _start(
    subjects: Sequence[Subject], plan: Plan, sensors: Sensors, workers: ExitStack, notes: list[str]
) -> Iterator[Trial]:
    for subject in subjects:
        footprint = Footprint(sensors)
        worker = workers.enter_context(closing(Worker(subject, plan.frames)))
        footprint.started(worker)
        if plan.split:
            accuracy.match_classes(worker.started.class_names, plan.split.class_names)
        meters, gaps = sensors.meters_of(worker.started.device, worker.pid)
        lead = "Power leaves out the CPU." if meters else "Power was not measured."
        notes += [f"{lead} {gap}" for gap in gaps]
        for fps in plan.rates:
            order = Order(plan.seconds, plan.warmup_s, fps, plan.open_camera)
            yield Trial(subject, worker, footprint, meters, order)


def _interleave(trials: Sequence[Trial], sensors: Sensors) -> None:
    """The order reverses with each round, which cancels a steady drift."""
    order = trials[0].order
    pairs = min(math.ceil(order.seconds / _TURN_S / 2), _MAX_ROUNDS // 2)
    rounds = 2 * pairs if len(trials) > 1 else 1
    log.info("Measuring for %.0f s.", len(trials) * (order.seconds + rounds * order.warmup_s))
    for number in range(rounds):
        for trial in trials[::-1] if number % 2 else trials:
            _take_turn(trial, replace(trial.order, seconds=order.seconds / rounds), sensors)


def _take_turn(trial: Trial, order: Order, sensors: Sensors) -> None:
    clocks: list[NDArray[np.float64]] = []

    def look() -> None:
        if (board := read_board(sensors.root)) and board.power_mode:
            trial.power_modes.append(board.power_mode)
        cpu = psutil.cpu_times()
        busy_s = cpu.user + cpu.system + getattr(cpu, "nice", 0) + getattr(cpu, "steal", 0)
        clocks.append(np.array([time.perf_counter(), busy_s, time.process_time()]))

    trial.turns.append(trial.worker.take_turn(order, at_start=look))
    look()
    seconds, busy_s, own_s = (clocks[1] - clocks[0]).tolist()
    trial.cores.append((busy_s / seconds, own_s / seconds))
    trial.footprint.update()


def _add_slow_figures(subject: Subject, runs: list[Run], plan: Plan, track: Track) -> list[Run]:
    """Accuracy and layers come last, so that their heat is in no run."""
    scores = layers = None
    if plan.split:
        protocol = {"conf": accuracy.PROTOCOL_CONF, "iou": accuracy.PROTOCOL_IOU}
        with closing(subject.open(**protocol)) as detector:
            predictions = accuracy.predict(detector, plan.split, track)
            got = accuracy.score(predictions, detector.class_names, plan.split, plan.conf)
        scores = Scores(got.pictures, got.map50, got.map50_95, got.precision, got.recall)
    if plan.layers and any(run.model == subject.name and run.backend == ON_ORT for run in runs):
        layers = time_layers(subject, plan.frames)
    return [
        replace(run, accuracy=scores, layers=layers) if run.model == subject.name else run
        for run in runs
    ]


def _cautions(trial: Trial, run: Run, plan: Plan) -> Iterator[str]:
    conditions = run.conditions
    if trial.meters and not run.power:
        yield (
            f"Power was not measured: {trial.meters[0].method} fell silent, stood still, or gave "
            "too few readings. Check that it is still running, or raise --seconds."
        )
    if run.device != "cpu" and run.memory.gpu_mb is None:
        yield (
            "GPU memory was not measured: neither NVML nor nvmap lists the detector's process. "
            "Install nvidia-ml-py or, on a Jetson, use sudo. A container needs --pid=host."
        )
    if plan.layers and not run.layers:
        yield (
            f"Per-layer times are not available from {run.backend}, only with --device cpu. "
            "For an engine, run: trtexec --loadEngine=FILE --dumpProfile --separateProfileRun"
        )
    share = (
        sum(stage.mean for stage in run.stages_ms.values()) / (run.age_ms or run.latency_ms).mean
    )
    if abs(share - 1) > _STAGES_MAY_MISS:
        yield f"The stages of {run.label} add up to {share:.0%} of the whole. Trust the whole."
    if run.frames + run.skipped_frames < _FRAMES_FOR_P99:
        yield f"With under {_FRAMES_FOR_P99} frames, p99 is the maximum. Raise --seconds."
    if conditions.other_cpu_cores > _BUSY_CORES:
        yield "Other programs were busy, which slows the detector and adds to the power."
    if conditions.throttled:
        yield f"{run.label} was throttled: {', '.join(conditions.throttled)}."
    if len(conditions.power_modes) > 1:
        yield f"The power mode changed during {run.label}: {', '.join(conditions.power_modes)}."
