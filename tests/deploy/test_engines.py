"""Building, finding and running engines, against the stand-in driver and TensorRT."""

import dataclasses
import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from edgefire import Detector, DetectorFault, EdgefireError, InputError, board, scenes
from edgefire.backends.tensorrt.manifest import read_manifest
from edgefire.cli import app
from edgefire.cli.build import build_after_export
from edgefire.deploy.build import build_engine
from edgefire.deploy.cache import cached_engines
from edgefire.export.portable import export
from edgefire.graph.precision import to_fp16
from edgefire.sight import Sight
from tests.gpu import models, standin
from tests.gpu.models import INPUT_HW, assert_same_boxes, picture
from tests.gpu.standin import cuda, networks, tensorrt
from tests.gpu.tools import ROOT

pytestmark = pytest.mark.usefixtures("driver")


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("edgefire"), "propagate", True)
    caplog.set_level(logging.INFO, "edgefire")
    return caplog


@pytest.fixture
def jetson(monkeypatch):
    monkeypatch.setattr(board, "read_board", lambda: board.Board("Orin", "36.4.4", "6.2", "15W"))


@pytest.fixture
def engine(model, tmp_path):
    return build_engine(model, tmp_path / "colours.engine").path


def detect(model, frame=None, **options):
    with Detector(model, **options) as detector:
        return detector(picture() if frame is None else frame)


@pytest.mark.parametrize("fp16", [False, True])
def test_the_bundled_model_gives_the_boxes_of_the_cpu(fp16, driver):
    (shot,) = scenes.stills(1, (360, 640), fire_share=1)
    settings = {"imgsz": (192, 320), "iou": 1}
    scores = detect(None, shot.pixels, conf=0, device="cpu", **settings).scores[:40]
    # A threshold in the widest gap between scores is one that rounding cannot cross.
    widest = 4 + np.argmax(scores[4:-1] / scores[5:])
    settings["conf"] = float(np.sqrt(scores[widest] * scores[widest + 1]))
    build_engine(imgsz=(192, 320), fp16=fp16)
    found = detect(None, shot.pixels, device="cuda", **settings)
    wanted = detect(None, shot.pixels, device="cpu", **settings)
    assert_same_boxes(found, wanted, *((1.0, 5e-3) if fp16 else (0.01, 1e-4)))


@pytest.mark.parametrize("integrated", [False, True])
def test_a_frame_is_one_graph_launch_and_at_most_one_upload(engine, model, driver, integrated):
    driver.integrated, frame = integrated, picture((1080, 1920))
    with Detector(engine) as detector:
        detector(picture((1080, 1920), seed=1))
        driver.calls.clear()
        driver.uploaded_bytes = driver.downloaded_bytes = 0
        assert_same_boxes(detector(frame), detect(model, frame, device="cpu"))
        assert driver.calls.count("cuGraphLaunch") == 1
        assert not {"cuLaunchKernel", "cuMemAlloc", "cuMemHostAlloc"} & set(driver.calls)
        assert 0 < driver.uploaded_bytes - (0 if integrated else frame.nbytes) < 512
        assert driver.downloaded_bytes == 0


@pytest.mark.parametrize("integrated", [False, True])
def test_stages_are_timed_by_events(engine, driver, integrated):
    driver.integrated = integrated
    with Detector(engine) as detector:
        for _ in range(2):
            found, stages_ms = detector.timed(picture())
        assert_same_boxes(found, detector(picture()), 0, 0)
    wanted = {"upload": 0, "preprocess": 1, "network": networks.NETWORK_MS, "postprocess": 2}
    assert list(stages_ms.items()) == list(wanted.items())


def test_raw_outputs_are_the_same_on_both_devices(engine, model):
    images = np.random.default_rng(0).random((1, 3, *INPUT_HW), np.float32)
    with Detector(engine) as on_gpu, Detector(model, device="cpu") as on_cpu:
        for pair in zip(on_gpu.raw_outputs(images), on_cpu.raw_outputs(images), strict=True):
            np.testing.assert_allclose(*pair, atol=1e-5)
        with pytest.raises(InputError, match="takes"):
            on_gpu.raw_outputs(images[..., :64])


def test_launches_are_plain_if_capture_fails(engine, model, monkeypatch, said, driver):
    monkeypatch.setattr(tensorrt, "_can_capture", False)
    assert_same_boxes(detect(engine), detect(model, device="cpu"))
    assert said.text.count("launches are plain") == 1


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("input_shape", [(1, 3, *INPUT_HW), ("batch", 3, "height", "width")])
def test_an_ultralytics_engine_gives_the_boxes_of_its_onnx(tmp_path, half, input_shape):
    proto = models.ultralytics_model(input_shape)
    onnx.save(proto, tmp_path / "yolo.onnx")
    plan = tensorrt._plan((to_fp16(proto) if half else proto).SerializeToString())
    engine = models.write_ultralytics_engine(tmp_path / "yolo.engine", plan)
    wanted = detect(tmp_path / "yolo.onnx", device="cpu", imgsz=INPUT_HW, iou=1)
    assert_same_boxes(detect(engine, iou=1), wanted, *((0.5, 5e-3) if half else ()))


def test_a_stock_ultralytics_model_gives_the_boxes_of_the_cpu(real_data):
    source, (shot,) = real_data / "peer/yolov8n.onnx", scenes.stills(1, fire_share=1)
    header = {"imgsz": [640, 640]}
    engine = Path(os.environ["XDG_CACHE_HOME"]) / "yolov8n.engine"
    models.write_ultralytics_engine(engine, tensorrt._plan(source.read_bytes()), **header)
    wanted = detect(source, shot.pixels, device="cpu", conf=0.005)
    assert_same_boxes(detect(engine, shot.pixels, conf=0.005), wanted)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"task": "obb"}, "task 'obb'"),
        ({"names": {"0": "fire"}}, r"needs \[1, 5, 252\]"),
        ({"imgsz": [64, 64]}, r"needs \[1, 3, 64, 64\]"),
        ({"imgsz": []}, "damaged"),
    ],
)
def test_an_ultralytics_engine_of_another_kind_is_refused(tmp_path, header, message):
    plan = tensorrt._plan(models.ultralytics_model().SerializeToString())
    with pytest.raises(InputError, match=message):
        Detector(models.write_ultralytics_engine(tmp_path / "yolo.engine", plan, **header))


def test_a_plan_that_tensorrt_refuses_gets_its_reason_and_the_command(tmp_path):
    with pytest.raises(InputError, match=r"10\.3\.0 on Stand-in.*another version.*edgefire build"):
        Detector(models.write_ultralytics_engine(tmp_path / "yolo.engine", b"ftrt 8.6"))


@pytest.mark.parametrize("fp16", [False, True])
def test_the_cuda_provider_gives_the_boxes_of_the_cpu(model, monkeypatch, driver, fp16):
    source = export(model, fp16=True).path if fp16 else model
    standin.install_tensorrt(monkeypatch, None)
    networks.add_cuda_provider(monkeypatch)
    with Detector(source, iou=1) as detector:
        assert "CUDA provider" in detector.backend and detector.device == "cuda"
        for frame in (picture(), picture((300, 200)), picture()):
            wanted = detect(model, frame, device="cpu", iou=1)
            assert_same_boxes(detector(frame), wanted, *((0.5, 5e-3) if fp16 else ()))
    assert "cuStreamBeginCapture" not in driver.calls


def test_a_cuda_provider_that_fell_back_to_the_cpu_is_not_called_cuda(model, monkeypatch):
    networks.add_cuda_provider(monkeypatch)
    monkeypatch.setattr(networks.CudaSession, "starts", False)
    with pytest.raises(InputError, match="did not start"):
        Detector(model, device="cuda")


def test_auto_says_what_it_chose_and_cuda_never_falls_back(model, said):
    with Detector(model) as detector:
        assert detector.device == "cpu"
    assert "Running on the CPU" in said.text and f"edgefire build {model} --fp16" in said.text
    with pytest.raises(InputError, match="edgefire build"):
        Detector(model, device="cuda")
    assert not tensorrt._builds
    built = build_engine(model)
    with Detector(model) as detector:
        assert (detector.device, detector.engine) == ("cuda", built.path)
    assert "TensorRT 10.3.0 on Stand-in (sm_87), FP32" in said.text


def test_a_driver_without_a_device_is_named(model, driver):
    driver.failing["cuInit"] = cuda.NO_DEVICE
    with pytest.raises(InputError, match="CUDA_ERROR_NO_DEVICE"):
        Detector(model, device="cuda")


def test_a_live_run_on_a_jetson_stops_without_an_engine(model, jetson, monkeypatch):
    networks.add_cuda_provider(monkeypatch)
    with pytest.raises(EdgefireError, match=r"--device cpu.*edgefire build"):
        Detector(model, live=True)
    assert len(detect(model, live=True, device="cpu"))


def test_an_export_stands_for_its_source_in_flight_but_not_when_measured(model):
    build_engine(model)
    built = build_engine(export(model, fp16=True).path)
    with Detector(model, live=True) as flying, Detector(model) as measured:
        assert (flying.engine, flying.description.precision) == (built.path, "fp16")
        assert measured.description.precision == "fp32"


def test_an_engine_of_other_weights_or_another_size_is_not_used(engine, model):
    for size in (256, (128, 128)):
        with pytest.raises(InputError, match=r"no TensorRT engine.*--imgsz"):
            Detector(model, device="cuda", imgsz=size)
        with pytest.raises(InputError, match="takes only 96x128"):
            Detector(engine, imgsz=size)
    proto = onnx.load(model)
    proto.graph.initializer[1].raw_data = np.float32([-2, -2]).tobytes()
    onnx.save(proto, model)
    with pytest.raises(InputError, match="no TensorRT engine"):
        Detector(model, device="cuda", live=True)


def test_frames_that_the_engine_shrinks_are_pointed_out_once(engine, model, said):
    with Detector(model) as detector:
        detector(picture())
        assert "shrinks" not in said.text
        detector(picture((400, 200)))
        detector(picture((500, 200)))
    assert said.text.count("shrinks") == 1 and "--imgsz 128x64" in said.text


@pytest.mark.parametrize("named", [False, True])
def test_an_engine_from_elsewhere_gets_both_machines_and_the_command(
    engine, model, driver, monkeypatch, named
):
    standin.install_tensorrt(monkeypatch, "11.4.1")
    driver.name, driver.sm = "Thor", 110
    both = r"10\.3\.0 for Stand-in \(sm_87\).*11\.4\.1 and Thor \(sm_110\)"
    with pytest.raises(InputError, match=f"{both}.*edgefire build {model} --imgsz 96x128"):
        Detector(engine if named else model, device="cuda")


def test_an_old_tensorrt_is_refused(model, monkeypatch):
    standin.install_tensorrt(monkeypatch, "8.6.2")
    with pytest.raises(InputError, match=r"8\.6\.2.*JetPack 6\.1"):
        build_engine(model)


def test_an_engine_file_is_a_plain_plan_that_needs_its_manifest(engine):
    assert engine.read_bytes().startswith(b"ftrt")
    with pytest.raises(InputError, match="name its ONNX file"):
        Detector(engine, device="cpu")
    engine.write_bytes(engine.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"damaged.*edgefire build"):
        Detector(engine)
    engine.with_suffix(".engine.json").unlink()
    with pytest.raises(InputError, match=r"no colours\.engine\.json"):
        Detector(engine)


def test_a_stored_manifest_opens_and_a_later_format_is_refused(tmp_path):
    sample = Path(__file__).with_name("format-1.engine")
    manifest = read_manifest(sample)
    assert (manifest.input_hw, manifest.description.precision) == ((384, 640), "fp16")
    later = dataclasses.asdict(manifest) | {"format": 2}
    (tmp_path / "later.engine.json").write_text(json.dumps(later))
    with pytest.raises(InputError, match="Upgrade edgefire"):
        read_manifest(tmp_path / "later.engine")


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda x: x * np.nan, lambda x: x * 0.9])
def test_an_engine_that_disagrees_with_its_onnx_is_not_kept(model, tmp_path, monkeypatch, spoil):
    monkeypatch.setattr(tensorrt, "_spoil", spoil)
    with pytest.raises(EdgefireError, match="was not kept"):
        build_engine(model, tmp_path / "bad.engine", fp16=True)
    assert not list(cached_engines()) and not list(tmp_path.glob("*.engine*"))


def test_an_unverified_engine_is_checked_on_its_first_load(model, monkeypatch):
    path = build_engine(model, verify=False).path
    with monkeypatch.context() as broken:
        broken.setattr(tensorrt, "_spoil", lambda x: x * 0.9)
        with pytest.raises(DetectorFault, match="does not agree"):
            Detector(model)
    moved = model.rename(model.with_name("moved.onnx"))
    with pytest.raises(EdgefireError, match="cannot be verified"):
        Detector(path)
    assert read_manifest(path).largest_gap is None
    moved.rename(model)
    Detector(path).close()
    model.unlink()
    assert len(detect(path)) and read_manifest(path).largest_gap < 1e-3


def test_the_output_folder_is_checked_before_the_build(model):
    for target in (model / "x.engine", model):
        with pytest.raises(InputError, match="Cannot write"):
            build_engine(model, target)
    assert not tensorrt._builds


def test_timings_are_kept_between_builds_and_replaced_if_refused(model):
    for _ in range(2):
        build_engine(model, verify=False)
    (timings,) = Path(os.environ["XDG_CACHE_HOME"]).glob("edgefire/timings/*")
    assert timings.read_bytes() == b"++"
    timings.write_bytes(b"another GPU's")
    build_engine(model, verify=False)
    assert timings.read_bytes() == b"+"


def test_a_model_that_tensorrt_cannot_parse_gets_the_reason(model):
    proto = onnx.load(model)
    last = proto.graph.node[-1]
    proto.graph.node.append(onnx.helper.make_node("Det", ["square"], [last.output[0]]))
    last.output[0] = "square"
    onnx.save(proto, model)
    with pytest.raises(InputError, match="No importer"):
        build_engine(model)


@pytest.mark.parametrize("recipe", sorted((ROOT / "export").glob("*.yaml")), ids=lambda p: p.stem)
def test_each_recipe_exports_and_builds(recipe, model, tmp_path):
    target = tmp_path / "out.onnx"
    result = CliRunner().invoke(
        app, ["export", str(model), "--config", str(recipe), "-o", str(target)]
    )
    assert result.exit_code == 0, result.output
    if recipe.stem != "cpu":
        build_after_export([target], recipe)
        result = CliRunner().invoke(app, ["build", str(model), "--config", str(recipe)])
        assert result.exit_code == 0, result.output
        assert {manifest.description.precision for _, manifest in cached_engines()} == {"fp16"}
        (workspace,) = {config._workspace >> 20 for config in tensorrt._builds}
        assert f"workspace: {workspace}" in recipe.read_text()


def test_without_tensorrt_an_export_ends_with_the_build_command(monkeypatch, capsys):
    standin.install_tensorrt(monkeypatch, None)
    build_after_export([Path("my fire.onnx")], None)
    assert "edgefire build 'my fire.onnx'" in capsys.readouterr().err


def test_ctrl_c_stops_a_build_and_keeps_no_engine(model, monkeypatch):
    create = tensorrt.Builder.create_builder_config
    monkeypatch.setattr(
        tensorrt.Builder,
        "create_builder_config",
        lambda builder: signal.raise_signal(signal.SIGINT) or create(builder),
    )
    assert CliRunner().invoke(app, ["build", str(model)]).exit_code == 130
    assert not list(cached_engines())


def test_each_failing_driver_call_is_an_error_and_leaks_nothing(engine, driver):
    def session():
        with Detector(engine) as detector:
            detector.timed(picture())
            detector(picture())

    driver.calls.clear()
    session()
    survivable = ("Free", "Destroy", "Unload", "Release", "Pop", "Capture", "Instantiate")
    names = {name for name in driver.calls if not any(part in name for part in survivable)}
    assert len(names) > 15
    for name in sorted(names - {"cuEventRecord", "cuEventSynchronize"}):
        driver.failing = {name: cuda.ILLEGAL_ADDRESS}
        with pytest.raises(EdgefireError, match="ILLEGAL_ADDRESS"):
            session()
        driver.check_clean()
    driver.failing = {}
    with Detector(engine) as detector:
        driver.failing = {"cuEventSynchronize": cuda.ILLEGAL_ADDRESS}
        with pytest.raises(DetectorFault, match="ILLEGAL_ADDRESS"):
            detector(picture())
        driver.failing = {}


def test_a_detector_that_is_dropped_frees_the_gpu(engine, driver):
    Detector(engine)
    driver.check_clean()


def test_export_fp16_and_then_a_bare_live_run_use_the_engine(tmp_path):
    def edgefire(*arguments):
        command = [sys.executable, "-m", "tests.gpu.standin", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr
        return result

    edgefire("export", "--fp16")
    engines = dict(cached_engines())
    assert sorted(manifest.input_hw for manifest in engines.values()) == [(160, 160), (384, 640)]
    assert all(manifest.largest_gap is not None for manifest in engines.values())
    flight = edgefire("run", "--camera", "--max-frames", "2", "--jsonl", "-")
    assert all(f"FP16, from {engine}" in flight.stderr for engine in engines)
    assert sum("detections" in json.loads(line) for line in flight.stdout.splitlines()) == 2


def test_build_makes_both_engines_and_sight_uses_them(driver):
    (shot,) = scenes.stills(1, (360, 640), fire_share=1)
    result = CliRunner().invoke(app, ["build", "--fp16", "--imgsz", "192x320"])
    assert result.exit_code == 0, result.output
    assert {manifest.input_hw for _, manifest in cached_engines()} == {(192, 320), (160, 160)}
    with Sight(imgsz=(192, 320), tile=False) as sight:
        driver.calls.clear()
        found = sight.look(shot.pixels).found
        assert driver.calls.count("cuGraphLaunch") > 1
    wanted = Sight(imgsz=(192, 320), tile=False, device="cpu").look(shot.pixels).found
    assert found.scores[0] == pytest.approx(wanted.scores[0], abs=0.01)


def test_a_jetson_with_no_engine_for_the_second_look_runs_that_on_its_cpu(jetson, said):
    build_engine(imgsz=(192, 320), fp16=True)
    with Sight(imgsz=(192, 320), live=True) as sight:
        seen = sight.look(next(scenes.stills(1, (360, 640), fire_share=1)).pixels, 0.0)
    assert seen.trouble is None and len(seen.found) and "second look runs on the CPU" in said.text
