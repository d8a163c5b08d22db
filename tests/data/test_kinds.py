"""The kinds of picture that drones and phones write, and folders of them."""

import logging
import os
import subprocess
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from edgefire import InputError
from edgefire.data.dataset import read_split
from edgefire.data.folders import walk
from edgefire.data.pictures import Picture, find_files, read_picture, upright_size
from tests.samples import write_dataset
from tests.unseen.media import as_image, lose, scene, write_dng, write_heic

PIXELS = scene((128, 192), flame=True)


@pytest.fixture(autouse=True)
def log_is_heard(monkeypatch):
    monkeypatch.setattr(logging.getLogger("edgefire"), "propagate", True)


def assert_alike(pixels, expected):
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 8


@pytest.mark.parametrize("name", ["a.avif", "a.jfif", "a.gif", "a.jp2", "a.webp"])
def test_kind_is_read_whole(tmp_path, name):
    as_image(PIXELS).save(tmp_path / name)
    assert_alike(read_picture(tmp_path / name), PIXELS)


def test_tiled_heic_is_read_whole(tmp_path):
    path = write_heic(tmp_path / "a.HEIC", PIXELS, tile_size=64)
    assert b"grid" in path.read_bytes()
    assert_alike(read_picture(path), PIXELS)


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_phone_held_upright_is_turned_once(tmp_path, name):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6
    as_image(PIXELS).save(tmp_path / name, exif=exif.tobytes())
    assert_alike(read_picture(tmp_path / name), np.rot90(PIXELS, -1))
    assert upright_size(tmp_path / name) == (128, 192)


def test_dng_is_developed_at_full_size(tmp_path):
    pixels = read_picture(write_dng(tmp_path / "a.DNG", PIXELS))
    blue, green, red = pixels[-18, -18]
    assert pixels.shape == PIXELS.shape and red > 200 and green < 100 and blue < 50


@pytest.mark.parametrize("name", ["a.heic", "a.avif", "a.dng", "a.gif"])
def test_half_of_any_kind_is_refused_by_name(tmp_path, name):
    write = {"a.heic": write_heic, "a.dng": write_dng}.get(name, lambda p, x: as_image(x).save(p))
    write(path := tmp_path / name, PIXELS)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=name):
        read_picture(path)


@pytest.mark.parametrize("blank", [False, True])
def test_heic_that_lacks_its_last_tiles_is_refused(tmp_path, blank):
    data = write_heic(tmp_path / "a.heic", scene((256, 384)), tile_size=64).read_bytes()
    (tmp_path / "a.heic").write_bytes(lose(data, len(data) // 2, len(data), blank))
    with pytest.raises(InputError, match="cut short"):
        read_picture(tmp_path / "a.heic")


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.heic"])
def test_every_page_is_read(tmp_path, name, caplog):
    pillow_heif.register_heif_opener()
    pages = [scene(seed=seed) for seed in range(3)]
    first, *rest = map(as_image, pages)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    picture = Picture(tmp_path / name)
    assert len(picture) == 3
    for index, page in enumerate(pages):
        assert_alike(picture.page(index), page)
    assert_alike(read_picture(tmp_path / name), pages[0])
    assert "3 pages, and only the first" in caplog.text


def test_tiff_that_ends_before_its_last_page_says_so(tmp_path):
    cv2.imwritemulti(str(path := tmp_path / "a.tif"), [PIXELS] * 3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 6])
    picture = Picture(path)
    assert_alike(picture.page(1), PIXELS)
    with pytest.raises(InputError, match=r"page 3 of .*a\.tif"):
        picture.page(2)


def test_one_photo_loads_no_other_decoder(tmp_path):
    as_image(PIXELS).save(tmp_path / "a.jpg")
    command = [sys.executable, "-X", "importtime", "-m", "edgefire", "run", tmp_path / "a.jpg"]
    result = subprocess.run([*command, "--imgsz", "96"], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "cv2" in loaded and not loaded & {"av", "pillow_heif", "rawpy"}


def test_every_entry_of_a_card_has_its_kind(tmp_path):
    card, jpeg = tmp_path / "card", cv2.imencode(".jpg", PIXELS)[1].tobytes()
    files = {
        "picture": {"1.JPG": jpeg, "2.DNG": b"x", "3.DNG": b"x", "3.JPG": b"", "bare": jpeg},
        "video": {"4.MP4": b"x", "5.LRF": b"\0", "pictures.zip": b"PK\0"},
        "twin": {"1.DNG": b"x", "4.LRF": b"\0", "4.THM": jpeg},
        "other": {"4.SRT": b"1\n", "a.MRK": b"1\t2", "log.bin": b"\0", "a.txt": b"\xff\xfea\0"},
        "hidden": {"._1.JPG": b"\0"},
    }
    card.mkdir()
    expected = {name: kind for kind, names in files.items() for name in names}
    for name, kind in expected.items():
        (card / name).write_bytes(files[kind][name])
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/6.jpg").write_bytes(jpeg)
    for name, target in {"linked": tmp_path / "disk", "loop": card, "gone": "nowhere"}.items():
        (card / name).symlink_to(target)
    os.mkfifo(card / "pipe.mp4")
    expected |= {"linked/6.jpg": "picture", "gone": "unreadable", "pipe.mp4": "unreadable"}
    entries = list(walk(card))
    assert {str(entry.path.relative_to(card)): entry.kind for entry in entries} == expected
    assert find_files(card) == sorted(
        card / name for name in expected if expected[name] == "picture"
    )


def test_a_dataset_keeps_every_kind_and_names_what_it_leaves_out(tmp_path, caplog):
    data = write_dataset(tmp_path / "set", 2, splits=("val",))
    folder = tmp_path / "set/images/val"
    write_heic(folder / "phone.HEIC", PIXELS)
    write_dng(folder / "000.dng", PIXELS)  # the twin of 000.jpg
    (folder / "clip.mp4").write_bytes(b"\0")
    (tmp_path / "disk").mkdir()
    as_image(PIXELS).save(tmp_path / "disk/far.avif")
    (folder / "linked").symlink_to(tmp_path / "disk")
    (tmp_path / "set/labels/val/lost.txt").write_text("")
    expected = ["000.jpg", "001.jpg", "far.avif", "phone.HEIC"]
    assert [sample.path.name for sample in read_split(data, "val").samples] == expected
    assert "clip.mp4" in caplog.text and "1 label files have no picture" in caplog.text
    data.write_text("names: [fire, smoke]")
    (tmp_path / "set/extra").mkdir()
    as_image(PIXELS).save(tmp_path / "set/extra/apart.png")
    assert [sample.path.name for sample in read_split(data, "val").samples] == expected
    assert "apart.png" in caplog.text
    (tmp_path / "set/val.txt").write_text("images/val/000.jpg")
    assert len(read_split(data, "val").samples) == 1 and "3 files are pictures in no" in caplog.text


def test_picture_that_coco_does_not_list_is_named(tmp_path, caplog):
    write_heic(tmp_path / "a.heic", PIXELS)
    as_image(PIXELS).save(tmp_path / "b.jpg")
    (tmp_path / "a.json").write_text(
        '{"images": [{"id": 1, "file_name": "a.heic"}], "categories": [{"id": 1, "name": "fire"}],'
        '"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 96, 32]}]}'
    )
    (sample,) = read_split(tmp_path, "val").samples
    assert sample.unit_xyxy.tolist() == [[0, 0, 0.5, 0.25]] and "b.jpg" in caplog.text


@pytest.mark.parametrize(
    ("splits", "found"),
    [
        ("train: images/train\nval: night/images/val", False),
        ("val: night/images/val", False),
        ("train: /d/images/train\nval: /d/night/images/val", False),
        ("train: day/images/train\nval: night/images/val", False),
        ("val: set/images/val", True),
        ("train: renamed/images/train\nval: renamed/images/val", True),
        ("val: C:\\data\\images\\val", True),
    ],
)
def test_missing_split_is_never_replaced_by_another(tmp_path, splits, found):
    data = write_dataset(tmp_path / "set", 1, (32, 32))
    data.write_text(f"{splits}\nnames: [fire, smoke]")
    if found:
        assert read_split(data, "val").samples[0].path == tmp_path / "set/images/val/000.jpg"
    else:
        with pytest.raises(InputError, match="night/images/val"):
            read_split(data, "val")
