"""An output of your own: one spreadsheet row for each alert, and for each time without sight.

Usage: python examples/csv_sink.py VIDEO fires.csv
"""

import csv
import sys
from pathlib import Path

from edgefire import Flight, Sink


class CsvSink(Sink):
    """It has a thread of its own, so a slow disk holds up no other output."""

    def __init__(self, path):
        self.file = Path(path).open("w", newline="", buffering=1)  # noqa: SIM115
        self.rows = csv.writer(self.file)
        self.rows.writerow(["what", "id", "time", "lat", "lon", "radius_m"])

    def alert(self, alert, scored):
        place = alert.position
        where = [place.lat, place.lon, place.radius_m] if place else []
        self.rows.writerow([f"{alert.type} {alert.label}", alert.id, alert.time, *where])

    def unseen(self, unseen):
        """Without this, a sheet with no fires could also mean that nothing was seen."""
        self.rows.writerow([f"NOT SEEN: {unseen.cause}"])

    def close(self):
        self.file.close()


if __name__ == "__main__":
    with Flight(sources=sys.argv[1], sinks=[CsvSink(sys.argv[2])]) as flight:
        flight.wait()
    for problem in flight.problems:
        sys.exit(problem.text)
