"""The installer, on machines made to resemble JetPack. No test touches the real system."""

import json
import os
import shutil
import subprocess

import pytest
import typer

from edgefire.cli import app
from tests.gpu.models import write_model
from tests.gpu.tools import ROOT, has_real_gpu, need_folder
from tests.tools import missing

JETSON = ROOT / "jetson"


def run(*command, cwd=None, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment |= {key: str(value) for key, value in variables.items()}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def mock_programs(folder, *names, then=""):
    """Programs that only note their arguments in folder/calls. Returns the PATH to them."""
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >>"{folder}/calls"\n{then}')
        (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def board(root, release="R36 (release), REVISION: 4.4"):
    (root / "etc").mkdir(parents=True)
    (root / "etc/nv_tegra_release").write_text(f"# {release}, GCID: 1, BOARD: generic\n")
    return root


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An offline install on Python 3.10, from NumPy 1.21.5, over an earlier configuration."""
    jetpack, root = need_folder("jetpack6"), board(tmp_path_factory.mktemp("board"))
    python = jetpack / "system/bin/python"
    assert run(python, "-c", "import numpy; print(numpy.__version__)").stdout == "1.21.5\n"
    (root / "etc/edgefire").mkdir()
    (root / "etc/edgefire/flight.yaml").write_text("camera: mine\n")
    path = mock_programs(root / "mocks", "useradd", "usermod", "chown", "systemctl")
    options = ("--wheels", jetpack / "wheels", "--python", python)
    result = run(JETSON / "install.sh", *options, DESTDIR=root, PATH=path, PIP_COMPILE="0")
    assert result.returncode == 0, result.stderr
    return root


def test_it_raises_numpy_and_keeps_the_systems_opencv(installed):
    code = """
import sys, cv2, numpy, cuda.bindings as bindings
print(sys.version[:4], numpy.__version__, bindings.__version__, cv2.__file__)"""
    python, numpy, bindings, cv2 = run(
        installed / "opt/edgefire/bin/python", "-c", code
    ).stdout.split()
    assert (python, numpy[:4], bindings[:3]) == ("3.10", "1.26", "12.")
    assert cv2.startswith(str(need_folder("jetpack6")))
    result = run(installed / "opt/edgefire/bin/edgefire", "doctor", "--device", "cpu")
    assert result.returncode == 0 and "cv2 4.8.0" in result.stdout, result


def test_videos_are_written_and_read_with_jetpacks_opencv(installed, tmp_path):
    edgefire = installed / "opt/edgefire/bin/edgefire"
    result = run(edgefire, "demo", "--frames", "2", "--out", "demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (video,) = tmp_path.glob("demo/patrol.*")
    result = run(edgefire, "run", video, "--imgsz", "160", "--jsonl", "-")
    assert result.returncode == 0 and result.stdout.count('"detections"') == 2, result.stderr


def test_the_installed_wheel_builds_an_engine_with_cuda_12s_bindings(installed, tmp_path):
    if has_real_gpu():
        pytest.skip("the stand-in driver cannot share a process with a real one")
    shutil.copytree(ROOT / "tests/gpu", tmp_path / "tests/gpu")
    standin = (installed / "opt/edgefire/bin/python", "-m", "tests.gpu.standin")
    result = run(*standin, "build", write_model(tmp_path / "m.onnx"), "--json", "-", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["manifest"]["largest_gap"] < 1e-3


def test_it_sets_up_the_service_and_keeps_its_configuration(installed):
    unit = (installed / "etc/systemd/system/edgefire.service").read_text()
    assert "/opt/edgefire/bin/edgefire" in unit and "XDG_CACHE_HOME=/var/cache/edgefire" in unit
    assert (installed / "etc/edgefire/flight.yaml").read_text() == "camera: mine\n"
    calls = (installed / "mocks/calls").read_text()
    assert "usermod -aG video edgefire" in calls and f"{installed}/var/cache/edgefire" in calls
    assert os.access(installed / "usr/local/sbin/edgefire-as-service", os.X_OK)


@pytest.mark.parametrize(
    ("release", "options", "message"),
    [
        ("R35 (release), REVISION: 5.0", (), "L4T 35.5"),
        ("R36 (release), REVISION: 3.0", (), "6.1 or later"),
        ("R38 (release), REVISION: 2.1", ("--wheels", "absent"), "--download"),
        ("R38 (release), REVISION: 2.1", ("--jetpack", "5"), "6 or 7"),
        ("R38 (release), REVISION: 2.1", ("--prefix",), "needs a value"),
    ],
)
def test_what_cannot_work_is_refused_before_any_change(tmp_path, release, options, message):
    result = run(JETSON / "install.sh", *options, DESTDIR=board(tmp_path, release))
    assert result.returncode == 2 and message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["etc"]


@pytest.mark.parametrize("failing", ["nothing", "verify"])
def test_acceptance_runs_every_step_and_leaves_one_report(tmp_path, failing):
    then = f'echo "{{$1}}" >result.json; [ "$1" != {failing} ]'
    path, folder = mock_programs(tmp_path / "mocks", "edgefire", then=then), tmp_path / "out"
    folder.mkdir()
    result = run(JETSON / "accept.sh", "rtsp://pilot:secret@127.0.0.1/a", cwd=folder, PATH=path)
    (report,) = (path.read_text() for path in folder.iterdir())
    assert result.returncode == (failing != "nothing") and "secret" not in report
    assert ("FAIL  Verify FP16" in report) == (failing == "verify")
    assert "{profile}" in report and "pass  Profile the camera" in report
    commands = typer.main.get_command(app).commands
    for line in (tmp_path / "mocks/calls").read_text().splitlines():
        _, name, *arguments = line.split()
        commands[name].make_context(name, arguments)  # which raises on an unknown option


def test_the_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        missing("shellcheck")
    scripts = [
        *JETSON.glob("*.sh"),
        JETSON / "edgefire-as-service",
        ROOT / "tests/jetson/aarch64.sh",
    ]
    result = run("shellcheck", *scripts)
    assert result.returncode == 0, result.stdout
