"""What a model file says about itself.

A `Description` travels with a model from its checkpoint to its ONNX file and its engine, so that
every back end prepares frames and reads outputs as training did.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from edgefire.errors import InputError
from edgefire.runtime.letterbox import Resampling

STRIDES = (8, 16, 32)
DFL_BINS = 16
MAX_CLASSES = 4096
METADATA_KEY = "edgefire"
MODEL_FORMAT = 1

INPUT_NAME = "images"
CLASS_OUTPUTS = tuple(f"classes_{stride}" for stride in STRIDES)
BOX_OUTPUTS = tuple(f"boxes_{stride}" for stride in STRIDES)

Precision = Literal["fp32", "fp16", "int8"]
Record = TypeVar("Record")


@dataclass(frozen=True)
class FloatLayer:
    name: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How an INT8 model was made."""

    data: str  # the name of the dataset, folder or video, without its path
    frames: int
    frames_sha256: str
    coverage: dict[str, int]  # frames that show each class, small objects, or nothing
    method: str
    versions: dict[str, str]
    int8_layers: int
    float_layers: list[FloatLayer]
    ranges: dict[str, float]  # the largest magnitude that each tensor must hold


@dataclass(frozen=True, kw_only=True)
class Description:
    """How to feed a network and read its outputs. docs/formats.md specifies each field."""

    format: int = MODEL_FORMAT
    class_names: tuple[str, ...]
    layout: Literal["maps", "ultralytics", "verdict"] = "maps"
    strides: tuple[int, ...] = STRIDES
    long_side: int
    input: Literal["rgb, 0..1, centred on grey 114"] = "rgb, 0..1, centred on grey 114"
    resampling: Resampling = "area"
    precision: Precision = "fp32"
    source_sha256: str = ""
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.class_names) <= MAX_CLASSES:
            raise InputError(
                f"{len(self.class_names)} classes, but the limit is 1 to {MAX_CLASSES}"
            )
        if not self.strides or not set(self.strides) <= {4, *STRIDES, 64}:
            raise InputError(f"strides of {self.strides}, but edgefire reads 4 to 64")


@dataclass(frozen=True)
class _Versioned:
    format: int


def decode_versioned(text: str | bytes, kind: type[Record], newest: int, path: Path) -> Record:
    """Parse one of our JSON records, refusing a format that a later edgefire wrote."""
    try:
        found = msgspec.json.decode(text, type=_Versioned).format
        if found > newest:
            raise InputError(
                f"{path} has format {found}, but this edgefire reads up to {newest}. "
                "Upgrade edgefire."
            )
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} has damaged metadata: {error}.") from error
