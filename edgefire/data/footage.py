"""Frames to calibrate or verify on: a dataset, a folder of pictures, a video, or rendered fires."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire import scenes
from edgefire.data.dataset import Split, is_dataset, read_split
from edgefire.data.pictures import PICTURE_SUFFIXES, find_files, read_picture
from edgefire.errors import InputError

Item = TypeVar("Item")

MAX_UNLABELLED_FRAMES = 480
_RENDERED_FRAMES = 12


@dataclass(frozen=True)
class Footage:
    """Files are read afresh on each pass, so that memory does not grow with their number."""

    name: str
    pictures: Sequence[Path | NDArray[np.uint8]]
    labels: Split | None = None

    def __len__(self) -> int:
        return len(self.pictures)

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return (read_picture(item) if isinstance(item, Path) else item for item in self.pictures)

    def take(self, indices: Sequence[int]) -> Footage:
        labels = self.labels
        if labels is not None:
            labels = Split(labels.class_names, [labels.samples[index] for index in indices])
        return Footage(self.name, [self.pictures[index] for index in indices], labels)

    def thinned(self, most: int) -> Footage:
        return self.take(spread(range(len(self)), most))


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def rendered_footage() -> Footage:
    shots = scenes.stills(_RENDERED_FRAMES, fire_share=1.0)
    return Footage("rendered fires", [shot.pixels for shot in shots])


def labelled_footage(data: Path, split: str, labels: Split) -> Footage:
    folder = data.resolve() if data.is_dir() else data.resolve().parent
    return Footage(f"{folder.name}, {split} split", [item.path for item in labels.samples], labels)


@contextmanager
def open_footage(data: Path, split: str) -> Iterator[Footage]:
    """A dataset's `split`, or evenly spaced frames of a folder or a video."""
    name = data.resolve().name
    if not data.exists():
        raise InputError(f"There is no dataset, folder or video {data}.")
    if is_dataset(data):
        yield labelled_footage(data, split, read_split(data, split))
    elif data.is_dir() or data.suffix.lower() in PICTURE_SUFFIXES:
        if not (pictures := find_files(data) if data.is_dir() else [data]):
            raise InputError(f"{data} holds no data.yaml and no pictures.")
        yield Footage(name, spread(pictures, MAX_UNLABELLED_FRAMES))
    else:
        with tempfile.TemporaryDirectory(prefix="edgefire-") as folder:
            yield Footage(name, _extract(data, Path(folder)))


def _extract(path: Path, folder: Path) -> list[Path]:
    """Decode a video once, keeping every n-th frame; n doubles if it is longer than it said."""
    from edgefire.data.video import Video

    kept: list[Path] = []
    with closing(Video(path)) as video:
        step = max(1, -(-video.stated_frames // MAX_UNLABELLED_FRAMES))
        for index, pixels in enumerate(video):
            if index % step:
                continue
            kept.append(folder / f"{index}.jpg")
            kept[-1].write_bytes(
                cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].data
            )
            if len(kept) > MAX_UNLABELLED_FRAMES:
                for dropped in kept[1::2]:
                    dropped.unlink()
                kept, step = kept[::2], step * 2
    return kept
