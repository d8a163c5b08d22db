"""Seeded damage to each kind of file that we parse: it is read, or it gets one of our messages."""

import json
import lzma
import os
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgefire import Detector, EdgefireError
from edgefire.backends.tensorrt.manifest import read_manifest
from edgefire.data.dataset import read_split
from edgefire.data.pictures import read_picture
from edgefire.flight.locate.sighting import Locator
from edgefire.flight.poses.photos import photo_pose
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from edgefire.flight.poses.tlog import read_tlog
from edgefire.flight.store.journal import read_flight
from edgefire.flight.store.report import write_report
from edgefire.measure.profiling.result import read_profile
from edgefire.measure.sensors.tegrastats import parse_line
from edgefire.models.checkpoint import load_checkpoint
from tests.flight.autopilot import State, write_tlog
from tests.samples import constant_model, one_fire, write_dataset

HERE = Path(__file__).parent
ROUNDS = int(os.environ.get("EDGEFIRE_FUZZ_ROUNDS", "40"))
NUMBERS = [b"0", b"-1", b"nan", b"inf", b"1e999", b"1e308", b"9" * 30, b"0.5", b"99999", b"null"]
NUMBERS += [b'"x"', b"[]", b"{}", b""]
MARKS = [bytes([mark]) for mark in b"\0\xff\n\r\t\"'<>[]{}:,&*!%\\/-"]
XMP = (
    b'http://ns.adobe.com/xap/1.0/\0 drone-dji:GpsLatitude="45.1" drone-dji:GpsLongitude="7.2" '
    b'drone-dji:RelativeAltitude="80" drone-dji:GimbalPitchDegree="-60" '
    b'drone-dji:GimbalYawDegree="10" drone-dji:CalibratedFocalLength="3000" '
    b'drone-dji:CalibratedOpticalCenterX="2000" drone-dji:AbsoluteAltitude="600"'
)
VOC = """<annotation><size><width>64</width><height>32</height></size><object><name>fire</name>
<bndbox><xmin>4</xmin><ymin>5</ymin><xmax>20</xmax><ymax>25</ymax></bndbox></object></annotation>"""
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 32}],
    "annotations": [{"image_id": 1, "category_id": 2, "bbox": [4, 5, 16, 20], "iscrowd": 0}],
    "categories": [{"id": 2, "name": "fire"}],
}
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)


def damaged(whole, rng, reach):
    """One number, byte or span among the first `reach` bytes is changed, or the end is cut off."""
    at, kind = int(rng.integers(min(len(whole), reach))), rng.integers(8)
    numbers = list(re.finditer(rb"\d+\.?\d*", whole[:reach]))
    if kind < 4 and numbers:
        start, end = numbers[rng.integers(len(numbers))].span()
        return whole[:start] + NUMBERS[rng.integers(len(NUMBERS))] + whole[end:]
    if kind == 4:
        return whole[:at] + MARKS[rng.integers(len(MARKS))] + whole[at + 1 :]
    if kind == 5:
        return whole[:at] + whole[at + rng.integers(1, 20) :]
    return whole[:at] if kind == 6 else whole[:at] + rng.bytes(1) + whole[at + 1 :]


def sound_dataset(folder):
    for sample in read_split(folder, "all").samples:
        boxes = sample.unit_xyxy
        assert (boxes >= 0).all() and (boxes <= 1).all() and (boxes[:, 2:] >= boxes[:, :2]).all()


def labels(name, text=None):
    def prepare(folder):
        if text is None:
            write_dataset(folder, 1, splits=["val"], fire_share=1)
        else:
            cv2.imwrite(str(folder / "a.jpg"), PIXELS)
            (folder / name).write_text(text)
        return folder / name, lambda: sound_dataset(folder)

    return prepare


def stored(source, name, read):
    def prepare(folder):
        shutil.copy(HERE / source, folder / name)
        return folder / name, lambda: read(folder)

    return prepare


def picture(suffix):
    def prepare(folder):
        cv2.imwrite(str(path := folder / f"a{suffix}"), PIXELS)
        return path, lambda: read_picture(path)

    return prepare


def locate(pose):
    if fix := Locator(Rig(70)).sight(pose, (20, 10, 30, 20), (32, 64), False).fix:
        assert abs(fix.lat) <= 90 and abs(fix.lon) <= 180 and 0 < fix.radius_m < np.inf


def drone_photo(folder):
    (tags := folder / "tags").write_bytes(XMP)

    def read():
        jpeg, xmp = cv2.imencode(".jpg", PIXELS)[1].tobytes(), tags.read_bytes()
        segment = b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp
        (folder / "a.jpg").write_bytes(jpeg[:2] + segment + jpeg[2:])
        locate(photo_pose(folder / "a.jpg"))

    return tags, read


def telemetry_log(folder):
    path = write_tlog(folder / "a.tlog", lambda t: State(gimbal_pitch_deg=-45), 1)

    def read():
        telemetry = Telemetry(Rig(70))
        for time_s, message in read_tlog(path):
            telemetry.take(message, time_s)
        locate(telemetry.history.pose_of_frame_at(0.5))

    return path, read


def checkpoint(folder):
    whole = lzma.decompress((HERE / "formats/checkpoint-1.safetensors.xz").read_bytes())
    end = 8 + int.from_bytes(whole[:8], "little")
    header = json.loads(whole[8:end])
    (ours := folder / "ours").write_text(header["__metadata__"]["edgefire"])

    def read():
        header["__metadata__"]["edgefire"] = ours.read_text(errors="replace")
        text = json.dumps(header).encode()
        (folder / "a.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + whole[end:])
        assert load_checkpoint(folder / "a.safetensors").description.class_names

    return ours, read


def foreign_model(folder):
    (text := folder / "metadata").write_text("{0: 'fire', 1: 'smoke'}|[64, 64]")

    def read():
        names, _, imgsz = text.read_text(errors="replace").partition("|")
        Detector(constant_model(folder / "a.onnx", one_fire(), names=names, imgsz=imgsz))(PIXELS)

    return text, read


def tegrastats(folder):
    (path := folder / "log").write_text(
        "01-02-2026 10:00:00 RAM 2100/7620MB (lfb 4x4MB) SWAP 0/3810MB CPU [12%@1510,off] "
        "GR3D_FREQ 45%@[624] cpu@51.5C gpu@-256C VDD_IN 6800mW/6500mW VDD_SOC 1500/1400"
    )
    return path, lambda: parse_line(path.read_text(errors="replace"))


KINDS = {
    "YOLO labels": labels("labels/val/000.txt"),
    "data.yaml": labels("data.yaml"),
    "VOC": labels("a.xml", VOC),
    "COCO": labels("a.json", json.dumps(COCO)),
    **{suffix: picture(suffix) for suffix in (".jpg", ".png", ".tif", ".bmp", ".webp")},
    "journal": stored("flight/stored_events.jsonl", "events.jsonl", write_report),
    "manifest": stored("deploy/format-1.engine.json", "a.json", lambda at: read_manifest(at / "a")),
    "profile": stored("profile/profile-1.json", "a.json", lambda at: read_profile(at / "a.json")),
    "DJI tags": drone_photo,
    "tlog": telemetry_log,
    "checkpoint": checkpoint,
    "Ultralytics metadata": foreign_model,
    "tegrastats": tegrastats,
}


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("checkpoint", rb"8\]", b"9" * 30 + b"]"),
        ("checkpoint", rb'(?<="neck_depth":)1', b"999999999"),
        ("journal", rb'(?<="radius_m": )[\d.]+', b"1e308"),
        ("journal", rb'(?<="lat": )[\d.]+', b"1e308"),
    ],
)
def test_absurd_number_costs_a_message_or_a_line(tmp_path, kind, old, new):
    path, read = KINDS[kind](tmp_path)
    path.write_bytes(re.sub(old, new, path.read_bytes()))
    if kind == "journal":
        assert read().exists() and read_flight(tmp_path).damaged_lines
    else:
        with pytest.raises(EdgefireError, match="must have"):
            read()


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_file_is_read_soundly_or_gets_a_message(tmp_path, kind):
    (path, read), rng = KINDS[kind](tmp_path), np.random.default_rng(0)
    read()
    whole = path.read_bytes()
    for _ in range(ROUNDS):
        path.write_bytes(contents := damaged(whole, rng, 200 if kind[0] == "." else 1 << 16))
        try:
            read()
        except EdgefireError as error:
            assert str(error)
        except Exception as error:
            raise AssertionError(contents[:2000]) from error
