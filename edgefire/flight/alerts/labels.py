"""Which of a model's classes raise alerts."""

from __future__ import annotations

import re
from collections.abc import Sequence

from edgefire.errors import InputError
from edgefire.flight.events import Label
from edgefire.text import name_key

_PATTERNS: dict[Label, str] = {
    "fire": r"(wild|forest|bush|active|open)?(fire|flame)s?((and)?smoke)?",
    "smoke": r"(?!no).*smoke(s|plume)?",
}


def alert_labels(class_names: Sequence[str], chosen: Sequence[str] = ()) -> list[Label | None]:
    """By name, so that COCO's "fire hydrant" is no fire. `chosen` holds NAME=fire or NAME=smoke."""
    labels = [_label(name) for name in class_names]
    keys = list(map(name_key, class_names))
    for choice in chosen:
        name, _, kind = choice.rpartition("=")
        if name_key(name) not in keys or (label := _label(kind)) is None:
            raise InputError(
                f"--alert-class is '{choice}', but it must be NAME=fire or NAME=smoke, where NAME "
                f"is one of the model's classes: {', '.join(class_names)}."
            )
        labels[keys.index(name_key(name))] = label
    return labels


def _label(name: str) -> Label | None:
    letters = re.sub(r"[\W\d_]", "", name_key(name))
    return next((label for label, rule in _PATTERNS.items() if re.fullmatch(rule, letters)), None)
