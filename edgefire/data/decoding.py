"""What files and live streams share of PyAV: opening, and a decoded frame with all that it states.

PyAV takes a while to load, so only what reads video imports this module.
"""

from __future__ import annotations

from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

from edgefire.data.coding import Coding, Decoded, plausible_fps
from edgefire.errors import InputError

# Before 19, PyAV refuses a file whose title or maker's tags are not UTF-8.
_LENIENT: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def open_container(source: Any, **settings: Any) -> InputContainer:
    container: InputContainer = av.open(source, "r", **settings, **_LENIENT)
    return container


def stated_fps(stream: VideoStream) -> float:
    return plausible_fps(float(stream.guessed_rate or stream.average_rate or 0))


def to_decoded(frame: av.VideoFrame, time_s: float | None, damaged: bool) -> Decoded:
    if frame.format.name.startswith("gray") and frame.format.components[0].bits > 8:
        raise InputError(
            "it has one band of over 8 bits, as thermal video does, and the detector needs a "
            "colour picture."
        )
    turns, full_range = round(frame.rotation / 90) % 4, frame.color_range == ColorRange.JPEG
    pixels = np.asarray(frame.to_ndarray(format="bgr24"), np.uint8)
    upright = np.ascontiguousarray(np.rot90(pixels, turns))
    return Decoded(upright, Coding(time_s, 90 * turns, full_range, damaged))
