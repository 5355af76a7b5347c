"""Tells the alert rules which cows an entry has changed, and which alerts an entry has closed."""

from collections.abc import Collection, Iterable

from gateway.alerts.alert import Alert
from gateway.store.database import Database

_CLOSED_AFTER = "EXISTS (SELECT 1 FROM alerts WHERE id = alert_id AND closed > ?)"


def mark_edited(db: Database, cow_ids: Iterable[int]) -> None:
    """Asks the rules to look at these cows again."""
    db.executemany("INSERT OR IGNORE INTO edited_cows VALUES (?)", [(cow,) for cow in cow_ids])


def edited_cows(db: Database) -> set[int]:
    """Returns the ids of the cows that were edited since the rules last reviewed them."""
    return {cow_id for (cow_id,) in db.execute("SELECT cow_id FROM edited_cows")}


def last_additions(db: Database) -> tuple[int | None, ...]:
    """Returns ids that change whenever a cow or an event is added, or an entry is made."""
    query = """SELECT (SELECT max(id) FROM cows), (SELECT max(id) FROM events),
        (SELECT max(id) FROM entry_changes)"""
    return tuple(db.execute(query).fetchone())


def finish_review(db: Database, closed: Iterable[Alert], keep_after: int) -> None:
    """Clears the edited cows, and remembers the alerts that their entries closed.

    It forgets those that have opened again, or that closed before `keep_after`.
    """
    db.execute("DELETE FROM edited_cows")
    rows = [(alert.id, alert.cow_id) for alert in closed]
    db.executemany("INSERT OR IGNORE INTO withdrawn_alerts VALUES (?, ?)", rows)
    db.execute(f"DELETE FROM withdrawn_alerts WHERE NOT {_CLOSED_AFTER}", (keep_after,))


def withdrawn_alerts(db: Database, cow_ids: Collection[int], closed_after: int) -> set[str]:
    """Returns the ids of these cows' alerts that an entry closed after that time."""
    query = f"SELECT alert_id, cow_id FROM withdrawn_alerts WHERE {_CLOSED_AFTER}"
    rows = db.execute(query, (closed_after,)) if cow_ids else ()
    return {alert_id for alert_id, cow_id in rows if cow_id in cow_ids}
