"""Keeps track of what each destination has yet to be sent.

Nothing is copied into a queue. A summary or alert that changes gets a higher revision, and a
destination's outbox is whatever lies above the revision it has acknowledged.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gateway.herd.days import HOUR_S
from gateway.herd.summary import QUARTER_S, Summary
from gateway.messages.problems import problem_text, verbatim
from gateway.reason import Reason
from gateway.store.database import Database
from gateway.store.summaries import SUMMARY_COLUMNS, summary_from_row

Stream = Literal["alerts", "summaries"]  # each is also the name of its table
STREAMS: tuple[Stream, ...] = ("alerts", "summaries")
MAX_COUNTED = 1_000_000  # 50 days of 200 cows; counting on would slow every look at the status

_DATED_BY = {"alerts": "updated", "summaries": "start"}
_IN_SETTINGS = "destination_id IN (SELECT id FROM destinations WHERE in_settings)"
_AT = "destination_id = ? AND stream = ?"
# A phone passes over the other revisions in its outbox, so they are not counted as its backlog.
_NOT_YET_NOTIFIED = """closed IS NULL AND verdict IS NULL AND NOT EXISTS (SELECT 1 FROM told
    WHERE destination_id = ?1 AND alert_id = alerts.id AND told.urgent >= alerts.urgent)"""


class Cursor(NamedTuple):
    """A cursor names one destination's position in one stream. Its row is in the table `places`."""

    destination_id: int
    stream: Stream


class DestinationEntry(NamedTuple):
    """An entry describes a destination in the settings."""

    name: str
    kind: str
    fingerprint: str
    history_days: int  # what it starts with
    streams: tuple[Stream, ...] = STREAMS  # of the others it only ever wants the present


class Registration(NamedTuple):
    """A registration identifies a destination in the database, and at a broker."""

    id: int
    token: str


@dataclass(frozen=True, slots=True)
class DestinationState:
    """A state says how sending to one destination goes. Its times are UTC seconds."""

    name: str
    kind: str
    backlog: int  # summaries and alerts; if MAX_COUNTED or more, it is at least this
    oldest_unsent: int | None  # the date of the record that has waited longest
    last_success: int | None
    failure: Reason | None  # None once it works again
    failing_since: int | None
    set_aside: int

    @property
    def last_error(self) -> str | None:
        """Returns the failure in the reader's language."""
        return problem_text(self.failure) if self.failure else None


class SetAside(NamedTuple):
    """This is a record that a destination refused for good."""

    destination: str
    stream: Stream
    cow: str | None
    at: int
    reason: str


def destination_states(db: Database) -> list[DestinationState]:
    """Returns, by name, the destinations that were in the settings at the last start."""
    query = "SELECT id, name, kind FROM destinations WHERE in_settings ORDER BY name"
    return [_state(db, *row) for row in db.execute(query).fetchall()]


def holds_unsent(db: Database, start: int, until: int) -> bool:
    """Returns whether a summary in this span is unsent or set aside, so that it must be kept."""
    theirs = f"stream = 'summaries' AND {_IN_SETTINGS}"
    query = f"""SELECT 1 FROM summaries WHERE start >= ? AND start < ? AND (
        revision > (SELECT min(acknowledged) FROM places WHERE {theirs})
        OR revision IN (SELECT revision FROM set_aside WHERE {theirs}))"""
    return db.execute(query, (start, until)).fetchone() is not None


def register(db: Database, entries: Sequence[DestinationEntry]) -> dict[str, Registration]:
    """Makes these the destinations. Any other keeps its cursors, but holds back no deletion."""
    names = [entry.name for entry in entries]
    listed = f"name IN ({', '.join('?' * len(names))})"
    db.execute(f"UPDATE destinations SET in_settings = 0 WHERE in_settings AND NOT {listed}", names)
    return {entry.name: _register(db, entry) for entry in entries}


def registrations(db: Database, kinds: Mapping[str, str]) -> dict[str, Registration]:
    """Returns, without writing, those of the named destinations that are already registered."""
    rows = db.execute("SELECT name, kind, id, token FROM destinations")
    return {name: Registration(*row) for name, kind, *row in rows if kinds.get(name) == kind}


def acknowledged(db: Database, cursor: Cursor) -> int:
    """Returns the revision above which the outbox lies."""
    query = f"SELECT coalesce(acknowledged, 0) FROM places WHERE {_AT}"
    return int(db.execute(query, cursor).fetchone()[0])


def newest_revision(db: Database, stream: Stream) -> int:
    """Returns the highest revision in a stream, or 0."""
    return int(db.execute(f"SELECT coalesce(max(revision), 0) FROM {stream}").fetchone()[0])


def oldest_unsent(db: Database, cursor: Cursor) -> int | None:
    """Returns the date of the record that has waited longest, if any waits."""
    query = f"""SELECT {_DATED_BY[cursor.stream]} FROM {cursor.stream}
        WHERE revision > (SELECT acknowledged FROM places WHERE {_AT}) ORDER BY revision LIMIT 1"""
    row = db.execute(query, cursor).fetchone()
    return None if row is None else row[0]


def summaries_after(db: Database, revision: int, limit: int) -> list[Summary]:
    """Returns the next summaries above a revision, in the order of their revisions."""
    query = f"SELECT {SUMMARY_COLUMNS} FROM summaries WHERE revision > ? ORDER BY revision LIMIT ?"
    return [summary_from_row(row) for row in db.execute(query, (revision, limit))]


def hours_after(db: Database, revision: int, limit: int) -> list[tuple[int, int, int]]:
    """Returns each changed hour of a cow once: its start, her id, and its highest revision."""
    hour = f"changed.start / {HOUR_S} * {HOUR_S}"
    quarters = ", ".join(f"{hour} + {offset}" for offset in range(0, HOUR_S, QUARTER_S))
    query = f"""SELECT {hour}, cow_id, revision FROM summaries AS changed
        WHERE revision > ? AND NOT EXISTS (SELECT 1 FROM summaries
            WHERE start IN ({quarters}) AND cow_id = changed.cow_id
            AND +revision > changed.revision)
        ORDER BY revision LIMIT ?"""
    return db.execute(query, (revision, limit)).fetchall()


def advance(db: Database, cursor: Cursor, after: int, up_to: int) -> None:
    """Moves a cursor on, unless the user has rewound it while those revisions were being sent."""
    query = f"UPDATE places SET acknowledged = ? WHERE {_AT} AND acknowledged = ?"
    db.execute(query, (up_to, *cursor, after))


def save_refusals(
    db: Database, cursor: Cursor, first: int, last: int, reasons: Mapping[int, str], *, resent: bool
) -> None:
    """Sets aside those of the revisions just sent that have a reason, and clears the others."""
    query = f"DELETE FROM set_aside WHERE {_AT} AND revision BETWEEN ? AND ? AND resend >= ?"
    db.execute(query, (*cursor, first, last, resent))
    db.executemany(
        "INSERT OR REPLACE INTO set_aside VALUES (?, ?, ?, ?, 0)",
        ((*cursor, *refusal) for refusal in reasons.items()),
    )


def to_resend(db: Database, cursor: Cursor, limit: int) -> list[int]:
    """Returns the refused revisions that the user wants offered again."""
    query = f"""SELECT revision FROM set_aside INDEXED BY set_aside_to_resend
        WHERE {_AT} AND resend ORDER BY revision LIMIT ?"""
    return [revision for (revision,) in db.execute(query, (*cursor, limit))]


def last_success(db: Database, cursor: Cursor) -> int | None:
    """Returns when something was last delivered, if ever."""
    query = f"SELECT last_success FROM places WHERE {_AT}"
    moment: int | None = db.execute(query, cursor).fetchone()[0]
    return moment


def is_failing(db: Database, cursor: Cursor) -> bool:
    """Returns whether the last attempt to send failed."""
    return (
        db.execute(f"SELECT last_error FROM places WHERE {_AT}", cursor).fetchone()[0] is not None
    )


def note_success(db: Database, cursor: Cursor, now: float) -> None:
    """Stores the time of a delivery."""
    db.execute(f"UPDATE places SET last_success = ? WHERE {_AT}", (int(now), *cursor))


def note_error(db: Database, cursor: Cursor, error: Reason | None, now: float) -> None:
    """Stores why sending fails, or with None that it works. No change costs no write."""
    db.execute(
        """UPDATE places
        SET last_error = ?3, failing_since = iif(?3 IS NULL, NULL, coalesce(failing_since, ?4))
        WHERE destination_id = ?1 AND stream = ?2 AND last_error IS NOT ?3""",
        (*cursor, json.dumps(error) if error else None, int(now)),
    )


def notified(db: Database, destination_id: int, alert_ids: Sequence[str]) -> dict[str, bool]:
    """Returns those of the alerts that a phone has heard of, and whether each was urgent then."""
    query = """SELECT alert_id, urgent FROM told
        WHERE destination_id = ? AND alert_id IN (SELECT value FROM json_each(?))"""
    return dict(db.execute(query, (destination_id, json.dumps(alert_ids))))


def save_notified(db: Database, destination_id: int, alerts: Iterable[tuple[str, bool]]) -> None:
    """Stores the ids of alerts that a phone has heard of, and whether each was urgent."""
    rows = ((destination_id, *alert) for alert in alerts)
    db.executemany("INSERT OR REPLACE INTO told VALUES (?, ?, ?)", rows)


def rewind(db: Database, name: str, since: int) -> None:
    """Puts every record from that time on back in this destination's outbox."""
    for stream in STREAMS:
        db.execute(
            """UPDATE places SET acknowledged = min(acknowledged, ?)
            WHERE stream = ? AND destination_id = (SELECT id FROM destinations WHERE name = ?)""",
            (_revision_before(db, stream, since), stream, name),
        )


def all_set_aside(db: Database, name: str) -> Iterator[SetAside]:
    """Yields the records that a destination refused, unless they have been revised since."""
    for stream in STREAMS:
        rows = db.execute(
            f"""SELECT destinations.name, stream, cows.name, {_DATED_BY[stream]}, reason
            FROM destinations JOIN set_aside ON destination_id = destinations.id
            CROSS JOIN {stream} USING (revision) LEFT JOIN cows ON cows.id = cow_id
            WHERE destinations.name = ? AND stream = ? ORDER BY revision""",
            (name, stream),
        )
        yield from map(SetAside._make, rows)


def resend_set_aside(db: Database, name: str) -> None:
    """Marks a destination's refused records to be offered again."""
    db.execute("UPDATE set_aside SET resend = 1 WHERE destination_id = ?", (_id(db, name),))


def discard_set_aside(db: Database, name: str) -> None:
    """Gives up on a destination's refused records."""
    db.execute("DELETE FROM set_aside WHERE destination_id = ?", (_id(db, name),))


def request_sync(db: Database, name: str) -> None:
    """Asks the daemon to send to a destination now."""
    db.execute("UPDATE destinations SET asked = asked + 1 WHERE name = ?", (name,))


def open_requests(db: Database) -> dict[str, int]:
    """Returns by destination the number of the sync request that awaits an answer."""
    query = "SELECT name, asked FROM destinations WHERE in_settings AND asked > answered"
    return dict(db.execute(query))


def answer_request(db: Database, name: str, number: int) -> None:
    """Stores that the daemon has acted on a sync request."""
    query = "UPDATE destinations SET answered = max(answered, ?) WHERE name = ?"
    db.execute(query, (number, name))


def _id(db: Database, name: str) -> int:
    return int(db.execute("SELECT id FROM destinations WHERE name = ?", (name,)).fetchone()[0])


def _register(db: Database, entry: DestinationEntry) -> Registration:
    # A new name at a known address is the same destination, which keeps its place.
    db.execute(
        """UPDATE destinations SET name = ?1
        WHERE NOT EXISTS (SELECT 1 FROM destinations WHERE name = ?1) AND id = (
            SELECT max(id) FROM destinations
            WHERE NOT in_settings AND kind = ?2 AND fingerprint = ?3)""",
        entry[:3],
    )
    (row,) = db.execute(
        """INSERT INTO destinations (name, kind, fingerprint, in_settings) VALUES (?1, ?2, ?3, 1)
        ON CONFLICT (name) DO UPDATE SET kind = ?2, fingerprint = ?3, in_settings = 1
        RETURNING id, token""",
        entry[:3],
    ).fetchall()
    registration = Registration(*row)
    for stream in STREAMS:
        cursor = Cursor(registration.id, stream)
        db.execute("INSERT OR IGNORE INTO places (destination_id, stream) VALUES (?, ?)", cursor)
        if stream not in entry.streams:
            db.execute(f"UPDATE places SET acknowledged = NULL WHERE {_AT}", cursor)
            db.execute(f"DELETE FROM set_aside WHERE {_AT}", cursor)
        elif db.execute(
            f"SELECT 1 FROM places WHERE {_AT} AND acknowledged IS NULL", cursor
        ).fetchone():
            # Counted back from the last summary, as the time may not be known yet.
            latest = db.execute("SELECT coalesce(max(start), 0) FROM summaries").fetchone()[0]
            before = _revision_before(db, stream, latest - entry.history_days * 24 * HOUR_S)
            db.execute(f"UPDATE places SET acknowledged = ? WHERE {_AT}", (before, *cursor))
    return registration


def _revision_before(db: Database, stream: Stream, since: int) -> int:
    """Returns the highest revision that leaves everything from that time on above it."""
    recent = "start >= ?" if stream == "summaries" else "closed IS NULL OR closed >= ?"
    query = f"SELECT min(+revision) FROM {stream} WHERE {recent}"
    (first,) = db.execute(query, (since,)).fetchone()
    return newest_revision(db, stream) if first is None else int(first) - 1


def _state(db: Database, destination_id: int, name: str, kind: str) -> DestinationState:
    cursors = [Cursor(destination_id, stream) for stream in STREAMS]
    (alerts, alert_date), (summaries, summary_date) = (_backlog(db, c, kind) for c in cursors)
    succeeded, failing_since = db.execute(
        "SELECT max(last_success), min(failing_since) FROM places WHERE destination_id = ?",
        (destination_id,),
    ).fetchone()
    errors = db.execute(
        "SELECT last_error FROM places WHERE destination_id = ? AND last_error IS NOT NULL",
        (destination_id,),
    ).fetchall()
    set_aside = "SELECT count(*) FROM set_aside CROSS JOIN {} USING (revision) WHERE " + _AT
    return DestinationState(
        name,
        kind,
        backlog=alerts + summaries,
        oldest_unsent=min(
            (at for at in (alert_date, summary_date) if at is not None), default=None
        ),
        last_success=succeeded,
        failure=_failure(errors[0][0]) if errors else None,
        failing_since=failing_since,
        set_aside=sum(db.execute(set_aside.format(c.stream), c).fetchone()[0] for c in cursors),
    )


def _failure(stored: str) -> Reason:
    # Version 0.1.0 stored sentences.
    return Reason(*json.loads(stored)) if stored.startswith('["') else verbatim(stored)


def _backlog(db: Database, cursor: Cursor, kind: str) -> tuple[int, int | None]:
    wanted = _NOT_YET_NOTIFIED if (kind, cursor.stream) == ("phone", "alerts") else "1"
    unsent = f"""FROM {cursor.stream} WHERE {wanted} AND revision >
        (SELECT acknowledged FROM places WHERE destination_id = ?1 AND stream = ?2)"""
    count = f"SELECT count(*) FROM (SELECT 1 {unsent} LIMIT {MAX_COUNTED})"
    first = f"SELECT {_DATED_BY[cursor.stream]} {unsent} ORDER BY revision LIMIT 1"
    records, oldest = db.execute(f"SELECT ({count}), ({first})", cursor).fetchone()
    return records, oldest
