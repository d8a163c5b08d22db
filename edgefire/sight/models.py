"""Which second look goes with a network, and where it runs."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from edgefire.backends.tensorrt import is_engine
from edgefire.class_names import kind_of
from edgefire.detector import Detector, Device
from edgefire.errors import EdgefireError, InputError
from edgefire.runtime.model import (
    BUNDLED_MODEL,
    BUNDLED_SECOND_LOOK,
    file_sha256,
    is_from,
    load_model,
)

_log = logging.getLogger(__name__)


def is_bundled(model: str | os.PathLike[str] | None) -> bool:
    """Whether this is the bundled network, a copy or an export of it, or an engine of those."""
    if model is None:
        return True
    if not is_engine(path := Path(model)):
        return is_from(BUNDLED_MODEL, file_sha256(path), load_model(path).description.source_sha256)
    from edgefire.backends.tensorrt.manifest import read_engine

    made = read_engine(path).manifest
    return bool(made and is_from(BUNDLED_MODEL, made.onnx_sha256, made.description.source_sha256))


def judged_classes(class_names: Sequence[str]) -> set[int]:
    """The second look knows only fire and smoke. If no name says which those are, all are."""
    known = {index for index, name in enumerate(class_names) if kind_of(name)}
    return known or set(range(len(class_names)))


def open_judge(model: str | os.PathLike[str] | None, network: Detector, device: Device) -> Detector:
    """Beside the network if it can be. It is small enough for a CPU, even on a Jetson."""
    path = BUNDLED_SECOND_LOOK if model is None else Path(model)
    judge = None
    if is_engine(path):
        judge = Detector(path, conf=0)
    elif network.device != "cpu":
        try:
            judge = Detector(path, conf=0, device=network.device, live=True)
        except EdgefireError as error:
            _log.info("The second look runs on the CPU. %s", error)
    # One thread, since the idle ones of a second session would spin in the network's way.
    judge = judge or Detector(
        path, conf=0, device=device if device == "openvino" else "cpu", threads=1
    )
    if judge.description.layout != "verdict":
        judge.close()
        raise InputError(f"{path} is a detector, not a second look.")
    return judge
