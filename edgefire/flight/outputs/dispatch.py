"""Handing news to every output, without waiting for any of them.

Each sink has a `_Mailbox`: a queue and a thread. When the queue is full:

- Alerts are always kept, with the results of the frames that raised them.
- A live flight drops the oldest of the rest, and lets go of the oldest pixels.
- A file run drops nothing, and waits before its next frame.

A file run does not wait for a sink that hangs, which is then treated as in a live flight.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from edgefire.flight.events import Alert, Health, Problem, Scored, Unseen
from edgefire.flight.outputs.sink import Sink

MOST_LETTERS = 2000
MOST_PICTURES = {"scored": 4, "alert": 8}  # apart, so that frames never push out an alert's picture
_MOST_PHOTOS = 2  # in a file run, where one can take hundreds of megabytes
_MENDED_AFTER_S = 10.0  # without raising
_LAST_FRAMES_S = 3.0  # at the end of a live flight. After that only alerts are still delivered
_POLL_S = 0.05

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Letter:
    number: int
    method: str
    arguments: tuple[Any, ...]  # a `Scored` comes last

    def drop_pixels(self) -> None:
        self.arguments = (*self.arguments[:-1], replace(self.arguments[-1], frame=None))


class _Mailbox:
    def __init__(self, sink: Sink, live: bool, hurried: Callable[[], bool]) -> None:
        self.sink, self._live, self._hurried = sink, live, hurried
        self._name = sink.name or f"The output {type(sink).__name__}"
        # Two queues make dropping the oldest cheap. Their letters' numbers keep the order.
        self._vital: deque[_Letter] = deque()
        self._routine: deque[_Letter] = deque()
        self._pictures: dict[str, deque[_Letter]] = {method: deque() for method in MOST_PICTURES}
        self._posted = 0
        self._changed = threading.Condition()
        self._busy_since_s = math.inf
        self._said: Problem | None = None  # by the sink itself
        self._raised: Problem | None = None
        self._raised_s = -math.inf
        self._missed_alert = self._behind = self._closing = False
        self.thread = threading.Thread(target=self._run, name="output", daemon=True)
        self.thread.start()

    @property
    def hangs(self) -> bool:
        patience_s = self.sink.patience_s
        if self._live or self._hurried():
            patience_s = patience_s if math.isfinite(patience_s) else Sink.patience_s
        return time.monotonic() - self._busy_since_s > patience_s

    def takes(self, method: str) -> bool:
        return getattr(getattr(self.sink, method), "__func__", None) is not getattr(Sink, method)

    def post(self, method: str, *arguments: Any, vital: bool = False) -> None:
        with self._changed:
            if self._closing:
                return
            self._closing, self._posted = method == "close", self._posted + 1
            letter = _Letter(self._posted, method, arguments)
            (self._vital if vital else self._routine).append(letter)
            if method in self._pictures and arguments[-1] and arguments[-1].frame:
                self._pictures[method].append(letter)
            if self._live or self.hangs:
                self._shed(MOST_LETTERS)
            self._changed.notify_all()

    def wait_for_room(self) -> None:
        with self._changed:
            while self._is_full() and not (self.hangs or self._hurried()):
                self._changed.wait(_POLL_S)

    def drain(self, frames_until_s: float) -> None:
        while self.thread.is_alive() and not self.hangs:
            if self._live and time.monotonic() > frames_until_s:
                with self._changed:
                    self._shed(0)
            self.thread.join(_POLL_S)

    def problem(self) -> Problem | None:
        if self.hangs:
            return Problem(self.sink.fails_as, f"{self._name} hangs.")
        lately = time.monotonic() - self._raised_s < _MENDED_AFTER_S
        if self._raised and (lately or self._missed_alert or not self._live):
            return self._raised
        if self._behind and not self._said:
            return Problem("behind", f"{self._name} was too slow, so some frames were left out.")
        return self._said

    def _is_full(self) -> bool:
        heavy = any(len(letters) >= _MOST_PHOTOS for letters in self._pictures.values())
        return heavy or len(self._routine) + len(self._vital) >= MOST_LETTERS

    def _shed(self, most_letters: int) -> None:
        for method, most in MOST_PICTURES.items():
            while len(self._pictures[method]) > most:
                self._pictures[method].popleft().drop_pixels()
        while len(self._routine) > most_letters:
            self._leave(self._routine)
            self._behind = True

    def _leave(self, queue: deque[_Letter]) -> _Letter:
        letter = queue.popleft()
        if letter in self._pictures.get(letter.method, ()):
            self._pictures[letter.method].remove(letter)
        return letter

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._vital or self._routine)
                queues = filter(None, (self._vital, self._routine))
                letter = self._leave(min(queues, key=lambda queue: queue[0].number))
                self._changed.notify_all()
            self._deliver(letter)
            if letter.method == "close":
                return

    def _deliver(self, letter: _Letter) -> None:
        self._busy_since_s = time.monotonic()
        try:
            getattr(self.sink, letter.method)(*letter.arguments)
            self._said = self.sink.problem()
        except BaseException as error:  # sys.exit() too, which would only end this thread
            if time.monotonic() - self._raised_s >= _MENDED_AFTER_S:
                text = f"{self._name} has failed: {error!r}."
                self._raised = Problem(self.sink.fails_as, text)
                _log.debug(text, exc_info=True)
            self._raised_s = time.monotonic()
            self._missed_alert |= letter.method == "alert"
        finally:
            self._busy_since_s = math.inf


class Dispatcher:
    """`hurried` says whether the user has asked to stop, and so will not wait for ever."""

    def __init__(self, live: bool, hurried: Callable[[], bool] = lambda: False) -> None:
        self._live, self._hurried = live, hurried
        self._mailboxes: list[_Mailbox] = []
        self._unopened: list[Problem] = []

    @property
    def hung(self) -> bool:
        """After `close`: a sink's thread was left behind."""
        return any(mailbox.thread.is_alive() for mailbox in self._mailboxes)

    def add(self, sink: Sink) -> None:
        self._mailboxes.append(_Mailbox(sink, self._live, self._hurried))

    def add_unopened(self, problem: Problem) -> None:
        """In place of an output that could not be opened."""
        self._unopened.append(problem)

    def begin(self, class_names: Sequence[str]) -> None:
        for mailbox in self._taking("begin"):
            mailbox.post("begin", class_names, vital=True)

    def scored(self, scored: Scored) -> None:
        """A frame's alerts, and then the frame."""
        for alert in scored.alerts:
            self.alert(alert, scored)
        vital = bool(scored.alerts) or scored.recovered_after_s is not None
        bare = replace(scored, frame=None)
        for mailbox in self._taking("scored"):
            mailbox.post("scored", scored if mailbox.sink.wants_pixels else bare, vital=vital)

    def alert(self, alert: Alert, scored: Scored | None) -> None:
        bare = scored and replace(scored, frame=None)
        for mailbox in self._taking("alert"):
            mailbox.post("alert", alert, scored if mailbox.sink.wants_pixels else bare, vital=True)

    def unseen(self, unseen: Unseen) -> None:
        for mailbox in self._taking("unseen"):
            mailbox.post("unseen", unseen, vital=unseen.status == "unreadable" or unseen.frames > 0)

    def health(self, health: Health) -> None:
        """Every sink gets it, which is also its cue to say what is wrong with it."""
        for mailbox in self._mailboxes:
            mailbox.post("health", health, vital=health.state == "stopped")

    def problems(self) -> list[Problem]:
        return [*self._unopened, *filter(None, (box.problem() for box in self._mailboxes))]

    def wait_for_room(self) -> None:
        """A file run calls this between frames, so that nothing need be dropped."""
        for mailbox in self._mailboxes:
            mailbox.wait_for_room()

    def close(self) -> None:
        """The sinks finish side by side. One that hangs is left behind."""
        for mailbox in self._mailboxes:
            mailbox.post("close", vital=True)
        frames_until_s = time.monotonic() + _LAST_FRAMES_S
        for mailbox in self._mailboxes:
            mailbox.drain(frames_until_s)

    def _taking(self, method: str) -> list[_Mailbox]:
        return [mailbox for mailbox in self._mailboxes if mailbox.takes(method)]
