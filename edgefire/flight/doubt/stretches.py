"""Runs of a file's doubted frames, each to be named once."""

from __future__ import annotations

from dataclasses import replace

from edgefire.flight.doubt.judge import Doubt
from edgefire.flight.events import Unseen
from edgefire.flight.sources.capture import Capture, Source


class Stretches:
    def __init__(self) -> None:
        self._source: Source | None = None
        self._open: Unseen | None = None

    def add(self, capture: Capture, doubt: Doubt | None) -> list[Unseen]:
        """Takes every frame, and returns the stretches that have ended."""
        source, ended = capture.source, []
        goes_on = doubt and self._open and doubt.cause == self._open.cause
        if source is not self._source or not goes_on:
            ended = self.finish()
        self._source = source
        if doubt is None:
            return ended
        page = f"Page {capture.index + 1} of " * (source.kind == "photo" and capture.index > 0)
        reason = f"{page}{source.label} {doubt.words}"
        if source.kind == "photo":
            return [*ended, Unseen(source.label, "blind", f"{reason}.", doubt.cause, frames=1)]
        first = Unseen(source.label, "blind", reason, doubt.cause, from_s=capture.time_s)
        so_far = self._open or first
        self._open = replace(so_far, frames=so_far.frames + 1, to_s=capture.time_s + 1 / source.fps)
        return ended

    def finish(self) -> list[Unseen]:
        stretch, self._open = self._open, None
        if stretch is None:
            return []
        when = f"from {stretch.from_s:.2f} s to {stretch.to_s:.2f} s"
        return [replace(stretch, reason=f"{stretch.reason} {when}.")]
