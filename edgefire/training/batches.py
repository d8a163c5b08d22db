"""Training batches. Each depends only on the seed and the epoch, so a resumed run repeats them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgefire import scenes
from edgefire.data.dataset import Split
from edgefire.data.pictures import read_picture
from edgefire.errors import InputError
from edgefire.text import name_key
from edgefire.training.augment import Augmenter, Scene
from edgefire.training.settings import Recipe
from edgefire.training.team import ALONE, Team

_CACHED_PICTURES = 2048  # 2.5 GB at most, at 640 px


class Batch(NamedTuple):
    pixels: Tensor  # (batch, height, width, 3) RGB bytes
    boxes: Tensor  # (objects, 6): x1, y1, x2, y2, class, index of the picture


class TrainingSet:
    def __init__(self, split: Split, recipe: Recipe, workers: int, team: Team = ALONE) -> None:
        self._samples, self._recipe, self._workers = split.samples, recipe, workers
        self._team = team
        self._rendered = _render(recipe, split.class_names)
        self._count = len(self._samples) + len(self._rendered)
        self._scheduled: tuple[int, list[tuple[int, list[int]]]] = (-1, [])
        # Workers start afresh each epoch, so a cache in them would only cost memory.
        self._load = self._read if workers else functools.lru_cache(_CACHED_PICTURES)(self._read)

    def steps(self, epoch: int) -> int:
        return len(self._schedule(epoch))

    def count(self, epoch: int) -> int:
        """The pictures that the whole team sees in this epoch."""
        return sum(len(indices) for _, indices in self._schedule(epoch))

    def batches(self, epoch: int) -> Iterator[Batch]:
        pinned = self._team.device.type == "cuda"
        batches = _Epoch(self, epoch)
        return iter(DataLoader(batches, None, num_workers=self._workers, pin_memory=pinned))

    def batch(self, epoch: int, step: int) -> Batch:
        """This process's share of the step's pictures."""
        recipe, (side, indices) = self._recipe, self._schedule(epoch)[step]
        indices = indices[self._team.rank :: self._team.size]
        rng = np.random.default_rng([recipe.seed, epoch, step + 1, self._team.rank])
        augment = Augmenter(self._load, self._count, recipe, rng)
        made = [augment(index, side, recipe.composes_at(epoch)) for index in indices]
        pixels = np.stack([cv2.cvtColor(scene.pixels, cv2.COLOR_BGR2RGB) for scene in made])
        boxes = [np.insert(scene.boxes, 5, index, axis=1) for index, scene in enumerate(made)]
        return Batch(torch.from_numpy(pixels), torch.from_numpy(np.concatenate(boxes)))

    def _schedule(self, epoch: int) -> list[tuple[int, list[int]]]:
        """Each step's side and pictures. Batches shrink as the side grows past the crops'."""
        if self._scheduled[0] == epoch:
            return self._scheduled[1]
        recipe, rng = self._recipe, np.random.default_rng([self._recipe.seed, epoch])
        order = rng.permutation(self._count)
        full = round(self._count * recipe.full_size_share) * (recipe.side_at(epoch) < recipe.imgsz)
        steps = []
        for side, part in ((recipe.imgsz, order[:full]), (recipe.side_at(epoch), order[full:])):
            size = max(2, recipe.batch * recipe.side_at(0) // side // self._team.size)
            size *= self._team.size
            steps += [
                (side, part.take(range(start, start + size), mode="wrap").tolist())
                for start in range(0, len(part), size)
            ]
        self._scheduled = epoch, [steps[index] for index in rng.permutation(len(steps))]
        return self._scheduled[1]

    def _read(self, index: int) -> Scene:
        if index >= len(self._samples):
            return self._rendered[index - len(self._samples)]
        sample = self._samples[index]
        pixels = read_picture(sample.path)
        height, width = pixels.shape[:2]
        if (shrink := self._recipe.imgsz / max(height, width)) < 1:
            height, width = max(1, round(height * shrink)), max(1, round(width * shrink))
            resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
            pixels = np.asarray(resized, np.uint8)
        return Scene(pixels, np.insert(sample.xyxy(height, width), 4, sample.class_ids, axis=1))


class _Epoch(Dataset[Batch]):
    def __init__(self, pictures: TrainingSet, epoch: int) -> None:
        self._pictures, self._epoch = pictures, epoch

    def __len__(self) -> int:
        return self._pictures.steps(self._epoch)

    def __getitem__(self, step: int) -> Batch:
        return self._pictures.batch(self._epoch, step)


def _render(recipe: Recipe, class_names: tuple[str, ...]) -> list[Scene]:
    if not recipe.rendered:
        return []
    names = list(map(name_key, class_names))
    if not set(scenes.CLASS_NAMES) <= set(names):
        raise InputError(
            f"Rendered pictures show fire and smoke, but the dataset has {', '.join(class_names)}."
        )
    class_ids = np.array([names.index(name) for name in scenes.CLASS_NAMES])
    # The demo and the export check render from seed 0, and must stay unseen.
    return [
        Scene(shot.pixels, np.insert(shot.xyxy, 4, class_ids[shot.class_ids], axis=1))
        for shot in scenes.stills(recipe.rendered, seed=recipe.seed + 1000, fire_share=0.3)
    ]
