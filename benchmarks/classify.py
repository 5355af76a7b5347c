"""Times `herdgate classify` against pandas only reading the same file and parsing its times.

python -m benchmarks.classify [--days 10] [--repeats 2]

Both are whole processes, on a simulated cow at 10 Hz. The best of the repeats counts.
"""

import argparse
import tempfile
from datetime import UTC
from pathlib import Path

from benchmarks.process import apart, best_of

START = 1_714_521_600  # 2024-05-01
RATE_HZ = 10
PANDAS = (
    "import sys, pandas; rows = pandas.read_csv(sys.argv[1]);"
    " pandas.to_datetime(rows['time'], format='ISO8601')"
)


def write_recording(path: Path, hours: int) -> None:
    """Writes so many hours of a simulated cow's collar as CSV."""
    import numpy as np
    import polars as pl

    from gateway.simulator.cow import SimulatedCow

    collar = SimulatedCow(seed=1, number=0, start=START, zone=UTC).neck(RATE_HZ)
    rows = 3600 * RATE_HZ
    with path.open("wb") as file:
        for hour in range(hours):
            ms = START * 1000 + np.arange(hour * rows, (hour + 1) * rows) * (1000 // RATE_HZ)
            table = pl.DataFrame(collar.samples(hour * rows, rows), list("xyz"), orient="row")
            table.insert_column(0, pl.Series("time", ms).cast(pl.Datetime("ms"))).write_csv(
                file, include_header=hour == 0, datetime_format="%FT%T%.3fZ", float_precision=3
            )


def main() -> None:
    """Prints the cost of each, for an hour, a day and the longest recording."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=10, help="the longest recording")
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    print("hours      rows  classify CPU s  pandas CPU s  CPU ratio  wall ratio  MB  pandas MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cow.csv")
        for hours in sorted({1, 24, 24 * given.days}):
            apart(write_recording, path, hours)
            ours, theirs = best_of(
                given.repeats, ("-m", "gateway", "classify", str(path)), ("-c", PANDAS, str(path))
            )
            print(
                f"{hours:5} {hours * 3600 * RATE_HZ:9} {ours.cpu_s:15.2f} {theirs.cpu_s:13.2f}"
                f" {ours.cpu_s / theirs.cpu_s:10.2f} {ours.wall_s / theirs.wall_s:11.2f}"
                f" {ours.peak_mb:3.0f} {theirs.peak_mb:10.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
