"""Arguments that several commands share."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from enum import Enum
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from edgefire.backends import DEVICES
from edgefire.errors import InputError

# Of other options the last one counts. Here the first would be a camera or a link that is missed.
_ONLY_ONCE = "--camera --config --mavlink --ground-station --mqtt --tlog --jsonl --out".split()  # noqa: SIM905


class CameraCommand(TyperCommand):
    """Lets `--camera` stand without a value, which Typer cannot express."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = fill_camera(args)
        named = [word.partition("=")[0] for word in takewhile("--".__ne__, words)]
        for option in _ONLY_ONCE:
            if named.count(option) > 1:
                raise InputError(f"{option} is given twice, but only one can be used.")
        return super().parse_args(ctx, words)


def fill_camera(words: list[str]) -> list[str]:
    bare = [
        word == "--camera" and following.startswith("-")
        for word, following in zip(words, [*words[1:], "-"], strict=False)
    ]
    return ["--camera=0" if alone else word for word, alone in zip(words, bare, strict=True)]


if TYPE_CHECKING:  # a type checker cannot read members from a table

    class DeviceName(str, Enum):
        auto = "auto"

else:
    DeviceName = Enum("DeviceName", {name: name for name in ("auto", *DEVICES)}, type=str)


Model = Annotated[
    Path | None, typer.Argument(metavar="[MODEL]", help="By default the bundled model.")
]
Data = Annotated[
    Path, typer.Option("--data", metavar="DATA", help="A YOLO, VOC or COCO dataset's folder.")
]
Footage = Annotated[
    Path | None,
    typer.Option("--data", metavar="DATA", help="A dataset, a folder of pictures or a video."),
]
SplitName = Annotated[str, typer.Option(metavar="NAME", help="train, val, test or all.")]
Conf = Annotated[float, typer.Option(help="The lowest score that counts as a detection.")]
Device = Annotated[DeviceName, typer.Option(help="Where the network runs.")]
Size = Annotated[
    str | None,
    typer.Option(metavar="N|HxW", help="The network's long side, or its height and width."),
]
SecondLook = Annotated[
    bool | None,
    typer.Option(help="Judge each box again. By default only with the bundled model."),
]
SecondLookModel = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A second look other than the bundled one.")
]
Tile = Annotated[
    bool | None,
    typer.Option(help="Look closer at large frames. By default wherever there is a second look."),
]
Json = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write the result as JSON; - is stdout."),
]


def number(metavar: str, help: str, least: float = 0, most: float | None = None) -> Any:
    """An option that takes finite numbers in a range."""
    return typer.Option(metavar=metavar, help=help, min=least, max=most, callback=finite)


def finite(value: Any) -> Any:
    """NaN passes every range check, and as a limit it would compare false."""
    values = value if isinstance(value, list) else [value]
    if not all(math.isfinite(item or 0) for item in values):
        raise typer.BadParameter("it must be a finite number.")
    return value


def name_models(paths: Sequence[Path] | None) -> dict[str, Path | None]:
    """By file name, or by path where that is not enough. None is the bundled model."""
    if not paths:
        return {"frw.onnx": None}
    named: dict[str, Path | None] = {}
    for place, path in enumerate(paths, start=1):
        if not path.is_file():
            raise InputError(f"There is no model file {path}.")
        name = str(path) if any(p.name == path.name and p != path for p in paths) else path.name
        named[f"{name} ({place})" if name in named else name] = path
    return named


def parse_size(text: str | None) -> int | tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[xX](\d+))?", text.strip())):
        raise InputError(f"--imgsz is '{text}', but it must look like 640 or 384x640.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])
