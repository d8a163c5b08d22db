"""Engine files: a plain plan with our manifest beside it, or Ultralytics' header and plan.

A plan does not say what its outputs mean or where it came from, so the manifest does. It also
records whether the engine has passed `deploy.gate`.
"""

from __future__ import annotations

import hashlib
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgefire.errors import InputError
from edgefire.files import atomic_path, read_limited
from edgefire.runtime.description import Description, decode_versioned
from edgefire.runtime.model import BUNDLED_MODEL, MAX_MODEL_BYTES, describe_ultralytics
from edgefire.runtime.options import InputSize, check_input_size

MANIFEST_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What an engine was made from, and for. docs/gpu.md specifies each field."""

    format: int = MANIFEST_FORMAT
    description: Description
    input_hw: tuple[int, int]
    tensorrt: str
    gpu: str
    onnx: str
    onnx_sha256: str
    plan_sha256: str
    largest_gap: float | None  # None until it is verified

    @property
    def rebuild_command(self) -> str:
        return build_command(Path(self.onnx), self.input_hw, self.description.precision == "fp16")


@dataclass(frozen=True)
class EngineFile:
    path: Path
    plan: bytes
    description: Description
    input_hw: tuple[int, int]
    manifest: Manifest | None  # Ultralytics' have none


def build_command(model: Path, size: InputSize | None = None, fp16: bool = False) -> str:
    words = ["edgefire", "build"]
    if model.resolve() != BUNDLED_MODEL.resolve():
        words.append(f"./{model}" if str(model).startswith("-") else str(model))
    if fp16:
        words.append("--fp16")
    if size is not None:
        words += ["--imgsz", f"{size[0]}x{size[1]}" if isinstance(size, tuple) else str(size)]
    return shlex.join(words)


def manifest_path(engine: Path) -> Path:
    return engine.with_name(f"{engine.name}.json")


def read_manifest(engine: Path) -> Manifest:
    path = manifest_path(engine)
    return decode_versioned(read_limited(path, MAX_MODEL_BYTES), Manifest, MANIFEST_FORMAT, path)


def write_manifest(engine: Path, manifest: Manifest) -> None:
    with atomic_path(manifest_path(engine)) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def write_engine(path: Path, plan: bytes, manifest: Manifest) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(plan)
    write_manifest(path, manifest)


def read_engine(path: Path) -> EngineFile:
    contents = read_limited(path, MAX_MODEL_BYTES)
    engine = _read_ultralytics(path, contents) or _read_ours(path, contents)
    check_input_size(engine.input_hw)
    return engine


def _read_ours(path: Path, plan: bytes) -> EngineFile:
    if not manifest_path(path).exists():
        raise InputError(
            f"{path} has no {manifest_path(path).name} beside it, so its outputs cannot be read "
            "with certainty. Copy that file too, or make the engine with: edgefire build MODEL"
        )
    manifest = read_manifest(path)
    if hashlib.sha256(plan).hexdigest() != manifest.plan_sha256:
        raise InputError(
            f"{path} is damaged, or is not the engine that its manifest describes. "
            f"Rebuild it: {manifest.rebuild_command}"
        )
    return EngineFile(path, plan, manifest.description, manifest.input_hw, manifest)


def _read_ultralytics(path: Path, contents: bytes) -> EngineFile | None:
    """Theirs start with the length of a JSON header, in four bytes."""
    end = 4 + int.from_bytes(contents[:4], "little")
    if end > len(contents):
        return None
    try:
        header = msgspec.json.decode(contents[4:end], type=dict[str, object])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    as_text = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in header.items()
    }
    description = describe_ultralytics(as_text, path)
    sides = json.loads(as_text.get("imgsz", "[640]"))
    return EngineFile(path, contents[end:], description, (sides[0], sides[-1]), None)
