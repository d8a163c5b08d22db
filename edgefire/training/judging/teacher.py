"""The large model that the second look learns from. It runs on the desk, and never flies.

SigLIP 2 (Tschannen et al., 2025) embeds pictures and phrases alike, so it can say without any
training whether a crop is nearer to phrases for fire or to phrases for its look-alikes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from edgefire.errors import InputError
from edgefire.progress import Track
from edgefire.training.learner import mixed_precision

_BATCH = 16
_FIRE = (
    *("a wildfire", "a forest fire", "flames", "a small fire burning", "burning grass"),
    *("smoke rising from a fire", "a plume of smoke", "thick smoke", "a building on fire"),
    *("distant wildfire smoke on the horizon", "a fire at night", "a fire seen from a drone"),
)
_LOOK_ALIKES = (
    *("fog", "a misty forest", "low clouds in the mountains", "clouds", "haze", "a waterfall"),
    *("a sunset", "sunlight through trees", "the sun's glare", "autumn leaves", "red flowers"),
    *("a lamp", "car lights", "city lights at night", "a red roof", "a building", "a road"),
    *("a forest", "a field", "bare ground", "rocks", "snow", "water", "a landscape", "a room"),
    *("a vehicle", "people"),
)


class Teacher:
    """`name` is on the Hugging Face hub, or a folder. Answers are kept in the folder `cache`."""

    def __init__(self, name: str, cache: Path, device: torch.device) -> None:
        self._name, self._device = name, device
        self._cache = cache / hashlib.sha256(repr((name, _FIRE, _LOOK_ALIKES)).encode()).hexdigest()

    def __call__(
        self, crops: Sequence[NDArray[np.uint8]], track: Track
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For RGB crops: the logit that each shows fire or smoke, and its embedding."""
        self._cache.mkdir(parents=True, exist_ok=True)
        files = [self._cache / hashlib.sha256(crop.tobytes()).hexdigest()[:32] for crop in crops]
        new = [index for index, file in enumerate(files) if not file.exists()]
        starts = range(0, len(new), _BATCH)
        for start in track(starts, "Asking the teacher", len(starts)):
            batch = new[start : start + _BATCH]
            for index, row in zip(batch, self._ask([crops[i] for i in batch]), strict=True):
                partial = self._cache / "partial"
                row.tofile(partial)
                partial.replace(files[index])
        rows = np.stack([np.fromfile(file, np.float16) for file in files]).astype(np.float32)
        return rows[:, 0], rows[:, 1:]

    @torch.inference_mode()
    def _ask(self, crops: list[NDArray[np.uint8]]) -> NDArray[np.float16]:
        model, phrases = self._loaded
        pixels = torch.from_numpy(np.stack(crops)).to(self._device).permute(0, 3, 1, 2) / 127.5 - 1
        # At the crops' own size it takes half the time that it does at its usual 224 px.
        seen = model.vision_model(pixels.to(model.dtype), interpolate_pos_encoding=True)
        embeddings = torch.nn.functional.normalize(seen.pooler_output.float())
        fire, other = (embeddings @ phrases.T).split([len(_FIRE), len(_LOOK_ALIKES)], dim=1)
        logits = fire.logsumexp(1, keepdim=True) - other.logsumexp(1, keepdim=True)
        return torch.cat([logits, embeddings], dim=1).half().cpu().numpy()

    @cached_property
    def _loaded(self) -> tuple[Any, torch.Tensor]:
        from transformers import AutoModel, AutoTokenizer

        try:
            model = AutoModel.from_pretrained(self._name).to(self._device).eval()
            tokenizer = AutoTokenizer.from_pretrained(self._name)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the teacher {self._name}: {error}") from error
        texts = [f"a photo of {phrase}." for phrase in (*_FIRE, *_LOOK_ALIKES)]
        tokens = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")
        said = model.text_model(tokens.input_ids.to(self._device)).pooler_output
        phrases = torch.nn.functional.normalize(said) * model.logit_scale.exp()
        del model.text_model
        return model.to(mixed_precision(self._device) or torch.float32), phrases
