"""Near-duplicate pictures on both sides of a split, which make a score look better than it is."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire.data.pictures import read_picture
from edgefire.errors import InputError

log = logging.getLogger(__name__)

_SIDE = 16
_MIN_CORRELATION = 0.9
_CHUNK = 512


def find_duplicates(pictures: Sequence[Path], others: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each of `pictures` with a twin in `others`: resized, recompressed, brightened or mirrored."""
    if not pictures or not others:
        return []
    with ThreadPoolExecutor(4) as pool:
        ours, theirs = (np.stack(list(pool.map(_detail, side))) for side in (pictures, others))
    candidates = np.concatenate([theirs, theirs[:, :, ::-1]]).reshape(2 * len(others), -1)
    pairs = []
    for start in range(0, len(pictures), _CHUNK):
        correlations = ours[start : start + _CHUNK].reshape(-1, _SIDE**2) @ candidates.T
        pairs += [
            (pictures[index], others[row.argmax() % len(others)])
            for index, row in enumerate(correlations, start)
            if row.max() > _MIN_CORRELATION
        ]
    return pairs


def warn_of_duplicates(
    split: str, pictures: Sequence[Path], training: Sequence[Path]
) -> list[tuple[Path, Path]]:
    if pairs := find_duplicates(pictures, training):
        log.warning(
            "%d of the %d %s pictures look like a training picture, so scores on them flatter "
            "the model. Split by flight or by scene. For instance, %s looks like %s.",
            *(len(pairs), len(pictures), split, *pairs[0]),
        )
    return pairs


def _detail(path: Path) -> NDArray[np.float32]:
    """A thumbnail without its broad shading, which any two horizons share, at unit length."""
    try:
        grey = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_4)
        if grey is None:  # a kind that OpenCV does not read
            grey = cv2.cvtColor(read_picture(path), cv2.COLOR_BGR2GRAY)
        small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    except (OSError, cv2.error, InputError):  # whoever needs its pixels will name the damaged file
        return np.zeros((_SIDE, _SIDE), np.float32)
    detail = small - cv2.blur(small, (3, 3))
    detail -= detail.mean(1, keepdims=True)
    return detail / max(float(np.linalg.norm(detail)), 1.0)
