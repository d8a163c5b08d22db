"""A network stream, or a file that stands in for a camera, through PyAV."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from edgefire.data.coding import USUAL_FPS, Decoded
from edgefire.data.decoding import open_container, stated_fps, to_decoded
from edgefire.errors import InputError


class Stream:
    """One connection. FFmpeg's errors quote the URL, password and all, so none is passed on."""

    def __init__(self, url: str, open_s: float, read_s: float) -> None:
        self._open, self.fps, self.opened = ExitStack(), USUAL_FPS, False
        self._frames: Iterator[Decoded] = iter(())
        # Over UDP, every lost packet spoils the picture up to the next key frame.
        settings = {"timeout": (open_s, read_s), "options": {"rtsp_flags": "prefer_tcp"}}
        with suppress(av.FFmpegError, OSError, IndexError):
            container = self._open.enter_context(open_container(url, **settings))
            if (stream := container.streams.video[0]).codec_context is not None:
                stream.codec_context.thread_type = "AUTO"
                self.fps, self._frames = stated_fps(stream), _decode(container, stream, read_s)
                self.opened = True

    def read(self) -> Decoded | None:
        """None if the stream did not open, has ended or timed out."""
        try:
            return next(self._frames, None)
        except (av.FFmpegError, OSError, IndexError):
            return None
        except InputError as error:
            raise InputError(f"Cannot use the camera: {error}") from error

    def close(self) -> None:
        self._frames = iter(())
        self._open.close()


def _decode(container: InputContainer, stream: VideoStream, read_s: float) -> Iterator[Decoded]:
    """It also ends if only sound or undecodable packets come for long."""
    until_s = time.monotonic() + 2 * read_s
    for packet in container.demux():
        frames = []
        if packet.stream_index == stream.index:
            with suppress(av.InvalidDataError):
                frames = stream.codec_context.decode(packet)
        for frame in frames:
            yield to_decoded(frame, frame.time, frame.is_corrupt)
            until_s = time.monotonic() + 2 * read_s
        if time.monotonic() > until_s:
            return
