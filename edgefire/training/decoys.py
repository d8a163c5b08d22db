"""Painted look-alikes, as hard negatives. Each function returns the square round each of them."""

from __future__ import annotations

import cv2
import numpy as np

from edgefire.scenes.paint import noise, wash
from edgefire.training.canvas import Scene, feather, log_uniform, touches

_REACH_PX = (4, 40)


def paint_decoys(scene: Scene, rng: np.random.Generator) -> list[list[int]]:
    """Roofs, cars and tents: flame-coloured, but flat and with straight edges."""
    height, width = scene.pixels.shape[:2]
    painted_at = []
    for _ in range(rng.integers(1, 6)):
        reach = int(min(log_uniform(rng, *_REACH_PX), min(height, width) / 4))
        start = rng.integers(0, [width - 2 * reach, height - 2 * reach])
        if touches(scene.boxes, start, start + 2 * reach):
            continue
        under = scene.pixels[start[1] :, start[0] :][: 2 * reach, : 2 * reach]
        # Three slopes of a hipped roof, each under its own light, round a point on the ridge.
        turn = rng.uniform(0, np.pi) + np.array([0, 1, 0, 1]) * rng.uniform(0.8, 1.6)
        turn[2:] += np.pi
        corners = reach + 0.9 * reach * np.stack([np.cos(turn), np.sin(turn)], 1)
        ridge = corners.mean(0) + rng.uniform(-0.3, 0.3, 2) * reach
        hsv = rng.uniform([-4, 90, 130], [17, 220, 255]) % [180, 256, 256]
        colour = cv2.cvtColor(hsv.astype(np.uint8)[None, None], cv2.COLOR_HSV2BGR)[0, 0]
        painted, grain = under.copy(), rng.normal(0, rng.uniform(1, 8), (*under.shape[:2], 1))
        for face in (corners, [*corners[:2], ridge], [*corners[1:3], ridge]):
            shade = (colour * rng.uniform(0.55, 1.1)).clip(0, 255).tolist()
            cv2.fillConvexPoly(painted, np.rint(face).astype(np.int32), shade, cv2.LINE_AA)
        changed = (painted != under).any(axis=2, keepdims=True)
        soft = cv2.GaussianBlur(painted + grain, (3, 3), rng.uniform(0.3, 1.0))
        under[:] = np.where(changed, soft.clip(0, 255), under)
        painted_at.append([*start, *(start + 2 * reach)])
    return painted_at


def paint_stones(scene: Scene, rng: np.random.Generator) -> list[list[int]]:
    """Rocks, bare patches and litter, out of focus: pale and soft, but they trail nowhere."""
    height, width = scene.pixels.shape[:2]
    painted_at = []
    grey = min(scene.pixels.mean() + rng.uniform(30, 130), 250) * rng.uniform(0.94, 1.06, 3)
    for _ in range(rng.integers(1, 8)):
        size = np.minimum(
            log_uniform(rng, 12, 70) * rng.uniform(0.6, 1.4, 2), min(height, width) / 2
        ).astype(int)
        start = rng.integers(0, [width, height] - size)
        if touches(scene.boxes, start, start + size):
            continue
        under = scene.pixels[start[1] :, start[0] :][: size[1], : size[0]]
        lumps = noise(rng, under.shape, (rng.uniform(20, 90),) * 2, 2.0)
        solid = feather(under.shape, 0.5) * (1 + 0.6 * lumps) > rng.uniform(0.3, 0.6)
        wash(under, grey, solid * np.float32(rng.uniform(0.4, 1)))
        painted_at.append([*start, *(start + size)])
    scene.pixels[:] = cv2.GaussianBlur(scene.pixels, (0, 0), log_uniform(rng, 0.5, 3))
    return painted_at
