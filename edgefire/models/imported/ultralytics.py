"""Recognizing YOLOv8 and FRW in a checkpoint's list of layers."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch

from edgefire.errors import InputError
from edgefire.files import check_size
from edgefire.models.architecture import Architecture
from edgefire.models.imported import units
from edgefire.models.imported.archive import MAX_ARCHIVE_BYTES, Archive, Layer, Record, Unmappable
from edgefire.models.imported.halves import settle_halves
from edgefire.models.network import Network
from edgefire.models.size import count_parameters
from edgefire.runtime.description import DFL_BINS, STRIDES

_TASKS = {
    "Segment": "segmentation",
    "Pose": "pose",
    "OBB": "oriented boxes",
    "Classify": "classification",
}

# Each of their layers as our module's name, or as the layers that a Concat joins.
_BACKBONE = [
    "backbone.stem",
    *(f"backbone.levels.{level}.{part}" for level in range(4) for part in range(2)),
    "backbone.pyramid",
]
_NECKS: dict[str, list[str | list[int]]] = {
    "pan": [
        *("neck.upsample", [10, 6], "neck.top_down_16"),
        *("neck.upsample", [13, 4], "neck.top_down_8"),
        *("neck.shrink_8", [16, 12], "neck.bottom_up_16"),
        *("neck.shrink_16", [19, 9], "neck.bottom_up_32"),
    ],
    "repfpn": [
        *("neck.reduce_32", "neck.grow_32", [11, 6], "neck.top_down_16"),
        *("neck.reduce_16", "neck.grow_16", [15, 4], "neck.top_down_8"),
        *("neck.shrink_8", [18, 14], "neck.bottom_up_16"),
        *("neck.shrink_16", [21, 10], "neck.bottom_up_32"),
    ],
}
_HEAD_SOURCES = {"pan": [15, 18, 21], "repfpn": [17, 20, 23]}


class Imported(NamedTuple):
    network: Network
    class_names: tuple[str, ...]
    long_side: int


def read_ultralytics(path: Path) -> Imported:
    check_size(path, MAX_ARCHIVE_BYTES)
    try:
        with zipfile.ZipFile(path) as stored, torch.random.fork_rng([]):
            return _read(Archive(path, stored), path)
    except InputError:
        raise
    except Unmappable as reason:
        raise InputError(
            f"Cannot import {path}: {reason}. edgefire imports YOLOv8 and FRW. Export it to ONNX "
            "where it was trained (yolo export format=onnx), and use that file."
        ) from reason
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # a damaged pickle can fail in any way
        raise InputError(
            f"{path} is cut short, damaged, or not an Ultralytics checkpoint ({error!r:.80})."
        ) from error


def _read(archive: Archive, path: Path) -> Imported:
    saved = archive.contents if isinstance(archive.contents, dict) else {"model": archive.contents}
    # Until a run ends, the weights that Ultralytics predicts with are under "ema".
    record = saved.get("ema") or saved.get("model")
    if (
        not isinstance(record, Record)
        or "model" not in (model := Layer(archive, record, "")).children
    ):
        raise InputError(
            f"{path} holds no Ultralytics network. Bare weights do not say how the layers are "
            "joined: use the best.pt that training wrote, or export the model to ONNX."
        )
    layers = list(model.children["model"].children.values())
    for head, task in _TASKS.items():
        if head in layers[-1].kind:
            raise InputError(f"{path} is a model for {task}, but edgefire runs detection models.")

    names = msgspec.convert(model.setting("names"), list[str | int] | dict[int, str | int])
    class_names = tuple(str(names[index]) for index in range(len(names)))
    architecture = _recognize(layers)
    with torch.device("meta"):
        if count_parameters(Network(architecture, len(names))) * 4 > MAX_ARCHIVE_BYTES:
            raise InputError(f"The network in {path} is over the limit of 2 GiB.")
    network = Network(architecture, len(names)).eval()
    with torch.no_grad():
        _copy(network, layers)
    if architecture.stage == "fasternext" and not settle_halves(network.backbone):
        raise layers[2].refusal(
            "splits its channels in halves, and its batch-norm statistics do not show in "
            "which order"
        )

    # Ultralytics predicts at the training size, rounded up to the coarsest stride.
    settings = saved.get("train_args")
    size = settings.get("imgsz", 640) if isinstance(settings, dict) else 640
    long_side = max(size) if isinstance(size, Sequence) else size
    return Imported(network, class_names, math.ceil(long_side / STRIDES[-1]) * STRIDES[-1])


def _recognize(layers: list[Layer]) -> Architecture:
    """The only architecture that the layers could be. Copying then checks each of them."""
    if len(layers) <= len(_BACKBONE):
        raise layers[0].refusal("begins a network that is too short to be YOLOv8")
    stem = units.only_unit(layers[0])
    faster, widths, depths = layers[2].kind != "C2f", [stem.width], []
    for shrink, stage in zip(layers[1:9:2], layers[2:9:2], strict=True):
        widths.append(units.only_unit(shrink).width)
        depths.append(len(units.faster_parts(stage)[2]) if faster else _c2f_depth(stage))
    architecture = Architecture(
        "fasternext" if faster else "c2f",
        activation=units.activation_of(stem.act, layers[0]),
        widths=tuple(widths),
        depths=tuple(depths),
        linear_expand=faster
        and not units.partial_units(units.faster_parts(layers[2])[2][0])[2].act,
    )
    head = layers[-1].parts("Detect", "cv2", "cv3", "dfl")
    architecture = replace(architecture, class_width=units.units(head[1])[0].width)
    if layers[10].kind == "Upsample":
        return replace(architecture, neck_depth=_c2f_depth(layers[12]))
    units.only_unit(layers[10])
    first, *rest = units.rep_units(layers[13])
    return replace(
        architecture,
        neck="repfpn",
        neck_depth=max(1, (1 + len(rest)) // 4),
        rep_activation=units.activation_of(units.rep_activation(first), first),
    )


def _c2f_depth(stage: Layer) -> int:
    return len(stage.parts("C2f", "cv1", "cv2", "m")[2].children)


def _copy(network: Network, layers: list[Layer]) -> None:
    neck = network.architecture.neck
    plan = [*_BACKBONE, *_NECKS[neck]]
    for index, (step, layer) in enumerate(zip(plan, layers, strict=False)):
        if isinstance(step, str):
            units.copy_layer(network.get_submodule(step), layer)
        else:
            layer.parts("Concat")
            layer.expect(d=1)
        _check_sources(layer, index, [index - 1] if isinstance(step, str) else step)

    head = layers[len(plan)]
    boxes, classes, expectation = head.parts("Detect", "cv2", "cv3", "dfl")
    _check_sources(head, len(plan), _HEAD_SOURCES[neck])
    head.expect(reg_max=DFL_BINS)
    units.copy_layer(network.head.boxes, boxes)
    units.copy_layer(network.head.classes, classes)
    bins = units.only_unit(expectation).conv.tensor("weight")
    if bins is None or bins.flatten().tolist() != list(range(DFL_BINS)):
        raise expectation.refusal(f"does not weigh its bins 0 to {DFL_BINS - 1}")


def _check_sources(layer: Layer, index: int, wanted: list[int]) -> None:
    stated = layer.setting("f")
    found = [
        source + index * (source < 0)
        for source in ([stated] if isinstance(stated, int) else stated)
    ]
    if found != wanted:
        raise layer.refusal(f"reads the layers {found}, not {wanted}")
