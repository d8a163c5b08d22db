"""`edgefire train-second-look`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from edgefire.cli import arguments, console
from edgefire.cli.arguments import number
from edgefire.cli.evaluate import Names, parse_names
from edgefire.cli.train import TrainingDevice
from edgefire.training.settings import JudgeRecipe, Machine


def train_second_look(
    data: arguments.Data,
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="ONNX",
            help="The network that it stands behind, by default the bundled one. "
            "Others, named before it, only lend their false boxes.",
        ),
    ] = None,
    start: Annotated[
        Path | None,
        Option("--from", metavar="CHECKPOINT", help="A second look to go on from, not ImageNet."),
    ] = None,
    names: Names = None,
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder.")] = Path(
        "runs/second-look"
    ),
    teacher: Annotated[
        str, Option(metavar="NAME", help="A SigLIP model on the Hugging Face hub, or its folder.")
    ] = JudgeRecipe.teacher,
    taught: Annotated[
        int, Option(min=1, help="The most crops that the teacher is asked about.")
    ] = JudgeRecipe.taught,
    epochs: Annotated[int, Option(min=1)] = JudgeRecipe.epochs,
    crops: Annotated[int, Option(min=1, help="Crops in an epoch.")] = JudgeRecipe.crops,
    learning_rate: Annotated[float, number("N", "At its peak.")] = JudgeRecipe.learning_rate,
    false_alarms: Annotated[
        float, number("SHARE", "Of the empty val pictures, those that it may flag.", 0, 1)
    ] = 0.005,
    seed: Annotated[int, Option(min=0)] = JudgeRecipe.seed,
    device: Annotated[TrainingDevice, Option(help="Where to train.")] = TrainingDevice.auto,
    threads: Annotated[int | None, Option(min=1, help="CPU threads for PyTorch.")] = None,
) -> None:
    """Distil a second look from a large model. Repeat the same command to resume.

    Example: edgefire train-second-look --data my-forest --model fire.onnx
    """
    from edgefire.training.judging.run import train_judge
    from edgefire.training.run import BEST

    recipe = JudgeRecipe(teacher, taught, epochs, crops, learning_rate, seed)
    machine = Machine(device.value, threads)
    networks: list[Path | None] = [*model] if model else [None]
    train_judge(
        data, networks, out, recipe, false_alarms, machine, console.track, start, parse_names(names)
    )
    console.say(f"Done. Next: edgefire export {out / BEST}")
