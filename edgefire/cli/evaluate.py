"""`edgefire eval`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgefire.cli import arguments, console
from edgefire.cli.arguments import number
from edgefire.cli.console import figure
from edgefire.errors import InputError
from edgefire.runtime.defaults import DEFAULT_CONF

if TYPE_CHECKING:
    from edgefire.measure.evaluation import Evaluation

Names = Annotated[
    str | None,
    Option(metavar="A,B", help="A YOLO dataset's classes in order, if it does not name them."),
]


def parse_names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    if not all(names := [name.strip() for name in text.split(",")]):
        raise InputError(f"--names is '{text}', but it must look like smoke,fire.")
    return names


def evaluate(
    data: arguments.Data,
    model: arguments.Model = None,
    split: arguments.SplitName = "val",
    names: Names = None,
    conf: Annotated[
        float, number("SCORE", "The threshold for all but the APs.", 0.001, 1)
    ] = DEFAULT_CONF,
    false_alarms: Annotated[
        float,
        number("SHARE", "Suggest a threshold that flags this share of empty pictures.", 0, 1),
    ] = 0.01,
    imgsz: arguments.Size = None,
    device: arguments.Device = arguments.DeviceName.auto,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Draw precision-recall curves and the worst mistakes here."),
    ] = None,
    json: arguments.Json = None,
) -> None:
    """Measure accuracy and false alarms on a labelled dataset.

    Example: edgefire eval fire.onnx --data wildfire/data.yaml --split test --out scores
    """
    from edgefire.data.dataset import other_pictures, read_split
    from edgefire.detector import Detector
    from edgefire.files import prepare_folder
    from edgefire.measure import accuracy, evaluation

    class_names, size = parse_names(names), arguments.parse_size(imgsz)
    labelled = read_split(data, split, class_names)
    protocol = accuracy.PROTOCOL_CONF, accuracy.PROTOCOL_IOU
    with (
        console.reporting(json) as report,
        Detector(model, *protocol, size, device.value) as detect,
    ):
        accuracy.match_classes(detect.class_names, labelled.class_names)
        if out:
            prepare_folder(out)
        predictions = accuracy.predict(detect, labelled, console.track)
        training = other_pictures(data, split, class_names)
        result = evaluation.evaluate(
            predictions, detect.class_names, labelled, conf, false_alarms, training
        )
        _show(report, result)
        if out:
            report.line(f"Drew {', '.join(evaluation.draw(result, out))} in {out}.")
        report.data(result)


def _show(report: console.Report, result: Evaluation) -> None:
    report.table(
        ["", "objects", "found", "AP50", "AP50-95"],
        (
            [name, str(row.objects), str(row.found), figure(row.ap50), figure(row.ap50_95)]
            for name, row in (*result.classes.items(), *result.sizes.items())
        ),
    )
    report.line(
        f"{result.pictures} pictures: "
        f"mAP50 {figure(result.map50)}, mAP50-95 {figure(result.map50_95)}."
    )
    report.line(
        f"At {result.conf:g}: precision {figure(result.precision)}, "
        f"recall {figure(result.recall)}, F1 {figure(result.f1)}; false alarms in "
        f"{result.false_alarms} of {result.empty_pictures} empty pictures."
    )
    if not (advice := result.suggestion):
        report.line(
            "No threshold meets the false-alarm budget."
            if result.empty_pictures
            else "To get a threshold for a false-alarm budget, add pictures with no objects."
        )
        return
    report.line(
        f"To flag at most {advice.budget * 100:g}% of these empty pictures, use --conf "
        f"{advice.conf:g} or more: precision {figure(advice.precision)}, "
        f"recall {figure(advice.recall)}."
    )
    if not advice.enough_pictures:
        report.line(
            f"{result.empty_pictures} empty pictures are too few to promise that rate in flight."
        )
