"""`edgefire build`."""

from __future__ import annotations

import shlex
import signal
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefire.backends import cuda
from edgefire.cli import arguments, console
from edgefire.cli.config import Config
from edgefire.deploy import DEFAULT_WORKSPACE_MIB
from edgefire.errors import EdgefireError, InputError
from edgefire.text import read_yaml

if TYPE_CHECKING:
    from edgefire.deploy.build import Built
    from edgefire.deploy.plan import Progress

_MAX_WORKSPACE_MIB = 1 << 20


def build(
    model: arguments.Model = None,
    fp16: Annotated[
        bool, typer.Option("--fp16", help="Build an FP32 model in half precision.")
    ] = False,
    imgsz: arguments.Size = None,
    camera: Annotated[
        str | None,
        typer.Option(metavar="[SPEC]", help="Shape the engine to this camera, not to 16:9."),
    ] = None,
    workspace: Annotated[
        int,
        typer.Option(
            metavar="MIB", min=1, max=_MAX_WORKSPACE_MIB, help="Scratch memory for one layer."
        ),
    ] = DEFAULT_WORKSPACE_MIB,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Leave the check to the engine's first load.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Also write the engine here."),
    ] = None,
    json: arguments.Json = None,
    config: Config = None,
) -> None:
    """Build a TensorRT engine for this GPU, check it, and keep it where `run` finds it.

    Example: edgefire build --fp16 --camera csi:0
    """
    with console.reporting(json) as report:
        built = _build(model, output, imgsz, camera, workspace, fp16, verify=not no_verify)
        report.line(_summary(built))
        report.data(built)
        if model is None and output is None:
            from edgefire.runtime.model import BUNDLED_SECOND_LOOK

            built = _build(BUNDLED_SECOND_LOOK, None, None, None, workspace, fp16, not no_verify)
            report.line(_summary(built))


def build_after_export(onnx_paths: Sequence[Path], config: Path | None) -> None:
    """Build the engines into the cache if this machine can, and otherwise say how to."""
    try:
        cuda.require_driver()
        from edgefire.backends.cuda.driver import Gpu
        from edgefire.backends.tensorrt.library import find_tensorrt

        find_tensorrt()
        Gpu().close()
    except cuda.NoGpu as reason:
        console.say(f"No engine was built. {reason}")
        for path in onnx_paths:
            words = ["edgefire", "build", str(path), *(["--config", str(config)] if config else [])]
            console.say(f"For a TensorRT engine, run on the target: {shlex.join(words)}")
        return
    recipe = read_yaml(config) if config else {}
    workspace = str(recipe.get("workspace") or DEFAULT_WORKSPACE_MIB)
    if not workspace.isdecimal() or not 1 <= int(workspace) <= _MAX_WORKSPACE_MIB:
        raise InputError(f"{config} sets workspace to '{workspace}', which is no number of MiB.")
    camera = recipe.get("camera") or None
    for path in onnx_paths:
        console.say(_summary(_build(path, None, None, camera, int(workspace))))


def _build(
    model: Path | None,
    output: Path | None,
    imgsz: str | None,
    camera: str | None,
    workspace_mib: int,
    fp16: bool = False,
    verify: bool = True,
) -> Built:
    from edgefire.backends.cuda.pipeline import USUAL_FRAME_HW
    from edgefire.deploy.build import build_engine

    size = arguments.parse_size(imgsz)
    if camera is not None and isinstance(size, tuple):
        raise InputError("--imgsz HxW and --camera both set the engine's shape. Give one of them.")
    frame_hw = USUAL_FRAME_HW if camera is None else _frame_size(camera)
    with _progress() as progress:
        return build_engine(
            model,
            output,
            imgsz=size,
            frame_hw=frame_hw,
            fp16=fp16,
            workspace_mib=workspace_mib,
            verify=verify,
            progress=progress,
        )


def _frame_size(spec: str) -> tuple[int, int]:
    from edgefire.flight.sources.devices import Camera, camera_label

    with closing(Camera(spec)) as camera:
        frame = camera.read()
    if frame is None:
        raise EdgefireError(f"{camera_label(spec)} gave no frame. Check it, or pass --imgsz HxW.")
    return frame.height, frame.width


def _summary(built: Built) -> str:
    manifest = built.manifest
    height, width = manifest.input_hw
    what = f"{manifest.description.precision.upper()}, {height}x{width}, for {manifest.gpu}"
    if manifest.largest_gap is None:
        return f"Built {built.path} ({what}). It is unverified until it is first loaded."
    return f"Built {built.path} ({what}). It matches its source to {manifest.largest_gap:.1e}."


@contextmanager
def _progress() -> Iterator[Progress]:
    """A bar for each running phase. TensorRT swallows exceptions, so Ctrl-C asks it to stop."""
    from rich import progress

    terminal = console.messages.is_terminal
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    bars = progress.Progress(
        *columns, console=console.messages, transient=True, disable=not terminal
    )
    tasks: dict[str, progress.TaskID] = {}
    started = interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True

    def show(phase: str, done: int, total: int) -> bool:
        nonlocal started
        if not started:
            started = True
            console.say("Building the engine. On a Jetson this can take many minutes.")
        if phase not in tasks:
            tasks[phase] = bars.add_task(console.printable(phase), total=total)
        bars.update(tasks[phase], completed=done)
        if done >= total:
            bars.remove_task(tasks.pop(phase))
        return not interrupted

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with bars:
            yield show
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupted:
            raise KeyboardInterrupt
