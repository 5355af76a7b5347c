"""Measures how far each cow's rumination and eating have fallen, for health and herd alerts.

Her last one, two and three days are set against her recent days and her longer past, in standard
deviations. They are also set against all her past and against her group as plain shares, which
still works when a new sensor, model or stage of life has left her without a baseline.
"""

from dataclasses import dataclass

import numpy as np

from gateway.alerts.baseline import Baseline, Comparison
from gateway.alerts.context import RuleContext
from gateway.alerts.history import APPETITE, Floats, Mask, Measure
from gateway.herd.days import DAY_MIN, DAY_S

WINDOW_DAYS = np.array([[1], [2], [3]], np.float32)
_WINDOWS = np.tri(3, dtype=np.float32)[:, ::-1].copy()  # the days in each window, oldest first
LAST_DAY, TWO_DAYS, THREE_DAYS = range(3)
RECENT, PAST = range(2)
# She must be observed for this share of a window.
MIN_OBSERVED = 1 / 3
MIN_SPREAD = 0.1  # No real cow is known to be steadier from day to day.
# A small or new herd may seem steady by luck, so it starts with some cow-days of the usual spread.
USUAL_COW_DAYS, USUAL_SPREAD = 50, 0.17
DRIFT = 0.05  # A healthy cow's level is assumed to wander this much in some weeks.
# These are a normal day's minutes (doi:10.1186/s12917-015-0549-8).
CATTLE_MIN = {"ruminating_min": 441, "eating_min": 265}
MIN_NORMAL_MIN = {"ruminating_min": 120, "eating_min": 60}  # Less says more about the model.
# Illness is assumed to lower eating 0.7 times as far as rumination, or 0.6 with walking counted in.
EATING_FALL = 0.65
# A fall in one measure counts for less where the other does not bear it out.
ONE_SIGN_FACTOR = 0.85
# Beyond this share of her usual hours, a gap may be a dead spot where she lies or feeds.
CHANCE_GAPS = 0.08
# She is taken to have spent this share of such a gap on the measure.
HIDDEN_SHARE = 0.55
GROUP_FALL_SIGMAS = 1.5  # One healthy cow in fifteen is this low, so a crowd of them is no chance.


@dataclass(frozen=True, slots=True)
class Shortfall:
    """A shortfall holds one measure by window and cow, or NaN if too little was observed."""

    recent: Comparison
    share: Floats  # of her recent normal that she did
    shares: Floats  # the same by baseline too: RECENT or PAST
    gap_credit: Floats  # what multiplies her share, if she did it wherever she was hidden
    spread: Floats  # of a day, by cow
    sigmas: Floats  # of `shares`
    of_past: Floats  # her share of all her past, beyond what her group shares
    of_group: Floats


@dataclass(frozen=True, slots=True)
class Appetite:
    """An appetite holds both measures' shortfalls, and what they say together."""

    ruminating: Shortfall
    eating: Shortfall
    calm: Mask  # by span and cow: only these spans count
    falls: Floats  # by baseline, window and cow: in standard deviations, beyond her group's
    estimated: Mask  # Her rumination is judged from the size of her motion, as by a beacon.
    group_fall: Mask  # below her normal over the last day, along with a crowd of her group


def appetite(context: RuleContext, calm: Mask) -> Appetite:
    """Returns the falls in the `calm` spans only, so that a heat is not taken for illness."""
    groups = context.herd.groups
    weights = calm.astype(np.float32).reshape(len(WINDOW_DAYS), -1, calm.shape[1])
    spreads, together = context.once("noise", _noise)
    rumination, meals = signs = [
        _shortfall(context, measure, weights, spreads[measure]) for measure in APPETITE
    ]
    own = _fall(rumination, meals, [sign.shares for sign in signs], together)[RECENT]
    low, judged = own > GROUP_FALL_SIGMAS * context.settings.threshold_scale("herd"), ~np.isnan(own)
    crowded = groups.crowded(low, judged)
    shared = [groups.typical(sign.shares, 1) for sign in signs]
    # A crowd within a larger group does not move its median.
    few = crowded & (groups.count(low) < groups.count(judged) / 2)
    if few.any():
        crowd = (groups.median(np.where(low, sign.shares, np.nan)) for sign in signs)
        shared = [np.where(few, *pair) for pair in zip(crowd, shared, strict=True)]
    shares = [sign.shares / usual.clip(0.1, 1) for sign, usual in zip(signs, shared, strict=True)]
    falls = _fall(rumination, meals, shares, together)
    estimated = context.history.rumination_estimated(context.last_spans(DAY_S))
    return Appetite(rumination, meals, calm, falls, estimated, (low & crowded)[LAST_DAY])


def _fall(
    rumination: Shortfall, meals: Shortfall, shares: list[Floats], correlation: float
) -> Floats:
    """Weighs each measure by how plainly illness shows in it, above this herd's noise.

    A dead spot that hides one measure raises the other's share, so only alone is it doubted.
    """
    chewing, eating = (1 - shares[0]) / rumination.sigmas, (1 - shares[1]) / meals.sigmas
    weight = EATING_FALL * rumination.spread / meals.spread
    both = (chewing + weight * eating) / np.sqrt(1 + weight**2 + 2 * correlation * weight)
    either = np.fmax(
        (1 - shares[0] * rumination.gap_credit) / rumination.sigmas,
        (1 - shares[1] * meals.gap_credit) / meals.sigmas,
    )
    return np.where(np.isnan(both), either, np.maximum(both, ONE_SIGN_FACTOR * either))


def _shortfall(context: RuleContext, measure: Measure, calm: Floats, spread: Floats) -> Shortfall:
    """Returns a measure's shortfall. `calm` is by day, span and cow, and 1 where she was calm."""
    baseline, past = context.baselines[measure], context.long_baselines[measure]
    min_rate = MIN_NORMAL_MIN[measure] / DAY_MIN
    min_observed = MIN_OBSERVED * DAY_MIN * WINDOW_DAYS
    recent = context.recent(measure, len(calm) * DAY_S)
    amount, expected, seen, usual, any_amount, any_seen = _WINDOWS @ [
        each.reshape(calm.shape).sum(axis=1)
        if each is recent.usual_observed_min
        else np.einsum("dtc,dtc->dc", each.reshape(calm.shape), calm)
        for each in recent
    ]
    amount[~((seen >= min_observed) & (baseline.per_day >= MIN_NORMAL_MIN[measure]))] = np.nan
    # Hours in which she is usually seen, but was not, count as normal ones.
    shown = np.minimum(seen / usual, 1)
    share = 1 - (1 - amount / expected) * shown
    shares = np.stack((share, 1 - (1 - amount / seen / past.comparable) * shown))
    gap_credit = _share_allowing_for_gaps(amount, expected, seen, usual) / share.clip(min=0.01)
    errors = np.stack((1.2 / baseline.days, 1.5 / past.comparable_days + (DRIFT / spread) ** 2))
    sigmas = spread * np.sqrt(1 / WINDOW_DAYS + errors[:, None])

    groups, seen = context.herd.groups, any_seen
    rate = np.where(seen >= min_observed, any_amount / seen, np.nan)
    peers = groups.peers(rate, CATTLE_MIN[measure] / DAY_MIN)
    peers = np.where(peers >= min_rate, peers, np.nan)
    if not usual.all():
        usual = np.where(usual > 0, usual, groups.peers(np.where(rate >= 0, seen, np.nan), 0))
    of_group = _share_allowing_for_gaps(rate * seen, peers * seen, seen, usual)
    former = np.where(past.overall >= min_rate, past.overall, np.nan)
    former = former * groups.peers(rate / former, 1)
    of_past = _share_allowing_for_gaps(rate * seen, former * seen, seen, usual)
    of_past[np.isnan(peers)] = np.nan
    return Shortfall(recent, share, shares, gap_credit, spread, sigmas, of_past, of_group)


def _share_allowing_for_gaps(
    amount: Floats, expected: Floats, seen: Floats, usual: Floats
) -> Floats:
    """Returns her share of what was expected, where a dead spot may have hidden the rest."""
    rate = expected / seen
    unseen = np.maximum(usual - seen, 0)
    hidden = np.maximum(unseen - CHANCE_GAPS * usual, 0)
    credit = unseen * rate + hidden * np.maximum(HIDDEN_SHARE - rate, 0)
    share: Floats = (amount + credit) / (expected + unseen * rate)
    return share


def _noise(context: RuleContext) -> tuple[dict[Measure, Floats], float]:
    """Returns each measure's spread from day to day, and the two measures' correlation."""
    spreads = {measure: _day_to_day(context.baselines[measure]) for measure in APPETITE}
    return spreads, _correlation(*(context.baselines[measure] for measure in APPETITE))


def _day_to_day(baseline: Baseline) -> Floats:
    """Returns the herd's spread. Her own is known from few days, so it counts only if far wider."""
    learned = ~np.isnan(baseline.per_day)
    spreads, cow_days = np.sort(baseline.spread[learned]), baseline.days[learned].sum()
    found = max(MIN_SPREAD, spreads[len(spreads) // 2] if len(spreads) else 0)
    prior = USUAL_COW_DAYS * max(found, USUAL_SPREAD)
    spread: Floats = np.fmax(
        (cow_days * found + prior) / (cow_days + USUAL_COW_DAYS), 0.7 * baseline.spread
    )
    return spread


def _correlation(one: Baseline, other: Baseline) -> float:
    """Returns how far the herd's poor days in one measure are poor days in the other too."""
    both = ~np.isnan(one.departures + other.departures)
    first, second = one.departures[both], other.departures[both]
    return float(np.fmax(first @ second / np.sqrt((first @ first) * (second @ second)), 0))
