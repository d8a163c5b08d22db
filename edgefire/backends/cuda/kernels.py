"""Compiling runtime/kernels.cu with NVRTC, once for each GPU type.

`pipeline` loads the result, and launches these kernels before and after the network.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgefire.backends.cuda import NoGpu
from edgefire.backends.cuda.driver import INSTALL, import_bindings
from edgefire.cache import cache_folder, cache_key
from edgefire.errors import InputError
from edgefire.files import atomic_path

NAMES = ("ef_letterbox", "ef_select", "ef_suppress")

# setup.py copies the sources into the wheel. A checkout has them where they are edited.
_PACKAGED = Path(__file__).with_name("source")
SOURCES = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "runtime"

# Without contraction, NMS keeps the same boxes as the C core.
_OPTIONS = (b"--std=c++17", b"--fmad=false")
_DIGEST_BYTES = 32


def kernel_image(sm: int) -> bytes:
    """What the driver loads. The cache is a convenience: damaged or read-only, it is bypassed."""
    sources = [(SOURCES / name).read_bytes() for name in ("kernels.cu", "arithmetic.h")]
    path = cache_folder("kernels") / f"sm{sm}-{cache_key(sources, _OPTIONS, nvrtc_version())}.bin"
    with suppress(OSError):
        stored = path.read_bytes()
        image = stored[_DIGEST_BYTES:]
        if hashlib.sha256(image).digest() == stored[:_DIGEST_BYTES]:
            return image
    image = _compile(sm, *sources)
    with suppress(OSError, InputError), atomic_path(path) as scratch:
        scratch.write_bytes(hashlib.sha256(image).digest() + image)
    return image


def nvrtc_version() -> tuple[int, int]:
    try:
        major, minor = _call("nvrtcVersion")
    except RuntimeError as error:
        raise NoGpu(f"NVRTC, which compiles the kernels, was not found. {INSTALL}") from error
    return major, minor


def _call(name: str, *arguments: object) -> list[Any]:
    status, *values = getattr(import_bindings("nvrtc"), name)(*arguments)
    if status.name != "NVRTC_SUCCESS":
        raise NoGpu(f"{name} failed with {status.name}.")
    return values


def _compile(sm: int, source: bytes, header: bytes) -> bytes:
    (known,) = _call("nvrtcGetSupportedArchs")
    if sm < min(known):
        raise NoGpu(f"This GPU is sm_{sm}, but the installed NVRTC starts at sm_{min(known)}.")
    # For a GPU newer than NVRTC, the driver finishes the work from PTX.
    older = max(arch for arch in known if arch <= sm)
    form, target = ("CUBIN", f"sm_{sm}") if sm in known else ("PTX", f"compute_{older}")
    options = [*_OPTIONS, f"--gpu-architecture={target}".encode()]
    (program,) = _call("nvrtcCreateProgram", source, b"kernels.cu", 1, [header], [b"arithmetic.h"])
    try:
        _call("nvrtcCompileProgram", program, len(options), options)
        return _fetch(program, form)
    except NoGpu as error:
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        raise NoGpu(f"The kernels did not compile for {target}. {error} {log}") from error
    finally:
        _call("nvrtcDestroyProgram", program)


def _fetch(program: object, what: str) -> bytes:
    contents = bytearray(_call(f"nvrtcGet{what}Size", program)[0])
    _call(f"nvrtcGet{what}", program, contents)
    return bytes(contents)
