from typing import final

import numpy as np
from numpy.typing import NDArray

MAX_SIDE: int

def instruction_sets() -> tuple[str, ...]: ...

@final
class Resampler:
    def __new__(
        cls,
        format: str,
        frame_hw: tuple[int, int],
        input_hw: tuple[int, int],
        content_xywh: tuple[int, int, int, int],
        area: bool,
        instruction_set: str | None = None,
    ) -> Resampler: ...
    def run(
        self, pixels: NDArray[np.uint8], out: NDArray[np.float32], bt709: bool, full_range: bool, /
    ) -> None: ...
    def run_bytes(
        self, pixels: NDArray[np.uint8], out: NDArray[np.uint8], bt709: bool, full_range: bool, /
    ) -> None: ...

@final
class Decoder:
    def __new__(
        cls,
        anchors: int,
        conf: float,
        iou: float,
        max_detections: int,
        instruction_set: str | None = None,
    ) -> Decoder: ...
    def begin(self) -> None: ...
    def select(
        self, scores: NDArray[np.float32], logits: bool, picked: NDArray[np.int32], /
    ) -> int: ...
    def add_dfl(
        self,
        box_logits: NDArray[np.float32],
        columns: NDArray[np.int32] | NDArray[np.int64],
        grid_width: int,
        stride: float,
        /,
    ) -> None: ...
    def add_xywh(self, boxes: NDArray[np.float32], /) -> None: ...
    def finish(
        self,
        offset_xy: tuple[float, float],
        scale_xy: tuple[float, float],
        frame_hw: tuple[int, int],
        xyxy: NDArray[np.float32],
        scores: NDArray[np.float32],
        class_ids: NDArray[np.int32],
        /,
    ) -> int: ...
