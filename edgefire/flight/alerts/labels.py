"""Which of a model's classes raise alerts."""

from __future__ import annotations

from collections.abc import Sequence

from edgefire.class_names import kind_of
from edgefire.errors import InputError
from edgefire.flight.events import Label
from edgefire.text import name_key


def alert_labels(class_names: Sequence[str], chosen: Sequence[str] = ()) -> list[Label | None]:
    """By name, so that COCO's "fire hydrant" is no fire. `chosen` holds NAME=fire or NAME=smoke."""
    labels: list[Label | None] = [kind_of(name) for name in class_names]
    keys = list(map(name_key, class_names))
    for choice in chosen:
        name, _, kind = choice.rpartition("=")
        if name_key(name) not in keys or (label := kind_of(kind)) is None:
            raise InputError(
                f"--alert-class is '{choice}', but it must be NAME=fire or NAME=smoke, where NAME "
                f"is one of the model's classes: {', '.join(class_names)}."
            )
        labels[keys.index(name_key(name))] = label
    return labels
