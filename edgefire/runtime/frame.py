"""A picture as the camera delivers it, checked once so that later stages can trust it.

Sources make a `Frame`, and back ends read it in its own pixel format. `as_frame` gives a bare
array the meaning that it has in OpenCV.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefire import _core
from edgefire.errors import InputError

PixelFormat = Literal["bgr", "rgb", "bgrx", "grey", "nv12", "yuyv"]
YuvMatrix = Literal["bt601", "bt709"]

MAX_PIXELS = 200_000_000

# For each format: the axes after height and width, and the whole shape in words.
_SHAPES: dict[PixelFormat, tuple[tuple[int, ...], str]] = {
    "bgr": ((3,), "(H, W, 3)"),
    "rgb": ((3,), "(H, W, 3)"),
    "bgrx": ((4,), "(H, W, 4)"),
    "grey": ((), "(H, W)"),
    "nv12": ((), "(H * 3 / 2, W) with H and W even"),
    "yuyv": ((2,), "(H, W, 2) with W even"),
}
_FORMAT_OF_CHANNELS: dict[tuple[int, ...], PixelFormat] = {(): "grey", (3,): "bgr", (4,): "bgrx"}
_TO_BGR = {"rgb": cv2.COLOR_RGB2BGR, "bgrx": cv2.COLOR_BGRA2BGR, "grey": cv2.COLOR_GRAY2BGR}
_MATRICES = get_args(YuvMatrix)

# Our choice. Data of 14 bits or fewer, which is what thermal and raw sensors give, stays below a
# quarter of the 16-bit range, apart from a few hot pixels.
_DARK_BELOW = 1 << 14
_HOT_PIXEL_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Frame:
    """8-bit pixels and how to read them. `matrix` and `full_range` matter only for NV12 and YUYV.

    The pixels stay the caller's, with any row stride. Other views (flipped, transposed, channels
    reversed) are copied.
    """

    pixels: NDArray[np.uint8]
    format: PixelFormat = "bgr"
    matrix: YuvMatrix = "bt601"
    full_range: bool = False

    def __post_init__(self) -> None:
        if self.format not in _SHAPES:
            raise InputError(f"format must be one of {', '.join(_SHAPES)}, not {self.format!r}.")
        if self.matrix not in _MATRICES:
            raise InputError(f"matrix must be {' or '.join(_MATRICES)}, not {self.matrix!r}.")
        pixels = self.pixels
        if not _is_frame_of(self.format, pixels):
            raise InputError(
                f"A {self.format} frame must be uint8 of shape {_SHAPES[self.format][1]}, "
                f"but this is {_describe(pixels)}."
            )
        _check_size(self.height, self.width)
        if not pixels[0].flags.c_contiguous or pixels.strides[0] < 0:
            object.__setattr__(self, "pixels", pixels.copy(order="C"))

    @property
    def height(self) -> int:
        rows = len(self.pixels)
        return rows * 2 // 3 if self.format == "nv12" else rows

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    def to_bgr(self) -> NDArray[np.uint8]:
        """A new (H, W, 3) array, which the caller may draw on."""
        if self.format == "bgr":
            return self.pixels.copy()
        if self.format in _TO_BGR:
            return np.asarray(cv2.cvtColor(self.pixels, _TO_BGR[self.format]), np.uint8)
        # OpenCV's conversions of NV12 and YUYV know only limited-range BT.601.
        size_hw = (self.height, self.width)
        rgb = np.empty((1, *size_hw, 3), np.uint8)
        converter = _core.Resampler(
            self.format, size_hw, size_hw, (0, 0, self.width, self.height), area=False
        )
        converter.run_bytes(self.pixels, rgb, self.matrix == "bt709", self.full_range)
        return Frame(rgb[0], "rgb").to_bgr()


def as_frame(picture: Frame | NDArray[Any]) -> Frame:
    """Read an array as OpenCV means it: grey, BGR or BGRx, in 8 or 16 bits."""
    if isinstance(picture, Frame):
        return picture
    if isinstance(picture, np.ndarray) and picture.ndim >= 2 and picture.size:
        pixels = picture[:, :, 0] if picture.shape[2:] == (1,) else picture
        pixel_format = _FORMAT_OF_CHANNELS.get(pixels.shape[2:])
        if pixel_format and pixels.dtype.type is np.uint8:
            return Frame(pixels, pixel_format)
        if pixel_format and pixels.dtype.type is np.uint16:
            return Frame(_from_16_bits(pixels), pixel_format)
    raise InputError(
        "A picture must be a non-empty uint8 or uint16 array of shape (H, W), (H, W, 1), "
        f"(H, W, 3) in BGR order or (H, W, 4), but this is {_describe(picture)}."
    )


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"


def _is_frame_of(pixel_format: PixelFormat, pixels: object) -> bool:
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8:
        return False
    if pixels.ndim < 2 or not pixels.size or pixels.shape[2:] != _SHAPES[pixel_format][0]:
        return False
    if pixel_format == "nv12" and len(pixels) % 3:
        return False
    return pixel_format not in ("nv12", "yuyv") or pixels.shape[1] % 2 == 0


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS or max(height, width) > _core.MAX_SIDE:
        raise InputError(
            f"The picture is {width} pixels wide and {height} high, but the limit is "
            f"{MAX_PIXELS // 10**6} megapixels and {_core.MAX_SIDE} a side. Shrink it or cut it up."
        )


def _from_16_bits(pixels: NDArray[np.uint16]) -> NDArray[np.uint8]:
    _check_size(pixels.shape[0], pixels.shape[1])
    colours = pixels[:, :, :3] if pixels.ndim == 3 else pixels
    if np.count_nonzero(colours >= _DARK_BELOW) <= _HOT_PIXEL_SHARE * colours.size:
        raise InputError(
            f"This 16-bit picture's values run from {colours.min()} to {colours.max()}, with next "
            f"to none above {_DARK_BELOW} of 65535, so scaling its full range to 8 bits would "
            "leave it nearly black. If it is raw or thermal data, map the range that matters to "
            "8 bits first."
        )
    scaled = cv2.convertScaleAbs(np.ascontiguousarray(pixels, np.uint16), alpha=255 / 65535)
    return np.asarray(scaled, np.uint8)
