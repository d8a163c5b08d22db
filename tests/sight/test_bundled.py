"""The real second look: which models get it, and its way through export and verify."""

import json
import shutil

import cv2
import numpy as np
import onnx
import pytest

from edgefire import Detector, InputError, scenes
from edgefire.calibration.settings import Int8Settings
from edgefire.data.pictures import find_files, read_picture
from edgefire.export.portable import export
from edgefire.measure.deployed import verify_file
from edgefire.runtime.model import BUNDLED_MODEL, BUNDLED_SECOND_LOOK, file_sha256, load_model
from edgefire.sight import Sight
from edgefire.sight.models import is_bundled
from tests.samples import constant_model, one_fire, write_dataset

FIRE = next(scenes.stills(1, fire_share=1)).pixels
GREEN = np.full((64, 64, 3), (40, 90, 50), np.uint8)


def spoilt(path, change):
    model = onnx.load(BUNDLED_SECOND_LOOK)
    (bias,) = (item for item in model.graph.initializer if item.name == "verdict.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(bias)), bias.name))
    onnx.save(model, path)
    return path


def test_bundled_files_are_one_second_look_and_all_of_them_are_small(tmp_path):
    checkpoint = BUNDLED_SECOND_LOOK.with_suffix(".safetensors")
    assert load_model(BUNDLED_SECOND_LOOK).description.source_sha256 == file_sha256(checkpoint)
    assert verify_file(export(checkpoint, tmp_path / "a.onnx").path, BUNDLED_SECOND_LOOK).passed
    assert sum(path.stat().st_size for path in BUNDLED_MODEL.parent.iterdir()) <= 30e6


def test_a_users_model_gets_a_second_look_only_when_asked(tmp_path):
    model = constant_model(tmp_path / "mine.onnx", one_fire())
    assert Sight(model).look(GREEN).found.scores.tolist() == pytest.approx([0.9])
    seen = Sight(model, second_look=True).look(GREEN)
    assert (len(seen.found), len(seen.doubted)) == (0, 1)
    assert is_bundled(shutil.copy(BUNDLED_MODEL, tmp_path)) and not is_bundled(model)


def test_export_makes_both_files_and_they_see_as_their_sources_do(edgefire, tmp_path):
    edgefire("export", "--fp16", check=True)
    assert "PASS" in edgefire("verify", "second-look-fp16.onnx").stdout
    network, judge = tmp_path / "frw-fp16.onnx", tmp_path / "second-look-fp16.onnx"
    wanted = Sight().look(FIRE).found
    for sight in (Sight(network), Sight(network, second_look_model=judge)):
        assert sight.look(FIRE).found.scores[0] == pytest.approx(wanted.scores[0], abs=0.01)
    assert abs(Detector(conf=0)(FIRE).scores[0] - wanted.scores[0]) > 0.02


def test_int8_is_calibrated_and_checked_on_crops(tmp_path):
    data = write_dataset(tmp_path / "fires", 24, (192, 320))
    result = export(BUNDLED_SECOND_LOOK, tmp_path / "a.onnx", int8=Int8Settings(data))
    assert result.calibration.int8_layers >= 10 and result.verdict.data.startswith("crops of")
    assert verify_file(result.path, data=data).passed
    assert len(Sight(second_look_model=result.path).look(FIRE).found)


def test_verify_catches_a_second_look_that_doubts_everything(tmp_path):
    verdict = verify_file(spoilt(tmp_path / "a.onnx", lambda bias: bias - 30), BUNDLED_SECOND_LOOK)
    assert not verdict.passed


def test_each_model_is_refused_in_the_others_place():
    with pytest.raises(InputError, match="is a second look"):
        Sight(BUNDLED_SECOND_LOOK)
    with pytest.raises(InputError, match="is a detector"):
        Sight(second_look_model=BUNDLED_MODEL)


def test_a_damaged_second_look_does_not_ground_the_network(tmp_path, monkeypatch):
    damaged = spoilt(tmp_path / "a.onnx", lambda bias: bias * np.nan)
    monkeypatch.setattr("edgefire.sight.models.BUNDLED_SECOND_LOOK", damaged)
    seen, alone = Sight().look(FIRE), Detector()(FIRE)
    assert "NaN" in seen.trouble and len(alone)
    np.testing.assert_array_equal(seen.found.xyxy, alone.xyxy)


def test_eval_as_flown_counts_what_run_reports(edgefire, tmp_path):
    (tmp_path / "clear").mkdir()
    for name, pixels in (("a", FIRE), ("b", GREEN), ("c", GREEN)):
        cv2.imwrite(str(tmp_path / "clear" / f"{name}.png"), pixels)
    model = constant_model(tmp_path / "mine.onnx", one_fire())
    lines = edgefire("run", "clear", "--jsonl", "-").stdout.splitlines()
    assert [bool(json.loads(line).get("detections")) for line in lines] == [True, False, False]
    words = ["eval", BUNDLED_MODEL, model, "--data", "clear", "--as-flown", "--json", "-"]
    result = edgefire(*words, check=True)
    flagged = {
        name: row["false_alarms"] for name, row in json.loads(result.stdout)["models"].items()
    }
    assert flagged == {"frw.onnx": 1, "mine.onnx": 3} and "free of fire" in result.stderr
    assert "--as-flown" in edgefire("eval", "--data", "clear", "--no-tile").stderr


def test_labelled_pictures_are_never_taken_for_a_fire_free_folder(edgefire, tmp_path):
    write_dataset(tmp_path / "fires", 2, splits=["val"])
    result = edgefire("eval", "--data", "fires/images/val")
    assert result.returncode == 2 and "free of fire" not in result.stderr


def test_held_out_look_alikes_are_seldom_flagged(real_data):
    photos = [path for path in find_files(real_data / "unboxed/clear") if "kaggle" in path.name]
    with Sight() as sight:
        flagged = [len(sight.look(read_picture(path)).found) > 0 for path in photos[::2]]
    assert len(flagged) > 100 and sum(flagged) <= 2
