"""Keeps the herd's recent past and runs the rules over it, for the daemon and back-tests alike.

All that it concludes follows from the summaries, the calendar and the alerts so far, so a new
engine that is given those carries on where an old one stopped.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, tzinfo
from functools import cache
from typing import Any

import numpy as np

from gateway.alerts import appetite, calving, collar, health, heat, heat_stress
from gateway.alerts import herd as herd_rules
from gateway.alerts.alert import Alert
from gateway.alerts.baseline import LEARNED_DAYS, Baseline, LongBaseline
from gateway.alerts.context import HerdColumns, RuleContext
from gateway.alerts.down import Stillness
from gateway.alerts.episodes import Episodes
from gateway.alerts.history import (
    FIGURE_WORDS,
    FIGURES,
    ROW,
    Fields,
    HerdHistory,
    Mask,
    Measure,
    Numbers,
    Rows,
    middles,
    words,
)
from gateway.alerts.learning import LearnedDays, learn_baselines
from gateway.alerts.parameters import FITTED, Parameters
from gateway.alerts.rings import CompressedRingBuffer, RingBuffer
from gateway.alerts.settings import AlertSettings
from gateway.herd.days import DAY_S, HOUR_S
from gateway.herd.summary import QUARTER_S

# It has room for unfinished hours and for a change of the clocks.
DETAIL_S = (LEARNED_DAYS + 2) * DAY_S + 4 * HOUR_S
MAX_DOWN_ROW_S = 2 * HOUR_S
# Rules that compare whole days gain little from each hour, so they run this often, and whenever the
# herd or an earlier summary has changed.
DAILY_RULES_S = 3 * HOUR_S
ABSENCE_DAYS = 7
_OTHER_FIELDS = set(ROW.names or ()) - {"start", "cow", "group", *FIGURES}


class AlertEngine:
    """An alert engine takes summaries in, and returns the alerts that open, change or close."""

    def __init__(
        self,
        settings: AlertSettings,
        zone: tzinfo,
        episodes: Episodes,
        row_s: int = QUARTER_S,
        origin: int = 0,
        parameters: Parameters = FITTED,
        ahead_s: int = 0,
    ) -> None:
        """Makes an engine for rows of at most `row_s`, whose spans count from `origin`.

        Rows may be added up to `ahead_s` before their turn, which is quicker and changes no alert.
        An engine that is given no rows ahead has time to spare, and keeps its history compressed.
        """
        self.episodes, self._settings, self._zone, self._origin = episodes, settings, zone, origin
        self.span_s = next(h * HOUR_S for h in (1, 2, 3, 4, 6, 8, 12, 24) if h * HOUR_S >= row_s)
        ring = RingBuffer if ahead_s else CompressedRingBuffer
        self._history = HerdHistory(DETAIL_S // self.span_s + 1, ring)
        self._parameters = parameters
        self._long_baselines: dict[Measure, LongBaseline] = {}
        self.down_span_s = QUARTER_S if row_s <= QUARTER_S else self.span_s
        self._stillness = Stillness(self.down_span_s, ahead_s, ring)
        self._herd: HerdColumns | None = None
        self._ids: Numbers = np.zeros(0, int)
        self._baselines: dict[Measure, Baseline] = {}
        self._learned_for: int | None = None  # the day
        self._learned_until = 0  # the span
        self.times_learned = 0
        self.context: RuleContext | None = None  # of the last review, if it had cows
        self._chewing_visible = True
        self._revised = True  # The last review's past or baselines have changed since.
        self._absent = ring(ABSENCE_DAYS * 24 + 1, 1, np.bool_)  # by hour

    def set_herd(self, herd: HerdColumns) -> None:
        """Takes the herd, in order of id, whenever the day, cows or calendars change."""
        ids = np.array(herd.ids, int)
        if not np.array_equal(ids, self._ids):
            column_of = self._herd.column_of if self._herd else {}
            old = np.array([column_of.get(cow, -1) for cow in herd.ids], int)
            self._history.set_columns(old)
            self._stillness.set_columns(old)
            self._absent.set_columns(old)
        self._herd, self._ids, self._learned_for, self.context = herd, ids, None, None

    def span_of(self, moment: int) -> int:
        """Returns the number of the span that holds a moment."""
        return (moment - self._origin) // self.span_s

    def clear(self, span: int) -> None:
        """Empties a span, so that its rows can be added again after some were revised."""
        self._history.clear(np.array([span]))
        self._note_change(span)
        each = self.span_s // self.down_span_s
        self._stillness.clear(span * each + np.arange(each))
        if span <= self._learned_until:
            self._learned_for = None

    def add(self, rows: Rows) -> None:
        """Adds rows of up to a day. Of a cow's rows in one quarter-hour, the last counts."""
        if not len(rows):
            return
        quarters = (middles(rows) - self._origin) // QUARTER_S
        per_span = self.span_s // QUARTER_S
        spans = np.arange(quarters.min() // per_span, quarters.max() // per_span + 1)
        places = self._places(rows, quarters - spans[0] * per_span, len(spans) * per_span)

        def parts() -> Iterator[Fields]:
            for quarter in range(per_span):
                if (places[quarter::per_span] >= 0).any():
                    part = _take(rows, places[quarter::per_span])
                    figures = words(part)[..., FIGURE_WORDS].swapaxes(1, 2).copy().swapaxes(0, 1)
                    fields = dict(zip(FIGURES, figures, strict=True))
                    fields |= {name: part[name].copy() for name in _OTHER_FIELDS}
                    moments = spans * self.span_s + quarter * QUARTER_S
                    self._stillness.add(moments // self.down_span_s, fields)
                    yield fields

        self._history.add(spans, parts())
        self._note_change(int(spans[0]))

    def add_day(self, day: date, totals: Rows) -> None:
        """Takes the totals of a local day that is older than the `LEARNED_DAYS`."""
        by_column = _take(totals, self._places(totals, 0, 1)[0])
        self._history.set_day((day - date(1970, 1, 1)).days, by_column)
        self._learned_for = None

    def set_absent(self, hour: int, cow_ids: Sequence[int]) -> None:
        """Notes the cows that were out of range in an hour, whatever their sensors sent later."""
        self._absent.put(np.array([hour]), np.isin(self._ids, cow_ids)[None, None])

    def check_down(self, moment: int, now: int) -> list[Alert]:
        """Returns the down alerts that change, as of the rows around `moment`."""
        span_s = self.down_span_s
        found = []
        if self._herd and self._herd.ids and span_s <= MAX_DOWN_ROW_S:
            span = (moment - self._origin) // span_s
            found = self._stillness.cows_down(
                self._herd,
                self.episodes,
                span,
                self._origin + (span + 1) * span_s,
                threshold_scale=self._settings.threshold_scale("down"),
                chewing_visible=self._chewing_visible,
            )
        if not found and not self.episodes.open_by_cow("down"):
            return []
        return self.episodes.reconcile(
            self._enabled(found), lambda alert: alert.kind == "down", now
        )

    def review(
        self, span: int, now: int, climate: Sequence[heat_stress.Reading], ahead: int = 0
    ) -> list[Alert]:
        """Returns the changes from the rules that need a baseline, up to the end of `span`.

        `ahead` is the number of later spans that have been added and will be reviewed next.
        """
        if not self._herd or not self._herd.ids:
            return self.episodes.reconcile([], _is_reviewed, now)
        self._revised |= self.context is None or self.context.last_span != span - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            self.context = context = self._build_context(self._herd, span, now, ahead)
            due = (span + context.utc_offset) * self.span_s % DAILY_RULES_S < self.span_s
            everything, self._revised = self._revised or due, False
            calm = heat.calm_spans(context) if everything else None
            restless = heat.restlessness(context)
            found = heat_stress.heat_stress(context, climate)
            hot = bool(found)
            found += heat.heats(context, restless) + collar.motionless(context)
            found += calving.calvings(context)
            if calm is not None:
                found += self._run_daily_rules(context, restless, calm, found, hot)
        if not ahead:
            context.shared.clear()
        return self.episodes.reconcile(
            self._enabled(found), _is_reviewed if everything else _is_hourly, now
        )

    def check_sensors(
        self, worn: Sequence[collar.WornSensor], situation: collar.Situation, now: int
    ) -> list[Alert]:
        """Returns the collar alerts that change, from the state of the sensors."""
        threshold_scale = self._settings.threshold_scale("collar")
        sensor_check = collar.SensorCheck(
            now, situation, self.episodes, self._usual_absence(now), threshold_scale
        )
        found = self._enabled(sensor_check.run(worn))
        return self.episodes.reconcile(found, lambda alert: alert.is_sensor_state, now)

    def _run_daily_rules(
        self,
        context: RuleContext,
        restless: heat.Restlessness,
        calm: Mask,
        others: list[Alert],
        hot: bool,
    ) -> list[Alert]:
        intake = appetite.appetite(context, calm)
        found = herd_rules.changes(context, restless, intake, hot)
        for measure, (minimum, _) in herd_rules.PLAUSIBLE_MIN.items():
            minutes = herd_rules.median_day(context, measure)
            found += herd_rules.implausible(context, measure, minutes, hot)
            if measure == "ruminating_min":
                self._chewing_visible = not minutes < minimum

        # A cow whose signs are explained is not also ill, unless she was so before.
        explained = {alert.cow_id for alert in others if alert.kind in ("calving", "collar")}
        explained -= self.episodes.open_by_cow("health").keys()
        ill = health.illnesses(context, intake)
        return found + [alert for alert in ill if alert.cow_id not in explained]

    def _places(self, rows: Rows, lines: Numbers | int, count: int) -> Numbers:
        """Returns by line and column which row belongs there, or -1. Strangers are left out."""
        column_of = np.full(self._ids.max(initial=0) + 2, len(self._ids))
        column_of[self._ids] = np.arange(len(self._ids))
        places = np.full((count, len(self._ids) + 1), -1)
        columns = column_of.take(rows["cow"], mode="clip")
        places.ravel()[lines * places.shape[1] + columns] = np.arange(len(rows))
        return places[:, :-1]

    def _note_change(self, span: int) -> None:
        if self.context:
            self.context.shared.clear()
            self._revised |= span <= self.context.last_span

    def _enabled(self, found: list[Alert]) -> list[Alert]:
        return [alert for alert in found if self._settings.is_on(alert.kind)]

    def _build_context(self, herd: HerdColumns, span: int, now: int, ahead: int) -> RuleContext:
        offset, last = self._utc_offset(span), self.context
        day = (span + offset) * self.span_s // DAY_S
        if day != self._learned_for:
            self._learn(herd, day)
        shared: dict[object, Any] = {}
        if (
            last
            and not self._revised
            and (last.final_span, last.utc_offset) == (span + ahead, offset)
        ):
            shared = last.shared
        return RuleContext(
            herd,
            self._history,
            self._baselines,
            self._long_baselines,
            self.episodes,
            self._settings,
            self._parameters,
            self._zone,
            self.span_s,
            span,
            offset,
            self._start_of(span + 1),
            now,
            span + ahead,
            shared,
        )

    def _learn(self, herd: HerdColumns, day: int) -> None:
        per_day = DAY_S // self.span_s
        firsts = np.arange(day - LEARNED_DAYS - 1, day + 1) * per_day
        firsts -= [self._utc_offset(first + per_day // 2) for first in firsts.tolist()]
        spans = firsts[:LEARNED_DAYS, None] + np.arange(per_day)
        midnight = self._start_of(int(firsts[-1]))
        self.episodes.drop_old(midnight)
        days = LearnedDays(day, midnight, spans, self._origin + spans * self.span_s)
        self._baselines.clear()  # They would add to the peak of memory.
        self._baselines, self._long_baselines = learn_baselines(
            self._history, herd, self.episodes, days
        )
        self._learned_for, self._learned_until, self._revised = day, int(spans.max()), True
        self.times_learned += 1

    def _usual_absence(self, now: int) -> Callable[[int, int, int], int]:
        """Returns a function that gives how much of a recent time a cow is usually out of range."""
        context = self.context
        hours = np.arange(now - collar.MAX_ABSENCE_S, now + HOUR_S, HOUR_S) // HOUR_S

        @cache
        def filled_in() -> Mask:
            # An absence that her sensor filled in afterwards was no fault, so it may come again.
            earlier = hours - 24 * np.arange(1, ABSENCE_DAYS + 1)[:, None]
            observed = self._history.was_observed((earlier * HOUR_S - self._origin) // self.span_s)
            return np.asarray((self._absent.nonzero(0, earlier) & observed).any(axis=0))

        def away_s(cow: int, since: int, until: int) -> int:
            if context is None or cow not in context.herd.column_of:
                return 0
            column, quarters = context.herd.column_of[cow], np.arange(since, until, QUARTER_S)
            times_of_day = (quarters - self._origin) // self.span_s + context.utc_offset
            away = self._baselines["activity"].away[:, column].take(times_of_day, mode="wrap")
            away |= filled_in()[quarters // HOUR_S - hours[0], column]
            return QUARTER_S * int(away.sum())

        return away_s

    def _start_of(self, span: int) -> int:
        return self._origin + span * self.span_s

    def _utc_offset(self, span: int) -> int:
        """Returns the farm's offset from UTC in spans, since milking keeps to local time."""
        offset = datetime.fromtimestamp(self._start_of(span), self._zone).utcoffset()
        return round((self._origin + (offset.total_seconds() if offset else 0)) / self.span_s)


def _take(rows: Rows, places: Numbers) -> Rows:
    """Returns the rows in those places, with an empty one for -1."""
    taken = rows.take(places) if len(rows) else np.zeros(places.shape, rows.dtype)
    words(taken)[places < 0] = 0
    return taken


def _is_hourly(alert: Alert) -> bool:
    return alert.kind not in ("health", "herd") and _is_reviewed(alert)


def _is_reviewed(alert: Alert) -> bool:
    return alert.kind != "down" and not alert.is_sensor_state
