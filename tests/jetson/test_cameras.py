"""GStreamer cameras. Debian's OpenCV has GStreamer, as JetPack's has, but not NVIDIA's elements."""

import json
import logging
import subprocess
from unittest.mock import Mock

import cv2
import pytest

from edgefire import InputError
from edgefire.board import Board
from edgefire.flight.sources import devices, gstreamer, stream
from tests.gpu.tools import need_folder

RED = "videotestsrc pattern=red ! video/x-raw,width=320,height=180"


def read_with_debian_opencv(*specs):
    code = """
import json, sys
from edgefire.flight.sources.devices import Camera, InputError
for spec in sys.argv[1:]:
    try:
        frame = (camera := Camera(spec)).read()
    except InputError as error:
        print(json.dumps(str(error)))
        continue
    camera.close()
    print(json.dumps(frame and [frame.format, frame.height, frame.to_bgr()[9, 9].tolist()]))"""
    python = need_folder("debian-opencv") / "bin/python"
    output = subprocess.check_output([python, "-I", "-c", code, *specs], text=True, timeout=120)
    return [json.loads(line) for line in output.splitlines()]


def test_a_pipeline_gives_true_colours_however_it_ends():
    ends = {
        "": "bgrx",
        ",format=NV12 ! appsink": "bgrx",
        ",format=RGBA ! appsink name=mine drop=1": "bgrx",
        ",format=YUY2 !": "bgrx",
        ",format=(string)BGR ! appsink": "bgr",
    }
    frames = read_with_debian_opencv(*(RED + end for end in ends))
    for (pixel_format, height, bgr), wanted in zip(frames, ends.values(), strict=True):
        assert (pixel_format, height) == (wanted, 180)
        assert bgr == pytest.approx([0, 0, 255], abs=5)


def test_a_missing_element_is_named_and_a_missing_device_gives_no_frame():
    typo, csi, absent = read_with_debian_opencv(
        "nosuchsrc ! appsink", "csi:0", "v4l2src device=/nonexistent ! appsink"
    )
    assert 'no element "nosuchsrc"' in typo and 'no element "nv' in csi and absent is None


def test_the_csi_pipeline_works_with_plain_elements_in_place_of_nvidias():
    pipeline = gstreamer.csi_pipeline("csi:1")
    for theirs, plain in {
        "nvarguscamerasrc sensor-id=1": "videotestsrc pattern=red",
        "(memory:NVMM)": "",
        "nvvidconv": "videoconvert",
    }.items():
        assert theirs in pipeline
        pipeline = pipeline.replace(theirs, plain)
    assert read_with_debian_opencv(pipeline)[0][:2] == ["bgrx", 1080]


def test_a_live_run_reads_a_real_pipeline(tmp_path):
    edgefire = need_folder("debian-opencv") / "bin/edgefire"
    camera = "videotestsrc pattern=snow is-live=true ! video/x-raw,width=320,height=180"
    options = ["--max-frames", "3", "--imgsz", "160", "--device", "cpu", "--jsonl", "-"]
    output = subprocess.check_output(
        [edgefire, "run", "--camera", camera, *options], cwd=tmp_path, text=True, timeout=120
    )
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["width"] for line in lines if "source_frame" in line] == [320] * 3


@pytest.mark.parametrize("spec", ["csi:0", RED])
def test_without_gstreamer_the_cause_is_named(monkeypatch, spec):
    monkeypatch.setattr(gstreamer, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"needs GStreamer.*install\.sh"):
        devices.Camera(spec)


def test_a_label_holds_no_password():
    assert devices.camera_label("rtspsrc user-pw=secret ! decodebin") == "the rtspsrc pipeline"
    assert devices.camera_label("rtsp://me:a! b@127.0.0.1/x") == "rtsp://127.0.0.1"
    assert devices.camera_label("rtsp://127.0.0.1:554/user=a_password=b") == "rtsp://127.0.0.1:554"
    assert devices.camera_label("rtsp://me:se/cr@et@127.0.0.1/x") == "rtsp://..."
    assert devices.camera_label("/dev/video0") == "/dev/video0"


@pytest.mark.parametrize("hardware_starts", [True, False])
def test_a_jetson_tries_its_decoder_first_and_says_if_it_fails(
    monkeypatch, caplog, hardware_starts
):
    opened = []

    class Capture:
        def __init__(self, source, backend, settings):
            opened.append(source)
            self.grab = lambda: hardware_starts
            self.isOpened = self.release = lambda: True
            self.get = lambda property_id: 30

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(stream, "Stream", lambda url, *_: opened.append(url) or Mock(opened=True))
    monkeypatch.setattr(gstreamer, "is_available", lambda: True)
    monkeypatch.setattr(gstreamer, "find_fault", lambda pipeline: None)
    monkeypatch.setattr(devices, "read_board", lambda: Board("Orin", None, None, None))
    monkeypatch.setattr(logging.getLogger("edgefire"), "propagate", True)
    devices.Camera(url := 'rtsp://me:se"cret@127.0.0.1/x')
    assert opened[0].startswith(r'rtspsrc location="rtsp://me:se\"cret@127.0.0.1/x" ')
    assert opened[1:] == ([] if hardware_starts else [url])
    assert ("CPU is decoding" in caplog.text) != hardware_starts and "cret" not in caplog.text
