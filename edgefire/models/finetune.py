"""Giving a trained network another list of classes, or ReLU for its SiLU."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from edgefire.models.architecture import PARTS
from edgefire.models.checkpoint import Checkpoint
from edgefire.models.network import Network
from edgefire.text import name_key

log = logging.getLogger(__name__)


def with_relu(checkpoint: Checkpoint) -> Checkpoint:
    """The same weights round the other activation: a start for training, and no more."""
    trained = checkpoint.network
    architecture = replace(trained.architecture, **PARTS["relu"])
    network = Network(architecture, len(checkpoint.class_names))
    network.load_state_dict(trained.state_dict())
    return replace(checkpoint, network=network)


def with_classes(checkpoint: Checkpoint, class_names: Sequence[str]) -> Network:
    """A new network. Classes that the checkpoint has by name keep their weights."""
    trained = checkpoint.network
    known = {name_key(name): index for index, name in enumerate(checkpoint.class_names)}
    rows = {
        new: known[name_key(name)]
        for new, name in enumerate(class_names)
        if name_key(name) in known
    }
    architecture = replace(trained.architecture, class_width=trained.head.class_width)
    network = Network(architecture, len(class_names))
    fresh, weights = network.state_dict(), trained.state_dict()
    for level in range(len(network.head.classes)):
        for kind in ("weight", "bias"):
            name = f"head.classes.{level}.2.{kind}"
            fresh[name][list(rows)] = weights[name][list(rows.values())]
            weights[name] = fresh[name]
    network.load_state_dict(weights)

    if added := [name for index, name in enumerate(class_names) if index not in rows]:
        log.info("New classes, which start untrained: %s.", ", ".join(added))
    if lost := [
        name for row, name in enumerate(checkpoint.class_names) if row not in rows.values()
    ]:
        listed = ", ".join(lost[:5]) + f" and {len(lost) - 5} more" * (len(lost) > 5)
        log.warning("The dataset has no %s, so the new model will not find that.", listed)
    return network
