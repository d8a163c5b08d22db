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
    from edgefire.flight.flight import Flight
    from edgefire.flight.outputs.annotated import Annotated as AnnotatedFiles
    from edgefire.flight.poses.geometry import moved
    from edgefire.flight.poses.pose import Pose
    from edgefire.flight.sources.base import FrameSource
    from edgefire.flight.sources.capture import Capture, Source
    from edgefire.flight.store.report import write_report
    from edgefire.runtime.frame import Frame
    from edgefire.scenes.sequences import PATROL_FPS, patrol

    console.say("The patrol is synthetic: it shows the pipeline, and says nothing of accuracy.")
    # A short patrol covers the same ground, so it is played as slowly.
    fps = min(PATROL_FPS, frames / _PATROL_S)

    class Patrol(FrameSource):
        def __iter__(self) -> Iterator[Capture]:
            source = Source("video", "patrol", Path("patrol"), fps)
            for index, shot in enumerate(patrol(frames)):
                camera = shot.camera
                east_m, north_m, height_m = camera.position_m
                pose = Pose(
                    *moved(_ORIGIN, north_m, east_m),
                    height_m=height_m,
                    pitch_deg=camera.pitch_deg,
                    yaw_deg=camera.yaw_deg,
                    hfov_deg=camera.horizontal_fov_deg,
                )
                yield Capture(source, Frame(shot.pixels), index, index / fps, pose=pose)

    status, video = Status(), AnnotatedFiles(out)
    with Flight(source=Patrol(), sinks=[status, video], out=out, video=False, slope=0) as flight:
        flight.wait()
    status.conclude(flight.problems)
    if flight.folder is None or any(problem.kind == "recording" for problem in flight.problems):
        raise EdgefireError(f"The demo could not be saved in {out}.")
    console.say(f"Watch it: {video.last_path}")
    console.say(f"Open the report: {write_report(flight.folder)}")
