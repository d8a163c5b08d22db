"""A frame with what is known of it: where it is from, when it was taken, and perhaps the pose."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgefire.data.coding import Coding
from edgefire.flight.poses.pose import Pose
from edgefire.runtime.frame import Frame

Kind = Literal["photo", "video", "camera", "fed"]  # "fed": by a program, through `Flight.feed`


@dataclass(frozen=True, eq=False)
class Source:
    """One unbroken run of frames. The next file, or a camera that has reconnected, is another."""

    kind: Kind
    label: str  # as the user named it, less any password
    name: Path  # for what is saved of it, relative to the output folder
    fps: float = 30.0  # as the source states it


@dataclass(frozen=True)
class Capture:
    source: Source
    frame: Frame
    index: int = 0  # within its source; for a photo, its page
    time_s: float = 0.0  # the frame's own: into a video, as fed, or for a camera its arrival
    arrived_s: float | None = None  # `time.monotonic()`, for a live frame
    decode_s: float = 0.0  # the CPU time that reading a camera's frame took, before it arrived
    dropped: int = 0  # a camera's frames that a newer one has replaced, so far
    pose: Pose | None = None  # if it came with the frame
    coding: Coding | None = None  # what a video or a network stream states of it
