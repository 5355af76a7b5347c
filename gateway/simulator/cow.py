"""Simulates a cow, and the signals of the sensors that she wears.

Any stretch can be asked for, in any order, and is always the same. She keeps two days of her plan
and each sensor keeps one minute of signal, so memory does not grow with time.
"""

import math
from collections.abc import Sequence
from datetime import tzinfo
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import Behaviour, Posture
from gateway.herd.days import local_day
from gateway.simulator import textures
from gateway.simulator.events import FAULT_CODES, SimulatedEvent, simulate_day
from gateway.simulator.motion import Motion
from gateway.simulator.routine import LEG_LYING_MG, LEG_MG, Routine, SimulatedDay
from gateway.simulator.textures import Texture

Signal = NDArray[np.float32]

# What is left of the signal: nothing, the sensor's own noise, or one value.
FAULT_MG = {FAULT_CODES["silent"]: math.nan, FAULT_CODES["fallen-off"]: 3, FAULT_CODES["frozen"]: 0}

PACING_ABOVE_MG = 240.0

# By behaviour and lying: what the sensor feels, and at the neck how far down her head is.
NECK = {
    (Behaviour.EATING, False): (textures.EATING, 45.0),
    (Behaviour.WALKING, False): (textures.WALKING, 21.0),
    (Behaviour.RUMINATING, False): (textures.RUMINATING, 8.0),
    (Behaviour.RUMINATING, True): (textures.RUMINATING, -6.0),
    (Behaviour.RESTING, False): (textures.STANDING, 10.0),
    (Behaviour.RESTING, True): (textures.LYING, -9.0),
}


class SimulatedBout(NamedTuple):
    """A span in which a simulated cow keeps one behaviour and posture."""

    start_s: float  # into the simulation
    end_s: float
    behaviour: Behaviour
    posture: Posture


class Minute(NamedTuple):
    """What a simulated cow does in one minute, and the fault of her collar, if any."""

    behaviour: Behaviour
    lying: bool
    activity_mg: float
    fault: int
    side: int  # 1 or -1: the way she lies in this bout


class SimulatedCow:
    """Cow `number` of the herd that `seed` makes. `start` is the UTC second of simulation time 0.

    She follows those of `events` that concern her, so every cow may be given the whole list.
    """

    def __init__(
        self,
        seed: int,
        number: int,
        start: float,
        zone: tzinfo,
        events: Sequence[SimulatedEvent] = (),
    ) -> None:
        self.seed = seed
        self.number = number
        self.start = start
        self._routine = Routine(seed, (number,), zone)
        self._events = [event for event in events if event.affects(number)]
        self._days: list[tuple[SimulatedDay, NDArray[np.uint8]]] = []

    def neck(self, rate_hz: float = 10) -> Motion:
        """Returns the signal of her collar."""
        return _Collar(self, rate_hz)

    def leg(self, rate_hz: float = 10) -> Motion:
        """Returns the signal of her leg tag."""
        return _LegTag(self, rate_hz)

    def truth(self, from_s: float, to_s: float) -> list[SimulatedBout]:
        """Returns what she really did, whatever became of her collar."""
        if to_s <= from_s:
            return []
        minutes = range(int((self.start + from_s) // 60), math.ceil((self.start + to_s) / 60))
        bouts = []
        for (behaviour, lying), run in groupby(minutes, lambda minute: self.minute(minute)[:2]):
            spanned = list(run)
            start_s = max(from_s, 60 * spanned[0] - self.start)
            end_s = min(to_s, 60 * (spanned[-1] + 1) - self.start)
            posture = Posture.LYING if lying else Posture.STANDING
            bouts.append(SimulatedBout(start_s, end_s, behaviour, posture))
        return bouts

    def minute(self, utc_minute: int) -> Minute:
        """Returns what she does in this minute since 1970."""
        day, bouts_so_far = self._day_at(60 * utc_minute)
        at = utc_minute - day.start // 60
        return Minute(
            Behaviour(day.behaviour.item(at)),
            day.lying.item(at),
            day.activity_mg.item(at),
            day.fault.item(at),
            bouts_so_far.item(at) % 2 * 2 - 1,
        )

    def _day_at(self, utc_s: int) -> tuple[SimulatedDay, NDArray[np.uint8]]:
        for cached in self._days:
            if cached[0].start <= utc_s < cached[0].end:
                return cached
        day = simulate_day(self._routine, local_day(utc_s, self._routine.zone), self._events)
        bouts_so_far = np.diff(day.lying[0], prepend=False).cumsum(dtype=np.uint8) // 2
        self._days = [(day, bouts_so_far), *self._days[:1]]
        return self._days[0]


class _WornSensor:
    rng_key: int

    def __init__(self, cow: SimulatedCow, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self._cow = cow
        rng = np.random.default_rng((cow.seed, self.rng_key, cow.number))
        self._style = int(rng.integers(textures.STYLES))
        self._place_in_loop = int(rng.integers(1 << 30))
        self._mounted = self._mounting(rng)
        self._first = self._stop = 0
        self._cached: Signal = np.empty((0, 3), np.float32)

    def samples(self, first: int, count: int) -> Signal:
        stop = first + count
        if self._first <= first and stop <= self._stop:
            return self._cached[first - self._first : stop - self._first].copy()
        xyz = np.empty((count, 3), np.float32)
        at = first
        while at < stop:
            if not self._first <= at < self._stop:
                self._cache_minute_of(at)
            piece = self._cached[at - self._first : stop - self._first]
            xyz[at - first : at - first + len(piece)] = piece
            at += len(piece)
        return xyz

    def _cache_minute_of(self, sample: int) -> None:
        minute = int((self._cow.start + sample / self.rate_hz) // 60) - 1
        while self._first_sample(minute + 1) <= sample:  # so rounding cannot pick the wrong one
            minute += 1
        self._first, self._stop = self._first_sample(minute), self._first_sample(minute + 1)
        self._cached = self._minute_signal(self._cow.minute(minute), minute)

    def _first_sample(self, utc_minute: int) -> int:
        return math.ceil((60 * utc_minute - self._cow.start) * self.rate_hz)

    def _oriented_signal(self, texture: Texture, mg: float, pitch: float, roll: float) -> Signal:
        """Returns the cached minute's signal, from a sensor tipped by those degrees."""
        loop = textures.loop(texture, self._style, self.rate_hz)
        at = (self._first + self._place_in_loop) % round(textures.LOOP_S * self.rate_hz)
        turned = _rotation(pitch, roll) @ self._mounted
        signal: Signal = loop[at : at + self._stop - self._first] @ (turned * np.float32(mg))
        signal += turned[2]
        return signal

    def _mounting(self, rng: np.random.Generator) -> Signal:
        """Returns the rotation from her body's axes to the sensor's."""
        raise NotImplementedError

    def _minute_signal(self, doing: Minute, utc_minute: int) -> Signal:
        raise NotImplementedError


class _Collar(_WornSensor):
    rng_key = 4

    def _mounting(self, rng: np.random.Generator) -> Signal:
        return _rotation(*rng.uniform(-180, 180, 2)) @ _rotation(*rng.uniform(-180, 180, 2))

    def _minute_signal(self, doing: Minute, utc_minute: int) -> Signal:
        if doing.fault:
            return self._oriented_signal(textures.SENSOR_NOISE, FAULT_MG[doing.fault], 0, 80)
        texture, head_down = NECK[doing.behaviour, doing.lying]
        if doing.behaviour == Behaviour.WALKING and doing.activity_mg > PACING_ABOVE_MG:
            texture = textures.PACING
        # She never holds her head quite the same for long, and lies leaning to one side.
        sway = utc_minute + self._place_in_loop
        pitch = head_down + 2 * math.sin(0.9 * sway) + 2 * math.sin(0.23 * sway)
        roll = 14 * doing.side * doing.lying + 2.5 * math.sin(0.61 * sway)
        return self._oriented_signal(texture, doing.activity_mg, pitch, roll)


class _LegTag(_WornSensor):
    rng_key = 5

    def _mounting(self, rng: np.random.Generator) -> Signal:
        """Returns a rotation anywhere round her leg, a little askew, with y up."""
        return _rotation(rng.uniform(-10, 10), 90) @ _rotation(rng.uniform(-180, 180), 0)

    def _minute_signal(self, doing: Minute, utc_minute: int) -> Signal:
        if doing.lying:
            tossing = 3 * math.sin(utc_minute // 7)
            return self._oriented_signal(textures.LEG_LYING, LEG_LYING_MG, tossing, 83 * doing.side)
        walks = doing.behaviour == Behaviour.WALKING
        texture = textures.LEG_WALKING if walks else textures.LEG_SHUFFLING
        return self._oriented_signal(texture, LEG_MG[doing.behaviour], 0, 0)


def _rotation(pitch: float, roll: float) -> Signal:
    """Returns the matrix that turns row vectors by these degrees: about y, then about x."""
    cos_p, sin_p = math.cos(math.radians(pitch)), math.sin(math.radians(pitch))
    cos_r, sin_r = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    rows = (
        (cos_p, -sin_p * sin_r, -sin_p * cos_r),
        (0, cos_r, -sin_r),
        (sin_p, cos_p * sin_r, cos_p * cos_r),
    )
    return np.array(rows, np.float32)
