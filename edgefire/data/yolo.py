"""YOLO datasets: one text file per picture, with numbered boxes in shares of the picture."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

import msgspec

from edgefire.data.labels import MAX_OVERSHOOT, Box, SplitBuilder, read_lines
from edgefire.data.layout import Layout, split_named
from edgefire.data.pictures import find_files, warn_of_left_out
from edgefire.errors import InputError
from edgefire.text import name_key, read_yaml

YAML_SUFFIXES = (".yaml", ".yml")
_NAMES = ("classes.txt", "labels.txt")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataFile:
    """A `data.yaml`."""

    names: list[str] | dict[int, str] | None = None
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    test: str | list[str] = ""

    @property
    def entries(self) -> dict[str, list[str]]:
        stated = {"train": self.train, "val": self.val, "test": self.test}
        return {
            split: [entry] if isinstance(entry, str) else entry
            for split, entry in stated.items()
            if entry
        }


def read_data_file(path: Path) -> DataFile:
    fields = {
        "val" if key in ("valid", "validation") else key: value
        for key, value in read_yaml(path).items()
    }
    try:
        return msgspec.convert(fields, DataFile, strict=False, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a dataset's YAML file: {error}.") from error


def find_data_file(folder: Path) -> Path | None:
    """The folder's data.yaml, or else its one YAML file that describes a dataset."""
    paths = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in YAML_SUFFIXES]
    found = [path for path in paths if path.stem.lower() == "data"] or [
        path for path in paths if read_yaml(path).keys() & {"names", "train", "val"}
    ]
    if len(found) > 1:
        raise InputError(f"{folder} holds {len(found)} YAML files. Name the dataset's data.yaml.")
    return found[0] if found else None


class ListedDataset:
    """One whose YAML file lists its splits."""

    def __init__(self, yaml_path: Path, given_names: Sequence[str] | None) -> None:
        contents = read_data_file(yaml_path)
        self._path, self._entries = yaml_path, contents.entries
        self._roots = [yaml_path.parent / contents.path.replace("\\", "/"), yaml_path.parent]
        self._names = _choose_names([yaml_path], given_names, yaml_path)
        self.splits = list(self._entries)

    def read(self, split: str) -> SplitBuilder:
        stated = [entry for entries in self._entries.values() for entry in entries]
        paths = _Paths(stated, self._roots, self._path)
        pictures = [
            picture
            for entry in self._entries[split]
            for picture in _list_pictures(paths.find(entry), self._roots)
        ]
        folders = {folder: _label_files(folder) for folder in {item.parent for item in pictures}}
        pairs = [(item, folders[item.parent].get(item.stem)) for item in pictures]
        builder = _build(pairs, self._names)
        if all(paths.find(entry).is_dir() for entry in self._entries[split]):
            apart = {p for at, files in folders.items() for p in files.values() if p.parent != at}
            unused = apart - {labels for _, labels in pairs}
            builder.counts["orphaned"] = sum(path.name.lower() not in _NAMES for path in unused)
        return builder


class FolderDataset:
    """One whose folders, or lists such as train.txt, make its splits."""

    def __init__(self, layout: Layout, given_names: Sequence[str] | None) -> None:
        root = layout.root
        self._root, self._labels = root, layout.pair(layout.files(".txt"))
        sources = layout.files(".names", ".labels") + [
            path for path in layout.files(".txt") if path.name.lower() in _NAMES
        ]
        # One split's folder can be named alone, with the dataset's YAML file above it.
        places = [root, root.resolve().parent] if split_named(root.resolve().name) else [root]
        if yaml_path := next(filter(None, map(find_data_file, places)), None):
            sources = [yaml_path]
        self._names = _choose_names(sources, given_names, root)
        self._lists = {
            split_named(path.stem): path
            for path in layout.files(".txt")
            if path.parent == root and path.stem.lower() in ("train", "val", "valid", "test")
        }
        self._split_of = {picture: layout.split_of(picture) for picture in self._labels}
        self.splits = list(self._lists or dict.fromkeys(self._split_of.values()))

    def read(self, split: str) -> SplitBuilder:
        if self._lists:
            pictures = _list_pictures(self._lists[split], [self._root])
            lines = (line for path in self._lists.values() for line in read_lines(path))
            listed = {_parts(line)[-1] for line in lines if _parts(line)}
            unlisted = [picture for picture in self._labels if picture.name not in listed]
            warn_of_left_out(unlisted, "are pictures in no split's list")
        else:
            pictures = [picture for picture, found in self._split_of.items() if found == split]
        return _build([(picture, self._labels.get(picture)) for picture in pictures], self._names)


def _choose_names(sources: list[Path], given: Sequence[str] | None, data: Path) -> list[str]:
    """Given names may replace stated ones, such as 0 and 1, but never put them in another order."""
    stated = {tuple(names): path for path in sources if (names := _stated_names(path))}
    if len(stated) > 1:
        raise InputError(f"{' and '.join(map(str, stated.values()))} name different classes.")
    names = list(next(iter(stated), ()))
    if not (names or given):
        raise InputError(
            f"{data} names no classes, and their order differs between datasets. Give it in a "
            "data.yaml, as in 'names: [smoke, fire]', or to train and eval as --names smoke,fire."
        )
    if names and given:
        old, new = (list(map(name_key, side)) for side in (names, given))
        if len(old) != len(new) or any(b != a and b in old for a, b in zip(old, new, strict=True)):
            raise InputError(
                f"{stated[tuple(names)]} says that the classes are {', '.join(names)}, which "
                "--names contradicts. Correct one of them."
            )
    return list(given or names)


def _stated_names(path: Path) -> list[str]:
    if path.suffix.lower() not in YAML_SUFFIXES:
        names = "\n".join(read_lines(path)).rstrip().splitlines()
    elif isinstance(stated := read_data_file(path).names or [], dict):
        if sorted(stated) != list(range(len(stated))):
            raise InputError(f"The classes in {path} must be numbered from 0, without gaps.")
        names = [stated[index] for index in range(len(stated))]
    else:
        names = stated
    if not all(names := [name.strip() for name in names]):
        raise InputError(
            f"{path} gives class {names.index('')} no name. Name it, or remove the line."
        )
    return names


def _parts(entry: str) -> tuple[str, ...]:
    return PurePosixPath(entry.strip().replace("\\", "/")).parts


class _Paths:
    """Finds paths that were written on another machine, by dropping their leading folders.

    Roboflow writes `../valid/images` and `project/valid/images` for `valid/images`. Only folders
    that all of a file's paths begin with can go, or `night/images/val` would become `images/val`.
    The last two parts always stay: `images` alone could be the folder that holds every split.
    """

    def __init__(self, entries: Sequence[str], roots: list[Path], named_in: Path) -> None:
        self._roots, self._named_in = roots, named_in
        stated = set(map(_parts, entries))
        shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*stated, strict=False))
        self._shared = len(list(shared))
        self._alone = len(stated) == 1 and named_in.suffix.lower() in YAML_SUFFIXES
        self._own_names = {root.resolve().name for root in roots}
        self._warned = False

    def find(self, entry: str) -> Path:
        parts, tried = _parts(entry), []
        for start in range(max(len(parts), 1)):
            dropped = parts[:start]
            plain = set(dropped) <= {".."} or dropped[-1] in self._own_names
            if not (set(dropped) <= {".."} or len(parts) - start >= 2):
                break
            if not (plain or self._may_drop(dropped)):
                continue
            for path in (root.joinpath(*parts[start:]) for root in self._roots):
                tried.append(str(path))
                if not path.exists():
                    continue
                if not (plain or self._warned):
                    self._warned = True
                    log.warning("%s names '%s', which is read as %s.", self._named_in, entry, path)
                return path
        places = ", ".join(dict.fromkeys(tried))
        raise InputError(f"{self._named_in} names '{entry}', which is none of: {places}")

    def _may_drop(self, folders: tuple[str, ...]) -> bool:
        if len(folders) > self._shared:
            return False
        if folders[0] == "/" or folders[0].endswith(":"):
            return True
        return not (self._alone or any(root.joinpath(*folders).exists() for root in self._roots))


def _list_pictures(path: Path, roots: list[Path]) -> list[Path]:
    if path.is_dir():
        return find_files(path)
    lines = [line for line in read_lines(path) if line.strip()]
    return list(map(_Paths(lines, [path.parent, *roots], path).find, lines))


def _label_files(folder: Path) -> dict[str, Path]:
    """The label files for a folder of pictures, by stem: in the `labels` twin, or beside them."""
    places = [folder]
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images":
            twins = parent.parent.glob("[lL][aA][bB][eE][lL][sS]")
            places += [twin / folder.relative_to(parent) for twin in twins]
            break
    return {path.stem: path for place in places for path in place.glob("*.[tT][xX][tT]")}


def _build(pairs: list[tuple[Path, Path | None]], names: list[str]) -> SplitBuilder:
    if pairs and not any(labels for _, labels in pairs):
        raise InputError(
            f"No picture in {pairs[0][0].parent} has a label file. "
            "The labels of images/NAME.jpg belong in labels/NAME.txt."
        )
    builder = SplitBuilder(names)
    for picture, labels in pairs:
        builder.add(picture, _read_labels(labels, names) if labels else None)
    return builder


def _read_labels(path: Path, names: list[str]) -> list[Box]:
    boxes: list[Box] = []
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        try:
            class_id, box = _parse_row(line, len(names))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}.") from error
        boxes.append((names[class_id], box))
    return boxes


def _parse_row(line: str, classes: int) -> tuple[int, list[float]]:
    """A row is a class and then a centre and size, or the corners of a polygon."""
    class_id, *values = map(float, line.split())
    if class_id not in range(classes):
        raise ValueError(f"class {class_id:g} is not one of the dataset's 0 to {classes - 1}")
    for value in values:
        if not -MAX_OVERSHOOT <= value <= 1 + MAX_OVERSHOOT:
            raise ValueError(f"{value:g} is not a share of the picture, from 0 to 1")
    if len(values) == 4:
        x, y, width, height = values
        return int(class_id), [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"{len(values) + 1} numbers, but a box is: class x y width height")
    xs, ys = values[::2], values[1::2]
    return int(class_id), [min(xs), min(ys), max(xs), max(ys)]
