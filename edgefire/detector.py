"""`Detector`: one pass of one network, from a frame to its detections.

Programs and commands all run models through it. It asks `edgefire.deploy` for the back end that
suits the file and the machine, and adds what no back end has to repeat: callers take turns, a
closed detector refuses work, and one that is dropped frees its GPU.
"""

from __future__ import annotations

import logging
import os
import threading
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefire.backends.protocol import Backend
from edgefire.deploy.choose import choose_backend
from edgefire.errors import EdgefireError, InputError
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU
from edgefire.runtime.detections import Detections
from edgefire.runtime.gpu_frame import Picture
from edgefire.runtime.options import InputSize, check_input_size

Device = str  # "auto", or one of `edgefire.backends.DEVICES`

_log = logging.getLogger(__name__)


class Detector:
    """Finds fire and smoke in frames. Calls from several threads take turns.

    `model` is an ONNX file, by default the bundled one, or a TensorRT engine. `imgsz` is the long
    side that the network sees, or its input's (height, width). `threads` limits the CPU threads
    that the network uses. `live` says that frames come from a camera in flight, where a slow
    fallback is not acceptable. The device "openvino" is the CPU, through that library.

    Afterwards `device` is "cpu" or "cuda", `backend` says in words what runs the network, and
    `engine` is the engine's file, if there is one.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        conf: float = DEFAULT_CONF,
        iou: float = DEFAULT_IOU,
        imgsz: InputSize | None = None,
        device: Device = "auto",
        threads: int | None = None,
        live: bool = False,
    ) -> None:
        path = None if model is None else Path(model)
        backend = choose_backend(
            path, conf=conf, iou=iou, imgsz=imgsz, device=device, threads=threads, live=live
        )
        self.description, self.options = backend.description, backend.options
        self.class_names = self.description.class_names
        self.device, self.backend, self.engine = backend.device, backend.name, backend.engine
        if self.device != "cpu":
            _log.info("Running with %s.", backend.name)
        self._lock = threading.Lock()
        self._backend: Backend | None = backend
        self._release = weakref.finalize(self, backend.close)

    def __call__(self, frame: Picture) -> Detections:
        """Detect in a BGR, BGRx or grey array, or in a `Frame` of any pixel format.

        On a GPU the array may also be PyCUDA's, CuPy's or torch's, bare or in a `GpuFrame`.
        Raises `DetectorFault` if the network cannot be trusted: empty means that it looked.
        """
        with self._lock:
            return self._open_backend()(frame)

    def timed(self, frame: Picture) -> tuple[Detections, dict[str, float]]:
        """Detect, and also give the milliseconds of each stage, in running order."""
        with self._lock:
            return self._open_backend().timed(frame)

    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """The network's outputs, undecoded, for RGB in 0..1 of shape (1, 3, height, width)."""
        if images.ndim != 4 or images.shape[:2] != (1, 3):
            raise InputError(f"images must have the shape (1, 3, H, W), not {images.shape}.")
        check_input_size((images.shape[2], images.shape[3]))
        with self._lock:
            return self._open_backend().raw_outputs(images)

    def _open_backend(self) -> Backend:
        if self._backend is None:
            raise EdgefireError("This Detector is closed. Make a new one.")
        return self._backend

    def close(self) -> None:
        with self._lock:
            self._backend = None
            self._release()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
