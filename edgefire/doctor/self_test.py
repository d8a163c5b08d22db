"""Showing the detector fires whose place is known, through the path that it would fly with."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgefire import scenes
from edgefire.detector import Detector, Device
from edgefire.doctor import Finding
from edgefire.errors import EdgefireError
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.detections import Detections
from edgefire.runtime.options import InputSize
from edgefire.sight import Sight
from edgefire.sight.models import is_bundled

_FRAMES = 6
# A model that never trained on rendered fires may be unsure of them. A blind one is lower still.
_FAINT_CONF = 0.05
_FIX = "Export and build the model again, then compare them with: edgefire verify MODEL"


def self_test(model: Path | None, imgsz: InputSize | None, device: Device) -> Iterator[Finding]:
    try:
        with Detector(model, _FAINT_CONF, imgsz=imgsz, device=device, live=True) as detector:
            yield Finding("Model", "ok", detector.backend)
            yield from _check_engine(detector)
            yield _check_sight(detector)
        if is_bundled(model):
            with Sight(model, imgsz=imgsz, device=device, live=True, tile=False) as sight:
                yield _check_second_look(sight)
    except EdgefireError as error:
        yield Finding("Self-test", "problem", str(error))


def _check_engine(detector: Detector) -> Iterator[Finding]:
    if detector.engine is None:
        return
    from edgefire.backends.tensorrt.library import find_tensorrt
    from edgefire.backends.tensorrt.manifest import read_engine
    from edgefire.deploy.gate import has_source, verify_engine

    file = read_engine(detector.engine)
    if (manifest := file.manifest) and has_source(manifest):
        gap = verify_engine(find_tensorrt(), file)
        yield Finding("Engine", "ok", f"It matches {manifest.onnx} to {gap:.1e}")


@functools.cache
def _fires() -> list[scenes.Shot]:
    return [shot for shot in scenes.stills(_FRAMES, fire_share=1) if len(shot.xyxy)]


def _check_second_look(sight: Sight) -> Finding:
    """One that doubts every box would hide all that the network finds."""
    seen = [sight.look(shot.pixels) for shot in _fires()]
    kept = sum(_best_hit(item.found, shot) > 0 for item, shot in zip(seen, _fires(), strict=True))
    trouble = next(filter(None, (item.trouble for item in seen)), None)
    found = trouble or f"Kept the fire in {kept} of {len(seen)} rendered frames"
    if trouble or not kept:
        return Finding("Second look", "problem", found, "Install edgefire again.")
    return Finding("Second look", "ok", found)


def _check_sight(detector: Detector) -> Finding:
    shots = _fires()
    best = np.array([_best_hit(detector(shot.pixels), shot) for shot in shots])
    imagined = detector(np.full_like(shots[0].pixels, 114)).scores > DEFAULT_CONF
    if imagined.any():
        return Finding("Self-test", "problem", "The model sees fire in a plain grey frame.", _FIX)
    seen = int((best > DEFAULT_CONF).sum())
    found = f"Found the fire in {seen} of {len(shots)} rendered frames"
    if seen:
        return Finding("Self-test", "ok", found)
    if best.any():
        fix = "Try it on real footage: edgefire run VIDEO --model MODEL --out annotated"
        return Finding("Self-test", "warning", f"{found}; its best score is {best.max():.2f}", fix)
    return Finding("Self-test", "problem", f"{found}. The model is blind to them.", _FIX)


def _best_hit(found: Detections, shot: scenes.Shot) -> float:
    """The best score among the boxes whose centre lies on a fire or its smoke."""
    centres = (found.xyxy[:, None, :2] + found.xyxy[:, None, 2:]) / 2
    inside = np.all((centres >= shot.xyxy[:, :2]) & (centres <= shot.xyxy[:, 2:]), axis=2)
    return float(found.scores[np.any(inside, axis=1)].max(initial=0))
