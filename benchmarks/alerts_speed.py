"""Times the alert rules on a simulated herd: back-tests through the command, and the live review.

    python -m benchmarks.alerts_speed [COWS [DAYS]]

Times are CPU seconds. The back-test of a file is set against release 0.1.0, which is taken from
the repository's history, and against polars merely reading the file. That of the database is set
against Python merely fetching its rows. The database holds only the `LIVE_DAYS`.
"""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from benchmarks.alerts_simulated import simulated_rows
from benchmarks.process import Cost, apart, run
from gateway.alerts.history import FIGURES
from gateway.alerts.settings import AlertSettings
from gateway.herd.days import DAY_S, HOUR_S
from gateway.ingest.alerting import Alerting, Situation
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.scenario import alert_scenario
from gateway.store.cows import add_cow
from gateway.store.database import open_database, transaction
from gateway.store.summaries import save_summaries

FIRST_RELEASE = "66255da"
LIVE_DAYS = 15
LATE_S = 10 * HOUR_S


def write_series(history: SimulatedHistory, path: Path) -> None:
    """Writes a simulated history as a CSV file."""
    import polars as pl

    with path.open("wb") as file:
        for rows in simulated_rows(history):
            table = pl.DataFrame({name: rows[name].copy() for name in ("cow", "start", *FIGURES)})
            table.with_columns(
                start=pl.from_epoch("start").dt.strftime("%FT%T"),
                minutes=15,
                group=pl.col("cow").replace_strict(history.groups),
                posture_from=np.where(rows["posture_estimated"], "neck", "leg"),
            ).write_csv(file, include_header=not file.tell(), float_precision=1)


def write_database(history: SimulatedHistory, folder: Path) -> None:
    """Writes a simulated history into a new database."""
    db = open_database(folder, create=True)
    with transaction(db):
        for cow in history.cows:
            add_cow(db, str(cow), history.start, history.groups[cow])
    for start in np.arange(history.start, history.end, DAY_S):
        with transaction(db):
            save_summaries(db, replace(history, start=start, end=start + DAY_S).summaries())
    db.close()


def unpack_first_release(folder: Path) -> bool:
    """Puts the code of 0.1.0 into a folder, and returns False if this checkout does not have it."""
    command = ["git", "archive", FIRST_RELEASE, "gateway"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE)
    if archive.returncode:
        return False
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return bool(compileall.compile_dir(folder, quiet=1))


def show(what: str, cost: Cost, ours: Cost | None = None) -> None:
    """Prints a process's cost, and the back-test's as a share of it."""
    ratio = f"; the back-test takes {ours.cpu_s / cost.cpu_s:.2f} times that" if ours else ""
    print(f"{what}: {cost.cpu_s:.1f} s, {cost.peak_mb:.0f} MB{ratio}", flush=True)


def time_file(history: SimulatedHistory, folder: Path) -> None:
    """Prints the cost of a file's back-test, beside that of 0.1.0 and of only reading it."""
    apart(write_series, history, series := folder / "series.csv")
    command = ("-m", "gateway", "backtest", str(series))
    show(f"back-test of {series.stat().st_size / 1e6:.0f} MB of CSV", ours := run(*command))
    if unpack_first_release(old := folder / "old"):
        show("  0.1.0", run(*command, folder=old), ours)
    show("  polars", run("-c", f"import polars; polars.read_csv({str(series)!r})"), ours)


def time_database(history: SimulatedHistory, folder: Path) -> None:
    """Prints the cost of the database's back-test, beside that of only fetching its rows."""
    apart(write_database, history, folder)
    ours = run("-m", "gateway", "backtest", str(folder))
    show(f"back-test of {LIVE_DAYS} days from the database", ours)
    fetch = f"sqlite3.connect('{folder}/herdgate.db').execute('SELECT * FROM summaries')"
    show("  fetching the rows", run("-c", f"import sqlite3\nfor _ in {fetch}: pass"), ours)


def time_live(history: SimulatedHistory, folder: Path) -> None:
    """Prints the cost of a day of reviews, one a minute, with a fortnight behind them."""
    db, start = open_database(folder), history.start + (LIVE_DAYS - 1) * DAY_S

    def review(now: float, backfilled: bool = False) -> float:
        began = time.process_time()
        with transaction(db):
            alerting.review(now, Situation(start), backfilled=backfilled)
        return time.process_time() - began

    alerting = Alerting(db, AlertSettings(), ZoneInfo("UTC"))
    print(f"first review: {review(start):.1f} s")
    seconds = [review(start + 60 * minute) for minute in range(1440)]
    print(
        f"a day of reviews: {sum(seconds):.1f} s, the median {np.median(seconds) * 1000:.2f} ms,"
        f" the longest {max(seconds):.2f} s"
    )
    now = start + DAY_S - 1
    with transaction(db):
        db.execute("UPDATE summaries SET revision = revision << 8 WHERE start > ?", (now - LATE_S,))
    print(f"a review after {LATE_S // HOUR_S} late hours of every cow: {review(now, True):.2f} s")
    tracemalloc.start()
    alerting = Alerting(db, AlertSettings(), ZoneInfo("UTC"))
    review(now)
    held, peak = tracemalloc.get_traced_memory()
    print(f"memory: {held / 1e6:.1f} MB held, {peak / 1e6:.1f} MB at the peak")
    tracemalloc.stop()


def main(cows: int = 1000, days: int = 90) -> None:
    """Prints the times for a herd of that size."""
    os.environ["OMP_NUM_THREADS"] = "1"
    print(f"{cows} cows, {days} days")
    with tempfile.TemporaryDirectory() as name:
        time_file(alert_scenario(0, cows, days), Path(name))
        time_database(history := alert_scenario(0, cows, LIVE_DAYS), Path(name))
        time_live(history, Path(name))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
