"""Labelled pictures, and the checks that boxes get in every format."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefire.data.pictures import upright_size
from edgefire.errors import InputError
from edgefire.files import read_limited
from edgefire.text import name_key

log = logging.getLogger(__name__)

# Labelling tools let boxes run a little past the edge. More than this is another unit.
MAX_OVERSHOOT = 0.1
MAX_LABEL_BYTES = 64 << 20  # of a label file, or a list of pictures or classes

_NOTES = {
    "unlabelled": "pictures have no label file and count as empty",
    "clipped": "boxes reach past the picture's edge and were clipped",
    "empty": "boxes have no area and were left out",
    "crowd": "crowd regions were left out",
    "orphaned": "label files have no picture and were left out",
}

# A class's name, and x1, y1, x2, y2 as shares of the picture's width and height.
Box = tuple[str, Sequence[float]]


@dataclass(frozen=True)
class Sample:
    """A picture and its boxes: x1, y1, x2, y2 as shares of its width and height."""

    path: Path
    unit_xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int32]

    def xyxy(self, height: int, width: int) -> NDArray[np.float32]:
        return self.unit_xyxy * np.array([width, height, width, height], np.float32)


@dataclass(frozen=True)
class Split:
    class_names: tuple[str, ...]
    samples: list[Sample]


class SplitBuilder:
    """Collects a split's samples. Names that differ only in spelling are one class."""

    def __init__(self, class_names: Iterable[str]) -> None:
        spellings: dict[str, str] = {}
        for name in class_names:
            spellings.setdefault(name_key(name), name)
        self._ids = {key: index for index, key in enumerate(spellings)}
        self.split = Split(tuple(spellings.values()), [])
        self.counts: Counter[str] = Counter()

    def add(self, picture: Path, boxes: Iterable[Box] | None) -> None:
        """`boxes` is None for a picture that has no label file."""
        self.counts["unlabelled"] += boxes is None
        class_ids, kept = [], []
        for name, box in boxes or []:
            x1, y1, x2, y2 = clipped = [min(max(value, 0.0), 1.0) for value in box]
            if x2 > x1 and y2 > y1:
                moved = max(abs(old - new) for old, new in zip(box, clipped, strict=True))
                self.counts["clipped"] += moved > 1e-3
                class_ids.append(self._ids[name_key(name)])
                kept.append(clipped)
            else:
                self.counts["empty"] += 1
        unit_xyxy = np.array(kept, np.float32).reshape(-1, 4)
        self.split.samples.append(Sample(picture, unit_xyxy, np.array(class_ids, np.int32)))

    def warn(self) -> None:
        for key, text in _NOTES.items():
            if self.counts[key]:
                log.warning("%s: %d %s.", self.split.samples[0].path.parent, self.counts[key], text)


def to_shares(xyxy: Sequence[float], size_wh: tuple[float, float]) -> list[float]:
    """A box in pixels as shares of the picture. Raises ValueError if it cannot belong to it."""
    shares = [value / side for value, side in zip(xyxy, size_wh * 2, strict=True)]
    corners = ", ".join(f"{value:g}" for value in xyxy)
    if not all(-MAX_OVERSHOOT <= share <= 1 + MAX_OVERSHOOT for share in shares):
        raise ValueError(f"the box {corners} is outside the {size_wh[0]:g}x{size_wh[1]:g} picture")
    if xyxy[2] < xyxy[0] or xyxy[3] < xyxy[1]:
        raise ValueError(f"the box {corners} ends before it begins")
    if 0 < max(xyxy) <= 1:
        raise ValueError(f"the box {corners} is in shares of the picture, not in pixels")
    return shares


def labelled_size(picture: Path, width: float, height: float) -> tuple[float, float]:
    """The size that a picture's boxes refer to: the stated one, or else the picture's own."""
    upright = upright_size(picture)
    if not (width > 0 and height > 0):
        return upright
    if (height, width) == upright != (width, height):
        raise InputError(
            f"{picture} is {height:g}x{width:g} when upright, but was labelled as {width:g}x"
            f"{height:g}. Remove its EXIF rotation, or label the upright picture."
        )
    return width, height


def read_lines(path: Path) -> list[str]:
    try:
        return read_limited(path, MAX_LABEL_BYTES).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
