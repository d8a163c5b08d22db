"""A network that sees coloured specks, and a second look that believes only the orange ones."""

import cv2
import numpy as np

from edgefire import DetectorFault
from edgefire.runtime.description import Description
from edgefire.runtime.letterbox import Letterbox
from edgefire.runtime.options import Options
from edgefire.sight.boxes import Box, pack

FLAME, ROOF, FAINT_FLAME = (0, 140, 255), (0, 0, 255), (0, 140, 200)


def scene(size_hw, *specks):
    """Each speck is x, y, side and colour."""
    pixels = np.full((*size_hw, 3), 60, np.uint8)
    for x, y, side, colour in specks:
        pixels[y : y + side, x : x + side] = colour
    return pixels


class Model:
    device = "cpu"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.closed = True


class Network(Model):
    """It misses what has shrunk below 4 pixels, and gives 0.1 to what is not fully red."""

    class_names = ("fire", "person")
    description = Description(class_names=class_names, long_side=640)

    def __init__(self, model, conf, *rest):
        self.options, self.passes = Options(conf, 0.7, 640), 0

    def __call__(self, frame):
        self.passes += 1
        rgb = np.empty((1, *self.options.input_hw((frame.height, frame.width)), 3), np.uint8)
        at = Letterbox(rgb.shape[1:3], "area")(frame, rgb)
        red, _, blue = cv2.split(rgb[0])
        boxes = []
        for class_id, plane in enumerate((red, blue)):
            if plane.max() <= 150:
                continue
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(np.uint8(plane > 150))[
                2
            ][1:]:
                corners = (
                    np.array([[x, y], [x + width, y + height]]) - (at.left, at.top)
                ) / at.scale_xy
                score = 0.9 if plane[y : y + height, x : x + width].max() > 230 else 0.1
                if min(width, height) >= 4 and score > self.options.conf:
                    boxes.append(Box(tuple(corners.ravel()), score, class_id))
        return pack(boxes)


class Judge(Model):
    description = Description(class_names=("fire or smoke",), layout="verdict", long_side=160)

    def __init__(self):
        self.crops, self.broken, self.answers = [], False, []

    def __call__(self, crop):
        if self.broken:
            raise DetectorFault("NaN.")
        self.crops.append(crop)
        red, green, _ = crop.pixels.transpose(2, 0, 1)
        score = 0.999 if ((red > 180) & (green > 110)).any() else 0.001
        return pack([Box((0, 0, 160, 160), self.answers.pop(0) if self.answers else score, 0)])
