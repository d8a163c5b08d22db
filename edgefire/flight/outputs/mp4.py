"""Writing an MP4 so that the disk's errors are heard, and what was written before one plays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
_QUALITY = {"qmin": "3", "qmax": "3"}


class Mp4:
    """Every failure is an `OSError`."""

    def __init__(self, path: Path, fps: float, size_wh: tuple[int, int]) -> None:
        self._path, self._count = path, 0
        with self._writing():
            self._container = av.open(f"file:{path}", "w", "mp4", container_options=_FRAGMENTS)
            rate = Fraction(fps).limit_denominator(min(1001, int(65535 / fps)))  # MPEG-4's limit
            self._stream = self._container.add_stream("mpeg4", rate, options=_QUALITY)
            self._coder = coder = self._stream.codec_context
            coder.width, coder.height = (max(side & ~1, 2) for side in size_wh)
            coder.pix_fmt = "yuv420p"

    def write(self, pixels: NDArray[np.uint8]) -> None:
        even = np.ascontiguousarray(pixels[: self._coder.height, : self._coder.width])
        frame = av.VideoFrame.from_ndarray(even, "bgr24")
        frame.pts, self._count = self._count, self._count + 1
        with self._writing():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._writing(), self._container:
            self._container.mux(self._stream.encode(None))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise OSError(f"cannot write {self._path} ({error.strerror})") from error
