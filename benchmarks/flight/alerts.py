"""What depends on the model: alerts on a real burn, and false alerts."""

import argparse
import os
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from benchmarks.flight import conclude
from edgefire.data.pictures import find_files, read_picture
from edgefire.flight.alerts.tracks import gap
from edgefire.flight.sources.files import find_inputs, read_inputs
from edgefire.scenes import Camera
from edgefire.scenes.fire import Fire, paint_flames
from edgefire.sight import Sight
from tests.flight.standins import alerter, video_frames

FPS, PAN_S, PAN_HW = 10, 10, (360, 640)


def burn(sight, data):
    watcher, first_s, events = alerter(), None, {}
    for capture in read_inputs(find_inputs([data / "samples/burn.mp4"])):
        for alert in watcher.observe(
            capture, sight.look(capture.frame, capture.time_s).found
        ).alerts:
            events[alert.event.id] = alert.event.label
            if first_s is None and alert.event.label == "fire":
                first_s = capture.time_s
    counts = Counter(events.values())
    print(f"burn.mp4: first fire alert at {first_s} s; events: {dict(counts)}", flush=True)
    return {
        "burn.mp4: a fire alert within 1 s": first_s is not None and first_s <= 1,
        "burn.mp4: at most 3 fire events": counts["fire"] <= 3,
    }


def pan(photo, rng):
    """Frames that cross the photo, with the box of the flash in those that have it."""
    height, width = PAN_HW
    scale = 1.4 * max(height / photo.shape[0], width / photo.shape[1])
    photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    first, length = rng.integers(10, FPS * PAN_S - 10), rng.integers(1, 3)
    flame = Fire(tuple(rng.uniform(-12, 12, 2)), 5, 4, (1, 0, 9), int(rng.integers(1 << 16)))
    for index, share in enumerate(np.linspace(0, 1, FPS * PAN_S)):
        top, left = (share * np.subtract(photo.shape[:2], PAN_HW)).astype(int)
        pixels, box = photo[top : top + height, left : left + width].copy(), None
        if first <= index < first + length:
            box = paint_flames(pixels, Camera((0, -55, 40), 0, -36, PAN_HW), flame, index / FPS)
        yield pixels, box


def false_alerts(sight, photos, count):
    rng = np.random.default_rng(0)
    rules = ("every frame with a box", "--confirm 0", "--confirm 0.5", "--confirm 2")
    totals = {rule: Counter() for rule in rules}
    for index in rng.permutation(len(photos))[:count]:
        pictures, flashes = zip(*pan(read_picture(photos[index]), rng), strict=True)
        sight.forget()
        watchers = {rule: alerter(confirm_s=float(rule.split()[1])) for rule in rules[1:]}
        for capture, flash in zip(video_frames(pictures, FPS), flashes, strict=True):
            found = sight.look(capture.frame, capture.time_s).found

            def kind(boxes, flash=flash):
                return "flash" if flash and any(gap(b, flash) == 0 for b in boxes) else "look-alike"

            totals[rules[0]][kind(found.xyxy)] += bool(len(found))
            for rule, watcher in watchers.items():
                alerts = watcher.observe(capture, found).alerts
                totals[rule].update(kind([a.event.box]) for a in alerts if a.type == "new")
    per_hour = 3600 / (min(count, len(photos)) * PAN_S)
    for rule, kinds in totals.items():
        print(
            f"{rule}: {kinds['flash'] * per_hour:.0f} an hour from flashes, "
            f"{kinds['look-alike'] * per_hour:.0f} from look-alikes"
        )
    confirmed, minutes = totals["--confirm 0.5"].total(), 60 / per_hour
    rate = f"{confirmed * per_hour:.1f}: {confirmed} in {minutes:.0f} minutes"
    return {f"fewer than 2 false alerts an hour ({rate})": confirmed * per_hour < 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--data", type=Path, default=os.environ.get("EDGEFIRE_DATA"))
    parser.add_argument("--photos", type=int, default=1000, help="the most to pan over")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if options.data is None:
        parser.error("pass --data, or set EDGEFIRE_DATA")
    with Sight(options.model, threads=options.threads) as sight:
        photos = find_files(options.data / "no-fire/images")
        conclude(burn(sight, options.data) | false_alerts(sight, photos, options.photos))


if __name__ == "__main__":
    main()
