"""`edgefire train-second-look`, with the real teacher and the real ImageNet weights."""

import cv2
import numpy as np
import pytest
import torch

from edgefire import Detector, InputError, scenes
from edgefire.data.dataset import read_split
from edgefire.models.judge_file import from_imagenet, load_judge
from edgefire.progress import silently
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.model import BUNDLED_SECOND_LOOK
from edgefire.sight import Sight
from edgefire.sight.scores import PROPOSAL_CONF
from edgefire.training.judging.run import set_threshold, train_judge
from edgefire.training.judging.teacher import Teacher
from edgefire.training.settings import JudgeRecipe, Machine
from tests.samples import constant_model, one_fire, write_dataset
from tests.tools import missing, need


@pytest.fixture(autouse=True)
def hub():
    need("transformers", module=True)  # before `private_cache`, so that downloads are kept
    try:
        from_imagenet()
    except InputError:
        missing("the Hugging Face hub")


def test_one_command_trains_a_second_look_that_flies(edgefire, tmp_path):
    from huggingface_hub.constants import HF_HOME

    data = write_dataset(tmp_path / "fires", 10, (192, 320), fire_share=0.6)
    recipe = JudgeRecipe(taught=16, epochs=2, crops=128)
    train_judge(data, [None], tmp_path / "run", recipe, 0, Machine("cpu"))
    first = (tmp_path / "run/best.safetensors").read_bytes()

    # Repeated, it has nothing left to ask or to learn.
    words = "train-second-look --data fires --out run --taught 16 --epochs 2 --crops 128"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        result = edgefire(*words.split(), "--false-alarms", 0, check=True)
    assert "Epoch" not in result.stderr and "flags 0 of" in result.stderr
    assert (tmp_path / "run/best.safetensors").read_bytes() == first
    with pytest.raises(InputError, match="other options"):
        train_judge(data, [None], tmp_path / "run", JudgeRecipe(), 0, Machine("cpu"))

    edgefire("export", "run/best.safetensors", "-o", "judge.onnx", check=True)
    seen = Sight(second_look_model=tmp_path / "judge.onnx").look(
        next(scenes.stills(1, fire_share=1)).pixels
    )
    assert seen.trouble is None and len(seen.found) + len(seen.doubted) > 0


def test_the_teacher_tells_real_fire_from_fog(real_data, tmp_path):
    files = [f"unboxed/fire/deepfire_{n:04}" for n in (332, 627)] + [
        f"wildfire/images/train/forest_train{n:04}" for n in (6, 470)
    ]
    crops = [
        cv2.resize(cv2.imread(f"{real_data / file}.jpg"), (160, 160))[..., ::-1] for file in files
    ]
    logits, _ = Teacher(JudgeRecipe.teacher, tmp_path, torch.device("cpu"))(crops, silently)
    assert (logits > 0).tolist() == [True, True, False, False]


def test_the_threshold_flags_its_share_of_the_empty_pictures_in_flight(tmp_path):
    from edgefire.export.portable import export
    from edgefire.models.judge_file import save_judge

    split = read_split(write_dataset(tmp_path / "clear", 10, fire_share=0, splits=["val"]), "val")
    model = constant_model(tmp_path / "mine.onnx", one_fire())
    checkpoint = load_judge(BUNDLED_SECOND_LOOK.with_suffix(".safetensors"))
    set_threshold(checkpoint.network, Detector(model, PROPOSAL_CONF), split, false_alarms=0.3)
    save_judge(checkpoint, tmp_path / "judge.safetensors")
    sight = Sight(model, second_look_model=export(tmp_path / "judge.safetensors").path, tile=False)
    scores = [sight.look(cv2.imread(str(sample.path))).found.scores for sample in split.samples]
    assert (np.concatenate(scores) > DEFAULT_CONF).sum() == 3
