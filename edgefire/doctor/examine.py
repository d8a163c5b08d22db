"""All the checks, in the order in which one depends on another."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from edgefire.board import read_board
from edgefire.doctor import Finding, system

if TYPE_CHECKING:
    from edgefire.detector import Device
    from edgefire.runtime.options import InputSize


def examine(
    model: Path | None = None,
    imgsz: InputSize | None = None,
    device: Device = "auto",
    camera: str | None = None,
    root: Path = Path("/"),
) -> Iterator[Finding]:
    board = read_board(root)
    yield from system.check_board(board)
    yield from system.check_packages(system.installed_packages(), board)
    libraries = list(system.check_imports())
    yield from libraries
    if any(finding.status == "problem" for finding in libraries):
        return

    from edgefire.doctor.self_test import self_test

    if device in ("auto", "cuda"):
        yield from system.check_gpu(needed=device == "cuda" or board is not None)
    yield from system.check_gstreamer(board)
    yield from system.list_cameras(root)
    if camera is not None:
        yield from system.check_camera(camera)
    yield from self_test(model, imgsz, device)
