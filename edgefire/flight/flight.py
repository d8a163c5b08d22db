"""`Flight`: a source, sight, poses and outputs, put together.

This is all that `edgefire run` and a program need to call. It installs no signal handler, prints
nothing and never ends the process, and two flights share nothing.

Threads: "detector" scores the frames of a camera or of files, while `feed` scores in its caller's.
In a live flight "health" says when neither does. Each output has a thread of its own.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from edgefire.errors import EdgefireError, InputError
from edgefire.flight.alerts.alerter import Alerter
from edgefire.flight.alerts.labels import alert_labels
from edgefire.flight.config import OPTIONS, FlightConfig
from edgefire.flight.doubt.life import FROZEN
from edgefire.flight.doubt.motion import Motion
from edgefire.flight.events import TEST_EVENT, Alert, Health, Problem, Scored, Unseen
from edgefire.flight.health import Monitor
from edgefire.flight.locate.sighting import Locator
from edgefire.flight.outputs import registry
from edgefire.flight.outputs.dispatch import Dispatcher
from edgefire.flight.outputs.sink import Callback, Sink
from edgefire.flight.poses.base import PoseSource
from edgefire.flight.poses.pose import Pose
from edgefire.flight.poses.registry import Poses, open_poses
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry
from edgefire.flight.sources.base import FrameSource
from edgefire.flight.sources.capture import Capture, Source
from edgefire.flight.sources.registry import open_source
from edgefire.flight.watch import DETECTOR_FAULT, Looks, Watch
from edgefire.runtime.frame import Frame, as_frame
from edgefire.sight import Sight

CANNOT_START, _CRASHED = "cannot start", "run failed"
_FED = "the program"
_SIGHT_OPTIONS = "conf iou imgsz device second_look second_look_model tile tile_scale"
_TICK_S = 0.05
_REFRESH_AFTER_S = 10.0  # of a frozen picture
_LAST_FRAME_S = 3.0  # how long a stop waits for the frame in hand

_log = logging.getLogger(__name__)


class Flight:
    """Watches a camera, files or the frames that it is fed, and raises one alert for each fire.

        with Flight(camera=0, mavlink="/dev/ttyTHS1,921600", on_alert=print) as flight:
            flight.wait()

    `options` are the fields of `FlightConfig`, and override those of `config`. `sinks` are further
    outputs, which the flight closes. `poses`, `sight` and `source` take the place of what the
    options would open; a `sight` stays the caller's to close.
    """

    def __init__(
        self,
        config: FlightConfig | None = None,
        *,
        on_alert: Callable[[Alert], object] | None = None,
        sinks: Iterable[Sink] = (),
        poses: PoseSource | None = None,
        sight: Looks | None = None,
        source: FrameSource | None = None,
        **options: Any,
    ) -> None:
        if unknown := options.keys() - OPTIONS.keys():
            raise InputError(f"A flight has no option {min(unknown)}, but: {', '.join(OPTIONS)}.")
        self.config = config = replace(config or FlightConfig(), **options)
        self._source = source = source or open_source(config)  # pictures start to decode at once
        self.live = source is None or source.live
        self._stopping = self._test_wanted = self._started = self._closed = False
        self.completed = False  # the files, or `max_frames`, were watched to their end
        self._interrupted = False
        self._error: BaseException | None = None
        self._cause: str | None = None  # of a stop that nobody asked for
        self._own_sight: Sight | None = None
        self._fed: tuple[Source, int, float] | None = None  # the last frame's source, index, time
        self._feeding = threading.Lock()
        self._threads: dict[str, threading.Thread] = {}
        self.pulse_s = time.monotonic()  # when the scoring loop last turned, for a watchdog
        self._callback = Callback(on_alert) if on_alert else None
        self._outputs = Dispatcher(self.live, lambda: self._interrupted)
        label = source.label if source else _FED
        cause = "no camera" if source else "no frames"
        silence = Unseen(label, "blind", f"No frames come from {label}.", cause)
        self._monitor = Monitor(self._outputs, self.live, silence)
        try:
            self._open([*filter(None, [self._callback]), *sinks], poses, sight)
        except BaseException:
            self._monitor.stopped(CANNOT_START)
            self._release()
            raise

    @property
    def health(self) -> Health:
        """As it was last told to the outputs."""
        return self._monitor.health

    @property
    def problems(self) -> tuple[Problem, ...]:
        """What is wrong now. After `close`, what was wrong in the end."""
        return self._monitor.problems()

    @property
    def unseen(self) -> int:
        """How many files and stretches of video were not seen. Sinks are told which, and why."""
        return self._watch.unseen

    @property
    def passed_over(self) -> Mapping[str, int]:
        """How many files in the folders needed no look, by reason."""
        return self._source.passed_over if self._source else {}

    @property
    def folder(self) -> Path | None:
        """This flight's, below `out`, once it could be made."""
        return self._setup.folder

    @property
    def hung(self) -> bool:
        """After `close`: a thread was left behind in a driver, a write or a sink."""
        ours = any(thread.is_alive() for thread in self._threads.values())
        return ours or self._outputs.hung or bool(self._source and self._source.hung)

    def start(self) -> None:
        """Begin to watch. `with`, `feed` and `wait` do so too."""
        if self._closed:
            raise EdgefireError("This flight has been closed.")
        if self._started:
            return
        self._started = True
        self._monitor.begin()
        if source := self._source:
            self._spawn("detector", lambda: self._follow(source))
        if self.live:
            self._spawn("health", self._check_health)

    def feed(
        self, frame: Frame | NDArray[Any], time_s: float | None = None, pose: Pose | None = None
    ) -> Scored:
        """Score one frame. `time_s` is its own time on any steady clock, by default now.

        A time that goes back starts another video. The pixels are copied, so the caller may reuse
        them. A `DetectorFault` means that this frame was not seen.
        """
        if self._source:
            raise InputError("A flight that has a camera or files cannot be fed as well.")
        arrived_s, picture = time.monotonic(), as_frame(frame)
        time_s = arrived_s if time_s is None else time_s
        if not math.isfinite(time_s):
            raise InputError(f"time_s is {time_s}, but it must be a finite number of seconds.")
        picture = replace(picture, pixels=picture.pixels.copy())
        with self._feeding:
            self.start()
            if self._fed and time_s >= self._fed[2]:
                source, index = self._fed[0], self._fed[1] + 1
            else:
                source, index = Source("fed", _FED, Path("fed")), 0
            self._fed = (source, index, time_s)
            return self._watch.score(Capture(source, picture, index, time_s, arrived_s, pose=pose))

    def wait(self, timeout_s: float = math.inf) -> bool:
        """Until the files or `max_frames` end, or `stop` is called. False if time ran out first.

        It raises what has ended the flight by accident.
        """
        self.start()
        until_s, detector = time.monotonic() + timeout_s, self._threads.get("detector")
        while not self._stopping:
            if (left_s := until_s - time.monotonic()) <= 0:
                return False
            (detector.join if detector else time.sleep)(min(left_s, _TICK_S))
        error, self._error = self._error, None
        if error:
            raise error
        return True

    def stop(self) -> None:
        """Ask the flight to end. It is safe in a signal handler, a callback and any thread."""
        self._stopping = self._interrupted = True

    def test_alert(self) -> None:
        """Send a test alert to every output. It is as safe as `stop`."""
        self._test_wanted = True

    def close(self) -> None:
        """Stop, and deliver what is pending.

        Then it raises what has ended the flight by accident, unless `wait` has, and an
        `EdgefireError` if `on_alert` has raised or hangs.
        """
        if self._closed:
            return
        self._stopping = self._closed = True
        if detector := self._threads.get("detector"):
            self._interrupted |= detector.is_alive() and not (self.completed or self._cause)
            detector.join(_LAST_FRAME_S)
        self._conclude()
        self._release()
        if self._error:
            raise self._error
        if self._callback:
            self._callback.check_delivery()

    def __enter__(self) -> Flight:
        self.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        """Files are watched to their end first."""
        try:
            if kind is None and not (self.live or self._closed):
                self.wait()
        finally:
            self._interrupted |= kind is not None
            if kind and issubclass(kind, Exception):
                self._cause = self._cause or self._cause_of_error()
            self.close()

    def _open(self, sinks: list[Sink], poses: PoseSource | None, sight: Looks | None) -> None:
        config, rig = self.config, Rig.of(self.config)
        fed_old_footage = config.replay_to_links or config.tlog is not None
        recorded = self._source.recorded if self._source else fed_old_footage
        telemetry = Telemetry(rig, config.mavlink_system)
        setup = registry.Setup(config, telemetry, self.live, recorded, self.stop)
        for sink in sinks:
            self._outputs.add(sink)
        # The links come first, so that they can tell of a model that does not load.
        linked = registry.open_links(setup, self._outputs)
        if sight is None:
            options = {name: getattr(config, name) for name in _SIGHT_OPTIONS.split()}
            live = self.live and self._source is not None
            sight = self._own_sight = Sight(config.model, live=live, **options)
        setup.class_names = self.class_names = sight.class_names
        labels = alert_labels(sight.class_names, config.alert_class)
        if not any(labels):
            text = "No class of this model is called fire or smoke, so it can raise no alert."
            if self.live or linked:
                raise InputError(f"{text} Choose one with --alert-class NAME=fire.")
            _log.warning(text)
        terrain = None
        if config.dem:
            from edgefire.flight.locate.terrain import Terrain

            terrain = Terrain(config.dem)
        poses = poses or open_poses(config, telemetry if self.live else None)
        guarded = Poses(poses, self._monitor.complain)
        alerter = Alerter(labels, Locator(rig, terrain), guarded, config.confirm)
        latency_s = rig.latency_s or 0.0
        self._watch = Watch(
            sight, alerter, self._monitor, self._outputs, Motion(guarded), latency_s
        )
        registry.open_records(setup, self._outputs)
        self._setup = setup
        self._outputs.begin(sight.class_names)

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        self._threads[name] = threading.Thread(target=work, name=name, daemon=True)
        self._threads[name].start()

    def _follow(self, source: FrameSource) -> None:
        frames = 0
        try:
            for item in source:
                self.pulse_s = time.monotonic()
                if self._stopping:
                    return
                if isinstance(item, Capture):
                    frames += self._score(item, source)
                elif source.live:
                    self._monitor.silence = item
                else:
                    self._watch.miss(item)
                if not source.live:
                    self._send_test()
                    self._outputs.wait_for_room()
                if frames == self.config.max_frames:
                    break
            self.completed = True
        except BaseException as error:
            self._error, self._cause = error, self._cause_of_error()
            if self._cause == _CRASHED and source.live:
                self._monitor.fault(source.label, "The run has failed.", _CRASHED)
        finally:
            self._stopping = True

    def _score(self, capture: Capture, source: FrameSource) -> bool:
        """A live flight bears with a detector's faults for a while."""
        try:
            doubt = self._watch.score(capture).doubt
        except EdgefireError:
            if source.live and self._watch.failing and not self._watch.hopeless:
                return False
            raise
        if doubt and doubt.cause == FROZEN and doubt.for_s >= _REFRESH_AFTER_S:
            source.refresh()
        if source.live:
            self._watch.search(source.spare_s())
        return True

    def _cause_of_error(self) -> str:
        return DETECTOR_FAULT if self._watch.failing else _CRASHED

    def _check_health(self) -> None:
        """Once scoring has ended the outputs hear of it, however late the program closes."""
        detector = self._threads.get("detector")
        while not self._closed:
            self._send_test()
            self._monitor.check()
            if detector and not detector.is_alive():
                self._conclude()
                return
            time.sleep(_TICK_S)

    def _send_test(self) -> None:
        if self._test_wanted:
            self._test_wanted = False
            self._outputs.alert(Alert("new", TEST_EVENT), None)

    def _conclude(self) -> None:
        self._send_test()
        self._watch.finish()
        self._monitor.stopped(self._cause)

    def _release(self) -> None:
        self._outputs.close()
        if self._source:
            self._source.close()
        if health := self._threads.get("health"):
            health.join()
        scoring = "detector" in self._threads and self._threads["detector"].is_alive()
        if self._own_sight and not (scoring or self._feeding.locked()):
            self._own_sight.close()
