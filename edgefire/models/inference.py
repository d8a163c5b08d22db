"""A torch network behind the runtime's interface, for validation and for checking exports."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from edgefire.models.network import Network
from edgefire.runtime.boxes import BoxDecoder
from edgefire.runtime.host import propose_from_maps


class TorchNetwork:
    takes_bytes = False

    def __init__(self, network: Network) -> None:
        self._network = network

    @torch.inference_mode()
    def outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        device = next(self._network.parameters()).device
        class_logits, box_logits = self._network(torch.from_numpy(images).to(device))
        return [level.contiguous().cpu().numpy() for level in (*class_logits, *box_logits)]

    def propose(self, images: NDArray[np.float32], decoder: BoxDecoder) -> None:
        propose_from_maps(self.outputs(images), decoder)
