"""Which outputs a config asks for.

An output's module has a function `open_sinks(setup)`, and is imported only if its option is set:
some need extras, and all need time.
"""

from __future__ import annotations

import importlib
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgefire.flight.config import FlightConfig
from edgefire.flight.events import Problem, ProblemKind
from edgefire.flight.outputs.dispatch import Dispatcher
from edgefire.flight.outputs.retry import Retrying
from edgefire.flight.outputs.sink import Sink
from edgefire.flight.poses.telemetry import Telemetry


class Output(NamedTuple):
    option: str  # the field of `FlightConfig` that asks for it
    module: str
    name: str
    fails_as: ProblemKind
    proof: str = ""  # what is known of a test alert that met no problem


# Links tell people that there is a fire now. The pilot's comes first.
LINKS = (
    Output(
        "mavlink", "mavlink", "MAVLink", "pilot", "a ground station was in touch as it went out"
    ),
    Output("mqtt", "mqtt", "MQTT", "output", "the broker has acknowledged it"),
)
RECORDS = (
    Output("view", "view", "The live page", "page"),
    Output("jsonl", "jsonl", "The JSON Lines", "recording"),
    Output("out", "recorder", "Recording", "recording"),
)

_OPENS_WITHIN_S = 5.0

_log = logging.getLogger(__name__)


@dataclass
class Setup:
    """What an output may need to know of its flight."""

    config: FlightConfig
    telemetry: Telemetry
    live: bool = False  # frames do not wait, so neither may the output
    replay: bool = False  # the frames show the past
    stop: Callable[[], None] = lambda: None
    class_names: Sequence[str] = ()  # not yet known to links
    folder: Path | None = None  # set by the output that makes it


def wanted(outputs: Iterable[Output], config: FlightConfig) -> list[Output]:
    return [output for output in outputs if getattr(config, output.option)]


def open_sinks(output: Output, setup: Setup) -> Iterable[Sink]:
    return importlib.import_module(f"edgefire.flight.outputs.{output.module}").open_sinks(setup)


def open_links(setup: Setup, dispatcher: Dispatcher) -> bool:
    """Whether any was opened. Without its first link a flight would tell nobody, so that raises."""
    links = wanted(LINKS, setup.config)
    if links and setup.replay and not setup.config.replay_to_links:
        names = " and ".join(link.name for link in links)
        _log.warning("This is old footage, so %s will not be told: see --replay-to-links.", names)
        return False
    for link in links:
        _open(link, setup, dispatcher, optional=setup.live and link is not links[0])
    return bool(links)


def open_records(setup: Setup, dispatcher: Dispatcher) -> None:
    """Files can be run again once a fault is mended, but a live flight goes on regardless."""
    for record in wanted(RECORDS, setup.config):
        _open(record, setup, dispatcher, optional=setup.live)


def _open(output: Output, setup: Setup, dispatcher: Dispatcher, optional: bool) -> None:
    """An optional output may fail, or hang as on a dead network disk, and is then left behind."""

    def problem(why: object) -> Problem:
        return Problem(output.fails_as, f"{output.name} did not start: {why}")

    def attempt() -> None:
        try:
            for sink in open_sinks(output, setup):
                dispatcher.add(sink)
        except Exception as error:
            if not optional:
                raise
            if output.fails_as == "recording":
                dispatcher.add(Retrying(lambda: open_sinks(output, setup), problem(error)))
            else:
                dispatcher.add_unopened(problem(error))

    if not optional:
        attempt()
        return
    opener = threading.Thread(target=attempt, name="opener", daemon=True)
    opener.start()
    opener.join(_OPENS_WITHIN_S)
    if opener.is_alive():
        dispatcher.add_unopened(problem(f"it was still not open after {_OPENS_WITHIN_S:.0f} s."))
