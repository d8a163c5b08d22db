import numpy as np
import pytest

from edgefire import scenes
from edgefire.backends.cpu import DenseNetwork, open_cpu_network
from edgefire.backends.ort import Session
from edgefire.graph import folds, on_demand
from edgefire.graph.precision import to_fp16, to_fp32
from edgefire.runtime.host import HostPipeline, flatten
from edgefire.runtime.model import BUNDLED_MODEL, load_model
from edgefire.runtime.options import Options

MODEL = load_model(BUNDLED_MODEL)
IMAGES = {"images": np.random.default_rng(0).random((1, 3, 96, 160), np.float32)}


def count(model, op_type):
    return sum(node.op_type == op_type for node in model.graph.node)


@pytest.mark.parametrize(
    ("rewrite", "splits_left"),
    [(folds.fold_partial_convolutions, 4), (folds.split_convolutions, 2), (folds.fold, 0)],
)
def test_fold_removes_copies_and_keeps_the_outputs(rewrite, splits_left):
    folded = rewrite(MODEL.proto)
    assert count(folded, "Split") == splits_left
    pairs = zip(Session(folded).run(IMAGES), Session(MODEL.proto).run(IMAGES), strict=True)
    for found, wanted in pairs:
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_fp16_graph_widens_back_to_nearly_the_same():
    widened = to_fp32(to_fp16(MODEL.proto))
    pairs = zip(Session(widened).run(IMAGES), Session(MODEL.proto).run(IMAGES), strict=True)
    for found, wanted in pairs:
        np.testing.assert_allclose(found, wanted, atol=0.1)


@pytest.mark.parametrize("shape", [(32, 32), (32, 96), (96, 160)])
def test_boxes_on_demand_equal_dense_ones_at_any_cells(shape):
    images = {"images": IMAGES["images"][..., : shape[0], : shape[1]].copy()}
    parts = on_demand.split_off_boxes(MODEL.proto)
    features, dense = Session(parts.trunk).run(images)[3:], Session(MODEL.proto).run(images)[3:]
    rng = np.random.default_rng(1)
    for branch, level, wanted in zip(map(Session, parts.branches), features, dense, strict=True):
        table = on_demand.neighbours(*wanted.shape[2:])
        every = np.arange(len(table))
        for cells in (every, np.unique(rng.choice(every, 7)), *every[:, None]):
            (found,) = branch.run(on_demand.branch_inputs(level, table, cells))
            np.testing.assert_allclose(found.T, flatten(wanted)[:, cells], atol=1e-4)


def test_tuned_network_gives_the_dense_detections():
    options = Options(0.01, 0.7, 640)
    tuned = HostPipeline(open_cpu_network(MODEL), MODEL.description, options)
    dense = HostPipeline(DenseNetwork(MODEL.proto, MODEL.description), MODEL.description, options)
    for shot in scenes.stills(3, fire_share=1):
        found, wanted = tuned(shot.pixels), dense(shot.pixels)
        assert len(wanted)
        np.testing.assert_allclose(found.scores, wanted.scores, atol=1e-4)
        np.testing.assert_allclose(np.sort(found.xyxy, 0), np.sort(wanted.xyxy, 0), atol=0.01)
