"""The stages of a frame, each beside its usual counterpart. A part of benchmarks.speed."""

import itertools
from functools import partial

import cv2
import numpy as np

from benchmarks.timing import FRAME_HW, INPUT_HW, ROUNDS, interleave, timed
from edgefire import Frame
from edgefire.backends.cpu import DenseNetwork, open_cpu_network
from edgefire.runtime.boxes import BoxDecoder
from edgefire.runtime.host import HostPipeline
from edgefire.runtime.letterbox import Letterbox, place
from edgefire.runtime.model import BUNDLED_MODEL, load_model
from edgefire.runtime.options import Options


def compare_stages(peer, frames, options, targets):
    compare_letterbox(frames, targets)
    compare_nms(peer, options.work, targets)
    model = load_model(BUNDLED_MODEL)
    networks = {
        "on demand": open_cpu_network(model),
        "dense": DenseNetwork(model.proto, model.description),
    }
    for name, conf, target in (("a real fire", 0.25, 1), ("every anchor a candidate", 0, 1 / 1.15)):
        pipelines = {
            key: HostPipeline(network, model.description, Options(conf, 0.7, INPUT_HW))
            for key, network in networks.items()
        }
        ms = interleave(
            {key: partial(timed, run, frames) for key, run in pipelines.items()}, ROUNDS
        )
        targets.at_least(
            f"Boxes on demand against dense, {name}", ms["dense"] / ms["on demand"], target
        )


def compare_letterbox(frames, targets):
    threads, out = cv2.getNumThreads(), np.empty((1, 3, *INPUT_HW), np.float32)
    cv2.setNumThreads(1)
    sources = {"bgr": frames, "nv12": [to_nv12(frame) for frame in frames]}
    methods = {"area": cv2.INTER_AREA, "bilinear": cv2.INTER_LINEAR}
    for (form, items), (resampling, method) in itertools.product(sources.items(), methods.items()):
        letterbox = Letterbox(INPUT_HW, resampling)

        def opencv(pixels, form=form, method=method):
            bgr = cv2.cvtColor(pixels, cv2.COLOR_YUV2BGR_NV12) if form == "nv12" else pixels
            small = cv2.resize(bgr, (640, 360), interpolation=method)
            padded = cv2.copyMakeBorder(small, 12, 12, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
            return cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)

        ours = partial(timed, partial(letterbox, out=out), [Frame(item, form) for item in items])
        ms = interleave({"ours": ours, "opencv": partial(timed, opencv, items)}, ROUNDS)
        name = f"Letterbox, {form}, {resampling}, {ms['ours']:.2f} ms, against OpenCV"
        targets.at_least(name, ms["opencv"] / ms["ours"], 5 if form == "nv12" else 3)
    cv2.setNumThreads(threads)


def to_nv12(bgr):
    luma, chroma = np.split(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420), [len(bgr)])
    return np.vstack([luma, chroma.reshape(2, -1).T.reshape(chroma.shape)])


def compare_nms(peer, work, targets):
    """Candidates come in clusters of 20, as round real objects."""
    rng, anchors, placement = np.random.default_rng(0), 5040, place(FRAME_HW, INPUT_HW)
    decoder = BoxDecoder(anchors, 0.25, 0.7)

    def ours(rows):
        decoder.begin()
        decoder.select(rows[4:], logits=False)
        decoder.add_xywh(rows[:4])
        decoder.finish(placement)

    for count in (100, 3000):
        objects = rng.uniform([0, 12, 20, 20], [640, 372, 120, 120], (anchors // 20, 4))
        boxes = objects.repeat(20, axis=0) + rng.normal(0, 2, (anchors, 4))
        scores = rng.uniform(0, 0.01, (anchors, 2))
        scores[np.arange(count), np.arange(count) // 20 % 2] = rng.uniform(0.3, 0.9, count)
        rows = np.ascontiguousarray(np.c_[boxes, scores].T, np.float32)
        np.save(work / "rows.npy", rows[None])
        theirs = partial(peer.ask, "nms", rows=work / "rows.npy", repeats=20)
        ms = interleave({"ours": partial(timed, ours, [rows] * 20), "theirs": theirs}, ROUNDS)
        name = f"Decode and NMS, {count} candidates, {ms['ours']:.3f} ms, against Ultralytics"
        targets.at_least(name, ms["theirs"] / ms["ours"], 5)
