"""Pascal VOC datasets: one XML file per picture, with named boxes in pixels."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from edgefire.data.labels import (
    MAX_LABEL_BYTES,
    Box,
    SplitBuilder,
    labelled_size,
    read_lines,
    to_shares,
)
from edgefire.data.layout import Layout, split_named
from edgefire.data.pictures import warn_of_left_out
from edgefire.errors import InputError
from edgefire.files import read_limited


def is_voc_file(path: Path) -> bool:
    """Cameras leave XML files beside their pictures too."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<annotation" in file.read(1024).replace(b"\0", b"")


class VocDataset:
    def __init__(self, layout: Layout) -> None:
        files = list(filter(is_voc_file, layout.files(".xml")))
        self._labels = layout.pair(files)
        self._orphans = len(set(files) - set(self._labels.values()))
        if self._orphans == len(files):
            raise InputError(
                f"No XML file in {layout.root} has its picture. "
                "The picture of Annotations/NAME.xml belongs in JPEGImages/ or images/."
            )
        # Every split must have the same classes, also one that shows no object of some.
        self._trees = {path: _parse(path) for path in self._labels.values() if path}
        names = {_name(item) for tree in self._trees.values() for item in tree.iterfind("object")}
        self._names = sorted(names - {""}, key=lambda name: (name.casefold(), name))
        if not self._names:
            raise InputError(f"The XML files in {layout.root} name no object, and so no class.")

        self._pictures = _listed_splits(layout, list(self._labels))
        if not self._pictures:
            for picture in self._labels:
                self._pictures.setdefault(layout.split_of(picture), []).append(picture)
        listed = {picture for pictures in self._pictures.values() for picture in pictures}
        warn_of_left_out(sorted(self._labels.keys() - listed), "are pictures in no split's list")
        self.splits = list(self._pictures)

    def read(self, split: str) -> SplitBuilder:
        builder = SplitBuilder(self._names)
        builder.counts["orphaned"] = self._orphans
        for picture in self._pictures[split]:
            path = self._labels[picture]
            builder.add(picture, _boxes(self._trees[path], path, picture) if path else None)
        return builder


def _listed_splits(layout: Layout, pictures: list[Path]) -> dict[str, list[Path]]:
    """The splits that ImageSets/Main/train.txt and its like list."""
    by_stem = defaultdict(list)
    for picture in pictures:
        by_stem[picture.stem].append(picture)
    splits: dict[str, list[Path]] = {}
    for path in layout.files(".txt"):
        folders = [name.lower() for name in path.parts[-3:-1]]
        # fire_train.txt and its like are per class, and trainval.txt is no split.
        if folders != ["imagesets", "main"] or "_" in path.stem or not split_named(path.stem):
            continue
        for number, line in enumerate(map(str.strip, read_lines(path)), start=1):
            stem = line if line in by_stem else Path(line).stem
            found = [item for item in by_stem[stem] if item.is_relative_to(path.parents[2])]
            if line and len(found) != 1:
                raise InputError(f"{path}, line {number}: {len(found)} pictures are named {line}.")
            splits.setdefault(split_named(path.stem), []).extend(found)
    return splits


def _parse(path: Path) -> Element:
    """Each element gets its line's number as the attribute `line`."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"line": str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler, parser.CharacterDataHandler = builder.end, builder.data
    contents = read_limited(path, MAX_LABEL_BYTES)
    try:
        parser.Parse(contents, True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise InputError(f"{path}, line {error.lineno}: not valid XML ({reason}).") from error
    except (ValueError, LookupError) as error:
        raise InputError(f"{path} has an encoding that is not read. Save it as UTF-8.") from error
    return builder.close()


def _name(item: Element) -> str:
    return item.findtext("name", "").strip()


def _boxes(tree: Element, path: Path, picture: Path) -> list[Box]:
    boxes: list[Box] = []
    item = next(tree.iterfind("size"), tree)
    try:
        stated = [float(item.findtext(side, "").strip() or 0) for side in ("width", "height")]
        size = labelled_size(picture, *stated)
        for item in tree.iterfind("object"):
            corners = [
                item.findtext(f"bndbox/{tag}", "") for tag in ("xmin", "ymin", "xmax", "ymax")
            ]
            if not (_name(item) and all(corners)):
                raise ValueError("an object needs a name, and a bndbox with xmin, ymin, xmax, ymax")
            boxes.append((_name(item), to_shares(list(map(float, corners)), size)))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}, line {item.get('line')}: {error}.") from error
    return boxes
