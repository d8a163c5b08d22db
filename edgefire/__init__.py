"""Forest fire and smoke detection on a drone's computer."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from edgefire.errors import DetectorFault, EdgefireError, InputError

if TYPE_CHECKING:
    from edgefire.detector import Detector
    from edgefire.flight.config import FlightConfig
    from edgefire.flight.events import Alert
    from edgefire.flight.flight import Flight
    from edgefire.flight.outputs.sink import Sink
    from edgefire.flight.poses.pose import Pose
    from edgefire.runtime.detections import Detections
    from edgefire.runtime.frame import Frame
    from edgefire.runtime.gpu_frame import GpuFrame

__version__ = "0.3.0"
__all__ = [
    "Alert",
    "Detections",
    "Detector",
    "DetectorFault",
    "EdgefireError",
    "Flight",
    "FlightConfig",
    "Frame",
    "GpuFrame",
    "InputError",
    "Pose",
    "Sink",
]

_HOMES = {
    "Alert": "edgefire.flight.events",
    "Detections": "edgefire.runtime.detections",
    "Detector": "edgefire.detector",
    "Flight": "edgefire.flight.flight",
    "FlightConfig": "edgefire.flight.config",
    "Frame": "edgefire.runtime.frame",
    "GpuFrame": "edgefire.runtime.gpu_frame",
    "Pose": "edgefire.flight.poses.pose",
    "Sink": "edgefire.flight.outputs.sink",
}


def __getattr__(name: str) -> Any:
    """Load the runtime on first use, so that `edgefire --help` does not wait for it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'edgefire' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
