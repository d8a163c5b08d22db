"""`edgefire profile`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgefire.cli import arguments, console
from edgefire.cli.arguments import number
from edgefire.cli.config import Config
from edgefire.errors import InputError
from edgefire.files import atomic_path
from edgefire.runtime.defaults import DEFAULT_CONF

if TYPE_CHECKING:
    from edgefire.measure.profiling.result import Profile

_MAX_SECONDS = 14400


def profile(
    models: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MODEL...]", help="By default the bundled one. Several take turns."
        ),
    ] = None,
    seconds: Annotated[float, number("S", "Measured time of each run.", 0.1, _MAX_SECONDS)] = 10,
    warmup: Annotated[float, number("S", "Unmeasured time before each turn.", 0, 3600)] = 1,
    idle: Annotated[float, number("S", "Time for the idle power; 0 skips it.", 0, 3600)] = 3,
    fps: Annotated[
        list[float] | None, number("N", "Pace the frames. Repeat for more rates.", 0.1, 1000)
    ] = None,
    flat_out: Annotated[
        bool, typer.Option("--flat-out", help="With --fps, run flat out as well.")
    ] = False,
    source: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A picture, video or folder. By default rendered 1080p."),
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="[SPEC]", help="Time a live camera, as for `run`.")
    ] = None,
    conf: arguments.Conf = DEFAULT_CONF,
    imgsz: arguments.Size = None,
    device: arguments.Device = arguments.DeviceName.auto,
    second_look: arguments.SecondLook = None,
    second_look_model: arguments.SecondLookModel = None,
    tile: arguments.Tile = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=256, help="CPU threads for the network.")
    ] = None,
    layers: Annotated[bool, typer.Option("--layers", help="Time each layer (CPU only).")] = False,
    data: Annotated[
        Path | None, typer.Option("--data", metavar="DATA", help="Add accuracy on this dataset.")
    ] = None,
    split: arguments.SplitName = "val",
    tegrastats: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take power from a tegrastats log.")
    ] = None,
    battery_wh: Annotated[float | None, number("WH", "Usable battery energy.", 0.1, 1e6)] = None,
    hover_watts: Annotated[float | None, number("W", "Hover power, computer off.", 1, 1e6)] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail if worse than this earlier --json.")
    ] = None,
    tolerance: Annotated[float, number("PERCENT", "How much worse is allowed.")] = 10,
    max_p99: Annotated[float | None, number("MS", "Fail above this p99 latency.")] = None,
    min_fps: Annotated[float | None, number("N", "Fail below this throughput.")] = None,
    max_misses: Annotated[
        float | None, number("PERCENT", "Fail above this, paced or live.")
    ] = None,
    max_memory: Annotated[float | None, number("MB", "Fail above this peak memory.")] = None,
    max_growth: Annotated[float | None, number("MB", "Fail if memory grows more.")] = None,
    max_watts: Annotated[float | None, number("W", "Fail above this mean power.")] = None,
    json: arguments.Json = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page with charts.")
    ] = None,
    config: Config = None,
) -> None:
    """Measure latency, memory and power, and compare models.

    Example: edgefire profile fp16.onnx int8.onnx --fps 30 --max-p99 33 --html profile.html
    """
    if html == console.STDOUT:
        raise InputError("--html needs a file's name.")
    if camera is not None and (source or fps or flat_out):
        raise InputError("A camera gives the frames and the pace. Leave out --source and --fps.")
    if (battery_wh is None) != (hover_watts is None):
        raise InputError("Flight minutes need both --battery-wh and --hover-watts.")
    if max_misses is not None and not fps and camera is None:
        raise InputError(
            "No frame can be missed flat out. With --max-misses pass --fps or --camera."
        )

    from edgefire.cli import profile_frames
    from edgefire.data.dataset import read_split
    from edgefire.flight.sources.camera import CameraFeed
    from edgefire.measure.profiling import checks, power, result, run
    from edgefire.measure.profiling.flown import Flown
    from edgefire.measure.profiling.page import profile_page
    from edgefire.measure.profiling.worker import Subject
    from edgefire.measure.sensors import find_sensors
    from edgefire.measure.sensors.tegrastats import follow
    from edgefire.runtime.model import BUNDLED_MODEL

    named = arguments.name_models(models)
    inputs = [
        *named.values(),
        *(source or []),
        second_look_model,
        data,
        tegrastats,
        baseline,
        config,
    ]
    _protect([json, html], inputs)
    options: dict[str, Any] = {"conf": conf, "imgsz": arguments.parse_size(imgsz)}
    options |= {"device": device.value, "threads": threads, "live": camera is not None}
    options |= {"second_look": second_look, "second_look_model": second_look_model, "tile": tile}
    subjects = [
        Subject(name, partial(Flown, path, **options), path or BUNDLED_MODEL)
        for name, path in named.items()
    ]
    rates = [*([None] if flat_out or not fps else []), *dict.fromkeys(fps or [])]
    earlier = result.read_profile(baseline) if baseline else None
    if earlier:
        for name, rate in itertools.product(named, rates):
            checks.find_counterpart(earlier, name, result.name_pace(rate, camera is not None))
    labelled = read_split(data, split) if data else None
    aircraft = power.Aircraft(battery_wh, hover_watts) if battery_wh and hover_watts else None
    limits = {"p99": max_p99, "fps": min_fps, "misses": max_misses, "memory": max_memory}
    limits |= {"growth": max_growth, "watts": max_watts}

    with ExitStack() as outputs:
        report = outputs.enter_context(console.reporting(json))
        page = outputs.enter_context(atomic_path(html)) if html else None
        log_meter = follow(tegrastats) if tegrastats else None
        log = power.summarize_log(tegrastats, aircraft) if tegrastats and not log_meter else None
        if camera is not None:
            frames, label = profile_frames.camera_frames(camera)
        elif source:
            frames, label = profile_frames.file_frames(source)
        else:
            frames, label = profile_frames.rendered_frames()
        plan = run.Plan(
            frames=frames,
            frames_label=label,
            seconds=seconds,
            warmup_s=warmup,
            idle_s=idle,
            rates=rates,
            open_camera=None if camera is None else partial(CameraFeed, camera, timing=True),
            aircraft=aircraft,
            split=labelled,
            conf=conf,
            layers=layers,
            settings={"warmup_s": warmup, "conf": conf, "threads": threads}
            | {"split": split if data else None, "battery_wh": battery_wh, "hover_w": hover_watts},
        )
        taken = run.profile(subjects, plan, find_sensors(board_meter=log_meter), console.track)
        verdicts, notes = list(checks.check_limits(taken.runs, limits)), taken.notes
        if earlier:
            verdicts += checks.check_baseline(taken.runs, earlier, tolerance)
            notes = [*notes, *checks.differences(taken, earlier)]
        taken = replace(taken, checks=verdicts, notes=notes, recorded_log=log)
        _show(taken, report)
        report.data(taken)
        if page:
            page.write_text(profile_page(taken), encoding="utf-8")
    if not all(check.passed for check in taken.checks):
        raise typer.Exit(1)


def _protect(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """No report may replace an input, or the other report."""
    used = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        console.protect_inputs("The report", path)
        if path.resolve() in used:
            raise InputError(f"The report would overwrite {path}. Give it a name of its own.")
        used.add(path.resolve())


def _show(taken: Profile, report: console.Report) -> None:
    from edgefire.measure.profiling import table

    speed, cost = table.speed_table(taken.runs), table.cost_table(taken.runs)
    tables = [*map(table.stage_table, taken.runs), *table.layer_tables(taken.runs)]
    for part in (*tables, table.Table(speed.header, speed.rows + cost.rows)):
        report.table(part.header, part.rows)
        report.line("")
    for line in (*table.context(taken), *taken.notes):
        report.line(line)
    for check in taken.checks:
        report.line(f"{'passed' if check.passed else 'FAILED'}: {check.run}: {check.finding}.")
