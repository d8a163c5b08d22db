import shutil

import numpy as np
import onnx
import pytest

from edgefire import Detector, EdgefireError, InputError, scenes
from edgefire.backends.cpu import DenseNetwork
from edgefire.export import portable
from edgefire.measure.parity import raw_gap
from edgefire.models.checkpoint import load_checkpoint
from edgefire.models.inference import TorchNetwork
from edgefire.runtime.host import network_input
from edgefire.runtime.model import BUNDLED_CHECKPOINT, BUNDLED_MODEL, file_sha256, load_model
from edgefire.runtime.options import Options

FIRE = next(scenes.stills(1, fire_share=1)).pixels


def test_bundled_files_are_one_model():
    model, checkpoint = load_model(BUNDLED_MODEL), load_checkpoint(BUNDLED_CHECKPOINT)
    assert model.description.source_sha256 == file_sha256(BUNDLED_CHECKPOINT)
    ours, torchs = DenseNetwork(model.proto, model.description), TorchNetwork(checkpoint.network)
    images = network_input(FIRE, model.description, Options(0.25, 0.7, 320))
    assert raw_gap([ours.outputs(images)], [torchs.outputs(images)]) < 1e-4
    assert BUNDLED_MODEL.stat().st_size + BUNDLED_CHECKPOINT.stat().st_size < 15e6


def test_checkpoint_becomes_plain_onnx_that_describes_itself(tmp_path):
    path = portable.export(BUNDLED_CHECKPOINT, tmp_path / "a.onnx").path
    model = load_model(path)
    onnx.checker.check_model(model.proto, full_check=True)
    assert (model.fixed_hw, model.description.class_names) == (None, ("fire", "smoke"))
    assert {node.domain for node in model.proto.graph.node} == {""}
    assert "BatchNormalization" not in {node.op_type for node in model.proto.graph.node}
    assert b"network.py" not in path.read_bytes()


def test_fp16_file_with_a_fixed_size_runs_on_the_cpu(edgefire, tmp_path):
    assert edgefire("export", "--fp16", "--imgsz", "384x640").returncode == 0
    model = load_model(tmp_path / "frw-fp16.onnx")
    onnx.checker.check_model(model.proto, full_check=True)
    assert {tensor.data_type for tensor in model.proto.graph.initializer} == {
        onnx.TensorProto.FLOAT16
    }
    assert (model.fixed_hw, model.description.precision) == ((384, 640), "fp16")
    half, full = Detector(model.path)(FIRE), Detector()(FIRE)
    np.testing.assert_allclose(half.xyxy[0], full.xyxy[0], atol=0.5)


@pytest.mark.parametrize("factor", [1.5, 0, np.nan])
def test_export_that_disagrees_leaves_the_folder_as_it_was(tmp_path, monkeypatch, factor):
    def spoil(proto):
        proto = onnx.ModelProto.FromString(proto.SerializeToString())
        tensor = next(item for item in proto.graph.initializer if "stem.0.weight" in item.name)
        tensor.raw_data = (onnx.numpy_helper.to_array(tensor) * np.float32(factor)).tobytes()
        return proto

    monkeypatch.setattr(portable, "to_fp32", spoil)
    (tmp_path / "a.onnx").write_text("earlier")
    with pytest.raises(EdgefireError, match="was not written"):
        portable.export(target=tmp_path / "a.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_export_never_replaces_its_source(tmp_path):
    source = shutil.copy(BUNDLED_MODEL, tmp_path / "a.onnx")
    with pytest.raises(InputError, match="other than the source"):
        portable.export(source, source, fp16=True)


def test_unwritable_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        portable.export(target=tmp_path / "file" / "a.onnx")
