"""Figures for each cell of a grid, so that an overlay or the sky does not speak for the picture."""

from __future__ import annotations

import cv2
import numpy as np

from edgefire.flight.thumbnail import Grey

_GRID_WH = (10, 6)


def cell_means(values: Grey) -> Grey:
    return cv2.resize(values, _GRID_WH, interpolation=cv2.INTER_AREA).ravel()


def rank(cells: Grey, share: float = 0.5) -> float:
    """The value that this share of the cells stay below. NumPy's `quantile` takes far longer."""
    return float(np.sort(cells)[int(share * len(cells))])
