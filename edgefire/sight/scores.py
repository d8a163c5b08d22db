"""How the network's score and the second look's verdict become one score.

The constants were chosen on validation pictures, as the model card describes.
"""

from __future__ import annotations

import math

PROPOSAL_CONF = 0.05  # the network's threshold, when a second look stands behind it
MOST_WEAK_CROPS = 6  # of a photo, for boxes that the network alone would not report
_NETWORK_WEIGHT = 0.5
_CLOSER_COST = 1.0  # a closer look sees many times the ground, and as many more look-alikes
_VIDEO_COST = 1.0  # a video shows each look-alike from many sides, and one may fool both models


def logit(score: float) -> float:
    score = min(max(score, 1e-7), 1 - 1e-7)
    return math.log(score / (1 - score))


def joint_logit(
    network_score: float, verdict_logit: float, closer: bool = False, video: bool = False
) -> float:
    cost = _CLOSER_COST * closer + _VIDEO_COST * video
    return _NETWORK_WEIGHT * logit(network_score) + verdict_logit - cost
