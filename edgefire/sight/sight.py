"""`Sight`: the network on the whole frame and on tiles."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

import numpy as np

from edgefire.detector import Detector, Device
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame
from edgefire.runtime.options import InputSize
from edgefire.sight.tiles import Tiled


def _nothing() -> Detections:
    return Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))


@dataclass(frozen=True)
class Seen:
    """What `Sight` makes of one frame."""

    found: Detections
    doubted: Detections = field(default_factory=_nothing)  # what the second look turned down
    trouble: str | None = None  # why the second look did not judge this frame


class Sight:
    """One camera's sight. `None` for `second_look`, `tile` or `tile_scale` is the default."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        conf: float = DEFAULT_CONF,
        iou: float = DEFAULT_IOU,
        imgsz: InputSize | None = None,
        device: Device = "auto",
        threads: int | None = None,
        live: bool = False,
        second_look: bool | None = None,
        second_look_model: str | os.PathLike[str] | None = None,
        tile: bool | None = None,
        tile_scale: float | None = None,
    ) -> None:
        self.detector = Detector(model, conf, iou, imgsz, device, threads, live)
        self.class_names = self.detector.class_names
        self._detect = Tiled(self.detector, tile_scale or 1) if tile else self.detector

    def look(self, frame: Frame, time_s: float | None = None) -> Seen:
        """`time_s` is the frame's time in its video or stream. A photo has none."""
        return Seen(self._detect(frame))

    def search(self, spare_s: float) -> None:
        """On a live camera: look closer at the last frame, until the next one is due."""

    def forget(self) -> None:
        """The next frame is from another video."""

    def close(self) -> None:
        self.detector.close()

    def __enter__(self) -> Sight:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
