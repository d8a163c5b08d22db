"""These run on the real GPU where there is one, and otherwise on the stand-in driver."""

import dataclasses
import functools
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest

from edgefire import DetectorFault, Frame, scenes
from edgefire.backends.cuda.network import tensor_shapes
from edgefire.backends.cuda.pipeline import GpuPipeline
from edgefire.runtime.description import Description
from edgefire.runtime.host import HostPipeline, propose_from_maps
from edgefire.runtime.letterbox import Letterbox
from edgefire.runtime.options import Options
from tests.gpu.models import INPUT_HW, NAMES, assert_same_boxes, picture

MAPS = Description(class_names=NAMES, long_side=128)
ROWS = dataclasses.replace(MAPS, layout="ultralytics")
DTYPES = [np.float32, np.float16]


class FixedNetwork:
    """Gives the same outputs whatever it sees, on the GPU and on the CPU."""

    name, can_capture = "fixed", True

    def __init__(self, outputs):
        self.outputs = outputs
        self.dtypes = [outputs[0].dtype, *(output.dtype for output in outputs)]

    def __call__(self, gpu):
        self._gpu = gpu
        return self

    def bind(self, tensors):
        self._tensors = tensors[1:]
        self.send()

    def send(self):
        with self._gpu.current():
            for tensor, values in zip(self._tensors, self.outputs, strict=True):
                self._gpu.upload(tensor.address, values.ctypes.data, values.nbytes)
            self._gpu.synchronize()

    def enqueue(self):
        pass

    def close(self):
        pass

    takes_bytes = False

    def propose(self, images, decoder):
        outputs = [output.astype(np.float32) for output in self.outputs]
        if len(outputs) > 1:
            propose_from_maps(outputs, decoder)
        else:
            decoder.select(outputs[0][0, 4:], logits=False)
            decoder.add_xywh(outputs[0][0, :4])


def random_network(description=MAPS, dtype=np.float32, input_hw=INPUT_HW, bias=-4.0, seed=0):
    rng = np.random.default_rng(seed)
    shapes = tensor_shapes(description, input_hw)[1:]
    outputs = [rng.normal(0, 1.5, shape) for shape in shapes]
    if description.layout == "maps":
        outputs = [values + bias for values in outputs[:3]] + [
            values - np.arange(64).reshape(64, 1, 1) % 16 / 2 for values in outputs[3:]
        ]
    else:
        (rows,) = outputs[0]
        rows[:2] = rng.uniform(0, max(input_hw), rows[:2].shape)
        rows[2:4] = rng.uniform(4, 40, rows[:2].shape)
        rows[4:] = 1 / (1 + np.exp(-rows[4:] - bias))
    return FixedNetwork([values.astype(dtype) for values in outputs])


def open_pipeline(network, description=MAPS, options=None, graphs=True):
    options = options or Options(0.25, 0.7, INPUT_HW)
    return closing(GpuPipeline(network, description, options, graphs))


def frames_of_every_format(height, width):
    rng = np.random.default_rng(height)
    shapes = {"bgr": (3,), "rgb": (3,), "bgrx": (4,), "grey": (), "yuyv": (2,), "nv12": ()}
    for name, channels in shapes.items():
        yuv = name in ("yuyv", "nv12")
        rows, columns = (height + height % 2, width + width % 2) if yuv else (height, width)
        rows = rows * 3 // 2 if name == "nv12" else rows
        padded = rng.integers(0, 256, (rows, columns + 6, *channels), np.uint8)
        colours = itertools.product(("bt601", "bt709"), (False, True)) if yuv else [()]
        yield from (Frame(padded[:, :columns], name, *colour) for colour in colours)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("resampling", ["area", "bilinear"])
def test_letterbox_equals_the_c_core(any_gpu, resampling, dtype):
    description = dataclasses.replace(MAPS, resampling=resampling)
    letterbox, wanted = Letterbox(INPUT_HW, resampling), np.empty((1, 3, *INPUT_HW), np.float32)
    with open_pipeline(random_network(dtype=dtype), description) as pipeline:
        for size_hw in [(216, 384), (301, 173), (96, 128), (37, 53), (1, 1), (2, 700)]:
            for frame in frames_of_every_format(*size_hw):
                pipeline(frame)
                letterbox(frame, wanted)
                gap = np.abs(pipeline.read(pipeline.tensors[0]) - wanted).max()
                assert gap < (3e-4 if dtype is np.float16 else 3e-6), (size_hw, frame.format)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("description", [MAPS, ROWS], ids=["maps", "ultralytics"])
@pytest.mark.parametrize(
    ("input_hw", "conf", "iou"),
    [(INPUT_HW, 0.25, 0.7), (INPUT_HW, 0.01, 0.2), ((640, 640), 0, 0.7)],
)
def test_boxes_equal_the_c_core(any_gpu, description, dtype, input_hw, conf, iou):
    network = random_network(description, dtype, input_hw)
    options, frame = Options(conf, iou, input_hw), picture()
    wanted = HostPipeline(network, description, options)(frame)
    with open_pipeline(network, description, options) as pipeline:
        assert_same_boxes(pipeline(frame), wanted, score=1e-6)


def test_equal_scores_are_settled_as_in_the_c_core(any_gpu):
    network, options = random_network(), Options(0.25, 0.3, INPUT_HW)
    for scores in network.outputs[:3]:
        scores[:] = 1
    wanted = HostPipeline(network, MAPS, options)(picture())
    with open_pipeline(network, options=options) as pipeline:
        np.testing.assert_allclose(pipeline(picture()).xyxy, wanted.xyxy, atol=0.01)


def test_a_frame_without_fire_gives_no_boxes(any_gpu):
    with open_pipeline(random_network(bias=-20)) as pipeline:
        assert pipeline(picture()).xyxy.shape == (0, 4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("description", [MAPS, ROWS], ids=["maps", "ultralytics"])
@pytest.mark.parametrize("damage", ["one score", "infinite score", "boxes", "zeros"])
def test_a_blind_network_is_a_fault_and_not_an_empty_frame(any_gpu, description, dtype, damage):
    network = random_network(description, dtype)
    with open_pipeline(network, description) as pipeline:
        healthy = pipeline(picture())
        sound = [output.copy() for output in network.outputs]
        if damage == "zeros":
            network.outputs = [np.zeros_like(output) for output in sound]
        elif damage == "boxes":
            for boxes in network.outputs[-3:]:
                boxes[0, 2] = np.nan
        else:
            network.outputs[0].flat[-1] = np.nan if damage == "one score" else -np.inf
        network.send()
        with pytest.raises(DetectorFault, match="zeros" if damage == "zeros" else "NaN"):
            pipeline(picture())
        network.outputs = sound
        network.send()
        assert_same_boxes(pipeline(picture()), healthy, 0, 0)


def test_any_thread_may_detect_and_close(any_gpu):
    with open_pipeline(random_network()) as pipeline, ThreadPoolExecutor(1) as thread:
        assert_same_boxes(thread.submit(pipeline, picture()).result(), pipeline(picture()), 0, 0)
        thread.submit(pipeline.close).result()


@pytest.fixture
def torch_network(any_gpu, one_torch_thread):
    import torch

    from tests.gpu.torch_network import TorchNetwork

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield functools.partial(TorchNetwork, standin=any_gpu)


@pytest.mark.parametrize("half", [False, True])
def test_graph_replay_equals_plain_launches(torch_network, half):
    frames = [shot.pixels for shot in scenes.stills(2, (180, 320), fire_share=1)] + [picture()]
    network, options = functools.partial(torch_network, half=half), Options(0, 0.7, INPUT_HW)
    with (
        open_pipeline(network, options=options) as replayed,
        open_pipeline(network, options=options, graphs=False) as plain,
    ):
        for frame in frames:
            assert_same_boxes(replayed(frame), plain(frame), 0, 0)
            assert_same_boxes(replayed.timed(frame)[0], plain(frame), 0, 0)
        assert replayed.uses_graphs and not plain.uses_graphs


def test_a_torch_network_gives_the_boxes_of_the_cpu(torch_network):
    from edgefire.models.inference import TorchNetwork as OnCpu
    from tests.gpu.torch_network import bundled_network

    (shot,), options = scenes.stills(1, (180, 320), fire_share=1), Options(0, 1, INPUT_HW)
    wanted = HostPipeline(OnCpu(bundled_network("cpu", False)), MAPS, options)(shot.pixels)
    with open_pipeline(torch_network, options=options) as pipeline:
        assert_same_boxes(pipeline(shot.pixels), wanted, pixels=0.1, score=1e-3)


def test_a_torch_tensor_is_read_after_the_work_on_its_stream(any_gpu):
    if any_gpu:
        pytest.skip("needs a real GPU; test_gpu_frames.py has the stand-in's form of this")
    import torch

    frame = picture()
    with open_pipeline(random_network()) as pipeline:
        pipeline(frame)
        wanted = pipeline.read(pipeline.tensors[0])
        source = torch.from_numpy(frame).cuda()
        planar = torch.zeros((3, *frame.shape[:2]), dtype=torch.uint8, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            planar.copy_(source.permute(2, 0, 1))
        pipeline(planar.permute(1, 2, 0))
        np.testing.assert_array_equal(pipeline.read(pipeline.tensors[0]), wanted)


def test_memory_stays_flat(any_gpu, request):
    """10,000 frames on a real GPU. The stand-in counts every byte, so fewer do."""
    network = random_network() if any_gpu else request.getfixturevalue("torch_network")
    frames = [picture(seed=seed) for seed in range(2)] + [picture((100, 100))]
    with open_pipeline(network) as pipeline:

        def use_after(count):
            for frame in itertools.islice(itertools.cycle(frames), count):
                pipeline(frame)
            with pipeline.gpu.current():
                return -pipeline.gpu.free_bytes(), psutil.Process().memory_info().rss

        before, after = use_after(30), use_after(200 if any_gpu else 10_000)
    assert after[0] - before[0] <= (0 if any_gpu else 2 << 20)
    assert after[1] - before[1] < 8 << 20
