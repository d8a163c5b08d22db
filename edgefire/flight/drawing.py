"""Boxes and labels on a picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire.flight.events import Event, Scored
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame

_COLOURS_BGR = {"fire": (40, 40, 235), "smoke": (220, 130, 20)}
_OTHER_BGR = (60, 150, 40)
_CAPTION_BGR, _MOST_CAPTIONS = (37, 33, 29), 5
_PAGE_SIDE = 1280
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw(
    frame: Frame,
    found: Detections,
    class_names: Sequence[str],
    events: Mapping[int, Event] = MappingProxyType({}),
    longest_side: int | None = None,
) -> NDArray[np.uint8]:
    """A BGR copy of the frame with the detections on it, the best on top, and its events."""
    pixels = frame.to_bgr()
    shrink = min(1.0, (longest_side or np.inf) / max(pixels.shape[:2]))
    if shrink < 1:
        size_wh = [max(2, round(side * shrink)) for side in pixels.shape[1::-1]]
        pixels = np.asarray(cv2.resize(pixels, size_wh, interpolation=cv2.INTER_AREA), np.uint8)
    scale = max(0.4, max(pixels.shape[:2]) / 2200)
    boxes = (found.xyxy * shrink).round().astype(int).tolist()
    for index, (x1, y1, x2, y2) in reversed(list(enumerate(boxes))):
        name, event = class_names[found.class_ids[index]], events.get(index)
        colour = _COLOURS_BGR.get(name.casefold(), _OTHER_BGR)
        text = f"{name} {found.scores[index]:.0%}" + (f" #{event.id}" if event else "")
        cv2.rectangle(pixels, (x1, y1), (x2, y2), colour, max(1, round(scale * 3)))
        _tag(pixels, text, x1, y1, scale, colour)
    bottom = len(pixels)
    located = {event.id: event for event in events.values() if event.bearing_deg is not None}
    for _, event in sorted(located.items(), reverse=True)[:_MOST_CAPTIONS]:
        bottom -= _tag(pixels, event.summary(), 0, bottom, scale, _CAPTION_BGR)
    return pixels


def jpeg(frame: Frame, scored: Scored, class_names: Sequence[str]) -> bytes:
    """The drawn frame, at a size for a web page."""
    pixels = draw(frame, scored.found, class_names, scored.events, _PAGE_SIDE)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def _tag(
    pixels: NDArray[np.uint8], text: str, x: int, y: int, scale: float, colour: Sequence[int]
) -> int:
    """Write on a plate that stands on (x, y), or as near as fits. Returns the plate's height."""
    (width, height), below = cv2.getTextSize(text, _FONT, scale, 1)
    plate = height + below + 2
    left, bottom = max(0, min(x, pixels.shape[1] - width - 4)), max(y, plate)
    cv2.rectangle(pixels, (left, bottom - plate), (left + width + 4, bottom), colour, -1)
    origin = (left + 2, bottom - below)
    cv2.putText(pixels, text, origin, _FONT, scale, (255, 255, 255), 1, cv2.LINE_AA)
    return int(plate)
