import numpy as np
import pytest

from edgefire import InputError
from edgefire.data.dataset import read_split

YAML = "val: valid/images\nnames: [fire, smoke]\n"
LABELS = "0 0.5 0.5 0.2 0.4\n1 0.25 0.25 0.5 0.5\n"


def read(root, yaml=YAML, labels=LABELS, name="a.jpg", encoding="utf-8"):
    for folder in ("images", "labels"):
        (root / "valid" / folder).mkdir(parents=True)
    (root / "valid" / "images" / name).touch()
    (root / "valid" / "images" / f"._{name}").touch()
    if labels is not None:
        (root / "valid" / "labels" / name).with_suffix(".txt").write_bytes(labels.encode(encoding))
    (root / "list.txt").write_text(f"./valid/images/{name}\n")
    (root / "data.yaml").write_bytes(yaml.encode())
    return read_split(root, "val")


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"labels": "\ufeff0\t0.5\t0.5 0.2 0.4 \r\n\r\n1.0 .25 .25 5e-1 .5"},
        {"labels": "0 0.5 0.5 0.2 0.4\n1 0 0 0.5 0 0.5 0.5 0 0.5\n"},
        {"labels": "0 0.5 0.5 0.2 0.4\n1 0.249 0.25 0.502 0.5\n0 0.1 0.1 0 0\n"},
        {"name": "fumée 1.v2.JPG"},
        {"yaml": "\ufeffVal: ..\\valid\\images\r\nNames:\r\n  1: smoke\r\n  0: fire"},
        {"yaml": "train: old/train/images\nval: old/valid/images\nnames: ['fire', 'smoke']"},
        {"yaml": "path: /elsewhere/set\nvalid: [valid/images]\ntest:\nnames: [fire, smoke]"},
        {"yaml": "val: C:\\Users\\me\\set\\valid\\images\nnames: [fire, smoke]"},
        {"yaml": "val: list.txt\nnames: [fire, smoke]"},
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, form):
    split = read(tmp_path, **form)
    (sample,) = split.samples
    assert split.class_names == ("fire", "smoke")
    assert sample.class_ids.tolist() == [0, 1]
    np.testing.assert_allclose(
        sample.xyxy(100, 200), [[80, 30, 120, 70], [0, 0, 100, 50]], atol=1e-4
    )


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"labels": LABELS + "0 37 0.5 0.1 0.1"}, r"a.txt, line 3: 37 is not a share"),
        ({"labels": "0 nan 0.5 0.1 0.1"}, "line 1: nan is not a share"),
        ({"labels": "2 0.5 0.5 0.1 0.1"}, "class 2 is not one of"),
        ({"labels": "0 0.5 0.5 0.1 0.1 0.9"}, "6 numbers"),
        ({"labels": "0 0,5 0,5 0,1 0,1"}, "line 1.*0,5"),
        ({"encoding": "utf-16"}, "not UTF-8"),
        ({"labels": None}, "has a label file"),
        ({"yaml": "val: valid/images\nnc: 2"}, "names no classes"),
        ({"yaml": "val: gone/images\nnames: [fire]"}, "none of: .*gone/images"),
        ({"yaml": "train: valid/images\nnames: [fire]"}, "no split 'val'. Its splits: train"),
        ({"yaml": "names: [fire\n"}, "not valid YAML"),
        ({"yaml": ""}, "key: value"),
    ],
)
def test_bad_dataset_names_the_cause(tmp_path, form, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **form)


def test_class_names_stay_text(tmp_path):
    assert read(tmp_path, "val: valid/images\nnames: [no, 1]").class_names == ("no", "1")


def test_clipped_boxes_are_counted(tmp_path, caplog):
    read(tmp_path, labels="0 1.002 0.5 0.2 0.2")
    assert "1 boxes reach past" in caplog.text


def test_roboflow_export_reads_untouched(real_data):
    split = read_split(real_data / "samples" / "fire_smoke_new", "val")
    assert {sample.path.parents[1].name for sample in split.samples} == {"valid"}
    assert any(len(sample.class_ids) for sample in split.samples)
