"""COCO datasets: one JSON file per split, with boxes in pixels."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec

from edgefire.data.labels import Box, SplitBuilder, labelled_size, to_shares
from edgefire.data.layout import Layout, split_named
from edgefire.data.pictures import warn_of_left_out
from edgefire.errors import InputError
from edgefire.files import read_limited

MAX_COCO_BYTES = 2 << 30


@dataclass(frozen=True)
class _Image:
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


@dataclass(frozen=True)
class _Annotation:
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = False


@dataclass(frozen=True)
class _Category:
    id: int | str
    name: str
    supercategory: str | None = None


@dataclass(frozen=True)
class _File:
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def is_coco_file(path: Path) -> bool:
    # The original release has captions and key points beside its boxes.
    if re.match("captions_|person_keypoints_", path.name):
        return False
    text = read_limited(path, MAX_COCO_BYTES).replace(b"\0", b"")
    return b'"file_name"' in text and b'"annotations"' in text


class CocoDataset:
    def __init__(self, layout: Layout, files: list[Path]) -> None:
        self._layout = layout
        self._files: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._files[layout.split_of(path) or split_named(path.stem)].append(path)
        self._by_name = defaultdict(list)
        for picture in layout.pictures:
            self._by_name[picture.name].append(picture)
        self.splits = list(self._files)

    def read(self, split: str) -> SplitBuilder:
        path, *others = self._files[split]
        if others:
            raise InputError(f"{path} and {others[0]} are for the same split. Name one as --data.")
        contents = _decode(path)
        names = _class_names(contents)
        if not (names and all(names.values())):
            raise InputError(f"{path} has no categories, or one without a name.")
        builder = SplitBuilder(sorted(names.values(), key=str.casefold))
        pictures = {
            str(item.id): self._find(item.file_name, path, split) for item in contents.images
        }
        if len(pictures) < len(contents.images):
            raise InputError(f"{path} gives two of its images the same id.")
        sizes = {
            str(item.id): labelled_size(pictures[str(item.id)], item.width or 0, item.height or 0)
            for item in contents.images
        }
        boxes: dict[str, list[Box]] = {key: [] for key in pictures}
        for index, item in enumerate(contents.annotations):
            (x, y, width, height), key = item.bbox, str(item.image_id)
            try:
                if key not in boxes:
                    raise ValueError(f"there is no image with the id {key}")
                if (name := names.get(str(item.category_id))) is None:
                    raise ValueError(f"there is no category with the id {item.category_id}")
                if item.iscrowd:
                    builder.counts["crowd"] += 1
                else:
                    boxes[key].append((name, to_shares([x, y, x + width, y + height], sizes[key])))
            except ValueError as error:
                raise InputError(f"{path}, annotations[{index}]: {error}.") from error
        for key in sorted(pictures, key=pictures.__getitem__):
            builder.add(pictures[key], boxes[key])
        self._warn_of_unlisted(path, set(pictures.values()))
        return builder

    def _warn_of_unlisted(self, path: Path, listed: set[Path]) -> None:
        """Of the pictures beside this split's, unless another split names them."""
        folders = {picture.parent for picture in listed}
        rest = [item for item in self._layout.pictures if item.parent in folders]
        rest = [item for item in rest if item not in listed]
        others = (file for files in self._files.values() for file in files if file != path)
        for other in others if rest else ():
            with suppress(InputError):
                names = {_stated(item.file_name).name for item in _decode(other).images}
                rest = [item for item in rest if item.name not in names]
        warn_of_left_out(rest, f"are pictures that {path.name} does not list")

    def _find(self, file_name: str, path: Path, split: str) -> Path:
        """The picture of this name whose place agrees best: tools write their own machine's."""
        stated = _stated(file_name)

        def agreement(picture: Path) -> tuple[int, bool, bool]:
            depths = range(1, len(stated.parts) + 1)
            shared = sum(picture.parts[-depth:] == stated.parts[-depth:] for depth in depths)
            return shared, self._layout.split_of(picture) == split, picture.parent == path.parent

        elsewhere = set(self.splits) - {split, ""}
        candidates = [
            picture
            for picture in self._by_name[stated.name]
            if agreement(picture)[0] > 1 or self._layout.split_of(picture) not in elsewhere
        ]
        best = max(map(agreement, candidates), default=None)
        found = [picture for picture in candidates if agreement(picture) == best]
        if len(found) != 1:
            raise InputError(
                f"{path} names the picture {file_name}, but {self._layout.root} holds "
                f"{len(found)} that it could be."
            )
        return found[0]


def _stated(file_name: str) -> PurePosixPath:
    return PurePosixPath(file_name.replace("\\", "/"))


def _decode(path: Path) -> _File:
    try:
        text = read_limited(path, MAX_COCO_BYTES).removeprefix(codecs.BOM_UTF8)
        return msgspec.json.decode(text, type=_File, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a COCO file in UTF-8: {error}.") from error


def _class_names(contents: _File) -> dict[str, str]:
    """By id. Roboflow adds an unused category above the others, named after the project."""
    used = {str(item.category_id) for item in contents.annotations}
    return {
        str(item.id): item.name.strip()
        for item in contents.categories
        if str(item.id) in used
        or item.supercategory != "none"
        or all(other.supercategory != item.name for other in contents.categories)
    }
