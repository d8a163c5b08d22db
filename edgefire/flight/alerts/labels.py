"""Which of a model's classes raise alerts."""

from __future__ import annotations

import re
from collections.abc import Sequence

from edgefire.errors import InputError
from edgefire.flight.events import Label
from edgefire.text import name_key

_WORDS: dict[Label, str] = {
    "fire": r".*(fire|flame|blaze)s?((and)?smoke)?",
    "smoke": r".*smoke(s|plume)?",
}
_DENIED = r"\b(no|non|not|without|false|fake) ?(wild)?(fire|flame|smoke)s?( (n?or|and) \w+)*\b"
# After "fire" or "smoke", these make it something else. A name that is in doubt raises alerts.
_THING = (
    r"(alarm|arm|break|brigade|department|detector|engine|escape|exit|extinguisher|fighter|fly|free"
    r"|hose|hydrant|like|man|men|place|road|sensor|sign|stack|station|tower|truck|wood|work)s?"
)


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
    words = re.findall(r"[^\W\d_]+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    # "no fire or smoke" denies both, and "no fire, smoke" only the first.
    text = re.sub(_DENIED, "", " ".join(words))
    kept = re.sub(rf"\w+ {_THING}\b", "", text).split()
    for label, rule in _WORDS.items():
        if any(re.fullmatch(rule, word) for word in kept):
            return label
    return None
