"""Videos from the real FFmpeg, whole and damaged."""

from contextlib import closing

import numpy as np
import pytest

from edgefire import InputError
from edgefire.data.timeline import Gap
from edgefire.data.video import Video
from tests.unseen.media import CONTAINERS, FPS, FRAMES, ffmpeg, lose, scene, write_video


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "whole.mp4")


def read(path):
    with closing(Video(path)) as video:
        items = list(video.read())
    gaps = [item for item in items if isinstance(item, Gap)]
    return [item for item in items if not isinstance(item, Gap)], gaps


@pytest.mark.parametrize(
    ("name", "before", "after", "count"),
    [
        *[(name, [], ["-c", "copy", *options], FRAMES) for name, options in CONTAINERS.items()],
        *[(f"12:30 \udce9.{kind}", [], ["-c", "copy"], FRAMES) for kind in ("h264", "m2ts", "flv")],
        ("a.avi", [], ["-c:v", "libx264", "-metadata", "title=caf\udce9"], FRAMES),
        ("a.wmv", [], [], FRAMES),
        ("trimmed.mp4", ["-ss", 2.5], ["-c", "copy"], 35),
        ("sound.mkv", ["-f", "lavfi", "-i", "sine=d=9"], ["-c:v", "copy", "-c:a", "aac"], FRAMES),
        ("sound.mp4", ["-f", "lavfi", "-i", "sine=d=9"], ["-c:v", "copy", "-c:a", "aac"], FRAMES),
    ],
    ids=ascii,
)
def test_whole_video_has_no_gap(whole, tmp_path, name, before, after, count):
    frames, gaps = read(ffmpeg(*before, "-i", whole, *after, tmp_path / name))
    assert not gaps and not any(frame.coding.damaged for frame in frames)
    assert [frame.coding.time_s for frame in frames] == pytest.approx(
        np.arange(count) / FPS, abs=0.03
    )


def test_varying_frame_rate_keeps_its_times(whole, tmp_path):
    options = ["-vf", "select='lt(n,10)+not(mod(n,8))'", "-fps_mode", "vfr", "-bf", 0]
    frames, gaps = read(ffmpeg("-i", whole, *options, tmp_path / "a.mp4"))
    assert not gaps and [frame.coding.time_s for frame in frames[9:12]] == pytest.approx(
        [0.9, 1.6, 2.4]
    )


@pytest.mark.parametrize("name", CONTAINERS)
def test_frames_and_gaps_add_up_and_no_spoilt_frame_passes_for_whole(whole, tmp_path, name):
    data = ffmpeg("-i", whole, "-c", "copy", *CONTAINERS[name], tmp_path / name).read_bytes()
    truth, rng = read(whole)[0], np.random.default_rng(0)
    for _ in range(12):
        start = int(len(data) * rng.uniform(0.25, 0.45))
        end = start + int(len(data) * rng.uniform(0.1, 0.3))
        (tmp_path / name).write_bytes(lose(data, start, end, blank=rng.random() < 0.5))
        frames, gaps = read(tmp_path / name)
        seen = [round(frame.coding.time_s * FPS) for frame in frames]
        ends = [(gap.start_s * FPS, (gap.end_s or FRAMES / FPS) * FPS) for gap in gaps]
        lost = [index for first, last in ends for index in range(round(first), round(last))]
        assert gaps and sorted(seen + lost) == list(range(FRAMES))
        # Only a plain MP4 cannot find its frames again after bytes have gone.
        assert name == "a.mp4" or set(range(50, FRAMES)) <= set(seen)
        spoilt = [
            index
            for index, frame in zip(seen, frames, strict=True)
            if not (frame.coding.damaged or np.array_equal(frame.pixels, truth[index].pixels))
        ]
        assert len(spoilt) <= 3  # a decoder can take a few wrong bytes for right ones


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_video_that_is_cut_short_gives_its_frames_and_then_raises(tmp_path, name):
    path = write_video(tmp_path / name, *CONTAINERS.get(name, []))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert read(path)[1][-1].end_s == pytest.approx(FRAMES / FPS)
    frames = []
    with closing(Video(path)) as video, pytest.raises(InputError, match="cut short or damaged"):
        frames.extend(video)
    assert len(frames) >= 10 and frames[0].shape == (96, 160, 3)


def test_joined_recordings_keep_their_sizes_and_time_goes_on(tmp_path):
    parts = [
        write_video(tmp_path / "a.ts", "-bf", 0, pictures=[scene(size)] * 10).read_bytes()
        for size in ((96, 160), (64, 96))
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    frames, _ = read(tmp_path / "a.ts")
    heights, times = zip(*((len(f.pixels), f.coding.time_s) for f in frames), strict=True)
    assert heights[0] == 96 and heights[-10:] == (64,) * 10
    assert times == pytest.approx(np.arange(len(frames)) / FPS)
    # The decoder drops the frame that it holds when the size changes.
    assert len(frames) == 20 or any(frame.coding.damaged for frame in frames)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", ["bt709", "bt470bg"])
def test_colours_follow_the_streams_matrix_and_range(tmp_path, matrix, full_range):
    colour, scale = (30, 100, 230), "pc" if full_range else "tv"
    options = ["-vf", f"scale=out_color_matrix={matrix.removesuffix('bg')}:out_range={scale}"]
    options += ["-colorspace", matrix, "-color_range", scale]
    pictures = [np.full((32, 32, 3), colour, np.uint8)] * 2
    frame = read(write_video(tmp_path / "a.mp4", *options, pictures=pictures))[0][0]
    assert frame.coding.full_range == full_range and frame.pixels[9, 9] == pytest.approx(
        colour, abs=4
    )


def test_rotation_is_applied_as_ffmpeg_applies_it(whole, tmp_path):
    data = bytearray(whole.read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(data)
    frame = read(tmp_path / "a.mp4")[0][0]
    theirs = read(ffmpeg("-i", tmp_path / "a.mp4", "-frames", 2, tmp_path / "b.mp4"))[0][0]
    assert frame.coding.rotation_deg == 270 and frame.pixels.shape == (160, 96, 3)
    assert np.abs(frame.pixels.astype(int) - theirs.pixels).mean() < 8


def test_text_sound_and_thermal_video_are_refused(whole, tmp_path):
    (tmp_path / "a.txt").write_text("Not a video.\n" * 500)
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "a.mp4")
    ffmpeg("-i", whole, "-t", 0.3, "-pix_fmt", "gray16le", "-c:v", "ffv1", tmp_path / "a.mkv")
    for name, cause in {"a.txt": "no picture", "a.mp4": "no picture", "a.mkv": "thermal"}.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)
