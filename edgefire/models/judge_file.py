"""The second look's checkpoint, and its starting weights from ImageNet."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from safetensors.torch import load_file
from torch import Tensor

from edgefire.errors import InputError
from edgefire.models.checkpoint import (
    JUDGE_KEY,
    Checkpoint,
    load_checkpoint,
    read_tensors,
    write_tensors,
)
from edgefire.models.judge import Judge
from edgefire.models.layers import ConvUnit
from edgefire.runtime.description import Description, decode_versioned

JUDGE_FORMAT = 1
IMAGENET_WEIGHTS = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of the input that they expect
_UNITS_OF_A_BLOCK = ("", ".dw_start", ".pw_exp", ".dw_mid", ".pw_proj")


@dataclass(frozen=True)
class _Header:
    format: int
    side_px: int
    training: str = ""


@dataclass(frozen=True)
class JudgeCheckpoint:
    """One that training can resume from also has the two `state` fields."""

    network: Judge
    long_side: int
    state_tensors: dict[str, Tensor] = field(default_factory=dict)
    state_json: str = ""

    @property
    def description(self) -> Description:
        return Description(
            class_names=("fire or smoke",), layout="verdict", long_side=self.long_side
        )


def save_judge(checkpoint: JudgeCheckpoint, path: Path, half: bool = False) -> None:
    header = msgspec.json.encode(_Header(JUDGE_FORMAT, checkpoint.long_side, checkpoint.state_json))
    metadata = {JUDGE_KEY: header.decode()}
    write_tensors(path, checkpoint.network, checkpoint.state_tensors, metadata, half)


def load_any(path: Path) -> Checkpoint | JudgeCheckpoint:
    """A detector's checkpoint or a second look's."""
    is_judge = path.suffix.lower() == ".safetensors" and JUDGE_KEY in read_tensors(path).metadata
    return load_judge(path) if is_judge else load_checkpoint(path)


def load_judge(path: Path) -> JudgeCheckpoint:
    stored, judge = read_tensors(path), Judge()
    if JUDGE_KEY not in stored.metadata:
        raise InputError(f"{path} is not the checkpoint of a second look.")
    header = decode_versioned(stored.metadata[JUDGE_KEY], _Header, JUDGE_FORMAT, path)
    if header.side_px not in range(32, 1025, 32):
        raise InputError(f"{path} has damaged metadata: crops of {header.side_px} px.")
    try:
        judge.load_state_dict(stored.weights)
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit a second look.") from error
    return JudgeCheckpoint(judge.eval(), header.side_px, stored.state, header.training)


@torch.no_grad()
def from_imagenet() -> Judge:
    """Downloads `IMAGENET_WEIGHTS` (Apache-2.0) from the Hugging Face hub, once."""
    from huggingface_hub import hf_hub_download

    try:
        theirs = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
    except OSError as error:
        raise InputError(f"Cannot download {IMAGENET_WEIGHTS}: {error}") from error
    blocks = sorted({found[0] for key in theirs if (found := re.match(r"blocks\.\d\.\d", key))})
    names = [("conv_stem", "bn1")] + [
        (f"{block}{unit}.conv", f"{block}{unit}.bn" if unit else f"{block}.bn1")
        for block in blocks
        for unit in _UNITS_OF_A_BLOCK
        if f"{block}{unit}.conv.weight" in theirs
    ]
    judge = Judge()
    units = [module for module in judge.modules() if isinstance(module, ConvUnit)]
    for unit, (conv, norm) in zip(units, names, strict=True):
        unit.conv.weight.copy_(theirs[f"{conv}.weight"])
        unit.bn.load_state_dict({key: theirs[f"{norm}.{key}"] for key in unit.bn.state_dict()})
    # Our input is in 0..1, so the first layer takes over the normalization.
    stem, (mean, spread) = units[0], torch.tensor([_MEAN, _SPREAD]).view(2, 1, 3, 1, 1)
    stem.conv.weight /= spread
    stem.bn.get_buffer("running_mean").add_((stem.conv.weight * mean).sum((1, 2, 3)))
    return judge
