"""The libraries that run a network, each behind the one protocol `protocol.Backend`.

A back end runs what it is given. `edgefire.deploy` decides which one a model gets on this machine.

To add one, write a module here that has `open_backend(model, options, threads)`, and name it in
`DEVICES`. `Detector(device=...)` and every command's `--device` then offer it. A module is imported
only when its device is asked for, so no start waits for a library that it does not use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # they load NumPy, which `edgefire --help` does not wait for
    from edgefire.backends.protocol import Backend
    from edgefire.runtime.model import Model
    from edgefire.runtime.options import Options

# Each device, and the module of this package that runs an ONNX file on it. TensorRT runs engines,
# not ONNX files: `edgefire.deploy` prefers it on "cuda" once an engine has been built.
DEVICES = {
    "cpu": "cpu",
    "cuda": "cuda.provider",
    "openvino": "openvino",
}


def open_backend(device: str, model: Model, options: Options, threads: int | None) -> Backend:
    """`threads` limits the CPU threads that the network uses; None leaves that to the back end."""
    module = importlib.import_module(f".{DEVICES[device]}", __name__)
    return module.open_backend(model, options, threads)
