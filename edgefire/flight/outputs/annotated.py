"""Annotated pictures and videos in an output folder."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2

from edgefire.data.video import name_for_opencv
from edgefire.files import prepare_folder
from edgefire.flight.drawing import draw
from edgefire.flight.events import Scored
from edgefire.flight.outputs.recording import Recording, check_room
from edgefire.flight.sources.capture import Source
from edgefire.runtime.frame import Frame


class Annotated(Recording):
    """Saves each picture and video under its own name. It never overwrites a file."""

    wants_pixels = True

    def __init__(self, folder: Path, video: bool = True) -> None:
        super().__init__("pictures and video", live=False)
        prepare_folder(folder)
        self._wants_video = video
        self._folder = folder
        self._class_names: Sequence[str] = ()
        self._video: cv2.VideoWriter | None = None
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
            path = self._claim(source.name)
            path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
            return
        size_wh = (frame.width, frame.height)
        if self._video is None or self._recording != (source, size_wh):
            self._release()
            path = self._claim(source.name.with_suffix(".mp4"))
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self._video = cv2.VideoWriter(
                name_for_opencv(path.absolute()), codec, source.fps, size_wh
            )
            self._recording = (source, size_wh)
            if not self._video.isOpened():
                path.unlink(missing_ok=True)
                raise OSError(f"OpenCV cannot encode {path} at {size_wh[0]}x{size_wh[1]}")
        self._video.write(pixels)

    def _release(self) -> None:
        if self._video is not None:
            self._video.release()
            self._video = None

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
