"""Checkpoints: safetensors with JSON metadata. Nothing in one is ever executed."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from edgefire.errors import InputError
from edgefire.files import atomic_path, check_size
from edgefire.models.architecture import Architecture
from edgefire.models.imported.archive import MAX_ARCHIVE_BYTES
from edgefire.models.imported.ultralytics import read_ultralytics
from edgefire.models.network import Network
from edgefire.runtime.description import METADATA_KEY, Description, decode_versioned
from edgefire.runtime.letterbox import Resampling

CHECKPOINT_FORMAT = 1
_STATE_PREFIX = "training/"
_STATE_KEY = "training"
JUDGE_KEY = "edgefire second look"  # in the place of `METADATA_KEY`


class Stored(NamedTuple):
    weights: dict[str, Tensor]
    state: dict[str, Tensor]  # what only training needs
    metadata: dict[str, str]


@dataclass(frozen=True)
class _Header:
    format: int
    architecture: Architecture
    class_names: tuple[str, ...]
    long_side: int
    resampling: Resampling = "area"


@dataclass(frozen=True)
class Checkpoint:
    """A trained network. One that training can resume from also has the two `state` fields."""

    network: Network
    class_names: tuple[str, ...]
    long_side: int
    resampling: Resampling = "area"
    state_tensors: dict[str, Tensor] = field(default_factory=dict)
    state_json: str = ""

    @property
    def description(self) -> Description:
        return Description(
            class_names=self.class_names, long_side=self.long_side, resampling=self.resampling
        )


def save_checkpoint(checkpoint: Checkpoint, path: Path, half: bool = False) -> None:
    """Write atomically. `half` stores kernels in FP16; batch-norm statistics stay FP32."""
    header = _Header(
        CHECKPOINT_FORMAT,
        checkpoint.network.architecture,
        checkpoint.class_names,
        checkpoint.long_side,
        checkpoint.resampling,
    )
    metadata = {
        METADATA_KEY: msgspec.json.encode(header).decode(),
        _STATE_KEY: checkpoint.state_json,
    }
    write_tensors(path, checkpoint.network, checkpoint.state_tensors, metadata, half)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read our checkpoint or Ultralytics' onto the CPU, in FP32 and in eval mode."""
    if path.suffix.lower() in (".pt", ".pth"):
        return Checkpoint(*read_ultralytics(path), resampling="bilinear")
    if path.suffix.lower() in (".onnx", ".engine"):
        raise InputError(f"{path} is an export. Name the .safetensors or .pt that it came from.")
    tensors, state, metadata = read_tensors(path)
    if JUDGE_KEY in metadata:
        raise InputError(f"{path} is a second look, not a detector.")
    if METADATA_KEY not in metadata:
        raise InputError(f"{path} is a safetensors file, but not one that edgefire wrote.")
    header = decode_versioned(metadata[METADATA_KEY], _Header, CHECKPOINT_FORMAT, path)
    try:
        # On the meta device, widths that the tensors do not bear out cost no memory.
        with torch.device("meta"):
            network = Network(header.architecture, len(header.class_names))
        network.load_state_dict(tensors, assign=True)
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(f"The weights in {path} do not fit the network that it names.") from error
    return Checkpoint(
        network.float().eval(),
        header.class_names,
        header.long_side,
        header.resampling,
        state,
        metadata.get(_STATE_KEY, ""),
    )


def write_tensors(
    path: Path, network: nn.Module, state: dict[str, Tensor], metadata: dict[str, str], half: bool
) -> None:
    tensors = {
        name: tensor.half() if half and tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    } | {_STATE_PREFIX + name: tensor for name, tensor in state.items()}
    encoded = save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata)
    with atomic_path(path) as scratch:
        scratch.write_bytes(encoded)


def read_tensors(path: Path) -> Stored:
    try:
        check_size(path, MAX_ARCHIVE_BYTES)
        with safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read as a checkpoint: {error}") from error
    state = {
        name.removeprefix(_STATE_PREFIX): tensors.pop(name)
        for name in list(tensors)
        if name.startswith(_STATE_PREFIX)
    }
    return Stored(tensors, state, metadata)
