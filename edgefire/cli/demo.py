"""`edgefire demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from edgefire.cli import console
from edgefire.errors import EdgefireError

# Open sea, so that nobody takes the demo's fires for real ones.
_ORIGIN = (40.0, -135.0)
_PATROL_S = 6.0


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the video and the report go.")
    ] = Path("runs/demo"),
    frames: Annotated[int, typer.Option(min=2, help="The length of the patrol.")] = 150,
) -> None:
    """Fly a rendered patrol over forest through the real pipeline: alerts, video and report.

    Example: edgefire demo
    """
    from collections.abc import Iterator

    from edgefire.cli.status import Status
    from edgefire.detector import Detector
    from edgefire.flight.alerts.labels import alert_labels
    from edgefire.flight.events import Capture, Source
    from edgefire.flight.locate.pose import Pose, Rig, from_angles, moved
    from edgefire.flight.loop import Watch
    from edgefire.flight.plan import Outputs, Plan
    from edgefire.flight.store.annotated import Annotated as AnnotatedFiles
    from edgefire.flight.store.report import write_report
    from edgefire.runtime.frame import Frame
    from edgefire.scenes.sequences import PATROL_FPS, patrol

    console.say("The patrol is synthetic: it shows the pipeline, and says nothing of accuracy.")
    # A short patrol covers the same ground, so it is played as slowly.
    fps = min(PATROL_FPS, frames / _PATROL_S)
    source, poses = Source("patrol", Path("patrol"), fps), {}

    def captures() -> Iterator[Capture]:
        for index, shot in enumerate(patrol(frames)):
            camera = shot.camera
            east_m, north_m, height_m = camera.position_m
            poses[index] = Pose(
                *moved(_ORIGIN, north_m, east_m),
                height_m=height_m,
                rotation=from_angles(camera.pitch_deg, camera.yaw_deg),
                hfov_deg=camera.horizontal_fov_deg,
            )
            yield Capture(source, Frame(shot.pixels), index, index / fps)

    outputs = Outputs(Plan(rig=Rig(slope_deg=0), out=out, video=False))
    with Detector() as detector, outputs:
        names = detector.class_names
        outputs.open_files(names)
        outputs.add(video := AnnotatedFiles(out, names))
        outputs.add(status := Status(names))
        alerter = outputs.alerter(alert_labels(names), lambda capture: poses[capture.index])
        Watch(detector, alerter, outputs.sinks).files(captures())
    status.conclude(outputs.problems())
    if outputs.problems() or outputs.flight_folder is None:
        raise EdgefireError(f"The demo could not be saved in {out}.")
    console.say(f"Watch it: {video.last_path}")
    console.say(f"Open the report: {write_report(outputs.flight_folder)}")
