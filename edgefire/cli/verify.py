"""`edgefire verify`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefire.cli import arguments, console
from edgefire.cli.console import figure
from edgefire.runtime.defaults import DEFAULT_CONF

if TYPE_CHECKING:
    from edgefire.measure.verify import Verdict


def verify(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="By default, what MODEL was made from.")
    ] = None,
    data: arguments.Footage = None,
    split: arguments.SplitName = "val",
    conf: Annotated[
        float, arguments.number("SCORE", "The threshold that you fly with.", 0.002, 1)
    ] = DEFAULT_CONF,
    imgsz: arguments.Size = None,
    device: arguments.Device = arguments.DeviceName.auto,
    json: arguments.Json = None,
) -> None:
    """Check that a model or engine still detects what its reference does. Exits 1 if not.

    Example: edgefire verify fire-int8.onnx --data wildfire/data.yaml
    """
    from edgefire.measure.deployed import verify_file

    size = arguments.parse_size(imgsz)
    with console.reporting(json) as report:
        verdict = verify_file(model, against, data, split, conf, size, device.value, console.track)
        show_verdict(report, verdict)
        report.line("PASS" if verdict.passed else f"FAIL. {' '.join(verdict.failures)}")
        report.data(verdict)
    if not verdict.passed:
        raise typer.Exit(1)


def show_verdict(report: console.Report, verdict: Verdict) -> None:
    if (boxes := verdict.boxes) is None:
        return
    limit = verdict.tolerance
    report.line(
        f"On {verdict.frames} frames of {verdict.data}, with boxes above {verdict.conf:.2g}:"
    )
    lost, share = boxes.reference_boxes - boxes.reproduced, f"{limit.lost_share:.0%}"
    report.table(
        ["", "measured", "limit"],
        [
            ["raw output gap", figure(verdict.raw_gap, 5), f"{limit.raw_gap:g}"],
            ["boxes lost", f"{lost} of {boxes.reference_boxes}", share],
            ["boxes invented", f"{boxes.invented} of {boxes.candidate_boxes}", share],
            ["score drift", figure(boxes.score_drift, 4), f"{limit.score_drift:g}"],
            ["mean IoU", figure(boxes.mean_iou), ""],
        ],
    )
    if not boxes.reference_boxes:
        report.line(
            "The reference finds nothing here: only raw outputs were compared. Pass --data."
        )
    after, before = verdict.accuracy, verdict.reference_accuracy
    if after is None or before is None:
        return

    def change(old: float | None, new: float | None) -> str:
        return "-" if old is None or new is None else f"{old:.3f} -> {new:.3f}"

    groups = [*after.classes.items(), *after.sizes.items()]
    olds = [*before.classes.values(), *before.sizes.values()]
    rows = [
        [
            name,
            f"{old.found} -> {new.found} of {new.objects}",
            change(old.ap50, new.ap50),
            change(old.ap50_95, new.ap50_95),
        ]
        for (name, new), old in zip(groups, olds, strict=True)
    ]
    whole = ["all", "", change(before.map50, after.map50), change(before.map50_95, after.map50_95)]
    report.table(["", "found", "AP50", "AP50-95"], [*rows, whole])
