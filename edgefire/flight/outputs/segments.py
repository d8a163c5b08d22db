"""A camera's annotated video, in short Matroska files that survive a power cut."""

from __future__ import annotations

import os
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire.flight.drawing import draw
from edgefire.flight.events import Scored, Unseen
from edgefire.flight.outputs.recording import Recording, check_room
from edgefire.flight.sources.capture import Source
from edgefire.runtime.frame import Frame

FPS = 10
SEGMENT_S = 10.0
_LONGEST_SIDE = 1920
_LONGEST_GAP_S = 2.0
_SYNC_EVERY_S = 0.5


class Segments(Recording):
    """Plays in real time: a slow detector's frames are repeated. Blindness starts a new file."""

    wants_pixels = True

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        super().__init__("the video", live=True)
        self._folder, self._class_names = folder, class_names
        self._segment: _Segment | None = None
        self._count = 0
        self._source: Source | None = None
        self._tick = self._first_tick = self._written_tick = -1

    def scored(self, scored: Scored) -> None:
        tick, frame = int(scored.time_s * FPS), scored.frame
        if scored.source is not self._source and tick <= self._tick:  # a program's next video
            self.attempt(self._release)
            self._tick = tick - 1
        self._source = scored.source
        if tick > self._tick:
            self._tick = tick
            self.left_out |= not (frame and self.attempt(lambda: self._record(frame, scored, tick)))

    def unseen(self, unseen: Unseen) -> None:
        if unseen.blind_s >= _LONGEST_GAP_S:
            self.attempt(self._release)

    def _record(self, frame: Frame, scored: Scored, tick: int) -> None:
        check_room(self._folder.parent)
        pixels = draw(frame, scored.found, self._class_names, scored.events, _LONGEST_SIDE)
        pixels = pixels[: len(pixels) & ~1, : pixels.shape[1] & ~1]
        if (
            self._segment is None
            or self._segment.shape != pixels.shape
            or tick - self._first_tick >= SEGMENT_S * FPS
            or tick - self._written_tick > _LONGEST_GAP_S * FPS
        ):
            self._release()
            self._folder.mkdir(exist_ok=True)
            self._count += 1
            self._segment = _Segment(self._folder / f"{self._count:05d}.mkv", pixels.shape)
            self._first_tick, self._written_tick = tick, tick - 1
        for _ in range(tick - self._written_tick):
            self._segment.write(pixels)
        self._written_tick = tick

    def _release(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            segment.close()


class _Segment:
    """FFmpeg holds back 256 KiB of a file, which can be many seconds, but 1 s of a pipe.

    So OpenCV writes into a pipe, and we copy from it: that also shows us the disk's errors.
    """

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._error: OSError | None = None
        with tempfile.TemporaryDirectory() as scratch:
            pipe = Path(scratch, "segment.mkv")
            os.mkfifo(pipe)
            reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
            self._keep_open = os.open(pipe, os.O_WRONLY)
            os.set_blocking(reader, True)
            self._copier = threading.Thread(target=self._copy, args=(reader, path), daemon=True)
            self._copier.start()
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self._video = cv2.VideoWriter(str(pipe), cv2.CAP_FFMPEG, codec, FPS, shape[1::-1])
        if not self._video.isOpened():
            self.close()
            path.unlink()
            raise OSError(f"this OpenCV cannot encode MPEG-4 at {shape[1]}x{shape[0]}")

    def write(self, pixels: NDArray[np.uint8]) -> None:
        self._video.write(pixels)
        if self._error:
            raise self._error

    def close(self) -> None:
        self._video.release()
        os.close(self._keep_open)
        self._copier.join()
        if self._error:
            raise self._error

    def _copy(self, reader: int, path: Path) -> None:
        try:
            with path.open("xb") as file:
                synced_s = 0.0
                while chunk := os.read(reader, 1 << 16):
                    file.write(chunk)
                    file.flush()
                    if time.monotonic() - synced_s > _SYNC_EVERY_S:
                        os.fsync(file.fileno())
                        synced_s = time.monotonic()
                os.fsync(file.fileno())
        except OSError as error:
            self._error = error
            with suppress(OSError):
                while os.read(reader, 1 << 16):  # the encoder must not be left waiting
                    pass
        finally:
            os.close(reader)
