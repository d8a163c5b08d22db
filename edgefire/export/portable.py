"""Writing a portable ONNX file, which is kept only if it passes the gate against its source."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx

from edgefire.calibration.quantize import quantize
from edgefire.calibration.settings import Int8Settings
from edgefire.data.footage import rendered_footage
from edgefire.errors import EdgefireError, InputError
from edgefire.files import atomic_path
from edgefire.graph.precision import to_fp16, to_fp32
from edgefire.graph.qdq_rules import find_violations
from edgefire.measure.subjects import as_written, from_checkpoint, on_cpu
from edgefire.measure.verify import ON_RENDERED, Subject, Verdict, verify
from edgefire.progress import Track, silently
from edgefire.runtime.description import METADATA_KEY, MODEL_FORMAT, Calibration, Precision
from edgefire.runtime.model import BUNDLED_MODEL, Model, file_sha256, load_model
from edgefire.runtime.options import InputSize, check_fits, check_input_size


@dataclass(frozen=True)
class Exported:
    path: Path
    precision: Precision
    fixed_hw: tuple[int, int] | None
    verdict: Verdict  # for INT8 on the user's footage, otherwise on rendered fires
    calibration: Calibration | None


def export(
    source: Path | None = None,
    target: Path | None = None,
    *,
    fp16: bool = False,
    int8: Int8Settings | None = None,
    imgsz: InputSize | None = None,
    track: Track = silently,
) -> Exported:
    """Export a checkpoint or an ONNX file; by default the bundled model, into this folder."""
    precision: Precision = "int8" if int8 else "fp16" if fp16 else "fp32"
    source = source or BUNDLED_MODEL
    folder = Path() if source.parent == BUNDLED_MODEL.parent else source.parent
    target = target or folder / f"{source.stem}-{precision}.onnx"
    if not source.is_file():
        raise InputError(f"There is no model file {source}.")
    if target.suffix.lower() != ".onnx" or (target.exists() and target.samefile(source)):
        raise InputError(f"Cannot export to {target}. Name an .onnx file other than the source.")
    if imgsz is not None:
        check_input_size(imgsz)

    with atomic_path(target) as scratch:
        model, reference = _open_source(source, imgsz)
        size, on_footage = reference.options.size, None
        if int8:
            model, on_footage = quantize(model, size, int8, track)
        else:
            model = dataclasses.replace(model, proto=(to_fp16 if fp16 else to_fp32)(model.proto))
        described = _described(model, precision, None if imgsz is None else size)
        scratch.write_bytes(described.SerializeToString())
        try:
            written = load_model(scratch)
            if violations := find_violations(written.proto):
                raise EdgefireError(f"It breaks TensorRT's rules. {violations[0]}")
            tolerance = ON_RENDERED[precision]
            verdict = verify(on_cpu(written, size), reference, rendered_footage(), tolerance)
            verdict.require("It disagrees with its source.")
        except EdgefireError as error:
            raise EdgefireError(f"{target} was not written. {error}") from error
    calibration = written.description.calibration
    return Exported(target, precision, written.fixed_hw, on_footage or verdict, calibration)


def _open_source(source: Path, imgsz: InputSize | None) -> tuple[Model, Subject]:
    """The source as a graph, and a way to run it that does not go through the export."""
    square = (imgsz, imgsz) if isinstance(imgsz, int) else imgsz
    if source.suffix.lower() == ".onnx":
        model = load_model(source)
        if model.description.precision == "int8":
            raise InputError(f"{source} is INT8. Export from the float model that it came from.")
        return model, as_written(model, model.input_size((model.fixed_hw and imgsz) or square))

    from edgefire.export.from_torch import judge_to_onnx, to_onnx
    from edgefire.models.judge_file import JudgeCheckpoint, load_any

    checkpoint = load_any(source)
    if isinstance(checkpoint, JudgeCheckpoint):
        check_fits(source, square := (checkpoint.long_side,) * 2, imgsz)
        proto = judge_to_onnx(checkpoint.network, checkpoint.long_side)
    else:
        proto = to_onnx(checkpoint.network)
    return Model(source, proto, checkpoint.description), from_checkpoint(checkpoint, square)


def _described(model: Model, precision: Precision, fixed_hw: InputSize | None) -> onnx.ModelProto:
    proto, graph = model.proto, model.proto.graph
    description = dataclasses.replace(
        model.description,
        format=MODEL_FORMAT,
        precision=precision,
        source_sha256=file_sha256(model.path),
    )
    if isinstance(fixed_hw, tuple):
        description = dataclasses.replace(description, long_side=max(fixed_hw))
        strided = [(graph.input[0], 1)]
        if description.layout == "maps":
            strided += zip(graph.output, description.strides * 2, strict=True)
        for value, stride in strided:
            for dimension, side in zip(value.type.tensor_type.shape.dim[2:], fixed_hw, strict=True):
                dimension.dim_value = side // stride
    metadata = {item.key: item.value for item in proto.metadata_props}
    metadata[METADATA_KEY] = msgspec.json.encode(description).decode()
    onnx.helper.set_model_props(proto, metadata)
    return proto
