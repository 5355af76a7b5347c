"""Works out a herd's service rate, conception rate and 21-day pregnancy rate from its calendar.

docs/farmer/work-lists.md gives the definitions.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import date, timedelta
from typing import NamedTuple

from gateway.herd.calendar import GESTATION, Event, without_services_in_calf

PERIOD_DAYS = 21
MIN_ELIGIBLE_DAYS = 11  # This is more than half of a period.
SAME_HEAT = timedelta(2)  # A cow that is served again this soon counts as served once.
# Failures show sooner than pregnancies do, so the results of the last two cycles would be too low.
RESULTS_AFTER = timedelta(2 * PERIOD_DAYS)
SPELL_ENDS = ("pregnant", "abortion", "calved", "do-not-breed", "left")
CARRIED_DAYS = range(250, 311)  # A calving this long after a service shows that it held.


@dataclass(slots=True)
class BreedingCounts:
    """The counts behind the rates, for one period or for several together."""

    eligible: int = 0
    served: int = 0
    services: int = 0  # Only those whose result is known count here.
    conceptions: int = 0
    eligible_with_result: int = 0
    pregnant: int = 0

    def percentages(self) -> dict[str, float | None]:
        """Returns the three rates. One with nothing to count is None."""
        shares = {
            "service_percent": (self.served, self.eligible),
            "conception_percent": (self.conceptions, self.services),
            "pregnancy_percent": (self.pregnant, self.eligible_with_result),
        }
        return {name: round(100 * n / of, 1) if of else None for name, (n, of) in shares.items()}


class BreedingPeriod(NamedTuple):
    """A period of 21 days, with its counts."""

    first: date
    last: date
    counts: BreedingCounts


class _Service(NamedTuple):
    day: date
    held: bool | None  # None means that nothing has shown it yet.


class _OpenSpell(NamedTuple):
    """The days on which a cow could be served, with the services since she was last in calf."""

    first: date
    last: date
    services: list[_Service]


def breeding_periods(
    calendars: Iterable[Sequence[Event]], today: date, periods: int, waiting_days: int
) -> list[BreedingPeriod]:
    """Returns the periods that end with yesterday, oldest first, from each cow's events."""
    start = today - timedelta(periods * PERIOD_DAYS)
    firsts = [start + timedelta(n * PERIOD_DAYS) for n in range(periods)]
    table = [BreedingPeriod(day, day + timedelta(20), BreedingCounts()) for day in firsts]
    for events in map(without_services_in_calf, calendars):
        for spell in _open_spells([each for each in events if each.day <= today], waiting_days):
            earliest = min([spell.first, *(service.day for service in spell.services)])
            reached = ((day - start).days // PERIOD_DAYS for day in (earliest, spell.last))
            for period in table[max(next(reached), 0) : max(next(reached) + 1, 0)]:
                _count(spell, period, has_results=today - period.last >= RESULTS_AFTER)
    return table


def total_counts(periods: Iterable[BreedingPeriod]) -> BreedingCounts:
    """Returns the periods' counts added up."""
    each = [period.counts for period in periods]
    return BreedingCounts(*(sum(getattr(c, f.name) for c in each) for f in fields(BreedingCounts)))


def _count(spell: _OpenSpell, period: BreedingPeriod, *, has_results: bool) -> None:
    counts = period.counts
    services = [each for each in spell.services if period.first <= each.day <= period.last]
    counted = [each for each in services if each.day >= spell.first]
    days = (min(spell.last, period.last) - max(spell.first, period.first)).days + 1
    eligible = days >= MIN_ELIGIBLE_DAYS or bool(counted)
    counts.eligible += eligible
    counts.served += bool(counted)
    if has_results:
        counts.services += sum(each.held is not None for each in services)
        counts.conceptions += sum(each.held is True for each in services)
        counts.eligible_with_result += eligible and all(each.held is not None for each in counted)
        counts.pregnant += any(each.held for each in counted)


def _open_spells(events: Sequence[Event], waiting_days: int) -> Iterator[_OpenSpell]:
    """Yields a spell for each calving, and for each pregnancy that she lost after one."""
    first: date | None = None  # It is None for a heifer, and while she is in calf or not bred.
    served: list[date] = []
    waiting_ends: date | None = None
    failed_by, is_bred = date.min, True
    # A check comes before a service on the same day, because it is about the service before.
    for event in sorted(events, key=lambda each: (each.day, each.kind == "inseminated")):
        day, kind = event.day, event.kind
        is_bred = kind in ("inseminated", "calved") or (is_bred and kind != "do-not-breed")
        is_open = is_bred and kind in ("inseminated", "not-pregnant", "abortion")
        if is_open and waiting_ends and not first:
            first, served = max(day, waiting_ends), []
        if first and kind == "inseminated" and not (served and day - served[-1] <= SAME_HEAT):
            served.append(day)
        elif kind == "not-pregnant":
            failed_by = day
        elif first and kind in SPELL_ENDS and (served or first != day):
            yield _ended_spell(first, served, failed_by, event)
            first, served = (day if kind == "abortion" else None), []
        if kind == "calved":
            first = waiting_ends = day + timedelta(waiting_days)
        elif kind == "left":
            waiting_ends = None
    if first:
        held = False if served and served[-1] < failed_by else None
        yield _OpenSpell(first, date.max, _services(served, held))


def _ended_spell(first: date, served: list[date], failed_by: date, end: Event) -> _OpenSpell:
    """Returns the spell that this event ended. A pregnancy ends it on the day of conception."""
    untested = bool(served) and served[-1] >= failed_by
    if end.kind in ("do-not-breed", "left"):
        return _OpenSpell(first, end.day, _services(served, None if untested else False))
    if untested and (end.kind != "calved" or (end.day - served[-1]).days in CARRIED_DAYS):
        return _OpenSpell(first, served[-1], _services(served, True))
    # The service that held was never entered, as with a bull, so its day is estimated.
    conceived = end.day - (GESTATION if end.kind == "calved" else RESULTS_AFTER)
    return _OpenSpell(first, max([conceived, *served]), _services(served, False))


def _services(days: list[date], last_held: bool | None) -> list[_Service]:
    return [_Service(day, last_held if day == days[-1] else False) for day in days]
