"""Simulates what healthy cows do, minute by minute, for both signals and summaries.

A cow's day depends only on the seed, her number and the date, so any day can be had at once and
she is the same cow alone as in a herd of a thousand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, tzinfo

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import Behaviour
from gateway.herd.days import DAY_MIN, day_span

Floats = NDArray[np.float64]

MILKING_HOURS = (6, 16)

# Mean VeDBA at the neck of real cows.
EATING_MG = 280.0
WALKING_MG = 185.0
RUMINATING_MG = 68.0
STANDING_MG = 42.0
LYING_MG = 16.0
LEG_MG = np.array([0, 110, 30, 520, 35], np.float32)  # on her feet, by the behaviour's code
LEG_LYING_MG = 22.0

# A day is twelve rounds of about two hours, each these steps in turn: behaviour, lying, mg.
ROUND = (
    (Behaviour.WALKING, False, WALKING_MG),
    (Behaviour.RESTING, False, STANDING_MG),
    (Behaviour.EATING, False, EATING_MG),
    (Behaviour.WALKING, False, WALKING_MG),
    (Behaviour.RESTING, False, STANDING_MG),
    (Behaviour.RUMINATING, False, RUMINATING_MG),
    (Behaviour.RUMINATING, True, RUMINATING_MG),
    (Behaviour.RESTING, True, LYING_MG),
    (Behaviour.RESTING, False, STANDING_MG),  # up for a moment, to change sides
    (Behaviour.RESTING, True, LYING_MG),
)
ROUNDS = 12
# How each round from midnight on shares in the day. Nobody lies down at milking.
APPETITE = np.array([0.55, 0.35, 0.4, 0.95, 1.3, 1.1, 1.0, 1.2, 1.55, 1.25, 0.85, 1.1])
RUMINATION = np.array([1.2, 1.25, 1.2, 0.6, 0.95, 1.0, 1.0, 0.95, 0.55, 0.95, 1.15, 1.1])
SLEEPINESS = np.array([1.2, 1.25, 1.2, 0.0, 0.9, 1.0, 1.0, 0.85, 0.0, 0.9, 1.1, 1.1])

# Of eating, walking, ruminating and lying minutes, and of how hard she moves.
DAILY_MEAN = np.array([265.0, 35.0, 447.0, 705.0, 1.0])
BETWEEN_COWS = np.array([0.20, 0.25, 0.16, 0.22, 0.11])
DAY_TO_DAY = np.array([0.10, 0.20, 0.21, 0.15, 0.02])
SLOW_DRIFT = 0.04  # the height of a swell of one to four weeks in each of them
SHARED_BY_HERD = 0.025  # the day's feed and weather


@dataclass(frozen=True, slots=True)
class SimulatedDay:
    """A simulated day is one local day. Its arrays have a row per cow and a column per minute."""

    start: int  # UTC seconds
    behaviour: NDArray[np.uint8]
    lying: NDArray[np.bool_]
    activity_mg: NDArray[np.float32]
    fault: NDArray[np.uint8]  # of her neck collar; 0 while it works

    @property
    def end(self) -> int:
        """Returns when the day ends, in UTC seconds."""
        return self.start + 60 * int(self.behaviour.shape[1])


class Routine:
    """A routine is some cows' habits. `unsteadiness` multiplies their change from day to day."""

    def __init__(
        self, seed: int, numbers: Sequence[int], zone: tzinfo, unsteadiness: float = 1.0
    ) -> None:
        self.seed = seed
        self.numbers = tuple(numbers)
        self.zone = zone
        self._day_to_day = DAY_TO_DAY * unsteadiness
        traits = self._draw(0, 5).clip(-2.5, 2.5)
        self._usual = DAILY_MEAN * (1 + BETWEEN_COWS * traits[0, :, :5])
        self._restlessness = traits[0, :, 5:6]
        self._lateness_min = 15 * traits[0, :, 6:7]
        self._drift_days = 16 * np.exp(0.3 * traits[1, :, :5])
        self._appetite = APPETITE * np.exp(0.25 * traits[2])
        self._rumination = RUMINATION * np.exp(0.1 * traits[3])
        self._habit_min = 10 * traits[4]

    def day(self, on: date) -> SimulatedDay:
        """Returns what the cows do on a date."""
        start, end = day_span(on, self.zone)
        noise = self._draw(on.toordinal(), 10)
        totals = self._totals(on, noise[0, :, :5])
        restlessness = self._restlessness + 1.1 * noise[0, :, 6:7]
        steps = self._steps(totals, restlessness, noise[1:9])
        # Where the clocks change she takes the day a little faster or slower.
        minutes = (end - start) // 60
        ends = np.rint(steps.cumsum(axis=1) * (minutes / DAY_MIN)).astype(np.int64)
        lengths = np.diff(ends, prepend=0).ravel()
        lateness = np.rint(self._lateness_min + 4 * noise[0, :, 5:6]).astype(np.int64).ravel()

        behaviour, lying, mg = (np.tile(column, ROUNDS) for column in zip(*ROUND, strict=True))
        vigour = totals[:, 4:] * np.exp(0.13 * noise[9].clip(-2, 2)).repeat(len(ROUND), axis=1)
        # Chewing and breathing are much the same in every cow and at every hour.
        vigour **= np.where(lying | (behaviour == Behaviour.RUMINATING), 0.3, 1.15)
        step = np.arange(steps.size).repeat(lengths).reshape(-1, minutes)
        for row, late in zip(step, lateness.tolist(), strict=True):
            row[:] = np.concatenate((row[-late:], row[:-late]))
        cows = len(self.numbers)
        return SimulatedDay(
            start,
            np.tile(behaviour.astype(np.uint8), cows)[step],
            np.tile(lying, cows)[step],
            (mg * vigour).astype(np.float32).ravel()[step],
            np.zeros(step.shape, np.uint8),
        )

    def _draw(self, key: int, kinds: int) -> Floats:
        """Returns standard normal numbers by kind, cow and round, from each cow's own stream."""
        streams = (np.random.default_rng((self.seed, 1, n, key)) for n in self.numbers)
        return np.stack([stream.standard_normal((kinds, ROUNDS)) for stream in streams], axis=1)

    def _totals(self, on: date, noise: Floats) -> Floats:
        shared = np.random.default_rng((self.seed, 2, on.toordinal())).standard_normal(5)
        drift = np.sin(2 * np.pi * on.toordinal() / self._drift_days)
        change = self._day_to_day * noise + SHARED_BY_HERD * shared + SLOW_DRIFT * drift
        totals: Floats = self._usual * (1 + change).clip(0.2, 1.8)
        return totals

    def _steps(self, totals: Floats, restlessness: Floats, noise: Floats) -> Floats:
        """Returns the minutes of every step of every round. Each cow's add up to a day."""
        shift = self._habit_min + 7 * noise[0].clip(-2.5, 2.5)
        length = DAY_MIN / ROUNDS + np.roll(shift, -1, axis=1) - shift
        eating = _distribute(
            totals[:, 0:1], self._appetite * np.exp(0.33 * noise[1]), 0.65 * length
        )
        walking = _distribute(totals[:, 1:2], APPETITE * np.exp(0.3 * noise[2]), 0.2 * length)
        # Every few days something stirs her up for a while, and it means nothing.
        walking += (length - eating - walking) * (noise[7] - 1.7).clip(0, 0.8)
        spare = length - eating - walking
        chewing = _distribute(
            totals[:, 2:3], spare * self._rumination * np.exp(0.3 * noise[3]), 0.85 * spare
        )
        lies_down = noise[4] + 0.5 * restlessness > -1.6
        weights = spare * SLEEPINESS * lies_down * np.exp(0.15 * noise[5])
        lying = _distribute(totals[:, 3:4], weights, 0.97 * spare)

        chewing_down = np.minimum(0.95 * chewing, 0.9 * lying)
        chewing_down = np.maximum(chewing_down, chewing + lying - spare)
        idle = spare - lying - (chewing - chewing_down)
        dozing = lying - chewing_down
        turns_over = (noise[6] + 0.8 * restlessness > 1.6) & (dozing > 6)
        up = np.minimum(idle, 3.0) * turns_over
        idle -= up
        waiting = np.where(SLEEPINESS > 0, 0.3, 0.8) * idle
        steps = (
            *(walking / 2, waiting, eating, walking / 2, idle - waiting),
            *(chewing - chewing_down, chewing_down, dozing / 2, up, dozing / 2),
        )
        return np.stack(steps, axis=2).reshape(len(totals), -1).clip(min=0)


def _distribute(total: Floats, weights: Floats, room: Floats) -> Floats:
    """Spreads each cow's total over her rounds. What does not fit goes to those with room."""
    allotted = np.zeros_like(weights)
    for _ in range(3):
        open_weights = weights * (allotted < room)
        left = total - allotted.sum(axis=1, keepdims=True)
        allotted = np.minimum(
            room, allotted + left * open_weights / (open_weights.sum(axis=1, keepdims=True) + 1e-9)
        )
    return allotted
