"""The bundled model's training set: `wildfire`, with fog no longer labelled as smoke.

    python benchmarks/bundled_data.py WILDFIRE OUTPUT

Only the training split changes. The pictures are linked, not copied.
"""

import argparse
from pathlib import Path

from edgefire.data.dataset import read_split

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
FOG_COPIES, LAMP_COPIES = 4, 2


def copies(sample):
    name = sample.path.stem
    if name in FOG:
        return FOG_COPIES
    if name.startswith("ground") and not len(sample.class_ids):
        return LAMP_COPIES
    return int(name != UNBOXED_SMOKE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    data, output = options.data.resolve(), options.output
    for split in ("train", "val"):
        pictures, labels = (output / kind / split for kind in ("images", "labels"))
        pictures.mkdir(parents=True)
        labels.mkdir(parents=True)
        for sample in read_split(data, split).samples:
            label = data / "labels" / split / f"{sample.path.stem}.txt"
            has_boxes = len(sample.class_ids) and sample.path.stem not in FOG
            for copy in range(copies(sample) if split == "train" else 1):
                name = f"{sample.path.stem}_{copy}"
                (pictures / f"{name}{sample.path.suffix}").symlink_to(sample.path)
                (labels / f"{name}.txt").write_text(label.read_text() if has_boxes else "")
    (output / "data.yaml").write_text(
        "train: images/train\nval: images/val\nnames: [fire, smoke]\n"
    )


if __name__ == "__main__":
    main()
