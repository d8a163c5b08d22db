"""A pose source of your own: a table of where the camera was, for each moment of a video.

Usage: python examples/csv_poses.py VIDEO poses.csv
The table's columns are time_s, lat, lon, height_m, yaw_deg, pitch_deg and hfov_deg.
"""

import bisect
import csv
import sys
from pathlib import Path

from edgefire import Flight, Pose

FRESH_S = 0.2  # no position is better than an old one


class CsvPoses:
    def __init__(self, path):
        with Path(path).open(newline="") as file:
            rows = [{key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]
        self.times_s = [row.pop("time_s") for row in rows]
        self.poses = [Pose(**row) for row in rows]

    def __call__(self, capture):
        """The latest row at or before the frame's own time."""
        index = bisect.bisect_right(self.times_s, capture.time_s) - 1
        fresh = index >= 0 and capture.time_s - self.times_s[index] <= FRESH_S
        return self.poses[index] if fresh else None


if __name__ == "__main__":
    with Flight(sources=sys.argv[1], poses=CsvPoses(sys.argv[2]), on_alert=print) as flight:
        flight.wait()
