"""What a folder holds. Every entry is listed, as something to look at or with why it is not."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


RAW_SUFFIXES = _suffixes("3fr arw cr2 cr3 dng gpr iiq nef nrw orf pef raf rw2 srw")
PICTURE_SUFFIXES = RAW_SUFFIXES | _suffixes(
    "avif bmp gif heic heif hif insp j2k jfif jp2 jpe jpeg jpg jxl mpo pbm pgm png pnm ppm "
    "tif tiff webp"
)
VIDEO_SUFFIXES = _suffixes(
    "264 265 3gp asf avi flv h264 h265 hevc insv m2t m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts "
    "mxf ogv ts vob webm wmv y4m"
)
# Small copies that cameras keep beside the real thing.
_PROXIES = _suffixes("lrf lrv scr thm")
# Flight logs, positioning data, sound, models and the like. Text needs no entry here.
_NOT_PICTURES = _suffixes(
    "aac bdm bin cache cpi dat db docx engine gis kmz las laz m4a mp3 mpl npy npz onnx pbk pt rtk "
    "safetensors tlog ulg wav xlsx"
)
# For a picture whose name does not say so. HEIF's brands stand after the box's length.
_PICTURE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"GIF87a", b"GIF89a")
_PICTURE_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif")

# "video" also stands for whatever else might hold pictures: it is tried, and named if it fails.
Kind = Literal["picture", "video", "twin", "hidden", "other", "unreadable"]


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: Kind
    reason: str = ""  # why it is unreadable


def walk(folder: Path, leave_out: Callable[[Path], bool] = lambda _: False) -> Iterator[Entry]:
    """All that is below `folder`, through links too, sorted. Only the open folders take memory.

    A hidden folder is one entry. `leave_out` is asked about each subfolder.
    """
    return _walk(folder, leave_out, frozenset())


def _walk(
    folder: Path, leave_out: Callable[[Path], bool], above: frozenset[tuple[int, int]]
) -> Iterator[Entry]:
    try:
        status, names = folder.stat(), sorted(os.listdir(folder))  # noqa: PTH208
    except OSError as error:
        yield Entry(folder, "unreadable", f"Cannot read {folder}: {error.strerror}.")
        return
    if (identity := (status.st_dev, status.st_ino)) in above:  # a link that leads back
        return
    twins = _twins(folder, names)
    for name in names:
        path = folder / name
        if name.startswith("."):
            yield Entry(path, "hidden")
        elif os.path.isdir(path):  # noqa: PTH112, which unlike Path never raises
            if not leave_out(path):
                yield from _walk(path, leave_out, above | {identity})
        else:
            yield Entry(path, "twin") if name in twins else identify(path)


def _twins(folder: Path, names: list[str]) -> set[str]:
    """The raw files and proxies that have their JPEG or their video beside them."""
    lesser: dict[tuple[str, Kind], list[str]] = {}
    for stem, suffix, name in _parts(names):
        if suffix in RAW_SUFFIXES or suffix in _PROXIES:
            kind: Kind = "picture" if suffix in RAW_SUFFIXES else "video"
            lesser.setdefault((stem, kind), []).append(name)
    twins = set()
    for stem, suffix, name in _parts(names if lesser else []):
        if suffix in (".jpg", ".jpeg", ".heic", ".hif"):
            copies = lesser.get((stem, "picture"), [])
        else:
            copies = lesser.get((stem, "video"), []) if suffix in VIDEO_SUFFIXES else []
        if copies and _has_bytes(folder / name):
            twins.update(copies)
    return twins


def _parts(names: list[str]) -> Iterator[tuple[str, str, str]]:
    return ((*os.path.splitext(name.lower()), name) for name in names)  # noqa: PTH122


def _has_bytes(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113


def identify(path: Path) -> Entry:
    """By its name, or where that says nothing by its first bytes."""
    suffix = path.suffix.lower()
    if suffix in _NOT_PICTURES:
        return Entry(path, "other")
    try:
        if not path.is_file():
            why = "it is not a plain file" if path.exists() else "it is a link that leads nowhere"
            return Entry(path, "unreadable", f"Cannot read {path}: {why}.")
        if suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES:
            return Entry(path, "picture" if suffix in PICTURE_SUFFIXES else "video")
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError as error:
        return Entry(path, "unreadable", f"Cannot read {path}: {error.strerror}.")
    if start.startswith(_PICTURE_STARTS) or start[4:12] in _PICTURE_BRANDS:
        return Entry(path, "picture")
    is_text = b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return Entry(path, "other" if is_text and not start.startswith(b"%PDF") else "video")
