"""The way of a frame on a GPU: letterbox, network, decoding and NMS as one CUDA graph.

`GpuPipeline` makes a `Backend` of any `network.DeviceNetwork`. It owns the GPU's buffers, and only
the frame and its boxes cross the bus.
"""

from __future__ import annotations

import ctypes
import itertools
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgefire.backends.cuda import job, kernels
from edgefire.backends.cuda.driver import Gpu
from edgefire.backends.cuda.network import DeviceNetwork, Tensor, tensor_shapes
from edgefire.backends.cuda.upload import Resident, Uploader
from edgefire.errors import DetectorFault, InputError
from edgefire.runtime.defaults import MAX_DETECTIONS
from edgefire.runtime.description import Description
from edgefire.runtime.detections import Detections
from edgefire.runtime.gpu_frame import Picture
from edgefire.runtime.letterbox import place
from edgefire.runtime.options import Options

USUAL_FRAME_HW = (1080, 1920)
STAGES = ("upload", "preprocess", "network", "postprocess")

_THREADS = 256
_GREY = 114
_log = logging.getLogger(__name__)

Step = Callable[[], None]


class GpuPipeline:
    """Not thread-safe. It opens the GPU and the network, and runs once to show any fault early.

    `on_frame_size` hears the height and width of each frame that differs from the last.
    """

    device = "cuda"
    engine: Path | None = None

    def __init__(
        self,
        open_network: Callable[[Gpu], DeviceNetwork],
        description: Description,
        options: Options,
        graphs: bool = True,
    ) -> None:
        self.description, self.options = description, options
        self.on_frame_size: Callable[[tuple[int, int]], None] = lambda frame_hw: None
        self._input_hw = self._frame_hw = (0, 0)
        with ExitStack() as owner:
            self.gpu = gpu = Gpu()
            owner.callback(gpu.close)
            with gpu.current():
                self._open(owner, open_network)
            self.name = f"{self.network.name} on {gpu}"
            self.uses_graphs = graphs and self.network.can_capture
            self(np.full(options.input_hw(USUAL_FRAME_HW), _GREY, np.uint8))
            self._owner = owner.pop_all()
        self._frame_hw = (0, 0)

    def _open(self, owner: ExitStack, open_network: Callable[[Gpu], DeviceNetwork]) -> None:
        gpu, head_bytes = self.gpu, ctypes.sizeof(job.ResultHead)
        self._kernels = gpu.load_kernels(owner, kernels.kernel_image(gpu.sm), *kernels.NAMES)
        self._events = [gpu.event(owner) for _ in range(len(STAGES) + 1)]
        self._job_address = gpu.allocate(owner, ctypes.sizeof(job.Job))
        self._job = job.Job.from_address(gpu.pin(owner, ctypes.sizeof(job.Job)).address)
        ctypes.memset(ctypes.addressof(self._job), 0, ctypes.sizeof(job.Job))
        # The last kernel writes straight into this, so nothing but boxes crosses the bus.
        result = gpu.pin(owner, head_bytes + MAX_DETECTIONS * job.DETECTION.itemsize)
        result.bytes[:] = 0
        self._result = job.ResultHead.from_address(result.address)
        self._detections = result.bytes[head_bytes:].view(job.DETECTION)
        self._job.result = result.device_address
        self._job.conf, self._job.iou = self.options.conf, self.options.iou
        self._job.classes = len(self.description.class_names)
        self._upload = Uploader(gpu)
        owner.callback(self._upload.close)
        self.network = open_network(gpu)
        gpu.on_close(owner, self.network.close)
        self._of_shape = owner.enter_context(ExitStack())
        gpu.on_close(owner, gpu.synchronize)  # a fault can leave work queued

    def close(self) -> None:
        self._owner.close()

    def __call__(self, picture: Picture) -> Detections:
        with self.gpu.current():
            self._take(self._upload(picture))
            self._run(self._whole)
            return self._collect()

    def timed(self, picture: Picture) -> tuple[Detections, dict[str, float]]:
        """The detections, and the milliseconds of each stage, with a graph for each."""
        gpu, events = self.gpu, self._events
        with gpu.current():
            gpu.record(events[0])
            self._take(self._upload(picture))
            gpu.record(events[1])
            stages = (self._preprocess, self.network.enqueue, self._postprocess)
            for stage, event in zip(stages, events[2:], strict=True):
                self._run(stage)
                gpu.record(event)
            found = self._collect()
            spans = zip(STAGES, itertools.pairwise(events), strict=True)
            return found, {stage: gpu.elapsed_ms(*span) for stage, span in spans}

    def raw_outputs(self, images: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        size = self.options.size
        if isinstance(size, tuple) and images.shape[2:] != size:
            raise InputError(f"This network takes {(1, 3, *size)}, but got {images.shape}.")
        with self.gpu.current():
            self._reshape((images.shape[2], images.shape[3]))
            first, *outputs = self.tensors
            images = np.ascontiguousarray(images, first.dtype)
            self.gpu.upload(first.address, images.ctypes.data, first.nbytes)
            self.network.enqueue()
            return [self.read(output) for output in outputs]

    def read(self, tensor: Tensor) -> NDArray[np.float32]:
        values = np.empty(tensor.shape, tensor.dtype)
        with self.gpu.current():
            self.gpu.download(values.ctypes.data, tensor.address, tensor.nbytes)
            self.gpu.synchronize()
        return values.astype(np.float32, copy=False)

    def _take(self, frame: Resident) -> None:
        layout, area = frame.layout, self.description.resampling == "area"
        frame_hw = (layout.height, layout.width)
        if frame_hw != self._frame_hw:
            self.on_frame_size(frame_hw)
            self._frame_hw = frame_hw
        self._reshape(self.options.input_hw(frame_hw))
        at = place(frame_hw, self._input_hw)
        self._job.serial = self._job.serial % (1 << 30) + 1
        self._job.frame = job.Frame(
            frame.address,
            *(*frame.steps, 0)[:3],
            job.FORMATS.index(layout.format),
            layout.matrix == "bt709",
            layout.full_range,
            at.left,
            at.top,
            job.Axis(layout.height, at.height, area),
            job.Axis(layout.width, at.width, area),
            job.Mapping(at.left, at.top, *at.scale_xy, layout.width, layout.height),
        )

    def _reshape(self, input_hw: tuple[int, int]) -> None:
        if input_hw == self._input_hw:
            return
        gpu, owner = self.gpu, self._of_shape
        self._input_hw = (0, 0)
        owner.close()
        self._replays: dict[Step, Step] = {}
        shapes = tensor_shapes(self.description, input_hw)
        self.tensors = [
            Tensor(gpu.allocate(owner, math.prod(shape) * dtype.itemsize), shape, dtype)
            for shape, dtype in zip(shapes, self.network.dtypes, strict=True)
        ]
        self.network.bind(self.tensors)
        anchors = sum(math.prod(shape[2:]) for shape in shapes[1:][: len(self.description.strides)])
        self._job.anchors, self._job.input_width = anchors, input_hw[1]
        self._job.candidates = gpu.allocate(owner, anchors * job.DETECTION.itemsize)
        self._job.keys = gpu.allocate(owner, anchors * job.KEY_BYTES)
        self._job.images = _channels(self.tensors[0])
        for index, level in enumerate(_levels(self.description, self.tensors[1:])):
            self._job.levels[index] = level
        self._input_hw = input_hw

    def _preprocess(self) -> None:
        self.gpu.upload(self._job_address, ctypes.addressof(self._job), ctypes.sizeof(job.Job))
        self._launch(0, self._job.images.cells)

    def _postprocess(self) -> None:
        self._launch(1, self._job.anchors)
        self._launch(2, _THREADS)

    def _whole(self) -> None:
        self._preprocess()
        self.network.enqueue()
        self._postprocess()

    def _launch(self, kernel: int, threads: int) -> None:
        blocks = -(-threads // _THREADS)
        self.gpu.launch(self._kernels[kernel], blocks, _THREADS, self._job_address)

    def _run(self, step: Step) -> None:
        """Launch plainly the first time, as TensorRT needs before a capture, and replay after."""
        if replay := self._replays.get(step):
            return replay()
        step()
        if not self.uses_graphs:
            return
        self.gpu.synchronize()
        try:
            self._replays[step] = self.gpu.capture(self._of_shape, step)
        except DetectorFault as error:
            self.uses_graphs = False
            _log.warning("No CUDA graph could be recorded, so launches are plain. %s", error)

    def _collect(self) -> Detections:
        self.gpu.synchronize()
        result = self._result
        if result.serial != self._job.serial:
            raise DetectorFault("The GPU gave no result for this frame.")
        if result.not_finite:
            raise DetectorFault(
                "The network's output holds NaN or infinity, so this frame was not searched. "
                "If the model is FP16, it may overflow: try FP32."
            )
        if not result.alive:
            raise DetectorFault(
                "The network's output is all zeros, or its boxes are not in pixels. "
                "Export and build the model again."
            )
        found = self._detections[: result.count]
        return Detections(found["box"].copy(), found["score"].copy(), found["class_id"].copy())


def _channels(tensor: Tensor, first: int = 0) -> job.Tensor:
    cells, itemsize = math.prod(tensor.shape[2:]), tensor.dtype.itemsize
    return job.Tensor(tensor.address + first * cells * itemsize, cells, itemsize == 2)


def _levels(description: Description, outputs: Sequence[Tensor]) -> list[job.Level]:
    if description.layout != "maps":
        return [job.Level(_channels(outputs[0], first=4), _channels(outputs[0]), 0, 0)]
    strides = description.strides
    return [
        job.Level(_channels(scores), _channels(boxes), scores.shape[-1], stride)
        for scores, boxes, stride in zip(outputs, outputs[len(strides) :], strides, strict=False)
    ]
