"""Whole profiles of stand-ins, in real time. Medians, since other programs may take the CPU."""

import logging
from functools import partial

import numpy as np
import psutil
import pytest

from edgefire.errors import DetectorFault, EdgefireError
from edgefire.measure.profiling import worker
from edgefire.measure.profiling.memory import Footprint
from edgefire.measure.profiling.run import Plan, profile
from edgefire.measure.sensors import find_sensors
from edgefire.runtime.frame import Frame
from tests.profile import boards
from tests.profile.standins import FRAME, Supply, stand_in, steady_feed


def measure(root, *subjects, **plan):
    plan = {"frames": [FRAME], "seconds": 0.3, "warmup_s": 0, "idle_s": 0} | plan
    return profile(subjects, Plan(**plan), find_sensors(root))


def test_known_delays_and_power_are_measured_within_3_percent(tmp_path):
    root, busy = boards.jetson(tmp_path / "root"), tmp_path / "busy"
    current = boards.find(root, "curr1_input")

    def show(joules, watts):
        boards.write(current.parent, {current.name: round(watts * 1000 / boards.VOLTS)})

    stages_ms = {"upload": 40, "network": 120, "postprocess": 40}
    with Supply(busy, idle_w=5, extra_w=7, show=show):
        subject = stand_in(stages_ms=stages_ms, busy_file=busy, load_s=0.5)
        (run,) = measure(root, subject, seconds=2, warmup_s=0.4, idle_s=0.5).runs
    assert run.latency_ms.p50 == pytest.approx(200, rel=0.03)
    assert run.stages_ms["network"].p50 == pytest.approx(120, rel=0.03)
    assert sum(stage.mean for stage in run.stages_ms.values()) == pytest.approx(
        run.latency_ms.mean, rel=0.05
    )
    assert run.throughput_fps == pytest.approx(5, rel=0.03)
    assert 0.5 <= run.startup_s.load < run.startup_s.total - 0.2
    power = run.power
    assert (power.idle_w, power.mean_w) == pytest.approx((5, 12), rel=0.03)
    assert power.joules_per_frame == pytest.approx(2.4, rel=0.03)
    assert (run.detections_per_frame, sum(run.histogram.counts)) == (2, run.frames)
    assert (run.conditions.power_modes, run.conditions.throttled) == (["MAXN_SUPER"], {})


def test_models_take_turns_and_each_has_its_own_memory(tmp_path):
    ballast = np.ones(300 << 20, np.uint8)  # the conductor's memory is no model's
    big = stand_in("big", hold_mb=100, spike_mb=50)
    taken = measure(tmp_path, stand_in("bare"), big, stand_in("leaky", leak_mb=1), seconds=0.6)
    bare, big, leaky = taken.runs
    assert bare.peak_rss_mb < ballast.nbytes >> 20
    assert big.peak_rss_mb - bare.peak_rss_mb == pytest.approx(150, rel=0.03)
    assert big.memory.steady_rss_mb - bare.memory.steady_rss_mb == pytest.approx(100, rel=0.03)
    assert leaky.memory.growth_mb == pytest.approx(leaky.frames, rel=0.03)
    assert abs(bare.memory.growth_mb) < 0.5
    spans = sorted(taken.spans, key=lambda span: span.start_s)
    assert [span.run for span in spans] == [0, 1, 2, 2, 1, 0]
    assert bare.power is None and "Power was not measured" in taken.notes[0]


def test_the_frames_that_a_profile_holds_are_not_charged_to_the_detector(tmp_path):
    frames = [Frame(np.full((1620, 1920), shade, np.uint8), "nv12") for shade in range(32)]
    one, many = (measure(tmp_path, stand_in(), frames=frames[:n]).runs[0] for n in (1, 32))
    assert many.peak_rss_mb == pytest.approx(one.peak_rss_mb, rel=0.03)
    assert many.input_hw == (384, 640)


def test_a_stall_appears_in_the_paced_p99(tmp_path):
    subject = stand_in(event="stall", at_frame=20, stall_s=0.5)
    (run,) = measure(tmp_path, subject, rates=[60], seconds=2).runs
    assert run.frames + run.skipped_frames == 120
    assert run.latency_ms.p99 > 490 and run.deadline_misses >= 30


def test_a_slow_detector_gets_the_cameras_newest_frame(tmp_path):
    camera = partial(steady_feed, fps=25, decode_ms=4)
    subject = stand_in(stages_ms={"network": 200})
    (run,) = measure(tmp_path, subject, open_camera=camera, seconds=1.5).runs
    assert run.mode == "camera" and run.missed_percent == pytest.approx(80, abs=6)
    assert 204 <= run.age_ms.p50 < 260 < run.latency_ms.p90
    assert sum(stage.mean for stage in run.stages_ms.values()) == pytest.approx(
        run.age_ms.mean, rel=0.05
    )


def test_a_camera_that_ends_fails_the_run(tmp_path):
    with pytest.raises(EdgefireError, match="stopped sending"):
        measure(tmp_path, stand_in(), open_camera=partial(steady_feed, frames=5))


@pytest.mark.parametrize(
    ("event", "at_frame", "message"),
    [
        ("fault", 0, "blind: The network gave NaN"),
        ("fault", 5, "blind: The network gave NaN"),
        ("bug", 5, "blind: The detector failed: KeyError"),
        ("crash", 5, r"blind: the detector's process died \(Killed"),
        ("stall", 5, "blind gave no result"),
    ],
)
def test_a_failing_detector_is_a_failed_run(tmp_path, monkeypatch, event, at_frame, message):
    if event == "stall":
        monkeypatch.setattr(worker, "FRAME_PATIENCE_S", 0.5)
    with pytest.raises(DetectorFault, match=message):
        measure(tmp_path, stand_in("blind", event=event, at_frame=at_frame, stall_s=60), seconds=5)
    assert not [
        child for child in psutil.Process().children() if "spawn_main" in str(child.cmdline())
    ]


def test_a_jetson_is_only_read_and_what_is_missing_is_said(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("edgefire"), "propagate", True)
    boards.write(boards.jetson(tmp_path), {"sys/class/thermal/cooling_device1/cur_state": 1})
    boards.find(tmp_path, "curr1_input").write_text("0\n")
    before = boards.snapshot(tmp_path)
    subject = stand_in(device="cuda", event="warn", at_frame=3)
    taken = measure(tmp_path, subject, layers=True, seconds=1.5)
    assert boards.snapshot(tmp_path) == before
    (run,), notes = taken.runs, " ".join(taken.notes)
    assert run.power is run.layers is run.memory.gpu_mb is None
    for words in ("Power was not", "GPU memory was not", "Per-layer times are not", "throttled"):
        assert words in notes
    assert "Launching plainly." in caplog.messages


def test_a_jetsons_shared_memory_is_counted_once(tmp_path):
    def meminfo(available_mb, nvmap_mb):
        text = f"MemAvailable:  {available_mb << 10} kB\nNvMapMemUsed:  {nvmap_mb << 10} kB"
        boards.write(tmp_path, {"proc/meminfo": text})

    meminfo(6000, 50)
    footprint = Footprint(find_sensors(boards.jetson(tmp_path)))
    detector = worker.Worker(stand_in(device="cuda"), [FRAME])
    try:
        meminfo(5400, 250)
        footprint.started(detector)
        turns = [detector.take_turn(worker.Order(0, 0))]
        footprint.update()
        _, memory = footprint.summarize(turns)
        assert (memory.system_mb, memory.gpu_mb) == (600, 200)
        clients = f"CLIENT PROCESS PID SIZE\nuser python3 {detector.pid} 215040K\nuser X 1 9999K"
        boards.write(tmp_path, {"sys/kernel/debug/nvmap/iovmm/clients": clients})
        footprint.update()
        _, memory = footprint.summarize(turns)
        assert (memory.system_mb, memory.gpu_mb) == (600, 210)
    finally:
        detector.close()
