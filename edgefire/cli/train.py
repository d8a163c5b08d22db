"""`edgefire train`."""

from __future__ import annotations

import os
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from edgefire.cli import arguments, console
from edgefire.cli.arguments import number
from edgefire.cli.evaluate import Names, parse_names
from edgefire.training.settings import Machine, Recipe


class TrainingDevice(str, Enum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def train(
    data: arguments.Data,
    start: Annotated[
        Path | None, Option("--from", metavar="CHECKPOINT", help="Fine-tune a .safetensors or .pt.")
    ] = None,
    names: Names = None,
    arch: Annotated[
        str | None,
        Option(metavar="NAME", help="frw (the default), luffd, yolov8n, or parts: frw+relu."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder.")] = Path("runs/train"),
    epochs: Annotated[int, Option(min=1)] = Recipe.epochs,
    batch: Annotated[
        int, Option(min=2, help="Pictures per step, over all processes.")
    ] = Recipe.batch,
    imgsz: Annotated[int, Option(help="The long side that the model runs at.")] = Recipe.imgsz,
    crop: Annotated[int, Option(help="The side of the crops that it first sees.")] = Recipe.crop,
    full_size_share: Annotated[
        float, number("P", "The share of pictures seen at --imgsz among the crops.", 0, 1)
    ] = Recipe.full_size_share,
    finish_share: Annotated[
        float, number("P", "The share of epochs, at the end, wholly at --imgsz.", 0, 1)
    ] = Recipe.finish_share,
    freeze: Annotated[
        int, Option(min=0, max=5, help="With --from: how many of the first stages not to train.")
    ] = Recipe.freeze,
    box_loss: Annotated[str, Option(help="wiou or ciou.")] = Recipe.box_loss,
    optimizer: Annotated[str, Option(help="adamw or muon.")] = Recipe.optimizer,
    learning_rate: Annotated[float, number("N", "At its peak.")] = Recipe.learning_rate,
    weight_decay: Annotated[float, number("N", "Of the kernels.")] = Recipe.weight_decay,
    mosaic: Annotated[float, number("P", "A probability.", 0, 1)] = Recipe.mosaic,
    mixup: Annotated[float, number("P", "A probability.", 0, 1)] = Recipe.mixup,
    copy_paste: Annotated[float, number("P", "A probability.", 0, 1)] = Recipe.copy_paste,
    decoys: Annotated[float, number("P", "The chance of painted red roofs.", 0, 1)] = Recipe.decoys,
    distant: Annotated[
        float, number("P", "The chance of small fires, set into an empty picture.", 0, 1)
    ] = Recipe.distant,
    empty_weight: Annotated[
        float, number("N", "How much more a false alarm costs in an empty picture.")
    ] = Recipe.empty_weight,
    rendered: Annotated[int, Option(min=0, help="Synthetic pictures to add.")] = Recipe.rendered,
    seed: Annotated[int, Option(min=0)] = Recipe.seed,
    device: Annotated[TrainingDevice, Option(help="Where to train.")] = TrainingDevice.auto,
    threads: Annotated[int | None, Option(min=1, help="CPU threads for PyTorch.")] = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that prepare pictures.")] = None,
) -> None:
    """Train a detector. Repeat the same command to resume after an interruption.

    Example: edgefire train --data wildfire/data.yaml --out runs/train
    """
    from edgefire.training import run

    recipe = Recipe(
        arch=arch,
        epochs=epochs,
        batch=batch,
        imgsz=imgsz,
        crop=crop,
        full_size_share=full_size_share,
        finish_share=finish_share,
        freeze=freeze,
        box_loss=box_loss,
        optimizer=optimizer,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        mosaic=mosaic,
        mixup=mixup,
        copy_paste=copy_paste,
        decoys=decoys,
        distant=distant,
        empty_weight=empty_weight,
        rendered=rendered,
        seed=seed,
    )
    machine = Machine(device.value, threads, workers)
    run.train(data, out, recipe, machine, console.track, start, parse_names(names))
    if os.environ.get("RANK", "0") == "0":
        console.say(f"Done. Next: edgefire export {out / run.BEST}")
