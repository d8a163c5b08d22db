"""What `edgefire run` does once its options are read: signals, messages and the exit code."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterable, Sequence

import typer

from edgefire.cli import console
from edgefire.cli.status import Status
from edgefire.detector import Detector
from edgefire.errors import EdgefireError, InputError
from edgefire.flight.alerts.labels import alert_labels
from edgefire.flight.camera import CameraFeed
from edgefire.flight.events import Alert, Capture, Health, Unseen
from edgefire.flight.loop import TEST_EVENT, Watch
from edgefire.flight.plan import Outputs, Plan
from edgefire.flight.store.writer import RECORDING_STOPPED
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame
from edgefire.sight.tiles import Tiled


def fly(
    detector: Detector,
    source: str | Iterable[Capture | Unseen],
    plan: Plan,
    alert_classes: Sequence[str],
    tile_scale: float | None,
    max_frames: int | None,
) -> None:
    """Watch a camera or files. The detector is closed afterwards."""
    names = detector.class_names
    labels = alert_labels(names, alert_classes)
    if not any(labels):
        text = "No class of this model is called fire or smoke, so it can raise no alert."
        if plan.mavlink or plan.mqtt:
            raise InputError(f"{text} Choose one with --alert-class NAME=fire.")
        console.say(text, "yellow")
    detect: Callable[[Frame], Detections] = Tiled(detector, tile_scale) if tile_scale else detector
    outputs, status = Outputs(plan), Status(names, plan.live)
    try:
        with outputs:
            outputs.add(status)
            alerter = outputs.alerter(labels)
            outputs.open_view(names)
            outputs.open_links()
            outputs.open_files(names)
            watch = Watch(detect, alerter, outputs.sinks, max_frames)
            _obey_signals(watch)
            if isinstance(source, str):
                watch.camera(CameraFeed(source), plan.rig.latency_s or 0.0)
            else:
                watch.files(source)
    finally:
        status.conclude(outputs.problems() if status.frames else [])
    if outputs.flight_folder and alerter.count:
        console.say(f"For a map and snapshots: edgefire report {outputs.flight_folder}")
    if any(thread.name in ("camera", "detector", "writer") for thread in threading.enumerate()):
        # Python cannot end in good order while a thread hangs in a driver or a write.
        os._exit(0)
    detector.close()
    if not plan.live:
        if watch.stopping:
            raise EdgefireError("Stopped before the last frame.")
        if any(problem.startswith(RECORDING_STOPPED) for problem in outputs.problems()):
            raise typer.Exit(EdgefireError.exit_code)
        if status.unreadable:
            raise typer.Exit(InputError.exit_code)


def send_test_alert(plan: Plan) -> None:
    if not (plan.mavlink or plan.mqtt):
        raise InputError("--test-alert needs a link to test: --mavlink, --mqtt or --config.")
    with Outputs(plan) as outputs:
        outputs.open_links()
        for link in outputs.sinks:
            link.alert(Alert("new", TEST_EVENT), None)
    if problems := outputs.problems():
        raise EdgefireError(" ".join(problems))
    console.say(f"Sent: {TEST_EVENT.summary()}. Check that it shows where the pilot looks.")


def announce_death(plan: Plan) -> None:
    with Outputs(plan) as outputs:
        outputs.open_links()
        for link in outputs.sinks:
            link.health(Health("stopped", "process died"))


def _obey_signals(watch: Watch) -> None:
    def stop(*_: object) -> None:
        watch.stopping = True

    def test(*_: object) -> None:
        watch.test_wanted = True

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGUSR1, test)
