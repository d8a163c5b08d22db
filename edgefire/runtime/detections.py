"""What the detector found in one frame.

Every back end returns `Detections`, and all that follows a `Detector` takes them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgefire.errors import InputError


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first. Boxes are x1, y1, x2, y2 in pixels of the frame.

    The arrays are the caller's to keep: later frames do not change them.
    """

    xyxy: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]

    def __post_init__(self) -> None:
        count = np.size(self.scores)
        _check_array("scores", self.scores, np.float32, (count,))
        _check_array("xyxy", self.xyxy, np.float32, (count, 4))
        _check_array("class_ids", self.class_ids, np.int32, (count,))

    def __len__(self) -> int:
        return len(self.scores)


def _check_array(name: str, array: object, dtype: type[np.generic], shape: tuple[int, ...]) -> None:
    if not isinstance(array, np.ndarray):
        raise InputError(f"{name} must be a NumPy array, but is a {type(array).__name__}.")
    if array.dtype != dtype or array.shape != shape:
        raise InputError(
            f"{name} must be {np.dtype(dtype)} of shape {shape}, "
            f"but is {array.dtype} of shape {array.shape}."
        )
