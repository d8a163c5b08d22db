"""Input past a stated limit is refused at once, and damaged input gets one line."""

import inspect
import os
import resource
import struct
import typing
import zlib

import cv2
import numpy as np
import onnx
import pytest
import typer
from typer.testing import CliRunner

from edgefire import Detector, EdgefireError, InputError
from edgefire.cli import app
from edgefire.data.coco import is_coco_file
from edgefire.data.labels import read_lines
from edgefire.data.pictures import read_picture
from edgefire.measure.profiling.result import read_profile
from edgefire.models.checkpoint import load_checkpoint
from edgefire.runtime.model import BUNDLED_MODEL
from edgefire.text import read_yaml
from tests.samples import constant_model, one_fire

FRAME = np.zeros((32, 32, 3), np.uint8)


def test_picture_that_claims_a_gigapixel_is_refused_under_a_memory_cap(edgefire, tmp_path):
    png = bytearray(cv2.imencode(".png", FRAME)[1])
    png[16:24] = struct.pack(">II", 30_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    result = edgefire("run", "a.png", "--device", "cpu", preexec_fn=cap)
    assert result.returncode == 2 and "178 megapixels" in result.stderr


@pytest.mark.parametrize(
    ("name", "read"),
    [
        *[("a.jpg", read_picture), ("a.onnx", Detector), ("a.engine", Detector)],
        *[("a.yaml", read_yaml), ("a.txt", read_lines), ("a.json", is_coco_file)],
        *[("a.safetensors", load_checkpoint), ("a.pt", load_checkpoint), ("a.json", read_profile)],
    ],
)
def test_huge_file_and_endless_pipe_are_refused_unread(tmp_path, name, read):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(40 << 30)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path / name)
    (tmp_path / name).unlink()
    os.mkfifo(tmp_path / name)
    with pytest.raises(InputError, match="not a plain file"):
        read(tmp_path / name)


def test_no_ranged_option_takes_nan():
    """NaN passes a range check, and as a limit it compares false: a gate that cannot fail."""
    commands, tried = typer.main.get_command(app).commands, 0
    for name, command in commands.items():
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        for option in command.params:
            if "float" in str(hints[option.name]) and option.name not in ("conf", "iou"):
                result, tried = CliRunner().invoke(app, [name, option.opts[0], "nan"]), tried + 1
                assert f"Invalid value for '{option.opts[0]}'" in result.output, (name, option.name)
    assert tried > 30


def test_too_many_classes_are_refused(tmp_path):
    names = str(dict.fromkeys(range(5000), "x"))
    with pytest.raises(InputError, match="5000 classes"):
        Detector(constant_model(tmp_path / "a.onnx", one_fire(), names=names))


def test_model_cannot_name_another_file_from_a_subgraph(tmp_path):
    model = onnx.load(constant_model(tmp_path / "a.onnx", one_fire()))
    hidden = onnx.TensorProto(name="w", data_type=1, dims=[1], data_location="EXTERNAL")
    hidden.external_data.add(key="location", value="other.bin")
    body = onnx.helper.make_graph([], "body", [], [], [hidden])
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("body", body))
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="other files"):
        Detector(tmp_path / "a.onnx")


def test_model_with_damaged_bytes_runs_or_gets_a_message(tmp_path):
    """The graph's structure is at the start of the file, and its metadata at the end."""
    whole, rng, refused = BUNDLED_MODEL.read_bytes(), np.random.default_rng(0), 0
    rounds = int(os.environ.get("EDGEFIRE_FUZZ_ROUNDS", "40"))
    for _ in range(rounds):
        damaged = bytearray(whole)
        damaged[rng.integers(-1500, 30_000)] ^= 1 << rng.integers(8)
        (tmp_path / "a.onnx").write_bytes(damaged)
        try:
            Detector(tmp_path / "a.onnx", conf=0, imgsz=32, device="cpu", threads=1)(FRAME)
        except EdgefireError:
            refused += 1
    assert refused > rounds / 4


@pytest.mark.parametrize("command", ["export", "info"])
def test_report_never_replaces_a_model(edgefire, tmp_path, command):
    (tmp_path / "fire.onnx").write_text("weights")
    result = edgefire(command, "--json", "fire.onnx")
    assert result.returncode == 2 and "would overwrite" in result.stderr
    assert (tmp_path / "fire.onnx").read_text() == "weights"
