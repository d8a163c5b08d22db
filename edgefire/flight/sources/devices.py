"""Opening a camera, whatever its kind."""

from __future__ import annotations

import logging
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

import cv2

from edgefire.board import read_board
from edgefire.data.coding import Coding, plausible_fps
from edgefire.errors import InputError
from edgefire.flight.sources import gstreamer
from edgefire.runtime.frame import Frame, as_frame

if TYPE_CHECKING:
    from edgefire.flight.sources.stream import Stream

_TIMEOUT_MS = 5000
_GSTREAMER_TIMES_OUT_SINCE = (4, 7)  # before it, OpenCV refuses to open if given a time-out

_log = logging.getLogger(__name__)


def camera_label(spec: str) -> str:
    """The camera's name for messages and logs: only a URL's scheme, host and port.

    Cameras take passwords in the path and the query too, as in `/user=admin_password=secret`.
    """
    if gstreamer.is_pipeline(spec):
        return f"the {spec.replace('!', ' ').split()[0]} pipeline"
    if spec.isdecimal():
        return f"camera {spec}"
    scheme, separator, rest = spec.partition("://")
    host = re.split(r"[/?#]", rest)[0].rpartition("@")[2]
    if "@" in rest.removeprefix(re.split(r"[/?#]", rest)[0]):
        host = "..."  # that @ may end a password or lie within one, so no part is safe to show
    return scheme + separator + host


def is_rehearsal(spec: str) -> bool:
    """Whether a file, or GStreamer's test picture, stands in for the camera."""
    if gstreamer.is_pipeline(spec) and re.search(r"(file|splitmux|videotest)src\b|=\W?file:", spec):
        return True
    numbered_pictures = "://" not in spec and re.search(r"%\d*d", spec)
    # Path raises for a spec that is too long to be a file's name.
    return bool(os.path.isfile(spec) or spec.startswith("file:") or numbered_pictures)  # noqa: PTH113


class Camera:
    """One connection to an index, a device path, `csi:N`, a stream's URL or a GStreamer pipeline.

    Opening and reading block. `InputError` means that no retry can help.
    """

    def __init__(self, spec: str, timeout_ms: int = _TIMEOUT_MS) -> None:
        timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS]
        timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout_ms]
        self._video: cv2.VideoCapture | Stream
        self.coding: Coding | None = None  # of the latest frame, if PyAV decoded it
        if gstreamer.is_pipeline(spec):
            self._video = _open_pipeline(spec, gstreamer.users_pipeline(spec), timeouts)
        elif spec.lower().startswith("csi:"):
            self._video = _open_pipeline(spec, gstreamer.csi_pipeline(spec), timeouts)
        elif "://" in spec:
            self._video = _open_on_jetson(spec, timeouts) or _open_stream(spec, timeout_ms)
        elif is_rehearsal(spec):
            self._video = _open_stream(f"file:{spec.removeprefix('file:')}", timeout_ms)
        elif spec.isdecimal():
            self._video = cv2.VideoCapture(int(spec))
        else:
            self._video = cv2.VideoCapture(spec)
        if isinstance(self._video, cv2.VideoCapture):
            self.fps = plausible_fps(self._video.get(cv2.CAP_PROP_FPS))
        else:
            self.fps = self._video.fps

    def read(self) -> Frame | None:
        """The next frame, or None if the camera did not open, has ended or timed out."""
        if not isinstance(self._video, cv2.VideoCapture):
            decoded = self._video.read()
            self.coding = decoded.coding if decoded else None
            return Frame(decoded.pixels) if decoded else None
        pixels = self._video.read()[1]
        return None if pixels is None else as_frame(pixels)

    def close(self) -> None:
        if isinstance(self._video, cv2.VideoCapture):
            self._video.release()
        else:
            self._video.close()


def _open_pipeline(spec: str, pipeline: str, timeouts: list[int]) -> cv2.VideoCapture:
    if not gstreamer.is_available():
        raise InputError(f"Opening {camera_label(spec)} needs GStreamer. {gstreamer.INSTALL}")
    if fault := gstreamer.find_fault(pipeline):
        raise InputError(f"GStreamer cannot make {camera_label(spec)}: {fault}.")
    version = tuple(map(int, cv2.__version__.split(".")[:2]))
    settings = timeouts if version >= _GSTREAMER_TIMES_OUT_SINCE else []
    return cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER, settings)


def _open_on_jetson(url: str, timeouts: list[int]) -> cv2.VideoCapture | None:
    """A Jetson's own decoder is tried first. Seeing through the CPU's beats not seeing."""
    if not _is_for_jetson(url):
        return None
    with suppress(InputError):
        video = _open_pipeline(url, gstreamer.rtsp_pipeline(url), timeouts)
        if video.grab():
            return video
        video.release()
    return None


def _open_stream(url: str, timeout_ms: int) -> Stream:
    from edgefire.flight.sources.stream import Stream

    stream = Stream(url, _TIMEOUT_MS / 1000, timeout_ms / 1000)
    if stream.opened and _is_for_jetson(url):
        _log.warning("The CPU is decoding %s, as the hardware did not start.", camera_label(url))
    return stream


def _is_for_jetson(url: str) -> bool:
    return url.lower().startswith(("rtsp://", "rtsps://")) and read_board() is not None
