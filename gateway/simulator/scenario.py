"""Builds the simulated herd on which the alert rules are scored."""

from datetime import UTC, date, timedelta, tzinfo
from typing import get_args

import numpy as np

from gateway.herd.calendar import GESTATION, EventKind
from gateway.herd.calendar import Event as CalendarEntry
from gateway.herd.days import DAY_S, HOUR_S, day_span, local_day
from gateway.simulator.events import (
    ILLNESS_DAYS,
    ILLNESS_DROP,
    Calving,
    Heat,
    HerdChange,
    Illness,
    IllnessShape,
    SimulatedEvent,
)
from gateway.simulator.history import SimulatedHistory

FIRST_DAY = date(2025, 1, 6)
LEARNING_DAYS = 12  # illnesses and herd events wait until every cow has a baseline
SMALL_GROUP = 15
IN_HEAT_TOGETHER = 5
PEN_SIZE = 60


def alert_scenario(
    seed: int = 0, cows: int = 200, days: int = 60, zone: tzinfo = UTC
) -> SimulatedHistory:
    """Returns a herd that is out of range for two milkings a day and a tenth of the rest.

    Cows 1 to 15 are the group "small", and 1 to 5 come into heat together two thirds of the way
    through. The others live in pens of about sixty, and "pen 1" is regrouped half way. Of those,
    four in ten come into heat every 18 to 24 days, one in twenty calves, and the rest are in calf.
    Three in ten fall ill once, by the three shapes in turn. Every fourth cow wears a leg tag.
    """
    rng = np.random.default_rng((seed, 8))
    numbers = range(1, cows + 1)
    start = day_span(FIRST_DAY, zone)[0]
    end = day_span(FIRST_DAY + timedelta(days=days), zone)[0]
    pens = max(1, round((cows - SMALL_GROUP) / PEN_SIZE))
    groups = {n: "small" if n <= SMALL_GROUP else f"pen {1 + n % pens}" for n in numbers}
    regrouped = tuple(n for n in numbers if groups[n] == "pen 1")
    events: list[SimulatedEvent] = []
    if regrouped:
        moved_at = start + days // 2 * DAY_S + 9 * HOUR_S
        events.append(HerdChange(change="regrouping", cows=regrouped, start=moved_at))
    entries: list[CalendarEntry] = []

    def some_time(margin_days: int) -> float:
        spare_days = max(0, days - LEARNING_DAYS - margin_days)
        return start + DAY_S * (LEARNING_DAYS + rng.uniform(0, spare_days))

    def enter(cow: int, days_before: float, event: EventKind) -> None:
        entries.append(CalendarEntry(cow, local_day(start - days_before * DAY_S, zone), event))

    shapes: tuple[IllnessShape, ...] = get_args(IllnessShape)
    illnesses = 0
    for cow in numbers:
        draw = rng.random()
        if cow <= IN_HEAT_TOGETHER:
            enter(cow, rng.uniform(20, 40), "calved")
            onset = start + 2 * days // 3 * DAY_S + rng.uniform(0, 3) * HOUR_S
            events.append(Heat(cow=cow, start=onset))
        elif cow > SMALL_GROUP and draw < 0.4:
            enter(cow, rng.uniform(20, 90), "calved")
            events += _heats(cow, start, end, rng)
        elif cow > SMALL_GROUP and draw < 0.45:
            enter(cow, 150, "pregnant")
            events.append(Calving(cow=cow, start=some_time(1)))
            continue
        else:
            in_calf_days = rng.uniform(40, 150)
            enter(cow, in_calf_days + 80, "calved")
            enter(cow, in_calf_days, "inseminated")
            enter(cow, in_calf_days - 35, "pregnant")
            enter(cow, min(in_calf_days - GESTATION.days, -days - 30), "due")
        if cow > SMALL_GROUP and rng.random() < 0.3:
            events.append(_illness(cow, some_time(7), shapes[illnesses % len(shapes)], rng))
            illnesses += 1

    return SimulatedHistory(
        seed,
        numbers,
        start,
        end,
        zone,
        sorted((event for event in events if event.start < end), key=lambda event: event.start),
        milkings=True,
        missing=0.1,
        leg_tags=frozenset(numbers[3::4]),
        groups=groups,
        entries=entries,
    )


def _heats(cow: int, start: float, end: float, rng: np.random.Generator) -> list[Heat]:
    """Returns a cow's heats. Real ones last 11 ± 4 hours, and some are much fainter than others."""
    heats = []
    onset = start + rng.uniform(0, 21) * DAY_S
    while onset < end:
        hours = float(np.clip(rng.normal(13, 4), 6, 24))
        heats.append(Heat(cow=cow, start=onset, hours=hours, strength=rng.lognormal(1.0, 0.2)))
        onset += rng.uniform(18, 24) * DAY_S
    return heats


def _illness(cow: int, start: float, shape: IllnessShape, rng: np.random.Generator) -> Illness:
    falling_days = rng.uniform(*ILLNESS_DAYS[shape])
    return Illness(
        cow=cow,
        start=start,
        shape=shape,
        drop=rng.uniform(*ILLNESS_DROP[shape]),
        falling_days=falling_days,
        hours=24 * (falling_days + 2),
    )
