"""The ways in which a model file can take part in a comparison."""

from __future__ import annotations

from typing import TYPE_CHECKING

from edgefire.backends.cpu import DenseNetwork, open_cpu_network
from edgefire.graph.precision import to_fp32
from edgefire.measure.verify import Subject, on_host
from edgefire.runtime.model import Model
from edgefire.runtime.options import InputSize

if TYPE_CHECKING:
    from edgefire.models.checkpoint import Checkpoint
    from edgefire.models.judge_file import JudgeCheckpoint


def from_checkpoint(checkpoint: Checkpoint | JudgeCheckpoint, size: InputSize | None) -> Subject:
    """The network as it was trained, with its branches and batch norms. Needs torch."""
    from edgefire.models.inference import TorchNetwork

    network = TorchNetwork(checkpoint.network)
    return on_host(network, network.outputs, checkpoint.description, size or checkpoint.long_side)


def as_written(model: Model, size: InputSize) -> Subject:
    """The graph's own layers, in FP32 arithmetic. For INT8, with the rounding that a GPU does."""
    network = DenseNetwork(to_fp32(model.proto), model.description)
    return on_host(network, network.outputs, model.description, size)


def on_cpu(model: Model, size: InputSize) -> Subject:
    """Boxes as `Detector` finds them on a CPU, and the raw outputs of the graph as written."""
    outputs = as_written(model, size).outputs
    return on_host(open_cpu_network(model), outputs, model.description, size)
