"""`Sight`: from a frame to the boxes that edgefire stands behind.

The network proposes boxes, on the whole frame and on a closer look at its parts, and the second
look judges them. `run`, `Flight`, `eval --as-flown` and `profile` all see through this.

    with Sight() as sight:
        seen = sight.look(photo)
        for frame, time_s in video:
            seen = sight.look(frame, time_s)
"""

from __future__ import annotations

import math
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from edgefire.detector import Detector, Device
from edgefire.errors import EdgefireError, InputError
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame, as_frame
from edgefire.runtime.options import InputSize, check_conf
from edgefire.sight.boxes import Box, pack, unpack
from edgefire.sight.closer import Closer, new_boxes
from edgefire.sight.models import is_bundled, judged_classes, open_judge
from edgefire.sight.patrol import Patrol
from edgefire.sight.scores import PROPOSAL_CONF
from edgefire.sight.second_look import SecondLook

SECOND_LOOK_STAGE = "second look"  # with the closer look
_CLOSE_CROPS_OF_A_PHOTO, _CLOSE_CROPS_OF_A_TURN = 12, 1  # for weak boxes
_SPOT_PASSES_OF_A_PHOTO = 4


@dataclass(frozen=True)
class Seen:
    """What `Sight` makes of one frame."""

    found: Detections
    doubted: Detections = field(default_factory=lambda: pack([]))  # by the second look
    trouble: str | None = None  # why the second look has failed: `found` is then the network's own


class Sight:
    """One camera's sight, for one thread at a time. The first arguments are `Detector`'s.

    The second look is on by default for the bundled model and its exports, and the closer look
    (`tile`) wherever the second look is. With `live`, the closer look waits for `search`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        conf: float = DEFAULT_CONF,
        iou: float = DEFAULT_IOU,
        imgsz: InputSize | None = None,
        device: Device = "auto",
        threads: int | None = None,
        live: bool = False,
        second_look: bool | None = None,
        second_look_model: str | os.PathLike[str] | None = None,
        tile: bool | None = None,
        tile_scale: float | None = None,
    ) -> None:
        check_conf(conf)
        if second_look_model is not None and second_look is False:
            raise InputError("--second-look-model cannot go with --no-second-look.")
        if tile_scale is not None and tile is False:
            raise InputError("--tile-scale cannot go with --no-tile.")
        if tile_scale is not None and not 1 <= tile_scale <= 16:
            raise InputError(f"The tile scale is {tile_scale}, but it must be from 1 to 16.")
        if second_look is None:
            second_look = second_look_model is not None or is_bundled(model)
        self._conf, self._live = conf, live
        self._second_look: SecondLook | None = None
        self._trouble: str | None = None
        with ExitStack() as stack:
            threshold = min(conf, PROPOSAL_CONF) if second_look else conf
            self.detector = Detector(model, threshold, iou, imgsz, device, threads, live)
            stack.enter_context(self.detector)
            self.class_names = self.detector.class_names
            if self.detector.description.layout == "verdict":
                raise InputError(f"{model} is a second look. Pass it as --second-look-model.")
            try:
                if second_look:
                    judge = stack.enter_context(
                        open_judge(second_look_model, self.detector, device)
                    )
                    self._second_look = SecondLook(
                        judge, judge.description.long_side, conf, judged_classes(self.class_names)
                    )
            except EdgefireError as error:
                if second_look_model is not None:
                    raise
                self._trouble = str(error)
            self._open = stack.pop_all()
        self._insists_on_tiles = bool(tile or tile_scale)
        self._tiles = self._insists_on_tiles or (tile is None and second_look)
        self._closer = Closer(self.detector, tile_scale)
        self._search_s = 0.0  # how long a turn has lately taken, at worst
        self.forget()

    def forget(self) -> None:
        """The next frame is from another video."""
        self._patrol = Patrol(self._closer)
        self._time_s, self._frame_hw = -math.inf, (0, 0)
        self._last: tuple[Frame, list[Box], list[Box]] | None = None
        if self._second_look:
            self._second_look.forget()

    def look(self, frame: Frame | NDArray[Any], time_s: float | None = None) -> Seen:
        """`time_s` is the frame's time in its video or stream. A photo has none.

        Raises `DetectorFault` if the network cannot be trusted: empty means that it looked.
        """
        frame = as_frame(frame)
        return self._look(frame, time_s, self.detector(frame))

    def timed(
        self, frame: Frame | NDArray[Any], time_s: float | None = None
    ) -> tuple[Seen, dict[str, float]]:
        """Look, and also give the milliseconds of each stage, in running order."""
        frame = as_frame(frame)
        proposed, stages = self.detector.timed(frame)
        started_s = time.perf_counter()
        seen = self._look(frame, time_s, proposed)
        if self._second_look or self._tiles:
            stages[SECOND_LOOK_STAGE] = (time.perf_counter() - started_s) * 1000
        return seen, stages

    def search(self, spare_s: float) -> None:
        """On a live camera: look closer at the last frame, if that fits before the next one is due.

        Where it never fits, it takes its turns as seldom as in a file. What it finds is looked for
        in the next frames, and reported with those.
        """
        last, self._last = self._last, None
        if last is None or not (spare_s > self._search_s or self._patrol.is_due):
            return
        frame, kept, doubted = last
        started_s = time.perf_counter()
        close = new_boxes(self._patrol.search(frame, doubted), kept)
        found, _ = self._sort(frame, close, _CLOSE_CROPS_OF_A_TURN)
        self._patrol.follow(found, self._time_s, revisited=False)
        self._search_s = max(0.95 * self._search_s, time.perf_counter() - started_s)

    def _look(self, frame: Frame, time_s: float | None, proposed: Detections) -> Seen:
        frame_hw = (frame.height, frame.width)
        if time_s is None or time_s < self._time_s or frame_hw != self._frame_hw:
            self.forget()
        if time_s is not None:
            self._time_s, self._frame_hw = time_s, frame_hw
            if self._second_look:
                self._second_look.begin(time_s)
        kept, doubted = self._sort(frame, unpack(proposed))
        # With nothing to judge them, tiles would cry wolf.
        if self._insists_on_tiles or (self._tiles and not self._trouble):
            if time_s is None:
                close = self._search_photo(frame, doubted)
                found, more = self._sort(frame, new_boxes(close, kept), _CLOSE_CROPS_OF_A_PHOTO)
            else:
                found, more = self._patrol_frame(frame, time_s, kept, doubted)
            kept, doubted = kept + found, doubted + more
        if self._trouble:
            kept = [box for box in kept if self._insists_on_tiles or not box.scale]
        return Seen(pack(kept), pack(doubted), self._trouble)

    def _search_photo(self, frame: Frame, hints: list[Box]) -> list[Box]:
        tiles = self._closer.tiles((frame.height, frame.width))
        close = [box for tile in tiles for box in self._closer.in_tile(frame, tile)]
        if tiles:
            close += self._closer.at_spots(frame, hints, _SPOT_PASSES_OF_A_PHOTO)
        return close

    def _patrol_frame(
        self, frame: Frame, time_s: float, kept: list[Box], doubted: list[Box]
    ) -> tuple[list[Box], list[Box]]:
        self._patrol.count_frame()
        close = self._patrol.revisit(frame)
        if self._live:
            self._last = frame, kept, doubted
        elif self._patrol.is_due:
            close += self._patrol.search(frame, doubted)
        found, more = self._sort(frame, new_boxes(close, kept), _CLOSE_CROPS_OF_A_TURN)
        self._patrol.follow(found, time_s)
        return found, more

    def _sort(self, frame: Frame, boxes: list[Box], extra: int = 0) -> tuple[list[Box], list[Box]]:
        """Those kept and those doubted. Without a second look, the network's threshold decides."""
        if boxes and (second_look := self._second_look):
            try:
                if self._trouble:  # only a new verdict shows that it works again
                    second_look.forget()
                crops, result = second_look.crops, second_look.sort(frame, boxes, extra)
                if second_look.crops > crops:
                    self._trouble = None
                return result
            except EdgefireError as error:
                self._trouble = str(error)
        return [box for box in boxes if box.score > self._conf], []

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Sight:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
