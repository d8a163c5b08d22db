"""The gate: does a model, through its whole deployed path, still detect what its reference does?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edgefire.data.footage import Footage
from edgefire.errors import DetectorFault, EdgefireError, InputError
from edgefire.measure import accuracy
from edgefire.measure.accuracy import Accuracy, Prediction
from edgefire.measure.parity import Agreement, Outputs, RawOutputs, agreement, raw_gap
from edgefire.progress import Track, silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.description import Description, Precision
from edgefire.runtime.detections import Detections
from edgefire.runtime.host import HostNetwork, HostPipeline, network_input
from edgefire.runtime.options import InputSize, Options

_RAW_FRAMES = 6
_FEW_BOXES = 10
_MOST_FOR_ONE_SLIP = 0.005


@dataclass(frozen=True)
class Tolerance:
    raw_gap: float
    lost_share: float  # of boxes: those lost, and likewise those invented
    score_drift: float
    map_loss: float  # of mAP50-95, from 0 to 1
    small_loss: float = 0.05  # share of the small objects that the reference finds

    def for_objects(self, count: int) -> Tolerance:
        """Among few objects, one box that slips over one of the ten IoU thresholds costs more."""
        one_slip = min(2 / (10 * max(count, 1)), _MOST_FOR_ONE_SLIP)
        return replace(self, map_loss=max(self.map_loss, one_slip))


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(raw_gap=1e-3, lost_share=0.01, score_drift=0.002, map_loss=0.001),
    "fp16": Tolerance(raw_gap=0.03, lost_share=0.02, score_drift=0.01, map_loss=0.002),
    "int8": Tolerance(raw_gap=0.3, lost_share=0.05, score_drift=0.04, map_loss=0.01),
}
# Rendered fires give few boxes, and lie outside what an INT8 model was calibrated for.
ON_RENDERED = TOLERANCES | {"int8": replace(TOLERANCES["int8"], lost_share=0.25, score_drift=0.1)}


@dataclass(frozen=True)
class Subject:
    """One side of a comparison. `detect` must run with `protocol_options`."""

    description: Description
    options: Options
    detect: Callable[[NDArray[np.uint8]], Detections]
    outputs: Outputs


def protocol_options(size: InputSize) -> Options:
    return Options(accuracy.PROTOCOL_CONF, accuracy.PROTOCOL_IOU, size)


def on_host(
    network: HostNetwork, outputs: Outputs, description: Description, size: InputSize
) -> Subject:
    options = protocol_options(size)
    return Subject(description, options, HostPipeline(network, description, options), outputs)


@dataclass(frozen=True)
class Observation:
    """What a subject made of some footage."""

    class_names: tuple[str, ...]
    predictions: list[Prediction]
    raw: list[RawOutputs]


@dataclass(frozen=True)
class Verdict:
    passed: bool
    failures: list[str]
    data: str
    frames: int
    input_size: InputSize
    conf: float  # below the flight threshold if the reference has too few boxes above that
    tolerance: Tolerance
    raw_gap: float | None = None
    boxes: Agreement | None = None
    accuracy: Accuracy | None = None
    reference_accuracy: Accuracy | None = None

    def require(self, what: str) -> None:
        if not self.passed:
            raise EdgefireError(f"{what} {' '.join(self.failures)}")


def observe(subject: Subject, footage: Footage, track: Track = silently) -> Observation:
    frames = track(footage, "Checking", len(footage))
    predictions = [Prediction(item.shape[:2], subject.detect(item)) for item in frames]
    raw = [
        subject.outputs(network_input(pixels, subject.description, subject.options))
        for pixels in footage.thinned(_RAW_FRAMES)
    ]
    return Observation(subject.description.class_names, predictions, raw)


def verify(
    candidate: Subject,
    reference: Subject | Observation,
    footage: Footage,
    tolerance: Tolerance,
    conf: float = DEFAULT_CONF,
    track: Track = silently,
) -> Verdict:
    """Run both sides on `footage`. A reference that was already observed on it is not run again."""
    about = (footage.name, len(footage), candidate.options.size)
    try:
        wanted = observe(reference, footage, track) if isinstance(reference, Subject) else reference
    except DetectorFault as fault:
        return Verdict(False, [f"The reference is blind: {fault}"], *about, conf, tolerance)
    if candidate.description.class_names != wanted.class_names:
        names = f"{list(candidate.description.class_names)}, not {list(wanted.class_names)}"
        return Verdict(False, [f"Its classes are {names}."], *about, conf, tolerance)
    try:
        found = observe(candidate, footage, track)
    except DetectorFault as fault:
        return Verdict(False, [f"It is blind: {fault}"], *about, conf, tolerance)

    ours, theirs = ([item.found for item in side.predictions] for side in (found, wanted))
    box_conf = _threshold_with_boxes(theirs, conf)
    gap, boxes = raw_gap(found.raw, wanted.raw), agreement(ours, theirs, box_conf)
    failures = [*_raw_failures(gap, wanted, boxes, tolerance), *_box_failures(boxes, tolerance)]
    after = before = None
    if footage.labels is not None:
        after, before = (
            accuracy.score(side.predictions, side.class_names, footage.labels, conf)
            for side in (found, wanted)
        )
        failures += _accuracy_failures(after, before, tolerance)
    return Verdict(not failures, failures, *about, box_conf, tolerance, gap, boxes, after, before)


def _threshold_with_boxes(reference: list[Detections], conf: float) -> float:
    """No boxes on both sides proves nothing, so go down to where the reference has some."""
    if not reference:
        raise InputError("There are no frames to compare the models on.")
    scores = np.sort(np.concatenate([found.scores for found in reference]))[::-1]
    lowest = 2 * accuracy.PROTOCOL_CONF
    return min(conf, max(lowest, float(scores[_FEW_BOXES]) if len(scores) > _FEW_BOXES else 0))


def _raw_failures(
    gap: float | None, reference: Observation, boxes: Agreement, tolerance: Tolerance
) -> Iterator[str]:
    if gap is None:
        yield "Its raw outputs hold NaN or infinity, or are not shaped as the reference's."
    elif gap > tolerance.raw_gap:
        yield f"Its raw outputs are off by {gap:.2g} of their spread (limit {tolerance.raw_gap:g})."
    elif not boxes.reference_boxes and not any(np.ptp(frame[0]) for frame in reference.raw):
        yield "The reference's outputs are constant, so agreeing with them proves nothing."


def _box_failures(boxes: Agreement, tolerance: Tolerance) -> Iterator[str]:
    lost = boxes.reference_boxes - boxes.reproduced
    # With two near-equal boxes, the least rounding changes which one NMS keeps.
    allowed = max(tolerance.lost_share * boxes.reference_boxes, boxes.reference_boxes >= _FEW_BOXES)
    if lost > allowed:
        yield f"It loses {lost} of the reference's {boxes.reference_boxes} boxes."
    if boxes.invented > allowed:
        yield f"It has {boxes.invented} boxes that the reference does not."
    if boxes.score_drift is not None and boxes.score_drift > tolerance.score_drift:
        yield f"Its scores drift by {boxes.score_drift:.3f} (limit {tolerance.score_drift:g})."


def _accuracy_failures(after: Accuracy, before: Accuracy, tolerance: Tolerance) -> Iterator[str]:
    loss = (before.map50_95 or 0) - (after.map50_95 or 0)
    if loss > tolerance.map_loss:
        yield f"It loses {loss * 100:.2f} points of mAP50-95 (limit {tolerance.map_loss * 100:g})."
    found, wanted = after.sizes["small"].found, before.sizes["small"].found
    # One object whose score sits on the threshold is no evidence, however few there are.
    if wanted - found > max(1, tolerance.small_loss * wanted):
        yield f"It finds {found} small objects, where the reference finds {wanted}."
