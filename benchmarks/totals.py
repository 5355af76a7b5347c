"""Times a study's daily totals, from CSV and Parquet, against pandas only reading the CSV files.

python -m benchmarks.totals [--cows 10] [--days 5] [--repeats 1]

All are whole processes, on a simulated cow at 10 Hz. The best of the repeats counts.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.classify import write_recording
from benchmarks.process import apart, best_of

PANDAS = "import sys, pandas\nfor path in sys.argv[1:]: pandas.read_csv(path)"


def write_study(folder: Path, cows: int, days: int) -> None:
    """Saves one cow's recording under each cow's name, in both formats."""
    import polars as pl

    write_recording(folder / "0.csv", 24 * days)
    pl.read_csv(folder / "0.csv", try_parse_dates=True).write_parquet(folder / "0.parquet")
    for cow in range(1, cows):
        for suffix in ("csv", "parquet"):
            shutil.copy(folder / f"0.{suffix}", folder / f"{cow}.{suffix}")


def main() -> None:
    """Prints each reader's times and memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cows", type=int, default=10)
    parser.add_argument("--days", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        apart(write_study, Path(name), given.cows, given.days)
        text, parquet = (sorted(map(str, Path(name).glob(each))) for each in ("*.csv", "*.parquet"))
        ours = ("-m", "gateway", "classify", "--resolution", "day")
        runs = best_of(given.repeats, ("-c", PANDAS, *text), (*ours, *text), (*ours, *parquet))
    print(f"{given.cows} cows, {given.days} days each")
    print("what      wall s   CPU s  wall ratio    MB")
    for what, run in zip(("pandas", "CSV", "Parquet"), runs, strict=True):
        ratio = run.wall_s / runs[0].wall_s
        print(f"{what:8} {run.wall_s:7.1f} {run.cpu_s:7.1f} {ratio:11.2f} {run.peak_mb:5.0f}")


if __name__ == "__main__":
    main()
