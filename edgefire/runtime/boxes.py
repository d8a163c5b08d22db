"""From the network's outputs to boxes in the frame: threshold, decode and class-aware NMS.

A network on the host feeds a `BoxDecoder`, and the C core does the arithmetic. On a GPU the
kernels do the same work, and keep the same boxes.
"""

import numpy as np
from numpy.typing import NDArray

from edgefire import _core
from edgefire.runtime.defaults import MAX_DETECTIONS
from edgefire.runtime.detections import Detections
from edgefire.runtime.letterbox import Placement


class BoxDecoder:
    """Decodes frame after frame in the same buffers. One thread may use it at a time.

    For each frame call `begin`; for each output level `select`, then `add_dfl` or `add_xywh`
    (needless if nothing was picked); then `finish`. `anchors` is the total over all levels.
    NaN or infinity in any score, or in a picked anchor's box, raises `DetectorFault`, as does
    every further step of that frame.
    """

    def __init__(
        self,
        anchors: int,
        conf: float,
        iou: float,
        max_detections: int = MAX_DETECTIONS,
        *,
        instruction_set: str | None = None,
    ) -> None:
        most = min(max_detections, anchors)
        self._decoder = _core.Decoder(anchors, conf, iou, most, instruction_set)
        self._picked = np.empty(anchors, np.int32)
        self._xyxy = np.empty((most, 4), np.float32)
        self._scores = np.empty(most, np.float32)
        self._class_ids = np.empty(most, np.int32)

    def begin(self) -> None:
        """Forget the last frame."""
        self._decoder.begin()

    def select(self, scores: NDArray[np.float32], logits: bool) -> NDArray[np.int32]:
        """Pick the anchors whose best class scores above `conf`, after a sigmoid if `logits`.

        `scores` is (classes, n). The indices ascend, in a view that the next `select` overwrites.
        """
        if scores.ndim == 2 and scores.strides[1] != scores.itemsize:
            scores = np.ascontiguousarray(scores)
        return self._picked[: self._decoder.select(scores, logits, self._picked)]

    def add_dfl(
        self,
        box_logits: NDArray[np.float32],
        columns: NDArray[np.int32] | NDArray[np.int64],
        grid_width: int,
        stride: float,
    ) -> None:
        """Give the picked anchors their boxes, from distributions over distances in cells.

        `box_logits` is (64, m) with any strides: 16 bins each for left, top, right and bottom.
        Column `columns[i]` belongs to the i-th picked anchor.
        """
        self._decoder.add_dfl(box_logits, columns, grid_width, stride)

    def add_xywh(self, boxes: NDArray[np.float32]) -> None:
        """Give the picked anchors their boxes, from (4, n) centres and sizes in input pixels."""
        self._decoder.add_xywh(boxes)

    def finish(self, placement: Placement) -> Detections:
        """Suppress overlaps within each class, and map the rest back to the frame.

        Of equal scores the anchor selected first wins. Boxes wholly in the padding are dropped.
        """
        count = self._decoder.finish(
            (placement.left, placement.top),
            placement.scale_xy,
            placement.frame_hw,
            self._xyxy,
            self._scores,
            self._class_ids,
        )
        return Detections(
            self._xyxy[:count].copy(), self._scores[:count].copy(), self._class_ids[:count].copy()
        )
