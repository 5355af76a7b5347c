"""Defines what can happen to simulated cows. Each event says who, when and what `kind` of alert.

Events change a cow's minutes, from which both her signal and her summaries are made. Times are
UTC seconds, and cows are named by their numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import Behaviour
from gateway.herd.days import DAY_S, HOUR_S
from gateway.simulator.routine import (
    APPETITE,
    LYING_MG,
    ROUNDS,
    STANDING_MG,
    WALKING_MG,
    Floats,
    Routine,
    SimulatedDay,
)

FOREVER_H = 1e6
USUAL_MG = 42 + 53 * APPETITE  # a normal activity for each round of the day

Mask = NDArray[np.bool_]
FaultName = Literal["silent", "fallen-off", "frozen"]
FAULT_CODES: dict[FaultName, int] = {"silent": 1, "fallen-off": 2, "frozen": 3}

# The assumed shapes of illness: the least and most that rumination falls, and over how many days.
IllnessShape = Literal["abomasum", "ketosis", "mastitis"]
ILLNESS_DROP = {"abomasum": (0.4, 0.7), "ketosis": (0.15, 0.35), "mastitis": (0.3, 0.5)}
ILLNESS_DAYS = {"abomasum": (3.0, 5.0), "ketosis": (3.0, 5.0), "mastitis": (0.25, 1.0)}


class CowDay:
    """A cow day is one cow's row of a simulated day, which an event can change."""

    def __init__(self, day: SimulatedDay, row: int, rng: np.random.Generator) -> None:
        self.times = np.arange(day.start + 30.0, day.end, 60.0)
        self.behaviour = day.behaviour[row]
        self.lying = day.lying[row]
        self.activity_mg = day.activity_mg[row]
        self.fault = day.fault[row]
        self.rng = rng

    def curve(self, origin: float, *points: tuple[float, float]) -> Floats:
        """Returns a level for each minute through (hours after `origin`, level), and 0 outside."""
        hours, levels = zip(*points, strict=True)
        since_h = (self.times - origin) / HOUR_S
        return np.asarray(np.interp(since_h, hours, levels, left=0, right=0))

    def between(self, start: float, end: float) -> Mask:
        """Returns which minutes lie between two times."""
        return (self.times >= start) & (self.times < end)

    def shorten_bouts(self, behaviour: Behaviour, share: Floats) -> None:
        """Ends each bout of a behaviour early by that share. She rests instead."""
        lost = self._run_ends(self.behaviour == behaviour, share)
        self.rest(lost, self.lying[lost])

    def get_up(self, share: Floats) -> None:
        """Ends each lying bout early by that share."""
        self.stand(self._run_ends(self.lying, share))

    def stand(self, when: Mask) -> None:
        """Makes her stand in those minutes."""
        self.rest(when & self.lying & (self.behaviour == Behaviour.RESTING), False)
        self.lying[when] = False

    def rest(self, when: Mask, lying: Mask | bool) -> None:
        """Makes her rest in those minutes, lying or standing."""
        self.behaviour[when] = Behaviour.RESTING
        self.lying[when] = lying
        self.activity_mg[when] = np.where(lying, LYING_MG, STANDING_MG)

    def raise_activity(self, times_usual: Floats) -> None:
        """Makes her pace when she would have rested, and then pace harder."""
        # Restlessness comes in waves, so that no two hours of it are alike.
        knots = self.times[:: len(self.times) // 16]
        waves = np.interp(self.times, knots, self.rng.lognormal(-0.05, 0.35, len(knots)))
        usual_mg = USUAL_MG[np.arange(len(self.times)) * ROUNDS // len(self.times)]
        extra_mg = (times_usual - 1).clip(min=0) * waves * usual_mg
        idle = self.behaviour == Behaviour.RESTING
        wanted_mg = extra_mg / max(float(idle.mean()), 0.3)
        share = (wanted_mg / (1.4 * WALKING_MG)).clip(max=0.9)
        self.get_up(share**2)
        pacing = self._run_ends(idle, share) & (share > 0)
        self.behaviour[pacing] = Behaviour.WALKING
        self.lying[pacing] = False
        pace_mg = STANDING_MG + wanted_mg[pacing] / share[pacing]
        self.activity_mg[pacing] = pace_mg.clip(max=2.4 * WALKING_MG)

    def _run_ends(self, doing: Mask, share: Floats) -> Mask:
        """Returns the last `share` of each run of `doing`."""
        starts = np.flatnonzero(np.diff(doing, prepend=~doing[0]))
        lengths = np.diff(starts, append=len(doing))
        ends = (starts + lengths - self.rng.random(len(starts))).repeat(lengths)
        tails: Mask = doing & (ends - np.arange(len(doing)) < share * lengths.repeat(lengths))
        return tails


@dataclass(frozen=True, kw_only=True)
class SimulatedEvent:
    """A simulated event changes what cows do for some hours."""

    kind: ClassVar[str]  # the kind of alert that it deserves
    lead_s: ClassVar[int] = 0  # how long before its start, and after its end, it leaves traces
    trail_s: ClassVar[int] = 0

    start: float
    hours: float

    @property
    def end(self) -> float:
        """Returns when it ends."""
        return self.start + self.hours * HOUR_S

    def affects(self, number: int) -> bool:
        """Returns whether it happens to the cow of that number."""
        return True

    def apply(self, cow_day: CowDay) -> None:
        """Changes one cow's day."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class CowEvent(SimulatedEvent):
    """A cow event happens to one cow."""

    cow: int

    def affects(self, number: int) -> bool:
        """Returns whether she is its cow."""
        return number == self.cow


@dataclass(frozen=True, kw_only=True)
class Heat(CowEvent):
    """Her activity takes two hours to rise to `strength` times the usual, and two to fall."""

    kind = "heat"
    hours: float = 12.0
    strength: float = 2.8

    def apply(self, cow_day: CowDay) -> None:
        """Raises her activity and lowers her rumination."""
        ramp = min(2.0, self.hours / 2)
        level = cow_day.curve(
            self.start, (0, 0), (ramp, 1), (self.hours - ramp, 1), (self.hours, 0)
        )
        cow_day.shorten_bouts(Behaviour.RUMINATING, 0.41 * level)  # 17 % of a day's
        cow_day.raise_activity(1 + (self.strength - 1) * level)


@dataclass(frozen=True, kw_only=True)
class Illness(CowEvent):
    """Rumination slides by `drop` over `falling_days`, stays there, and mends in two days."""

    kind = "health"
    trail_s = 2 * DAY_S
    shape: IllnessShape
    drop: float
    falling_days: float
    hours: float = 7 * 24.0  # until she is treated
    off_feed: float = 0.7  # the fall in her eating, as a share of that in her rumination

    def reaches(self, drop: float) -> float | None:
        """Returns when her rumination is first down by that share, if it ever is."""
        when = self.start + self.falling_days * DAY_S * drop / self.drop
        return when if drop <= self.drop and when <= self.end else None

    def apply(self, cow_day: CowDay) -> None:
        """Lowers her rumination and her eating."""
        falling_h = min(24 * self.falling_days, self.hours)
        depth = self.drop * falling_h / (24 * self.falling_days)
        mended_h = self.hours + self.trail_s / HOUR_S
        drop = cow_day.curve(
            self.start, (0, 0), (falling_h, depth), (self.hours, depth), (mended_h, 0)
        )
        cow_day.shorten_bouts(Behaviour.RUMINATING, drop)
        cow_day.shorten_bouts(Behaviour.EATING, self.off_feed * drop)


@dataclass(frozen=True, kw_only=True)
class Calving(CowEvent):
    """She grows restless at `start`, and the calf is born at `end`."""

    kind = "calving"
    lead_s = 28 * DAY_S
    trail_s = 5 * DAY_S
    hours: float = 12.0

    def apply(self, cow_day: CowDay) -> None:
        """Makes her chew less for weeks, and get up and lie down often in labour."""
        # In their last fortnight real cows chew an eighth less, and a fifth more or less each day.
        heavy = cow_day.curve(self.end, (-28 * 24, 0), (-14 * 24, 1), (0, 1), (5 * 24, 0))
        cow_day.shorten_bouts(
            Behaviour.RUMINATING, heavy * np.clip(cow_day.rng.normal(0.11, 0.22), 0, 0.7)
        )
        labour = cow_day.curve(
            self.start, (0, 0), (self.hours / 2, 1), (self.hours + 4, 1), (48, 0)
        )
        cow_day.shorten_bouts(Behaviour.RUMINATING, 0.5 * labour)
        cow_day.shorten_bouts(Behaviour.EATING, 0.3 * labour)
        cow_day.get_up(cow_day.curve(self.end, (-72, 0), (-24, 0.1), (12, 0.05), (24, 0)))
        cow_day.raise_activity(1 + 0.25 * labour)
        fidgeting = (cow_day.times - self.start) % (22 * 60) < 4 * 60
        cow_day.stand(cow_day.between(self.start, self.end) & fidgeting)


@dataclass(frozen=True, kw_only=True)
class Down(CowEvent):
    """She lies, and neither eats nor ruminates."""

    kind = "down"
    hours: float = 12.0

    def apply(self, cow_day: CowDay) -> None:
        """Makes her lie still."""
        cow_day.rest(cow_day.between(self.start, self.end), True)


@dataclass(frozen=True, kw_only=True)
class CollarFault(CowEvent):
    """Her collar is silent, has fallen off or sends one reading."""

    kind = "collar"
    fault: FaultName
    hours: float = FOREVER_H

    def apply(self, cow_day: CowDay) -> None:
        """Marks the minutes in which her collar is faulty."""
        cow_day.fault[cow_day.between(self.start, self.end)] = FAULT_CODES[self.fault]


@dataclass(frozen=True, kw_only=True)
class HerdChange(SimulatedEvent):
    """A herd change is strongest at first, and some cows mind it more. Its sizes are assumed."""

    kind = "herd"
    change: Literal["regrouping", "feed-change", "turnout"]
    cows: tuple[int, ...] | None = None  # None for all
    hours: float = 36.0

    def affects(self, number: int) -> bool:
        """Returns whether she is one of its cows."""
        return self.cows is None or number in self.cows

    def apply(self, cow_day: CowDay) -> None:
        """Makes her more active, and ruminate and eat less."""
        more_active, less_cud, less_feed = {
            "regrouping": (0.8, 0.2, 0.15),
            "feed-change": (0.0, 0.3, 0.25),
            "turnout": (1.4, 0.15, 0.0),
        }[self.change]
        level = cow_day.curve(self.start, (0, 1), (self.hours / 3, 1), (self.hours, 0))
        level *= cow_day.rng.uniform(0.6, 1.4)
        cow_day.shorten_bouts(Behaviour.RUMINATING, less_cud * level)
        cow_day.shorten_bouts(Behaviour.EATING, less_feed * level)
        cow_day.raise_activity(1 + more_active * level)


def simulate_day(routine: Routine, on: date, events: Sequence[SimulatedEvent]) -> SimulatedDay:
    """Returns that day of those cows, with all that happens to them in it."""
    day = routine.day(on)
    today = [e for e in events if e.start - e.lead_s < day.end and e.end + e.trail_s > day.start]
    # A cow that is down stays down, whatever else goes on.
    for event in sorted(today, key=lambda event: isinstance(event, Down)):
        for row, number in enumerate(routine.numbers):
            if event.affects(number):
                rng = np.random.default_rng((routine.seed, 3, number, on.toordinal()))
                event.apply(CowDay(day, row, rng))
    return day


def demo_events(
    now: float, cows: int | Sequence[int] = 12, history_days: float = 14
) -> list[SimulatedEvent]:
    """Returns a heat, an illness and a silent collar that are all plain to see at `now`.

    `cows` is their numbers, or how many there are from 1 on. The first two need some ten days of
    history to be told from her normal. A herd of under three gets what it has cows for.
    """
    numbers = range(1, cows + 1) if isinstance(cows, int) else cows
    chosen = [
        numbers[len(numbers) * n // 3 + len(numbers) // 6] for n in range(3 if numbers else 0)
    ]
    if not chosen:
        return []
    ill_days = min(3.0, max(1.5, history_days - 8))
    events: list[CowEvent] = [
        CollarFault(cow=chosen[2], start=now - 7 * HOUR_S, fault="silent"),
        Illness(
            cow=chosen[1],
            start=now - ill_days * DAY_S,
            shape="abomasum",
            drop=0.6,
            falling_days=ill_days - 0.5,
        ),
        Heat(cow=chosen[0], start=now - 8 * HOUR_S, hours=16, strength=3.2),
    ]
    return list({event.cow: event for event in events}.values())
