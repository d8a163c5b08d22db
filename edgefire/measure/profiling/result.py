"""A profile as data: the JSON format. docs/profiling.md explains each key.

Whatever was not measured is None. A megabyte is 2**20 bytes, as in tegrastats and nvidia-smi.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edgefire.board import Board
from edgefire.files import read_limited
from edgefire.measure.sensors.sampling import Kind
from edgefire.runtime.description import decode_versioned

PROFILE_FORMAT = 1
MAX_PROFILE_BYTES = 32 << 20
MB = 1 << 20

Mode = Literal["flat out", "paced", "camera"]


def name_pace(fps: float | None, camera: bool) -> str:
    return "camera" if camera else f"{fps:g} fps" if fps else "flat out"


@dataclass(frozen=True)
class Spread:
    mean: float
    p50: float
    p90: float
    p99: float
    max: float


@dataclass(frozen=True)
class Histogram:
    edges_ms: list[float]
    counts: list[int]


@dataclass(frozen=True)
class Startup:
    total: float  # from launching Python to the first result
    load: float
    first_frame: float


@dataclass(frozen=True)
class Memory:
    steady_rss_mb: float
    growth_mb: float
    gpu_mb: float | None
    # Only where CPU and GPU share one memory. It holds the other figures, which overlap there.
    system_mb: float | None


@dataclass(frozen=True)
class Flight:
    minutes: float
    computer_costs_minutes: float
    detection_costs_minutes: float | None  # its share above idle


@dataclass(frozen=True)
class Power:
    covers: str
    method: str
    idle_w: float | None
    mean_w: float
    peak_w: float
    joules_per_frame: float
    joules_per_frame_above_idle: float | None
    rails_w: dict[str, float]
    flight: Flight | None


@dataclass(frozen=True)
class Conditions:
    max_temperature_c: float | None
    mean_clocks_mhz: dict[str, float]
    throttled: dict[str, float] | None  # share of the time, by cause
    power_modes: list[str]
    other_cpu_cores: float  # kept busy by other programs
    sampling_cpu_cores: float  # and by the profiler itself


@dataclass(frozen=True)
class Scores:
    pictures: int
    map50: float | None
    map50_95: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    ms: float  # per frame


@dataclass(frozen=True, kw_only=True)
class Run:
    """One model in one mode."""

    model: str
    sha256: str | None  # of the engine, if one ran in the model's place
    device: str
    backend: str
    input_hw: tuple[int, int]
    mode: Mode
    paced_fps: float | None
    seconds: float
    frames: int  # that were scored
    skipped_frames: int
    deadline_misses: int | None
    throughput_fps: float
    detections_per_frame: float
    latency_ms: Spread  # of every frame that was due, skipped or not
    age_ms: Spread | None  # of the frames that were scored, when paced or live
    stages_ms: dict[str, Spread]
    histogram: Histogram
    startup_s: Startup
    cpu_cores: float
    peak_rss_mb: float
    memory: Memory
    power: Power | None
    conditions: Conditions
    accuracy: Scores | None = None
    layers: list[Layer] | None = None

    @property
    def pace(self) -> str:
        return name_pace(self.paced_fps, self.mode == "camera")

    @property
    def label(self) -> str:
        return f"{self.model}, {self.pace}"

    @property
    def missed_percent(self) -> float | None:
        """Frames that were late or, from a camera, skipped."""
        if self.mode == "flat out":
            return None
        missed = self.skipped_frames if self.deadline_misses is None else self.deadline_misses
        return 100 * missed / (self.frames + self.skipped_frames)


@dataclass(frozen=True)
class Machine:
    system: str
    cpu: str
    cores: int
    memory_mb: int
    gpus: list[str]
    board: Board | None


@dataclass(frozen=True)
class Trace:
    kind: Kind
    name: str
    times_s: list[float]
    values: list[float]


@dataclass(frozen=True)
class Span:
    run: int | None  # an index into the runs, or None for the idle baseline
    start_s: float
    end_s: float


@dataclass(frozen=True)
class RecordedLog:
    """A finished tegrastats log. It tells of its own time, and of none of the runs."""

    name: str
    lines: int
    min_w: float
    mean_w: float
    peak_w: float
    max_temperature_c: float | None
    flight: Flight | None


@dataclass(frozen=True)
class Check:
    run: str
    passed: bool
    finding: str


@dataclass(frozen=True, kw_only=True)
class Profile:
    format: int = PROFILE_FORMAT
    created: str
    machine: Machine
    software: dict[str, str]
    frames: str  # what the detectors were shown
    settings: dict[str, str | int | float | None]
    runs: list[Run]
    notes: list[str]
    checks: list[Check] = field(default_factory=list)
    recorded_log: RecordedLog | None = None
    spans: list[Span]
    traces: list[Trace]


def read_profile(path: Path) -> Profile:
    data = read_limited(path, MAX_PROFILE_BYTES)
    text = data.decode(json.detect_encoding(data), errors="replace")
    return decode_versioned(text, Profile, PROFILE_FORMAT, path)
