"""`edgefire explain`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgefire.cli import arguments, console
from edgefire.errors import InputError
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU
from edgefire.text import name_key


def explain(
    picture: Annotated[Path, Argument(metavar="PICTURE")],
    model: Annotated[
        Path | None,
        Option(metavar="CHECKPOINT", help="A .safetensors or .pt. By default the bundled model."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The class to explain. By default all.")
    ] = None,
    conf: arguments.Conf = DEFAULT_CONF,
    imgsz: arguments.Size = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="By default NAME-heat.jpg, in this folder."),
    ] = None,
) -> None:
    """Draw a Grad-CAM heat map of what the network reacts to in a picture.

    Example: edgefire explain ridge.jpg --label smoke -o heat.jpg
    """
    from edgefire.data.pictures import read_picture
    from edgefire.flight.drawing import draw
    from edgefire.measure.plots import write_picture
    from edgefire.models import gradcam
    from edgefire.models.checkpoint import load_checkpoint
    from edgefire.runtime.frame import as_frame
    from edgefire.runtime.model import BUNDLED_CHECKPOINT
    from edgefire.runtime.options import Options

    pixels, output = read_picture(picture), output or Path(f"{picture.stem}-heat.jpg")
    if output.exists() and output.samefile(picture):
        raise InputError(f"{output} is the picture itself. Name another file to write.")
    checkpoint = load_checkpoint(model or BUNDLED_CHECKPOINT)
    names = checkpoint.class_names
    class_ids = [i for i, name in enumerate(names) if name_key(label or name) == name_key(name)]
    if not class_ids:
        raise InputError(f"The model has no class '{label}'. It finds {', '.join(names)}.")
    size = arguments.parse_size(imgsz)
    options = Options(conf, DEFAULT_IOU, checkpoint.long_side if size is None else size)
    result = gradcam.explain(checkpoint, pixels, class_ids, options)
    write_picture(draw(as_frame(gradcam.overlay(pixels, result.heat)), result.found, names), output)
    console.say(
        f"Wrote {output}. Detections: {len(result.found)}; best score {result.best_score:.2f}."
    )
