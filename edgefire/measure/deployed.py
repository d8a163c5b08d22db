"""Verifying a model file as it would fly on this machine, against what it was made from."""

from __future__ import annotations

import dataclasses
import logging
from contextlib import ExitStack
from pathlib import Path

from edgefire.backends.tensorrt import is_engine
from edgefire.data.footage import open_footage, rendered_footage
from edgefire.detector import Detector, Device
from edgefire.errors import InputError
from edgefire.graph.precision import to_fp32
from edgefire.graph.qdq import strip_qdq
from edgefire.graph.qdq_rules import find_violations
from edgefire.measure import accuracy
from edgefire.measure.crops import as_seen_by
from edgefire.measure.subjects import as_written, from_checkpoint
from edgefire.measure.verify import ON_RENDERED, TOLERANCES, Subject, Verdict, verify
from edgefire.progress import Track, silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.description import Precision
from edgefire.runtime.model import (
    BUNDLED_MODEL,
    BUNDLED_SECOND_LOOK,
    Model,
    file_sha256,
    is_from,
    load_model,
)
from edgefire.runtime.options import InputSize

log = logging.getLogger(__name__)

_CHECKPOINT_SUFFIXES = (".safetensors", ".pt")


def verify_file(
    path: Path,
    against: Path | None = None,
    data: Path | None = None,
    split: str = "val",
    conf: float = DEFAULT_CONF,
    imgsz: InputSize | None = None,
    device: Device = "auto",
    track: Track = silently,
) -> Verdict:
    """Both sides get the same input shape, so that padding cannot pass for a difference."""
    with ExitStack() as stack:
        footage = stack.enter_context(open_footage(data, split)) if data else rendered_footage()
        model = None if is_engine(path) else load_model(path)
        against = against or _find_source(path, model)
        if imgsz is None and against and against.suffix.lower() == ".onnx":
            imgsz = load_model(against).fixed_hw
        candidate = _as_it_flies(path, imgsz, device, stack)
        reference = _open_reference(against, model, candidate.options.size, stack)
        footage = as_seen_by(candidate.description, footage) if data else footage
        sides = (candidate.description.precision, reference.description.precision)
        coarsest: Precision = max(sides, key=list(TOLERANCES).index)
        tolerance = (TOLERANCES if data else ON_RENDERED)[coarsest]
        if footage.labels is not None:
            tolerance = tolerance.for_objects(sum(len(s.class_ids) for s in footage.labels.samples))
        verdict = verify(candidate, reference, footage, tolerance, conf, track)
    violations = find_violations(model.proto) if model else []
    failures = [*verdict.failures, *(f"TensorRT's rules: {text}" for text in violations[:3])]
    return dataclasses.replace(verdict, passed=not failures, failures=failures)


def _as_it_flies(path: Path, size: InputSize | None, device: Device, stack: ExitStack) -> Subject:
    protocol = accuracy.PROTOCOL_CONF, accuracy.PROTOCOL_IOU
    detector = stack.enter_context(Detector(path, *protocol, size, device))
    return Subject(detector.description, detector.options, detector, detector.raw_outputs)


def _find_source(path: Path, model: Model | None) -> Path | None:
    """The file that `path` records as its source: the bundled model, or one in its folder."""
    if model is None:
        from edgefire.backends.tensorrt.manifest import read_engine

        manifest = read_engine(path).manifest
        wanted = manifest.onnx_sha256 if manifest else ""
        candidates = [Path(manifest.onnx)] if manifest else []
    else:
        wanted, candidates = model.description.source_sha256, []
    if not wanted:
        return None
    for bundled in (BUNDLED_MODEL, BUNDLED_SECOND_LOOK):
        if is_from(bundled, wanted):
            return bundled
    kinds = (".onnx", *_CHECKPOINT_SUFFIXES)
    candidates += [item for item in sorted(path.parent.iterdir()) if item.suffix.lower() in kinds]
    return next(
        (item for item in candidates if item.is_file() and file_sha256(item) == wanted), None
    )


def _open_reference(
    path: Path | None, candidate: Model | None, size: InputSize, stack: ExitStack
) -> Subject:
    if path is None:
        if candidate is None or candidate.description.precision != "int8":
            raise InputError(
                "The file that this model was made from is not in its folder. "
                "Name the model to compare it with: --against MODEL"
            )
        log.warning("Its source is not in its folder, so it is held to its own FP16 weights only.")
        return as_written(
            dataclasses.replace(candidate, proto=strip_qdq(to_fp32(candidate.proto))[0]), size
        )
    log.info("The reference is %s.", "the bundled model" if path == BUNDLED_MODEL else path)
    if is_engine(path):
        return _as_it_flies(path, size, "cuda", stack)
    if path.suffix.lower() in _CHECKPOINT_SUFFIXES:
        from edgefire.models.judge_file import load_any

        return from_checkpoint(load_any(path), size)
    model = load_model(path)
    return as_written(model, model.input_size(size))
