"""`Detector`: the one way from a frame to its detections."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from edgefire import gpu
from edgefire.errors import EdgefireError, InputError
from edgefire.graph.precision import to_fp32
from edgefire.runtime.cpu import DenseNetwork, open_cpu_network
from edgefire.runtime.defaults import DEFAULT_CONF, DEFAULT_IOU
from edgefire.runtime.description import Description
from edgefire.runtime.detections import Detections
from edgefire.runtime.host import HostPipeline
from edgefire.runtime.model import BUNDLED_MODEL, Model, load_model
from edgefire.runtime.options import InputSize, Options, check_input_size
from edgefire.runtime.ort import Session

if TYPE_CHECKING:
    from edgefire.gpu.choose import Choice
    from edgefire.gpu.frames import Picture

Device = Literal["auto", "cpu", "cuda", "openvino"]
ON_ORT, ON_OPENVINO = "ONNX Runtime on the CPU", "OpenVINO on the CPU"
_ON_CPU = ("cpu", "openvino")

_log = logging.getLogger(__name__)


class _Pipeline(Protocol):
    description: Description
    options: Options

    def __call__(self, picture: Any, /) -> Detections: ...
    def timed(self, picture: Any, /) -> tuple[Detections, dict[str, float]]: ...
    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]: ...
    def close(self) -> None: ...


class _CpuPipeline(HostPipeline):
    def __init__(self, model: Model, options: Options, threads: int | None, openvino: bool) -> None:
        super().__init__(open_cpu_network(model, threads, openvino), model.description, options)
        self.description, self.options = model.description, options
        self._path, self._threads = model.path, threads
        self._dense: DenseNetwork | None = None

    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        if self._dense is None:  # from the file, so that a flight holds no second set of weights
            proto = to_fp32(load_model(self._path).proto)
            self._dense = DenseNetwork(proto, self.description, Session(proto, self._threads))
        return self._dense.outputs(images)

    def close(self) -> None:
        """Its memory goes with the last reference to it."""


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
        if device not in get_args(Device):
            raise InputError(f"There is no device '{device}'. Choose auto, cpu, cuda or openvino.")
        path = BUNDLED_MODEL if model is None else Path(model)
        choice: Choice | None
        if path.suffix.lower() in gpu.ENGINE_SUFFIXES:
            if device in _ON_CPU:
                raise InputError(f"{path} is a TensorRT engine. For the CPU, name its ONNX file.")
            from edgefire.gpu.choose import open_engine

            choice = open_engine(path, conf, iou, imgsz)
        else:
            loaded = load_model(path)
            options = Options(conf, iou, loaded.input_size(imgsz))
            # A file that is named to be measured must not be swapped for one of its exports.
            choice = _try_gpu(loaded, options, device, live, exports=live or model is None)
        openvino = device == "openvino"
        pipeline: _Pipeline = (
            choice.pipeline if choice else _CpuPipeline(loaded, options, threads, openvino)
        )
        self.description, self.options = pipeline.description, pipeline.options
        self.class_names = self.description.class_names
        self.device = "cuda" if choice else "cpu"
        self.backend = str(choice or (ON_OPENVINO if openvino else ON_ORT))
        self.engine = choice.engine if choice else None
        if choice:
            _log.info("Running with %s.", choice)
        self._lock = threading.Lock()
        self._pipeline: _Pipeline | None = pipeline
        self._release = weakref.finalize(self, pipeline.close)

    def __call__(self, frame: Picture) -> Detections:
        """Detect in a BGR, BGRx or grey array, or in a `Frame` of any pixel format.

        On a GPU the array may also be PyCUDA's, CuPy's or torch's, bare or in a `GpuFrame`.
        Raises `DetectorFault` if the network cannot be trusted: empty means that it looked.
        """
        with self._lock:
            return self._open_pipeline()(frame)

    def timed(self, frame: Picture) -> tuple[Detections, dict[str, float]]:
        """Detect, and also give the milliseconds of each stage, in running order."""
        with self._lock:
            return self._open_pipeline().timed(frame)

    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """The network's outputs, undecoded, for RGB in 0..1 of shape (1, 3, height, width)."""
        if images.ndim != 4 or images.shape[:2] != (1, 3):
            raise InputError(f"images must have the shape (1, 3, H, W), not {images.shape}.")
        check_input_size((images.shape[2], images.shape[3]))
        with self._lock:
            return self._open_pipeline().raw_outputs(images)

    def _open_pipeline(self) -> _Pipeline:
        if self._pipeline is None:
            raise EdgefireError("This Detector is closed. Make a new one.")
        return self._pipeline

    def close(self) -> None:
        with self._lock:
            self._pipeline = None
            self._release()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _try_gpu(
    model: Model, options: Options, device: Device, live: bool, exports: bool
) -> Choice | None:
    """None if the CPU is to run the model."""
    if device in _ON_CPU:
        return None
    from edgefire.board import read_board

    in_flight_on_jetson = live and read_board() is not None
    try:
        gpu.require_driver()
        from edgefire.gpu.choose import open_model

        return open_model(model, options, exports, engine_only=in_flight_on_jetson)
    except gpu.NoGpu as reason:
        if in_flight_on_jetson:
            raise EdgefireError(
                f"A Jetson's CPU is too slow to fly on, unless --device cpu asks for it. {reason}"
            ) from reason
        if device == "cuda":
            raise gpu.NoGpu(f"The device cuda cannot be used. {reason}") from reason
        _log.info("Running on the CPU. %s", reason)
        return None
