"""Tells what the rules know of each cow: her normal ranges, and why they cannot judge her."""

import numpy as np

from gateway.alerts.alert import NormalRange
from gateway.alerts.appetite import MIN_NORMAL_MIN, MIN_SPREAD
from gateway.alerts.baseline import MIN_DAYS
from gateway.alerts.context import RuleContext
from gateway.alerts.health import FRESH_DAYS
from gateway.alerts.history import APPETITE, Measure
from gateway.herd.days import DAY_MIN, DAY_S
from gateway.reason import Reason

_NEEDED_MEASURES: dict[Measure, str] = {"ruminating_min": "rumination", "activity": "activity"}


def normal_ranges(context: RuleContext) -> dict[int, dict[str, NormalRange]]:
    """Returns each cow's normal, with two standard deviations either way."""
    ranges: dict[int, dict[str, NormalRange]] = {}
    for measure, baseline in context.baselines.items():
        usual = baseline.per_day / (DAY_MIN if measure == "activity" else 1)
        reach = 2 * np.fmax(baseline.spread, MIN_SPREAD) * usual
        table = np.stack((np.maximum(usual - reach, 0), usual, usual + reach), axis=1).round(1)
        for column in np.flatnonzero(~np.isnan(usual)).tolist():
            cow_ranges = ranges.setdefault(context.herd.ids[column], {})
            cow_ranges[measure] = NormalRange(*table[column].tolist())
    return ranges


def unwatched_reasons(context: RuleContext) -> dict[int, Reason]:
    """Returns by cow id why her summaries do not let the rules judge her."""
    reasons: dict[int, Reason] = {}
    for measure, name in _NEEDED_MEASURES.items():
        baseline = context.baselines[measure]
        recent = context.recent(measure, DAY_S)
        measured = recent.any_observed_min.sum(axis=0) >= DAY_MIN / 3
        unlike = recent.observed_min.sum(axis=0) < DAY_MIN / 4
        scant = baseline.per_day < MIN_NORMAL_MIN.get(measure, 0)
        for column in np.flatnonzero(measured & (unlike | scant)).tolist():
            if measure in APPETITE and context.had_alert("health", context.herd.ids[column], 0):
                continue  # She is known to be ill, and her recovery is being watched.
            if context.herd.days_fresh[column] <= FRESH_DAYS:
                why = "fresh"
            elif scant[column]:
                why = "little-rumination"
            elif baseline.days[column] >= MIN_DAYS[measure]:
                why = f"relearning-{name}"
            else:
                why = f"learning-{name}"
            reasons[context.herd.ids[column]] = Reason(why)
    observed_min = context.recent("activity", DAY_S).any_observed_min.sum(axis=0)
    for column in np.flatnonzero(observed_min < DAY_MIN / 3).tolist():
        reasons[context.herd.ids[column]] = Reason("rarely-observed")
    context.shared.clear()
    return reasons
