"""Talking to a person. Messages go to stderr, and users' text is never read as markup."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from edgefire.data.folders import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from edgefire.errors import InputError
from edgefire.files import atomic_path
from edgefire.progress import Item

STDOUT = Path("-")
_INPUT_SUFFIXES = {".engine", ".onnx", ".pt", ".safetensors", ".tlog", ".yaml", ".yml", ".pem"}


def _mute() -> None:
    """For when the terminal has gone: from now on stderr leads nowhere."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)


class _Messages(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, and first shut stdout, which may carry the JSON Lines."""
        _mute()


messages = _Messages(stderr=True, markup=False, emoji=False, highlight=False)
_results = Console(markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """File and class names can hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@contextmanager
def writing() -> Iterator[None]:
    """Round a write to `messages`. A terminal that has died is no reason to stop working."""
    try:
        yield
    except OSError:
        _mute()


def say(text: str, style: str | None = None) -> None:
    with writing():
        messages.print(printable(text), style=style, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


def show_log() -> None:
    logger = logging.getLogger("edgefire")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)


def track(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """A progress bar, on a terminal only."""
    if not messages.is_terminal:
        return items
    from rich import progress

    return progress.track(items, label, total, console=messages, transient=True)


class Report:
    """A command's result: tables for a person, and with `--json` data for a program."""

    def __init__(self, json_path: Path | None) -> None:
        self._json_path = json_path
        self._console = messages if json_path == STDOUT else _results

    def line(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """The first column names the row, and the rest are figures."""
        from rich.table import Table

        table = Table(box=None, pad_edge=False)
        for index, title in enumerate(header):
            table.add_column(
                printable(title), justify="right" if index else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*map(printable, row))
        self._console.print(table)

    def data(self, result: Any) -> None:
        """Write a dataclass as JSON, if that was asked for."""
        if self._json_path is None:
            return
        text = json.dumps(asdict(result), indent=2, default=str, allow_nan=False) + "\n"
        if self._json_path == STDOUT:
            sys.stdout.write(text)
        else:
            self._json_path.write_text(text)


def protect_name(option: str, path: Path | None) -> None:
    """`--json *.onnx`, with the report's name forgotten, must not cost a model or a photo."""
    if path and path.suffix.lower() in PICTURE_SUFFIXES | VIDEO_SUFFIXES | _INPUT_SUFFIXES:
        raise InputError(f"{option} would overwrite {path}. Give it a name of its own.")


def protect_inputs(option: str, path: Path | None) -> None:
    """A report may replace an earlier one, but no log and no labels."""
    protect_name(option, path)
    if path is None or path == STDOUT or not (path.is_file() and path.stat().st_size):
        return
    from edgefire.data.coco import is_coco_file

    with path.open("rb") as file:
        is_report = path.suffix.lower() in (".json", ".html", ".htm") or file.read(2) == b"{\n"
    if not is_report or is_coco_file(path):
        raise InputError(f"{option} would overwrite {path}. Give it a name of its own.")


@contextmanager
def reporting(json_path: Path | None) -> Iterator[Report]:
    """The JSON file's folder is checked first, and the file appears only if the block succeeds."""
    if json_path is None or json_path == STDOUT:
        yield Report(json_path)
    else:
        protect_inputs("--json", json_path)
        with atomic_path(json_path) as scratch:
            yield Report(scratch)


def figure(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
