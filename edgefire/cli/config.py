"""`--config FILE`: a command's options from YAML. The command line overrides the file."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from edgefire.errors import InputError
from edgefire.files import at_home
from edgefire.text import read_yaml

# One recipe serves both of these, and each takes the options that it has.
_SHARE_RECIPES = ("export", "build")


def _parameters(command: Any) -> dict[str, Any]:
    """A command's parameters by the key that sets them: `--max-frames` by `max-frames`."""
    return {
        max(parameter.opts, key=len).lstrip("-").replace("_", "-"): parameter
        for parameter in command.params
        if parameter.name != "config"
    }


def _load(context: typer.Context, path: Path | None) -> Path | None:
    if path is None:
        return None
    own = _parameters(context.command)
    known = set(own)
    if context.info_name in _SHARE_RECIPES:
        commands = context.find_root().command.commands  # type: ignore[attr-defined]
        known.update(*(_parameters(commands[name]) for name in _SHARE_RECIPES))
    defaults = {}
    for key, value in read_yaml(path).items():
        name = key.replace("_", "-")
        if name not in known:
            raise InputError(f"{path} sets '{key}', which is none of: {', '.join(sorted(known))}.")
        if name not in own or value == "":
            continue
        takes_list = own[name].multiple or own[name].nargs != 1
        values = value if isinstance(value, list) and takes_list else [value]
        if not all(isinstance(item, str) for item in values):
            raise InputError(f"{path} must give '{key}' a plain value.")
        if own[name].type.name == "path":
            values = [str(at_home(item)) for item in values]
        defaults[own[name].name] = values if takes_list else values[0]
    context.default_map = defaults
    return path


Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", is_eager=True, callback=_load, help="Options from a YAML file."),
]
