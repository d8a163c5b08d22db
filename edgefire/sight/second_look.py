"""The second look: a small classifier that judges the network's boxes, on full-resolution crops.

In a video a verdict follows its box from frame to frame, and is renewed only now and then.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from dataclasses import dataclass

from edgefire.errors import DetectorFault
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame
from edgefire.sight.boxes import Box, Corners, shared
from edgefire.sight.regions import resampled, with_context
from edgefire.sight.scores import MOST_WEAK_CROPS, joint_logit, logit

SAME_CROP = 0.55  # the share of the larger crop that two must have in common to share a verdict
_WEAK_CROPS_PER_FRAME = 1 / 8
# A box that is kept is judged again soon and then ever less often, so that one lucky crop cannot
# carry it to an alert.
_FIRST_RENEWAL_S, _LAST_RENEWAL_S, _DOUBTED_RENEWAL_S = 0.06, 1.0, 0.5
_REMEMBERED_S = 0.5  # after its box was last seen
_RISE = 1.5  # a box whose logit has risen by this much shows something new


@dataclass
class _Verdict:
    crop: Corners
    box: Box  # as it was when last judged
    logit: float
    judged_s: float
    seen_s: float
    kept_times: int = 0  # in a row

    def is_due(self, box: Box, now_s: float) -> bool:
        wait_s = _DOUBTED_RENEWAL_S
        if self.kept_times:
            wait_s = min(_FIRST_RENEWAL_S * 2 ** min(self.kept_times - 1, 8), _LAST_RENEWAL_S)
        elif logit(box.score) > logit(self.box.score) + _RISE:
            return True
        return now_s - self.judged_s >= wait_s


class SecondLook:
    """`judge` takes a square crop of `side_px`. Classes not in `class_ids` pass unjudged."""

    def __init__(
        self,
        judge: Callable[[Frame], Detections],
        side_px: int,
        conf: float,
        class_ids: Container[int],
    ) -> None:
        self._judge, self._crop_hw = judge, (side_px, side_px)
        self._conf, self._class_ids = conf, class_ids
        self.crops = 0  # judged so far
        self.forget()

    def forget(self) -> None:
        self._verdicts: list[_Verdict] = []
        self._in_video = False
        self._now_s, self._allowance = 0.0, float(MOST_WEAK_CROPS)

    def begin(self, time_s: float) -> None:
        """Go on to a video's next frame."""
        self._now_s, self._in_video = time_s, True
        self._allowance = min(self._allowance + _WEAK_CROPS_PER_FRAME, MOST_WEAK_CROPS)
        self._verdicts = [item for item in self._verdicts if time_s - item.seen_s < _REMEMBERED_S]

    def sort(self, frame: Frame, boxes: list[Box], extra: int = 0) -> tuple[list[Box], list[Box]]:
        """Those kept and those doubted, with their joint scores. `boxes` has the best first.

        A box that the network alone would report always gets a verdict. Weaker ones get one while
        the allowance lasts, to which `extra` crops are added for this call alone.
        """
        kept: list[Box] = []
        doubted: list[Box] = []
        for box in boxes:
            strong = box.score > self._conf
            if box.class_id not in self._class_ids:
                kept += [box] * strong
                continue
            if not strong and box.repeats(kept):
                continue
            region = with_context(box.xyxy, (frame.height, frame.width))
            verdict = self._remembered(region.corners)
            if verdict is None or verdict.is_due(box, self._now_s):
                # What is kept is always renewed, or it could stay on for want of an allowance.
                needed = strong or (verdict is not None and verdict.kept_times > 0)
                if not needed and extra + self._allowance >= 1:
                    needed = True
                    self._allowance, extra = self._allowance - (not extra), max(extra - 1, 0)
                if needed:
                    crop = Frame(resampled(frame, region, self._crop_hw), "rgb")
                    verdict = self._renew(verdict, region.corners, box, self._ask(crop))
            if verdict is None:
                continue
            if verdict.seen_s != self._now_s:
                verdict.crop, verdict.seen_s = region.corners, self._now_s
            judged = box._replace(score=self._score(box, verdict))
            if judged.score > self._conf:
                kept.append(judged)
                verdict.kept_times = verdict.kept_times or 1
            elif strong or not judged.repeats(doubted):
                doubted.append(judged)
        return kept, doubted

    def _remembered(self, crop: Corners) -> _Verdict | None:
        best, most = None, SAME_CROP
        for verdict in self._verdicts:
            if (share := shared(crop, verdict.crop)[1]) > most:
                best, most = verdict, share
        return best

    def _ask(self, crop: Frame) -> float:
        answer = self._judge(crop)
        if len(answer) != 1:
            raise DetectorFault("It gave no verdict.")
        self.crops += 1
        return logit(float(answer.scores[0]))

    def _renew(self, verdict: _Verdict | None, crop: Corners, box: Box, answer: float) -> _Verdict:
        if verdict is None:
            verdict = _Verdict(crop, box, answer, self._now_s, self._now_s)
            self._verdicts.append(verdict)
        verdict.logit = (verdict.logit + answer) / 2
        verdict.box, verdict.judged_s = box, self._now_s
        verdict.kept_times = (verdict.kept_times + 1) * (self._score(box, verdict) > self._conf)
        return verdict

    def _score(self, box: Box, verdict: _Verdict) -> float:
        joint = joint_logit(box.score, verdict.logit, box.scale > 0, self._in_video)
        return 1 / (1 + math.exp(-joint))
