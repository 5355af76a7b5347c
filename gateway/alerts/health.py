"""Finds cows that ruminate or eat well below their recent days, longer past or group."""

from math import isnan
from typing import NamedTuple

import numpy as np

from gateway.alerts.alert import Alert
from gateway.alerts.appetite import (
    EATING_FALL,
    LAST_DAY,
    PAST,
    RECENT,
    THREE_DAYS,
    TWO_DAYS,
    Appetite,
    Shortfall,
)
from gateway.alerts.context import RuleContext, rounded, strength
from gateway.alerts.history import APPETITE, Floats
from gateway.herd.days import DAY_S, HOUR_S

STILL_LOW_SIGMAS = 1.0  # A fall over several days counts only while her last day is low too.
# A new sensor, model or ration is assumed to move a healthy cow's figures by up to 40 %.
FALL_FROM_PAST = 0.45
FALL_FROM_GROUP = 0.5  # Healthy cows differ by 16 %, so this is three standard deviations.
# She has recovered at this share of her past, or of her group if she has no past.
RECOVERED_SHARE = 0.8
RECOVERED_OF_GROUP = 2 / 3  # After a slide her past is low too, so she must also be near her group.
FRESH_DAYS = 21
FRESH_LEEWAY = ((1, 4), (1.3, 1.0))  # By days since calving: healthy cows take some to recover.
HEAVY_DAYS, HEAVY_LEEWAY = 21, 1.5  # Real cows this near their due date vary twice as much.
UPDATE_AFTER_S = 6 * HOUR_S  # An illness lasts for days.


class _Sign(NamedTuple):
    cause: str
    onset: int
    share: float  # of her normal
    values: dict[str, object]


def illnesses(context: RuleContext, intake: Appetite) -> list[Alert]:
    """Returns an alert for each cow that has fallen ill, or has not yet recovered."""
    herd, rumination, meals = context.herd, intake.ruminating, intake.eating
    leeway = np.where(herd.days_overdue >= -HEAVY_DAYS, HEAVY_LEEWAY, 1)
    leeway *= np.interp(np.fmin(herd.days_fresh, FRESH_DAYS), *FRESH_LEEWAY)
    scale = context.settings.threshold_scale("health")
    # Each score is a multiple of its threshold.
    scores = np.fmax.reduce(intake.falls, axis=1) / (context.parameters.health_sigmas * scale)
    scores[~(intake.falls[:, LAST_DAY] > STILL_LOW_SIGMAS)] = 0
    of_peers = _either(rumination.of_group, meals.of_group)
    by_rumination = _fall_from_past(context, rumination, FALL_FROM_PAST)
    by_eating = _fall_from_past(context, meals, EATING_FALL * FALL_FROM_PAST)
    # Eating shifts more with the ration and her stage, so it counts only for want of a better sign.
    from_past = np.where(
        intake.estimated, np.fmax(by_rumination, by_eating), _either(by_rumination, by_eating)
    )
    # A fresh cow is judged on the days since she calved.
    window = np.fmin(herd.days_fresh // 3, THREE_DAYS).clip(min=0).astype(int)
    group_share = of_peers[window, np.arange(len(window))]
    falls = np.stack((from_past, (1 - group_share) / FALL_FROM_GROUP))
    today = _either(np.fmin(rumination.of_past, meals.of_past), of_peers)[LAST_DAY]
    unrecovered = (today < RECOVERED_SHARE) | (of_peers[TWO_DAYS] < RECOVERED_OF_GROUP)
    falls *= (np.fmin(today, of_peers[LAST_DAY]) < RECOVERED_SHARE) & (herd.days_fresh != 0)
    scores = np.vstack((scores, falls / np.sqrt(scale)))
    ill, best_scores = scores > leeway, np.fmax.reduce(scores)

    found = []
    for column, cow, existing in context.cows_to_judge("health", ill.sum(axis=0) > 0):
        if not existing and (
            context.had_alert("down", cow, DAY_S) or context.had_alert("calving", cow, DAY_S)
        ):
            continue
        recent, past, plain_past, group = ill[:, column].tolist()
        if not (recent or past or plain_past or group):
            if existing and unrecovered[column]:
                found.append(existing)
            elif np.isnan(today[column]):
                found += context.keep_open(existing)
        elif existing and context.end - existing.updated < UPDATE_AFTER_S:
            found.append(existing)
        else:
            if recent or past:
                sign = _fall_sign(context, intake, column, RECENT if recent else PAST)
            else:
                sign = _share_sign(context, intake, column, "past" if plain_past else "peers")
            if intake.estimated[column]:
                sign.values["rumination_estimated"] = True
            alert = Alert(
                kind="health",
                cause=sign.cause,
                cow_id=cow,
                onset=sign.onset,
                strength=strength(1 - sign.share, 0.25, 0.7),
                values=sign.values,
                score=rounded(best_scores[column]),
                threshold=rounded(leeway[column]),
            )
            found.append(alert)
    return found


def _fall_from_past(context: RuleContext, sign: Shortfall, min_fall: float) -> Floats:
    """Returns her fall as a multiple of `min_fall`, or of more where chance could give that."""
    fall = 1 - np.fmin(sign.of_past[TWO_DAYS], sign.of_past[THREE_DAYS])
    by_chance = context.parameters.health_sigmas * sign.spread / np.sqrt(2)
    multiple: Floats = fall / np.fmax(min_fall, by_chance)
    return multiple


def _either(first: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(first), otherwise, first)


def _fall_sign(context: RuleContext, intake: Appetite, column: int, reference: int) -> _Sign:
    spans = context.spans_in(DAY_S)
    signs = {"rumination": intake.ruminating, "eating": intake.eating}
    at = reference, LAST_DAY, column
    falls = {
        name: (1 - sign.shares[at]) / sign.sigmas[at]
        for name, sign in signs.items()
        if not isnan(sign.shares[at])
    }
    worst = max(falls, key=lambda name: falls[name])
    values: dict[str, object] = {}
    for name, measure in zip(signs, APPETITE, strict=True):
        if name != worst and not falls.get(name, 0) > 1:
            continue
        figures = np.array([each[:, column] for each in signs[name].recent[:3]])
        figures *= intake.calm[:, column]
        amount, expected, observed_min = figures[:, -spans:].sum(axis=1).tolist()
        if reference == PAST:
            expected = float(context.long_baselines[measure].comparable[column]) * observed_min
        values |= {name: round(amount), f"normal_{name}": round(expected)}
        if name == worst:
            observed_h = round(observed_min / 60)
            # It began where she fell furthest behind nine tenths of her normal.
            behind = (0.9 * figures[1] - figures[0])[::-1].cumsum()
    values["observed_h"] = observed_h
    onset = context.end - (int(behind.argmax()) + 1) * context.span_s
    return _Sign(worst, onset, signs[worst].shares[at], values)


def _share_sign(context: RuleContext, intake: Appetite, column: int, cause: str) -> _Sign:
    shares = {
        name: float((sign.of_past if cause == "past" else sign.of_group)[LAST_DAY, column])
        for name, sign in (("rumination", intake.ruminating), ("eating", intake.eating))
    }
    by_eating = intake.estimated[column] and shares["eating"] < shares["rumination"]
    name = "eating" if by_eating or np.isnan(shares["rumination"]) else "rumination"
    days = context.herd.days_fresh[column]
    values: dict[str, object] = {"measure": name, "share": rounded(shares[name])}
    if days <= FRESH_DAYS:
        values["days_fresh"] = int(days)
    return _Sign(cause, context.end - 2 * DAY_S, rounded(shares[name]), values)
