"""A narrow convolution, rewritten to compute several neighbouring pixels at once.

ONNX Runtime's fast integer kernel needs input channels in fours and output channels in sixteens.
With the channels last, two pixels of 16 channels are the same bytes as one pixel of 32, so a layer
that falls short can meet both at the price of some zero weights.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from edgefire.graph.editor import attributes
from edgefire.graph.weights import Weights

_OUTPUTS = 32  # measured: fewer leave the kernel half idle, and more waste too much on zeros
_INPUT_MULTIPLE = 32


def widen(
    conv: onnx.NodeProto, weights: Weights, shrinkage: float
) -> tuple[Weights, dict[str, Any]]:
    """Weights and attributes: the given ones, if the layer cannot gain.

    Otherwise the new layer's channels are those of a few pixels in a row, and its input's may be
    too. `shrinkage` is how many times narrower than the network's input the layer's input is.
    """
    settings, (outputs, inputs, rows, columns) = attributes(conv), weights.kernel.shape
    (row_step, step), pads = settings.get("strides", [1, 1]), settings.get("pads", [0] * 4)
    pixels = max(1, _OUTPUTS // outputs)
    span = pixels * step
    is_plain = settings.get("group", 1) == 1 and max(settings.get("dilations", [1])) == 1
    is_plain &= pads[1] == pads[3] == columns // 2 and columns % 2 == 1 < columns
    is_short = outputs % 16 or (inputs % 4 and span % 4 == 0)
    if not (is_plain and is_short and pixels > 1 and _INPUT_MULTIPLE % (shrinkage * span) == 0):
        return weights, settings

    wide = np.zeros((pixels, outputs, inputs, rows, columns + span - step), np.int8)
    for pixel in range(pixels):
        wide[pixel, ..., pixel * step : pixel * step + columns] = weights.kernel
    kernel = wide.reshape(-1, *wide.shape[2:])
    if inputs % 4:
        before = -pads[1] % span
        after = -(before + kernel.shape[3]) % span
        groups = np.pad(kernel, [(0, 0)] * 3 + [(before, after)])
        groups = groups.reshape(*kernel.shape[:3], -1, span).transpose(0, 4, 1, 2, 3)
        kernel = groups.reshape(len(kernel), span * inputs, rows, -1)
        left = (before + pads[1]) // span
        pads, span = [pads[0], left, pads[2], kernel.shape[3] - 1 - left], 1
    widened = Weights(kernel, np.tile(weights.scales, pixels), np.tile(weights.bias, pixels))
    return widened, {"strides": [row_step, span], "pads": pads}
