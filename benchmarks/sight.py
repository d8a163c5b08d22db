"""The model card's figures: what the bundled models find, what they cry wolf at, and their cost.

    python -m benchmarks.sight DATA [--split val] [--only PART]

All is at default settings. With `--split val` it reads no test picture, so settings may be chosen
on what it prints. It exits 1 if a target is missed.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks import distant
from benchmarks.bundled_data import held_out, source
from benchmarks.flight import alerts, conclude
from benchmarks.timing import FRAME_HW, interleave, timed
from edgefire import Detector
from edgefire.cli.console import figure
from edgefire.data.dataset import Split, read_split
from edgefire.data.pictures import find_files, read_picture
from edgefire.measure import accuracy
from edgefire.measure.evaluation import as_flown
from edgefire.measure.mistakes import pictures_found
from edgefire.runtime.defaults import DEFAULT_CONF
from edgefire.runtime.model import BUNDLED_MODEL
from edgefire.sight import Sight

VIDEO_FRAMES = 270  # one whole round of the search


def fire_free(options):
    if options.split == "test":
        return find_files(options.data / "no-fire")
    return held_out(options.data, "unboxed/clear")


def of(flags):
    return f"{sum(flags)} of {len(flags)}"


def pictures(options, sight):
    split = read_split(options.data / "wildfire", options.split)
    with Detector(options.model, accuracy.PROTOCOL_CONF) as network:
        alone = accuracy.predict(network, split)
    flown = accuracy.predict(as_flown(sight), split)
    found = np.array(pictures_found(flown, split, DEFAULT_CONF))
    flagged = np.array([item.found.scores.max(initial=0) > DEFAULT_CONF for item in flown])
    bare = np.array([not len(sample.class_ids) for sample in split.samples])
    sources = np.array([source(sample.path) for sample in split.samples])
    print("| Source | Found | Empty, flagged | mAP50 | mAP50-95 | Fire AP50 | Smoke AP50 |")
    for name in [*sorted(set(sources)), "all"]:
        chosen = (sources == name) | (name == "all")
        part = Split(split.class_names, [split.samples[i] for i in np.flatnonzero(chosen)])
        boxes = [alone[index] for index in np.flatnonzero(chosen)]
        result = accuracy.score(boxes, sight.class_names, part, DEFAULT_CONF)
        aps = [result.map50, result.map50_95, *(row.ap50 for row in result.classes.values())]
        counts = of(found[chosen & ~bare]), of(flagged[chosen & bare])
        print("|", " | ".join([name, *counts, *map(figure, aps)]), "|")
    alarms = [len(sight.look(read_picture(path)).found) > 0 for path in fire_free(options)]
    aerial = flagged[sources == "clear"]
    return {
        f"at most 1% of the fire-free pictures flagged ({of(alarms)})": np.mean(alarms) <= 0.01,
        f"no empty aerial picture flagged ({of(aerial)})": not aerial.any(),
        f"a box on a label in 85% of pictures ({of(found[~bare])})": found[~bare].mean() >= 0.85,
        f"the network's mAP50 is 0.55 ({result.map50:.3f})": result.map50 >= 0.55,
    }


def distant_fires(options, sight):
    results = distant.distant_fires(sight, options.data, options.split)
    blanks = results.pop("clear")
    print("set in at 128 px:", ", ".join(f"{name} {of(flags)}" for name, flags in results.items()))
    print(f"fire-free pictures set in likewise, flagged: {of(blanks)}")
    for side_px, flags in distant.lone_flames(sight, options.data, options.split).items():
        print(f"a flame of {side_px} px with no smoke: {of(flags)}")
    found = [flag for flags in results.values() for flag in flags]
    bare = distant.bare_frames(sight, options.data, options.split)
    return {
        f"80% of distant fires found ({of(found)})": np.mean(found) >= 0.8,
        f"no bare 4K frame flagged ({of(bare)})": not any(bare),
    }


def videos(options, sight):
    checks = alerts.burn(sight, options.data)
    return checks | alerts.false_alerts(sight, fire_free(options), options.photos)


def cost(options, sight):
    """Mean times, since Sight's extra work falls on few frames. Decoding is in neither."""
    grounds = distant.ground(options.data, options.split)
    samples = read_split(options.data / "wildfire", options.split).samples
    burn = read_picture(next(s.path for s in samples if source(s.path) == "burn"))
    far = distant.set_in(grounds[0][:1080, :1920], burn, np.random.default_rng(0), 200)[0]

    def pan(ground):
        """A 1080p window that crosses a 4K frame, at 7 px a frame."""
        places = np.linspace(0, np.subtract(ground.shape[:2], FRAME_HW), VIDEO_FRAMES).astype(int)
        return [ground[top:, left:][: FRAME_HW[0], : FRAME_HW[1]] for top, left in places]

    clips = {
        "1080p, no fire": [pan(ground) for ground in grounds],
        "1080p, a fire in view": [[cv2.resize(burn, FRAME_HW[::-1])] * VIDEO_FRAMES],
        "1080p, a distant fire followed": [[far] * VIDEO_FRAMES],
        "a photo of 20 megapixels": [[cv2.resize(ground, (5472, 3648))] for ground in grounds],
    }
    ratios = {}
    with Detector(options.model) as network:
        for name, clip in clips.items():
            means = [compare(network, sight, frames, 1 if len(clip) > 1 else 3) for frames in clip]
            alone_ms, whole_ms = np.mean(means, axis=0)
            ratios[name] = whole_ms / alone_ms
            print(
                f"{name}: {whole_ms:.2f} ms, the network alone {alone_ms:.2f}: {ratios[name]:.2f}x"
            )
    extra = ratios["1080p, no fire"] - 1
    return {f"a frame with no fire costs at most 15% more ({extra:.1%})": extra <= 0.15}


def compare(network, sight, frames, rounds):
    def look(index):
        sight.look(frames[index], index / 30 if len(frames) > 1 else None)

    def mean_ms(function, items):
        return [statistics.mean(timed(function, items))]

    contestants = {
        "alone": partial(mean_ms, network, frames),
        "whole": partial(mean_ms, look, range(len(frames))),
    }
    return list(interleave(contestants, rounds).values())


def size(options, sight):
    megabytes = sum(path.stat().st_size for path in BUNDLED_MODEL.parent.iterdir()) / 1e6
    return {f"bundled files of 30 MB at most ({megabytes:.1f})": megabytes <= 30}


PARTS = {part.__name__: part for part in (pictures, distant_fires, videos, cost, size)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", choices=("val", "test"))
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--second-look-model", type=Path)
    parser.add_argument("--photos", type=int, default=1000, help="the most to pan over")
    options, checks = parser.parse_args(), {}
    models = {"second_look": True, "second_look_model": options.second_look_model}
    with Sight(options.model, **models) as sight:
        for name in options.only or PARTS:
            checks |= PARTS[name](options, sight)
    conclude(checks)


if __name__ == "__main__":
    main()
