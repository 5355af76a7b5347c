"""Feeds past summaries to the rules in order of time, so that they know only what was known."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from itertools import groupby

import numpy as np

from gateway.alerts import heat_stress
from gateway.alerts.alert import Alert
from gateway.alerts.context import HerdColumns
from gateway.alerts.engine import DETAIL_S, AlertEngine
from gateway.alerts.episodes import Episodes
from gateway.alerts.history import Numbers, Rows, joined, middles
from gateway.alerts.parameters import FITTED, Parameters
from gateway.alerts.settings import AlertSettings
from gateway.herd.calendar import Event, stage_on
from gateway.herd.days import DAY_S, HOUR_S
from gateway.herd.identity import CowIndex
from gateway.herd.matching import without_earlier_cows
from gateway.herd.summary import QUARTER_S


@dataclass(frozen=True)
class Past:
    """A past is a herd's summaries, with the calendar and climate that go with them."""

    batches: Iterable[Rows]  # in order of their rows' middles, which need no order within one
    names: Mapping[int, str]
    zone: tzinfo
    groups: Mapping[int, str] = field(default_factory=dict)  # by their `text_codes`
    events: Sequence[Event] = ()
    climate: Sequence[heat_stress.Reading] = ()
    row_s: int = QUARTER_S  # the longest
    origin: int = 0  # a time at which such a row starts
    index: CowIndex | None = None  # of a gateway's own cows, whose numbers may have been reused


def backtest(past: Past, settings: AlertSettings, parameters: Parameters = FITTED) -> list[Alert]:
    """Returns every alert as it last stood, in the order raised."""
    return _Replay(past, settings, parameters).run()


class _Replay:
    def __init__(self, past: Past, settings: AlertSettings, parameters: Parameters) -> None:
        self._past = past
        episodes = Episodes((), lambda cow: "" if cow is None else past.names[cow])
        self._engine = AlertEngine(
            settings, past.zone, episodes, past.row_s, past.origin, parameters, DAY_S + 2 * HOUR_S
        )
        self._events: dict[int, list[Event]] = defaultdict(list)
        for event in past.events:
            self._events[event.cow_id].append(event)
        self._last_rows: dict[int, tuple[date, int]] = {}  # by cow: its day and her group
        self._herd_day: date | None = None
        self._alerts: dict[str, Alert] = {}

    def run(self) -> list[Alert]:
        engine, origin, last_span, now = self._engine, self._past.origin, None, 0
        step_s = engine.down_span_s
        for day, pieces in groupby(self._pieces(), key=lambda piece: piece[0]):
            rows = joined([rows for _, rows in pieces])
            steps = (middles(rows) - origin) // step_s
            first = int(steps.min())
            ends = np.full(steps.max() - first + 1, -1)
            np.maximum.at(ends, steps - first, rows["start"] + rows["length_s"])
            moments = origin + step_s * (first + np.flatnonzero(ends >= 0))
            known = zip(moments.tolist(), ends[ends >= 0].tolist(), strict=True)
            first_span, final_span = (engine.span_of(int(moments[at])) for at in (0, -1))
            self._review_gap(first_span if last_span is None else last_span + 1, first_span)
            self._note_cows(day, rows, steps)
            self._set_herd(day)
            engine.add(rows)
            last_span = first_span
            for span, in_span in groupby(known, key=lambda each: engine.span_of(each[0])):
                self._review_gap(last_span + 1, span, final_span)
                for moment, end in in_span:
                    now = max(now, end)
                    self._record(engine.check_down(moment, now))
                self._review(span, now, final_span)
                last_span = span
        return list(self._alerts.values())

    def _pieces(self) -> Iterator[tuple[date, Rows]]:
        """Yields the batches, split so that each piece lies within one of the farm's days."""
        for batch in filter(len, self._past.batches):
            moments = middles(batch)
            first, last = (self._engine.span_of(int(at)) for at in (moments.min(), moments.max()))
            if self._day_of(first) == self._day_of(last):
                yield self._day_of(first), batch
                continue
            spans = (moments - self._past.origin) // self._engine.span_s
            order = np.argsort(spans, kind="stable")
            parts = np.split(order, np.flatnonzero(np.diff(spans[order])) + 1)
            for day, in_day in groupby(parts, key=lambda part: self._day_of(int(spans[part[0]]))):
                yield day, batch.take(np.concatenate(list(in_day)))

    def _review_gap(self, first: int, until: int, final_span: int = 0) -> None:
        """Reviews a gap in the whole herd's rows, for as long as there are alerts to close."""
        for span in range(first, until):
            if not self._engine.episodes.open:
                return
            end = self._end_of(span)
            if (day := self._day_of(span)) != self._herd_day:
                self._set_herd(day)
            self._record(self._engine.check_down(end - 1, end))
            self._review(span, end, final_span)

    def _note_cows(self, day: date, rows: Rows, steps: Numbers) -> None:
        """Notes the cows that have rows on a day, each in the group of her first."""
        cows, turns = rows["cow"].astype(int), steps * len(rows) + np.arange(len(rows))
        firsts = np.full(cows.max() + 1, turns.max() + 1)
        np.minimum.at(firsts, cows, turns)
        firsts = firsts[firsts <= turns.max()] % len(rows)
        for cow, group in zip(cows[firsts].tolist(), rows["group"][firsts].tolist(), strict=True):
            if cow not in self._last_rows:
                self._events[cow] = without_earlier_cows(self._events[cow], day)
            self._last_rows[cow] = day, group

    def _set_herd(self, day: date) -> None:
        """Gives the engine only the cows with recent rows, since a file may span years."""
        oldest = day - timedelta(DETAIL_S // DAY_S)
        self._last_rows = {cow: last for cow, last in self._last_rows.items() if last[0] >= oldest}
        # An event is dated but not timed, so it is taken to be known from the end of its day.
        known_on = day - timedelta(1)
        stages = dict.fromkeys(self._last_rows, stage_on(known_on, ()))
        stages |= {
            cow: stage_on(known_on, self._events[cow]) for cow in stages if self._events[cow]
        }
        ids = sorted(cow for cow, stage in stages.items() if not stage.left)
        groups = [self._past.groups.get(self._last_rows[cow][1]) for cow in ids]
        self._engine.set_herd(HerdColumns(day, ids, groups, [stages[cow] for cow in ids]))
        self._herd_day = day

    def _review(self, span: int, now: int, final_span: int) -> None:
        climate = self._past.climate
        first, until = (bisect_left(climate, (at,)) for at in (now - heat_stress.LOOK_BACK_S, now))
        self._record(
            self._engine.review(span, now, climate[first:until], max(final_span - span, 0))
        )

    def _day_of(self, span: int) -> date:
        middle = self._end_of(span) - self._engine.span_s // 2
        return datetime.fromtimestamp(middle, self._past.zone).date()

    def _end_of(self, span: int) -> int:
        return self._past.origin + (span + 1) * self._engine.span_s

    def _record(self, changes: list[Alert]) -> None:
        self._alerts |= {alert.id: alert for alert in changes}
