"""Opening an ONNX model: ours, which describes itself, or a stock Ultralytics export.

`load_model` checks the file and gives a `Model`, which is what a back end or a build starts from.
"""

from __future__ import annotations

import ast
import dataclasses
import hashlib
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from edgefire.errors import DetectorFault, InputError
from edgefire.files import read_limited
from edgefire.graph.imported import without_top_k
from edgefire.runtime.description import (
    BOX_OUTPUTS,
    CLASS_OUTPUTS,
    METADATA_KEY,
    MODEL_FORMAT,
    STRIDES,
    Description,
    decode_versioned,
)
from edgefire.runtime.host import count_anchors
from edgefire.runtime.options import InputSize, check_fits

BUNDLED_MODEL = Path(__file__).parents[1] / "bundled" / "frw.onnx"
BUNDLED_CHECKPOINT = BUNDLED_MODEL.with_suffix(".safetensors")
BUNDLED_SECOND_LOOK = BUNDLED_MODEL.with_name("second-look.onnx")
MAX_MODEL_BYTES = 1 << 30


@dataclass(frozen=True)
class Model:
    path: Path
    proto: onnx.ModelProto
    description: Description

    @property
    def fixed_hw(self) -> tuple[int, int] | None:
        _, _, height, width = shape_of(self.proto.graph.input[0])
        return (height, width) if height and width else None

    def input_size(self, wanted: InputSize | None) -> InputSize:
        """The size to run at."""
        if fixed := self.fixed_hw:
            check_fits(self.path, fixed, wanted)
        return fixed or (self.description.long_side if wanted is None else wanted)


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    """A free dimension is 0."""
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def file_sha256(path: Path) -> str:
    return hashlib.sha256(read_limited(path, MAX_MODEL_BYTES)).hexdigest()


def is_from(bundled: Path, *sha256: str) -> bool:
    """Whether one of these digests is that of a bundled ONNX file, or of its checkpoint."""
    files = (bundled, bundled.with_suffix(".safetensors"))
    return any(sha256) and any(file_sha256(file) in sha256 for file in files)


def load_model(path: Path) -> Model:
    proto = _parse(path)
    metadata = {item.key: item.value for item in proto.metadata_props}
    shapes = [shape_of(value) for value in proto.graph.input]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][0] > 1 or shapes[0][1] != 3:
        raise InputError(f"{path} takes {shapes}, but edgefire feeds [1, 3, height, width].")
    if METADATA_KEY in metadata:
        description = decode_versioned(metadata[METADATA_KEY], Description, MODEL_FORMAT, path)
    else:
        description = describe_ultralytics(metadata, path)
        if metadata.get("end2end") == "True":
            proto = without_top_k(proto, len(description.class_names)) or proto
        description = _with_its_strides(description, proto)
    _check_outputs(proto, description, path)
    return Model(path, proto, description)


def describe_ultralytics(metadata: Mapping[str, str], path: Path) -> Description:
    if "names" not in metadata:
        raise InputError(
            f"{path} does not name its classes, so its outputs cannot be read with certainty. "
            "Export it with edgefire or with Ultralytics."
        )
    if (task := metadata.get("task", "detect")) != "detect":
        raise InputError(
            f"{path} is a model for the task '{task}', but edgefire runs only 'detect'."
        )
    try:
        names = msgspec.convert(ast.literal_eval(metadata["names"]), dict[int, str], strict=False)
        sides = msgspec.json.decode(metadata.get("imgsz", "[640]"), type=list[int])
        return Description(
            class_names=tuple(names[index] for index in range(len(names))),
            layout="ultralytics",
            long_side=max(sides),
            resampling="bilinear",
        )
    except (ValueError, SyntaxError, KeyError, TypeError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} has damaged metadata: {error}.") from error


def _with_its_strides(description: Description, proto: onnx.ModelProto) -> Description:
    """P2 and P6 models have a fourth level, which only their number of anchors reveals."""
    (_, _, height, width), rows = shape_of(proto.graph.input[0]), shape_of(proto.graph.output[0])
    for strides in ((4, *STRIDES), (*STRIDES, 64)):
        if height and rows[-1:] == [count_anchors((height, width), strides)]:
            return dataclasses.replace(description, strides=strides)
    return description


def _parse(path: Path) -> onnx.ModelProto:
    if path.suffix.lower() in {".safetensors", ".pt"}:
        command = shlex.join(["edgefire", "export", str(path)])
        raise InputError(f"{path} is a checkpoint. Use the ONNX file that this makes: {command}")
    contents = read_limited(path, MAX_MODEL_BYTES)
    try:
        proto = onnx.load_model_from_string(contents)
        if not (proto.graph.node and proto.graph.output):
            raise DecodeError
    except DecodeError as error:
        raise InputError(f"{path} is cut short, or is not an ONNX model.") from error
    for tensor in _tensors(proto):
        if tensor.data_location == tensor.EXTERNAL:
            raise InputError(f"{path} keeps weights in other files. Export it as a single file.")
        # A ReLU can turn NaN into zero, and a branch that runs on demand may not run for hours.
        if tensor.data_type not in (tensor.FLOAT, tensor.FLOAT16):
            continue
        try:
            values = onnx.numpy_helper.to_array(tensor)
        except ValueError as error:
            raise InputError(f"The weights '{tensor.name}' in {path} are damaged.") from error
        if np.isnan(values).any():
            raise DetectorFault(f"The weights '{tensor.name}' in {path} hold NaN. Export it again.")
    try:
        onnx.checker.check_model(contents)
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"{path} is not valid ONNX: {str(error).splitlines()[0]}") from error
    return proto


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor, wherever it is: in a constant, a subgraph, a function or a sparse tensor."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type is not None:
                for part in [value] if isinstance(value, Message) else value:
                    yield from _tensors(part)


def _check_outputs(proto: onnx.ModelProto, description: Description, path: Path) -> None:
    found = {value.name: shape_of(value) for value in proto.graph.output}
    first, classes = next(iter(found.values()), []), len(description.class_names)
    if description.layout == "maps":
        wanted = f"{', '.join(CLASS_OUTPUTS + BOX_OUTPUTS)} for {classes} classes"
        fits = tuple(found) == CLASS_OUTPUTS + BOX_OUTPUTS and first[1:2] == [classes]
        fits &= description.strides == STRIDES
    else:
        wanted = f"one output of [1, {4 + classes}, anchors], with no NMS in the model"
        fits = len(found) == 1 and len(first) == 3 and first[1] in (0, 4 + classes)
    if description.layout == "verdict":
        wanted, fits = "one output of [1, 5, 1]", list(found.values()) == [[1, 5, 1]]
    if not fits:
        raise InputError(f"{path} gives {found}, but edgefire reads {wanted}.")
