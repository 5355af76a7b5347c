"""Learns what is normal for each cow, afresh every night, from her ordinary days.

A figure that is not known is NaN, so that every comparison with it is false.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.alerts.groups import Groups
from gateway.alerts.history import (
    MIN_DAY_OBSERVED_MIN,
    Floats,
    HerdHistory,
    Mask,
    Measure,
    Numbers,
    Setups,
)
from gateway.herd.days import DAY_MIN

LEARNED_DAYS = 12  # They end with the day before yesterday, so a change is not its own normal.
OLDEST_DAYS = 16  # Her longer past is the oldest days kept, which a slow slide reaches last.
MIN_DAYS: dict[Measure, int] = {
    "activity": 5,
    "eating_min": 4,
    "ruminating_min": 4,
    "lying_min": 3,
    "lying_bouts": 3,
}
MAX_DAY_DEPARTURE = 0.15  # A day further from her median counts as if it were only this far.
SURGE_MIN = 10 * 60  # Real heats last 11 ± 4 hours.
RATIO_LIMITS = (0.5, 2.5)  # One wild or sleepy hour must not outweigh the others.
OUTLIER_SIGMAS = 2.5  # An old heat counts as no more than this, so it does not hide the next.
SHARED_CHANGE = 0.15  # A group's activity hardly strays this far in a day, unless its life changed.
AWAY_SHARE = 0.6  # She is away when she is observed for less than this share of her best hour.
LASTING_DAYS = 3  # A change in most of so many days is there to stay.


@dataclass(frozen=True, slots=True)
class Baseline:
    """A baseline is one measure's normal in her recent days. Each array's last axis is the cow."""

    rate: Floats  # per observed minute, by time of day, or 0 where it is not known
    usual_min: Floats  # in which she is usually observed, or 0 where `rate` is not known
    per_day: Floats  # what a wholly observed day would come to
    away: Mask  # whether she is usually out of range at each time of day, as at milking
    departures: Floats  # of each of her days, as a share of her normal
    spread: Floats  # the standard deviation of those
    surge_median: Floats  # of her `surges`, for activity only
    surge_sigma: Floats
    days: Numbers  # how many she has been learned from
    setup: Setups  # the sensors and model for which it holds


@dataclass(frozen=True, slots=True)
class LongBaseline:
    """A long baseline is each cow's median rate per observed minute some weeks ago."""

    comparable: Floats  # on days with her present sensors and model, in her present stage
    comparable_days: Numbers
    overall: Floats  # on all her ordinary days


class Comparison(NamedTuple):
    """A comparison holds a measure's latest spans, oldest first, and 0 where none is possible."""

    amount: Floats
    expected: Floats  # of her, in the minutes that were observed
    observed_min: Floats
    usual_observed_min: Floats
    any_amount: Floats  # These two include what her baseline does not hold for.
    any_observed_min: Floats


def learn(
    history: HerdHistory, measure: Measure, spans: Numbers, usable: Mask, groups: Groups
) -> Baseline:
    """Returns a measure's baseline. `spans` is by day and time of day; `usable` also by cow."""
    amount, seen = history.take(measure, spans)
    setups = history.setups(measure, spans)
    setup = _latest_setup(setups, seen > 0)
    weights = (usable & (setups == setup)).astype(np.float32)
    enough = np.einsum("dtc,dtc->dc", seen, weights)[:, None] >= MIN_DAY_OBSERVED_MIN
    weights *= enough.astype(np.float32)
    amount *= weights
    seen *= weights
    days, span_min = enough.sum(axis=(0, 1)), DAY_MIN // spans.shape[1]

    minutes = seen.sum(axis=0)
    coverage = (minutes / span_min / weights.sum(axis=0).clip(min=1)).clip(max=1)
    del weights, setups  # Arrays of this size make the daemon's peak of memory.

    rate = _daily_pattern(amount, minutes)
    levels = amount.sum(axis=1) / np.einsum("dtc,tc->dc", seen, np.fmax(rate, 0))
    middle = median(levels)
    ordinary = levels.clip(middle * (1 - MAX_DAY_DEPARTURE), middle * (1 + MAX_DAY_DEPARTURE))
    level = np.nansum(ordinary, axis=0) / days
    departures = (levels / level - 1).clip(-3 * MAX_DAY_DEPARTURE, 3 * MAX_DAY_DEPARTURE)
    spread = np.sqrt(np.nansum(departures**2, axis=0) / (days - 1))
    centre = sigma = spread[:0]
    if measure == "activity":
        amount *= _to_group_level(levels / middle, groups)[:, None]
        # Heats from before she was watched are among her days.
        np.fmin(amount, RATIO_LIMITS[1] * _daily_pattern(amount, minutes) * seen, out=amount)
        rate, level = _daily_pattern(amount, minutes), 1
        in_line = (each.reshape(-1, len(days)) for each in (amount, rate * seen, seen))
        centre, sigma = _centre_and_sigma(surges(*in_line, span_min=span_min))
    rate = np.where(days >= MIN_DAYS[measure], rate * level, np.nan).astype(np.float32)
    per_day = DAY_MIN * np.nansum(rate, axis=0) / (~np.isnan(rate)).sum(axis=0)
    # An hour in which she was never observed may still have a rate, from its neighbours.
    usual_min = np.fmax(coverage * span_min, 1e-3) * (rate >= 0)
    rate = np.fmax(rate, 0)
    away = coverage < AWAY_SHARE * coverage.max(axis=0)
    return Baseline(rate, usual_min, per_day, away, departures, spread, centre, sigma, days, setup)


def learn_long(measure: Measure, rates: Floats, comparable: Mask) -> LongBaseline:
    """Returns a measure's longer past, from the rates of her ordinary days, by day and cow."""
    alike, rates = (
        np.where((each >= 0).cumsum(axis=0, dtype=np.int8) <= OLDEST_DAYS, each, np.nan)
        for each in (np.where(comparable, rates, np.nan), rates)
    )
    min_count = MIN_DAYS[measure]
    return LongBaseline(
        median(alike, min_count), (alike >= 0).sum(axis=0), median(rates, min_count)
    )


def compare(
    history: HerdHistory, measure: Measure, baseline: Baseline, spans: Numbers, utc_offset: int
) -> Comparison:
    """Returns what she did in those spans, beside what her baseline expects."""
    amount, seen = history.take(measure, spans)
    times_of_day = (spans + utc_offset) % len(baseline.rate)
    usual = baseline.usual_min[times_of_day]
    like = ((history.setups(measure, spans) == baseline.setup) & (usual > 0)).astype(np.float32)
    compared = seen * like
    expected = baseline.rate[times_of_day] * compared
    return Comparison(amount * like, expected, compared, usual, amount, seen)


def surges(amount: Floats, expected: Floats, observed_min: Floats, *, span_min: int) -> Floats:
    """Returns the mean log of her activity over her normal in the hours up to each span.

    The log makes a rise that lasts count for more than a burst. It is NaN if she was hardly seen.
    """
    width, pooled = max(1, round(SURGE_MIN / span_min)), max(1, 120 // span_min)
    if pooled > 1:  # A cow lies for an hour or more at a time, so single hours say little.
        amount, expected = _with_previous(amount), _with_previous(expected)
    logs = amount / expected
    np.fmin(np.fmax(logs, RATIO_LIMITS[0], out=logs), RATIO_LIMITS[1], out=logs)
    minutes = observed_min * (expected > 0)
    del amount, expected
    np.multiply(np.log(logs, out=logs), minutes, out=logs)
    minutes = running_sum(minutes, width)
    minutes[minutes < 0.4 * SURGE_MIN] = np.nan
    # It is scaled so that chance gives the same surge however much of those hours was observed.
    surge: Floats = running_sum(logs, width) / np.sqrt(minutes * (width * span_min))
    return surge


def running_sum(figures: NDArray[Any], width: int) -> NDArray[Any]:
    """Returns a row for each `width` rows in a row. Of a mask, it tells whether any is true."""
    sums = figures[width - 1 :].copy()
    for back in range(1, width):
        sums += figures[width - 1 - back : -back]
    return sums


def median(figures: Floats, min_count: int = 1) -> Floats:
    """Returns each column's median without its NaNs, several times faster than `np.nanmedian`."""
    if figures.ndim == 1:  # `np.median` would load another megabyte of numpy.
        return median(figures[:, None], min_count).squeeze()
    counts = (~np.isnan(figures)).sum(axis=0, dtype=np.int16)
    ranked = figures.T.copy()
    ranked.sort()
    middles = ranked[np.arange(len(ranked)), (counts - [[1], [0]]) // 2]
    return np.where(counts >= min_count, (middles[0] + middles[1]) / 2, np.nan)


def _with_previous(figures: Floats) -> Floats:
    sums = np.vstack((figures[:1], figures[:-1]))
    sums += figures
    return sums


def _centre_and_sigma(surge: Floats) -> tuple[Floats, Floats]:
    centre = median(surge)
    distance = abs(surge - centre)
    squares = np.minimum(distance, OUTLIER_SIGMAS * 1.48 * median(distance)) ** 2
    counts = (squares >= 0).sum(axis=0, dtype=np.int16)
    return centre, np.sqrt(np.fmax(squares, 0).sum(axis=0) / counts)


def _to_group_level(levels: Floats, groups: Groups) -> Floats:
    """Returns what brings each day to her group's present level, so turnout hides no heat."""
    shared = groups.typical(levels, 1)
    shared = np.where((abs(shared - 1) > SHARED_CHANGE) & (shared > 0), shared, 1)
    factors: Floats = median(shared[-LASTING_DAYS:]) / shared
    return factors


def _daily_pattern(amount: Floats, minutes: Floats) -> Floats:
    """Returns her rate by time of day, smoothed because meals do not keep to the hour."""
    share = len(amount[0]) / 48 if len(amount[0]) >= 12 else 0
    total = amount.sum(axis=0)
    pooled_total, pooled_minutes = (
        each + share * (np.roll(each, 1, axis=0) + np.roll(each, -1, axis=0))
        for each in (total, minutes)
    )
    return np.where(minutes >= 60, pooled_total / pooled_minutes, np.nan)


def _latest_setup(setups: Setups, observed: Mask) -> Setups:
    """Returns the commonest setup of her last observed day: one of two sensors may drop out."""
    last = len(observed) - 1 - np.flip(observed.any(axis=1), axis=0).argmax(axis=0)
    cows = np.arange(len(last))
    day, counts = setups[last, :, cows], observed[last, :, cows]
    day = np.where(counts, day, day[cows, counts.argmax(axis=1), None])
    changed = np.flatnonzero(day.min(axis=1) != day.max(axis=1))
    commonest: Setups = day[:, 0].copy()
    day, counts = day[changed], counts[changed]
    votes = ((day[:, :, None] == day[:, None, :]) & counts[:, None, :]).sum(axis=2)
    commonest[changed] = day[np.arange(len(day)), votes.argmax(axis=1)]
    return commonest
