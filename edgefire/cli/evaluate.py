"""`edgefire eval`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgefire.cli import arguments, console
from edgefire.cli.arguments import number
from edgefire.cli.console import figure
from edgefire.errors import InputError
from edgefire.runtime.defaults import DEFAULT_CONF

if TYPE_CHECKING:
    from edgefire.measure.evaluation import Evaluation
    from edgefire.runtime.detections import Detections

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
    data: Annotated[
        Path,
        Option("--data", metavar="DATA", help="A dataset, or a folder of pictures with no fire."),
    ],
    models: Annotated[
        list[Path] | None,
        Argument(metavar="[MODEL...]", help="By default the bundled one. Several are compared."),
    ] = None,
    as_flown: Annotated[
        bool, Option("--as-flown", help="Score what `run` reports, not the network alone.")
    ] = False,
    second_look: arguments.SecondLook = None,
    second_look_model: arguments.SecondLookModel = None,
    tile: arguments.Tile = None,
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
    """Measure accuracy and false alarms on a labelled dataset, or a folder with no fire in it.

    Example: edgefire eval fire.onnx --data wildfire/data.yaml --split test --out scores
    """
    from edgefire.data import dataset
    from edgefire.detector import Detector
    from edgefire.files import prepare_folder
    from edgefire.measure import accuracy, evaluation
    from edgefire.sight import Sight

    if not as_flown and (second_look, second_look_model, tile) != (None, None, None):
        raise InputError("The second look and tiles are scored only with --as-flown.")
    class_names, size = parse_names(names), arguments.parse_size(imgsz)
    labelled = (
        None if dataset.is_plain_folder(data) else dataset.read_split(data, split, class_names)
    )
    training = dataset.other_pictures(data, split, class_names) if labelled else []
    if labelled is None:
        console.say(f"{data} has no labels, so every picture in it counts as free of fire.")
    with console.reporting(json) as report, ExitStack() as stack:
        subjects = {}
        for name, path in arguments.name_models(models).items():
            detect: Callable[[Any], Detections]
            if as_flown:
                sight = Sight(
                    path,
                    conf=conf,
                    imgsz=size,
                    device=device.value,
                    second_look=second_look,
                    second_look_model=second_look_model,
                    tile=tile,
                )
                network, detect = stack.enter_context(sight).detector, evaluation.as_flown(sight)
            else:
                protocol = accuracy.PROTOCOL_CONF, accuracy.PROTOCOL_IOU
                network = detect = stack.enter_context(
                    Detector(path, *protocol, size, device.value)
                )
            pictures = labelled or dataset.read_empty_pictures(data, network.class_names)
            accuracy.match_classes(network.class_names, pictures.class_names)
            subjects[name] = detect, network.class_names, pictures
        if out:
            prepare_folder(out)
        results = {}
        for place, (name, (detect, known, pictures)) in enumerate(subjects.items(), start=1):
            predictions = accuracy.predict(detect, pictures, console.track)
            results[name] = result = evaluation.evaluate(
                predictions, known, pictures, conf, false_alarms, training if place == 1 else ()
            )
            if len(subjects) == 1:
                _show(report, result)
            if out:
                folder = out if len(subjects) == 1 else out / f"{place}-{Path(name).stem}"
                report.line(f"Drew {', '.join(evaluation.draw(result, folder))} in {folder}.")
        if len(results) > 1:
            _compare(report, results)
        report.data(result if len(results) == 1 else _Comparison(results))


@dataclass(frozen=True)
class _Comparison:
    models: dict[str, Evaluation]


def _compare(report: console.Report, results: dict[str, Evaluation]) -> None:
    rows: dict[str, Callable[[Evaluation], str]] = {
        "mAP50": lambda result: figure(result.map50),
        "mAP50-95": lambda result: figure(result.map50_95),
        "precision": lambda result: figure(result.precision),
        "recall": lambda result: figure(result.recall),
        "pictures found": _found,
        "empty, flagged": lambda result: f"{result.false_alarms} of {result.empty_pictures}",
        "--conf for the budget": lambda result: figure(
            result.suggestion.conf if result.suggestion else None, 2
        ),
    }
    report.table(
        ["", *results], ([name, *map(cell, results.values())] for name, cell in rows.items())
    )


def _found(result: Evaluation) -> str:
    return f"{result.pictures_found} of {result.pictures - result.empty_pictures}"


def _show(report: console.Report, result: Evaluation) -> None:
    alarms = f"false alarms in {result.false_alarms} of {result.empty_pictures} empty pictures."
    if result.empty_pictures == result.pictures:
        report.line(f"At {result.conf:g}: {alarms}")
    else:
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
            f"recall {figure(result.recall)}, F1 {figure(result.f1)}; {alarms}"
        )
        report.line(f"A box lies on a labelled one in {_found(result)} pictures that have any.")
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
