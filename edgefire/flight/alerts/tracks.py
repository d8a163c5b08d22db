"""Following detections from frame to frame, until they have lasted long enough to be believed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgefire.flight.alerts.motion import Affine, Motion
from edgefire.flight.events import Box, Label
from edgefire.flight.sources.capture import Capture
from edgefire.runtime.detections import Detections

_FEWEST_HITS = 3  # so that a flash of two frames is never enough, at any frame rate
_MISS_COST = 0.5  # of a hit's worth: what shows in over a third of the frames gets there in the end
_LONGEST_STEP_S = 0.25
_MOST_DETECTIONS, _MOST_TRACKS = 48, 96
# How long a track outlives its last detection.
_UNCONFIRMED_S, _HIDDEN_S, _OUT_OF_FRAME_S = 0.5, 10.0, 3.0
# How far a box may lie from where it is expected, in frames.
_SLACK, _SLACK_PER_S, _MOST_SLACK, _SLACK_WITHOUT_MOTION = 0.015, 0.03, 0.06, 0.1


@dataclass(eq=False)
class Track:
    """Its box is in fractions of the frame's width and height."""

    label: Label
    box: Box
    score: float
    detections: list[int] = field(default_factory=list)  # their indices in this frame
    seen_s: float = 0.0
    hits: int = 0
    misses: int = 0  # in a row
    evidence_s: float = 0.0
    confirmed: bool = False


def gap(a: Box, b: Box) -> float:
    """The distance between two boxes' edges, which is 0 if they touch."""
    return math.hypot(max(a[0] - b[2], b[0] - a[2], 0), max(a[1] - b[3], b[1] - a[3], 0))


class Tracker:
    """`labels` says what each class counts as. With `confirm_s` of 0 a single frame is believed."""

    def __init__(self, labels: Sequence[Label | None], confirm_s: float) -> None:
        self._labels, self._confirm_s = labels, confirm_s
        self._motion = Motion()
        self._time_s = -math.inf
        self.tracks: list[Track] = []

    def forget(self) -> None:
        self.tracks, self._time_s = [], -math.inf
        self._motion.forget()

    def update(self, capture: Capture, found: Detections) -> None:
        fps, now_s, still = capture.source.fps, capture.time_s, capture.source.kind == "photo"
        passed_s = now_s - self._time_s if self._time_s > -math.inf else 1 / fps
        step_s, self._time_s = min(passed_s, _LONGEST_STEP_S), now_s
        if not (self.tracks or len(found)):
            self._motion.forget()
            return
        affine = None if still else self._motion.since_last(capture.frame, now_s, passed_s)
        self.tracks = [track for track in self.tracks if now_s - track.seen_s < _HIDDEN_S]
        for track in self.tracks:
            track.detections, track.misses = [], track.misses + 1
            if affine is not None:
                track.box = _carried(track.box, affine)
        self._match(self._blobs(capture, found), now_s, motion_known=affine is not None)
        at_once = still or self._confirm_s == 0
        for track in self.tracks:
            if track.detections:
                track.hits, track.misses, track.seen_s = track.hits + 1, 0, now_s
                track.evidence_s += step_s
                lasted = track.hits >= _FEWEST_HITS and track.evidence_s > self._confirm_s - 1e-6
                track.confirmed |= at_once or lasted
            else:
                track.evidence_s = max(track.evidence_s - _MISS_COST * step_s, 0)
        alive = [track for track in self.tracks if _alive(track, now_s)]
        alive.sort(key=lambda track: (track.misses, -track.score))
        self.tracks = alive[:_MOST_TRACKS]

    def _blobs(self, capture: Capture, found: Detections) -> list[Track]:
        """Boxes of one label that touch are one thing: a fire's front often gets several."""
        width, height = capture.frame.width, capture.frame.height
        blobs: list[Track] = []
        rows = zip(
            found.xyxy.tolist(), found.scores.tolist(), found.class_ids.tolist(), strict=True
        )
        wanted = [(i, row, label) for i, row in enumerate(rows) if (label := self._labels[row[2]])]
        for index, ((x1, y1, x2, y2), score, _), label in wanted[:_MOST_DETECTIONS]:
            box = (x1 / width, y1 / height, x2 / width, y2 / height)
            for blob in blobs:
                if blob.label == label and gap(blob.box, box) == 0:
                    xs, ys = (*blob.box[::2], *box[::2]), (*blob.box[1::2], *box[1::2])
                    blob.box = (min(xs), min(ys), max(xs), max(ys))
                    blob.detections.append(index)
                    break
            else:
                blobs.append(Track(label, box, score, [index]))
        return blobs

    def _match(self, blobs: list[Track], now_s: float, motion_known: bool) -> None:
        pairs = []
        for track in self.tracks:
            slack = min(_SLACK + _SLACK_PER_S * (now_s - track.seen_s), _MOST_SLACK)
            for blob in blobs:
                near = gap(track.box, blob.box) <= (
                    slack if motion_known else _SLACK_WITHOUT_MOTION
                )
                if near and blob.label == track.label:
                    pairs.append((math.dist(track.box, blob.box), track, blob))
        for _, track, blob in sorted(pairs, key=lambda pair: (not pair[1].confirmed, pair[0])):
            if blob in blobs and not track.detections:
                track.box, track.score, track.detections = blob.box, blob.score, blob.detections
                blobs.remove(blob)
        self.tracks += blobs


def _carried(box: Box, affine: Affine) -> Box:
    (xx, xy, x0), (yx, yy, y0) = affine.tolist()
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    right, down = xx * x + xy * y + x0 - x, yx * x + yy * y + y0 - y
    return box[0] + right, box[1] + down, box[2] + right, box[3] + down


def _alive(track: Track, now_s: float) -> bool:
    if not track.confirmed:
        limit_s = _UNCONFIRMED_S
    else:
        limit_s = _OUT_OF_FRAME_S if gap(track.box, (0, 0, 1, 1)) else _HIDDEN_S
    return track.misses < _FEWEST_HITS or now_s - track.seen_s < limit_s
