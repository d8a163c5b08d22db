"""Calibrate, then keep the fewest layers in float with which the model passes the gate."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
from numpy.typing import NDArray

from edgefire import __version__
from edgefire.backends.ort import VERSION as ORT_VERSION
from edgefire.calibration.frames import choose_frames
from edgefire.calibration.ranges import measure_ranges
from edgefire.calibration.sensitivity import rank_layers
from edgefire.calibration.settings import Int8Settings
from edgefire.data.dataset import is_dataset, read_train_and_val
from edgefire.data.footage import Footage, labelled_footage, open_footage
from edgefire.errors import EdgefireError, InputError
from edgefire.graph import folds, qdq
from edgefire.graph.editor import Editor
from edgefire.graph.precision import to_fp16, to_fp32
from edgefire.measure.crops import as_seen_by
from edgefire.measure.subjects import as_written, on_cpu
from edgefire.measure.verify import TOLERANCES, Verdict, observe, verify
from edgefire.progress import Track, silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.description import Calibration, FloatLayer
from edgefire.runtime.host import network_input
from edgefire.runtime.model import Model
from edgefire.runtime.options import InputSize

log = logging.getLogger(__name__)

_MAX_CHECK_FRAMES = 500
_RANKING_FRAMES = 6
# The search stops at the first plan that passes, so luck on the check frames is in its favour.
# Spending only part of each limit leaves room for footage that it has not seen.
_BUDGET_SPENT, _DRIFT_SPENT = 0.5, 0.6
_RUN_OF_FRAMES = 4  # unlabelled footage is dealt out in runs: two to calibrate, one to check


def quantize(
    model: Model, size: InputSize, settings: Int8Settings, track: Track = silently
) -> tuple[Model, Verdict]:
    """An FP16 graph with INT8 Q/DQ that passes both as a GPU rounds it and as this CPU runs it."""
    prepared = prepare(model.proto)
    layers = qdq.quantizable_layers(Editor(prepared))
    if not layers:
        raise InputError(f"{model.path} has no convolution with SiLU or ReLU to quantize.")
    reference = on_cpu(model, size)

    with _pool_and_checks(settings) as footage:
        pool, checks = (as_seen_by(model.description, part) for part in footage)
        choice = choose_frames(pool, reference, settings.frames, track)
        wanted = observe(reference, checks, track)
        best_scores = [item.found.scores.max(initial=0) for item in wanted.predictions]
        if max(best_scores, default=0) <= DEFAULT_CONF:
            raise InputError(
                f"The model finds nothing in {checks.name}, so nothing there can show that it "
                "still detects in INT8. Give footage with fire or smoke that it does find."
            )
        log.info("Calibrating on %d frames of %s.", len(choice.footage), pool.name)

        def inputs(footage: Footage) -> Iterator[NDArray[np.float32]]:
            for pixels in track(footage, "Calibrating", len(footage)):
                yield network_input(pixels, model.description, reference.options)

        ranges = measure_ranges(prepared, lambda: inputs(choice.footage), settings.method)
        telling = [index for index, score in enumerate(best_scores) if score > DEFAULT_CONF]
        ranking_inputs = list(inputs(checks.take(telling).thinned(_RANKING_FRAMES)))
        shares = rank_layers(prepared, ranges, ranking_inputs, track)
        record = Calibration(
            data=pool.name,
            frames=len(choice.footage),
            frames_sha256=choice.sha256,
            coverage=choice.coverage,
            method=settings.method.value,
            versions=_versions(),
            int8_layers=len(layers),
            float_layers=[
                FloatLayer(conv.output[0], "no activation follows it, as at the end of a head")
                for conv in Editor(prepared).nodes("Conv", "ConvTranspose")
                if conv.output[0] not in layers
            ],
            ranges=ranges,
        )
        tolerance = dataclasses.replace(
            TOLERANCES["int8"],
            map_loss=settings.max_loss_points / 100 * _BUDGET_SPENT,
            score_drift=TOLERANCES["int8"].score_drift * _DRIFT_SPENT,
        )

        def keeping(count: int) -> Model:
            kept = [
                FloatLayer(name, f"{share:.0%} of the rounding error arises here")
                for name, share in list(shares.items())[:count]
            ]
            return assemble(model, prepared, record, kept)

        @functools.cache
        def attempt(count: int) -> Verdict:
            candidate = keeping(count)
            for way in (on_cpu, as_written):
                verdict = verify(way(candidate, size), wanted, checks, tolerance, track=track)
                if not verdict.passed:
                    break
            outcome = " ".join(verdict.failures) or "It passes."
            log.info("With %d of %d layers kept in float: %s", count, len(layers), outcome)
            return verdict

        count = fewest(lambda count: attempt(count).passed, len(layers) * 3 // 4)
        if count is None:
            raise EdgefireError(
                "INT8 misses the accuracy budget even with most layers in float. Try another "
                "--method, more varied --data, or a larger --max-loss; or fly --fp16."
            )
        return keeping(count), attempt(count)


def prepare(model: onnx.ModelProto) -> onnx.ModelProto:
    """The FP32 graph in the form that is quantized: no copy stands between two layers."""
    if next(item.version for item in model.opset_import if not item.domain) < qdq.OPSET:
        model = onnx.version_converter.convert_version(model, qdq.OPSET)
        model.ir_version = max(model.ir_version, 9)
    return folds.shuffle_transposed_convolutions(folds.fold(to_fp32(model)))


def assemble(
    source: Model, prepared: onnx.ModelProto, record: Calibration, kept: Sequence[FloatLayer]
) -> Model:
    layers = qdq.quantizable_layers(Editor(prepared)).keys() - {layer.name for layer in kept}
    record = dataclasses.replace(
        record, int8_layers=len(layers), float_layers=[*kept, *record.float_layers]
    )
    proto = to_fp16(qdq.insert_qdq(prepared, qdq.Plan(layers, record.ranges)))
    description = dataclasses.replace(source.description, precision="int8", calibration=record)
    return Model(source.path, proto, description)


def fewest(passes: Callable[[int], bool], most: int) -> int | None:
    """The least count that passes: try 0, 1, 3, 7, ... and then bisect."""
    failed, count = -1, 0
    while not passes(count):
        if count >= most:
            return None
        failed, count = count, min(most, 2 * count + 1)
    while count - failed > 1:
        middle = (failed + count) // 2
        failed, count = (failed, middle) if passes(middle) else (middle, count)
    return count


@contextmanager
def _pool_and_checks(settings: Int8Settings) -> Iterator[tuple[Footage, Footage]]:
    """Frames to calibrate from, and others to choose on. A test split is never read."""
    data = settings.data
    if is_dataset(data):
        train, val = read_train_and_val(data)
        checks = labelled_footage(data, "val", val).thinned(_MAX_CHECK_FRAMES)
        yield labelled_footage(data, "train", train), checks
        return
    with open_footage(data, "all") as whole:
        held_out = np.arange(len(whole)) // _RUN_OF_FRAMES % 3 == 1
        pool, held = (np.flatnonzero(mask).tolist() for mask in (~held_out, held_out))
        yield whole.take(pool), whole.take(held)


def _versions() -> dict[str, str]:
    return {
        "edgefire": __version__,
        "onnx": onnx.__version__,
        "onnxruntime": ORT_VERSION,
    }
