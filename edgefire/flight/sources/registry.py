"""Which source a config asks for."""

from __future__ import annotations

from edgefire.flight.config import FlightConfig
from edgefire.flight.sources.base import FrameSource
from edgefire.flight.sources.camera import CameraFeed
from edgefire.flight.sources.files import Files


def open_source(config: FlightConfig) -> FrameSource | None:
    """None if the program is to feed the frames."""
    if config.sources:
        return Files(config.sources, config.out)
    if config.camera is not None:
        return CameraFeed(config.camera)
    return None
