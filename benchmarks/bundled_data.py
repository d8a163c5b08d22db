"""The training set of the bundled network and its second look, from the public sets.

    python benchmarks/bundled_data.py DATA OUTPUT --teacher MODEL

MODEL boxes the pictures that have no boxes, and the smoke that `more-fire` leaves out: those boxes
are model-labelled. Whole sources are
held out for validation, and no test picture is read. The pictures are linked, not copied.
"""

import argparse
from pathlib import Path

import numpy as np

from edgefire import Detector
from edgefire.data.dataset import Sample, read_split
from edgefire.data.pictures import find_files, read_picture

# Model-labelled, from thumbnails: `forest` pictures of fog, cloud or a sunset with nothing burning.
FOG = {
    f"forest_train{number:04}"
    for number in (
        *(5, 6, 8, 18, 19, 20, 23, 25, 26, 27, 28, 29, 31, 32, 41, 42, 57, 58, 81, 82, 85, 86),
        *(108, 109, 166, 190, 205, 206, 208, 211, 214, 229, 230, 243, 244, 261, 263, 292, 316),
        *(368, 410, 415, 427, 428, 452, 466, 470),
    )
}
UNBOXED_SMOKE = "forest_train0188"
MISFILED = ("kaggle_0499", "kaggle_0581")  # model-labelled: fires among the held-out empty ones
HELD_OUT = ("kaggle", "shine", "caliterra")
COPIES = {"wild": 3, "tower": 3, "forest": 2, "ground": 2}  # people's boxes count for more
FIRE, SMOKE = 0, 1
SURE = {FIRE: 0.2, SMOKE: 0.15}  # the mean score over the views at which a box is a label
SIDES = (320, 512)


def source(path):
    return path.name.split("_")[0]


def empty(path):
    return Sample(path, np.empty((0, 4), np.float32), np.empty(0, np.int32))


def held_out(data, folder):
    """The validation pictures in `unboxed/fire`, `unboxed/clear` or `survey/train`."""
    paths = find_files(data / folder)
    return [path for path in paths if source(path) in HELD_OUT and path.stem not in MISFILED]


def training(data, folder):
    return [path for path in find_files(data / folder) if source(path) not in HELD_OUT]


def teach(teachers, path):
    """Boxes that the teacher sees at two sizes, both as they are and mirrored, averaged."""
    pixels, views = read_picture(path), []
    for teacher in teachers:
        for mirrored in (False, True):
            found = teacher(pixels[:, ::-1] if mirrored else pixels)
            unit = found.xyxy / np.tile(pixels.shape[1::-1], 2)
            unit = unit[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0] if mirrored else unit
            views.append(np.column_stack([unit, found.class_ids, found.scores]))
    rows, fused = np.concatenate(views), []
    while len(rows):
        best = rows[rows[:, 5].argmax()]
        shared = (np.minimum(rows[:, 2:4], best[2:4]) - np.maximum(rows[:, :2], best[:2])).clip(0)
        areas, own = (rows[:, 2:4] - rows[:, :2]).prod(1), (best[2:4] - best[:2]).prod()
        kin = rows[:, 4] == best[4]
        same = kin & (shared.prod(1) >= 0.5 * (areas + own - shared.prod(1)))
        if rows[same, 5].sum() / len(views) > SURE[int(best[4])]:
            fused.append([*np.average(rows[same, :4], 0, rows[same, 5]), best[4]])
            same |= kin & (shared.prod(1) > 0.7 * np.minimum(areas, own))
        rows = rows[~same]
    fused = np.array(fused, np.float32).reshape(-1, 5)
    return Sample(path, fused[:, :4], fused[:, 4].astype(np.int32))


def training_samples(data, teachers):
    """Each sample, and how often an epoch shows it."""
    for sample in read_split(data / "wildfire", "train").samples:
        if sample.path.stem in FOG:
            yield empty(sample.path), 3
        elif sample.path.stem != UNBOXED_SMOKE:
            yield sample, COPIES.get(source(sample.path), 1)
    for sample in read_split(data / "more-fire", "train").samples:
        if len(sample.class_ids) and SMOKE not in sample.class_ids:
            taught = teach(teachers, sample.path)
            smoke = taught.class_ids == SMOKE
            boxes = np.concatenate([sample.unit_xyxy, taught.unit_xyxy[smoke]])
            sample = Sample(sample.path, boxes, np.append(sample.class_ids, [SMOKE] * smoke.sum()))
        yield sample, 1
    for path in training(data, "unboxed/fire"):
        taught = teach(teachers, path)
        yield taught, int(len(taught.class_ids) > 0)
    for path in training(data, "survey/train"):
        yield empty(path), 3
    for path in training(data, "unboxed/clear"):
        yield empty(path), 1


def write(output, split, counted):
    pictures, labels = (output / kind / split for kind in ("images", "labels"))
    pictures.mkdir(parents=True)
    labels.mkdir(parents=True)
    for sample, copies in counted:
        near, far = sample.unit_xyxy[:, :2], sample.unit_xyxy[:, 2:]
        rows = zip(sample.class_ids, np.hstack([(near + far) / 2, far - near]), strict=True)
        text = "".join(f"{int(kind)} {' '.join(f'{v:.5f}' for v in box)}\n" for kind, box in rows)
        for copy in range(copies):
            name = f"{sample.path.stem}_{sample.path.parent.name}_{copy}"
            (pictures / f"{name}{sample.path.suffix}").symlink_to(sample.path)
            (labels / f"{name}.txt").write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--teacher", type=Path, required=True)
    options = parser.parse_args()
    data, output = options.data.resolve(), options.output
    teachers = [Detector(options.teacher, conf=0.04, iou=0.5, imgsz=side) for side in SIDES]
    write(output, "train", training_samples(data, teachers))
    clear = held_out(data, "unboxed/clear") + held_out(data, "survey/train")
    validation = read_split(data / "wildfire", "val").samples + list(map(empty, clear))
    write(output, "val", ((sample, 1) for sample in validation))
    (output / "data.yaml").write_text(
        "train: images/train\nval: images/val\nnames: [fire, smoke]\n"
    )


if __name__ == "__main__":
    main()
