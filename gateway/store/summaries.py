"""Stores quarter-hour summaries, and totals them over longer spans."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

from gateway.herd.days import day_span, each_day
from gateway.herd.summary import MEASURES, QUARTER_S, Summary
from gateway.store.database import Database
from gateway.store.metadata import next_revisions, read_metadata

DEFERRED_ROWS = "deferred_rows"  # This metadata counts the rows of labels that are not yet filed.
_TIMED = (
    "observed",
    "behaviour_observed",
    "chewing_observed",
    "eating",
    "ruminating",
    "walking",
    "resting",
    "lying",
    "standing",
)
_REST = ("lying_bouts", "activity", "posture_from", "other_min", "model", "wearing")
_VALUES = (*(f"{name}_s" for name in _TIMED), *_REST)
_ESTIMATED = "rumination_estimated"  # the last column, after the revision

# Select these from `summaries` or `days` and pass each row to `summary_from_row`.
SUMMARY_COLUMNS = ", ".join(
    ("cow_id", "start", *(f"{name}_s / 60.0" for name in _TIMED), *_REST, "revision", _ESTIMATED)
)
_TOTALS = f"""cow_id, :start, {", ".join(f"sum({name}_s) / 60.0" for name in _TIMED)},
    sum(lying_bouts),
    sum(activity * observed_s) / sum(observed_s) FILTER (WHERE activity IS NOT NULL),
    max(posture_from),  -- "neck" sorts last: a total that is partly an estimate is an estimate
    nullif(json_group_array(json(other_min)) FILTER (WHERE other_min IS NOT NULL), '[]'),
    coalesce(group_concat(DISTINCT nullif(model, '')), ''), max(wearing), max(revision),
    max({_ESTIMATED})"""
_PLACES = ", ".join("?" * (len(_VALUES) + 4))
_SAVE = f"""INSERT INTO summaries VALUES ({_PLACES})
    ON CONFLICT (start, cow_id) DO UPDATE
    SET {", ".join(f"{name} = excluded.{name}" for name in (*_VALUES, "revision", _ESTIMATED))}
    WHERE ({", ".join(_VALUES)}) IS NOT ({", ".join(f"excluded.{name}" for name in _VALUES)})
        OR {_ESTIMATED} != excluded.{_ESTIMATED}"""
_COMPUTED = {
    "activity": "CAST(activity * 100 + 0.5 AS INT)",
    "ruminating_from": f"iif(ruminating_s ISNULL, NULL, iif({_ESTIMATED}, 'motion', 'chewing'))",
}
_MEASURES = [
    "cow_id",
    *(_COMPUTED.get(name, name.replace("_min", "_s")) for name in MEASURES),
    "other_min",
]
_HOLDING = "start BETWEEN ?1 - 26 * 3600 AND ?1 AND ?1 < until"
_SPAN = "start >= :start AND start < :until"
# Without an index by cow, looking up each quarter is far quicker than scanning the herd's rows.
_COW_SPAN = "cow_id = :cow AND start IN (SELECT value FROM json_each(:quarters))"


def summary_from_row(row: tuple[Any, ...]) -> Summary:
    """Returns the summary in a row of `SUMMARY_COLUMNS`."""
    other = _added_up(json.loads(row[14])) if row[14] else {}
    return Summary(*row[:14], other, *row[15:18], bool(row[18]))  # type: ignore[call-arg]


def _added_up(parts: dict[str, float] | list[dict[str, float]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts if isinstance(parts, list) else [parts]:
        total.update(part)
    return total


def save_summaries(db: Database, summaries: Iterable[Summary]) -> None:
    """Stores summaries. A new or changed one gets a new revision, which puts it in the outbox."""
    batch = sorted(summaries, key=lambda summary: (summary.start, summary.cow_id))
    if not batch:
        return
    db.executemany(_SAVE, map(_row, batch, next_revisions(db, len(batch))))
    db.executemany(
        f"DELETE FROM rolled_days WHERE {_HOLDING} AND NOT sealed",
        [(start,) for start in {summary.start for summary in batch}],
    )


def is_behind(db: Database) -> bool:
    """Returns whether deferred labels have yet to reach the summaries."""
    return bool(read_metadata(db, DEFERRED_ROWS))


def bring_up_to_date(db: Database) -> None:
    """Files the deferred labels for a reader, who can do without them if the disk is full."""
    if is_behind(db):
        from gateway.store.deferred_labels import file_deferred  # It loads numpy.

        with suppress(sqlite3.OperationalError):
            file_deferred(db)


def has_summary(db: Database, like: Summary) -> bool:
    """Returns whether a summary of the same cow and quarter-hour is stored."""
    query = "SELECT 1 FROM summaries WHERE start = ? AND cow_id = ?"
    return db.execute(query, (like.start, like.cow_id)).fetchone() is not None


def quarters(db: Database, start: int, until: int, cow_id: int | None = None) -> Iterator[Summary]:
    """Returns summaries by time and then cow. One whose minutes went to another cow is empty."""
    where, values = _select(start, until, cow_id)
    query = f"SELECT {SUMMARY_COLUMNS} FROM summaries WHERE {where} ORDER BY start, cow_id"
    return map(summary_from_row, db.execute(query, values))


def stored_measures(db: Database, start: int) -> list[list[Any]]:
    """Returns one quarter-hour's columns: the cows' ids, `MEASURES`, and own behaviours as JSON.

    Minutes are given as seconds, and activity in hundredths.
    """
    # A column as one JSON text is read far faster than a row at a time.
    columns = ", ".join(f"json_group_array({each})" for each in _MEASURES)
    query = f"SELECT {columns} FROM summaries WHERE start = ? AND observed_s > 0"
    return list(map(json.loads, db.execute(query, (start,)).fetchone()))


def totals(db: Database, start: int, until: int, cow_id: int | None = None) -> list[Summary]:
    """Returns a summary for each observed cow, over the quarter-hours that begin in the span."""
    where, values = _select(start, until, cow_id)
    query = f"SELECT {_TOTALS} FROM summaries WHERE {where} AND observed_s > 0 GROUP BY cow_id"
    return [summary_from_row(row) for row in db.execute(query, values)]


def daily_totals(
    db: Database, first: date, last: date, zone: ZoneInfo, cow_id: int | None = None
) -> Iterator[tuple[date, list[Summary]]]:
    """Yields each of the farm's days with its totals, even if its quarter-hours are gone."""
    of_cow = "" if cow_id is None else "AND cow_id = :cow"
    for day in each_day(first, last):
        start, until = day_span(day, zone)
        rolled = rolled_start(db, start, until)
        if rolled is None:
            yield day, totals(db, start, until, cow_id)
        else:
            query = f"SELECT {SUMMARY_COLUMNS} FROM days WHERE start = :start {of_cow}"
            rows = db.execute(query, {"start": rolled, "cow": cow_id})
            yield day, [summary_from_row(row) for row in rows]


def rolled_start(db: Database, start: int, until: int) -> int | None:
    """Returns the start under which a day's totals are stored, or None if they are not.

    A day that was totalled in another time zone stands for the day whose noon it holds.
    """
    query = f"SELECT start FROM rolled_days WHERE {_HOLDING}"
    row = db.execute(query, ((start + until) // 2,)).fetchone()
    return None if row is None else int(row[0])


def roll_up_day(db: Database, start: int, until: int) -> None:
    """Stores a finished day's totals, which hold until one of its quarter-hours changes."""
    rows = [_row(total, total.revision) for total in totals(db, start, until)]
    db.execute("DELETE FROM days WHERE start = ?", (start,))
    db.executemany(f"INSERT INTO days VALUES ({_PLACES})", rows)
    db.execute("INSERT OR REPLACE INTO rolled_days VALUES (?, ?, 0)", (start, until))


def sealed_days(db: Database, since: int, until: int) -> list[tuple[int, int]]:
    """Returns the start and end of each day in the span whose quarter-hours are gone."""
    query = """SELECT start, until FROM rolled_days
        WHERE sealed AND start > ?1 - 26 * 3600 AND until > ?1 AND start < ?2 ORDER BY start"""
    return db.execute(query, (since, until)).fetchall()


def has_only_summaries(db: Database, start: int, until: int) -> bool:
    """Returns whether the span touches a day whose tracks are no longer kept."""
    query = """SELECT 1 FROM rolled_days AS day
        WHERE start > ?1 - 26 * 3600 AND until > ?1 AND start < ?2
        AND EXISTS (SELECT 1 FROM days WHERE start = day.start)
        AND NOT EXISTS (SELECT 1 FROM tracks WHERE start >= day.start AND start < day.until)"""
    return db.execute(query, (start, until)).fetchone() is not None


def sealed_totals(db: Database, start: int, until: int, cow_id: int) -> Iterator[Summary]:
    """Returns her stored totals of the days that begin in the span."""
    query = f"SELECT {SUMMARY_COLUMNS} FROM days WHERE start >= ? AND start < ? AND cow_id = ?"
    return map(summary_from_row, db.execute(query, (start, until, cow_id)))


def save_sealed_totals(db: Database, days: Iterable[Summary]) -> None:
    """Replaces totals of days whose quarter-hours are gone, and removes those left empty."""
    for total in days:
        db.execute("DELETE FROM days WHERE start = ? AND cow_id = ?", (total.start, total.cow_id))
        if total.observed_min:
            db.execute(f"INSERT INTO days VALUES ({_PLACES})", _row(total, next_revisions(db)[0]))


def recorded_span(db: Database) -> tuple[int, int] | None:
    """Returns the start of the first and of the last stored summary or day."""
    ends = db.execute(
        """SELECT (SELECT min(start) FROM summaries WHERE observed_s),
                  (SELECT max(start) FROM summaries WHERE observed_s),
                  (SELECT min(start) FROM days), (SELECT max(start) FROM days)"""
    ).fetchone()
    known = [moment for moment in ends if moment is not None]
    return (min(known), max(known)) if known else None


def other_behaviours(db: Database) -> list[str]:
    """Returns the names of the farm's own behaviours."""
    return [name for (name,) in db.execute("SELECT DISTINCT name FROM behaviours ORDER BY name")]


def _select(start: int, until: int, cow_id: int | None) -> tuple[str, dict[str, object]]:
    if cow_id is None:
        return _SPAN, {"start": start, "until": until}
    starts = list(range(start + -start % QUARTER_S, until, QUARTER_S))
    return _COW_SPAN, {"start": start, "cow": cow_id, "quarters": json.dumps(starts)}


def _row(summary: Summary, revision: int) -> tuple[object, ...]:
    minutes = (getattr(summary, f"{name}_min") for name in _TIMED)
    return (
        summary.start,
        summary.cow_id,
        *(None if value is None else round(value * 60) for value in minutes),
        summary.lying_bouts,
        summary.activity,
        summary.posture_from,
        json.dumps(summary.other_min, sort_keys=True) if summary.other_min else None,
        summary.model,
        summary.wearing,
        revision,
        summary.rumination_estimated,
    )
