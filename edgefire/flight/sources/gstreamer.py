"""GStreamer pipelines for cameras. Each ends in a pixel format that the runtime takes as it is."""

from __future__ import annotations

import ctypes
import functools
import os
import re

import cv2

from edgefire.data.folders import VIDEO_SUFFIXES
from edgefire.errors import InputError

INSTALL = (
    "pip's OpenCV lacks it. On a Jetson, install edgefire with jetson/install.sh; elsewhere use "
    "the system's python3-opencv in an environment made with --system-site-packages."
)

# BGRx comes from the Jetson's converter, which knows the YUV matrix and range. We would not.
_BGRX = "video/x-raw,format=BGRx"
_SINK = "appsink drop=true max-buffers=1 sync=false"
_FATAL_ERRORS = 1


class _GError(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", ctypes.c_int), ("message", ctypes.c_char_p))


@functools.cache
def is_available() -> bool:
    return re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()) is not None


def find_fault(pipeline: str) -> str | None:
    """What GStreamer's parser objects to. OpenCV would wait on the part that it could build."""
    library, error = ctypes.CDLL("libgstreamer-1.0.so.0"), ctypes.POINTER(_GError)()
    library.gst_init(None, None)
    library.gst_parse_launch_full.restype = ctypes.c_void_p
    text = pipeline.encode(errors="replace")
    if built := library.gst_parse_launch_full(text, None, _FATAL_ERRORS, ctypes.byref(error)):
        library.gst_object_unref(ctypes.c_void_p(built))
    if not error:
        return None
    message: str = error.contents.message.decode(errors="replace")
    library.g_error_free(error)
    return message


def is_pipeline(spec: str) -> bool:
    """A file's name can look like one, as `big fire!.mp4` does."""
    is_video = "=" not in spec and spec.lower().endswith(tuple(VIDEO_SUFFIXES))
    if is_video or os.path.isfile(spec):  # noqa: PTH113, as Path raises for a long name
        return False
    return "!" in spec and re.match(r"\s*[\w-]+[\s!]", spec) is not None


def csi_pipeline(spec: str) -> str:
    if not (match := re.fullmatch(r"csi:([0-9]{1,2})", spec, re.IGNORECASE)):
        raise InputError(f"'{spec}' is no CSI camera. Name one as csi:0, csi:1 and so on.")
    return (
        f"nvarguscamerasrc sensor-id={int(match[1])} "
        "! video/x-raw(memory:NVMM),format=NV12,width=1920,height=1080,framerate=30/1 "
        f"! nvvidconv ! {_BGRX} ! {_SINK}"
    )


def rtsp_pipeline(url: str) -> str:
    """On a Jetson, decodebin takes the hardware decoder, for H.264 and H.265 alike."""
    quoted = re.sub(r'(["\\])', r"\\\1", url)
    return (
        f'rtspsrc location="{quoted}" protocols=tcp latency=0 ! application/x-rtp,media=video '
        f"! decodebin ! nvvidconv ! {_BGRX} ! {_SINK}"
    )


def users_pipeline(spec: str) -> str:
    """Give it our own end, since OpenCV hands over NV12 as if it were grey and RGBA as BGRx.

    videoconvert does nothing if the frames are in that format already.
    """
    head = re.sub(r"!\s*(appsink\b[^!]*)?$", "", spec.strip())
    if re.search(r"\bappsink\b", head):
        raise InputError("In a GStreamer pipeline, appsink must come last, or be left out.")
    is_bgr = re.search(r"format=\W*(string\W*)?BGR\b[^!]*$", head)
    return f"{head} ! {_SINK}" if is_bgr else f"{head} ! videoconvert ! {_BGRX} ! {_SINK}"
