"""Makes the table of totals for `herdgate report` and the barn page's download."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import islice
from typing import Any, Literal

from gateway.errors import HerdgateError, with_command
from gateway.herd.days import day_span, each_day, iso_time, local_day
from gateway.herd.summary import MEASURES, QUARTER_S, Summary
from gateway.i18n import _
from gateway.spreadsheet import csv_text
from gateway.store import summaries
from gateway.store.cows import all_cows, cows_named, find_groups
from gateway.store.database import Database
from gateway.store.metadata import farm_zone

Resolution = Literal["day", "hour", "quarter"]

ROWS_PER_CHUNK = 250
MAX_CACHED_CELLS = 50_000  # for each column


class Report:
    """A row for each cow and span of time in which she was observed, in order of time."""

    def __init__(
        self,
        db: Database,
        cow: str | None = None,
        first: date | None = None,
        last: date | None = None,
        resolution: Resolution = "day",
        groups: Sequence[str] = (),
        *,
        with_details: bool = False,
    ) -> None:
        """Chooses the cows by name and by their present group. The details are group and tag."""
        if first and last and first > last:
            problem = _(
                "The report would begin on {first:date}, after its end on {last:date}.",
                first=first,
                last=last,
            )
            raise HerdgateError(problem)
        cows = list(all_cows(db).values()) if cow is None else cows_named(db, cow)
        if cow is not None and not cows:
            problem = _("There has never been a cow {name!r}.", name=cow)
            raise HerdgateError(with_command(problem, "`herdgate cow list` shows them."))
        if wanted := find_groups(db, groups):
            cows = [each for each in cows if each.group in wanted]
        cows.sort(key=lambda each: (len(each.name), each.name, each.id))
        summaries.bring_up_to_date(db)
        self._db, self._zone, self._resolution = db, farm_zone(db), resolution
        self._first, self._last = first or date.min, last or date.max
        self._only = cows[0].id if len(cows) == 1 else None
        self._own_behaviours = summaries.other_behaviours(db)
        self._measures = [*MEASURES, *(f"{name}_min" for name in self._own_behaviours)]
        # These are each cow's cells before and after her measures.
        self._cows = {
            each.id: (each.name, [each.uid, *(each.group, each.ear_tag) * with_details])
            for each in cows
        }
        when = "date" if resolution == "day" else "start"
        self.columns = [
            "cow",
            when,
            *self._measures,
            "cow_uid",
            *("group", "ear_tag") * with_details,
        ]

    def rows(self) -> Iterator[list[object]]:
        """Yields the rows."""
        for when, totals in self._spans():
            by_cow = {total.cow_id: total for total in totals if total.observed_min}
            for cow_id, (name, last_cells) in self._cows.items() if by_cow else ():
                if total := by_cow.get(cow_id):
                    yield [name, when, *map(total.measures().get, self._measures), *last_cells]

    def csv_chunks(self) -> Iterator[str]:
        """Yields the header and the rows as CSV, a few hundred rows at a time."""
        yield csv_text([self.columns])
        if self._resolution == "quarter" and len(self._cows) > 1:
            yield from self._quarter_chunks()
            return
        rows = self.rows()
        while batch := list(islice(rows, ROWS_PER_CHUNK)):
            yield csv_text(batch)

    def _quarter_chunks(self) -> Iterator[str]:
        """Looks up each stored value's text, since a quarter-hour has few possible values."""
        caches = [_CellCache(partial(_measure_cell, name)) for name in MEASURES]
        caches.append(_CellCache(self._own_minutes))
        cows = [
            (cow_id, _cells([name])[1:], _cells(last_cells))
            for cow_id, (name, last_cells) in self._cows.items()
        ]
        for start, _until in self._steps(QUARTER_S):
            when = iso_time(start, self._zone)
            cow_ids, *columns = summaries.stored_measures(self._db, start)
            cells = (map(c.__getitem__, each) for c, each in zip(caches, columns, strict=True))
            rows = dict(zip(cow_ids, map("".join, zip(*cells, strict=True)), strict=True))
            yield "".join(
                [f"{name},{when}{rows[cow]}{end}\n" for cow, name, end in cows if cow in rows]
            )

    def _own_minutes(self, stored: str | None) -> str:
        minutes = json.loads(stored or "{}")
        own = (minutes.get(name) for name in self._own_behaviours)
        return "".join("," if each is None else f",{round(each, 2)}" for each in own)

    def _days(self) -> tuple[date, date]:
        """Returns the first and last day that were asked for and may have data."""
        if (recorded := summaries.recorded_span(self._db)) is None:
            return date.max, date.min
        first, last = (local_day(moment, self._zone) for moment in recorded)
        return max(self._first, first), min(self._last, last)

    def _steps(self, step_s: int) -> Iterator[tuple[int, int]]:
        for day in each_day(*self._days()):
            start, until = day_span(day, self._zone)
            yield from ((at, min(at + step_s, until)) for at in range(start, until, step_s))

    def _spans(self) -> Iterator[tuple[str, list[Summary]]]:
        db, zone, hourly = self._db, self._zone, self._resolution == "hour"
        if self._resolution == "day":
            for day, totals in summaries.daily_totals(db, *self._days(), zone, self._only):
                yield day.isoformat(), totals
            return
        read = summaries.totals if hourly else summaries.quarters
        for start, until in self._steps(3600 if hourly else QUARTER_S):
            yield iso_time(start, zone), list(read(db, start, until, self._only))


class _CellCache(dict[Any, str]):
    """The CSV text of a column's stored values, each of which is formatted once."""

    def __init__(self, format_value: Callable[[Any], str]) -> None:
        self._format = format_value

    def __missing__(self, value: Any) -> str:
        if len(self) > MAX_CACHED_CELLS:
            self.clear()
        return self.setdefault(value, self._format(value))


def _cells(values: Sequence[object]) -> str:
    """Returns values as CSV, each with a comma before it."""
    return csv_text([["", *values]])[:-1]


def _measure_cell(name: str, stored: Any) -> str:
    """Returns a stored value as `Summary.measures` gives it, with a comma before it."""
    if stored is not None and name.endswith("_min"):
        return f",{round(stored / 60, 2)}"
    if stored is not None and name == "activity":
        return f",{stored / 100}"
    return _cells([stored])
