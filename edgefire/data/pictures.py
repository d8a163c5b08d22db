"""Finding and reading picture files."""

from __future__ import annotations

import functools
import io
import itertools
import logging
import math
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from edgefire.cores import usable_cores
from edgefire.data.folders import PICTURE_SUFFIXES as PICTURE_SUFFIXES
from edgefire.data.folders import RAW_SUFFIXES, Entry, walk
from edgefire.data.fragments import lacks_its_end
from edgefire.errors import InputError
from edgefire.files import read_limited
from edgefire.runtime.frame import as_frame

log = logging.getLogger(__name__)

MAX_PICTURE_BYTES = 1 << 30
_FOR_OPENCV = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
_FOR_PILLOW = ("GIF", "AVIF", "JPEG2000")  # JetPack's OpenCV has no decoder for these, or for HEIF
_PILLOWS_ERRORS = (OSError, ValueError, SyntaxError, TypeError, RuntimeError, EOFError, LookupError)
_WARNINGS_LOCK = threading.Lock()  # catch_warnings is not thread-safe
_READ_AHEAD = min(4, usable_cores())
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_EXIF_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
_SUBFILE_TYPE, _OVERVIEW_OR_MASK = 254, 0b101  # TIFF 6.0, NewSubfileType
_DAMAGED = "it is cut short, damaged or not a picture."
_TOO_LARGE = "it is over the limit of 178 megapixels. Shrink it or cut it up."

Item = TypeVar("Item")
Result = TypeVar("Result")


def find_files(folder: Path, suffixes: frozenset[str] = PICTURE_SUFFIXES) -> list[Path]:
    """The pictures below `folder`, sorted, or its files of other `suffixes`. None is hidden."""
    if suffixes == PICTURE_SUFFIXES:
        return pictures_among(walk(folder))
    entries = (entry for entry in walk(folder) if entry.kind not in ("hidden", "twin"))
    return [entry.path for entry in entries if entry.path.suffix.lower() in suffixes]


def pictures_among(entries: Iterable[Entry]) -> list[Path]:
    """It warns of whatever else might hold pictures. A damaged one is left for its reader."""
    pictures, unread = [], []
    for entry in entries:
        named_as_one = entry.path.suffix.lower() in PICTURE_SUFFIXES
        if entry.kind == "picture" or (entry.kind == "unreadable" and named_as_one):
            pictures.append(entry.path)
        elif entry.kind in ("video", "unreadable"):
            unread.append(entry.path)
    warn_of_left_out(unread, "are videos or cannot be read as pictures")
    return pictures


def warn_of_left_out(paths: Sequence[Path], why: str) -> None:
    if paths:
        shown = ", ".join(map(str, paths[:3])) + ", ..." * (len(paths) > 3)
        _warn_once(f"{len(paths)} files {why}, and are left out: {shown}")


@functools.lru_cache(maxsize=4096)
def _warn_once(text: str) -> None:
    """A dataset is listed several times, and read in every epoch."""
    log.warning("%s", text)


class Picture:
    """A picture file's pages, upright, as 8-bit BGR. The first is decoded at once."""

    def __init__(self, path: Path) -> None:
        self._path, encoded = path, read_limited(path, MAX_PICTURE_BYTES)
        self._image: Image.Image | None = None
        self._pages = [0]
        self._first: NDArray[Any] | None
        with self._naming(0):
            if path.suffix.lower() in RAW_SUFFIXES:
                self._first = _develop(encoded)
                return
            if encoded[4:8] == b"ftyp" and lacks_its_end(encoded):
                raise InputError(_DAMAGED)  # libheif would leave the missing tiles blank
            # OpenCV knows kinds of TIFF that Pillow does not, and it refuses what is damaged.
            with suppress(*_PILLOWS_ERRORS):
                self._image = _open_header(io.BytesIO(encoded))
            if self._image:
                self._pages = _list_pages(self._image)
            if self._image and self._image.format not in (*_FOR_OPENCV, "MPO"):
                self._first = None
            elif (first := _decode(encoded)) is None or _ends_early(encoded, first):
                raise InputError(_DAMAGED)
            else:
                self._first = first
        if self._first is None:
            with suppress(InputError):  # which `page` will raise again, in its turn
                self._first = self.page(0)

    def __len__(self) -> int:
        return len(self._pages)

    def page(self, index: int) -> NDArray[np.uint8]:
        """An `InputError` is about this page alone."""
        with self._naming(index):
            if index or self._first is None:
                assert self._image
                return _to_8_bits(_decode_page(self._image, self._pages[index]))
            return _to_8_bits(self._first)

    @contextmanager
    def _naming(self, index: int) -> Iterator[None]:
        name = f"page {index + 1} of {self._path}" if index else self._path
        try:
            yield
        except InputError as error:
            raise InputError(f"Cannot read {name}: {error}") from error
        except Image.DecompressionBombError as error:
            raise InputError(f"Cannot read {name}: {_TOO_LARGE}") from error
        except _PILLOWS_ERRORS as error:
            raise InputError(f"Cannot read {name}: {_DAMAGED}") from error


def read_picture(path: Path) -> NDArray[np.uint8]:
    """The whole picture, upright, as 8-bit BGR. It warns if the file has further pages."""
    picture = Picture(path)
    if len(picture) > 1:
        _warn_once(f"{path} has {len(picture)} pages, and only the first is used.")
    return picture.page(0)


def read_ahead(paths: Iterable[Path]) -> Iterator[Future[NDArray[np.uint8]]]:
    """`read_picture` of each path, in order. From now on, the next few are decoded meanwhile."""
    return (read for _, read in work_ahead(read_picture, paths))


def work_ahead(
    read: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Future[Result]]]:
    pool = ThreadPoolExecutor(_READ_AHEAD, "pictures")
    reads = ((item, pool.submit(read, item)) for item in items)
    pending = deque(itertools.islice(reads, _READ_AHEAD))

    def in_order() -> Iterator[tuple[Item, Future[Result]]]:
        with pool:
            while pending:
                pending.extend(itertools.islice(reads, 1))
                yield pending.popleft()

    return in_order()


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header where that tells."""
    if path.suffix.lower() in RAW_SUFFIXES:
        height, width = read_picture(path).shape[:2]
        return width, height
    try:
        with path.open("rb") as file:
            image = _open_header(file)
            turned = image.getexif().get(_EXIF_ORIENTATION) in _QUARTER_TURNS
    except (*_PILLOWS_ERRORS, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: it is damaged or not a picture.") from error
    return (image.height, image.width) if turned else image.size


def _open_header(file: IO[bytes]) -> Image.Image:
    """A small file can claim gigabytes of pixels. Pillow reads just the header, and has a limit."""
    formats: tuple[str, ...] = (*_FOR_OPENCV, *_FOR_PILLOW)
    if file.read(8)[4:] == b"ftyp":  # loading libheif for a JPEG would slow every start
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats += ("HEIF",)
    with _quietly():
        return Image.open(file, formats=formats)


@contextmanager
def _quietly() -> Iterator[None]:
    with _WARNINGS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _list_pages(image: Image.Image) -> list[int]:
    """A JPEG's further pictures are previews, and so are a TIFF's overviews."""
    if image.format in ("JPEG", "MPO"):
        return [0]
    if not isinstance(image, TiffImageFile):  # a HEIF's main picture need not be its first
        return sorted(range(getattr(image, "n_frames", 1)), key=lambda page: page != image.tell())
    pages = [0]
    with _quietly():
        for page in itertools.count(1):
            try:
                image.seek(page)
            except EOFError:
                break
            except _PILLOWS_ERRORS:
                return [*pages, page]  # to be named as damaged
            if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _OVERVIEW_OR_MASK:
                pages.append(page)
    return pages


def _decode_page(image: Image.Image, page: int) -> NDArray[Any]:
    with _quietly():
        image.seek(page)
    _check_area(*image.size)
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith(("I", "F")):  # one band, of over 8 bits
        return np.asarray(upright)
    return cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)


def _develop(encoded: bytes) -> NDArray[Any]:
    """A camera's raw data, with the white balance that the camera chose."""
    import rawpy

    try:
        with rawpy.imread(io.BytesIO(encoded)) as raw:
            _check_area(raw.sizes.width, raw.sizes.height)
            return cv2.cvtColor(raw.postprocess(use_camera_wb=True), cv2.COLOR_RGB2BGR)
    except (rawpy.LibRawError, cv2.error) as error:
        raise InputError("it is damaged, or a kind of raw that LibRaw does not know.") from error


def _check_area(width: int, height: int) -> None:
    if width * height > 2 * (Image.MAX_IMAGE_PIXELS or math.inf):
        raise InputError(_TOO_LARGE)


def _to_8_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Temperatures in hundredths of a kelvin would pass for a dull grey picture."""
    frame = as_frame(pixels)
    if pixels.dtype != np.uint8 and (pixels.ndim == 2 or (pixels == pixels[..., :1]).all()):
        raise InputError(
            "it has one band of 16 bits, as thermal and multispectral pictures do, and the "
            "detector needs a colour picture."
        )
    return frame.pixels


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
