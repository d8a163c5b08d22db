"""`edgefire run`: the fields of `FlightConfig` as options, shown in groups."""

from __future__ import annotations

import gc
import inspect
import os
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from edgefire.cli import arguments, console, last_word
from edgefire.cli.config import Config
from edgefire.errors import InputError
from edgefire.flight.config import OPTIONS, FlightConfig

_CHECKS = "Instead of flying"
_WORDS = "edgefire.words"


class RunCommand(arguments.CameraCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A flight that cannot even read its options still owes the pilot a word."""
        ctx.meta[_WORDS] = words = arguments.fill_camera(args)
        try:
            return super().parse_args(ctx, args)
        except typer.Exit:
            raise
        except Exception:
            last_word.tell_pilot(ctx, words)
            if "--announce-death" in words:
                raise typer.Exit() from None
            raise

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                group = getattr(parameter, "rich_help_panel", None) or "Other options"
                groups.setdefault(group, []).append(record)
        for group, records in groups.items():
            with formatter.section(group):
                formatter.write_dl(records)


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=_CHECKS)


_TestAlert = Annotated[bool, _flag("--test-alert", "Send a test alert on each link, and exit.")]
_AnnounceDeath = Annotated[
    bool, _flag("--announce-death", "Tell the pilot that a run has died, and exit.")
]


def run(
    context: typer.Context,
    test_alert: _TestAlert = False,
    announce_death: _AnnounceDeath = False,
    config: Config = None,
    **options: Any,
) -> None:
    """Find fire and smoke in pictures, videos or a live camera, and raise located alerts.

    Example: edgefire run flight.mp4 --out annotated --jsonl flight.jsonl

    In flight: edgefire run --camera --mavlink /dev/ttyTHS1,921600 --hfov 70 --mount -45
    """
    # NumPy's and OpenCV's BLAS threads would spin at start-up, and a run has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What start-up makes comes from imports and stays. Sweeping it is a fifth of a short run.
    gc.disable()
    if announce_death:
        last_word.tell_pilot(context, context.meta[_WORDS])
        return
    try:
        flight = _read_options(context, options, test_alert)
    except InputError:
        last_word.tell_pilot(context, context.meta[_WORDS])
        raise
    from edgefire.heap import share_one_heap

    share_one_heap()
    from edgefire.cli import flying

    if test_alert:
        flying.test_links(flight)
    else:
        flying.fly(flight)


def _read_options(context: typer.Context, options: dict[str, Any], testing: bool) -> FlightConfig:
    def from_file(name: str) -> bool:
        source = context.get_parameter_source(name)
        return source is not None and source.name == "DEFAULT_MAP"

    if options["sources"] and from_file("camera") and not from_file("sources"):
        options["camera"] = None
    if options["tile"] is False and from_file("tile_scale") and not from_file("tile"):
        options["tile_scale"] = None
    if not (options["sources"] or options["camera"] is not None or testing):
        raise InputError("Name pictures, videos or folders, or else pass --camera.")
    options |= {"imgsz": arguments.parse_size(options["imgsz"]), "device": options["device"].value}
    flight = FlightConfig(**{name: value for name, value in options.items() if value is not None})
    console.protect_name("--jsonl", flight.jsonl)
    return flight


def _parameter(name: str) -> inspect.Parameter:
    """A field of `FlightConfig`, as Typer wants it declared."""
    kind, option = OPTIONS[name]
    default = getattr(FlightConfig, name)
    if option.typed_as:
        kind, default = option.typed_as | None, None
    if name == "device":
        kind, default = arguments.DeviceName, arguments.DeviceName(default)
    shown: dict[str, Any] = {"metavar": option.metavar, "help": option.help}
    shown["rich_help_panel"] = option.group
    if kind == list[Path] | None:
        declared = typer.Argument(**shown)
    else:
        finite = arguments.finite if float in (kind, *get_args(kind)) else None
        limits: dict[str, Any] = {"min": option.least, "max": option.most}
        declared = typer.Option(**shown, **limits, envvar=option.envvar, callback=finite)
    hint = Annotated[kind, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _declare_options() -> None:
    """Typer reads a command's options from its signature, so `**options` is spelt out there."""
    context, *own, _ = inspect.signature(run, eval_str=True).parameters.values()
    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own]
    parameters = [context, *map(_parameter, OPTIONS), *keywords]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


_declare_options()
