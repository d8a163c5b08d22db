"""What a model gets most wrong on a labelled split, and the threshold that a budget allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefire.data.dataset import Split
from edgefire.measure.accuracy import Prediction, match_classes, score
from edgefire.sight.boxes import unpack

WORST = 12
_STEPS = 100  # thresholds are suggested in hundredths


@dataclass(frozen=True)
class Mistake:
    """`score` is a false alarm's own, or for a miss the best of any detection that touches it."""

    picture: Path
    label: str
    box: list[float]
    score: float


@dataclass(frozen=True)
class Suggestion:
    """The lowest threshold at which at most `budget` of the empty pictures raise an alarm."""

    budget: float
    conf: float
    false_alarms: int
    precision: float | None
    recall: float | None
    enough_pictures: bool  # whether a rate this low could be told from zero


def find_mistakes(
    predictions: Sequence[Prediction], model_names: Sequence[str], split: Split, conf: float
) -> tuple[list[Mistake], list[Mistake]]:
    """The worst misses and false alarms, at most one of each from a picture.

    Boxes that touch are neither: a loose box round a real fire is not what one needs to look at.
    """
    to_data = match_classes(model_names, split.class_names)
    misses, alarms = [], []
    for sample, prediction in zip(split.samples, predictions, strict=True):
        found, truths = prediction.found, sample.xyxy(*prediction.picture_hw)
        ids = np.array([to_data.get(class_id, -1) for class_id in found.class_ids.tolist()])
        touching = _touch(truths, found.xyxy) & (sample.class_ids[:, None] == ids)
        best = (touching * found.scores).max(1, initial=0)
        missed = [
            Mistake(sample.path, split.class_names[class_id], box.tolist(), float(certainty))
            for box, class_id, certainty in zip(truths, sample.class_ids, best, strict=True)
            if certainty <= conf and class_id in to_data.values()
        ]
        misses += sorted(missed, key=_blindness)[:1]
        for index in np.flatnonzero(~touching.any(0) & (found.scores > conf) & (ids >= 0))[:1]:
            label, box = split.class_names[ids[index]], found.xyxy[index].tolist()
            alarms.append(Mistake(sample.path, label, box, float(found.scores[index])))
    alarms.sort(key=lambda alarm: -alarm.score)
    return sorted(misses, key=_blindness)[:WORST], alarms[:WORST]


def pictures_found(predictions: Sequence[Prediction], split: Split, conf: float) -> list[bool]:
    """For each picture, whether a box above `conf` lies on a labelled one, of any class.

    That is, half of the smaller of the two lies in the other. It is what a pilot needs of a box.
    """
    return [
        any(
            box.lies_on(sample.xyxy(*prediction.picture_hw).tolist())
            for box in unpack(prediction.found)
            if box.score > conf
        )
        for sample, prediction in zip(split.samples, predictions, strict=True)
    ]


def suggest_threshold(
    predictions: Sequence[Prediction], model_names: Sequence[str], split: Split, budget: float
) -> Suggestion | None:
    """None if the split has no empty pictures, or if no threshold below 1 meets the budget."""
    scored = list(match_classes(model_names, split.class_names))
    peaks = sorted(
        float(item.found.scores[np.isin(item.found.class_ids, scored)].max(initial=0))
        for sample, item in zip(split.samples, predictions, strict=True)
        if not len(sample.class_ids)
    )
    if not peaks:
        return None
    allowed = math.floor(budget * len(peaks) + 1e-9)
    highest_unflagged = max(peaks[: len(peaks) - allowed], default=0)
    if (conf := max(1, math.ceil(highest_unflagged * _STEPS)) / _STEPS) >= 1:
        return None
    result = score(predictions, model_names, split, conf, warn=False)
    # The rule of three: no alarm in n pictures only shows a rate below 3/n, at 95% confidence.
    enough = budget * len(peaks) >= 3
    return Suggestion(budget, conf, result.false_alarms, result.precision, result.recall, enough)


def _blindness(miss: Mistake) -> tuple[float, float]:
    """Least noticed first, and among equals the largest."""
    x1, y1, x2, y2 = miss.box
    return round(miss.score, 2), -(x2 - x1) * (y2 - y1)


def _touch(first_xyxy: NDArray[np.float32], second_xyxy: NDArray[np.float32]) -> NDArray[np.bool_]:
    first, second = first_xyxy[:, None], second_xyxy[None]
    overlap = (first[..., :2] < second[..., 2:]) & (first[..., 2:] > second[..., :2])
    return overlap[..., 0] & overlap[..., 1]
