"""Converts between UTC and the farm's days, which have 23 or 25 hours when the clocks change."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

HOUR_S, DAY_S, DAY_MIN = 3600, 86_400, 1440  # These are of a day on which no clock changes.


def local_day(moment: float, zone: tzinfo) -> date:
    """Returns the farm's date at a moment."""
    return datetime.fromtimestamp(moment, zone).date()


def day_span(day: date, zone: tzinfo) -> tuple[int, int]:
    """Returns the first second of this day and of the next, in UTC seconds."""
    start, until = (datetime.combine(day + timedelta(n), time(), zone) for n in (0, 1))
    return int(start.timestamp()), int(until.timestamp())


def each_day(first: date, last: date) -> Iterator[date]:
    """Yields the dates from the first to the last, both included."""
    return (first + timedelta(n) for n in range((last - first).days + 1))


def iso_time(moment: float, zone: ZoneInfo | None = None) -> str:
    """Returns a moment in ISO 8601, to the second. It is in UTC unless a zone is given."""
    return (
        datetime.fromtimestamp(moment, zone or UTC)
        .isoformat(timespec="seconds")
        .replace("+00:00", "Z")
    )
