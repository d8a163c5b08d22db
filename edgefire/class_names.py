"""Whether a class's name stands for fire or smoke, as datasets really spell those."""

from __future__ import annotations

import re
from typing import Literal

from edgefire.text import name_key

Kind = Literal["fire", "smoke"]

_WORDS: dict[Kind, str] = {
    "fire": r".*(fire|flame|blaze)s?((and)?smoke)?",
    "smoke": r".*smoke(s|plume)?",
}
_DENIED = r"\b(no|non|not|without|false|fake) ?(wild)?(fire|flame|smoke)s?( (n?or|and) \w+)*\b"
# After "fire" or "smoke", these make it something else. A name that is in doubt raises alerts.
_THING = (
    r"(alarm|arm|break|brigade|department|detector|engine|escape|exit|extinguisher|fighter|fly|free"
    r"|hose|hydrant|like|man|men|place|road|sensor|sign|stack|station|tower|truck|wood|work)s?"
)


def kind_of(name: str) -> Kind | None:
    words = re.findall(r"[^\W\d_]+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    # "no fire or smoke" denies both, and "no fire, smoke" only the first.
    text = re.sub(_DENIED, "", " ".join(words))
    kept = re.sub(rf"\w+ {_THING}\b", "", text).split()
    for label, rule in _WORDS.items():
        if any(re.fullmatch(rule, word) for word in kept):
            return label
    return None
