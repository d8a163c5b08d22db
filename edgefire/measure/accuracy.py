"""Accuracy on a labelled split, by the FRW paper's protocol and COCO's arithmetic."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from edgefire.data.dataset import Split
from edgefire.data.pictures import read_ahead
from edgefire.errors import InputError
from edgefire.progress import Track, silently
from edgefire.runtime.detections import Detections
from edgefire.text import name_key

log = logging.getLogger(__name__)

PROTOCOL_CONF, PROTOCOL_IOU = 0.001, 0.7
SIZES = ("small", "medium", "large")  # under 32 px, under 96 px, and the rest
_MEASURED_AT_PX = 640  # sizes are those at this long side, whatever the picture's own


@dataclass(frozen=True)
class Group:
    """One class or one size. AP is None where there is no such object."""

    objects: int
    found: int  # at the alert threshold and IoU 0.5
    ap50: float | None
    ap50_95: float | None


@dataclass(frozen=True)
class Accuracy:
    """Precision, recall, F1 and false alarms are at the alert threshold `conf` and IoU 0.5."""

    pictures: int
    map50: float | None
    map50_95: float | None
    conf: float
    precision: float | None
    recall: float | None
    f1: float | None
    classes: dict[str, Group]
    sizes: dict[str, Group]
    empty_pictures: int
    false_alarms: int  # empty pictures with at least one detection


@dataclass(frozen=True)
class Prediction:
    picture_hw: tuple[int, int]
    found: Detections


def predict(
    detect: Callable[[NDArray[np.uint8]], Detections], split: Split, track: Track = silently
) -> list[Prediction]:
    """Run `detect`, which should keep scores down to `PROTOCOL_CONF`, on every picture."""
    reads = read_ahead(sample.path for sample in split.samples)
    pictures = (read.result() for read in track(reads, "Scoring", len(split.samples)))
    return [Prediction((pixels.shape[0], pixels.shape[1]), detect(pixels)) for pixels in pictures]


def match_classes(model_names: Sequence[str], data_names: Sequence[str]) -> dict[int, int]:
    """The dataset's id for each of the model's classes that it has, by name in any case."""
    ids = {name_key(name): index for index, name in enumerate(data_names)}
    matched = {
        index: ids[name_key(name)]
        for index, name in enumerate(model_names)
        if name_key(name) in ids
    }
    if not matched:
        raise InputError(
            f"The model finds {', '.join(model_names)}, but the dataset has "
            f"{', '.join(data_names)}. Give the same classes the same names."
        )
    return matched


def score(
    predictions: Sequence[Prediction],
    model_names: Sequence[str],
    split: Split,
    conf: float,
    warn: bool = True,
) -> Accuracy:
    """Compare predictions with the labels, on the classes that model and dataset share."""
    to_data = match_classes(model_names, split.class_names)
    class_ids = sorted(set(to_data.values()))
    for index, name in enumerate(split.class_names):
        if index not in class_ids and warn:
            log.warning("The model has no class '%s', so that class is not scored.", name)

    truths, guesses = _coco_boxes(predictions, split, to_data)
    alerts = [guess for guess in guesses if guess["score"] > conf]

    # Axes: IoU from 0.5 to 0.95, (recall,) class, and size: all, small, medium, large.
    curves = _coco_evaluate(truths, guesses, len(predictions), class_ids)["precision"][..., -1]
    recalls = _coco_evaluate(truths, alerts, len(predictions), class_ids)["recall"][0, ..., -1]
    objects = np.zeros((len(class_ids), 4), int)
    for truth in truths:
        size = 1 + (truth["area"] > 32**2) + (truth["area"] > 96**2)
        objects[class_ids.index(truth["category_id"]), [0, size]] += 1

    def group(classes: slice, size: int) -> Group:
        counts, curve = objects[classes, size], curves[:, :, classes, size]
        if not counts.any():
            return Group(0, 0, None, None)
        present = curve[:, :, counts > 0]
        hits = round(float(counts @ recalls[classes, size].clip(0)))
        return Group(int(counts.sum()), hits, float(present[0].mean()), float(present.mean()))

    whole = group(slice(None), 0)
    empty = {index for index, sample in enumerate(split.samples) if not len(sample.class_ids)}
    return Accuracy(
        pictures=len(predictions),
        map50=whole.ap50,
        map50_95=whole.ap50_95,
        conf=conf,
        precision=_ratio(whole.found, len(alerts)),
        recall=_ratio(whole.found, whole.objects),
        f1=_ratio(2 * whole.found, whole.objects + len(alerts)),
        classes={
            split.class_names[class_id]: group(slice(index, index + 1), 0)
            for index, class_id in enumerate(class_ids)
        },
        sizes={name: group(slice(None), index) for index, name in enumerate(SIZES, start=1)},
        empty_pictures=len(empty),
        false_alarms=len(empty & {alert["image_id"] for alert in alerts}),
    )


def precision_curves(
    predictions: Sequence[Prediction], model_names: Sequence[str], split: Split
) -> dict[str, list[float]]:
    """For each class with objects, the precision at IoU 0.5 for recalls of 0, 0.01, ... 1."""
    to_data = match_classes(model_names, split.class_names)
    class_ids = sorted(set(to_data.values()))
    boxes = _coco_boxes(predictions, split, to_data)
    curves = _coco_evaluate(*boxes, len(predictions), class_ids)["precision"][0, :, :, 0, -1].T
    return {
        split.class_names[class_id]: curve.tolist()
        for class_id, curve in zip(class_ids, curves, strict=True)
        if curve[0] >= 0
    }


def _coco_boxes(
    predictions: Sequence[Prediction], split: Split, to_data: dict[int, int]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The labels and the detections of the shared classes, under the dataset's ids."""
    truths: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    for image_id, (sample, prediction) in enumerate(zip(split.samples, predictions, strict=True)):
        gain, found = _MEASURED_AT_PX / max(prediction.picture_hw), prediction.found
        boxes = (sample.xyxy(*prediction.picture_hw) * gain).tolist()
        truths += [
            _coco_box(image_id, class_id, box)
            for box, class_id in zip(boxes, sample.class_ids.tolist(), strict=True)
            if class_id in to_data.values()
        ]
        rows = zip((found.xyxy * gain).tolist(), found.class_ids, found.scores, strict=True)
        guesses += [
            _coco_box(image_id, to_data[class_id], box) | {"score": float(certainty)}
            for box, class_id, certainty in rows
            if class_id in to_data
        ]
    return truths, guesses


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _coco_box(image_id: int, class_id: int, xyxy: list[float]) -> dict[str, Any]:
    x1, y1, x2, y2 = xyxy
    return {
        "image_id": image_id,
        "category_id": class_id,
        "bbox": [x1, y1, x2 - x1, y2 - y1],
        "area": (x2 - x1) * (y2 - y1),
        "iscrowd": 0,
    }


def _coco_evaluate(
    truths: list[dict[str, Any]], guesses: list[dict[str, Any]], pictures: int, class_ids: list[int]
) -> dict[str, Any]:
    def coco(boxes: list[dict[str, Any]]) -> COCO:
        return COCO(
            {
                "images": [{"id": index} for index in range(pictures)],
                "categories": [{"id": index, "name": str(index)} for index in class_ids],
                "annotations": [box | {"id": index} for index, box in enumerate(boxes, start=1)],
            }
        )

    evaluation = COCOeval_faster(coco(truths), coco(guesses), "bbox", print_function=log.debug)
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval
