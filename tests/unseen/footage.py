"""Footage made from a photo: what a camera sends when it sees, and when it does not."""

from fractions import Fraction

import av
import cv2
import numpy as np

from edgefire.flight.doubt.judge import Judge
from edgefire.flight.health import BLIND_AFTER_S
from edgefire.runtime.frame import Frame

LEGITIMATE = ("pan", "hover", "night", "night hover", "snow", "water")
USELESS = (
    *("lens cap", "lens cap, clock", "tape", "white", "blur", "static", "coarse static"),
    *("frozen", "frozen, clock", "frozen night", "black, clock"),
)


class Camera:
    """Flies over a photo that is mirrored without end. Each kind of footage maps a time to BGR."""

    def __init__(self, photo, seed, size_wh=(640, 360)):
        self._rng, self._size_wh, self._unit = (
            np.random.default_rng(seed),
            size_wh,
            size_wh[0] / 640,
        )
        self._ground = photo
        self._origin = self._rng.uniform(0, photo.shape[1::-1])
        heading, speed = self._rng.uniform(0, 2 * np.pi), self._rng.uniform(10, 120)
        self._velocity = speed * self._unit * np.array([np.cos(heading), np.sin(heading)])
        self._turn = self._rng.uniform(-0.05, 0.05)
        # A gimbal at rest: a sway of 0.15 to 1.5 pixels in 640, which is 0.02 to 0.2 degrees.
        self._sway = 0.15 * 10 ** self._rng.uniform() * self._unit
        self._rates, self._phases = self._rng.uniform([[[0.5]], [[0]]], [[[4]], [[7]]], (2, 3, 2))
        self._noise = self._rng.uniform(0.5, 2.5)
        self._light = self._rng.uniform(0.08, 0.2)
        self._blur = self._rng.uniform(12, 25) * self._unit
        self._grain = self._rng.standard_normal((size_wh[1] + 256, size_wh[0] + 256), np.float32)
        self._grains, self._held = {}, None

    def show(self, kind, time_s):
        kind, _, clock = kind.partition(", ")
        pixels = getattr(self, kind.replace(" ", "_"))(time_s)
        return self._with_clock(pixels, time_s) if clock else pixels

    def pan(self, time_s):
        return self._grainy(self._view(time_s, True), self._noise)

    snow = pan

    def hover(self, time_s):
        return self._grainy(self._view(time_s, False), self._noise)

    def night(self, time_s, flying=True):
        dim = cv2.convertScaleAbs(self._view(time_s, flying), alpha=self._light, beta=4)
        return self._grainy(dim, 4)

    def night_hover(self, time_s):
        return self.night(time_s, False)

    def water(self, time_s):
        """Two trains of waves that cross."""
        waves = cv2.addWeighted(
            self._view(time_s, True), 0.7, self._view(-time_s / 2, True), 0.3, 0
        )
        return self._grainy(waves, self._noise)

    def lens_cap(self, time_s):
        return self._grainy(self._flat(12), 4)

    def white(self, time_s):
        return self._grainy(self._flat(252), self._noise)

    def black(self, time_s):
        return self._flat(0)

    def tape(self, time_s):
        """Light through it, which changes as the aircraft turns."""
        corners = 110 + 50 * np.sin(self._phases[:2] + time_s / 4)
        glow = cv2.resize(corners.astype(np.float32), (4, 4), interpolation=cv2.INTER_CUBIC)
        glow = cv2.resize(glow, self._size_wh, interpolation=cv2.INTER_CUBIC).astype(np.uint8)
        return self._grainy(cv2.merge([glow // 2, glow, glow]), self._noise)

    def blur(self, time_s):
        """A Gaussian of 2 to 4% of the width, as from a fogged or greasy lens."""
        small = cv2.resize(self._view(time_s, True), (160, 90), interpolation=cv2.INTER_AREA)
        small = cv2.GaussianBlur(small, (0, 0), self._blur / self._unit / 4)
        smooth = cv2.resize(small, self._size_wh, interpolation=cv2.INTER_CUBIC)
        return self._grainy(smooth, self._noise)

    def static(self, time_s, size_hw=None):
        dots = self._rng.integers(0, 256, size_hw or self._size_wh[::-1], np.uint8)
        return cv2.cvtColor(cv2.resize(dots, self._size_wh), cv2.COLOR_GRAY2BGR)

    def coarse_static(self, time_s):
        """An analogue receiver's, whose dots are drawn out along the line."""
        return self.static(time_s, (240, 160))

    def frozen(self, time_s, kind="pan"):
        if self._held is None:
            self._held = self.show(kind, time_s)
        return self._held.copy()

    def frozen_night(self, time_s):
        return self.frozen(time_s, "night")

    def _view(self, time_s, flying):
        sway = self._sway * np.sin(self._rates * time_s + self._phases).sum(0) / 3**0.5
        angle = flying * self._turn * time_s
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        period = 2 * np.array(self._ground.shape[1::-1])
        centre = (self._origin + flying * self._velocity * time_s) % period + sway
        matrix = np.c_[turn, centre - turn @ self._size_wh / 2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._ground, matrix, self._size_wh, None, flags, cv2.BORDER_REFLECT)

    def _flat(self, grey):
        return np.full((*self._size_wh[::-1], 3), grey, np.uint8)

    def _grainy(self, pixels, sigma):
        if sigma not in self._grains:
            self._grains[sigma] = cv2.merge([np.rint(self._grain * sigma).astype(np.int16)] * 3)
        (top, left), (width, height) = self._rng.integers(0, 256, 2), self._size_wh
        grain = self._grains[sigma][top : top + height, left : left + width]
        return cv2.add(pixels, grain, dtype=cv2.CV_8U)

    def _with_clock(self, pixels, time_s):
        """And a line of figures, as a video link's overlay has."""
        lines = {(12, 28): f"2027-01-05 12:{time_s // 60:02.0f}:{time_s % 60:06.3f}"}
        lines[430, 345] = f"{16.8 - time_s / 50:.2f}V  H {80 + time_s:.1f}m"
        for place, text in lines.items():
            origin, unit = tuple(round(value * self._unit) for value in place), self._unit
            cv2.putText(pixels, text, origin, 0, 0.6 * unit, (255, 255, 255), round(2 * unit))
        return pixels


def film(camera, kind, seconds, fps, bit_rate, lead_s=0.0, key_every_s=2.0):
    """Times and frames: a pan for `lead_s`, and from time 0 that kind. A `bit_rate` of 0 is raw."""
    times = np.arange(-round(lead_s * fps), round(seconds * fps)) / fps
    pictures = (camera.show(kind if time_s >= 0 else "pan", time_s + lead_s) for time_s in times)
    coded = through_h264(pictures, fps, bit_rate, key_every_s) if bit_rate else pictures
    return zip(times.tolist(), map(Frame, coded), strict=True)


def blind_at(frames):
    """The first time at which a flight would tell the pilot, and the cause, for each such spell."""
    judge, blind = Judge(), False
    for time_s, frame in frames:
        doubt, was_blind = judge(frame, time_s), blind
        blind = doubt is not None and doubt.for_s >= BLIND_AFTER_S
        if blind and not was_blind:
            yield time_s, doubt.cause


def through_h264(pictures, fps, bit_rate, key_every_s=2.0):
    """Each picture as it comes out of x264, set as for a live link, and a decoder."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", Fraction(1, fps), fps
    encoder.bit_rate, encoder.gop_size, encoder.thread_count = bit_rate, round(key_every_s * fps), 1
    limits = {"maxrate": str(bit_rate), "bufsize": str(bit_rate // 2)}
    encoder.options = {"preset": "superfast", "tune": "zerolatency", **limits}
    for index, pixels in enumerate(pictures):
        if not index:
            encoder.height, encoder.width = pixels.shape[:2]
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2YUV_I420), "yuv420p")
        frame.pts = index
        for packet in encoder.encode(frame):
            for decoded in decoder.decode(packet):
                yield cv2.cvtColor(decoded.to_ndarray(), cv2.COLOR_YUV2BGR_I420)
