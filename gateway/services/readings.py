"""Compares a day's measures with a cow's normal. Time that was not observed is never filled in."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from gateway.alerts.alert import NormalRange
from gateway.herd.days import DAY_MIN
from gateway.herd.summary import Summary

Json = dict[str, Any]

MEASURES = ("ruminating_min", "eating_min", "lying_min", "activity")
MIN_COMPARED_MINUTES = DAY_MIN / 2  # Less of a day says more about its hours than about her.
WHOLE_DAY_MIN = 0.8 * DAY_MIN  # Two milkings leave this much, but a lost night does not.
MIN_HERD_CHANGE = 0.1  # A herd's mean is far steadier than a cow.


def readings(total: Summary | None, normals: Mapping[str, NormalRange]) -> Json:
    """Returns each measure's value, and how it compares with her normal."""
    return {name: _reading(total, name, normals.get(name)) for name in MEASURES}


def _reading(total: Summary | None, measure: str, normal: NormalRange | None) -> Json:
    value = getattr(total, measure, None)
    observed_min = 0.0 if total is None or value is None else _observed_min(total, measure)
    per_day = change = level = None
    if value is not None and observed_min >= MIN_COMPARED_MINUTES:
        per_day = value if measure == "activity" else value * DAY_MIN / observed_min
        if normal and normal.usual:
            change = round(100 * (per_day / normal.usual - 1))
            level = "low" if per_day < normal.low else "high" if per_day > normal.high else "normal"
            level = level if observed_min >= WHOLE_DAY_MIN else "unsure"
    return {
        "value": _rounded(value),
        "observed_min": round(observed_min),
        "per_day": _rounded(per_day),
        "normal": normal and normal._asdict(),
        "change_percent": change,
        "level": level,
        "estimated": total is not None and value is not None and _is_estimated(total, measure),
    }


def herd_reading(cows: Iterable[Json]) -> Json:
    """Returns the mean of one measure over the cows that were observed for long enough."""
    known = [reading for reading in cows if reading["per_day"] is not None]
    pairs = [
        (reading["per_day"], reading["normal"]["usual"]) for reading in known if reading["level"]
    ]
    change = level = None
    if pairs:
        change = sum(now for now, _ in pairs) / sum(usual for _, usual in pairs) - 1
        level = "normal" if abs(change) < MIN_HERD_CHANGE else "low" if change < 0 else "high"
    return {
        "per_day": _rounded(fmean(reading["per_day"] for reading in known)) if known else None,
        "cows": len(known),
        "estimated": any(reading["estimated"] for reading in known),
        "change_percent": None if change is None else round(100 * change),
        "level": level,
    }


def _is_estimated(total: Summary, measure: str) -> bool:
    """Tells a beacon's rumination and a collar's lying time from what a sensor really saw."""
    if measure == "lying_min":
        return total.posture_from == "neck"
    return measure == "ruminating_min" and bool(total.rumination_estimated)


def _observed_min(total: Summary, measure: str) -> float:
    return {
        "ruminating_min": total.chewing_observed_min,
        "eating_min": total.behaviour_observed_min,
        "lying_min": (total.lying_min or 0) + (total.standing_min or 0),
        "activity": total.observed_min,
    }[measure]


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 1)
