"""Chooses the days from which each cow's baselines are learned, and learns them."""

from math import inf
from typing import NamedTuple

import numpy as np

from gateway.alerts.baseline import (
    LEARNED_DAYS,
    SURGE_MIN,
    Baseline,
    LongBaseline,
    learn,
    learn_long,
)
from gateway.alerts.context import HerdColumns
from gateway.alerts.episodes import EPISODE_HISTORY_S, Episodes
from gateway.alerts.history import (
    APPETITE,
    LONG_DAYS,
    MEASURES,
    HerdHistory,
    Mask,
    Measure,
    Numbers,
)
from gateway.herd.days import DAY_S

# After calving or drying off, her baseline is learned anew from this day on.
SETTLING_DAYS = 3
# How long before its onset an episode was already under way.
LEAD_S = {"heat": SURGE_MIN * 60, "health": DAY_S, "calving": DAY_S}
# A change in the herd that lasts longer is learned as normal.
MAX_LEFT_OUT_S = {"herd": 2 * DAY_S, "health": EPISODE_HISTORY_S}
# In a longer illness her activity and lying are learned again, so heat and calving still work.
MAX_ILLNESS_S = 5 * DAY_S


class LearnedDays(NamedTuple):
    """The learned days are the `LEARNED_DAYS` that end with the day before yesterday."""

    today: int  # the number of the day for which they are learned
    midnight: int  # when that began, in UTC seconds
    spans: Numbers  # by day and time of day
    starts: Numbers  # of those, in UTC seconds


def learn_baselines(
    history: HerdHistory, herd: HerdColumns, episodes: Episodes, learned: LearnedDays
) -> tuple[dict[Measure, Baseline], dict[Measure, LongBaseline]]:
    """Returns each measure's baseline, and the longer past of `APPETITE`."""
    today, midnight, spans, starts = learned
    columns, since, until, short_until = _times_of_alerts(herd, episodes, midnight)
    cows, span_s = len(herd.ids), DAY_S // spans.shape[1]
    staged = _in_present_stage(herd, starts, midnight)
    others = [measure for measure in MEASURES if measure not in APPETITE]
    baselines = {}
    for measures, ends in ((APPETITE, until), (others, short_until)):
        usable = staged & _ordinary(starts, cows, columns, since - span_s, ends)
        for measure in measures:
            baselines[measure] = learn(history, measure, spans, usable, herd.groups)

    days = np.arange(-LONG_DAYS, 0) + today - 1
    history.total_days(days[-LEARNED_DAYS:], spans)
    starts = midnight + (days - today) * DAY_S
    rates, setups = history.take_days(days)
    rates[:, ~_ordinary(starts, cows, columns, since - DAY_S, until)] = np.nan
    staged = _in_present_stage(herd, starts, midnight)
    return baselines, {
        measure: learn_long(measure, daily, staged & (setups == baselines[measure].setup))
        for measure, daily in zip(APPETITE, rates, strict=True)
    }


def _times_of_alerts(herd: HerdColumns, episodes: Episodes, midnight: int) -> Numbers:
    """Returns each alert's columns, start and end, and its end if illnesses are cut short."""
    times: list[float] = []
    for alert in episodes.all_recent.values():
        # Only what was known at midnight counts, or a restart would learn something else.
        if alert.raised > midnight or alert.is_sensor_state:
            continue
        kind, onset = alert.kind, alert.onset
        until = min(alert.closed or midnight, onset + MAX_LEFT_OUT_S.get(kind, inf))
        short_until = min(until, onset + MAX_ILLNESS_S) if kind == "health" else until
        for cow in alert.cows or [alert.cow_id]:
            if cow in herd.column_of:
                times += herd.column_of[cow], onset - LEAD_S.get(kind, 0), until, short_until
    return np.array(times, int).reshape(-1, 4).T


def _ordinary(starts: Numbers, cows: int, columns: Numbers, after: Numbers, until: Numbers) -> Mask:
    """Returns by start and cow whether she had no alert, so that sick days are not her normal."""
    ordinary = np.ones((starts.size, cows), np.bool_)
    firsts, ends = starts.ravel().searchsorted(after, "right"), starts.ravel().searchsorted(until)
    counts = (ends - firsts).clip(min=0)
    rows = np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts)
    ordinary[rows, columns.repeat(counts)] = False
    return ordinary.reshape(*starts.shape, cows)


def _in_present_stage(herd: HerdColumns, starts: Numbers, midnight: int) -> Mask:
    changed_days = np.fmin(herd.days_fresh, herd.days_dry)
    staged: Mask = ~(starts[..., None] < midnight + (SETTLING_DAYS - changed_days) * DAY_S)
    return staged
