"""Finds cows that near their due date keep lying down and getting up, lie less or chew less."""

import numpy as np

from gateway.alerts.alert import Alert
from gateway.alerts.context import RuleContext, rounded, strength
from gateway.alerts.history import Floats, Measure
from gateway.herd.days import DAY_MIN, DAY_S

SPARE_BOUTS = 3  # It is added to both counts, because from two bouts to four is chance.
# Few cows calve over a week before their due date, so then the signs must be plainer.
LIKELY_DAYS, EARLY_LEEWAY = 7, 1.6
LYING_WEIGHT = 0.3  # Lying less only adds to the bouts, because it varies much between days.
# This share of her rumination is a sign by itself: beside counts of bouts, and without them.
RUMINATION_SHARES = (0.35, 0.55)
LASTS_S = DAY_S  # A day's figures go on showing the signs for this long.
_MEASURES: tuple[Measure, ...] = ("lying_bouts", "lying_min", "ruminating_min")


def calvings(context: RuleContext) -> list[Alert]:
    """Returns an alert for each cow near her due date that shows the signs of calving."""
    herd = context.herd
    if not herd.close_up.any():
        return []
    figures, expected = np.stack([_last_day(context, measure) for measure in _MEASURES], axis=1)
    fidgeting = np.log((figures[0] + SPARE_BOUTS) / (expected[0] + SPARE_BOUTS))
    standing = -LYING_WEIGHT * np.log((figures[1] / expected[1]).clip(0.5, 1))
    minimum = np.where(np.isnan(fidgeting), RUMINATION_SHARES[1], RUMINATION_SHARES[0])
    fasting = np.log((figures[2] / expected[2]).clip(0.1, 1)) / np.log(minimum)
    # Each sign is a multiple of its threshold.
    signs = np.stack((fidgeting, np.nan_to_num(standing), fasting))
    signs[:2] /= context.parameters.calving_score
    score = np.fmax(signs[0] + signs[1], signs[2])
    early = herd.days_overdue < -LIKELY_DAYS
    threshold = context.settings.threshold_scale("calving") * np.where(early, EARLY_LEEWAY, 1)
    calving = score > threshold

    estimated = context.history.rumination_estimated(context.last_spans(DAY_S))
    found = []
    for column, cow, existing in context.cows_to_judge("calving", herd.close_up & calving):
        if not herd.close_up[column]:
            continue
        if not calving[column]:
            # Signs that hover at the threshold are one episode.
            if existing and context.end - existing.raised < LASTS_S:
                found.append(existing)
            continue
        cow_signs = np.nan_to_num(signs[:, column])
        values: dict[str, object] = {"due": str(herd.stages[column].due)}
        for row, measure in enumerate(_MEASURES):
            if cow_signs[row] >= 0.15 * cow_signs.max():
                values[measure] = round(float(figures[row, column]))
                values[f"normal_{measure}"] = round(float(expected[row, column]))
        if estimated[column]:
            values["rumination_estimated"] = True
        found.append(
            Alert(
                kind="calving",
                cause="rumination" if cow_signs[2] >= score[column] else "restless",
                cow_id=cow,
                onset=context.end - context.span_s,
                strength=strength(score[column], 1, 2.5),
                values=values,
                score=rounded(score[column]),
                threshold=rounded(threshold[column]),
            )
        )
    return found


def _last_day(context: RuleContext, measure: Measure) -> tuple[Floats, Floats]:
    """Returns her figure and her normal for the same hours; NaN if too few were observed."""
    recent = context.recent(measure, DAY_S)
    judged = recent.observed_min.sum(axis=0) >= DAY_MIN / 2
    return np.where(judged, recent.amount.sum(axis=0), np.nan), recent.expected.sum(axis=0)
