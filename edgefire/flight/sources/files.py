"""Frames from pictures, videos and folders of them. None is ever dropped."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edgefire.data.folders import PICTURE_SUFFIXES, Entry, identify, walk
from edgefire.data.pictures import Picture, work_ahead
from edgefire.data.timeline import Gap
from edgefire.errors import InputError
from edgefire.flight.events import Unseen
from edgefire.flight.sources.base import FrameSource
from edgefire.flight.sources.capture import Capture, Source
from edgefire.runtime.frame import Frame

FRAMES_LOST, TRACK_UNREAD = "frames lost", "track not read"
_PASSED_OVER = {
    "twin": "raw or small copies of other files",
    "hidden": "hidden",
    "other": "not pictures",
}


class Files(FrameSource):
    """What is unreadable is named in its turn, and the rest is still read.

    A folder is listed as it is reached, and the output folder `out` is no part of it.
    """

    def __init__(self, paths: Iterable[Path], out: Path | None = None) -> None:
        self.passed_over = passed_over = Counter[str]()
        self._captures = read_inputs(find_inputs(paths, out, passed_over))

    def __iter__(self) -> Iterator[Capture | Unseen]:
        return self._captures


@dataclass(frozen=True)
class InputFile:
    entry: Entry
    name: Path  # below the folder that the user named


def find_inputs(
    paths: Iterable[Path], out: Path | None = None, passed_over: Counter[str] | None = None
) -> Iterator[InputFile]:
    """What needs no look is counted in `passed_over`."""
    paths, counts = list(paths), Counter[str]() if passed_over is None else passed_over
    for path in paths:
        if re.match(r"[A-Za-z]\w+:/", str(path)) and not path.exists():
            # Not quoted, because it may hold a password.
            raise InputError("A source is a URL. Pass a live stream with --camera.")
        if out and path.is_dir():
            _check_apart(path, out)
    return itertools.chain.from_iterable(
        _in_folder(path, out, counts) if path.is_dir() else [_named(path)] for path in paths
    )


def _check_apart(folder: Path, out: Path) -> None:
    """Footage in `out` could not be told from what a run has put there."""
    if not (out.is_dir() and out.resolve().is_relative_to(folder.resolve())):
        return
    has_flights = any(out.glob("flight-[0-9]*"))
    if out.samefile(folder) or (any(out.iterdir()) and not has_flights):
        raise InputError(f"--out {out} holds some of what is to be scored. Name a new folder.")


def _named(path: Path) -> InputFile:
    """A file that the user names is always tried. A pipe may carry a video."""
    entry = identify(path)
    if not path.exists():
        entry = Entry(path, "unreadable", f"There is no file {path}.")
    elif path.suffix.lower() in PICTURE_SUFFIXES:
        entry = Entry(path, "picture")
    elif entry.kind == "other" or not path.is_file():
        entry = Entry(path, "video")
    return InputFile(entry, Path(path.name))


def _in_folder(folder: Path, out: Path | None, counts: Counter[str]) -> Iterator[InputFile]:
    def is_out(subfolder: Path) -> bool:
        found = out is not None and out.exists() and subfolder.samefile(out)
        counts.update(["the output folder"] * found)
        return found

    empty = True
    for entry in walk(folder, is_out):
        if entry.kind in _PASSED_OVER:
            counts[_PASSED_OVER[entry.kind]] += 1
        else:
            empty = False
            yield InputFile(entry, entry.path.relative_to(folder))
    if empty:
        reason = f"{folder} holds no pictures or videos."
        yield InputFile(Entry(folder, "unreadable", reason), Path(folder.name))


def read_inputs(inputs: Iterable[InputFile]) -> Iterator[Capture | Unseen]:
    """The first pictures start to decode at once, so they are ready when a model has loaded."""
    return itertools.chain.from_iterable(itertools.starmap(_read, work_ahead(_open, inputs)))


def _open(item: InputFile) -> Picture | None:
    if item.entry.kind == "unreadable":
        raise InputError(item.entry.reason)
    return Picture(item.entry.path) if item.entry.kind == "picture" else None


def _read(item: InputFile, opened: Future[Picture | None]) -> Iterator[Capture | Unseen]:
    try:
        picture = opened.result()
        yield from _read_video(item) if picture is None else _read_pages(item, picture)
    except InputError as error:
        yield Unseen(str(item.entry.path), "unreadable", str(error))


def _read_pages(item: InputFile, picture: Picture) -> Iterator[Capture | Unseen]:
    label = str(item.entry.path)
    for index in range(len(picture)):
        try:
            yield Capture(Source("photo", label, item.name), Frame(picture.page(index)), index)
        except InputError as error:
            yield Unseen(label, "unreadable", str(error))


def _read_video(item: InputFile) -> Iterator[Capture | Unseen]:
    from edgefire.data.video import Video

    label, indices = str(item.entry.path), itertools.count()
    with closing(Video(item.entry.path)) as video:
        source = Source("video", label, item.name, video.fps)
        for part in video.read():
            if isinstance(part, Gap):
                reason = f"{label} is cut short or damaged: it has no frames {part}."
                yield Unseen(
                    label, "unreadable", reason, FRAMES_LOST, from_s=part.start_s, to_s=part.end_s
                )
            else:
                frame = Frame(part.pixels)
                yield Capture(source, frame, next(indices), video.time_s, coding=part.coding)
        if video.other_tracks:
            reason = (
                f"{label} has {video.other_tracks + 1} video tracks, and only the widest was read. "
                "Split it with: ffmpeg -i FILE -map 0:v:N -c copy TRACK.mkv"
            )
            yield Unseen(label, "unreadable", reason, TRACK_UNREAD)
