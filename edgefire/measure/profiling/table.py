"""A profile in words and tables, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from edgefire.measure.profiling.result import Layer, Profile, RecordedLog, Run, Spread

_LAYERS_SHOWN = 12


@dataclass(frozen=True)
class Table:
    """The first column names the row."""

    header: list[str]
    rows: list[list[str]]


def _number(value: float) -> str:
    size = float(f"{abs(value):.3g}")
    return f"{value:.{0 if size >= 100 else 1 if size >= 10 else 2 if size >= 1 else 3}f}"


def _throttling(shares: dict[str, float]) -> str:
    return f"{max(shares.values()):.0%}" if shares else "no"


# Each row's title, the way to its value in a run, and how that is written.
_SPEED: Sequence[tuple[str, str, Callable[[Any], str]]] = (
    ("device", "device", str),
    ("input", "input_hw", lambda hw: f"{hw[0]}x{hw[1]}"),
    ("latency p50, ms", "latency_ms.p50", _number),
    ("latency p90, ms", "latency_ms.p90", _number),
    ("latency p99, ms", "latency_ms.p99", _number),
    ("latency max, ms", "latency_ms.max", _number),
    ("frames a second", "throughput_fps", _number),
    ("frames scored", "frames", str),
    ("frames missed", "missed_percent", "{:.1f}%".format),
    ("start-up, s", "startup_s.total", "{:.2f}".format),
    ("mAP50", "accuracy.map50", _number),
    ("mAP50-95", "accuracy.map50_95", _number),
    ("precision", "accuracy.precision", _number),
    ("recall", "accuracy.recall", _number),
)
_COST: Sequence[tuple[str, str, Callable[[Any], str]]] = (
    ("CPU cores busy", "cpu_cores", "{:.2f}".format),
    ("peak memory, MB", "peak_rss_mb", "{:.0f}".format),
    ("steady memory, MB", "memory.steady_rss_mb", "{:.0f}".format),
    ("memory growth, MB", "memory.growth_mb", "{:+.1f}".format),
    ("GPU memory, MB", "memory.gpu_mb", "{:.0f}".format),
    ("CPU and GPU as one, MB", "memory.system_mb", "{:.0f}".format),
    ("idle power, W", "power.idle_w", _number),
    ("mean power, W", "power.mean_w", _number),
    ("peak power, W", "power.peak_w", _number),
    ("joules a frame", "power.joules_per_frame", _number),
    ("  above idle", "power.joules_per_frame_above_idle", _number),
    ("flight, min", "power.flight.minutes", _number),
    ("  lost to the computer", "power.flight.computer_costs_minutes", _number),
    ("  of that, to detection", "power.flight.detection_costs_minutes", _number),
    ("hottest, C", "conditions.max_temperature_c", _number),
    ("throttled", "conditions.throttled", _throttling),
)
_ALWAYS_SHOWN = {"power.mean_w"}


def _rows(
    runs: Sequence[Run], wanted: Sequence[tuple[str, str, Callable[[Any], str]]]
) -> Iterator[list[str]]:
    for title, way, write in wanted:
        values = [reduce(lambda at, to: at and getattr(at, to), way.split("."), r) for r in runs]
        if way in _ALWAYS_SHOWN or any(value is not None for value in values):
            absent = "not measured" if way in _ALWAYS_SHOWN else "-"
            yield [title, *(absent if value is None else write(value) for value in values)]


def speed_table(runs: Sequence[Run]) -> Table:
    return Table(["", *(run.label for run in runs)], list(_rows(runs, _SPEED)))


def cost_table(runs: Sequence[Run]) -> Table:
    return Table(["", *(run.label for run in runs)], list(_rows(runs, _COST)))


def stage_table(run: Run) -> Table:
    whole = "capture to result" if run.mode == "camera" else "whole"
    stages: dict[str, Spread] = run.stages_ms | {whole: run.age_ms or run.latency_ms}
    return Table(
        [f"{run.label}: ms", "mean", "p50", "p90", "p99", "max"],
        [[name, *map(_number, vars(times).values())] for name, times in stages.items()],
    )


def layer_tables(runs: Sequence[Run]) -> Iterator[Table]:
    """For each model, the operators and then the layers that take the most time."""
    for model, layers in {run.model: run.layers for run in runs if run.layers}.items():
        by_operator: dict[str, float] = {}
        for layer in layers:
            by_operator[layer.operator] = by_operator.get(layer.operator, 0) + layer.ms
        yield _shares(f"{model}: operator", list(by_operator.items()))
        yield _shares(f"{model}: layer", [(_layer_name(layer), layer.ms) for layer in layers])


def _layer_name(layer: Layer) -> str:
    return f"{layer.name} ({layer.operator})"


def _shares(title: str, times_ms: list[tuple[str, float]]) -> Table:
    total = sum(ms for _, ms in times_ms)
    slowest = sorted(times_ms, key=lambda item: -item[1])[:_LAYERS_SHOWN]
    rows = [[name, _number(ms), f"{ms / total:.1%}"] for name, ms in slowest]
    return Table([title, "ms", "share"], rows)


def context(profile: Profile) -> list[str]:
    """Where and on what the figures were taken."""
    machine, board = profile.machine, profile.machine.board
    parts = [machine.cpu, f"{machine.cores} cores", *machine.gpus]
    if board:
        parts = [board.model, f"JetPack {board.jetpack or '?'}", board.power_mode or "mode unknown"]
    lines = [f"{', '.join(parts)}. Frames: {profile.frames}."]
    lines += dict.fromkeys(f"{run.model} ran with {run.backend}." for run in profile.runs)
    powers = [run.power for run in profile.runs if run.power]
    lines += dict.fromkeys(f"Power is that of {p.covers}: {p.method}." for p in powers)
    if profile.recorded_log:
        lines.append(_describe_log(profile.recorded_log))
    return lines


def _describe_log(log: RecordedLog) -> str:
    text = (
        f"{log.name} is not being written, so it tells of none of these runs. Its {log.lines} "
        f"lines show {log.min_w:.2f} to {log.peak_w:.2f} W, and {log.mean_w:.2f} W on average."
    )
    if log.max_temperature_c is not None:
        text += f" The hottest zone reached {log.max_temperature_c:.1f} C."
    if log.flight:
        text += f" The power costs {log.flight.computer_costs_minutes:.2f} minutes of flight."
    return text
