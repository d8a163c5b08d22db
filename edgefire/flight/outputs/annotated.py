"""Annotated pictures and videos in an output folder."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire.files import prepare_folder
from edgefire.flight.drawing import draw
from edgefire.flight.events import Scored
from edgefire.flight.outputs.recording import Recording, check_room
from edgefire.flight.sources.capture import Source
from edgefire.runtime.frame import Frame

if TYPE_CHECKING:
    from edgefire.flight.outputs.mp4 import Mp4

_KEPT_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


class Annotated(Recording):
    """Saves each picture and video under its own name. It never overwrites a file."""

    wants_pixels = True

    def __init__(self, folder: Path, video: bool = True) -> None:
        super().__init__("pictures and video", live=False)
        prepare_folder(folder)
        self._wants_video = video
        self._folder = folder
        self._class_names: Sequence[str] = ()
        self._video: Mp4 | None = None
        self._recording: tuple[Source, tuple[int, int]] | None = None
        self.last_path: Path | None = None

    def begin(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names

    def scored(self, scored: Scored) -> None:
        if (frame := scored.frame) and (self._wants_video or scored.source.kind == "photo"):
            self.attempt(lambda: self._save(frame, scored))

    def _save(self, frame: Frame, scored: Scored) -> None:
        check_room(self._folder)
        source = scored.source
        pixels = draw(frame, scored.found, self._class_names, scored.events)
        if source.kind == "photo":
            self._save_photo(pixels, source.name)
            return
        size_wh = (frame.width, frame.height)
        if self._video is None or self._recording != (source, size_wh):
            from edgefire.flight.outputs.mp4 import Mp4

            self._release()
            self._video = Mp4(self._claim(source.name.with_suffix(".mp4")), source.fps, size_wh)
            self._recording = (source, size_wh)
        self._video.write(pixels)

    def _save_photo(self, pixels: NDArray[np.uint8], name: Path) -> None:
        kept = name.suffix.lower() in _KEPT_SUFFIXES
        path = self._claim(name if kept else name.with_suffix(".jpg"))
        try:
            done, encoded = cv2.imencode(path.suffix, pixels)
            if not done:
                raise OSError(f"OpenCV cannot encode {path}")
            path.write_bytes(encoded.tobytes())
        except OSError:
            path.unlink()
            raise

    def _release(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()

    def _claim(self, name: Path) -> Path:
        """Create `name`, or the first of `name-2`, `name-3`, ... that is free."""
        path = wanted = self._folder / name
        wanted.parent.mkdir(parents=True, exist_ok=True)
        numbers = itertools.count(2)
        while True:
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
            else:
                self.last_path = path
                return path
