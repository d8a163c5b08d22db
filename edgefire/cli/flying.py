"""What `edgefire run` adds to a `Flight`: signals, systemd, messages and the exit code."""

from __future__ import annotations

import gc
import os
import signal

import typer

from edgefire.cli import console, systemd
from edgefire.cli.status import Status
from edgefire.errors import EdgefireError, InputError
from edgefire.flight.config import FlightConfig
from edgefire.flight.events import TEST_EVENT
from edgefire.flight.flight import Flight

# The problems for which a file run fails. With the others, all that was asked for has been done.
_FAILURES = {"recording", "output", "broker", "pilot"}


def fly(config: FlightConfig) -> None:
    status = Status()
    flight = Flight(config, sinks=[status])
    gc.freeze()
    gc.enable()
    _obey_signals(flight)
    try:
        with flight:
            systemd.serve(flight)
        code = _exit_code(flight)
    except EdgefireError as error:
        _conclude(flight, status, error.exit_code, f"Error: {error}")
    except BaseException:
        status.conclude(flight.problems)
        raise
    else:
        interrupted = not (flight.live or flight.completed)
        _conclude(flight, status, code, "Error: Stopped before the last frame." * interrupted)


def test_links(config: FlightConfig) -> None:
    from edgefire.flight.checks import send_test_alert

    known = send_test_alert(config)
    console.say(f"Sent: {TEST_EVENT.summary()}. {' '.join(known)}")
    console.say("Only you can check that it shows where the pilot looks.")


def _obey_signals(flight: Flight) -> None:
    signal.signal(signal.SIGUSR1, lambda *_: flight.test_alert())
    stops = [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, the flight goes on
        stops.append(signal.SIGHUP)
    for number in stops:
        signal.signal(number, lambda *_: flight.stop())


def _exit_code(flight: Flight) -> int:
    if flight.live:
        return 0
    if not flight.completed or _FAILURES & {problem.kind for problem in flight.problems}:
        return EdgefireError.exit_code
    return InputError.exit_code if flight.unseen else 0


def _conclude(flight: Flight, status: Status, code: int, error: str) -> None:
    status.conclude(flight.problems, flight.passed_over)
    if flight.folder and flight.health.events:
        status.say(f"For a map and snapshots: edgefire report {flight.folder}")
    if error:
        status.say(error, "red")
    if flight.hung:
        os._exit(code)  # Python cannot end in good order while a thread hangs in a driver
    raise typer.Exit(code)
