"""One optimization step, and the state that it carries from step to step."""

from __future__ import annotations

import copy
import math

import torch
from torch import Tensor

from edgefire.errors import EdgefireError
from edgefire.models.network import Network
from edgefire.training.batches import Batch
from edgefire.training.loss import DetectionLoss
from edgefire.training.optimizers import Optimizers
from edgefire.training.settings import Recipe
from edgefire.training.team import Team

_FINAL_RATE_SHARE = 0.01  # the FRW paper's
_WARM_UP_EPOCHS = 3
_MAX_GRADIENT_NORM = 10.0
_MAX_AVERAGING_DECAY = 0.9995


def learning_rate(recipe: Recipe, epochs_done: float) -> float:
    """A linear warm-up into the paper's cosine."""
    warm_up = min(1.0, epochs_done / min(_WARM_UP_EPOCHS, recipe.epochs / 30))
    cosine = (1 + math.cos(math.pi * epochs_done / recipe.epochs)) / 2
    return recipe.learning_rate * warm_up * (_FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * cosine)


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """bfloat16 where the hardware has it; else FP16 on a GPU, and none on a CPU."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


class Learner:
    """Trains `network`, and keeps a moving average of its weights in `averaged`."""

    def __init__(self, network: Network, recipe: Recipe, team: Team) -> None:
        self._recipe, self._team, device = recipe, team, team.device
        self._network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.averaged: Network = copy.deepcopy(self._network).eval().requires_grad_(False)
        for stage in [network.backbone.stem, *network.backbone.levels][: recipe.freeze]:
            stage.eval().requires_grad_(False)
        self._forward = team.wrap(self._network)
        self._statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self._loss = DetectionLoss(recipe.box_loss, team, recipe.empty_weight).to(device)
        self._dtype = mixed_precision(device)
        self._scaler = torch.GradScaler(device.type, enabled=self._dtype == torch.float16)
        self._steps = 0
        self._optimizers = Optimizers(network, recipe, self._dtype == torch.bfloat16)
        self._live, self._average = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (network, self.averaged)
        )

    def step(self, batch: Batch, epochs_done: float) -> Tensor:
        """Learn from one batch and return its loss terms, over the whole team."""
        device = self._team.device
        images = batch.pixels.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255
        with torch.autocast(device.type, self._dtype, enabled=self._dtype is not None):
            maps = self._forward(images)
        terms = self._loss(maps, batch.boxes.to(device))
        shared_terms = self._team.mean(terms)
        if not shared_terms.isfinite().all():
            raise EdgefireError("The loss is not finite. Train again with a lower --learning-rate.")

        self._scaler.scale(terms.sum()).backward()
        rate = learning_rate(self._recipe, epochs_done)
        self._optimizers.step(self._scaler, rate, _MAX_GRADIENT_NORM)
        self._team.average(self._statistics)

        # The average spans about the last tenth of the steps so far, so it suits any run's length.
        self._steps += 1
        decay = min(_MAX_AVERAGING_DECAY, self._steps / (self._steps + 10))
        torch._foreach_lerp_(self._average, self._live, 1 - decay)
        return shared_terms

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs besides `averaged`."""
        state = {f"live/{name}": value for name, value in self._network.state_dict().items()}
        state |= self._optimizers.state()
        return state | {"steps": torch.tensor(self._steps), "wise_iou": self._loss.wise_iou.mean}

    def restore(self, averaged: Network, state: dict[str, Tensor]) -> None:
        self.averaged.load_state_dict(averaged.state_dict())
        names = self._network.state_dict()
        self._network.load_state_dict({name: state[f"live/{name}"] for name in names})
        self._optimizers.restore(state)
        self._steps = int(state["steps"])
        self._loss.wise_iou.mean.copy_(state["wise_iou"])
