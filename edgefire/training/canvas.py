"""A labelled picture, and the small operations on it that all augmentation shares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

PAD = 114


class Scene(NamedTuple):
    """BGR pixels, and rows of x1, y1, x2, y2 in pixels and class."""

    pixels: NDArray[np.uint8]
    boxes: NDArray[np.float32]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def shift_colours(
    pixels: NDArray[np.uint8], hue: float, saturation: float, value: float
) -> NDArray[np.uint8]:
    """`hue` is a share of the colour circle; the other two are relative gains."""
    levels = np.arange(256)
    table = np.stack(
        [np.rint(levels + hue * 180) % 180, levels * (1 + saturation), levels * (1 + value)], 1
    )
    hsv = cv2.LUT(
        cv2.cvtColor(pixels, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8)[None]
    )
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR), np.uint8)


def to_autumn(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """A forest in any colour is still not on fire: this makes autumn out of summer."""
    turned = shift_colours(pixels, rng.uniform(-0.2, -0.03), *rng.uniform(-0.2, [1.2, 0.4]))
    blue, green, red = cv2.split(pixels)
    leafy = cv2.subtract(green, cv2.addWeighted(blue, 0.4, red, 0.6, 0))
    weight = np.minimum(leafy, 12) * np.float32(1 / 12)
    return np.asarray(cv2.blendLinear(turned, pixels, weight, 1 - weight), np.uint8)


def recompress(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))]
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR))


def touches(boxes: NDArray[np.float32], near: ArrayLike, far: ArrayLike) -> bool:
    """Whether any box overlaps the rectangle between the corners `near` and `far`."""
    overlap = (boxes[:, :2] < np.asarray(far)) & (boxes[:, 2:4] > np.asarray(near))
    return bool(overlap.all(axis=1).any())


def resize(pixels: NDArray[np.uint8], size_wh: NDArray[Any]) -> NDArray[np.uint8]:
    """As in flight: area averaging to shrink, bilinear to enlarge."""
    width, height = map(int, size_wh)
    shrinks = width * height < pixels.shape[0] * pixels.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def feather(size_hw: Sequence[int], share: float = 0.12) -> NDArray[np.float32]:
    """An opacity that rises from each edge to 1, over this share of the side."""

    def ramp(length: int) -> NDArray[Any]:
        from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 1
        return np.minimum(from_edge / (share * length), 1)

    return np.outer(ramp(size_hw[0]), ramp(size_hw[1])).astype(np.float32)
