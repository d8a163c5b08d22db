import dataclasses

import pytest
import torch

from edgefire import InputError
from edgefire.models.architecture import parse_architecture
from edgefire.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from edgefire.models.finetune import with_classes
from edgefire.models.network import Network
from edgefire.runtime.model import BUNDLED_CHECKPOINT
from edgefire.training.run import train
from edgefire.training.settings import Machine, Recipe
from tests.models import fork
from tests.samples import write_dataset


@torch.no_grad()
def test_known_classes_keep_their_scores_and_new_ones_start_quiet():
    checkpoint, images = load_checkpoint(BUNDLED_CHECKPOINT), torch.rand(1, 3, 64, 64)
    before = checkpoint.network(images)
    after = with_classes(checkpoint, ["SMOKE", *map(str, range(40)), "Fire"]).eval()(images)
    torch.testing.assert_close(after.box_logits, before.box_logits)
    for old, new in zip(before.class_logits, after.class_logits, strict=True):
        torch.testing.assert_close(new[:, [41, 0]], old, atol=1e-4, rtol=1e-4)
        assert new[:, 1:41].median().sigmoid() < 0.01


def test_imported_checkpoint_is_fine_tuned_and_is_part_of_the_run(tmp_path, caplog):
    data, out = write_dataset(tmp_path / "set", count=4), tmp_path / "run"
    start = fork.save({"model": fork.as_if_trained(fork.yolov8())}, tmp_path / "a.pt")
    recipe, machine = Recipe(epochs=1, batch=2, imgsz=64, learning_rate=1e-5), Machine("cpu", 1)
    with pytest.raises(InputError, match="is not a frw"):
        train(data, out, dataclasses.replace(recipe, arch="frw"), machine, start=start)
    history = train(data, out, recipe, machine, start=start)
    assert "has no person" in caplog.text

    source, tuned = load_checkpoint(start), load_checkpoint(out / "best.safetensors")
    assert (tuned.class_names, tuned.resampling) == (("fire", "smoke"), "area")
    old, new = (item.network.head.classes[0][2].weight for item in (source, tuned))
    torch.testing.assert_close(new, old[[1, 0]], atol=1e-3, rtol=0)

    assert train(data, out, recipe, machine, start=start) == history
    for other in (None, BUNDLED_CHECKPOINT):
        with pytest.raises(InputError, match="--from"):
            train(data, out, recipe, machine, start=other)


def test_silu_weights_are_the_start_of_a_relu_network(tmp_path):
    silu = Network(parse_architecture("frw"), 2)
    save_checkpoint(Checkpoint(silu, ("fire", "smoke"), 64), tmp_path / "silu.safetensors")
    recipe = Recipe("frw+relu", epochs=1, batch=2, imgsz=64, crop=64, learning_rate=0)
    data = write_dataset(tmp_path / "data", 2, fire_share=1)
    train(data, tmp_path / "run", recipe, Machine("cpu", 1), start=tmp_path / "silu.safetensors")
    relu = load_checkpoint(tmp_path / "run" / "last.safetensors").network
    assert not any(isinstance(module, torch.nn.SiLU) for module in relu.modules())
    torch.testing.assert_close(dict(relu.named_parameters()), dict(silu.named_parameters()))


def test_frozen_stages_keep_their_weights_and_their_statistics(tmp_path):
    recipe = Recipe(epochs=1, batch=2, imgsz=64, freeze=2, optimizer="muon")
    data, out = write_dataset(tmp_path / "data", 4), tmp_path / "run"
    train(data, out, recipe, Machine("cpu"), start=BUNDLED_CHECKPOINT)
    before, after = (
        load_checkpoint(path).network.backbone.state_dict()
        for path in (BUNDLED_CHECKPOINT, out / "last.safetensors")
    )
    changed = {name[:8] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"levels.1", "levels.2", "levels.3", "pyramid."}
    with pytest.raises(InputError, match="--freeze needs --from"):
        train(data, tmp_path / "other", recipe, Machine("cpu"))
