"""Using the links without flying: a test alert, and word that a flight has died."""

from __future__ import annotations

from edgefire.errors import EdgefireError, InputError
from edgefire.flight.config import FlightConfig
from edgefire.flight.events import TEST_EVENT, Alert, Health
from edgefire.flight.outputs import registry
from edgefire.flight.outputs.dispatch import Dispatcher
from edgefire.flight.poses.rig import Rig
from edgefire.flight.poses.telemetry import Telemetry


def send_test_alert(config: FlightConfig) -> list[str]:
    """Returns what is then known of each link. It raises unless each had somebody at its end."""
    if not (links := registry.wanted(registry.LINKS, config)):
        raise InputError("--test-alert needs a link to test: --mavlink, --mqtt or --config.")
    outputs = Dispatcher(live=False)
    try:
        registry.open_links(_setup(config), outputs)
        outputs.alert(Alert("new", TEST_EVENT), None)
    finally:
        outputs.close()
    if problems := outputs.problems():
        raise EdgefireError(" ".join(problem.text for problem in problems))
    return [f"{link.name}: {link.proof}." for link in links]


def tell_pilot_of_death(config: FlightConfig, cause: str, replay: bool = False) -> None:
    """The broker needs no word: it has a last will, or has never seen this run."""
    outputs = Dispatcher(live=False)
    for sink in registry.open_sinks(registry.LINKS[0], _setup(config, replay)):
        outputs.add(sink)
    outputs.health(Health("stopped", cause))
    outputs.close()


def _setup(config: FlightConfig, replay: bool = False) -> registry.Setup:
    return registry.Setup(config, Telemetry(Rig(), config.mavlink_system), replay=replay)
