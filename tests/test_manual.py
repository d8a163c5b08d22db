"""What the manual tells users to type works."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import typer

from edgefire import __version__, scenes
from edgefire.cli import app
from tests.samples import write_dataset

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
COMMANDS = typer.main.get_command(app).commands


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def typed_commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("edgefire ")]


def test_readmes_commands_run(edgefire, tmp_path):
    write_dataset(tmp_path / "my-forest", 4, splits=["val"])
    video = cv2.VideoWriter(
        str(tmp_path / "flight.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 5, (320, 192)
    )
    for shot in scenes.patrol(8, (192, 320)):
        video.write(shot.pixels)
    video.release()
    # tests/flight flies cameras, and tests/calibration and tests/training do the long work.
    slow = {"--camera", "--int8", "train"}
    quick = [words for words in typed_commands(ROOT / "README.md") if not slow & set(words)]
    assert len(quick) >= 5
    for words in quick:
        result = edgefire(*words)
        assert result.returncode == 0, (words, result.stderr)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/sight.md"])
def test_python_examples_run(page, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.jpg"), next(scenes.stills(1, fire_share=1)).pixels)
    program = "\n".join(blocks(ROOT / page, "python"))
    assert b"fire" in subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_names_only_real_options_and_files(page):
    for name, *words in typed_commands(page):
        known = {flag for item in COMMANDS[name].params for flag in item.opts + item.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_gives_an_example(name):
    assert f"Example: edgefire {name}" in COMMANDS[name].help


def test_version_is_the_packages(edgefire):
    result = edgefire("--version")
    assert (result.returncode, result.stdout) == (0, f"edgefire {__version__}\n")


def test_help_loads_no_heavy_library():
    program = "import sys, edgefire.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "cv2", "onnx", "onnxruntime", "torch"} & set(loaded)


def test_all_that_flies_imports_without_torch():
    program = """
import importlib, pkgutil, sys, edgefire
sys.modules["torch"] = None
desk = ("edgefire.models", "edgefire.training", "edgefire.export.from_torch", "edgefire.__main__")
for module in pkgutil.walk_packages(edgefire.__path__, "edgefire."):
    if not module.name.startswith(desk):
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            assert error.name != "torch", module.name
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("words", "first_line"),
    [
        ("demo --frames 9000", "synthetic"),
        ("profile --seconds 100 --json result.json", "Measuring for"),
        ("train --data . --imgsz 64 --batch 2 --threads 1", "Epoch 1/"),
        ("export --int8 --data . -o result.onnx --json result.json", "Calibrating on"),
    ],
)
def test_ctrl_c_ends_long_work_without_a_traceback_or_half_a_file(tmp_path, words, first_line):
    write_dataset(tmp_path, 16 if "int8" in words else 2, fire_share=1)
    command = [sys.executable, "-m", "edgefire", *words.split()]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, **options) as process:
        assert any(first_line in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        rest = process.communicate(timeout=60)[1]
    assert process.returncode in (1, 130) and "Traceback" not in rest, rest
    assert not [*tmp_path.glob("result.*"), *tmp_path.rglob("*.partial*")]
