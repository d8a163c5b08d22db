"""Files that released versions wrote. They must open for ever, so never write them anew.

The other formats have their samples in tests/flight, tests/deploy and tests/profile.
"""

import lzma
from pathlib import Path

import numpy as np
import pytest

from edgefire import Detector
from edgefire.measure.subjects import from_checkpoint
from edgefire.models.checkpoint import load_checkpoint


def detector_of(path):
    if path.suffix == ".onnx":
        return Detector(path)
    return from_checkpoint(load_checkpoint(path), None).detect


@pytest.mark.parametrize("name", ["checkpoint-1.safetensors", "model-1.onnx"])
def test_stored_model_still_finds_its_smoke(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(lzma.decompress(Path(__file__).with_name(f"{name}.xz").read_bytes()))
    found = detector_of(path)(np.zeros((32, 64), np.uint8))
    assert (found.xyxy[0].tolist(), found.class_ids[0]) == ([0, 0, 64, 32], 1)
    assert found.scores[0] == pytest.approx(0.731, abs=1e-3)
