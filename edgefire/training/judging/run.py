"""Distilling the second look: gather crops, ask the teacher, train, and set the threshold."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edgefire.data.dataset import Split, read_train_and_val
from edgefire.data.pictures import read_picture
from edgefire.detector import Detector
from edgefire.errors import EdgefireError, InputError
from edgefire.files import prepare_folder
from edgefire.models.judge import FEATURES, Judge
from edgefire.models.judge_file import JudgeCheckpoint, from_imagenet, load_judge, save_judge
from edgefire.progress import Track, silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.sight.boxes import unpack
from edgefire.sight.regions import CROP_PX
from edgefire.sight.scores import MOST_WEAK_CROPS, PROPOSAL_CONF, joint_logit, logit
from edgefire.training.batches import Pictures
from edgefire.training.distant import Donors, find_donors
from edgefire.training.judging.examples import (
    Detect,
    Example,
    examples_of,
    made_up,
    plain_crop,
    random_crop,
    varied_crop,
)
from edgefire.training.judging.teacher import Teacher
from edgefire.training.learner import mixed_precision
from edgefire.training.run import BEST, LAST, fingerprint, prepare_machine
from edgefire.training.settings import JudgeRecipe, Machine, Recipe
from edgefire.training.team import join_team

log = logging.getLogger(__name__)

_BATCH = 64
_MADE_UP, _RANDOM = 16, 7  # of a batch; the rest are examples
_FROZEN_UNITS = 3
_EMBEDDING_GAIN = 2.0
# What a label adds to the teacher's logit. The teacher misses small fires, which people did box.
_EVIDENCE = {True: 3.0, False: -5.0, None: 0.0}
_HARD_WEIGHT = 2.5  # how much more often a false box of the network's is drawn


@dataclass(frozen=True)
class _Lessons:
    examples: list[Example]
    targets: NDArray[np.float32]
    embeddings: NDArray[np.float32]  # the teacher's; zeros where it was not asked


def train_judge(
    data: Path,
    networks: Sequence[Path | None],
    out: Path,
    recipe: JudgeRecipe,
    false_alarms: float,
    machine: Machine,
    track: Track = silently,
    start: Path | None = None,
    names: Sequence[str] | None = None,
) -> None:
    """Train into the folder `out`, going on from its last epoch if it holds a run.

    Every one of `networks` gives its false boxes, and the threshold is set for the last.
    """
    training, validation = read_train_and_val(data, names)
    # A picture that is linked several times, to weigh more, needs cutting up only once.
    copies = Counter(sample.path.resolve() for sample in training.samples)
    samples = {sample.path.resolve(): sample for sample in training.samples}
    training = Split(training.class_names, list(samples.values()))
    donors = find_donors(training)
    if all(len(sample.class_ids) for sample in validation.samples):
        raise InputError(f"The val split of {data} has no empty pictures to set a threshold on.")
    prepare_folder(out)
    with join_team(machine.device) as team, ExitStack() as stack:
        if team.size > 1:
            raise InputError("The second look trains in one process. Start it without torchrun.")
        prepare_machine(machine, team)
        torch.manual_seed(recipe.seed)
        record = msgspec.json.encode((recipe, fingerprint(training))).decode()
        checkpoint = _first_checkpoint(out, start, record)
        detectors = [
            stack.enter_context(Detector(path, PROPOSAL_CONF, threads=machine.threads))
            for path in networks
        ]
        if (done := int(checkpoint.state_tensors.get("epochs", 0))) < recipe.epochs:
            pictures = Pictures(training, Recipe.imgsz)
            teacher = Teacher(recipe.teacher, out / "teacher", team.device)
            lessons = _gather(pictures, detectors, teacher, recipe.taught, track)
            student = _Student(checkpoint, lessons.embeddings.shape[1], team.device)
        for epoch in range(done, recipe.epochs):
            steps = math.ceil(recipe.crops / _BATCH)
            rng = np.random.default_rng([recipe.seed, epoch])
            batches = _batches(pictures, donors, lessons, [copies[path] for path in samples], rng)
            losses = [
                student.step(*next(batches), _rate(recipe, epoch + (step + 1) / steps))
                for step in track(range(steps), f"Epoch {epoch + 1}/{recipe.epochs}", steps)
            ]
            save_judge(student.checkpoint(epoch + 1, record), out / LAST)
            verdict, embedding = np.mean(losses, axis=0)
            log.info(
                "Epoch %d/%d: verdict %.3f, embedding %.3f",
                *(epoch + 1, recipe.epochs, verdict, embedding),
            )
        judge = load_judge(out / LAST).network
        set_threshold(judge, detectors[-1], validation, false_alarms, track)
        save_judge(JudgeCheckpoint(judge, CROP_PX), out / BEST, half=True)


def _first_checkpoint(out: Path, start: Path | None, record: str) -> JudgeCheckpoint:
    if (out / LAST).exists():
        if (checkpoint := load_judge(out / LAST)).state_json != record:
            raise InputError(f"{out} holds a run with other options or data. Choose another --out.")
        return checkpoint
    if (out / BEST).exists():
        raise InputError(f"{out} holds a model but no {LAST} to resume. Choose another --out.")
    if start is None:
        return JudgeCheckpoint(from_imagenet(), CROP_PX)
    checkpoint = load_judge(start)
    checkpoint.state_tensors.pop("epochs", None)
    return checkpoint


def _gather(
    pictures: Pictures, networks: Sequence[Detect], teacher: Teacher, most: int, track: Track
) -> _Lessons:
    """The teacher is slow, so it sees every picture's first crop before any picture's second."""
    ranked = [
        (rank, example)
        for index in track(range(len(pictures)), "Finding crops", len(pictures))
        for rank, example in enumerate(examples_of(index, pictures.load(index), networks))
    ]
    ranked.sort(key=lambda item: (item[0], item[1].label is not None, -item[1].score))
    taught = [example for _, example in ranked[:most]]
    rest = [example for _, example in ranked[most:] if example.label is not None]
    log.info("%d crops, of which the teacher sees %d.", len(taught) + len(rest), len(taught))
    crops = [plain_crop(pictures.load(item.picture).pixels, item.xyxy) for item in taught]
    logits, embeddings = teacher(crops, track)
    odds = np.exp(logits + [_EVIDENCE[item.label] for item in taught])
    targets = np.concatenate([odds / (1 + odds), [bool(item.label) for item in rest]])
    # What all pictures share would otherwise be most of each embedding.
    embeddings = np.pad(embeddings - embeddings.mean(axis=0), ((0, len(rest)), (0, 0)))
    return _Lessons(taught + rest, targets.astype(np.float32), embeddings)


def _batches(
    pictures: Pictures,
    donors: Donors,
    lessons: _Lessons,
    copies: list[int],
    rng: np.random.Generator,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    invented = made_up(pictures.load, donors, rng)
    hard = [item.label is False and item.score > 0 for item in lessons.examples]
    weights = np.where(hard, _HARD_WEIGHT, 1) * [copies[item.picture] for item in lessons.examples]
    while True:
        chosen = rng.choice(len(weights), _BATCH - _MADE_UP - _RANDOM, p=weights / weights.sum())
        examples = [lessons.examples[index] for index in chosen]
        crops = [
            varied_crop(pictures.load(item.picture).pixels, item.xyxy, rng) for item in examples
        ]
        others = [next(invented) for _ in range(_MADE_UP)] + [
            (random_crop(pictures.load(index).pixels, rng), False)
            for index in rng.choice(donors.empty, _RANDOM).tolist()
        ]
        yield (
            torch.from_numpy(np.stack(crops + [crop for crop, _ in others])),
            torch.tensor([*lessons.targets[chosen].tolist(), *(label for _, label in others)]),
            torch.from_numpy(lessons.embeddings[chosen]),
        )


def _rate(recipe: JudgeRecipe, epochs_done: float) -> float:
    done = epochs_done / recipe.epochs
    return recipe.learning_rate * min(1, done / 0.03) * (1 + math.cos(math.pi * done)) / 2


def _in_fp32(conv: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):
        return nn.Conv2d.forward(conv, features.float()).to(features.dtype)


class _Student:
    """Learns the verdict, and beside it the teacher's embedding, which says far more of a crop."""

    def __init__(self, checkpoint: JudgeCheckpoint, embedding_size: int, device: torch.device):
        self._judge, self._device = checkpoint.network.train(), device
        self._judge.body[:_FROZEN_UNITS].eval().requires_grad_(False)
        # In bfloat16, a CPU takes twice as long over the depthwise layers as over all the rest.
        for module in self._judge.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1:
                module.forward = partial(_in_fp32, module)  # type: ignore[method-assign]
        self._embed = nn.Linear(FEATURES, embedding_size, bias=False)
        stored = checkpoint.state_tensors.get("embed")
        if stored is not None and stored.shape == self._embed.weight.shape:
            self._embed.weight.data.copy_(stored)
        both = nn.ModuleList([self._judge, self._embed])
        both.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        learning = [item for item in both.parameters() if item.requires_grad]
        self._optimizer = torch.optim.AdamW(learning, weight_decay=0.01, fused=True)
        self._in_bfloat16 = mixed_precision(device) == torch.bfloat16

    def step(self, crops: Tensor, targets: Tensor, embeddings: Tensor, rate: float) -> list[float]:
        """`embeddings` are those of the batch's first crops."""
        images = crops.to(self._device).permute(0, 3, 1, 2) / 255
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bfloat16):
            features = self._judge.features(images).float()
        logits = self._judge.verdict(features).flatten()
        verdict = functional.binary_cross_entropy_with_logits(logits, targets.to(self._device))
        wanted = embeddings.to(self._device)
        likeness = functional.cosine_similarity(
            self._embed(features[: len(wanted), :, 0, 0]), wanted
        )
        embedding = 1 - likeness.sum() / wanted.any(dim=1).sum().clamp(min=1)
        if not (loss := verdict + _EMBEDDING_GAIN * embedding).isfinite():
            raise EdgefireError("The loss is not finite. Train again with a lower --learning-rate.")
        loss.backward()
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return [verdict.item(), embedding.item()]

    def checkpoint(self, epochs: int, record: str) -> JudgeCheckpoint:
        state = {"embed": self._embed.weight.data, "epochs": torch.tensor(epochs)}
        return JudgeCheckpoint(self._judge, CROP_PX, state, record)


@torch.no_grad()
def set_threshold(
    judge: Judge, network: Detect, validation: Split, false_alarms: float, track: Track = silently
) -> None:
    """Shift the verdicts until the default threshold flags that share of the empty pictures."""
    best = []
    for sample in track(validation.samples, "Setting the threshold", len(validation.samples)):
        pixels = read_picture(sample.path)
        found = unpack(network(pixels))[:MOST_WEAK_CROPS]
        best.append(-math.inf)
        if found:
            crops = np.stack([plain_crop(pixels, box.xyxy) for box in found])
            features = judge.features(torch.from_numpy(crops).permute(0, 3, 1, 2) / 255)
            verdicts = judge.verdict(features).flatten().tolist()
            best[-1] = max(map(joint_logit, [box.score for box in found], verdicts))
    empty = np.array([not len(sample.class_ids) for sample in validation.samples])
    fires, others = np.array(best)[~empty], np.sort(np.array(best)[empty])[::-1]
    # Where the network alone stays within the budget, the verdicts keep their own scale.
    threshold = others[min(int(false_alarms * len(others)), len(others) - 1)] + 1e-2
    threshold = threshold if math.isfinite(threshold) else logit(DEFAULT_CONF)
    judge.verdict.get_parameter("bias").add_(float(logit(DEFAULT_CONF) - threshold))
    log.info(
        "On the val split it flags %d of %d empty pictures, and %d of the %d others.",
        *((others > threshold).sum(), len(others), (fires > threshold).sum(), len(fires)),
    )
