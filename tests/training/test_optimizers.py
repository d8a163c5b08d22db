import torch

from edgefire.models.architecture import ARCHITECTURES
from edgefire.models.network import Network
from edgefire.training.optimizers import Optimizers
from edgefire.training.settings import Recipe


def muon_step(has_bfloat16):
    """One layer's update, and the types that matrices were multiplied in."""
    torch.manual_seed(0)
    stage = Network(ARCHITECTURES["frw"], 2).backbone.levels[0]
    stage = stage.to(memory_format=torch.channels_last)
    kernel = stage[0].conv.weight
    before = kernel.detach().clone()
    for parameter in stage.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizers = Optimizers(stage, Recipe(optimizer="muon"), has_bfloat16)
    with torch.profiler.profile(record_shapes=True) as profile:
        optimizers.step(torch.GradScaler("cpu", enabled=False), 0.01, 10)
    products = [event for event in profile.events() if event.name == "aten::mm"]
    return kernel.detach() - before, {event.input_dtypes[0] for event in products}


def test_muon_takes_the_same_step_without_bfloat16():
    (usual, usual_types), (ours, our_types) = muon_step(True), muon_step(False)
    assert our_types == {"float"} != usual_types
    assert 0 < (ours - usual).norm() < 0.05 * usual.norm()
