"""All that `edgefire eval` reports."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefire.data.dataset import Split
from edgefire.data.duplicates import warn_of_duplicates
from edgefire.errors import DetectorFault
from edgefire.measure import plots
from edgefire.measure.accuracy import Accuracy, Prediction, precision_curves, score
from edgefire.measure.mistakes import (
    Mistake,
    Suggestion,
    find_mistakes,
    pictures_found,
    suggest_threshold,
)
from edgefire.runtime.detections import Detections
from edgefire.sight import Sight
from edgefire.sight.boxes import pack, unpack


@dataclass(frozen=True)
class Evaluation(Accuracy):
    pictures_found: int  # of those with objects: a box lies on a labelled one
    suggestion: Suggestion | None
    worst_misses: list[Mistake]
    worst_false_alarms: list[Mistake]
    near_duplicates: list[tuple[Path, Path]]  # a scored picture, and its twin in training
    precision_curves: dict[str, list[float]]


def as_flown(sight: Sight) -> Callable[[NDArray[np.uint8]], Detections]:
    """Each picture as `run` sees a photo. What is doubted follows, with its lower scores."""

    def detect(pixels: NDArray[np.uint8]) -> Detections:
        seen = sight.look(pixels)
        if seen.trouble:
            raise DetectorFault(f"The second look has failed. {seen.trouble}")
        return pack(unpack(seen.found) + unpack(seen.doubted))

    return detect


def evaluate(
    predictions: Sequence[Prediction],
    model_names: Sequence[str],
    split: Split,
    conf: float,
    false_alarm_budget: float,
    training_pictures: Sequence[Path] = (),
) -> Evaluation:
    misses, alarms = find_mistakes(predictions, model_names, split, conf)
    pictures = [sample.path for sample in split.samples]
    return Evaluation(
        **vars(score(predictions, model_names, split, conf)),
        pictures_found=sum(pictures_found(predictions, split, conf)),
        suggestion=suggest_threshold(predictions, model_names, split, false_alarm_budget),
        worst_misses=misses,
        worst_false_alarms=alarms,
        near_duplicates=warn_of_duplicates("scored", pictures, training_pictures),
        precision_curves=precision_curves(predictions, model_names, split),
    )


def draw(result: Evaluation, folder: Path) -> list[str]:
    """Returns the names of the files."""
    curves, misses, alarms = names = ["precision-recall.svg", "misses.jpg", "false-alarms.jpg"]
    plots.draw_curves(result.precision_curves, folder / curves)
    plots.draw_mistakes(result.worst_misses, folder / misses)
    plots.draw_mistakes(result.worst_false_alarms, folder / alarms)
    return names
