"""A network's parameters and arithmetic, as deployed. ONNX files need no torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx

from edgefire.backends.ort import Session
from edgefire.errors import InputError
from edgefire.graph.editor import Editor, float_value
from edgefire.graph.precision import to_fp32
from edgefire.graph.qdq import strip_qdq
from edgefire.models.architecture import ARCHITECTURES, parse_architecture
from edgefire.runtime.description import Description, Precision
from edgefire.runtime.model import BUNDLED_MODEL, load_model
from edgefire.runtime.options import InputSize, check_input_size

if TYPE_CHECKING:
    from edgefire.models.network import Network

_PAPERS_DESCRIPTION = Description(class_names=("fire", "smoke"), long_side=640)


@dataclass(frozen=True)
class Info:
    """GFLOPs are twice the convolutions' multiply-adds, as both papers count them."""

    name: str
    parameters: int
    gflops: float
    input_hw: tuple[int, int]
    class_names: tuple[str, ...]
    precision: Precision
    file_mb: float | None


def describe(subject: str | None = None, size: InputSize | None = None) -> Info:
    """An architecture's name, a checkpoint or an ONNX file; by default the bundled model."""
    if size is not None:
        check_input_size(size)
    path = BUNDLED_MODEL if subject is None else Path(subject)
    if path.suffix.lower() == ".onnx":
        model = load_model(path)
        description, input_hw = model.description, _square(model.input_size(size))
        parameters, multiply_adds = measure_graph(model.proto, input_hw)
    else:
        network, description = _open_network(path)
        input_hw = _square(size or description.long_side)
        from edgefire.models.size import measure

        parameters, multiply_adds = measure(network, input_hw)
    return Info(
        subject or "The bundled model",
        parameters,
        2 * multiply_adds / 1e9,
        input_hw,
        description.class_names,
        description.precision,
        path.stat().st_size / 1e6 if path.suffix else None,
    )


def _square(size: InputSize) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


def _open_network(path: Path) -> tuple[Network, Description]:
    if path.suffix and not path.is_file():
        raise InputError(
            f"There is no model file {path}. Architectures: {', '.join(ARCHITECTURES)}."
        )
    architecture = None if path.suffix else parse_architecture(str(path))

    from edgefire.models.checkpoint import load_checkpoint
    from edgefire.models.network import Network

    if architecture:
        return Network(architecture, len(_PAPERS_DESCRIPTION.class_names)), _PAPERS_DESCRIPTION
    checkpoint = load_checkpoint(path)
    return checkpoint.network, checkpoint.description


def measure_graph(model: onnx.ModelProto, input_hw: tuple[int, int]) -> tuple[int, int]:
    """Parameters and multiply-adds. It runs once: shape inference gives up on computed sizes."""
    editor = Editor(strip_qdq(to_fp32(model))[0])
    parameters, kernels = 0, []
    for node in editor.nodes("Conv", "ConvTranspose"):
        if weights := [
            array for array in map(editor.constant, node.input[1:]) if array is not None
        ]:
            parameters += sum(array.size for array in weights)
            cells = node.output[0] if node.op_type == "Conv" else node.input[0]
            kernels.append((weights[0].size, cells))
    if not kernels:
        return 0, 0
    names = list(dict.fromkeys(cells for _, cells in kernels))
    graph = editor.finish(outputs=list(map(float_value, names)))
    maps = Session(graph).run({graph.graph.input[0].name: np.zeros((1, 3, *input_hw), np.float32)})
    areas = {name: level[0, 0].size for name, level in zip(names, maps, strict=True)}
    return parameters, sum(size * areas[cells] for size, cells in kernels)
