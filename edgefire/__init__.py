"""Forest fire and smoke detection on a drone's computer."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from edgefire.errors import DetectorFault, EdgefireError, InputError

if TYPE_CHECKING:
    from edgefire.runtime.detections import Detections
    from edgefire.runtime.detector import Detector
    from edgefire.runtime.frame import Frame

__version__ = "0.2.0"
__all__ = ["Detections", "Detector", "DetectorFault", "EdgefireError", "Frame", "InputError"]


def __getattr__(name: str) -> Any:
    """Load the runtime on first use, so that `edgefire --help` does not wait for it."""
    if name not in __all__:
        raise AttributeError(f"module 'edgefire' has no attribute '{name}'")
    return getattr(importlib.import_module(f"edgefire.runtime.{name.lower()}"), name)
