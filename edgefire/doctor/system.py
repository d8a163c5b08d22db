"""The board, its libraries and its cameras. Nothing is imported that a check may find broken."""

from __future__ import annotations

import importlib
import os
import platform
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from importlib import metadata
from pathlib import Path

from edgefire.backends import cuda
from edgefire.board import Board, read_text
from edgefire.doctor import Finding, Status
from edgefire.errors import EdgefireError

_OLDEST_L4T = (36, 4)  # JetPack 6.1, the first with TensorRT 10
_REINSTALL = "Install again: on a Jetson with jetson/install.sh, elsewhere in a new environment."

# The packages of each group unpack into the same folder, over one another.
_RIVALS = (
    r"onnxruntime(-gpu|-openvino|-directml)?",
    r"opencv(-contrib)?-python(-headless)?",
    r"tensorrt-cu\d+-bindings",
)


def check_board(board: Board | None) -> Iterator[Finding]:
    computer = f"{platform.machine()}, Python {platform.python_version()}"
    yield Finding("Board", "ok", f"{board.model if board else 'Not a Jetson'} ({computer})")
    if board is None:
        return
    release = f"{board.jetpack or 'Unknown'} (L4T {board.l4t or 'unknown'})"
    if board.l4t and tuple(map(int, board.l4t.split("."))) < _OLDEST_L4T:
        yield Finding("JetPack", "problem", release, "Flash JetPack 6.1 or later.")
    else:
        yield Finding("JetPack", "ok", release)
    if board.power_mode:
        yield Finding("Power mode", "ok", board.power_mode)
    else:
        yield Finding("Power mode", "warning", "Unknown", "Choose one with: sudo nvpmodel -m N")


def check_imports() -> Iterator[Finding]:
    versions, broken = [], False
    for name in ("numpy", "cv2", "onnx", "edgefire.backends.ort", "edgefire._core"):
        try:
            module = importlib.import_module(name)
        except Exception as error:  # a mismatched binary can raise anything
            broken = True
            cause = " JetPack's OpenCV needs NumPy 1." if name == "cv2" else ""
            found = f"{name} cannot be imported: {error}"
            yield Finding("Libraries", "problem", found, _REINSTALL + cause)
        else:
            module = getattr(module, "onnxruntime", module)
            if hasattr(module, "__version__"):
                versions.append(f"{module.__name__} {module.__version__}")
    if not broken:
        yield Finding("Libraries", "ok", ", ".join(versions))


def installed_packages() -> set[str]:
    names = (package.metadata["Name"] for package in metadata.distributions())
    return {re.sub(r"[-_.]+", "-", name).lower() for name in names if name}


def check_packages(installed: Collection[str], board: Board | None) -> Iterator[Finding]:
    findings = []
    for pattern in _RIVALS:
        if len(rivals := sorted(name for name in installed if re.fullmatch(pattern, name))) > 1:
            found = f"{' and '.join(rivals)} overwrite each other's files."
            fix = f"Run 'pip uninstall {' '.join(rivals)}', then install just one."
            findings.append(Finding("Packages", "problem", found, fix))
    desktop = sorted(name for name in installed if re.match(r"tensorrt-(cu\d|rtx)", name))
    if board and desktop:
        found = "pip's TensorRT is for desktops, and can hide JetPack's."
        findings.append(Finding("Packages", "problem", found, f"pip uninstall {' '.join(desktop)}"))
    yield from findings or [Finding("Packages", "ok", "No clashes")]


def check_gpu(needed: bool) -> Iterator[Finding]:
    """A machine with no NVIDIA driver is healthy, unless its GPU is `needed`."""
    from edgefire.backends.cuda import kernels
    from edgefire.backends.cuda.driver import Gpu, import_bindings
    from edgefire.backends.tensorrt.library import find_tensorrt

    lacking: Status = "problem" if needed else "ok"
    try:
        cuda.require_driver()
        lacking = "problem" if needed else "warning"
        with closing(Gpu()) as gpu:
            major, minor = gpu.cuda_version
            found = f"CUDA {major}.{minor} on {gpu}"
        kernels.kernel_image(gpu.sm)
    except cuda.NoGpu as reason:
        fix = "" if lacking == "ok" else "Follow docs/gpu.md, or pass --device cpu."
        yield Finding("CUDA", lacking, str(reason), fix)
        return
    bindings = import_bindings("driver").CUDA_VERSION // 1000
    if bindings > major:
        fix = f"pip install 'cuda-bindings=={major}.*', or upgrade the driver."
        yield Finding("CUDA", lacking, f"{found}, but cuda-bindings is for CUDA {bindings}.", fix)
    else:
        yield Finding("CUDA", "ok", found)
    try:
        yield Finding("TensorRT", "ok", find_tensorrt().name)
    except cuda.NoGpu as reason:
        # The self-test decides whether it is missed: the CUDA provider may serve instead.
        fix = "On a Jetson: sudo apt install nvidia-jetpack"
        yield Finding("TensorRT", "warning", str(reason), fix)


def check_gstreamer(board: Board | None) -> Iterator[Finding]:
    from edgefire.flight.sources import gstreamer

    if gstreamer.is_available():
        yield Finding("GStreamer", "ok", "OpenCV has it")
    elif board:
        found = "OpenCV lacks it, so CSI cameras and the hardware decoder are out of reach."
        yield Finding("GStreamer", "problem", found, gstreamer.INSTALL)
    else:
        yield Finding("GStreamer", "ok", "OpenCV lacks it, which only pipelines and csi:N need")


def list_cameras(root: Path) -> Iterator[Finding]:
    findings = []
    for folder in sorted((root / "sys/class/video4linux").glob("video*")):
        name, device = read_text(folder / "name") or "unnamed", f"/dev/{folder.name}"
        if read_text(folder / "index") not in (None, "0"):  # a USB camera's metadata
            continue
        if not os.access(root / device[1:], os.R_OK | os.W_OK):
            fix = "Join the group video, and log in again: sudo usermod -aG video $USER"
            findings.append(Finding("Cameras", "warning", f"{device} may not be opened", fix))
        elif name.startswith("vi-output"):  # as a V4L2 device it gives raw Bayer data
            findings.append(Finding("Cameras", "ok", f"{name}: a CSI camera, for --camera csi:N"))
        else:
            findings.append(Finding("Cameras", "ok", f"{name}: --camera {device}"))
    yield from findings or [Finding("Cameras", "ok", "None attached. Try a stream with --camera")]


def check_camera(spec: str) -> Iterator[Finding]:
    from edgefire.flight.sources.devices import Camera, camera_label

    label = camera_label(spec)
    try:
        with closing(Camera(spec)) as camera:
            frame = camera.read()
    except EdgefireError as error:
        yield Finding("Camera", "problem", str(error))
        return
    if frame is None:
        fix = "Check its cable and address, and that no other program has it."
        if spec.lower().startswith("csi:"):
            fix += " Then: sudo systemctl restart nvargus-daemon"
        yield Finding("Camera", "problem", f"No frame came from {label}.", fix)
    else:
        size = f"{frame.width} wide and {frame.height} high"
        yield Finding("Camera", "ok", f"{label} gives {frame.format} frames, {size}")
