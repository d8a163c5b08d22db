"""Frames from pictures, videos and folders of them. None is ever dropped."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefire.data.pictures import PICTURE_SUFFIXES, find_files, read_ahead
from edgefire.data.video import VIDEO_SUFFIXES, Video
from edgefire.errors import InputError
from edgefire.flight.events import Unseen
from edgefire.flight.sources.base import FrameSource
from edgefire.flight.sources.capture import Capture, Source
from edgefire.runtime.frame import Frame, as_frame


class Files(FrameSource):
    """What is unreadable is named in its turn, and the rest is still read."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._captures = read_inputs(list_inputs(paths))

    def __iter__(self) -> Iterator[Capture | Unseen]:
        return self._captures


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: Path  # below the folder that the user named

    @property
    def is_picture(self) -> bool:
        return self.path.suffix.lower() in PICTURE_SUFFIXES


def list_inputs(paths: Iterable[Path]) -> list[InputFile]:
    inputs = []
    for path in paths:
        if re.match(r"[A-Za-z]\w+:/", str(path)) and not path.exists():
            # Not quoted, because it may hold a password.
            raise InputError("A source is a URL. Pass a live stream with --camera.")
        found = find_files(path, PICTURE_SUFFIXES | VIDEO_SUFFIXES) if path.is_dir() else []
        # A missing file or an empty folder is reported in its turn, like any unreadable input.
        inputs += [InputFile(file, file.relative_to(path)) for file in found] or [
            InputFile(path, Path(path.name))
        ]
    return inputs


def read_inputs(inputs: Sequence[InputFile]) -> Iterator[Capture | Unseen]:
    """The first pictures start to decode at once, so they are ready when a model has loaded."""
    pictures = read_ahead(item.path for item in inputs if item.is_picture)
    return itertools.chain.from_iterable(
        _read(item, next(pictures) if item.is_picture else None) for item in inputs
    )


def _read(item: InputFile, picture: Future[NDArray[np.uint8]] | None) -> Iterator[Capture | Unseen]:
    try:
        if item.path.is_dir():
            raise InputError(f"{item.path} holds no pictures or videos.")
        if not item.path.exists():
            raise InputError(f"There is no file {item.path}.")
        if picture:
            yield Capture(Source("photo", str(item.path), item.name), Frame(picture.result()))
        else:
            yield from _read_video(item)
    except InputError as error:
        yield Unseen(str(item.path), "unreadable", str(error))


def _read_video(item: InputFile) -> Iterator[Capture]:
    with closing(Video(item.path)) as video:
        source = Source("video", str(item.path), item.name, video.fps)
        for index, pixels in enumerate(video):
            yield Capture(source, as_frame(pixels), index, video.time_s)
