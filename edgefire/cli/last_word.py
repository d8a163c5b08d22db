"""Telling the pilot that no flight is running, however broken its options are.

Only the few options that lead to the pilot are read, and leniently, since a mistake among the
others may be just why the flight did not start.
"""

from __future__ import annotations

import copy
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgefire.cli import console
from edgefire.errors import InputError
from edgefire.files import read_limited
from edgefire.flight.config import FlightConfig
from edgefire.text import MAX_YAML_BYTES, read_yaml

_SETTING = re.compile(r"""^\s*([\w-]+)\s*:\s*["']?(.*?)["']?\s*(?:\s#.*)?$""", re.MULTILINE)
_NO = ("", "0", "f", "false", "n", "no", "off")


def tell_pilot(context: Any, words: list[str]) -> None:
    """Nothing is sent for files, a rehearsal or a test, nor after a stop in good order."""
    typed = _typed(context, words)
    options = _read_leniently(typed.get("config")) | typed
    camera, died = options.get("camera"), options.get("announce_death")
    if died and os.environ.get("SERVICE_RESULT") == "success":  # systemd says how a run ended
        return
    files = typed.get("sources") and not typed["sources"][0].startswith("-")
    flying = camera is not None and not files and not options.get("test_alert")
    if not (options.get("mavlink") and (died or flying)):
        return
    from edgefire.flight.checks import tell_pilot_of_death
    from edgefire.flight.sources.devices import is_rehearsal

    replay = is_rehearsal(camera or "")
    if replay and str(options.get("replay_to_links", "")).lower() in _NO:
        return
    system = str(options.get("mavlink_system"))
    try:
        config = FlightConfig(
            mavlink=options["mavlink"],
            mavlink_system=int(system) if system.isdecimal() and 0 < int(system) < 256 else None,
            ground_station=options.get("ground_station"),
        )
        tell_pilot_of_death(config, "process died" if died else "bad options", replay)
    except (InputError, ImportError) as error:
        console.say(f"The pilot cannot be told: {error}", "red")


def _typed(context: Any, words: list[str]) -> dict[str, Any]:
    """The command line, split up but not checked."""
    lenient = copy.copy(context)
    lenient.resilient_parsing = lenient.ignore_unknown_options = True
    values = context.command.make_parser(lenient).parse_args(list(words))[0]
    return {name: value for name, value in values.items() if isinstance(value, str | bool | tuple)}


def _read_leniently(name: str | None) -> dict[str, Any]:
    """A file that is not YAML is read line by line."""
    settings: dict[str, Any] = {}
    if name:
        try:
            settings = read_yaml(Path(name))
        except InputError:
            with suppress(InputError):
                text = read_limited(Path(name), MAX_YAML_BYTES).decode("utf-8-sig", "replace")
                settings = dict(_SETTING.findall(text))
    plain = {key: value for key, value in settings.items() if value and isinstance(value, str)}
    return {key.lower().replace("-", "_"): value for key, value in plain.items()}
