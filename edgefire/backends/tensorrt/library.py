"""Finding TensorRT, and hearing what it says.

Building and running both get the library from `find_tensorrt`, and so serve TensorRT and TensorRT
for RTX alike.
"""

from __future__ import annotations

import functools
import importlib
import logging
from collections import deque
from types import ModuleType
from typing import Any

from edgefire.backends.cuda import NoGpu
from edgefire.backends.cuda.driver import INSTALL, Gpu

OLDEST = (10, 3)
ANY_RTX_GPU = "any RTX GPU"

log = logging.getLogger(__name__)


class TensorRt:
    """TensorRT or TensorRT for RTX. All that it says goes to `log`, at the debug level."""

    def __init__(self, module: ModuleType) -> None:
        self.api: Any = module
        self.is_rtx = module.__name__ == "tensorrt_rtx"
        self.name = f"TensorRT {'for RTX ' if self.is_rtx else ''}{module.__version__}"
        self._errors: deque[str] = deque(maxlen=3)
        errors, base = self._errors, self.api.ILogger

        class Logger(base):  # type: ignore[misc,valid-type]
            def log(self, severity: Any, message: str) -> None:
                log.debug("%s", message)
                if severity in (base.Severity.ERROR, base.Severity.INTERNAL_ERROR):
                    errors.append(message)

        self.logger = Logger()

    def take_errors(self) -> str:
        """Its last errors, since a failed call returns only None or False."""
        text = " ".join(self._errors) or "It gave no reason."
        self._errors.clear()
        return text

    def target(self, gpu: Gpu | None) -> str:
        """The GPU that its engines are bound to. RTX's are finished when they are loaded."""
        return ANY_RTX_GPU if self.is_rtx else str(gpu)


# TensorRT goes on using the first logger that it was given, so that one must live.
_wrap = functools.cache(TensorRt)


def find_tensorrt() -> TensorRt:
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            module = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if isinstance(error, ModuleNotFoundError) and error.name == name:
                continue
            raise NoGpu(f"{name} is installed, but cannot be imported: {error}.") from error
        version = tuple(map(int, module.__version__.split(".")[:2]))
        if name == "tensorrt" and version < OLDEST:
            raise NoGpu(
                f"This is TensorRT {module.__version__}, but edgefire needs 10.3 or later. "
                "On a Jetson, upgrade to JetPack 6.1 or later."
            )
        return _wrap(module)
    raise NoGpu(f"TensorRT is not installed. {INSTALL}")
