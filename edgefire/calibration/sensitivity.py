"""How much each layer alone, in INT8, disturbs the anchors that matter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire.backends.ort import Session
from edgefire.graph.editor import Editor
from edgefire.graph.qdq import Plan, insert_qdq, quantizable_layers
from edgefire.measure.parity import class_and_box_rows
from edgefire.progress import Track

_ANCHORS_PER_FRAME = 50


def rank_layers(
    model: onnx.ModelProto,
    ranges: Mapping[str, float],
    inputs: Sequence[NDArray[np.float32]],
    track: Track,
) -> dict[str, float]:
    """Each layer's share of the squared error in scores and boxes, the most sensitive first."""

    def run(proto: onnx.ModelProto) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
        session, name = Session(proto), model.graph.input[0].name
        return [class_and_box_rows(session.run({name: images})) for images in inputs]

    reference = run(model)
    anchors = [np.argsort(logits.max(0))[-_ANCHORS_PER_FRAME:] for logits, _ in reference]
    layers = list(quantizable_layers(Editor(model)))
    errors = np.zeros((len(layers), 2))
    for index, layer in enumerate(track(layers, "Ranking layers", len(layers))):
        disturbed = run(insert_qdq(model, Plan({layer}, ranges)))
        for found, wanted, best in zip(disturbed, reference, anchors, strict=True):
            errors[index] += [
                np.square(a - b)[:, best].sum() for a, b in zip(found, wanted, strict=True)
            ]
    # Scores and boxes are in different units, so each counts for half.
    shares = (errors / np.maximum(errors.sum(axis=0), 1e-12)).mean(axis=1)
    return {layers[index]: float(shares[index]) for index in np.argsort(-shares, kind="stable")}
