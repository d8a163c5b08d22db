"""Labelled datasets, whether in YOLO, Pascal VOC or COCO form."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from edgefire.data import coco, voc, yolo
from edgefire.data.labels import Sample, Split, SplitBuilder
from edgefire.data.layout import UNSPLIT, Layout, split_named
from edgefire.errors import InputError

__all__ = [
    "Sample",
    "Split",
    "is_dataset",
    "is_plain_folder",
    "other_pictures",
    "read_empty_pictures",
    "read_split",
    "read_train_and_val",
]

log = logging.getLogger(__name__)

_HELD_OUT_RUNS = 10  # of neighbouring files, which are often frames of one video


class _Dataset(Protocol):
    splits: list[str]

    def read(self, split: str) -> SplitBuilder: ...


def read_split(data: Path, split: str, names: Sequence[str] | None = None) -> Split:
    """Read `train`, `val`, `test` or `all`. A dataset that has no splits is read whole.

    `data` is a dataset's folder, its data.yaml or a COCO file. `names` are a YOLO dataset's classes
    in order, for one that does not give them.
    """
    dataset = _open(data, names)
    if split != "all":
        return _read(dataset, split, data)
    parts = [_read(dataset, name, data) for name in dataset.splits]
    if len({part.class_names for part in parts}) > 1:
        raise InputError(f"The splits of {data} have different classes. Score them one by one.")
    # A YAML file may name one folder for several splits.
    samples = {sample.path: sample for part in parts for sample in part.samples}
    return Split(parts[0].class_names, list(samples.values()))


def read_train_and_val(data: Path, names: Sequence[str] | None = None) -> tuple[Split, Split]:
    """Where there is no val split, a tenth of the training pictures becomes it: never `test`."""
    dataset = _open(data, names)
    whole = _read(dataset, "train", data)
    if "val" in dataset.splits and len(dataset.splits) > 1:
        return whole, _read(dataset, "val", data)
    count = len(whole.samples)
    if count < 2:
        raise InputError(f"{data} has one picture, but training and validation each need some.")
    run = max(1, count // (10 * _HELD_OUT_RUNS))
    held = {index for index in range(count) if index // run % 10 == 1}
    log.warning(
        "%s has no val split, so one is cut from its training pictures: %d.", data, len(held)
    )
    return (
        Split(whole.class_names, [s for index, s in enumerate(whole.samples) if index not in held]),
        Split(whole.class_names, [whole.samples[index] for index in sorted(held)]),
    )


def read_empty_pictures(folder: Path, class_names: Sequence[str]) -> Split:
    """A plain folder, whose pictures the user says show none of these classes."""
    builder = SplitBuilder(class_names)
    for picture in Layout(folder).pictures:
        builder.add(picture, [])
    return builder.split


def is_plain_folder(data: Path) -> bool:
    """Whether it holds pictures, and nothing that might be labels which we failed to pair."""
    if not data.is_dir() or is_dataset(data):
        return False
    layout = Layout(data)
    beside = {path.stem for path in layout.files(".txt", ".xml", ".json")}
    # Ultralytics' layout keeps the labels of `images/val` in `labels/val`.
    parts = ["labels" if part == "images" else part for part in data.resolve().parts]
    has_labels = "images" in data.resolve().parts and Path(*parts).is_dir()
    return (
        bool(layout.pictures)
        and not has_labels
        and beside.isdisjoint(p.stem for p in layout.pictures)
    )


def other_pictures(data: Path, split: str, names: Sequence[str] | None = None) -> list[Path]:
    """The training pictures that `split` should be apart from, where they can be had."""
    try:
        dataset = _open(data, names)
        if (
            split == "all"
            or split_named(split) == "train"
            or "train" not in dataset.splits
            or len(dataset.splits) < 2
        ):
            return []
        return [sample.path for sample in dataset.read("train").split.samples]
    except InputError:  # people often copy only the split that they score
        return []


def is_dataset(data: Path) -> bool:
    """False for a video, a picture, and a folder of pictures without labels."""
    if not data.is_dir():
        return data.suffix.lower() in (*yolo.YAML_SUFFIXES, ".json")
    return yolo.find_data_file(data) is not None or _format(Layout(data)) is not None


def _format(layout: Layout) -> str | None:
    if any(map(coco.is_coco_file, layout.files(".json"))):
        return "COCO"
    if any(map(voc.is_voc_file, layout.files(".xml"))):
        return "VOC"
    return "YOLO" if layout.pair(layout.files(".txt")) else None


def _open(data: Path, names: Sequence[str] | None) -> _Dataset:
    if not data.exists():
        raise InputError(f"There is no dataset {data}.")
    if data.is_file() and data.suffix.lower() == ".json":
        folder = data.absolute().parent
        layout = Layout(folder.parent if folder.name.lower() == "annotations" else folder)
        kind, files = "COCO", [data.absolute()]
    else:
        yaml_path = yolo.find_data_file(data) if data.is_dir() else data
        if yaml_path and yolo.read_data_file(yaml_path).entries:
            return yolo.ListedDataset(yaml_path, names)
        layout = Layout(data if data.is_dir() else data.parent)
        kind, files = _format(layout) or "", list(filter(coco.is_coco_file, layout.files(".json")))
    if not kind:
        raise InputError(
            f"{layout.root} holds no labelled pictures: no data.yaml with splits, and no YOLO "
            ".txt, Pascal VOC .xml or COCO .json labels."
        )
    if kind == "YOLO":
        return yolo.FolderDataset(layout, names)
    if names:
        raise InputError(f"{data} is a {kind} dataset, which names its classes. Leave out --names.")
    return coco.CocoDataset(layout, files) if files else voc.VocDataset(layout)


def _read(dataset: _Dataset, split: str, data: Path) -> Split:
    wanted = split_named(split) or split
    if wanted not in dataset.splits:
        # A COCO file that is named on its own is the split that is meant.
        if not (dataset.splits == [UNSPLIT] or data.suffix.lower() == ".json"):
            present = ", ".join(filter(None, dataset.splits)) or "none"
            raise InputError(f"{data} has no split '{split}'. Its splits: {present}.")
        log.info("%s has no splits, so all of it is read.", data)
        wanted = dataset.splits[0]
    builder = dataset.read(wanted)
    if not builder.split.samples:
        raise InputError(f"The split '{split}' of {data} holds no pictures.")
    if wanted == "train" and UNSPLIT in dataset.splits:
        log.warning("%s also has labelled pictures in no split, which are left out.", data)
    builder.warn()
    return builder.split
