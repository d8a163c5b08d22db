"""No slip costs a log or an input, and an output that is not whole is an error."""

import os
import resource
from pathlib import Path

import pytest

from edgefire import Flight, InputError
from edgefire.cli import console
from edgefire.flight.outputs import recording
from edgefire.text import read_yaml
from tests.flight.standins import Collector, Feeder, Seeing, count_frames, read_lines, wait_for
from tests.unseen.media import as_image, scene, write_heic, write_video

EARLIER = '{"frame": 0, "source": "camera 0"}\n'


def fly(*sources, **options):
    with Flight(sources=sources, sight=Seeing(), sinks=[seen := Collector()], **options) as flight:
        pass
    return flight, [Path(frame.source.label).name for frame in seen.frames]


def test_mistyped_source_leaves_the_log_and_a_good_run_keeps_it_aside(run, tmp_path):
    (log := tmp_path / "flight.jsonl").write_text(EARLIER)
    result = run("typo.mp4", "--jsonl", log)
    assert result.returncode == 2 and "typo.mp4" in result.stderr and log.read_text() == EARLIER
    as_image(scene()).save(tmp_path / "a.jpg")
    for _ in range(2):
        fly(tmp_path / "typo.mp4", tmp_path / "a.jpg", jsonl=log)
        assert [line["status"] for line in read_lines(log)] == ["unreadable", "ok"]
    assert (tmp_path / "flight.jsonl.~1~").read_text() == EARLIER
    assert (tmp_path / "flight.jsonl.~2~").read_text() == log.read_text()


def test_log_whose_name_was_forgotten_costs_no_photo(run, tmp_path):
    photos = [write_heic(tmp_path / name, scene()) for name in ("a.HEIC", "b.HEIC")]
    before = photos[0].read_bytes()
    result = run("--jsonl", *photos)
    assert result.returncode == 2 and "would overwrite" in result.stderr
    for name in ("a.SRT", "bare", "labels.json"):
        (tmp_path / name).write_bytes(before)
        with pytest.raises(InputError, match="would overwrite"):
            fly(photos[1], jsonl=tmp_path / name)
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {before}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("flight.jsonl", EARLIER),
        ("a.txt", "0 0.5 0.5 0.1 0.1"),
        ("val.json", '{"images": [{"file_name": "a.jpg"}], "annotations": []}'),
    ],
)
def test_report_replaces_no_log_and_no_labels(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="would overwrite"), console.reporting(tmp_path / name):
        pass


def test_annotated_video_that_hits_a_size_limit_is_an_error_and_its_start_plays(run, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    write_video(tmp_path / "a.mp4")
    result = run("a.mp4", "--out", "out", preexec_fn=limit)
    assert result.returncode == 1 and "File too large" in result.stderr, result.stderr
    assert 0 < count_frames(tmp_path / "out/a.mp4") < 60


def test_recording_starts_when_the_disk_has_room_and_has_the_earlier_fires(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(recording, "RETRY_AFTER_S", 0)
    out, log, mkdir = tmp_path / "out", tmp_path / "logs/a.jsonl", Path.mkdir
    monkeypatch.setattr(Path, "mkdir", full)
    with Feeder(out=out, jsonl=log) as feeder:
        feeder.burn()
        wait_for(lambda: feeder.has_problem("Recording did not start"))
        monkeypatch.setattr(Path, "mkdir", mkdir)
        feeder.watch_until(lambda: not feeder.has_problem("did not start"))
        feeder.burn()
    assert feeder.flight.folder == out / "flight-0001"
    events = read_lines(out / "flight-0001/events.jsonl")
    logged = [alert for line in read_lines(log) for alert in line.get("alerts", ())]
    for records in (events, logged):
        assert [record["id"] for record in records if record["type"] == "new"] == [1, 2]
    assert (out / "flight-0001/snapshots/0002.jpg").exists()


def test_output_folder_inside_the_source_is_not_scanned(tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("a.jpg", "mine/b.jpg"):
        as_image(scene()).save(tmp_path / name)
    for _ in range(2):
        flight, names = fly(tmp_path, out=tmp_path / "out")
        assert names == ["a.jpg", "b.jpg"]
    assert flight.passed_over == {"the output folder": 1}
    for out in (tmp_path, tmp_path / "mine"):
        with pytest.raises(InputError, match="Name a new folder"):
            fly(tmp_path, out=out)


def test_tilde_in_a_config_file_is_the_home_folder(run, tmp_path):
    (home := tmp_path / "home").mkdir()
    as_image(scene()).save(home / "a.jpg")
    (tmp_path / "flight.yaml").write_text("out: ~/flights\nsources: [~/a.jpg]")
    environment = os.environ | {"HOME": str(home)}
    result = run("--config", "flight.yaml", "--jsonl=~/a.jsonl", env=environment)
    assert result.returncode == 0, result.stderr
    assert (home / "flights/a.jpg").exists() and (home / "a.jsonl").exists()
    assert not (tmp_path / "~").exists()


def test_tile_scale_is_used_or_refused(fire_model, tmp_path):
    pixels = scene((256, 256))
    pixels[8:40, 8:40] = (0, 60, 255)  # the model's box is in the middle of whatever it is shown
    as_image(pixels).save(photo := tmp_path / "a.png")
    boxes = []
    for scale in (None, 1):
        with Flight(sources=photo, model=fire_model, tile_scale=scale, sinks=[seen := Collector()]):
            pass
        boxes.append(seen.frames[0].found.xyxy.tolist())
    assert boxes[0] != boxes[1]
    with pytest.raises(InputError, match="--no-tile"):
        Flight(sources=photo, model=fire_model, tile_scale=2, tile=False)


def test_second_camera_is_refused(run, tmp_path):
    result = run("--camera", "a.mp4", "--camera=b.mp4")
    assert result.returncode == 2 and "--camera is given twice" in result.stderr
    (tmp_path / "a.yaml").write_text("camera: a.mp4\nhfov: 60\nCamera: b.mp4\n")
    with pytest.raises(InputError, match="line 3: 'camera' is set twice"):
        read_yaml(tmp_path / "a.yaml")
