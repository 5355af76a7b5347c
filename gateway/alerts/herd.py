"""Finds many cows changing together, and daily totals that no herd could really have."""

from dataclasses import replace

import numpy as np

from gateway.alerts.alert import Alert
from gateway.alerts.appetite import LAST_DAY, Appetite
from gateway.alerts.baseline import SURGE_MIN, median
from gateway.alerts.context import RuleContext, rounded, strength
from gateway.alerts.heat import Restlessness
from gateway.alerts.history import Mask, Measure
from gateway.herd.days import DAY_MIN, DAY_S, HOUR_S

# Groups that change within this time of one another are taken to have one cause.
SAME_EVENT_S = DAY_S
MIN_COWS = 5
# Minutes a day for the median cow: wide of every healthy herd's, housed or grazing.
PLAUSIBLE_MIN: dict[Measure, tuple[int, int]] = {
    "ruminating_min": (180, 720),
    "eating_min": (80, 840),
}


def changes(
    context: RuleContext, restless: Restlessness, intake: Appetite, hot: bool
) -> list[Alert]:
    """Returns an alert for each change that many cows share. Hot weather explains poor appetite."""
    herd = context.herd
    group_rise = restless.group_rise.any(axis=0) & ~restless.in_heat.any(axis=0)
    group_fall = intake.group_fall & (not hot)
    changed = group_rise | group_fall
    if not changed.any():
        return []
    earlier = [
        alert
        for alert in context.episodes.all_recent.values()
        if alert.cause == "change" and context.end - (alert.closed or context.end) < SAME_EVENT_S
    ]
    events: dict[str, Mask] = {}
    new = f"from {context.end}"
    for label in sorted(set(herd.groups.labels[changed].tolist())):
        affected = changed & (herd.groups.labels == label)
        cows = set(_ids(context, affected))
        same = [a for a in earlier if 2 * len(cows.intersection(a.cows)) >= len(cows)]
        same += [a for a in earlier if context.end - a.raised < SAME_EVENT_S]
        subject = same[0].subject if same else new
        events[subject] = affected | events.get(subject, False)

    found = []
    for subject, affected in events.items():
        alert = _make_alert(
            context, subject, restless, intake, group_rise & affected, group_fall & affected
        )
        # It goes on telling of the event at its height, and listing those that have settled.
        if existing := next((a for a in earlier if a.subject == subject), None):
            cows = set(existing.cows).union(alert.cows)
            height = alert if len(alert.cows) > 0.8 * len(cows) else existing
            alert = replace(height, cows=tuple(sorted(cows)), closed=None)
        found.append(alert)
    return found


def median_day(context: RuleContext, measure: Measure) -> float:
    """Returns the median cow's minutes in the last day, scaled to a whole day, or NaN."""
    amount, seen = (each.sum(axis=0) for each in context.recent(measure, DAY_S)[-2:])
    enough = seen >= DAY_MIN / 2
    rates = amount[enough] / seen[enough]
    return float(median(rates)) * DAY_MIN if len(rates) >= MIN_COWS else np.nan


def implausible(context: RuleContext, measure: Measure, minutes: float, hot: bool) -> list[Alert]:
    """Returns an alert if the median cow's `minutes` of a measure are not plausible."""
    existing = context.episodes.open.get(("herd", "implausible", measure, None))
    if np.isnan(minutes):
        return context.keep_open(existing)
    minimum, maximum = PLAUSIBLE_MIN[measure]
    margin = 0.1 if existing else 0
    if minimum * (1 + margin) <= minutes <= maximum * (1 - margin):
        return []
    values = {
        "hours": round(minutes / 60),
        "min_hours": round(minimum / 60),
        "max_hours": round(maximum / 60),
    }
    if measure == "ruminating_min" and minutes > maximum * (1 - margin):
        values |= {"panting_possible": True, "hot": hot}
    return [
        Alert(
            kind="herd",
            cause="implausible",
            subject=measure,
            onset=context.end - DAY_S,
            values=values,
        )
    ]


def _ids(context: RuleContext, which: Mask) -> list[int]:
    return [context.herd.ids[column] for column in np.flatnonzero(which).tolist()]


def _make_alert(
    context: RuleContext,
    subject: str,
    restless: Restlessness,
    intake: Appetite,
    group_rise: Mask,
    group_fall: Mask,
) -> Alert:
    affected = group_rise | group_fall
    values: dict[str, object] = {"count": int(affected.sum())}
    onset = context.end - DAY_S
    if group_rise.any():
        peaks = np.fmax.reduce(restless.times[:, group_rise], axis=0)
        values["activity"] = rounded(median(peaks), 1)
        spans = restless.group_rise[:, group_rise].sum(axis=1) > 0
        first_end = context.end - (len(spans) - 1 - int(spans.argmax())) * context.span_s
        onset = first_end - max(context.span_s, SURGE_MIN * 30 // HOUR_S * HOUR_S)
    for name, sign in (("rumination", intake.ruminating), ("eating", intake.eating)):
        shares = sign.share[LAST_DAY, group_fall]
        shares = shares[~np.isnan(shares)]
        if len(shares) and median(shares) < 1:
            values[name] = rounded(median(shares))
    values["groups"] = sorted(
        {context.herd.group_names[column] or "" for column in np.flatnonzero(affected).tolist()}
    )
    return Alert(
        kind="herd",
        cause="change",
        subject=subject,
        cows=tuple(_ids(context, affected)),
        onset=onset,
        strength=strength(float(affected.mean()), 0.1, 1),
        values=values,
    )
