"""A convolution's weights as signed bytes, for the CPU."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefire.graph.qdq import INT8_MAX


class Weights(NamedTuple):
    kernel: NDArray[np.int8]
    scales: NDArray[np.float32]  # one for each output channel
    bias: NDArray[np.float32]


def round_weights(
    kernel: NDArray[np.float32], bias: NDArray[np.float32] | None, saturates: bool
) -> Weights:
    """With `saturates`, for a CPU that adds two neighbouring byte products in 16 bits.

    There the weights of two neighbouring input channels must also sum to at most 128. That costs
    far less than the usual remedy of 7 bits, since two large weights seldom meet.
    """
    outputs, inputs, rows, columns = kernel.shape
    reach = np.abs(kernel).max((1, 2, 3))
    if saturates and inputs % 2:
        reach = 2 * reach  # the pairs straddle pixels, in an order that the runtime chooses
    elif saturates:
        reach = np.maximum(reach, np.abs(kernel[:, ::2] + kernel[:, 1::2]).max((1, 2, 3)))
    scales = np.maximum(reach / INT8_MAX, np.float32(1e-6))
    exact = (kernel / scales[:, None, None, None]).clip(-INT8_MAX, INT8_MAX)
    # Neighbouring pixels are alike and activations are mostly positive, so errors that sum to
    # zero cancel: over each window, or in a 1x1 over its channels (Guo et al., SQuant, 2022).
    groups = exact.reshape(-1, rows * columns if rows * columns > 1 else inputs)
    whole = _round_keeping_sums(groups).reshape(kernel.shape)
    return Weights(whole, scales, np.zeros(outputs, np.float32) if bias is None else bias)


def _round_keeping_sums(rows: NDArray[np.float32]) -> NDArray[np.int8]:
    """The largest remainders go up, as many as keep each row's sum."""
    floors = np.floor(rows)
    remainders = rows - floors
    down = rows.shape[1] - np.rint(np.einsum("ij->i", remainders)).astype(np.intp)
    up = np.empty(rows.shape, np.bool_)
    np.put_along_axis(up, remainders.argsort(), np.arange(rows.shape[1]) >= down[:, None], 1)
    return floors.astype(np.int8) + up
