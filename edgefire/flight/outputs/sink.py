"""`Sink`: the protocol of an output."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from edgefire.errors import EdgefireError
from edgefire.flight.events import Alert, Health, Problem, ProblemKind, Scored, Unseen


class Sink:
    """An output. Override what concerns you.

        class Siren(Sink):
            def alert(self, alert, scored):
                if alert.type == "new":
                    sound(alert.label)

        Flight(camera=0, sinks=[Siren()])

    Every method is called in the sink's own thread, in the order in which things happened, so it
    may block. What it raises becomes a `Problem` that the other outputs tell, and the sink is
    still given what comes next. A sink that falls behind a live flight misses frames, but never
    an alert.
    """

    name = ""  # for messages, in place of the class's
    wants_pixels = False  # otherwise `scored.frame` is None
    patience_s = 10.0  # a call that takes longer counts as hung, and is no longer waited for
    fails_as: ProblemKind = "output"

    def begin(self, class_names: Sequence[str]) -> None:
        """The model has loaded. The `class_ids` of detections are indices into `class_names`."""

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        """`scored` is the frame that caused the alert, if one did."""

    def scored(self, scored: Scored) -> None:
        """Each frame that was looked at, after its alerts."""

    def unseen(self, unseen: Unseen) -> None:
        """A file or a stretch of time that was not looked at. Never take it for "no fire"."""

    def health(self, health: Health) -> None:
        """Once a second, and at every change of state. The last one is "stopped"."""

    def problem(self) -> Problem | None:
        """What keeps this output from doing its job. It is asked after each other call."""
        return None

    def close(self) -> None:
        """Deliver what is pending, and let go."""


class Callback(Sink):
    """A program's `on_alert`. It may be all that the program hears, so a failure is kept for it."""

    name = "on_alert"

    def __init__(self, function: Callable[[Alert], object]) -> None:
        self._function = function
        self._error: BaseException | None = None
        self._finished = False

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        try:
            self._function(alert)
        except BaseException as error:
            self._error = self._error or error
            raise

    def close(self) -> None:
        self._finished = True

    def check_delivery(self) -> None:
        if self._error:
            raise EdgefireError(f"on_alert raised {self._error!r}.") from self._error
        if not self._finished:
            raise EdgefireError("on_alert hangs, so it has not been given every alert.")
