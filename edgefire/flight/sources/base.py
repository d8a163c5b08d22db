"""The protocol of a source of frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from edgefire.flight.events import Unseen
from edgefire.flight.sources.capture import Capture


class FrameSource:
    """Yields each frame, and an `Unseen` in place of whatever it cannot give.

        class Clip(FrameSource):
            def __iter__(self):
                source = Source("video", "clip", Path("clip"), fps=25)
                for index, pixels in enumerate(decode()):
                    yield Capture(source, Frame(pixels), index, index / 25)

        Flight(source=Clip())

    A `live` source does not wait for the flight. While it has no frame it yields an `Unseen` with
    the reason a few times a second, and the flight decides when that amounts to being blind.
    """

    label = "the source"
    live = False
    recorded = True  # it shows the past, so its fires are no news for a pilot
    hung = False  # after `close`: a thread of its own is still stuck in a driver
    passed_over: Mapping[str, int] = MappingProxyType({})  # files that need no look, by reason

    def __iter__(self) -> Iterator[Capture | Unseen]:
        raise NotImplementedError

    def spare_s(self) -> float:
        """Until a live source's next frame is due; 0 or less if one is waiting."""
        return 0.0

    def refresh(self) -> None:
        """A live source's picture is frozen, which connecting anew may mend."""

    def close(self) -> None:
        """May be called from another thread than the one that iterates."""
