"""Files as cameras write them, made by the real encoders."""

import subprocess

import cv2
import numpy as np
import pillow_heif
from PIL import Image, TiffImagePlugin

from tests.tools import need

FPS, FRAMES = 10, 60
CONTAINERS = {
    "a.mp4": ["-movflags", "faststart"],
    "fragments.mp4": ["-movflags", "frag_keyframe+empty_moov"],
    "dash.mp4": ["-movflags", "frag_keyframe+empty_moov+default_base_moof"],
    "a.ts": [],
    "a.mkv": [],
}


def scene(size_hw=(96, 160), seed=0, flame=False):
    """Green ground with detail at every scale, and perhaps a red square in its last corner."""
    rng, grey = np.random.default_rng(seed), np.zeros(size_hw, np.float32)
    for cell in (2, 4, 8, 16, 32):
        coarse = rng.normal(0, 12, np.array(size_hw) // cell + 2).astype(np.float32)
        grey += cv2.resize(coarse, size_hw[::-1], interpolation=cv2.INTER_CUBIC)
    pixels = np.clip(grey[..., None] + (90, 110, 80), 0, 255).astype(np.uint8)
    if flame:
        pixels[-32:-4, -32:-4] = (0, 60, 255)
    return pixels


def as_image(bgr):
    return Image.fromarray(bgr[..., ::-1])


def ffmpeg(*arguments, **options):
    need("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True, **options)
    return arguments[-1]


def write_video(path, *options, pictures=None):
    """By default six seconds of a pan, with a key frame in each."""
    pictures = pictures or [np.roll(ground, n, 1) for ground in [scene()] for n in range(FRAMES)]
    size = "{1}x{0}".format(*pictures[0].shape)
    source = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", size, "-r", FPS, "-i", "-"]
    coding = ["-pix_fmt", "yuv420p", "-g", FPS, "-sc_threshold", 0]
    return ffmpeg(*source, *coding, *options, path, input=b"".join(map(bytes, pictures)))


def write_heic(path, bgr, **options):
    pillow_heif.from_pillow(as_image(bgr)).save(path, enc_params={"preset": "ultrafast"}, **options)
    return path


def write_dng(path, bgr):
    """An RGGB mosaic of linear values, with no preview."""
    linear, mosaic = (bgr / 255) ** 2.2 * 60000, np.zeros(bgr.shape[:2], np.uint16)
    for row, column, channel in ((0, 0, 2), (0, 1, 1), (1, 0, 1), (1, 1, 0)):
        mosaic[row::2, column::2] = linear[row::2, column::2, channel]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    # Photometric (a colour filter array), its pattern, DNGVersion, the camera, AsShotNeutral.
    described = {262: (3, 32803), 33421: (3, (2, 2)), 33422: (1, b"\0\1\1\2")}
    described |= {50706: (1, b"\1\4\0\0"), 50708: (2, "test"), 50728: (5, (1, 1, 1))}
    for tag, (kind, value) in described.items():
        tags.tagtype[tag], tags[tag] = kind, value
    Image.fromarray(mosaic).save(path, "TIFF", tiffinfo=tags)
    # Pillow writes the photometric tag by the picture's mode, whatever it is told.
    entry = b"\x06\x01\x03\0\x01\0\0\0"
    path.write_bytes(path.read_bytes().replace(entry + b"\x01\0", entry + b"\x23\x80", 1))
    return path


def lose(data, start, end, blank=False):
    """As a card or a link loses bytes: they are gone, or have become zeros."""
    return data[:start] + bytes(end - start if blank else 0) + data[end:]
