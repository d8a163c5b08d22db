"""The C sources under other compilers, on aarch64, and under the sanitizers."""

import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from edgefire import _core
from tests.tools import missing, need

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
RUNTIME = ROOT / "runtime"
SOURCES = sorted(RUNTIME.glob("*.c"))
DRIVER = [HERE / "compare_kernels.c", *(path for path in SOURCES if "binding" not in path.name)]
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
FLAGS = ["-std=c11", "-ffp-contract=off", f"-I{RUNTIME}", *WARNINGS]
MODULE = ["-shared", "-fPIC", "-isystem", sysconfig.get_path("include"), *SOURCES]
SANITIZERS = [
    "-O1",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
]

# Runs pytest with the module at argv[1] in the place of the installed one.
WITH_OTHER_CORE = """
import importlib.util, sys, pytest
spec = importlib.util.spec_from_file_location("edgefire._core", sys.argv[1])
core = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
from edgefire import _core
assert _core is core
sys.exit(pytest.main(["-q", "-s", "--assert=plain", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


def run(*command, **environment):
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture
def asan_library():
    path = run(need("gcc"), "-print-file-name=libasan.so")
    return path if Path(path).is_file() else missing("gcc's libasan")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_sources_compile_without_warnings(compiler, tmp_path):
    run(need(compiler), *FLAGS, "-O2", *MODULE, "-o", tmp_path / "core.so")


def test_shared_arithmetic_is_cpp_that_needs_no_headers():
    options = ["-x", "c++", "-nostdinc", "-fsyntax-only", "-Wno-unused-function"]
    run(need("clang"), *WARNINGS, *options, RUNTIME / "arithmetic.h")


@pytest.mark.parametrize(
    "compiler", [["aarch64-linux-gnu-gcc"], ["clang", "--target=aarch64-linux-gnu"]], ids=" ".join
)
def test_neon_equals_scalar(compiler, tmp_path):
    need("aarch64-linux-gnu-gcc")  # clang links with its libraries
    emulator = [] if platform.machine() == "aarch64" else [need("qemu-aarch64")]
    program = tmp_path / "compare"
    run(need(compiler[0]), *compiler[1:], *FLAGS, "-O3", "-static", *DRIVER, "-lm", "-o", program)
    assert run(*emulator, program) == "neon equals scalar"


@pytest.mark.usefixtures("asan_library")
def test_core_is_clean_under_sanitizers(tmp_path):
    program = tmp_path / "compare"
    run(need("gcc"), *FLAGS, *SANITIZERS, *DRIVER, "-lm", "-o", program)
    assert run(program) == f"{_core.instruction_sets()[0]} equals scalar"


def test_binding_is_clean_under_sanitizers(asan_library, tmp_path):
    module = tmp_path / "core.so"
    run(need("gcc"), *FLAGS, *SANITIZERS, *MODULE, "-lm", "-o", module)
    tests = [HERE, f"--ignore={__file__}", "-k", "not large_frames"]
    # CPython leaves memory behind at exit; the driver above is what looks for leaks.
    settings = {"LD_PRELOAD": asan_library, "ASAN_OPTIONS": "detect_leaks=0"}
    run(sys.executable, "-c", WITH_OTHER_CORE, module, *tests, **settings)
