"""Finds heat stress from the barn's temperature-humidity index. A hot spell is one alert."""

from collections.abc import Sequence

from gateway.alerts.alert import Alert
from gateway.alerts.context import RuleContext, strength
from gateway.herd.days import DAY_S, HOUR_S

# Sensitivity moves it between 68, where high yielders begin to suffer, and 77.
STRESS_INDEX = 72
EMERGENCY_INDEX = 84
# So many quarter-hours of the last two hours must be hot, since sun on a sensor passes.
MIN_READINGS = 3
# A cool night does not end the spell.
LOOK_BACK_S = DAY_S

Reading = tuple[int, float, float]  # the quarter's start, °C and percent relative humidity


def humidity_index(temperature_c: float, humidity_percent: float) -> float:
    """Returns the temperature-humidity index."""
    return 0.8 * temperature_c + humidity_percent / 100 * (temperature_c - 14.4) + 46.4


def heat_stress(context: RuleContext, readings: Sequence[Reading]) -> list[Alert]:
    """Returns the alert of a hot spell, given the last day's `readings`, oldest first."""
    threshold = STRESS_INDEX + 20 * (context.settings.threshold_scale("heat-stress") - 1)
    hot = [reading for reading in readings if humidity_index(*reading[1:]) >= threshold]
    lately = [reading for reading in hot if reading[0] >= context.end - 2 * HOUR_S]
    existing = context.episodes.open.get(("heat-stress", "", "", None))
    if len(hot if existing else lately) < MIN_READINGS:
        return []
    by_index = sorted(hot, key=lambda reading: humidity_index(*reading[1:]))
    _, temperature_c, humidity_percent = by_index[-MIN_READINGS]
    index = humidity_index(temperature_c, humidity_percent)
    return [
        Alert(
            kind="heat-stress",
            cause="index",
            onset=(lately or hot)[0][0],
            urgent=index >= EMERGENCY_INDEX,
            strength=strength(index, STRESS_INDEX, EMERGENCY_INDEX + 4),
            values={
                "temperature_c": round(temperature_c),
                "humidity_percent": round(humidity_percent),
                "index": round(index),
                "stress_index": round(threshold),
            },
            score=round(index, 1),
            threshold=threshold,
        )
    ]
