"""Reading the YAML files and the names that people write."""

from __future__ import annotations

import unicodedata
from pathlib import Path
from typing import Any, cast

from edgefire.errors import InputError
from edgefire.files import read_limited

MAX_YAML_BYTES = 1 << 20


def name_key(name: str) -> str:
    """What two spellings of one class share, whatever their case, spaces or form of accent."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_yaml(path: Path) -> dict[str, Any]:
    """A mapping with lower-case keys. Scalars stay text: a class named `no` is not False."""
    import yaml

    text = read_limited(path, MAX_YAML_BYTES)
    try:
        contents = yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: not valid YAML ({error.problem}). "
            "If it looks right, look there or just above for a tab or a non-breaking space."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not YAML text. Save it as UTF-8.") from error
    if not isinstance(contents, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'.")
    seen = set()  # the library keeps the last of two values without a word
    for node, _ in cast(yaml.Node, yaml.compose(text, yaml.BaseLoader)).value:
        if (key := node.value.strip().lower().replace("_", "-")) in seen:
            line = node.start_mark.line + 1
            raise InputError(f"{path}, line {line}: '{key}' is set twice. Keep one.")
        seen.add(key)
    return {key.strip().lower(): value for key, value in contents.items()}
