"""Where engines, timings and compiled kernels are kept between runs."""

import hashlib
import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgefire" / kind


def cache_key(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
