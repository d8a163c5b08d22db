"""What depends on the model: alerts on a real burn, false alerts, and tiles."""

import argparse
import os
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from benchmarks.flight import conclude
from edgefire import Detector
from edgefire.data.pictures import find_files, read_picture
from edgefire.flight.alerts.tracks import gap
from edgefire.flight.sources.files import list_inputs, read_inputs
from edgefire.runtime.frame import Frame
from edgefire.scenes import Camera
from edgefire.scenes.fire import Fire, paint_flames
from edgefire.scenes.forest import SEASONS, Forest
from edgefire.scenes.shot import shoot
from edgefire.sight.tiles import Tiled
from tests.flight.standins import alerter, video_frames

FPS, PAN_S, PAN_HW = 10, 10, (360, 640)


def burn(detector, data):
    watcher, first_s, events = alerter(), None, {}
    for capture in read_inputs(list_inputs([data / "samples/burn.mp4"])):
        for alert in watcher.observe(capture, detector(capture.frame)).alerts:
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


def false_alerts(detector, data, count):
    photos, rng = find_files(data / "no-fire/images"), np.random.default_rng(0)
    rules = ("every frame with a box", "--confirm 0", "--confirm 0.5", "--confirm 2")
    totals = {rule: Counter() for rule in rules}
    for index in rng.permutation(len(photos))[:count]:
        pictures, flashes = zip(*pan(read_picture(photos[index]), rng), strict=True)
        watchers = {rule: alerter(confirm_s=float(rule.split()[1])) for rule in rules[1:]}
        for capture, flash in zip(video_frames(pictures, FPS), flashes, strict=True):
            found = detector(capture.frame)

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
    confirmed = totals["--confirm 0.5"].total()
    cuts = {rule: totals[rule].total() / max(confirmed, 1) for rule in rules[:2]}
    return {
        f"10x fewer false alerts than {rule} ({cut:.1f}x)": cut >= 10 for rule, cut in cuts.items()
    }


def tiles(detector):
    rng, size_hw, hits, flames = np.random.default_rng(0), (2160, 3840), Counter(), []
    forest = Forest(rng, SEASONS["green"], 2048, 0.11, 60)
    for trial in range(3):
        camera = Camera((40.0 * trial, 0, 300), 0, -60, size_hw)
        spots = [(x, y) for x in (500, 1400, 2400, 3300) for y in (700, 1500)]
        fires = [
            Fire(
                tuple(camera.ground_point_m(*spot)), 2, 0, (1, 0, 9), trial * 8 + n, smoke_density=0
            )
            for n, spot in enumerate(spots + rng.uniform(-200, 200, (8, 2)))
        ]
        shot = shoot(forest.view(camera), camera, fires, 0)
        flames += list(shot.xyxy[:, 2] - shot.xyxy[:, 0])
        for name, detect in (("whole frame", detector), ("--tile", Tiled(detector))):
            boxes = detect(Frame(shot.pixels)).xyxy
            touch = np.array([[gap(a, b) == 0 for b in shot.xyxy] for a in boxes], bool)
            touch = touch.reshape(len(boxes), len(shot.xyxy))
            hits[name] += int(touch.any(axis=0).sum())
            hits[f"{name}, stray boxes"] += int((~touch.any(axis=1)).sum())
    print(f"of {len(flames)} flames about {np.median(flames):.0f} px wide in 4K: {dict(hits)}")
    return {"--tile finds flames that the whole frame misses": hits["--tile"] > hits["whole frame"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--data", type=Path, default=os.environ.get("EDGEFIRE_DATA"))
    parser.add_argument("--photos", type=int, default=40, help="how many to pan over")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if options.data is None:
        parser.error("pass --data, or set EDGEFIRE_DATA")
    with Detector(options.model, threads=options.threads) as detector:
        checks = burn(detector, options.data) | tiles(detector)
        conclude(checks | false_alerts(detector, options.data, options.photos))


if __name__ == "__main__":
    main()
