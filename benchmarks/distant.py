"""Distant fires: real pictures from the air, shrunk and set into 4K frames."""

import cv2
import numpy as np

from benchmarks.bundled_data import held_out, source
from edgefire.data.dataset import read_split
from edgefire.data.footage import spread
from edgefire.data.pictures import find_files, read_picture
from edgefire.sight.boxes import unpack
from edgefire.training.canvas import feather, resize

INSET_PX = 128


def ground(data, split):
    """For `val`, frames are patched together from held-out pictures: `survey/val` only measures."""
    if split == "test":
        return [read_picture(path) for path in find_files(data / "survey/val")]
    clear = [
        s.path for s in read_split(data / "wildfire", "val").samples if source(s.path) == "clear"
    ]
    pieces = [
        read_picture(path)[:360, :480] for path in held_out(data, "survey/train")[::3] + clear
    ]
    pieces = [piece for piece in pieces if piece.shape[:2] == (360, 480)]
    rng = np.random.default_rng(0)
    return [
        np.vstack([np.hstack([pieces[i] for i in row]) for row in rng.choice(len(pieces), (6, 8))])
        for _ in range(10)
    ]


def set_in(frame, picture, rng, long_side=INSET_PX):
    """A copy of the frame with the picture in it, saved as a camera would. Also says where."""
    size = np.array(picture.shape[1::-1])
    width, height = np.rint(size * long_side / size.max()).astype(int)
    left, top = rng.integers(0, np.subtract(frame.shape[1::-1], (width, height)))
    frame, weight = frame.copy(), feather((height, width), 0.05)
    under = frame[top : top + height, left : left + width]
    under[:] = cv2.blendLinear(resize(picture, (width, height)), under, weight, 1 - weight)
    encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.array([left, top, width, height])


def lies_on(found, boxes):
    return any(box.lies_on(boxes) for box in unpack(found))


def distant_fires(sight, data, split, long_side=INSET_PX):
    """For each source, whether each picture's fire was found. `clear` ones have none to find."""
    frames, rng, results = ground(data, split), np.random.default_rng(0), {}
    samples = read_split(data / "wildfire", split).samples
    aerial = [sample for sample in samples if source(sample.path) in ("burn", "wild", "clear")]
    for index, sample in enumerate(aerial):
        host = frames[index % len(frames)]
        frame, (left, top, width, height) = set_in(host, read_picture(sample.path), rng, long_side)
        boxes = sample.xyxy(height, width) if len(sample.class_ids) else [[0, 0, width, height]]
        boxes = np.add(boxes, [left, top, left, top])
        results.setdefault(source(sample.path), []).append(lies_on(sight.look(frame).found, boxes))
    return results


def lone_flames(sight, data, split, sides_px=(8, 16, 32), count=20):
    """For each size, whether real flames were found, each cut from its picture along its box."""
    frames, rng, flames = ground(data, split), np.random.default_rng(0), []
    for sample in read_split(data / "wildfire", split).samples:
        if source(sample.path) in ("forest", "ground") and 0 in sample.class_ids:
            picture = read_picture(sample.path)
            x1, y1, x2, y2 = sample.xyxy(*picture.shape[:2])[sample.class_ids == 0][0].astype(int)
            flames += [picture[y1:y2, x1:x2]] * bool(min(x2 - x1, y2 - y1) >= max(sides_px))
    results = {side_px: [] for side_px in sides_px}
    for index, flame in enumerate(spread(flames, count)):
        for side_px, found in results.items():
            frame, (left, top, *size) = set_in(frames[index % len(frames)], flame, rng, side_px)
            found.append(
                lies_on(sight.look(frame).found, [[left, top, *np.add([left, top], size)]])
            )
    return results


def bare_frames(sight, data, split):
    return [len(sight.look(frame).found) > 0 for frame in ground(data, split)]
