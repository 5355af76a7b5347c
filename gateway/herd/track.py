"""Defines a track, which holds one sensor's labels for each second of a quarter-hour.

Each second has one position, so writing it again (after a restart, or when two Pis heard it) counts
nothing twice. Tracks belong to sensors, and the assignments say whose seconds they are.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import CODE_COUNT, FAULTS, Behaviour
from gateway.behaviour.labels import Visibility as Visibility
from gateway.herd.summary import QUARTER_S, quarter_of

MINUTES = QUARTER_S // 60
ACTIVITY_STEPS_PER_MG = 10  # whole numbers add up the same in any order

# A second's code is its posture × CODE_COUNT + its behaviour.
BEHAVIOUR_OF = (np.arange(256) % CODE_COUNT).astype(np.uint8)
POSTURE_OF = (np.arange(256) // CODE_COUNT).astype(np.uint8)
IS_OBSERVED = ~np.isin(BEHAVIOUR_OF, (Behaviour.UNOBSERVED, *FAULTS))


class TrackSource(NamedTuple):
    """The sensor and model that labels came from, and how much those two can tell."""

    sensor_id: int
    on_leg: bool
    model: str
    visibility: Visibility


@dataclass(frozen=True, slots=True)
class LabelledRun:
    """A run of consecutive labelled seconds that has yet to be written into tracks."""

    source: TrackSource
    run: int
    sensor_s: float  # the start, on the sensor's clock
    monotonic_s: int  # the start, on the gateway's clock
    codes: NDArray[np.uint8]
    activity: NDArray[np.uint16]

    def pack(self) -> bytes:
        """Returns the codes and the activity as compressed bytes."""
        return zlib.compress(self.codes.tobytes() + self.activity.astype("<u2").tobytes())

    @staticmethod
    def unpack(packed: bytes) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
        """Returns the codes and the activity from what `pack` made."""
        raw = zlib.decompress(packed)
        length = len(raw) // 3
        return np.frombuffer(raw, np.uint8, length), np.frombuffer(raw[length:], "<u2")

    def by_quarter(self, utc_offset_s: int) -> Iterator[tuple[int, int, slice]]:
        """Yields each quarter-hour's start, the run's first second in it, and the run's slice."""
        start = self.monotonic_s + utc_offset_s
        for quarter in range(quarter_of(start), start + len(self.codes), QUARTER_S):
            first = max(start, quarter)
            yield quarter, first - quarter, slice(first - start, quarter + QUARTER_S - start)


@dataclass(slots=True)
class Track:
    """One sensor's labels and activity in the quarter-hour that begins at `start`."""

    start: int
    source: TrackSource
    codes: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(QUARTER_S, np.uint8))
    # Activity is kept by the minute, as a sum and a count of seconds: a sixth of the bytes.
    activity: NDArray[np.uint32] = field(default_factory=lambda: np.zeros((2, MINUTES), np.uint32))

    def write(self, at: int, codes: NDArray[np.uint8], activity: NDArray[np.uint16]) -> None:
        """Writes labels over any earlier ones. A second's activity counts only the first time."""
        stored = self.codes[at : at + len(codes)]
        (new,) = (IS_OBSERVED.take(codes) > IS_OBSERVED.take(stored)).nonzero()
        if len(new):
            minutes = (new + at) // 60
            self.activity[0] += np.bincount(minutes, activity[new], MINUTES).astype(np.uint32)
            self.activity[1] += np.bincount(minutes, minlength=MINUTES).astype(np.uint32)
        stored[:] = codes

    def activity_mg(self) -> NDArray[np.float64]:
        """Returns for each second the mean activity of its minute."""
        sums, seconds = self.activity
        return np.asarray((sums / (np.maximum(seconds, 1) * ACTIVITY_STEPS_PER_MG)).repeat(60))

    def pack(self) -> bytes:
        """Returns the track as the compressed bytes that are stored."""
        return zlib.compress(
            self.codes.tobytes() + self.activity.astype("<u4").tobytes(), wbits=-15
        )

    @classmethod
    def unpack(cls, start: int, source: TrackSource, packed: bytes) -> "Track":
        """Returns the track from what `pack` made."""
        raw = bytearray(zlib.decompress(packed, wbits=-15))
        activity = np.frombuffer(raw, "<u4", offset=QUARTER_S).reshape(2, MINUTES)
        return cls(start, source, np.frombuffer(raw, np.uint8, QUARTER_S), activity)
