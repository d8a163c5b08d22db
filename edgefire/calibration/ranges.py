"""The range that each activation needs, from ONNX Runtime's histogram calibration."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.backends.ort import Session
from edgefire.calibration.settings import Method
from edgefire.errors import DetectorFault
from edgefire.graph.editor import Editor, float_value
from edgefire.graph.qdq import MOVERS, quantizable_layers

# The strongest activations are the fires themselves, so the usual 99.999 lowers their scores.
_PERCENTILE = 99.9999
_PERCENTILE_BINS = 2048
_ENTROPY_BINS, _LEVELS = 1024, 255


def measure_ranges(
    model: onnx.ModelProto, inputs: Callable[[], Iterable[NDArray[np.float32]]], method: Method
) -> dict[str, float]:
    """The magnitude at which to clip each tensor. One frame's activations are held at a time."""
    editor, input_name = Editor(model), model.graph.input[0].name
    names = _tensors_near_layers(editor)
    session = Session(editor.finish(outputs=[float_value(name) for name in names]))

    def activations() -> Iterator[dict[str, NDArray[np.float32]]]:
        for images in inputs():
            yield dict(zip(names, session.run({input_name: images}), strict=True))

    peaks = np.zeros(len(names), np.float32)
    for tensors in activations():
        peaks = np.maximum(peaks, [max(item.max(), -item.min()) for item in tensors.values()])
    if not np.isfinite(peaks).all():
        raise DetectorFault("The float model gives NaN or infinity on the calibration frames.")
    ranges = dict(zip(names, np.maximum(peaks, 1e-3).tolist(), strict=True))
    if method is not Method.minmax:
        ranges = _clip_outliers(ranges, activations(), method)
    # Pixels span 0..1, however dark the calibration frames were.
    return {name: float(f"{value:.4g}") for name, value in ranges.items()} | {input_name: 1.0}


def _tensors_near_layers(editor: Editor) -> list[str]:
    names = dict.fromkeys(quantizable_layers(editor).values())
    for node in editor.nodes("Add", *MOVERS):
        if names.keys() & set(node.input):
            names[node.output[0]] = None
    for layer in quantizable_layers(editor):
        names[editor.producers[layer].input[0]] = None
    for node in editor.nodes("Add", "Concat"):
        if names.keys() & set(node.input):
            names.update(dict.fromkeys(node.input))
    return [name for name in names if name in editor.producers]


def _clip_outliers(
    peaks: dict[str, float], activations: Iterable[dict[str, NDArray[np.float32]]], method: Method
) -> dict[str, float]:
    from onnxruntime.quantization.calibrate import HistogramCollector

    bins = _ENTROPY_BINS if method is Method.entropy else _PERCENTILE_BINS
    collector = HistogramCollector(method.value, True, bins, _LEVELS, _PERCENTILE, "same")
    with contextlib.redirect_stdout(io.StringIO()):  # it prints a line for every frame
        # Starting from the known extremes keeps it from adding bins as larger values arrive.
        collector.collect(
            {name: [np.array([-peak, 0, peak], np.float32)] for name, peak in peaks.items()}
        )
        for tensors in activations:
            collector.collect({name: [values] for name, values in tensors.items()})
        limits = collector.compute_collection_result()
    return {name: float(max(-limits[name][0], limits[name][1], 1e-3)) for name in peaks}
