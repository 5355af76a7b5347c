"""Simulates cows at summary level: the quarter-hours that their signals would have given.

These are the very cows of `SimulatedCow`, given the same seed, numbers, zone and events. They are
made a day at a time, so memory grows with the herd and not with the days.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import Behaviour
from gateway.herd.calendar import Event as CalendarEntry
from gateway.herd.days import local_day
from gateway.herd.summary import QUARTER_S, Summary
from gateway.simulator.events import Calving, Mask, SimulatedEvent, simulate_day
from gateway.simulator.routine import (
    LEG_LYING_MG,
    LEG_MG,
    MILKING_HOURS,
    Routine,
    SimulatedDay,
)

QUARTER_MIN = QUARTER_S // 60
MILKING_MIN = 90
MEAN_GAP_MIN = 40  # from a lost minute or two up to some hours

Column = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class SimulatedQuarters:
    """These are a day's `Summary` fields, by cow and quarter. NaN stands for None."""

    cows: NDArray[np.int64]
    start: NDArray[np.int64]
    observed_min: Column
    behaviour_observed_min: Column
    chewing_observed_min: Column
    eating_min: Column
    ruminating_min: Column
    walking_min: Column
    resting_min: Column
    lying_min: Column
    standing_min: Column
    lying_bouts: Column
    activity: Column


@dataclass(frozen=True)
class SimulatedHistory:
    """A simulated history is the whole quarters from `start` to `end`, with its `events`."""

    seed: int
    cows: Sequence[int]  # their numbers
    start: float
    end: float
    zone: tzinfo = UTC
    events: Sequence[SimulatedEvent] = ()
    milkings: bool = False  # out of range for 90 minutes, twice a day
    missing: float = 0.0  # the share of the remaining time that is lost
    dead_spot: float = 0.0  # the share of lying bouts spent in cubicles out of range
    leg_tags: Collection[int] = ()  # the cows that wear one
    groups: Mapping[int, str] = field(default_factory=dict)
    entries: Sequence[CalendarEntry] = ()  # the calendar, apart from the scripted calvings
    unsteadiness: float = 1.0  # multiplies each cow's change from day to day

    def calendar(self) -> list[CalendarEntry]:
        """Returns events by date, with her number as `cow_id`. Due dates err by up to 5 days."""
        entries = list(self.entries)
        for event in self.events:
            if isinstance(event, Calving):
                born = local_day(event.end, self.zone)
                error = np.random.default_rng((self.seed, 6, event.cow)).integers(-5, 6)
                entries.append(CalendarEntry(event.cow, born + timedelta(days=int(error)), "due"))
                if event.end <= self.end:
                    entries.append(CalendarEntry(event.cow, born, "calved"))
        return sorted(entries, key=lambda entry: (entry.day, entry.cow_id))

    def days(self) -> Iterator[SimulatedQuarters]:
        """Yields the quarter-hours of each day."""
        if not self.cows:
            return
        routine = Routine(self.seed, self.cows, self.zone, self.unsteadiness)
        first, last = local_day(self.start, self.zone), local_day(self.end, self.zone)
        was_lying = self._seen_lying(simulate_day(routine, first - timedelta(days=1), self.events))[
            :, -1:
        ]
        for ordinal in range(first.toordinal(), last.toordinal() + 1):
            on = date.fromordinal(ordinal)
            day = simulate_day(routine, on, self.events)
            lying = self._seen_lying(day)
            lies_down, was_lying = lying & np.diff(lying, prepend=was_lying), lying[:, -1:]
            quarters = self._summarise(day, lying, lies_down, self._in_range(day, on, lies_down))
            if quarters.start.size:
                yield quarters

    def summaries(
        self,
        cow_ids: Mapping[int, int] | None = None,
        model: str = "",
        wearing: Mapping[int, str] | None = None,
    ) -> Iterator[Summary]:
        """Yields every observed quarter in time order. The mappings are by her number."""
        who = [
            (
                cow_ids[number] if cow_ids else number,
                "leg" if number in self.leg_tags else "neck",
                wearing[number] if wearing else "",
            )
            for number in self.cows
        ]
        for day in self.days():
            table = np.stack(
                [getattr(day, name).T for name in SimulatedQuarters.__slots__[2:]], axis=2
            )
            for start, rows in zip(day.start.tolist(), table, strict=True):
                for (cow_id, posture_from, worn), row in zip(who, rows.tolist(), strict=True):
                    if not row[0]:
                        continue
                    if not row[1]:
                        row = [None if math.isnan(value) else value for value in row]
                    row[9] = int(row[9])
                    yield Summary(cow_id, start, *row, posture_from, {}, model, worn)  # type: ignore[call-arg]

    @cached_property
    def _tagged(self) -> Mask:
        return np.isin(self.cows, list(self.leg_tags))

    def _seen_lying(self, day: SimulatedDay) -> Mask:
        """Returns her posture as measured: a collar alone takes chewing for lying."""
        chewing = day.behaviour == Behaviour.RUMINATING.value
        lying: Mask = day.lying | (chewing & ~self._tagged[:, None])
        return lying

    def _in_range(self, day: SimulatedDay, on: date, lies_down: Mask) -> Mask:
        rng = np.random.default_rng((self.seed, 7, on.toordinal()))
        cows, minutes = day.lying.shape
        heard = np.ones((cows, minutes), np.bool_)
        if self.milkings:
            for hour in MILKING_HOURS:
                due = (datetime.combine(on, time(hour), self.zone).timestamp() - day.start) // 60
                leaves = int(due + rng.integers(-10, 11)) + rng.integers(-5, 6, (cows, 1))
                np.put_along_axis(heard, leaves + np.arange(MILKING_MIN), False, axis=1)
        if self.missing >= 1:
            heard[:] = False
        elif self.missing:
            # Gaps fall at random and may overlap. What runs past midnight is taken off the morning.
            count = rng.poisson(-math.log1p(-self.missing) * heard.size / MEAN_GAP_MIN)
            lengths = rng.geometric(1 / MEAN_GAP_MIN, count)
            lost = rng.integers(minutes, size=count).repeat(lengths) + np.arange(lengths.sum())
            heard[rng.integers(cows, size=count).repeat(lengths), lost % minutes] = False
        if self.dead_spot:
            bout = lies_down.cumsum(axis=1)
            hidden = rng.random((cows, bout.max() + 1)) < self.dead_spot
            heard &= ~(day.lying & np.take_along_axis(hidden, bout, axis=1))
        return heard

    def _summarise(
        self, day: SimulatedDay, lying: Mask, lies_down: Mask, in_range: Mask
    ) -> SimulatedQuarters:
        starts = np.arange(day.start, day.end, QUARTER_S)
        wanted = (starts >= self.start) & (starts + QUARTER_S <= self.end)
        by_collar = in_range & (day.fault == 0)
        by_any, activity_mg = by_collar.copy(), by_collar * day.activity_mg
        tagged = self._tagged
        by_any[tagged] = in_range[tagged]
        # The gateway takes the mean of the sensors that it hears.
        leg_mg = np.where(day.lying[tagged], LEG_LYING_MG, LEG_MG[day.behaviour[tagged]])
        both_mg = activity_mg[tagged] + leg_mg * in_range[tagged]
        activity_mg[tagged] = np.where(by_collar[tagged], both_mg / 2, both_mg)

        def total(per_minute: Mask | Column, known: Mask | bool = True) -> Column:
            grouped = per_minute.reshape(-1, QUARTER_MIN).astype(np.float32, copy=False)
            sums = (grouped @ np.ones(QUARTER_MIN, np.float32)).reshape(len(self.cows), -1)
            return np.where(known, sums[:, wanted], np.float32("nan"))

        def minutes_of(behaviour: Behaviour) -> Column:
            return total(by_collar & (day.behaviour == behaviour.value), collar_min > 0)

        observed_min, collar_min = total(by_any), total(by_collar)
        lying_min = total(by_any & lying, observed_min > 0)
        return SimulatedQuarters(
            cows=np.array(self.cows),
            start=starts[wanted],
            observed_min=observed_min,
            behaviour_observed_min=collar_min,
            chewing_observed_min=collar_min,
            eating_min=minutes_of(Behaviour.EATING),
            ruminating_min=minutes_of(Behaviour.RUMINATING),
            walking_min=minutes_of(Behaviour.WALKING),
            resting_min=minutes_of(Behaviour.RESTING),
            lying_min=lying_min,
            standing_min=observed_min - lying_min,
            lying_bouts=total(by_any & lies_down, observed_min > 0),
            activity=total(activity_mg, observed_min > 0) / observed_min,
        )
