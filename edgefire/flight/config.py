"""`FlightConfig`: all that can be asked of a flight.

Each field is a keyword of `Flight`, an option of `edgefire run` and a key of its config file, and
is declared only here: the command builds its options from the `Option` beside each field. This
module loads nothing heavy, so that `--help` is quick.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, get_args

from edgefire.errors import InputError
from edgefire.files import at_home
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU

SOURCE, SIGHT, ALERTS, PLACES = "What to watch", "Seeing", "Alerts", "Locating"
LINKS, PAGE, RECORDS = "Pilot and broker", "The live page", "What is kept"


@dataclass(frozen=True)
class Option:
    """How a field is shown and checked."""

    group: str
    help: str
    metavar: str | None = None
    least: float | None = None
    most: float | None = None
    typed_as: Any = None  # what the command line parses, where that is not the field's own type
    envvar: str | None = None


@dataclass(frozen=True, kw_only=True)
class FlightConfig:
    """Checked when it is made. A path may be given as a string."""

    sources: Annotated[
        Sequence[Path],
        Option(SOURCE, "Pictures, videos and folders of them.", "[SOURCE...]", typed_as=list[Path]),
    ] = ()
    camera: Annotated[
        str | None,
        Option(
            SOURCE,
            "An index (0 if left out), a device, csi:N, an RTSP URL or a GStreamer pipeline.",
            "[SPEC]",
        ),
    ] = field(default=None, repr=False)
    max_frames: Annotated[int | None, Option(SOURCE, "Stop after this many.", "N", 1)] = None

    model: Annotated[Path | None, Option(SIGHT, "By default the bundled model.", "FILE")] = None
    conf: Annotated[float, Option(SIGHT, "The lowest score that counts.", "SCORE")] = DEFAULT_CONF
    iou: Annotated[float, Option(SIGHT, "The overlap at which boxes merge.", "SHARE")] = DEFAULT_IOU
    imgsz: Annotated[
        int | tuple[int, int] | None,
        Option(SIGHT, "The network's long side, or its height and width.", "N|HxW", typed_as=str),
    ] = None
    device: Annotated[str, Option(SIGHT, "Where the network runs.")] = "auto"
    second_look: Annotated[
        bool | None, Option(SIGHT, "Judge each box again, to turn look-alikes down.")
    ] = None
    second_look_model: Annotated[
        Path | None, Option(SIGHT, "By default the bundled one.", "FILE")
    ] = None
    tile: Annotated[bool | None, Option(SIGHT, "Also scan a large frame in tiles.")] = None
    tile_scale: Annotated[float | None, Option(SIGHT, "Shrink tiles N times, for fewer.", "N")] = (
        None
    )

    confirm: Annotated[float, Option(ALERTS, "Seconds in view before an alert.", "S", 0, 60)] = 0.5
    alert_class: Annotated[
        Sequence[str],
        Option(
            ALERTS,
            "Raise alerts for a class of another name.",
            "NAME=fire|smoke",
            typed_as=list[str],
        ),
    ] = ()

    hfov: Annotated[
        float | None, Option(PLACES, "The horizontal field of view.", "DEG", 1, 170)
    ] = None
    mount: Annotated[
        str | float | Sequence[float] | None,
        Option(PLACES, "A fixed camera's angles; -90 is down.", "PITCH[,YAW[,ROLL]]", typed_as=str),
    ] = None
    stabilized: Annotated[bool, Option(PLACES, "The mount keeps the camera level.")] = False
    latency_ms: Annotated[float | None, Option(PLACES, "The camera's delay.", "MS", 0, 5000)] = None
    pointing_error: Annotated[
        float, Option(PLACES, "One sigma of the camera's tilt.", "DEG", 0, 10)
    ] = 1
    slope: Annotated[
        float, Option(PLACES, "The slope to allow for without --dem.", "DEG", 0, 60)
    ] = 20
    dem: Annotated[Path | None, Option(PLACES, "A GeoTIFF of the ground's height.", "FILE")] = None
    tlog: Annotated[Path | None, Option(PLACES, "A video's telemetry log.", "FILE")] = None
    tlog_start: Annotated[
        float | None, Option(PLACES, "The log's second at the first frame.", "S", -86400, 86400)
    ] = None

    mavlink: Annotated[
        str | None, Option(LINKS, "The autopilot: udpin:HOST:PORT, /dev/ttyTHS1,921600.", "URL")
    ] = None
    mavlink_system: Annotated[
        int | None, Option(LINKS, "By default the first aircraft heard.", "ID", 1, 255)
    ] = None
    ground_station: Annotated[
        str | None, Option(LINKS, "A second MAVLink route, straight to the pilot.", "URL")
    ] = None
    mqtt: Annotated[str | None, Option(LINKS, "mqtt[s]://[USER@]HOST[:PORT][/PREFIX]", "URL")] = (
        field(default=None, repr=False)
    )
    mqtt_ca: Annotated[
        Path | None, Option(LINKS, "The authority that signed the broker.", "FILE")
    ] = None
    mqtt_cert: Annotated[Path | None, Option(LINKS, "Our own certificate.", "FILE")] = None
    mqtt_key: Annotated[Path | None, Option(LINKS, "Its key.", "FILE")] = None
    outbox: Annotated[Path | None, Option(LINKS, "Where alerts wait to be delivered.", "DIR")] = (
        None
    )
    replay_to_links: Annotated[
        bool, Option(LINKS, "Also send the alerts of files and rehearsals, marked as replayed.")
    ] = False

    view: Annotated[bool, Option(PAGE, "Serve a live page.")] = False
    view_at: Annotated[str, Option(PAGE, "Where the page is.", "[HOST:]PORT")] = "127.0.0.1:8080"
    view_token: Annotated[
        str | None,
        Option(PAGE, "Needed anywhere but on loopback.", "TOKEN", envvar="EDGEFIRE_VIEW_TOKEN"),
    ] = field(default=None, repr=False)

    jsonl: Annotated[
        Path | None, Option(RECORDS, "One JSON line per frame; - is stdout.", "FILE")
    ] = None
    out: Annotated[
        Path | None, Option(RECORDS, "Keep events, snapshots and annotated footage here.", "DIR")
    ] = None
    video: Annotated[bool, Option(RECORDS, "Keep annotated video under --out.")] = True

    def __post_init__(self) -> None:
        for name, (kind, option) in OPTIONS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked(name, value, kind, option))
            elif option.envvar:
                object.__setattr__(self, name, os.environ.get(option.envvar) or None)
        if self.sources and self.camera is not None:
            raise InputError("Name pictures, videos or folders, or else pass --camera.")
        if self.camera:
            object.__setattr__(self, "camera", os.path.expanduser(self.camera))  # noqa: PTH111
        if self.mount_deg is None and self.stabilized:
            raise InputError(
                "--stabilized needs --mount, for the angle that the camera is held at."
            )
        several = len(self.sources) > 1 or any(path.is_dir() for path in self.sources)
        if self.tlog and (several or self.camera is not None):
            raise InputError("--tlog goes with one video.")
        if self.tlog and self.tlog_start is None:
            raise InputError(
                "--tlog needs --tlog-start: the log's second at the video's first frame."
            )
        if self.ground_station and not self.mavlink:
            raise InputError("--ground-station needs --mavlink, to learn which aircraft this is.")

    @property
    def mount_deg(self) -> tuple[float, float, float] | None:
        """Pitch, yaw and roll on the airframe."""
        if (mount := self.mount) is None:
            return None
        is_list = isinstance(mount, Sequence) and not isinstance(mount, str)
        text = ",".join(map(str, mount)) if is_list else str(mount)  # type: ignore[arg-type]
        angle = r"\s*[-+]?\d{1,3}(\.\d*)?\s*"
        if not re.fullmatch(f"{angle}(,{angle}){{0,2}}", text):
            raise InputError(f"--mount is '{text}', but it must look like -45 or -45,90,0.")
        pitch, yaw, roll = [*map(float, text.split(",")), 0.0, 0.0][:3]
        if not -180 <= pitch <= 15:
            raise InputError(
                f"--mount has a pitch of {pitch:g}, into the sky. Down is negative: -45."
            )
        return pitch, yaw, roll


# Each field's type and `Option`.
OPTIONS: dict[str, tuple[Any, Option]] = {
    name: get_args(hint) for name, hint in FlightConfig.__annotations__.items()
}


def _checked(name: str, value: Any, kind: Any, option: Option) -> Any:
    """The value in the field's own type."""
    if option.least is not None:
        most = float("inf") if option.most is None else option.most
        if not (isinstance(value, Real) and option.least <= float(value) <= most):
            raise InputError(
                f"{name} is {value!r}, but it must be a number from {option.least:g} to {most:g}."
            )
    if kind in (Sequence[Path], Sequence[str]):
        items = [value] if isinstance(value, str | os.PathLike) else value
        return tuple(map(at_home if kind == Sequence[Path] else str, items))
    if kind == Path | None:
        return at_home(value)
    return str(value) if kind in (str, str | None) else value
