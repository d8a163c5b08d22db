"""What a dataset's folder names say: which split a file is in, and which picture it labels."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from edgefire.data.folders import walk
from edgefire.data.pictures import pictures_among, warn_of_left_out

UNSPLIT = ""

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PICTURE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
_LABEL_FOLDERS = {"labels", "label", "annotations", "annotation", "xmls", "xml", "txt"}


def split_named(name: str) -> str:
    """The split that a name such as `valid`, `train2017` or `instances_val` stands for."""
    words = re.findall("[a-z]+", name.lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), UNSPLIT)


class Layout:
    """The files below `root`, through links too. Hidden ones are left out."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        self._entries = [entry for entry in walk(root) if entry.kind not in ("hidden", "twin")]
        for entry in self._entries:
            self._by_suffix[entry.path.suffix.lower()].append(entry.path)

    @cached_property
    def pictures(self) -> list[Path]:
        return pictures_among(self._entries)

    def files(self, *suffixes: str) -> list[Path]:
        return sorted(path for suffix in suffixes for path in self._by_suffix[suffix])

    def split_of(self, path: Path) -> str:
        """By the innermost folder that names one."""
        return next(filter(None, map(split_named, reversed(self._folders(path)))), UNSPLIT)

    def pair(self, labels: Iterable[Path]) -> dict[Path, Path | None]:
        """Each of the dataset's pictures, and its label file if it has one.

        Pictures that lie apart from all labels, such as masks and plots, are not the dataset's.
        """
        by_key = {self._key(path): path for path in labels}
        paired = {picture: by_key.get(self._key(picture)) for picture in self.pictures}
        folders = {picture.parent for picture, label in paired.items() if label}
        kept = {
            picture: label
            for picture, label in paired.items()
            if picture.parent in folders
            or (folders and _PICTURE_FOLDERS.intersection(self._folders(picture)))
        }
        if kept:
            apart = [picture for picture in paired if picture not in kept]
            warn_of_left_out(apart, "are pictures in folders with no labels")
        return kept

    def _folders(self, path: Path) -> list[str]:
        return [name.lower() for name in path.parts[len(self.root.parts) : -1]]

    def _key(self, path: Path) -> tuple[str, ...]:
        roles = _PICTURE_FOLDERS | _LABEL_FOLDERS
        return *(name for name in self._folders(path) if name not in roles), path.stem
