"""Times `herdgate-train export`, `adapt` and `score` as whole processes.

python -m benchmarks.training_time [export] [adapt] [score] [--minutes 4 40]

The minutes are those labelled for each of eight cows. The starter has about 33. The cows are
simulated and easier to learn than real ones, so this shows how the cost grows.
"""

import argparse
import tempfile
from datetime import UTC
from pathlib import Path

from benchmarks.process import apart, run

COWS, RATE_HZ = 8, 10
START, PART_S, PART_EVERY_S = 1_714_521_600, 60, 240  # spread out, to meet every behaviour
TRAIN = ("-c", "from training.cli import main; main()")


def write_labelled(path: Path, minutes: int) -> None:
    """Writes this many labelled minutes of each cow."""
    import numpy as np
    import polars as pl

    from gateway.simulator.cow import SimulatedCow

    with path.open("wb") as file:
        for number in range(COWS):
            cow = SimulatedCow(1, number, START + 10_800 * number, UTC)
            neck = cow.neck(RATE_HZ)
            for part in range(minutes):
                first_s = part * PART_EVERY_S
                xyz = neck.samples(first_s * RATE_HZ, PART_S * RATE_HZ)
                (bout,) = cow.truth(first_s, first_s + PART_S)
                rows = pl.DataFrame(xyz, list("xyz"), orient="row").with_columns(
                    time=START + first_s + np.arange(len(xyz)) / RATE_HZ,
                    cow=pl.lit(number),
                    label=pl.lit(bout.behaviour.name.lower()),
                )
                rows.write_csv(file, include_header=not (number or part), float_precision=3)


def main() -> None:
    """Prints the cost of each command, for each amount of data."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=["export", "adapt", "score"])
    parser.add_argument("--minutes", type=int, nargs="+", default=[4, 40])
    options = parser.parse_args()
    print(f"{'':6} {'labelled hours':>14} {'s':>6} {'CPU s':>6} {'MB':>5}")
    for minutes in options.minutes:
        with tempfile.TemporaryDirectory() as folder:
            apart(write_labelled, path := Path(folder, "cows.csv"), minutes)
            for command in options.commands:
                out = () if command == "score" else ("--out", f"{folder}/{command}")
                cpu_s, wall_s, peak_mb = run(*TRAIN, command, str(path), *out)
                hours = COWS * minutes / 60
                print(f"{command:6} {hours:14.1f} {wall_s:6.0f} {cpu_s:6.0f} {peak_mb:5.0f}")


if __name__ == "__main__":
    main()
