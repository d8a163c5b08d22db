"""The `edgefire` command. Each command imports its machinery only when it runs."""

from __future__ import annotations

import io
import os
import sys
from typing import Annotated

import typer

from edgefire import __version__
from edgefire.cli import console
from edgefire.cli.arguments import CameraCommand
from edgefire.cli.build import build
from edgefire.cli.demo import demo
from edgefire.cli.doctor import doctor
from edgefire.cli.evaluate import evaluate
from edgefire.cli.explain import explain
from edgefire.cli.export import export
from edgefire.cli.info import info
from edgefire.cli.profile import profile
from edgefire.cli.report import report
from edgefire.cli.run import RunCommand, run
from edgefire.cli.train import train
from edgefire.cli.train_second_look import train_second_look
from edgefire.cli.verify import verify
from edgefire.errors import EdgefireError, InputError

_EXTRA_OF_MODULE = {
    **dict.fromkeys(("torch", "safetensors", "onnxscript", "matplotlib"), "train"),
    **dict.fromkeys(("tensorrt", "cuda", "pynvml"), "gpu"),
    **dict.fromkeys(("pymavlink", "paho"), "links"),
    **dict.fromkeys(("transformers", "huggingface_hub"), "teach"),
    "openvino": "openvino",
    "rasterio": "terrain",
}

app = typer.Typer(
    help="Find forest fire and smoke from a drone. Start with: edgefire demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command(cls=RunCommand)(run)
app.command()(export)
app.command("eval")(evaluate)
app.command()(verify)
app.command()(train)
app.command()(train_second_look)
app.command()(info)
app.command()(explain)
app.command(cls=CameraCommand)(build)
app.command(cls=CameraCommand)(profile)
app.command(cls=CameraCommand)(doctor)
app.command()(report)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"edgefire {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that stand before a command."""


def main() -> None:
    # We name what failed ourselves. These libraries' own lines can hold a stream's password.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    console.show_log()
    try:
        app(prog_name="edgefire")
    except ModuleNotFoundError as error:
        if (extra := _EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])) is None:
            raise
        fix = f"In the edgefire folder, run: pip install '.[{extra}]'"
        _fail(InputError(f"This needs {error.name}, which is not installed. {fix}"))
    except OSError as error:
        _fail(EdgefireError(error))
    except EdgefireError as error:
        _fail(error)


def _fail(error: EdgefireError) -> None:
    console.say(f"Error: {error}", style="red")
    sys.exit(error.exit_code)
