"""Sight as the profiler times it: every frame is the next of a video."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from edgefire.errors import DetectorFault
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame
from edgefire.sight.sight import SECOND_LOOK_STAGE, Sight

_FPS = 30  # of that video, which decides how often a verdict is renewed


class Flown:
    """Takes `Sight`'s arguments, and has what the profiler uses of a `Detector`."""

    def __init__(self, model: Path | None, **options: Any) -> None:
        self._sight, self._frames = Sight(model, **options), 0
        self._network = network = self._sight.detector
        self.device, self.backend, self.engine = network.device, network.backend, network.engine
        self.options, self.class_names = network.options, network.class_names

    def __call__(self, pixels: NDArray[Any]) -> Detections:
        """The network's own boxes, as mAP is measured."""
        return self._network(pixels)

    def timed(self, frame: Frame) -> tuple[Detections, dict[str, float]]:
        self._frames += 1
        seen, stages_ms = self._sight.timed(frame, self._frames / _FPS)
        if seen.trouble:
            raise DetectorFault(f"The second look has failed. {seen.trouble}")
        if SECOND_LOOK_STAGE in stages_ms:
            started_s = time.perf_counter()
            self._sight.search(spare_s=0)
            stages_ms[SECOND_LOOK_STAGE] += (time.perf_counter() - started_s) * 1000
        return seen.found, stages_ms

    def close(self) -> None:
        self._sight.close()
