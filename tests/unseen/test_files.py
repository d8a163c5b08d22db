"""Every file and every stretch of video is scored, or named as unseen."""

import os
from collections import Counter

import cv2
import numpy as np
import pytest

from edgefire import Flight
from tests.flight.standins import Collector, Seeing, read_lines
from tests.unseen.media import (
    CONTAINERS,
    FPS,
    FRAMES,
    as_image,
    ffmpeg,
    lose,
    scene,
    write_dng,
    write_heic,
    write_video,
)

FLAME = scene((128, 192), flame=True)
WHITE = np.full((96, 160, 3), 255, np.uint8)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "whole.mp4")


def watch(*sources, **options):
    with Flight(sources=sources, sight=Seeing(), sinks=[seen := Collector()], **options) as flight:
        pass
    assert flight.unseen == len(seen.unseens)
    return flight, seen


def test_card_of_every_kind_is_scored_and_the_rest_is_counted(run, whole, tmp_path):
    (card := tmp_path / "card").mkdir()
    (tmp_path / "disk").mkdir()
    (card / "linked").symlink_to(tmp_path / "disk")
    for name in ("a.avif", "b.jfif", "linked/c.jpg", "twin.JPG"):
        as_image(FLAME).save(card / name)
    write_heic(card / "d.HEIC", FLAME, tile_size=64)
    write_dng(card / "e.DNG", FLAME)
    write_dng(card / "twin.DNG", FLAME)
    cv2.imwritemulti(str(card / "f.tif"), [scene(), scene(seed=1), FLAME])
    (card / "flight.SRT").write_text("1\n")
    videos = ["g.h264", "h.m2ts", "i.wmv"]
    for name in videos:
        ffmpeg("-i", whole, "-frames", 3, "-q", 3, card / name)
    result = run("card", "card/d.HEIC", "--jsonl", "log.jsonl", "--out", "out")
    assert result.returncode == 0, result.stderr
    lines = read_lines(tmp_path / "log.jsonl")
    expected = dict.fromkeys(("a.avif", "b.jfif", "linked/c.jpg", "twin.JPG", "e.DNG"), 1)
    expected |= dict.fromkeys((*videos, "f.tif"), 3) | {"d.HEIC": 2}
    assert Counter(line["source"].removeprefix("card/") for line in lines) == expected
    alerting = [(line["source"], line["source_frame"]) for line in lines if "alerts" in line]
    assert len(alerting) == 8 and ("card/f.tif", 2) in alerting
    assert "not pictures (1), raw or small copies of other files (1)" in result.stderr
    assert cv2.imread(str(tmp_path / "out/d.jpg")).shape == FLAME.shape


def test_what_is_unseen_is_in_the_log_the_summary_the_report_and_the_exit_code(
    run, edgefire, whole, tmp_path
):
    (card := tmp_path / "card").mkdir()
    for name in ("a.ts", "fragments.mp4"):
        data = ffmpeg("-i", whole, "-c", "copy", *CONTAINERS[name], card / name).read_bytes()
        (card / name).write_bytes(lose(data, len(data) * 4 // 10, len(data) * 6 // 10))
    cv2.imwrite(str(card / "white.jpg"), WHITE)
    write_video(card / "white.mp4", pictures=[WHITE] * 5)
    centikelvin = (29315 + 10 * scene()[..., 0].astype(np.uint16)).astype(np.uint16)
    centikelvin[40:43, 40:43] = 65315
    cv2.imwrite(str(card / "thermal.tif"), centikelvin)
    result = run("card", "--jsonl", "log.jsonl", "--out", "out", "--no-video")
    assert result.returncode == 2 and "NOT SEEN" in result.stderr.splitlines()[-1]
    assert "no detections in what was seen" in result.stderr
    assert edgefire("report", "out").returncode == 0
    report = (tmp_path / "out/report.html").read_text().partition('class="unseen"')[2]
    lines = read_lines(tmp_path / "log.jsonl")
    causes = dict.fromkeys(("a.ts", "fragments.mp4"), "frames lost")
    causes |= dict.fromkeys(("white.jpg", "white.mp4"), "picture flat")
    for name, cause in (causes | {"thermal.tif": "unreadable file"}).items():
        own = [line for line in lines if line["source"] == f"card/{name}"]
        assert cause in [line.get("cause") for line in own]
        assert all(name in text and cause in text for text in (result.stderr, report))
        if cause == "frames lost":
            assert own[-1]["status"] == "ok" and own[-1]["time_s"] == 5.9
        else:
            assert not any("detections" in line for line in own)
    assert "as thermal and multispectral" in result.stderr


def test_trimmed_video_and_one_with_longer_sound_exit_with_0(run, whole, tmp_path):
    ffmpeg("-ss", 2.5, "-i", whole, "-c", "copy", tmp_path / "a.mp4")
    ffmpeg("-i", whole, "-f", "lavfi", "-i", "sine=d=9", "-c:v", "copy", tmp_path / "a.mkv")
    result = run("a.mp4", "a.mkv")
    assert result.returncode == 0 and "Scored 95 frames" in result.stderr, result.stderr


def test_covered_stretch_is_named_once_with_its_times(tmp_path):
    pictures = [scene()] * 20 + [WHITE * 0] * 20 + [scene()] * 20
    (stretch,) = watch(write_video(tmp_path / "a.mp4", pictures=pictures))[1].unseens
    assert (stretch.cause, stretch.frames) == ("picture dark", pytest.approx(20, abs=1))
    assert (stretch.from_s, stretch.to_s) == pytest.approx((2, 4), abs=0.6)


def test_second_video_track_is_named(whole, tmp_path):
    path = ffmpeg("-i", whole, "-t", 0.5, "-map", "0:v", "-map", "0:v", tmp_path / "a.mkv")
    _, seen = watch(path)
    assert len(seen.frames) == 5 and [item.cause for item in seen.unseens] == ["track not read"]


@pytest.fixture(scope="module")
def stock(whole, tmp_path_factory):
    """By name: a file's bytes, and how many frames it holds."""
    folder = tmp_path_factory.mktemp("stock")
    for name in ("a.jpg", "a.png", "a.avif", "a.webp"):
        as_image(FLAME).save(folder / name)
    write_heic(folder / "a.HEIC", FLAME, tile_size=64)
    write_dng(folder / "a.dng", FLAME)
    cv2.imwrite(str(folder / "white.bmp"), WHITE)
    (folder / "a.xyz").write_bytes((folder / "a.jpg").read_bytes())
    for name in ("a.ts", "fragments.mp4", "a.mkv"):
        ffmpeg("-i", whole, "-c", "copy", *CONTAINERS[name], folder / name)
    return {
        path.name: (path.read_bytes(), FRAMES if path.name in CONTAINERS else 1)
        for path in sorted(folder.iterdir())
    }


@pytest.mark.parametrize("seed", range(6))
def test_scored_plus_unseen_is_what_was_there(stock, tmp_path, seed):
    rng, there, others = np.random.default_rng(seed), {}, 0
    (card := tmp_path / "card").mkdir()
    (tmp_path / "disk").mkdir()
    (card / "linked").symlink_to(tmp_path / "disk")
    for number in range(14):
        name = rng.choice(list(stock))
        path = card / rng.choice(["", "a", "a/é b", "linked"]) / f"{number} {name}"
        path.parent.mkdir(parents=True, exist_ok=True)
        (data, frames), fate = stock[name], rng.choice(["whole", "damaged", "link", "pipe", "text"])
        if fate == "text":
            path.with_suffix(".srt").write_text("1\n")
            others += 1
            continue
        if fate == "damaged":
            start = int(len(data) * rng.uniform(0.3, 0.4))
            data = lose(data, start, start + len(data) // 4 if frames > 1 else len(data))
        if fate == "link":
            path.symlink_to("nowhere")
        elif fate == "pipe":
            os.mkfifo(path)
        else:
            path.write_bytes(data)
        is_file = fate in ("whole", "damaged")
        there[str(path)] = (frames if is_file else 1, fate == "whole" and name != "white.bmp")
    flight, seen = watch(card)
    clear = Counter(frame.source.label for frame in seen.frames if not frame.doubt)
    unseen = Counter()
    for item in seen.unseens:
        lost = 1 if item.from_s is None else round(((item.to_s or 6) - item.from_s) * FPS)
        unseen[item.label] += item.frames or lost
    assert clear + unseen == {label: frames for label, (frames, _) in there.items()}
    assert set(unseen) == {label for label, (_, sound) in there.items() if not sound}
    assert sum(flight.passed_over.values()) == others
