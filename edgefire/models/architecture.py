"""Which parts a network is made of, and their names on the command line. Needs no torch."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from edgefire.errors import InputError

Activation = Literal["silu", "relu"]

DEFAULT_ARCH = "frw"
MAX_DEPTH, MAX_WIDTH = 64, 4096


@dataclass(frozen=True)
class Architecture:
    stage: Literal["c2f", "fasternext", "ghost"] = "c2f"
    neck: Literal["pan", "repfpn"] = "pan"
    activation: Activation = "silu"
    widths: tuple[int, ...] = (16, 32, 64, 128, 256)
    depths: tuple[int, ...] = (1, 2, 2, 1)
    neck_depth: int = 1
    self_attention: bool = False  # ESDC2f, as the backbone's last stage
    strip_attention: bool = False  # HFIC2f, as the neck's stages
    # Points on which the papers are silent, and on which imported networks differ.
    rep_activation: Activation | None = None  # of the RepVGG units; by default `activation`
    linear_expand: bool = False  # a partial block ends without an activation
    class_width: int | None = None  # by default it follows from the number of classes

    def __post_init__(self) -> None:
        if not all(0 <= depth <= MAX_DEPTH for depth in (*self.depths, self.neck_depth)):
            raise InputError(f"a stage must have 0 to {MAX_DEPTH} blocks")
        if not all(1 <= width <= MAX_WIDTH for width in (*self.widths, self.class_width or 1)):
            raise InputError(f"a layer must have 1 to {MAX_WIDTH} channels")

    def is_variant_of(self, other: Architecture) -> bool:
        """Whether the two differ at most in their activation and in the open points."""
        usual: dict[str, Any] = {
            "activation": "silu",
            "rep_activation": None,
            "linear_expand": False,
            "class_width": None,
        }
        return replace(self, **usual) == replace(other, **usual)


ARCHITECTURES = {
    "frw": Architecture("fasternext", "repfpn"),
    "luffd": Architecture("ghost", self_attention=True, strip_attention=True),
    "yolov8n": Architecture(),
    "yolov8s": Architecture(widths=(32, 64, 128, 256, 512)),
    "yolov8m": Architecture(widths=(48, 96, 192, 384, 576), depths=(2, 4, 4, 2), neck_depth=2),
    "yolov8l": Architecture(widths=(64, 128, 256, 512, 512), depths=(3, 6, 6, 3), neck_depth=3),
    "yolov8x": Architecture(widths=(80, 160, 320, 640, 640), depths=(3, 6, 6, 3), neck_depth=3),
}

PARTS: dict[str, dict[str, Any]] = {
    "fasternext": {"stage": "fasternext"},
    "repfpn": {"neck": "repfpn"},
    "ghost": {"stage": "ghost"},
    "esdc2f": {"self_attention": True},
    "hfic2f": {"strip_attention": True},
    "relu": {"activation": "relu", "rep_activation": None},
}


def parse_architecture(name: str) -> Architecture:
    """A network's name and any parts to swap in, as in `yolov8n+ghost+esdc2f`."""
    base, *parts = name.strip().lower().split("+")
    if base not in ARCHITECTURES or not set(parts) <= PARTS.keys():
        raise InputError(
            f"There is no architecture '{name}'. Choose one of {', '.join(ARCHITECTURES)}, "
            f"and add any of +{', +'.join(PARTS)}."
        )
    architecture = ARCHITECTURES[base]
    for part in parts:
        architecture = replace(architecture, **PARTS[part])
    if {"fasternext", "ghost"} <= set(parts):
        raise InputError(f"In '{name}', fasternext and ghost both replace the backbone's stages.")
    if architecture.stage == "fasternext" and architecture.self_attention:
        raise InputError(f"In '{name}', esdc2f needs a C2f stage, which fasternext has replaced.")
    if architecture.neck == "repfpn" and architecture.strip_attention:
        raise InputError(f"In '{name}', hfic2f needs C2f stages, which repfpn has replaced.")
    return architecture
