"""The structures of runtime/kernels.cu, field for field.

`pipeline` fills in one `Job` for each frame. The kernels read all their arguments from it, so one
CUDA graph serves frames of any address, size and format.
"""

from ctypes import Structure, c_float, c_int, c_longlong, c_void_p

import numpy as np

MAX_LEVELS = 3
FORMATS = ("bgr", "rgb", "bgrx", "grey", "nv12", "yuyv")
KEY_BYTES = 8

DETECTION = np.dtype([("box", np.float32, 4), ("score", np.float32), ("class_id", np.int32)])


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Axis(Structure):
    _fields_ = _fields(c_int, "source target area")


class Mapping(Structure):
    _fields_ = _fields(c_float, "left top scale_x scale_y frame_width frame_height")


class Frame(Structure):
    _fields_ = (
        ("pixels", c_void_p),
        *_fields(c_longlong, "row_step pixel_step channel_step"),
        *_fields(c_int, "format bt709 full_range left top"),
        *_fields(Axis, "down across"),
        ("mapping", Mapping),
    )


class Tensor(Structure):
    _fields_ = (("values", c_void_p), *_fields(c_int, "cells is_half"))


class Level(Structure):
    _fields_ = (*_fields(Tensor, "scores boxes"), ("grid_width", c_int), ("stride", c_float))


class Job(Structure):
    _fields_ = (
        ("frame", Frame),
        ("images", Tensor),
        ("levels", Level * MAX_LEVELS),
        *_fields(c_void_p, "candidates keys result"),
        *_fields(c_int, "input_width anchors classes"),
        *_fields(c_float, "conf iou"),
        *_fields(c_int, "serial key_count not_finite alive"),
    )


class ResultHead(Structure):
    """`count` detections follow it."""

    _fields_ = _fields(c_int, "serial count not_finite alive")
