"""Training batches. Each depends only on the seed and the epoch, so a resumed run repeats them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import psutil
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgefire import scenes
from edgefire.data.dataset import Split
from edgefire.data.pictures import read_picture
from edgefire.training.augment import Augmenter
from edgefire.training.canvas import Scene
from edgefire.training.distant import class_ids_of_fire_and_smoke, find_donors
from edgefire.training.settings import Recipe
from edgefire.training.team import ALONE, Team

_CACHE_SHARE = 0.5  # of the free memory, if every picture were as large as can be


class Batch(NamedTuple):
    pixels: Tensor  # (batch, height, width, 3) RGB bytes
    boxes: Tensor  # (objects, 6): x1, y1, x2, y2, class, index of the picture


class Pictures:
    """A split's pictures, shrunk to `long_side` at most, and kept while there is memory."""

    def __init__(self, split: Split, long_side: int, memory_share: float = _CACHE_SHARE) -> None:
        self._samples, self._long_side = split.samples, long_side
        room = psutil.virtual_memory().available * memory_share / (3 * long_side**2)
        self.load = functools.lru_cache(int(room))(self._read) if memory_share else self._read

    def __len__(self) -> int:
        return len(self._samples)

    def _read(self, index: int) -> Scene:
        sample = self._samples[index]
        pixels = read_picture(sample.path)
        height, width = pixels.shape[:2]
        if (shrink := self._long_side / max(height, width)) < 1:
            height, width = max(1, round(height * shrink)), max(1, round(width * shrink))
            resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
            pixels = np.asarray(resized, np.uint8)
        return Scene(pixels, np.insert(sample.xyxy(height, width), 4, sample.class_ids, axis=1))


class TrainingSet:
    def __init__(self, split: Split, recipe: Recipe, workers: int, team: Team = ALONE) -> None:
        self._recipe, self._workers, self._team = recipe, workers, team
        # Workers start afresh each epoch, so a cache in them would only cost memory.
        self._pictures = Pictures(split, recipe.imgsz, 0 if workers else _CACHE_SHARE / team.size)
        self._rendered = _render(recipe, split.class_names)
        self._donors = find_donors(split) if recipe.distant else None
        self._count = len(self._pictures) + len(self._rendered)
        self._scheduled: tuple[int, list[tuple[int, list[int]]]] = (-1, [])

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
        augment = Augmenter(self._load, self._count, recipe, rng, self._donors)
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

    def _load(self, index: int) -> Scene:
        real = len(self._pictures)
        return self._pictures.load(index) if index < real else self._rendered[index - real]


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
    class_ids = np.array(class_ids_of_fire_and_smoke(class_names, "Rendered pictures show"))
    # The demo and the export check render from seed 0, and must stay unseen.
    return [
        Scene(shot.pixels, np.insert(shot.xyxy, 4, class_ids[shot.class_ids], axis=1))
        for shot in scenes.stills(recipe.rendered, seed=recipe.seed + 1000, fire_share=0.3)
    ]
