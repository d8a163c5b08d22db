"""Finding and reading picture files."""

from __future__ import annotations

import io
import itertools
import threading
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgefire.cores import usable_cores
from edgefire.errors import InputError
from edgefire.files import read_limited
from edgefire.runtime.frame import as_frame

PICTURE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_PICTURE_BYTES = 1 << 30
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_WARNINGS_LOCK = threading.Lock()  # catch_warnings is not thread-safe
_READ_AHEAD = min(4, usable_cores())
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


def find_files(folder: Path, suffixes: frozenset[str] = PICTURE_SUFFIXES) -> list[Path]:
    """The files of these kinds below `folder`, sorted. Hidden ones (macOS's `._x.jpg`) are not."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_picture(path: Path) -> NDArray[np.uint8]:
    """The whole picture, upright, as 8-bit BGR."""
    encoded = read_limited(path, MAX_PICTURE_BYTES)
    try:
        _refuse_huge(encoded)
        pixels = _decode(encoded)
        if pixels is None or _ends_early(encoded, pixels):
            raise InputError("it is cut short, damaged or not a picture.")
        return as_frame(pixels).pixels
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def read_ahead(paths: Iterable[Path]) -> Iterator[Future[NDArray[np.uint8]]]:
    """`read_picture` of each path, in order. From now on, the next few are decoded meanwhile."""
    pool = ThreadPoolExecutor(_READ_AHEAD, "pictures")
    reads = (pool.submit(read_picture, path) for path in paths)
    pending = deque(itertools.islice(reads, _READ_AHEAD))

    def in_order() -> Iterator[Future[NDArray[np.uint8]]]:
        with pool:
            while pending:
                pending.extend(itertools.islice(reads, 1))
                yield pending.popleft()

    return in_order()


def _refuse_huge(encoded: bytes) -> None:
    """A small file can claim gigabytes of pixels. Pillow reads just the header, and has a limit."""
    try:
        with _WARNINGS_LOCK, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            Image.open(io.BytesIO(encoded), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            "it is over the limit of 178 megapixels. Shrink it or cut it up."
        ) from error
    except (OSError, ValueError):
        pass  # OpenCV knows kinds of TIFF that Pillow does not, and it refuses what is damaged


def _decode(encoded: bytes) -> NDArray[Any] | None:
    # Unlike imread, imdecode refuses a JPEG that stops before its end marker. A power cut can leave
    # the rest of the file blank instead of missing, and that would decode as picture.
    if encoded.startswith(_JPEG_START):
        encoded = encoded.rstrip(b"\0\xff")
    try:
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        return cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    except cv2.error:
        return None


def _ends_early(encoded: bytes, pixels: NDArray[Any]) -> bool:
    """Whether a JPEG was closed before its last row, which libjpeg paints mid-grey.

    A whole picture can have such a corner too, but it ignores bytes added after its last block.
    """
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if not encoded.startswith(_JPEG_START) or not (corners == 128).all(axis=1).any():
        return False
    body, end, trailer = encoded.rpartition(_JPEG_END)
    padded = _decode(body + b"\x55" * 1024 + end + trailer)
    return padded is None or not np.array_equal(padded, pixels)
