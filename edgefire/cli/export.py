"""`edgefire export`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgefire.calibration.settings import MIN_FRAMES, Int8Settings, Method
from edgefire.cli import arguments, console
from edgefire.cli.build import build_after_export
from edgefire.cli.config import Config
from edgefire.cli.verify import show_verdict
from edgefire.errors import InputError

if TYPE_CHECKING:
    from edgefire.export.portable import Exported


def export(
    model: arguments.Model = None,
    fp16: Annotated[bool, Option("--fp16", help="Half precision, for GPUs.")] = False,
    int8: Annotated[bool, Option("--int8", help="8 bits, calibrated on --data.")] = False,
    data: arguments.Footage = None,
    method: Annotated[Method, Option(help="How INT8 ranges are set.")] = Int8Settings.method,
    frames: Annotated[
        int, Option(min=MIN_FRAMES, help="How many frames INT8 is calibrated on.")
    ] = Int8Settings.frames,
    max_loss: Annotated[
        float, arguments.number("POINTS", "The mAP50-95 that INT8 may lose.", 0, 100)
    ] = Int8Settings.max_loss_points,
    imgsz: Annotated[
        str | None, Option(metavar="N|HxW", help="Fix the input's size; N is a square.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="The ONNX file to write.")
    ] = None,
    json: arguments.Json = None,
    config: Config = None,
) -> None:
    """Turn a checkpoint or an ONNX file into a portable ONNX file, checked against its source.

    With no MODEL and no -o, it exports the bundled network and its second look.

    Example: edgefire export runs/train/best.safetensors --fp16 -o fire.onnx
    """
    if int8 != (data is not None):
        raise InputError("--int8 and --data go together: INT8 is calibrated on your footage.")

    from edgefire.export import portable
    from edgefire.runtime.model import BUNDLED_SECOND_LOOK

    settings = Int8Settings(data, method, frames, max_loss) if data else None
    size = arguments.parse_size(imgsz)
    with console.reporting(json) as report:
        results = [
            portable.export(
                model, output, fp16=fp16, int8=settings, imgsz=size, track=console.track
            )
        ]
        _show(report, results[0])
        if model is None and output is None:
            results.append(
                portable.export(BUNDLED_SECOND_LOOK, fp16=fp16, int8=settings, track=console.track)
            )
            _show(report, results[1])
        report.data(results[0])
    if fp16 or int8:
        build_after_export([result.path for result in results], config)


def _show(report: console.Report, result: Exported) -> None:
    if record := result.calibration:
        shown = ", ".join(f"{count} with {kind}" for kind, count in record.coverage.items())
        report.line(f"Calibrated on {record.frames} frames: {shown}.")
        report.line(f"{record.int8_layers} convolutions are INT8. These stay in FP16:")
        for layer in record.float_layers:
            report.line(f"  {layer.name}: {layer.reason}")
        show_verdict(report, result.verdict)
    report.line(f"Wrote {result.path}, which agrees with its source on {result.verdict.data}.")
