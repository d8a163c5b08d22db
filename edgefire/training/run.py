"""A training run: epochs, validation, and a folder from which it resumes."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import torch

from edgefire.cores import usable_cores
from edgefire.data.dataset import Split, read_train_and_val
from edgefire.data.duplicates import warn_of_duplicates
from edgefire.errors import InputError
from edgefire.files import atomic_path
from edgefire.heap import keep_freed_memory
from edgefire.measure import accuracy
from edgefire.models.architecture import DEFAULT_ARCH, parse_architecture
from edgefire.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from edgefire.models.finetune import with_classes, with_relu
from edgefire.models.inference import TorchNetwork
from edgefire.models.network import Network
from edgefire.progress import Track, silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.host import HostPipeline
from edgefire.runtime.model import file_sha256
from edgefire.runtime.options import Options, check_input_size
from edgefire.training.batches import TrainingSet
from edgefire.training.history import Epoch, draw_curves
from edgefire.training.learner import Learner
from edgefire.training.loss import LOSS_NAMES
from edgefire.training.settings import Machine, Recipe
from edgefire.training.team import Team, join_team

log = logging.getLogger(__name__)

BEST, LAST = "best.safetensors", "last.safetensors"
_CROP_EPOCHS_PER_VALIDATION = 5


@dataclass(frozen=True)
class _Record:
    recipe: Recipe
    labels_sha256: str
    history: list[Epoch]
    start_sha256: str = ""


def train(
    data: Path,
    out: Path,
    recipe: Recipe,
    machine: Machine,
    track: Track = silently,
    start: Path | None = None,
    names: Sequence[str] | None = None,
) -> list[Epoch]:
    """Train into the folder `out`, going on from its last epoch if it holds a run.

    A new run begins from the weights of the checkpoint `start`, or else from random ones.
    Under `torchrun` every process calls this, and `out` must be the same folder for all.
    """
    _check(recipe)
    with join_team(machine.device) as team:
        if not team.leads:
            logging.getLogger("edgefire").setLevel(logging.ERROR)
            track = silently
        training, validation = read_train_and_val(data, names)
        if not any(len(sample.class_ids) for sample in validation.samples):
            raise InputError(f"The val split of {data} has no boxes, so it cannot rank the epochs.")
        workers = prepare_machine(machine, team)
        torch.manual_seed(recipe.seed)
        learner = Learner(_first_network(recipe, start, training.class_names), recipe, team)
        # With `start`, the weights say what the architecture is, however --arch spelt it.
        named = dataclasses.replace(recipe, arch=None if start else recipe.arch or DEFAULT_ARCH)
        wanted = _Record(named, fingerprint(training), [], file_sha256(start) if start else "")
        record = _resume(out, wanted, learner)
        if not team.agrees_on(_to_json(record)):
            raise InputError(
                "The processes differ in their options, their data or the epoch to resume from. "
                "Give every machine the same command, and put --out on a disk that all of them see."
            )
        history = record.history
        if team.leads:
            _write_history(history, out)
            paths = ([sample.path for sample in part.samples] for part in (validation, training))
            warn_of_duplicates("val", *paths)
        pictures = TrainingSet(training, recipe, workers, team)
        model = Checkpoint(learner.averaged, training.class_names, recipe.imgsz)

        for index in range(len(history), recipe.epochs):
            epoch = _train_epoch(learner, pictures, recipe, index, track)
            if not team.leads:
                history.append(epoch)
                continue
            if (
                epoch.side_px == recipe.imgsz
                or epoch.number % _CROP_EPOCHS_PER_VALIDATION == 0
                or epoch.number == recipe.epochs
            ):
                scored = validate(model, validation, track)
                epoch = dataclasses.replace(epoch, map50=scored.map50, map50_95=scored.map50_95)
                if all(epoch.fitness >= earlier.fitness for earlier in history):
                    save_checkpoint(model, out / BEST, half=True)
            history.append(epoch)
            last = dataclasses.replace(
                model, state_tensors=learner.state(), state_json=_to_json(record)
            )
            save_checkpoint(last, out / LAST)
            _write_history(history, out)
            log.info(_describe(epoch, recipe))
    return history


def _check(recipe: Recipe) -> None:
    if recipe.optimizer not in ("adamw", "muon"):
        raise InputError(f"No optimizer '{recipe.optimizer}'. Choose adamw or muon.")
    if recipe.box_loss not in ("wiou", "ciou"):
        raise InputError(f"No box loss '{recipe.box_loss}'. Choose wiou or ciou.")
    parse_architecture(recipe.arch or DEFAULT_ARCH)
    check_input_size(recipe.imgsz)
    check_input_size(recipe.crop)


def _first_network(recipe: Recipe, start: Path | None, class_names: tuple[str, ...]) -> Network:
    architecture = parse_architecture(recipe.arch or DEFAULT_ARCH)
    if start is None:
        if recipe.freeze:
            raise InputError("--freeze needs --from: random weights are not worth keeping.")
        return Network(architecture, len(class_names))
    checkpoint = load_checkpoint(start)
    if recipe.arch and not checkpoint.network.architecture.is_variant_of(architecture):
        raise InputError(f"{start} is not a {recipe.arch}. Leave out --arch to fine-tune it.")
    if architecture.activation == "relu":
        checkpoint = with_relu(checkpoint)
    return with_classes(checkpoint, class_names)


def _to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def prepare_machine(machine: Machine, team: Team) -> int:
    """Returns the number of processes that are to prepare this one's pictures."""
    on_gpu = team.device.type == "cuda"
    where = torch.cuda.get_device_name(team.device) if on_gpu else "CPU"
    log.info("Training on %s%s.", where, f", in {team.size} processes" * (team.size > 1))
    if machine.threads:
        torch.set_num_threads(machine.threads)
        cv2.setNumThreads(machine.threads)
    if not on_gpu:
        keep_freed_memory()
    cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    spare = max(0, min(8, cores - 1)) if on_gpu else 0
    return spare if machine.workers is None else machine.workers


def fingerprint(split: Split) -> str:
    """Names the training data without its place on disk, so a run can move between machines."""
    digest = hashlib.sha256(_to_json(split.class_names).encode())
    for sample in split.samples:
        digest.update(os.fsencode(sample.path.name))
        digest.update(sample.unit_xyxy.tobytes() + sample.class_ids.tobytes())
    return digest.hexdigest()


def _resume(out: Path, wanted: _Record, learner: Learner) -> _Record:
    if not (out / LAST).exists():
        # A run killed between its first two saves has written no epoch into its history.
        history = out / "history.json"
        if (out / BEST).exists() and not (history.exists() and history.read_text() == "[]"):
            raise InputError(f"{out} holds a model but no {LAST} to resume. Choose another --out.")
        return wanted
    checkpoint = load_checkpoint(out / LAST)
    if not checkpoint.state_json:
        raise InputError(f"{out / LAST} holds no training state. Choose another --out.")
    stored = msgspec.json.decode(checkpoint.state_json, type=_Record)
    now = dataclasses.asdict(wanted.recipe)
    differences = [
        f"--{name.replace('_', '-')} {value}"
        for name, value in dataclasses.asdict(stored.recipe).items()
        if value != now[name] and value is not None
    ] + ["other training data"] * (stored.labels_sha256 != wanted.labels_sha256)
    if stored.start_sha256 != wanted.start_sha256:
        differences.append("--from other weights" if stored.start_sha256 else "no --from")
    if differences:
        raise InputError(
            f"{out} holds a run with {', '.join(differences)}. "
            "Repeat that to resume it, or choose another --out."
        )
    learner.restore(checkpoint.network, checkpoint.state_tensors)
    log.info("Resuming after epoch %d.", len(stored.history))
    return stored


def _train_epoch(
    learner: Learner, pictures: TrainingSet, recipe: Recipe, index: int, track: Track
) -> Epoch:
    started, steps = time.perf_counter(), pictures.steps(index)
    batches = track(pictures.batches(index), f"Epoch {index + 1}/{recipe.epochs}", steps)
    terms = [learner.step(batch, index + step / steps) for step, batch in enumerate(batches, 1)]
    losses = dict(zip(LOSS_NAMES, torch.stack(terms).mean(0).tolist(), strict=True))
    seconds = time.perf_counter() - started
    return Epoch(index + 1, recipe.side_at(index), seconds, pictures.count(index), losses)


def validate(model: Checkpoint, split: Split, track: Track = silently) -> accuracy.Accuracy:
    """Score through the letterbox, decoding and NMS that fly."""
    options = Options(accuracy.PROTOCOL_CONF, accuracy.PROTOCOL_IOU, model.long_side)
    pipeline = HostPipeline(TorchNetwork(model.network), model.description, options)
    predictions = accuracy.predict(pipeline, split, track)
    return accuracy.score(predictions, model.class_names, split, DEFAULT_CONF)


def _write_history(history: list[Epoch], out: Path) -> None:
    with atomic_path(out / "history.json") as scratch:
        scratch.write_text(_to_json(history))
    if history:
        draw_curves(history, out / "curves.png")


def _describe(epoch: Epoch, recipe: Recipe) -> str:
    parts = [
        f"Epoch {epoch.number}/{recipe.epochs} at {epoch.side_px} px",
        f"{epoch.pictures / epoch.seconds:.0f} pictures/s",
        *(f"{name} {value:.3f}" for name, value in epoch.losses.items()),
    ]
    if epoch.map50 is not None:
        parts.append(f"mAP50 {epoch.map50:.3f}, mAP50-95 {epoch.map50_95:.3f}")
    return ", ".join(parts)
