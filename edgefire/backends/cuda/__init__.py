"""All that runs on an NVIDIA GPU, except the network itself.

`pipeline` is the back end: it has `upload` bring a frame to the GPU, and launches `kernels` before
and after a `network`. That network is a TensorRT engine (`backends.tensorrt`) or ONNX Runtime's
`provider`. Importing this module loads none of NVIDIA's libraries.
"""

import ctypes

from edgefire.errors import InputError


class NoGpu(InputError):
    """The GPU cannot be used for this. The message gives the cause and the cure."""


def require_driver() -> None:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise NoGpu("No NVIDIA driver was found.") from error
