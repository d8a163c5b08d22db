"""`edgefire run`."""

from __future__ import annotations

import gc
import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefire.cli import arguments, console
from edgefire.cli.arguments import number
from edgefire.cli.config import Config
from edgefire.errors import InputError
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


def run(
    context: typer.Context,
    sources: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[SOURCE...]", help="Pictures, videos and folders of them."),
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="[SPEC]",
            help="An index (0 if left out), a device, csi:N, an RTSP URL or a GStreamer pipeline.",
        ),
    ] = None,
    config: Config = None,
    model: Annotated[Path | None, typer.Option(help="By default the bundled model.")] = None,
    conf: arguments.Conf = DEFAULT_CONF,
    iou: Annotated[float, typer.Option(help="The overlap at which boxes merge.")] = DEFAULT_IOU,
    imgsz: arguments.Size = None,
    device: arguments.Device = arguments.DeviceName.auto,
    tile: Annotated[bool, typer.Option(help="Also scan a large frame in tiles.")] = False,
    tile_scale: Annotated[float, number("N", "Shrink tiles N times, for fewer.", 1, 16)] = 1,
    max_frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    confirm: Annotated[float, number("S", "Seconds in view before an alert.", 0, 60)] = 0.5,
    alert_class: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=fire|smoke", help="Raise alerts for a class of another name."),
    ] = None,
    jsonl: Annotated[Path | None, _file("One JSON line per frame; - is stdout.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep events, snapshots and annotated footage here."),
    ] = None,
    video: Annotated[bool, typer.Option(help="Keep annotated video under --out.")] = True,
    mavlink: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The autopilot: udpin:HOST:PORT, /dev/ttyTHS1,921600."),
    ] = None,
    mavlink_system: Annotated[
        int | None, typer.Option(min=1, max=255, help="By default the first aircraft heard.")
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="mqtt[s]://[USER@]HOST[:PORT][/PREFIX]")
    ] = None,
    mqtt_ca: Annotated[Path | None, _file("The authority that signed the broker.")] = None,
    mqtt_cert: Annotated[Path | None, _file("Our own certificate.")] = None,
    mqtt_key: Annotated[Path | None, _file("Its key.")] = None,
    outbox: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where alerts wait for the broker.")
    ] = None,
    view: Annotated[bool, typer.Option(help="Serve a live page.")] = False,
    view_at: Annotated[
        str, typer.Option(metavar="[HOST:]PORT", help="Where the page is.")
    ] = "127.0.0.1:8080",
    view_token: Annotated[
        str | None,
        typer.Option(envvar="EDGEFIRE_VIEW_TOKEN", help="Needed anywhere but on loopback."),
    ] = None,
    hfov: Annotated[float | None, number("DEG", "The horizontal field of view.", 1, 170)] = None,
    mount: Annotated[
        str | None,
        typer.Option(metavar="PITCH[,YAW[,ROLL]]", help="A fixed camera's angles; -90 is down."),
    ] = None,
    stabilized: Annotated[bool, typer.Option(help="The mount keeps the camera level.")] = False,
    latency_ms: Annotated[float | None, number("MS", "The camera's delay.", 0, 5000)] = None,
    pointing_error: Annotated[float, number("DEG", "One sigma of the camera's tilt.", 0, 10)] = 1,
    slope: Annotated[float, number("DEG", "The slope to allow for without --dem.", 0, 60)] = 20,
    dem: Annotated[Path | None, _file("A GeoTIFF of the ground's height.")] = None,
    tlog: Annotated[Path | None, _file("A video's telemetry log.")] = None,
    tlog_start: Annotated[
        float | None, number("S", "The log's second at the first frame.", -86400, 86400)
    ] = None,
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Send a test alert on each link, and exit.")
    ] = False,
    announce_death: Annotated[
        bool, typer.Option("--announce-death", help="Tell the pilot that a run has died, and exit.")
    ] = False,
) -> None:
    """Find fire and smoke in pictures, videos or a live camera, and raise located alerts.

    Example: edgefire run flight.mp4 --out annotated --jsonl flight.jsonl

    In flight: edgefire run --camera --mavlink /dev/ttyTHS1,921600 --hfov 70 --mount -45
    """
    # NumPy's and OpenCV's BLAS threads would spin at start-up, and a run has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What start-up makes comes from imports and stays. Sweeping it is a fifth of a short run.
    gc.disable()
    if camera is not None:
        from edgefire.heap import share_one_heap

        share_one_heap()
    from edgefire.cli import flying
    from edgefire.flight.locate.pose import Rig
    from edgefire.flight.plan import Plan

    if announce_death:
        # systemd runs this after every stop, and says how it came about.
        if mavlink and os.environ.get("SERVICE_RESULT") != "success":
            flying.announce_death(Plan(mavlink=mavlink, mavlink_system=mavlink_system))
        return
    if sources and _from_config(context, "camera") and not _from_config(context, "sources"):
        camera = None
    if stabilized and not mount:
        raise InputError("--stabilized needs --mount, for the angle that the camera is held at.")
    latency_s = None if latency_ms is None else latency_ms / 1000
    plan = Plan(
        live=camera is not None and not test_alert,
        rig=Rig(hfov, _parse_mount(mount), stabilized, latency_s, pointing_error, slope),
        confirm_s=confirm,
        dem=dem,
        tlog=tlog,
        tlog_start_s=tlog_start or 0.0,
        mavlink=mavlink,
        mavlink_system=mavlink_system,
        mqtt=mqtt,
        mqtt_files=(mqtt_ca, mqtt_cert, mqtt_key),
        outbox=outbox,
        view_at=view_at if view else None,
        view_token=view_token,
        jsonl=jsonl,
        out=out,
        video=video,
    )
    if test_alert:
        flying.send_test_alert(plan)
        return
    if bool(sources) == (camera is not None):
        raise InputError("Name pictures, videos or folders, or else pass --camera.")
    if tlog and not (sources and len(sources) == 1 and not sources[0].is_dir()):
        raise InputError("--tlog goes with one video.")
    if tlog and tlog_start is None:
        raise InputError("--tlog needs --tlog-start: the log's second at the video's first frame.")

    from edgefire.detector import Detector
    from edgefire.flight.files import list_inputs, read_inputs

    console.protect_inputs("--jsonl", jsonl)
    source = read_inputs(list_inputs(sources)) if sources else camera or "0"
    size = arguments.parse_size(imgsz)
    detector = Detector(model, conf, iou, size, device.value, live=plan.live)
    gc.freeze()
    gc.enable()
    flying.fly(detector, source, plan, alert_class or [], tile_scale if tile else None, max_frames)


def _from_config(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "DEFAULT_MAP"


def _parse_mount(text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    angle = r"\s*[-+]?\d{1,3}(\.\d*)?\s*"
    if not re.fullmatch(f"{angle}(,{angle}){{0,2}}", text):
        raise InputError(f"--mount is '{text}', but it must look like -45 or -45,90,0.")
    pitch, yaw, roll = [*map(float, text.split(",")), 0.0, 0.0][:3]
    if not -180 <= pitch <= 15:
        raise InputError(f"--mount has a pitch of {pitch:g}, into the sky. Down is negative: -45.")
    return pitch, yaw, roll
