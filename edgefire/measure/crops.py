"""The footage that a model is calibrated and checked on. For a second look, that is crops."""

from __future__ import annotations

from edgefire.data.footage import Footage
from edgefire.detector import Detector
from edgefire.runtime.description import Description
from edgefire.runtime.frame import Frame
from edgefire.sight.boxes import unpack
from edgefire.sight.regions import Region, resampled, with_context
from edgefire.sight.scores import PROPOSAL_CONF

_MOST_FRAMES = 400


def as_seen_by(description: Description, footage: Footage) -> Footage:
    """Each frame's crop is round the bundled network's best box, or else the whole frame."""
    if description.layout != "verdict":
        return footage
    crops = []
    with Detector(conf=PROPOSAL_CONF, device="cpu") as network:
        for frame in map(Frame, footage.thinned(_MOST_FRAMES)):
            region = Region(0, 0, frame.width, frame.height)
            if boxes := unpack(network(frame)):
                region = with_context(boxes[0].xyxy, (frame.height, frame.width))
            rgb = resampled(frame, region, (description.long_side,) * 2)
            crops.append(Frame(rgb, "rgb").to_bgr())
    return Footage(f"crops of {footage.name}", crops)
