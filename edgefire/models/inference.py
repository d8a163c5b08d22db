"""A torch network behind the runtime's interface, for validation and for checking exports."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from edgefire.models.judge import Judge
from edgefire.models.network import Network
from edgefire.runtime.boxes import BoxDecoder
from edgefire.runtime.host import propose_from_maps, propose_from_rows


class TorchNetwork:
    takes_bytes = False

    def __init__(self, network: Network | Judge) -> None:
        self._network = network

    @torch.inference_mode()
    def outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        device = next(self._network.parameters()).device
        result = self._network(torch.from_numpy(images).to(device))
        parts = [result] if isinstance(self._network, Judge) else [*result[0], *result[1]]
        return [part.contiguous().cpu().numpy() for part in parts]

    def propose(self, images: NDArray[np.float32], decoder: BoxDecoder) -> None:
        outputs = self.outputs(images)
        if isinstance(self._network, Judge):
            propose_from_rows(outputs[0][0], decoder)
        else:
            propose_from_maps(outputs, decoder)
