"""Keeps the documented import path `edgefire.gpu.frames`. The GPU's code is in `backends`."""
