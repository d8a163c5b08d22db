import os

import pytest

from edgefire import InputError
from edgefire.data.dataset import read_split
from edgefire.flight.alerts.labels import alert_labels
from edgefire.measure.accuracy import match_classes
from tests.samples import constant_model, one_fire, write_dataset


@pytest.mark.parametrize("typed", ["FUMÉE NOIRE", "fume\u0301e noire", " fumée\xa0 noire"])
def test_one_name_in_another_spelling_is_the_same_class(typed):
    assert match_classes(["fire", "fumée noire"], [typed]) == {1: 0}
    assert alert_labels(["x", "fumée noire"], [f"{typed}=smoke"]) == [None, "smoke"]


def test_class_without_a_name_is_refused(tmp_path):
    data = write_dataset(tmp_path, 1, splits=["val"])
    data.write_text("val: images/val\nnames:\n  0: fire\n  1:\n")
    with pytest.raises(InputError, match="class 1 no name"):
        read_split(data, "val")


def test_name_that_the_locale_lacks_is_printed_escaped(edgefire, tmp_path):
    constant_model(tmp_path / "a.onnx", one_fire(), names="{0: 'feu', 1: 'fumée'}")
    result = edgefire("info", "a.onnx", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "feu, fum\\xe9e" in result.stdout
