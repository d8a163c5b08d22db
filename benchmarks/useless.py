"""How soon a useless picture is BLIND, and whether a good one ever is, through real H.264.

    python -m benchmarks.useless DATA [--minutes 60] [--size 640x360] [--fps 10] [--training]

Thresholds are chosen with --training, which takes other photos and seeds, and never without it.
"""

import argparse
import itertools
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from edgefire.data.pictures import read_picture
from edgefire.flight.doubt.judge import Judge
from tests.unseen.footage import LEGITIMATE, USELESS, Camera, blind_at, film

BIT_RATES = (600_000, 4_000_000)
LEAD_S, WATCH_S = 3.0, 8.0
# Photos in unboxed/clear, each with the share of its height above which there is sky or shore.
WATER = {"shine_1377": 0.42, "shine_1422": 0.28, "deepfire_0189": 0.53, "shine_1371": 0.6}
SNOW = {"shine_1363": 0.45, "shine_1362": 0.55, "deepfire_0135": 0.5}
TRAINING_WATER = {"deepfire_0188": 0.53, "shine_1375": 0.5, "shine_1229": 0.58}
TRAINING_SNOW = {"deepfire_0152": 0.55, "shine_1364": 0.75}


def load_photos(data: Path, training: bool, width: int) -> dict[str, list[np.ndarray]]:
    def resized(photo: np.ndarray, scale: float) -> np.ndarray:
        way = cv2.INTER_CUBIC if scale * width > 640 else cv2.INTER_AREA
        return cv2.resize(photo, None, None, *[scale * width / 640] * 2, way)

    def crops(tops: dict[str, float]) -> list[np.ndarray]:
        photos = {name: read_picture(data / f"unboxed/clear/{name}.jpg") for name in tops}
        return [resized(photo[int(len(photo) * tops[name]) :], 2) for name, photo in photos.items()]

    def some(pattern: str, count: int, scale: float) -> list[np.ndarray]:
        paths = sorted(data.glob(pattern))
        return [resized(read_picture(path), scale) for path in paths[:: -(-len(paths) // count)]]

    if training:
        land = some("survey/train/*", 20, 1) + some("wildfire/images/train/clear*", 20, 1)
    else:
        land = some("survey/val/*", 10, 0.4) + some("samples/dji/*", 2, 0.4)
    pines = some(f"wildfire/images/{'train' if training else 'val'}/burn*", 2, 1)
    snow, water = (TRAINING_SNOW, TRAINING_WATER) if training else (SNOW, WATER)
    return {"land": land, "snow": crops(snow) + pines, "water": crops(water)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=60, help="of legitimate footage in all")
    parser.add_argument("--clips", type=int, default=10, help="of each legitimate kind and rate")
    parser.add_argument("--trials", type=int, default=5, help="of each useless kind and rate")
    parser.add_argument("--size", default="640x360")
    parser.add_argument("--fps", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=USELESS + LEGITIMATE, metavar="KIND")
    parser.add_argument("--training", action="store_true")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    size_wh = tuple(map(int, options.size.split("x")))
    photos = load_photos(options.data, options.training, size_wh[0])
    kinds, first = (*USELESS, *LEGITIMATE), 1000 if options.training else 9000
    seeds = {kind: itertools.count(first + 100 * index) for index, kind in enumerate(kinds)}
    chosen = set(options.only or kinds).__contains__

    def clip(kind: str, seconds: float, bit_rate: int, lead_s: float = 0.0):
        seed, choice = next(seeds[kind]), photos.get(kind, photos["land"])
        camera = Camera(choice[seed % len(choice)], seed, size_wh)
        return film(camera, kind, seconds, options.fps, bit_rate, lead_s, 1 + seed % 2)

    print("| Useless picture | Slowest BLIND at 0.6 Mbit/s | At 4 Mbit/s | Said to be |")
    for kind in filter(chosen, USELESS):
        cells, causes = [], set()
        for bit_rate in BIT_RATES:
            clips = (clip(kind, WATCH_S, bit_rate, LEAD_S) for _ in range(options.trials))
            firsts = [next(blind_at(frames), None) for frames in clips]
            causes |= {first[1].removeprefix("picture ") for first in firsts if first}
            missed = f"{firsts.count(None)} of {len(firsts)} missed"
            cells.append(missed if None in firsts else f"{max(firsts)[0]:.1f} s")
        print(f"| {kind} | {' | '.join(cells)} | {', '.join(sorted(causes))} |", flush=True)

    seconds = 60 * options.minutes / (len(LEGITIMATE) * len(BIT_RATES) * options.clips)
    print("\n| Legitimate footage | Minutes | False BLIND at 0.6 Mbit/s | At 4 Mbit/s |")
    for kind in filter(chosen, LEGITIMATE):
        cells = []
        for bit_rate in BIT_RATES:
            clips = (clip(kind, seconds, bit_rate) for _ in range(options.clips))
            causes = Counter(cause for frames in clips for _, cause in blind_at(frames))
            cells.append(", ".join(f"{n} ({cause})" for cause, n in causes.items()) or "0")
        minutes = options.minutes / len(LEGITIMATE)
        print(f"| {kind} | {minutes:.3g} | {' | '.join(cells)} |", flush=True)

    frames = list(film(Camera(photos["land"][0], 0, (1920, 1080)), "pan", 1, 30, 0))
    judge, started_s = Judge(), time.process_time()
    for second, (time_s, frame) in itertools.product(range(20), frames):
        judge(frame, second + time_s)
    each_ms = (time.process_time() - started_s) * 1000 / (20 * len(frames))
    print(f"\nJudging 1080p at 30 fps takes {each_ms:.2f} ms of CPU a frame.")


if __name__ == "__main__":
    main()
