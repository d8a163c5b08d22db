"""What the GPU and Jetson tests need beyond the package. .ci/setup/gpu.sh installs it."""

import functools
import importlib.util
import os
from pathlib import Path

from edgefire.backends.cuda import NoGpu, require_driver
from tests.tools import missing

ROOT = Path(__file__).parents[2]


@functools.cache
def has_real_gpu():
    try:
        require_driver()
    except NoGpu:
        return False
    return True


def need_module(name):
    if not (importlib.util.find_spec(name.partition(".")[0]) and importlib.util.find_spec(name)):
        missing(name)


def need_folder(name):
    folder = Path(os.environ.get("EDGEFIRE_TOOLS", "/nonexistent")) / name
    if not folder.is_dir():
        missing(f"$EDGEFIRE_TOOLS/{name}")
    return folder
