"""The paper's AdamW, alone or with Muon on the hidden kernels."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from edgefire.models.network import Network
from edgefire.training.settings import Recipe


class _WithoutBfloat16(TorchFunctionMode):
    """torch's Muon always computes in bfloat16, which is ten times slower where emulated."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].clone() if func is Tensor.bfloat16 else func(*args, **kwargs or {})


class Optimizers:
    """Steps a channels-last network. Biases and norms get no weight decay."""

    def __init__(self, network: Network, recipe: Recipe, has_bfloat16: bool) -> None:
        self._arithmetic = nullcontext if has_bfloat16 else _WithoutBfloat16
        named = {name: item for name, item in network.named_parameters() if item.requires_grad}
        # Muon (Jordan et al., 2024) takes matrices, so it gets flat views of the kernels. As its
        # authors advise, the first and last layers stay with AdamW, as do depthwise kernels.
        self._kernels = {
            name: named.pop(name)
            for name in list(named)
            if recipe.optimizer == "muon"
            and name.endswith("conv.weight")
            and ".stem." not in name
            and named[name].shape[1] > 1
        }
        self._views = {name: nn.Parameter(_flat(item.data)) for name, item in self._kernels.items()}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in named.values() if p.ndim > 1]},
            {"params": [p for p in named.values() if p.ndim == 1], "weight_decay": 0.0},
        ]
        decay = recipe.weight_decay
        adamw = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        self._parts: list[tuple[torch.optim.Optimizer, dict[str, nn.Parameter]]] = [(adamw, named)]
        if views := list(self._views.values()):
            muon = torch.optim.Muon(views, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
            self._parts.append((muon, self._views))

    def step(self, scaler: torch.GradScaler, learning_rate: float, max_norm: float) -> None:
        for name, kernel in self._kernels.items():
            assert kernel.grad is not None
            self._views[name].grad, kernel.grad = _flat(kernel.grad), None
        for optimizer, _ in self._parts:
            scaler.unscale_(optimizer)
        everything = [item for _, named in self._parts for item in named.values()]
        nn.utils.clip_grad_norm_(everything, max_norm, foreach=True)
        for optimizer, _ in self._parts:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            with self._arithmetic():
                scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{key}/{name}": value
            for optimizer, named in self._parts
            for name, parameter in named.items()
            for key, value in optimizer.state[parameter].items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for optimizer, named in self._parts:
            for name, parameter in named.items():
                for key in ("step", "exp_avg", "exp_avg_sq", "momentum_buffer"):
                    if (value := state.get(f"{key}/{name}")) is not None:
                        # The fused optimizer needs its moments in the parameter's memory layout.
                        like = parameter.new_empty(()) if key == "step" else parameter
                        optimizer.state[parameter][key] = torch.empty_like(like).copy_(value)


def _flat(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
