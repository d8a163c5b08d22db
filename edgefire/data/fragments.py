"""The intact runs of a fragmented MP4, each as a file of its own, and HEIF's chain of boxes.

FFmpeg follows the chain of boxes and stops for good where it breaks, though every fragment after
the break can still be decoded. Boxes are as in ISO/IEC 14496-12.
"""

from __future__ import annotations

import io
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_FRAGMENT = b"moof\0\0\0\x10mfhd"  # a fragment's type, and the box that must open it
_HAS_BASE_OFFSET = 1
_BLANK = bytes(2048)


@dataclass(frozen=True)
class Run:
    header_end: int
    start: int
    end: int
    written_at: int  # where `start` was before any bytes were lost, if its offsets depend on that


def intact_runs(path: Path) -> list[Run]:
    """Empty for a file that is no fragmented MP4, or whose chain is whole."""
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return []
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            runs = list(_runs(data))
            if runs and runs[0].start == runs[0].written_at and len(runs) == 1:
                return []
            return runs


def lacks_its_end(data: bytes) -> bool:
    """Whether a HEIF's or an AVIF's media data is cut short, or ends blank as after a power cut."""
    at = 0
    while size := _box_size(data, at):
        end = at + size
        if data[at + 4 : at + 8] == b"mdat" and (end > len(data) or data[:end].endswith(_BLANK)):
            return True
        at = end
    return False


def _runs(data: mmap.mmap) -> Iterator[Run]:
    at = header_end = 0
    while (size := _box_size(data, at)) and data[at + 4 : at + 8] not in (b"moof", b"sidx"):
        at += size
        header_end = at if data[at - size + 4 : at - size + 8] == b"moov" else header_end
    if not header_end or data.find(b"mvex", 0, header_end) < 0:
        return
    start = _next_fragment(data, header_end)
    while start < len(data):
        shift, last, at = _shift(data, start), start, start
        while size := _box_size(data, at):
            if data[at + 4 : at + 8] == b"moof":
                if _shift(data, at) != shift:
                    break
                last = at
            at += size
        # A fragment that has lost bytes claims some of those of the next.
        following = _next_fragment(data, last + 8) if at != len(data) else at
        yield Run(header_end, start, following, start + shift)
        start = following


def _box_size(data: mmap.mmap | bytes, at: int) -> int:
    """0 if there is no box."""
    head = data[at : at + 16].ljust(16, b"\0")
    size, kind, large = struct.unpack(">I4sQ", head)
    size = large if size == 1 else size
    return size if size >= 8 and kind.isalnum() else 0


def _next_fragment(data: mmap.mmap, after: int) -> int:
    found = data.find(_FRAGMENT, after + 4)
    return len(data) if found < 0 else found - 4


def _shift(data: mmap.mmap, moof: int) -> int:
    """How far the fragment has moved, by the offset that its first track states."""
    kind, flags, _, base = struct.unpack(">4sIIQ", data[moof + 36 : moof + 56].ljust(20, b"\0"))
    if kind != b"tfhd" or not flags & _HAS_BASE_OFFSET:
        return 0
    # Some writers count from the data, which lies a little behind the fragment's start.
    return 0 if 0 <= base - moof <= _box_size(data, moof) + 16 else int(base - moof)


class RunFile(io.RawIOBase):
    """The file's header, an empty box up to where the run was written, and the run."""

    def __init__(self, path: Path, run: Run) -> None:
        self._file, self._run, self._at = path.open("rb"), run, 0
        gap = run.written_at - run.header_end
        self._filler = struct.pack(">I4sQ", 1, b"free", gap) if gap >= 16 else b""
        self._run_at = run.written_at if self._filler else run.header_end
        self._size = self._run_at + run.end - run.start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        at, run = self._at, self._run
        if run.header_end <= at < self._run_at:
            size = min(size, self._run_at - at)
            data = self._filler[at - run.header_end :][:size].ljust(size, b"\0")
        elif at < self._size:
            in_header = at < run.header_end
            self._file.seek(at if in_header else at - self._run_at + run.start)
            data = self._file.read(min(size, (run.header_end if in_header else self._size) - at))
        else:
            data = b""
        self._at += len(data)
        return data

    def close(self) -> None:
        self._file.close()
        super().close()
