"""Reading a video file: every stretch of it gives frames, or is named as a gap."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from edgefire.data.coding import USUAL_FPS, Decoded
from edgefire.data.decoding import open_container, stated_fps, to_decoded
from edgefire.data.fragments import RunFile, intact_runs
from edgefire.data.timeline import Gap, Timeline
from edgefire.errors import InputError

_DAMAGED = "it is damaged, or no picture or video."
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw their letters
# These state their length, but only for all their streams together.
_SHARED_LENGTH = ("matroska", "flv", "asf")
_SHORT_BY_S = 0.25


class Video:
    """Can be read once. Iterating gives the upright BGR frames, and then raises if any was lost."""

    def __init__(self, path: Path) -> None:
        self._path, self._open = path, ExitStack()
        self.fps, self.stated_frames = USUAL_FPS, 0
        self.time_s = 0.0  # of the latest frame
        self.other_tracks = 0  # of video, which are not read
        self._reached_s = 0.0  # by any stream
        self._input: tuple[InputContainer, VideoStream] | None = None
        try:
            self._runs = intact_runs(path) if path.is_file() else []
            self._input = self._start(0)
        except (av.FFmpegError, OSError):
            return
        if self._input:
            container, stream = self._input
            self.fps, self.stated_frames = stated_fps(stream), stream.frames
            self.other_tracks = len(_tracks(container)) - 1

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        loss = None
        for item in self.read():
            if isinstance(item, Gap):
                loss = loss or f"it has no frames {item}"
                continue
            if item.coding.damaged:
                loss = loss or f"its frames are spoilt from {self.time_s:.2f} s"
            yield item.pixels
        if loss:
            raise InputError(f"{self._path} is cut short or damaged: {loss}.")

    def read(self) -> Iterator[Decoded | Gap]:
        """Raises `InputError` if there is not one frame."""
        if self._input is None:
            raise InputError(f"Cannot read {self._path}: {_DAMAGED}")
        container, stream = self._input
        start_s = None if _is_counted(container) else _seconds(stream.start_time, stream)
        timeline = Timeline(self.fps, start_s)
        try:
            yield from self._decode(container, stream, timeline)
            end_s = None if self._runs else self._stated_end_s(container, stream)
            for index in range(1, len(self._runs)):
                timeline.break_at(None)
                try:
                    later = self._start(index)
                except av.FFmpegError:
                    continue
                yield from self._decode(*later, timeline) if later else ()
        except (InputError, av.FFmpegError) as error:
            why = error if isinstance(error, InputError) else _DAMAGED
            raise InputError(f"Cannot read {self._path}: {why}") from error
        if not timeline.due_s:
            raise InputError(f"Cannot read {self._path}: {_DAMAGED}")
        yield from timeline.finish(end_s)

    def close(self) -> None:
        self._open.close()

    def _start(self, run: int) -> tuple[InputContainer, VideoStream] | None:
        self.close()
        # The prefix keeps FFmpeg from reading a name such as "12:30.mp4" as a protocol.
        source: Any = f"file:{self._path}"
        if self._runs:
            source = self._open.enter_context(RunFile(self._path, self._runs[run]))
        container = self._open.enter_context(open_container(source))
        tracks = _tracks(container)
        if not tracks or container.format.name in _TEXT_FORMATS:
            return None
        stream = max(tracks, key=lambda track: track.codec_context.width)
        stream.codec_context.thread_type = "AUTO"
        return container, stream

    def _decode(
        self, container: InputContainer, stream: VideoStream, timeline: Timeline
    ) -> Iterator[Decoded | Gap]:
        counted = _is_counted(container)
        for packet in self._packets(container, stream, timeline):
            at_s = _seconds(packet.pts, stream) if packet and not counted else None
            if packet and packet.is_corrupt:
                timeline.break_at(at_s)
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                timeline.break_at(at_s)
                continue
            for frame in frames:
                stamp_s = _seconds(frame.dts if counted else frame.pts, stream)
                if timeline.is_stale(stamp_s, frame.key_frame):
                    continue
                lasts_s = _seconds(frame.duration, stream) or 0.0
                self.time_s, gaps = timeline.place(
                    stamp_s, lasts_s, frame.key_frame, frame.is_corrupt
                )
                yield from gaps
                yield to_decoded(frame, self.time_s, timeline.damaged)

    def _packets(
        self, container: InputContainer, stream: VideoStream, timeline: Timeline
    ) -> Iterator[Any]:
        """And last None, for the frames that the decoder still holds."""
        try:
            for packet in container.demux():
                if packet.pts is not None and packet.time_base:
                    end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._reached_s = max(self._reached_s, end_s)
                if packet.stream_index == stream.index and packet.size:
                    yield packet
        except (av.FFmpegError, IndexError):  # the second: damage has made a new stream appear
            timeline.break_at(float("inf"))
        yield None

    def _stated_end_s(self, container: InputContainer, stream: VideoStream) -> float | None:
        """None where FFmpeg would only be guessing, from what is left of the file."""
        name = container.format.name.partition(",")[0]
        if name == "mov":
            return _seconds(stream.duration, stream)
        if _is_counted(container):
            return _seconds(stream.frames, stream)
        length_s = (container.duration or 0) / av.time_base
        short = length_s - self._reached_s > _SHORT_BY_S + 1 / self.fps
        if name in _SHARED_LENGTH and short:
            return length_s - (_seconds(stream.start_time, stream) or 0.0)
        return None


def _is_counted(container: InputContainer) -> bool:
    """AVI only counts its packets, so its frames' own stamps are out of order."""
    return container.format.name == "avi"


def _tracks(container: InputContainer) -> list[VideoStream]:
    """Without covers and thumbnails."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    tracks = [track for track in container.streams.video if not track.disposition & stills]
    tracks = [track for track in tracks if track.codec_context is not None]
    return [track for track in tracks if track.frames != 1] or tracks[:1]


def _seconds(ticks: int | None, stream: VideoStream) -> float | None:
    return None if ticks is None or not stream.time_base else float(ticks * stream.time_base)
