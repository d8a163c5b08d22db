"""The TensorRT back end, which runs an engine inside the pipeline of `backends.cuda`.

`library` finds TensorRT, `manifest` reads and writes engine files, and `engine` runs one. Building
an engine and deciding whether to trust it belong to `edgefire.deploy`. Importing this module loads
none of NVIDIA's libraries.
"""

from pathlib import Path

_ENGINE_SUFFIXES = (".engine", ".plan", ".trt")


def is_engine(path: Path) -> bool:
    return path.suffix.lower() in _ENGINE_SUFFIXES
