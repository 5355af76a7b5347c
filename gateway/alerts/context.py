"""Holds what the rules are given each time that they judge the herd."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, tzinfo
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from gateway.alerts.alert import Alert, Kind
from gateway.alerts.baseline import Baseline, Comparison, LongBaseline, compare
from gateway.alerts.episodes import Episodes
from gateway.alerts.groups import Groups
from gateway.alerts.history import Floats, HerdHistory, Mask, Measure, Numbers
from gateway.alerts.parameters import Parameters
from gateway.alerts.settings import AlertSettings
from gateway.herd.calendar import Stage
from gateway.herd.days import DAY_S

T = TypeVar("T")

# Hardly any cow calves more days than this before her due date.
CLOSE_UP_DAYS = 14
# An alert stays open this long on a cow that can no longer be judged.
KEEP_OPEN_S = 2 * DAY_S


class HerdColumns:
    """Herd columns are the cows of one day, each of which is a column of every array."""

    def __init__(
        self, day: date, ids: Sequence[int], groups: Sequence[str | None], stages: Sequence[Stage]
    ) -> None:
        self.day, self.ids, self.group_names, self.stages = day, ids, groups, stages
        self.column_of = {cow: column for column, cow in enumerate(ids)}
        self.groups = Groups(groups)
        self.days_fresh = self._days_since([stage.calved for stage in stages])
        self.days_dry = self._days_since([stage.dried_off for stage in stages])
        self.days_overdue = self._days_since([stage.due for stage in stages])
        self.close_up: Mask = self.days_overdue >= -CLOSE_UP_DAYS

    def _days_since(self, days: Sequence[date | None]) -> Floats:
        return np.array([(self.day - day).days if day else np.nan for day in days])


@dataclass(frozen=True, slots=True)
class RuleContext:
    """A rule context is the herd, its history and its baselines as of the end of one span."""

    herd: HerdColumns
    history: HerdHistory
    baselines: Mapping[Measure, Baseline]
    long_baselines: Mapping[Measure, LongBaseline]
    episodes: Episodes
    settings: AlertSettings
    parameters: Parameters
    zone: tzinfo
    span_s: int
    last_span: int
    utc_offset: int  # in spans
    end: int  # of the last span, in UTC seconds
    now: int
    # A back-test has the rest of the day's spans already, so it works out their arrays at once.
    # The contexts up to `final_span` share those, and each is shown only its own past.
    final_span: int
    shared: dict[object, tuple[int, Any]]  # each with its first span

    def spans_in(self, seconds: int) -> int:
        """Returns how many spans make up that time, and at least one."""
        return max(1, round(seconds / self.span_s))

    def last_spans(self, seconds: int) -> Numbers:
        """Returns the numbers of the latest spans that make up that time."""
        return np.arange(1 - self.spans_in(seconds), 1) + self.last_span

    def by_span(
        self, key: object, seconds: int, work_out: Callable[["RuleContext", int], Sequence[Any]]
    ) -> list[Any]:
        """Returns the latest rows of arrays that have one for each span.

        `work_out` is given a context and a number of spans, and returns the arrays up to its end.
        No row may depend on a later span.
        """
        first = self.last_span + 1 - self.spans_in(seconds)
        if key not in self.shared or first < self.shared[key][0]:
            final = replace(self, last_span=self.final_span)
            self.shared[key] = first, work_out(final, self.final_span + 1 - first)
        start, arrays = self.shared[key]
        return [each[first - start : self.last_span + 1 - start] for each in arrays]

    def once(self, key: str, work_out: Callable[["RuleContext"], T]) -> T:
        """Returns something that depends only on the baselines, and not on the span."""
        if key not in self.shared:
            self.shared[key] = 0, work_out(self)
        result: T = self.shared[key][1]
        return result

    def recent(self, measure: Measure, seconds: int) -> Comparison:
        """Returns a measure's latest spans beside what her baseline expects."""

        def work_out(final: RuleContext, count: int) -> Comparison:
            spans = final.last_spans(count * self.span_s)
            return compare(self.history, measure, self.baselines[measure], spans, self.utc_offset)

        return Comparison(*self.by_span(measure, seconds, work_out))

    def cows_to_judge(self, kind: Kind, suspect: Mask) -> Iterator[tuple[int, int, Alert | None]]:
        """Yields the column, id and open alert of each cow that is suspect or has one."""
        existing = self.episodes.open_by_cow(kind)
        columns = {self.herd.column_of[cow] for cow in existing if cow in self.herd.column_of}
        for column in sorted(columns.union(np.flatnonzero(suspect).tolist())):
            cow = self.herd.ids[column]
            yield column, cow, existing.get(cow)

    def had_alert(self, kind: Kind, cow: int, within_s: int) -> bool:
        """Returns whether her last alert of that kind is open, or closed within that time."""
        last = self.episodes.latest(kind, cow)
        return last is not None and (last.closed is None or self.end - last.closed < within_s)

    def keep_open(self, existing: Alert | None) -> list[Alert]:
        """Returns an open alert for a while longer, for a cow that cannot be judged."""
        return [existing] if existing and self.end - existing.updated < KEEP_OPEN_S else []


def strength(figure: float, faint: float, plain: float) -> int:
    """Returns 20 for a sign that is just enough and 100 for the plainest, in steps of five."""
    share = min(max((float(figure) - faint) / (plain - faint), 0), 1)
    return 20 + 5 * round(16 * share)


def rounded(figure: SupportsFloat, digits: int = 2) -> float:
    """Returns a figure from an array as a plain number that can be stored as JSON."""
    return round(float(figure), digits) if math.isfinite(figure) else 0.0
