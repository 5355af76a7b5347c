"""Finds heats: hours of activity far above a cow's own normal, which her group does not share."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gateway.alerts.alert import WINDOW_HOURS, Alert
from gateway.alerts.baseline import SURGE_MIN, running_sum, surges
from gateway.alerts.context import RuleContext, rounded, strength
from gateway.alerts.episodes import UPDATE_AFTER_S
from gateway.alerts.history import Floats, Mask, Measure
from gateway.herd import cycle
from gateway.herd.days import DAY_S, HOUR_S

# A surge is the log of a ratio, so these are 1.8 and 1.9 times her normal for ten hours.
PLAIN_SURGE = 0.6  # More is a heat, however unsettled she has been.
STRONG_SURGE = 0.65  # Only this casts doubt on a pregnancy.
MIN_SIGMA = 0.1  # The median real cow has 0.11, and one who seems much steadier was lucky.
# A heat that is due, or in which she also chews less, may be fainter by this factor for each.
SUPPORT_FACTOR = 0.9
CHEWING_LESS = 0.6  # Rumination falls 17 % on the day of a heat, all of it in those ten hours.
GROUP_RISE_SIGMAS, GROUP_RISE_TIMES = 2.0, 1.2  # This much counts towards a herd alert.
TIMES_THE_CROWD = 1.7  # When the whole group is astir, some always are more so than others.
MIN_ALIKE = 4
MAX_CROWD_RATIO = 2.3  # Part of a group that is livelier than this may well be in heat together.
RESTLESS_SHARE = 0.8  # From this share of a heat's surge on, she may have no time to eat or chew.
UNSETTLED_BEFORE_S = 6 * HOUR_S
CALM_BACK_S = 72 * HOUR_S
# A heat whose summaries come this late is still worth a service.
LOOK_BACK_S = 18 * HOUR_S
LATE_LEEWAY = 1.15  # Without it, each night's new baseline gives a near miss a second chance.
QUIET_AFTER_CALVING_DAYS = 10
LASTS_S = WINDOW_HOURS[1] * HOUR_S  # An alert stays open until her window has closed.
# A surge this soon after an alert has closed belongs to it.
SAME_HEAT_S = DAY_S
# From longer rows the hour of onset cannot be told.
MAX_TIMED_SPAN_S = 6 * HOUR_S


class Restlessness(NamedTuple):
    """Restlessness holds activity by recent span and cow, over the hours that end with each."""

    times: Floats  # her activity, as a multiple of her normal
    surge: Floats  # beyond what her group shares
    threshold: Floats  # the surge that is a heat
    in_heat: Mask
    heat_times: Floats  # `times` while she is in heat, and otherwise 0
    plain: Mask  # in heat by a margin
    strong: Mask
    group_rise: Mask  # above her normal, along with a crowd of her group


def restlessness(context: RuleContext) -> Restlessness:
    """Returns the last hours."""
    return Restlessness(*context.by_span("restlessness", LOOK_BACK_S, _restlessness))


def calm_spans(context: RuleContext) -> Mask:
    """Returns by span and cow whether she was not in or near a heat, with or without an alert."""
    *_, restless = context.by_span("surges", CALM_BACK_S, _surges)
    lead = context.spans_in(SURGE_MIN * 60) + context.spans_in(UNSETTLED_BEFORE_S) - 1
    to_come = np.zeros((lead - 1, restless.shape[1]), np.bool_)
    return ~running_sum(np.concatenate((restless, to_come)), lead)


def _restlessness(context: RuleContext, ends: int) -> Restlessness:
    surge, own, _ = context.by_span("surges", ends * context.span_s, _surges)
    usual_threshold, judged = _threshold(context), ~np.isnan(surge)
    times = np.where(judged, _times_normal(context, "activity", ends), np.nan)
    threshold = np.tile(usual_threshold, (ends, 1))
    faint = own > threshold * SUPPORT_FACTOR**2
    if len(columns := np.flatnonzero(faint.any(axis=0))):
        signs = (_times_normal(context, "ruminating_min", ends) < CHEWING_LESS).astype(np.int8)
        days = (_days_since_heat(context, column, context.herd.day) for column in columns.tolist())
        signs[:, columns] += [n in cycle.REGULAR_DAYS for n in days]
        threshold[faint] *= SUPPORT_FACTOR ** signs[faint]
    in_heat = own > threshold

    min_rise = GROUP_RISE_SIGMAS * context.settings.threshold_scale("herd") * _sigma(context)
    group_rise = (surge > min_rise) & (times > GROUP_RISE_TIMES)
    crowded = context.herd.groups.crowded(group_rise, judged)
    if crowded.any():
        stands_out = times > TIMES_THE_CROWD * _crowd(context, times, group_rise)
        in_heat = np.where(crowded, stands_out & (surge > usual_threshold), in_heat)
    plain, strong = (in_heat & (surge > x) for x in (LATE_LEEWAY * usual_threshold, STRONG_SURGE))
    peaks = np.where(in_heat, times, 0)
    return Restlessness(times, own, threshold, in_heat, peaks, plain, strong, group_rise & crowded)


def _surges(context: RuleContext, ends: int) -> tuple[Floats, Floats, Mask]:
    """Returns her surges, the part of them that her group does not share, and which are large."""
    recent = context.recent("activity", (ends + context.spans_in(SURGE_MIN * 60)) * context.span_s)
    surge = surges(*recent[:3], span_min=context.span_s // 60)[1:]
    surge -= context.baselines["activity"].surge_median
    threshold = _threshold(context)
    # Those in heat are left out, or five of fifteen would hide one another.
    shared = context.herd.groups.typical(np.where(surge > threshold, np.nan, surge), 0)
    own = surge - np.maximum(shared, 0)
    return surge, own, own > RESTLESS_SHARE * threshold


def _sigma(context: RuleContext) -> Floats:
    sigma: Floats = np.fmax(context.baselines["activity"].surge_sigma, MIN_SIGMA)
    return sigma


def _threshold(context: RuleContext) -> Floats:
    baselines, parameters = context.baselines, context.parameters
    threshold: Floats = np.minimum(parameters.heat_sigmas * _sigma(context), PLAIN_SURGE)
    by_leg = (baselines["activity"].setup % 2 == 0) & (baselines["lying_min"].days > 0)
    threshold[by_leg] *= parameters.heat_leg_factor
    return threshold * context.settings.threshold_scale("heat")


def _times_normal(context: RuleContext, measure: Measure, ends: int) -> Floats:
    width = context.spans_in(SURGE_MIN * 60)
    recent = context.recent(measure, (ends + width - 1) * context.span_s)
    times: Floats = running_sum(recent.amount, width) / running_sum(recent.expected, width)
    return times


def _days_since_heat(context: RuleContext, column: int, day: date) -> int | None:
    """Returns the days from her heat or service before this one, if it was since she calved."""
    stage = context.herd.stages[column]
    onsets = context.episodes.heat_onsets(context.herd.ids[column])
    days = [stage.inseminated, stage.heat_seen, *(_local_day(context, at) for at in onsets)]
    heats = cycle.distinct_heats(d for d in days if d and d > (stage.calved or date.min))
    ago = [(day - heat).days for heat in heats if (day - heat).days > cycle.SAME_HEAT_DAYS]
    return min(ago, default=None)


def _local_day(context: RuleContext, moment: int) -> date:
    return datetime.fromtimestamp(moment, context.zone).date()


def _crowd(context: RuleContext, times: Floats, group_rise: Mask) -> Floats:
    """Returns how active the cows are that she must stand out from."""
    groups = context.herd.groups
    everyone = crowd = groups.median(np.where(group_rise, times, np.nan))
    # A leg feels pacing more than a neck does.
    neck_only = context.baselines["activity"].setup % 2 == 1
    for alike in (neck_only, ~neck_only):
        alike_median = groups.median(np.where(group_rise & alike, times, np.nan))
        crowd = np.where(
            alike & (groups.count(group_rise & alike) >= MIN_ALIKE), alike_median, crowd
        )
    majority = groups.count(group_rise) > groups.count(~np.isnan(times)) / 2
    return np.where(majority | (everyone < MAX_CROWD_RATIO), crowd, 1)


def heats(context: RuleContext, restless: Restlessness) -> list[Alert]:
    """Returns an alert for each cow that is in heat, or whose insemination window is open."""
    herd = context.herd
    quiet = (herd.days_fresh <= QUIET_AFTER_CALVING_DAYS) | herd.close_up
    # She is in heat now, or plainly was while her summaries were delayed.
    suspect = restless.in_heat[-1] | restless.plain.any(axis=0)
    peaks = restless.heat_times.max(axis=0)
    found = []
    for column, cow, alert in context.cows_to_judge("heat", suspect):
        if quiet[column]:
            continue
        if alert is None:
            if context.had_alert("heat", cow, SAME_HEAT_S) or (
                herd.stages[column].pregnant and not restless.strong[:, column].any()
            ):
                continue
            spans = len(restless.in_heat) - int(restless.in_heat[:, column].argmax())
            alert = _alert(context, restless, column, context.end - spans * context.span_s)
        elif context.end >= alert.onset + LASTS_S and not restless.in_heat[-1, column]:
            continue
        elif alert.cause != "served" and _strength(round(peaks.item(column), 1)) > alert.strength:
            # New figures alone would not be taken up so soon.
            too_soon = context.now - alert.updated < UPDATE_AFTER_S
            if not (too_soon and _with_advice(context, column, alert) is alert):
                alert = _alert(context, restless, column, alert.onset)
        found.append(_with_advice(context, column, alert))
    return found


@lru_cache(maxsize=256)
def _strength(times: float) -> int:
    return strength(times, 1.5, 3.2)


def _next_heat(day: date) -> str:
    return str(day + timedelta(cycle.CYCLE_DAYS))


def _alert(context: RuleContext, restless: Restlessness, column: int, onset: int) -> Alert:
    stage, day = context.herd.stages[column], _local_day(context, onset)
    in_heat = restless.in_heat[:, column]
    times = float(restless.heat_times[:, column].max())
    hours = context.spans_in(SURGE_MIN * 60) * context.span_s // HOUR_S
    values: dict[str, object] = {"hours": hours, "ratio": round(times, 1)}
    if not stage.pregnant:
        values["next_heat"] = _next_heat(day)
        if days := _days_since_heat(context, column, day):
            values |= {"days_since_heat": days, "interval": cycle.interval_kind(days)}
        served_days = (context.herd.day - (stage.inseminated or date.min)).days
        if served_days in cycle.REGULAR_DAYS:
            values["days_since_service"] = served_days
    peak = np.where(in_heat, restless.surge[:, column], -np.inf).argmax()
    return Alert(
        kind="heat",
        cow_id=context.herd.ids[column],
        onset=onset,
        values=values,
        score=rounded(restless.surge[peak, column]),
        threshold=rounded(restless.threshold[peak, column]),
    )


def _with_advice(context: RuleContext, column: int, alert: Alert) -> Alert:
    """Returns a heat with the cause that her calendar gives it, and its window if one is due."""
    stage, cause, changes = context.herd.stages[column], "activity", {}
    # She may have been seen in heat, and served, in the hours before the onset.
    if stage.inseminated and stage.inseminated >= _local_day(context, alert.onset - SURGE_MIN * 60):
        cause, changes = "served", {"next_heat": _next_heat(stage.inseminated)}
    elif stage.pregnant:
        cause = "pregnant"
    elif stage.do_not_breed:
        cause = "do-not-breed"
    elif context.herd.days_fresh[column] < context.settings.voluntary_waiting_days:
        cause = "early"
    if cause == alert.cause:
        return alert
    timed = cause == "activity" and context.span_s <= MAX_TIMED_SPAN_S
    first, last = (alert.onset + hours * HOUR_S if timed else None for hours in WINDOW_HOURS)
    return replace(
        alert,
        cause=cause,
        values={**alert.values, **changes},
        strength=1 if cause == "served" else _strength(alert.values.get("ratio", 0)),
        inseminate_from=first,
        inseminate_until=last,
        saved_advice="",
    )
