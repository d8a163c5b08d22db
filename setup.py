"""Builds the C core and packs the CUDA source. All else about the package is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

# There is no -march: each kernel names its own target, and the CPU is asked at run time.
# Without contraction, NMS keeps the same boxes on every compiler and CPU.
FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", "-fvisibility=hidden"]

core = Extension(
    "edgefire._core",
    sources=sorted(str(path) for path in Path("runtime").glob("*.c")),
    depends=sorted(str(path) for path in Path("runtime").glob("*.h")),
    extra_compile_args=FLAGS,
    libraries=["m"],
)


class BuildWithKernels(build_py):
    """NVRTC compiles the kernels on the target, so the wheel carries their source."""

    def run(self) -> None:
        super().run()
        folder = Path(self.build_lib, "edgefire", "backends", "cuda", "source")
        self.mkpath(str(folder))
        for name in ("kernels.cu", "arithmetic.h"):
            self.copy_file(str(Path("runtime", name)), str(folder / name))


setup(ext_modules=[core], cmdclass={"build_py": BuildWithKernels})
