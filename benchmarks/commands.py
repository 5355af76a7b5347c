"""Times start-up, `status` and `report` as processes, on a usual farm and one ten times as large.

python -m benchmarks.commands [COWS ...]

The floor for starting is a Typer program that does nothing. For a report it is Python copying the
stored rows into CSV with no more ado. The best of several runs counts.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.process import apart, best_of

COWS, DAYS = (50, 500), 30
START_FLOOR = ("-c", "import typer\ndef main(cows: int = 0): ...\ntyper.run(main)")
COPY = (
    "import csv, sqlite3, sys, typer;"
    "csv.writer(sys.stdout).writerows(sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
)
REPORTS = {"day": "days", "hour": "summaries", "quarter": "summaries"}


def make_farm(cows: int, folder: Path) -> None:
    """Writes a farm with a month of history into the folder."""
    from benchmarks.farm import running_farm

    with running_farm(cows, "herdgate", time.time() // 900 * 900, days=DAYS) as farm:
        shutil.copytree(farm.file.with_name("data"), folder)


def compare(name: str, arguments: tuple[str, ...], floor: tuple[str, ...], repeats: int) -> None:
    """Prints a command's cost beside that of its floor."""
    ours, least = best_of(repeats, ("-m", "gateway", *arguments), floor)
    ratio = ours.cpu_s / least.cpu_s
    print(f"{name:34} {ours.wall_s:7.2f} {ours.cpu_s:7.2f} {ratio:8.1f}× {ours.peak_mb:5.0f}")


def main() -> None:
    """Prints the table."""
    print(f"{'':34} {'s':>7} {'CPU s':>7} {'of floor':>9} {'MB':>5}")
    compare("--help", ("--help",), START_FLOOR, 5)
    for cows in map(int, sys.argv[1:] or COWS):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "data")
            apart(make_farm, cows, folder)
            farm = ("--data-dir", str(folder))
            for command in ("status", "alerts", "cow list", "list not-seen-in-heat"):
                compare(f"{command}, {cows} cows", (*command.split(), *farm), START_FLOOR, 3)
            for resolution, table in REPORTS.items():
                floor = ("-c", COPY, str(folder / "herdgate.db"), f"SELECT * FROM {table}")
                arguments = ("report", "--resolution", resolution, *farm)
                compare(
                    f"report by {resolution}, {cows} cows", arguments, floor, 1 if cows > 100 else 2
                )


if __name__ == "__main__":
    main()
