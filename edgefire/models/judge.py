"""The second look's network: is there fire or smoke in this crop?

Its body is MobileNetV4-Conv-S (Qin et al., 2024) up to the pooling, so it can start from ImageNet.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from edgefire.models.layers import ConvUnit, Norm

FEATURES = 960
# Out channels, kernel and stride.
_PLAIN = ((32, 3, 2), (32, 3, 2), (32, 1, 1), (96, 3, 2), (64, 1, 1))
# Out channels, expansion, the depthwise kernels before and after it (0 for none), and stride.
_INVERTED = (
    (96, 3, 5, 5, 2),
    *[(96, 2, 0, 3, 1)] * 4,
    (96, 4, 3, 0, 1),
    (128, 6, 3, 3, 2),
    (128, 4, 5, 5, 1),
    (128, 4, 0, 5, 1),
    (128, 3, 0, 5, 1),
    *[(128, 4, 0, 3, 1)] * 2,
)


class InvertedBottleneck(nn.Sequential):
    def __init__(
        self, in_channels: int, out_channels: int, gain: int, before: int, after: int, stride: int
    ) -> None:
        wide = in_channels * gain
        units = (
            before and ConvUnit(in_channels, in_channels, before, 1, None, groups=in_channels),
            ConvUnit(in_channels, wide, activation="relu"),
            after and ConvUnit(wide, wide, after, stride, "relu", groups=wide),
            ConvUnit(wide, out_channels, activation=None),
        )
        super().__init__(*(unit for unit in units if unit))
        self.residual = stride == 1 and in_channels == out_channels

    def forward(self, features: Tensor) -> Tensor:
        result = super().forward(features)
        return features + result if self.residual else result


class Judge(nn.Module):
    """Takes RGB in 0..1, shaped (batch, 3, side, side)."""

    def __init__(self) -> None:
        super().__init__()
        self.body, width = nn.Sequential(), 3
        for out_channels, size, stride in _PLAIN:
            self.body.append(ConvUnit(width, out_channels, size, stride, "relu"))
            width = out_channels
        for block in _INVERTED:
            self.body.append(InvertedBottleneck(width, *block))
            width = block[0]
        self.body.append(ConvUnit(width, FEATURES, activation="relu"))
        self.verdict = nn.Conv2d(FEATURES, 1, 1)
        for module in self.modules():
            if isinstance(module, Norm):
                module.eps = 1e-5  # as in the ImageNet weights

    def features(self, images: Tensor) -> Tensor:
        """(batch, FEATURES, 1, 1), from which `verdict` makes a logit."""
        return self.body(images).mean((2, 3), keepdim=True)

    def forward(self, images: Tensor) -> Tensor:
        """(batch, 5, 1): a box round the whole crop, as centre and size, and then its score.

        That is a detector's output with one anchor, so whatever runs a detector runs this.
        """
        # Within these logits FP16 still tells the score from 0, so a 0 can only be a fault.
        score = self.verdict(self.features(images)).flatten(2).clamp(-9, 7).sigmoid()
        side = images.shape[-1]
        box = score.new_tensor([side / 2, side / 2, side, side]).view(1, 4, 1)
        return torch.cat([box.expand(len(score), 4, 1), score], dim=1)
