"""Getting a model to run on this machine, and only in a form that can be trusted.

`build` has TensorRT make an engine, `gate` holds the engine to its ONNX file, and `cache` keeps it.
`choose` is where `Detector` comes in: it picks one of `edgefire.backends` for a file and a device,
and on a GPU leaves the work to `engines`, which lets no unverified engine past the gate.
"""

DEFAULT_WORKSPACE_MIB = 1024
