"""Holding an engine to the ONNX file that it was built from.

An engine can build and run and still be blind, as when FP16 overflows. So `build` keeps none that
fails here, `engines` sends an unverified one here on its first load, and `doctor` checks again. The
comparison and its limits are those of `edgefire verify`, on rendered fires.
"""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from edgefire.backends.tensorrt.engine import EngineBackend
from edgefire.backends.tensorrt.library import TensorRt
from edgefire.backends.tensorrt.manifest import EngineFile, Manifest
from edgefire.data.footage import rendered_footage
from edgefire.errors import DetectorFault, EdgefireError
from edgefire.measure.accuracy import PROTOCOL_CONF, PROTOCOL_IOU
from edgefire.measure.subjects import as_written
from edgefire.measure.verify import ON_RENDERED, Subject, verify
from edgefire.runtime.model import file_sha256, load_model


def has_source(manifest: Manifest) -> bool:
    source = Path(manifest.onnx)
    try:
        return source.is_file() and file_sha256(source) == manifest.onnx_sha256
    except OSError:
        return False


def verify_engine(trt: TensorRt, file: EngineFile) -> float:
    """Compare raw outputs and boxes with the source's on the CPU. Returns the raw outputs' gap."""
    manifest = file.manifest
    assert manifest is not None
    if not has_source(manifest):
        raise EdgefireError(
            f"The engine cannot be verified, because {manifest.onnx} is gone or has changed. "
            "Put that file back, or build the engine again."
        )
    reference = as_written(load_model(Path(manifest.onnx)), file.input_hw)
    tolerance = ON_RENDERED[file.description.precision]
    with closing(EngineBackend(trt, file, PROTOCOL_CONF, PROTOCOL_IOU)) as backend:
        engine = Subject(file.description, backend.options, backend, backend.raw_outputs)
        verdict = verify(engine, reference, rendered_footage(), tolerance)
    if verdict.raw_gap is None or not verdict.passed:
        reasons = " ".join(verdict.failures)
        raise DetectorFault(f"The engine does not agree with {manifest.onnx}. {reasons}")
    return verdict.raw_gap
