"""The frames for `edgefire profile`, each with a line that says what they are."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from edgefire.errors import EdgefireError, InputError
from edgefire.flight.events import Unseen
from edgefire.flight.sources.devices import Camera, camera_label
from edgefire.flight.sources.files import find_inputs, read_inputs
from edgefire.runtime.frame import Frame
from edgefire.scenes import patrol

# They are held in memory and cycled through, so that no decoding is timed.
_MAX_FRAMES, _MAX_BYTES = 32, 256 << 20
_VIDEO_STEP = 5
_RENDERED, _RENDERED_HW = 8, (1080, 1920)


def rendered_frames() -> tuple[list[Frame], str]:
    """A patrol, first over empty forest and then over fires."""
    frames = [Frame(shot.pixels) for shot in patrol(_RENDERED, _RENDERED_HW)]
    return frames, f"{len(frames)} rendered, {_sizes(frames)}"


def file_frames(sources: Sequence[Path]) -> tuple[list[Frame], str]:
    frames, size = [], 0
    for frame in islice(_spread(sources), _MAX_FRAMES):
        frames.append(frame)
        if (size := size + frame.pixels.nbytes) >= _MAX_BYTES:
            break
    names = ", ".join(source.resolve().name for source in sources)
    return frames, f"{len(frames)} from {names}, {_sizes(frames)}"


def camera_frames(spec: str) -> tuple[list[Frame], str]:
    """One frame, from which the detector learns the camera's shape."""
    with closing(Camera(spec)) as camera:
        frame = camera.read()
    label = camera_label(spec)
    if frame is None:
        raise EdgefireError(f"{label} cannot be opened. Check its connection and address.")
    return [frame], f"live from {label}, {_sizes([frame])}"


def _spread(sources: Sequence[Path]) -> Iterator[Frame]:
    for source in sources:
        if not source.exists():
            raise InputError(f"There is no file {source}.")
    inputs = list(find_inputs(sources))
    chosen = inputs[:: math.ceil(len(inputs) / _MAX_FRAMES)]
    for item in chosen:
        wanted = _MAX_FRAMES // len(chosen) * _VIDEO_STEP
        for index, event in enumerate(islice(read_inputs([item]), wanted)):
            if isinstance(event, Unseen):
                raise InputError(event.reason)
            if index % _VIDEO_STEP == 0:
                yield event.frame


def _sizes(frames: Sequence[Frame]) -> str:
    sizes = {f"{frame.width}x{frame.height}" for frame in frames}
    return sizes.pop() if len(sizes) == 1 else "of several sizes"
