"""Stand-ins for the detector and the camera, whose results do not depend on any training."""

import json
import time
from pathlib import Path

import cv2
import numpy as np

from edgefire import Flight, Pose
from edgefire.flight.alerts.alerter import Alerter
from edgefire.flight.locate.sighting import Locator
from edgefire.flight.outputs.sink import Sink
from edgefire.flight.poses.rig import Rig
from edgefire.flight.sources.capture import Capture, Source
from edgefire.runtime.detections import Detections
from edgefire.runtime.frame import Frame
from edgefire.sight import Seen

LABELS = ("fire", "smoke")


def found(*boxes, score=0.8):
    """Each box is x1, y1, x2, y2 and, unless it is fire, a class."""
    table = np.array([(*box, 0)[:5] for box in boxes], np.float32).reshape(-1, 5)
    scores = np.full(len(table), score, np.float32)
    return Detections(table[:, :4].copy(), scores, table[:, 4].astype(np.int32))


def ground(size_hw=(192, 320), seed=0):
    """A grey-green texture with no red in it."""
    coarse = np.random.default_rng(seed).integers(40, 160, np.array(size_hw) // 8 + 2, np.uint8)
    grey = cv2.resize(coarse, size_hw[::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.merge([grey, cv2.add(grey, 20), grey])


def with_flame(pixels):
    height, width = pixels.shape[:2]
    pixels[height // 2 - 16 : height // 2 + 16, width // 2 - 16 : width // 2 + 16] = (0, 60, 255)
    return pixels


def noisy_video(path, frames, size_hw=(192, 320)):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 20, size_hw[::-1])
    for index in range(frames):
        video.write(with_flame(np.roll(ground(size_hw), index, axis=1)))
    video.release()
    return path


def write_red_model(path, poison=False):
    """A file in Ultralytics' layout that calls the middle of the frame fire if anything is red."""
    import onnx

    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        red (float[1, 3, 64, 64] images) => (float[1, 6, 84] output0)
        <float[1, 3, 1, 1] redness = {{1, -1, 0}}, float[1] bias = {{0}},
         float[1] square = {{{-1 if poison else 0}}},
         float[1, 6, 84] boxes = {{{", ".join(["32"] * 168 + ["6"] * 168 + ["0"] * 168)}}},
         float[1, 6, 84] slot = {{{", ".join(["0"] * 336 + ["1"] + ["0"] * 167)}}}>
        {{
            red = Conv(images, redness, bias)
            most = ReduceMax<keepdims = 0>(red)
            zero = Mul(most, bias)
            radicand = Add(zero, square)
            root = Sqrt(radicand)
            biased = Add(most, root)
            score = Mul(slot, biased)
            output0 = Add(boxes, score)
        }}""")
    names = {"names": "{0: 'fire', 1: 'smoke'}", "task": "detect", "stride": "32"}
    onnx.helper.set_model_props(model, names | {"imgsz": "[64, 64]"})
    onnx.save(model, path)
    return path


def video_frames(pictures, fps=10):
    source = Source("video", "video", Path("video"), fps)
    return (Capture(source, Frame(pixels), n, n / fps) for n, pixels in enumerate(pictures))


def alerter(poses=None, rig=None, terrain=None, confirm_s=0.5):
    return Alerter(LABELS, Locator(rig or Rig(), terrain), poses, confirm_s)


class Seeing:
    """Stands in for `Sight`. `detect` maps a frame to its `Detections`, or to a whole `Seen`."""

    class_names = LABELS

    def __init__(self, detect=lambda frame: found()):
        self.detect = detect

    def look(self, frame, time_s=None):
        result = self.detect(frame)
        return result if isinstance(result, Seen) else Seen(result)

    def search(self, spare_s):
        pass

    def forget(self):
        pass


class Collector(Sink):
    def __init__(self):
        self.frames, self.unseens, self.alerts, self.healths = [], [], [], []

    def scored(self, scored):
        self.frames.append(scored)

    def unseen(self, unseen):
        self.unseens.append(unseen)

    def alert(self, alert, scored):
        self.alerts.append(alert)

    def health(self, health):
        self.healths.append(health)

    @property
    def state(self):
        return self.healths[-1].state if self.healths else None

    def problems(self, kind):
        """Each wording of that kind that has been told."""
        return {p.text for health in self.healths for p in health.problems if p.kind == kind}


class FakeCamera:
    """Its own opener. `picture` maps a frame's number to pixels, or is None while unplugged."""

    def __init__(self, picture=None, fps=50.0):
        self.picture, self.fps, self.count, self.coding = picture, fps, 0, None

    def __call__(self, spec):
        return self

    def read(self):
        time.sleep(1 / self.fps)
        self.count += 1
        return (picture := self.picture) and Frame(picture(self.count))

    def close(self):
        pass


def watching(feed, detect, sinks, **options):
    return Flight(source=feed, sight=Seeing(detect), sinks=sinks, **options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.01)
    return result


def read_lines(path):
    """The whole lines so far."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def count_frames(path):
    video, count = cv2.VideoCapture(str(path)), 0
    while video.grab():
        count += 1
    return count


class Feeder:
    """A fed flight whose every `burn` is a new fire, at a place of its own."""

    def __init__(self, **options):
        self._boxes, self._count = (), 0
        sight = Seeing(lambda frame: found(*self._boxes))
        self.flight = Flight(sight=sight, confirm=0, **options)

    def __enter__(self):
        self.flight.start()
        return self

    def __exit__(self, *exception):
        self.flight.close()

    def burn(self):
        self._boxes, self._count = [(40, 20, 46, 26)], self._count + 1
        view = {"height_m": 100, "pitch_deg": -90, "yaw_deg": 0, "hfov_deg": 60}
        self._feed(60 * self._count, Pose(45 + self._count / 100, 7, **view))
        self._boxes = ()

    def watch_until(self, condition, seconds=60):
        """Sees nothing meanwhile, which keeps the flight from going blind."""
        return wait_for(lambda: self._feed(60 * self._count + 1) and condition(), seconds)

    def _feed(self, time_s, pose=None):
        pixels = np.random.default_rng(time_s).integers(0, 256, (8, 12, 3), np.uint8)
        return self.flight.feed(pixels.repeat(8, 0).repeat(8, 1), time_s, pose)

    def has_problem(self, words):
        return any(words in problem.text for problem in self.flight.problems)
