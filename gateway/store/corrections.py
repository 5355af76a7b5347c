"""Stores the times that a user typed, and moves what they dated once they prove wrong.

A clock module's time counts as typed, because a module drifts and may have been set wrongly. So
does any other that has stepped back (see `clock_steps`).

Tracks and climate readings carry the id of the typed time that dated them. Entries and alerts are
known by their timestamps, which lie in the span in which it held. A correction moves those at once,
and the tracks in steps, because a month of them takes minutes.
"""

import json
from collections.abc import Container
from typing import NamedTuple

from gateway.herd.days import DAY_S, local_day
from gateway.herd.summary import QUARTER_S
from gateway.store import boots, tracks
from gateway.store.assignments import rebuild_assignments
from gateway.store.database import Database
from gateway.store.metadata import farm_zone, next_revisions, read_metadata
from gateway.store.sensors import all_sensors
from gateway.store.undated import UndatedBoot

ROUNDING_S = 1.5
CRYSTAL_DRIFT = 1e-4  # twice what a Pi's crystal is specified to
COLLAR_DRIFT = 0.02  # twice what an accelerometer's oscillator usually does
MIN_MISTAKE_S = 120  # collars cannot show that a time was typed wrongly by less

# For each table, the columns that are stamped with the time at which something was entered or seen.
DATED_COLUMNS = {
    "cows": ("joined", "left_at"),
    "sensor_moves": ("at",),
    "former_names": ("until",),
    "former_groups": ("until",),
    "entries": ("made_at",),
    "recordings": ("since", "until"),
    "lessons": ("start",),
    "alerts": ("raised", "updated", "closed"),
    "sensor_states": ("heard_at",),
}
# Columns that move with one of those.
_DEPENDENT_COLUMNS = {
    ("lessons", "start"): ("until", "expires"),
    ("alerts", "raised"): ("onset", "inseminate_from", "inseminate_until"),
    ("sensor_states", "heard_at"): ("sampled_until", "fault_since"),
}

_Stamp = tuple[str, str, int]  # a table, a column and a row's id


class TimeSetting(NamedTuple):
    """A typed time, and the span in which it held."""

    id: int
    boot: str
    utc_offset_s: int
    since: int
    until: int
    foreign_entries: str


def is_drift(error_s: float, held_s: float) -> bool:
    """Returns whether a right time can have become so wrong in the time for which it held."""
    return abs(error_s) <= ROUNDING_S + CRYSTAL_DRIFT * held_s


def undoes_step(offset: int, step_s: int, stepped_from: int) -> bool:
    """Returns whether a step to this offset takes back an earlier one, to within a tenth."""
    return abs(offset - stepped_from) <= ROUNDING_S + abs(step_s) / 10


def follow_typed_time(
    db: Database, boot: str, old: TimeSetting | None, offset: int, now: int, source: str
) -> int:
    """Returns the id of the setting for a typed time, and corrects one that it contradicts."""
    error_s = offset - old.utc_offset_s if old else 0
    if old and not is_drift(error_s, old.until - old.since):
        setting_id = correct_setting(db, old, error_s, goes_on=True)
    elif old and error_s >= 0:
        extend_setting(db, setting_id := old.id, offset, now)
    else:
        if old:  # The seconds that now come again must not replace its own.
            end_setting(db, old)
        setting_id = begin_setting(db, boot, offset, now, now)
    note_untyped(db, setting_id, untyped=source != "user")
    return setting_id


def correct_earlier_boots(db: Database, running_boot: str, now: float) -> bool:
    """Corrects times of earlier boots that the collars show to be wrong. Returns if any was."""
    corrected = False
    stepped_boot, stepped_from = read_metadata(db, "doubted_step", ("", 0))
    # Only its own boot can correct a clock module, which is better than the collars' counters.
    db.execute(
        """UPDATE time_settings SET ended = 1
        WHERE by_module AND NOT ended AND NOT doubted AND boot NOT IN (?, ?)""",
        (running_boot, stepped_boot),
    )
    for setting in _open_settings(db):
        if setting.boot == running_boot:
            continue
        # The boots before a step would always speak for the time before it.
        witness = running_boot if setting.boot == stepped_boot else None
        if estimate := boots.estimate_dating(db, setting.boot, trusted_only=True, by=witness):
            offset = estimate.dating.utc_offset_s
            error_s = offset - setting.utc_offset_s
            drift_s = CRYSTAL_DRIFT * (setting.until - setting.since)
            is_wrong = abs(error_s) > MIN_MISTAKE_S + COLLAR_DRIFT * estimate.gap_s + drift_s
            if is_wrong and (not witness or undoes_step(offset, error_s, stepped_from)):
                correct_setting(db, setting, error_s, goes_on=False)
                corrected = True
        if estimate or boots.boot_dating(db, setting.boot) is None:
            end_setting(db, setting)
        elif setting.until > now + MIN_MISTAKE_S:
            db.execute("UPDATE time_settings SET doubted = 1 WHERE id = ?", (setting.id,))
    return corrected


def extend_setting(db: Database, setting_id: int, offset: int, now: int) -> None:
    """Records that a setting still holds, with the offset that it has drifted to."""
    query = "UPDATE time_settings SET utc_offset_s = ?, until = ? WHERE id = ?"
    db.execute(query, (offset, now, setting_id))


def end_setting(db: Database, setting: TimeSetting) -> None:
    """Leaves what a setting dated where it is, for good."""
    db.execute("UPDATE time_settings SET ended = 1 WHERE id = ?", (setting.id,))


def note_untyped(db: Database, setting_id: int, *, untyped: bool = True) -> None:
    """Records whether a setting's time came from a clock, and not from a person."""
    db.execute("UPDATE time_settings SET by_module = ? WHERE id = ?", (untyped, setting_id))


def moved_by(db: Database, setting_id: int) -> int:
    """Returns how far corrections have moved what a setting dated."""
    query = "SELECT total(move_s) FROM time_settings WHERE id = ?"
    return int(db.execute(query, (setting_id,)).fetchone()[0])


def note_phone_agrees(db: Database, setting_id: int) -> None:
    """Marks a typed time as one that earlier boots' times may be corrected by."""
    db.execute("UPDATE time_settings SET by_phone = 1 WHERE id = ?", (setting_id,))


def misdated_boots(db: Database) -> list[UndatedBoot]:
    """Returns the boots whose typed time put them in the future, by an amount that is unknown."""
    rows = db.execute(
        """SELECT boots.id, boot, since - settings.utc_offset_s, until - settings.utc_offset_s,
        settings.id FROM time_settings AS settings JOIN boots USING (boot)
        WHERE doubted AND NOT ended"""
    )
    return [UndatedBoot(*row) for row in rows]


def correct_by_hand(db: Database, setting_id: int, ended: int) -> None:
    """Moves what an earlier boot's typed time dated, so that it ends at the given time."""
    (setting,) = (each for each in _open_settings(db) if each.id == setting_id)
    correct_setting(db, setting, ended - setting.until, goes_on=False)


def move_corrected_tracks(db: Database) -> bool:
    """Moves one step of the tracks that a correction has yet to move. Returns False if none are."""
    found = db.execute(
        """SELECT id, move_to, move_s FROM time_settings WHERE move_to NOTNULL AND EXISTS
        (SELECT 1 FROM tracks WHERE setting_id = time_settings.id AND setting_id > 0)"""
    ).fetchone()
    if found:
        tracks.move_tracks(db, *found)
    return found is not None


def open_setting(db: Database, boot: str) -> TimeSetting | None:
    """Returns the boot's setting that can still be corrected."""
    return next((each for each in _open_settings(db) if each.boot == boot), None)


def _open_settings(db: Database) -> list[TimeSetting]:
    query = f"SELECT {', '.join(TimeSetting._fields)} FROM time_settings WHERE NOT ended"
    return [TimeSetting(*row) for row in db.execute(query)]


def last_event_id(db: Database) -> int:
    """Returns the id of the calendar's latest entry."""
    return int(db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])


def begin_setting(db: Database, boot: str, offset: int, since: int, until: int) -> int:
    """Stores a time that has dated nothing yet, and returns its id."""
    return _store(db, boot, offset, since, until, (), last_event_id(db)).id


def adopt_entries(
    db: Database, boot: str, offset: int, since: int, until: int, last_event: int
) -> TimeSetting:
    """Stores a time that has dated all the entries of its span, and returns it."""
    return _store(db, boot, offset, since, until, _stamps(db, since), last_event)


def _store(
    db: Database,
    boot: str,
    offset: int,
    since: int,
    until: int,
    own: Container[_Stamp],
    last_event: int,
) -> TimeSetting:
    """Stores a setting, with the entries that lie in its future without being its own."""
    foreign = {
        "stamps": [(*stamp, at) for stamp, at in _stamps(db, since).items() if stamp not in own],
        "last_event": last_event,
    }
    query = (
        f"INSERT INTO time_settings ({', '.join(TimeSetting._fields[1:])}) VALUES (?, ?, ?, ?, ?)"
    )
    row = boot, offset, since, until, json.dumps(foreign)
    return TimeSetting(db.execute(query, row).lastrowid or 0, *row)


def correct_setting(db: Database, old: TimeSetting, error_s: int, *, goes_on: bool) -> int:
    """Moves what a setting dated, and returns the id of the one that takes its place, or 0.

    There is one if the time `goes_on` needing a setting, or if other labels lie where these go.
    """
    foreign = json.loads(old.foreign_entries)
    moved = _move_entries(db, old, error_s, {tuple(each) for each in foreign["stamps"]})
    _move_events(db, old, error_s, foreign["last_event"])
    first = min(old.since, tracks.first_dated(db, old.id, 0) or old.since)
    new_id, until = 0, old.until + error_s
    if goes_on or tracks.first_measured(db, first + error_s, until, other_than=old.id):
        offset, since = old.utc_offset_s + error_s, old.since + error_s
        new_id = _store(db, old.boot, offset, since, until, moved, foreign["last_event"]).id
        query = "UPDATE time_settings SET by_module = 1, ended = ? WHERE id = ?"
        db.execute(query, (not goes_on, new_id))
    for query in (
        """UPDATE time_settings SET ended = 1, move_to = :new, move_s = move_s + :error
            WHERE :old IN (id, move_to)""",
        """UPDATE boots SET setting_id = :new, utc_offset_s = utc_offset_s + :error
            WHERE setting_id = :old""",
        f"""INSERT OR IGNORE INTO climate SELECT
            start + CAST(round(:error / {QUARTER_S}.0) AS INTEGER) * {QUARTER_S},
            :new, temperature_c, humidity_percent FROM climate WHERE setting_id = :old""",
        "DELETE FROM climate WHERE setting_id = :old",
    ):
        db.execute(query, {"old": old.id, "new": new_id, "error": error_s})
    # Days that the mistake took for finished are still to come.
    db.execute("DELETE FROM rolled_days WHERE until > ? AND NOT sealed", (old.until + error_s,))
    return new_id


def _stamps(db: Database, since: float) -> dict[_Stamp, float]:
    return {
        (table, column, row_id): at
        for table, columns in DATED_COLUMNS.items()
        for column in columns
        for row_id, at in db.execute(
            f"SELECT rowid, {column} FROM {table} WHERE {column} >= ?", (since,)
        )
    }


def _move_entries(
    db: Database, old: TimeSetting, error_s: int, foreign: set[tuple[object, ...]]
) -> set[_Stamp]:
    rows: dict[tuple[str, int], dict[str, float]] = {}
    for (table, column, row_id), at in _stamps(db, old.since).items():
        # The daemon notes how long a setting held only once a commit, and a request may be timed.
        latest = old.until + (DAY_S if table == "recordings" else MIN_MISTAKE_S)
        if at <= latest and (table, column, row_id, at) not in foreign:
            rows.setdefault((table, row_id), {})[column] = at
    for (table, row_id), stamps in rows.items():
        columns = [
            name for each in stamps for name in (each, *_DEPENDENT_COLUMNS.get((table, each), ()))
        ]
        changes = ", ".join(f"{name} = {name} + :error" for name in columns)
        if table == "alerts":
            changes += f", revision = {next_revisions(db)[0]}"
        query = f"UPDATE OR IGNORE {table} SET {changes} WHERE rowid = :id"
        db.execute(query, {"error": error_s, "id": row_id})
    if any(table in ("cows", "sensor_moves") for table, _ in rows):
        rebuild_assignments(db, (), all_sensors(db))
    return {(table, column, row_id) for (table, row_id), row in rows.items() for column in row}


def _move_events(db: Database, old: TimeSetting, error_s: int, last_foreign_id: int) -> None:
    """Moves the calendar's entries that were made for "today" while the date was wrong."""
    zone = farm_zone(db)
    first, last = local_day(old.since, zone), local_day(old.until, zone)
    errors = {
        (local_day(at + error_s, zone) - local_day(at, zone)).days for at in (old.since, old.until)
    }
    if days := errors.pop() if len(errors) == 1 else round(error_s / DAY_S):
        query = "SELECT id FROM events WHERE id > ? AND day BETWEEN ? AND ? ORDER BY day"
        ids = db.execute(query, (last_foreign_id, first.isoformat(), last.isoformat())).fetchall()
        db.executemany(
            f"UPDATE OR IGNORE events SET day = date(day, '{days} days') WHERE id = ?",
            ids if days < 0 else reversed(ids),  # so that none runs into the next
        )
