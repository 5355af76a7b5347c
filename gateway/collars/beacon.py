"""Turns the advertisements of a beacon, which hold one sample each, into a series of samples.

- A sample's time is when it was first heard. Its rate is measured, as the user can set it.
- A sequence number tells a new sample from a repeat. Without one, a changed value is new.
- An unchanged value may be a still cow, or BlueZ handing over an old frame along with another. It
  counts once a period, and only while she is still enough for it to be believed.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gateway.collars.sensor import (
    Advertisement,
    ClockFit,
    Decoded,
    Packet,
    Samples,
    SensorKind,
)

EMPTY_MV, FULL_MV = 2400, 3000  # These suit a lithium coin cell. Ruuvi advises a new one at 2.5 V.
MIN_INTERVAL_S = 0.75  # A faster beacon is thinned, as its samples are too uneven to show a rhythm.
MAX_RATE_HZ = 0.85  # The signal path takes a leg's samples as evenly spaced from 0.9 Hz.
MAX_PERIOD_S = 100.0  # A longer interval is a cow who was away.
USUAL_PERIOD_S = 2.57  # This stands in until two samples have been heard.
RELAY_LAG_S = 1.5  # Another Pi's copy of a packet may seem this much later.
STILL_CHANGE_G = 0.05  # After a larger change, the same value again is hardly a new sample.
STILL_PERIODS = 2.5  # A value that has lasted this long is a still cow, whatever came before.
MIN_INTERVALS, KEPT_INTERVALS = 5, 60
PERIOD_QUANTILE = 0.2  # Lost packets only ever lengthen an interval.
RATE_CHANGE = 1.25  # A smaller change in the measured rate is noise.
SEQUENCE_WRAPS_AT = 0xFFFF
MAX_G = 17.0  # No beacon's range is over 16 g.

Vector = tuple[float, float, float]


class Reading(NamedTuple):
    """A reading is what one advertisement says. What it does not hold is None."""

    xyz: Vector | None = None  # in g
    battery_percent: float | None = None
    sequence: int | None = None


# This returns None for a frame that is cut short, and an empty reading for one of another type.
FrameReader = Callable[[bytes], Reading | None]


class _Sample(NamedTuple):
    """This is an accepted sample."""

    at: float
    xyz: Vector
    sequence: int | None


_CONTENT = attrgetter("xyz", "sequence")


class BeaconDecoder:
    """This decoder turns one beacon's advertisements into samples, whichever Pis heard them."""

    def __init__(self, read_frame: FrameReader) -> None:
        self._read_frame = read_frame
        self._recent: deque[_Sample] = deque(maxlen=4)
        self._unreleased: list[_Sample] = []
        self._changed_at, self._change_g = -math.inf, 0.0
        self._heard_at = -math.inf
        # A moving cow shows how often the beacon samples. A still one shows how often it sends.
        self._sample_intervals: deque[float] = deque(maxlen=KEPT_INTERVALS)
        self._packet_intervals: deque[float] = deque(maxlen=KEPT_INTERVALS)
        self._period_s = 0.0

    def decode(self, packets: Sequence[Packet], *, last: bool = False) -> Decoded:
        """Returns the new samples and the battery's charge. The first few wait for their rate."""
        decoded = Decoded()
        for heard_at, data in sorted(packets):
            if (reading := self._read_frame(data)) is None:
                decoded.bad_packets += 1
                continue
            xyz, battery_percent, sequence = reading
            if xyz and max(map(abs, xyz)) > MAX_G:
                decoded.bad_packets += 1
                continue
            if battery_percent is not None:
                decoded.battery_percent = battery_percent
            if xyz:
                self._take(_Sample(heard_at, xyz, sequence))
        self._measure_period()
        knows_rate = len(self._packet_intervals) >= MIN_INTERVALS
        if self._unreleased and (knows_rate or last):
            times, xyz, _ = zip(*self._unreleased, strict=True)
            rate_hz = min(1 / (self._period_s or USUAL_PERIOD_S), MAX_RATE_HZ)
            rows = np.array(xyz, np.float32)
            decoded.samples.append(Samples(0, np.array(times), rows, rate_hz, ClockFit(0.0)))
            self._unreleased = []
        return decoded

    def mark(self, run: int, time_s: float) -> None:
        """Returns no position, as a beacon keeps nothing."""

    def _take(self, sample: _Sample) -> None:
        if not self._recent:
            self._heard_at = self._changed_at = sample.at
            self._accept(sample)
            return
        newest = self._recent[-1]
        if sample.at <= newest.at or self._is_copy(sample):
            return
        if (interval_s := sample.at - self._heard_at) >= MIN_INTERVAL_S:
            self._heard_at = sample.at
            if interval_s <= MAX_PERIOD_S:
                self._packet_intervals.append(interval_s)
        if sample.sequence is not None:
            if sample.at - newest.at >= MIN_INTERVAL_S:
                # Either copy of a sample may be the one that is heard, so the span is a long one.
                oldest = self._recent[0]
                steps = (sample.sequence - (oldest.sequence or 0)) % SEQUENCE_WRAPS_AT
                self._note_interval((sample.at - oldest.at) / max(steps, 1))
                self._accept(sample)
        elif sample.xyz != newest.xyz:
            self._take_change(sample, newest)
        else:
            self._take_repeat(sample, newest)

    def _is_copy(self, sample: _Sample) -> bool:
        if sample.sequence is not None:
            return sample[1:] in map(_CONTENT, self._recent)
        if len(self._recent) < 2 or self._change_g < STILL_CHANGE_G:
            return False
        before = self._recent[-2]
        return sample.xyz == before.xyz and sample.at - before.at < RELAY_LAG_S

    def _take_change(self, sample: _Sample, newest: _Sample) -> None:
        was_repeat = newest.at > self._changed_at
        if was_repeat and sample.at - newest.at < max(self._period_s / 2, MIN_INTERVAL_S):
            # That repeat was an old frame, handed over just before this one.
            if self._unreleased:
                self._unreleased.pop()
                self._recent.pop()
        elif sample.at - newest.at < MIN_INTERVAL_S:
            return
        change_g = math.dist(sample.xyz, newest.xyz)
        if min(change_g, self._change_g) > STILL_CHANGE_G:
            self._note_interval(sample.at - self._changed_at)
        self._changed_at, self._change_g = sample.at, change_g
        self._accept(sample)

    def _take_repeat(self, sample: _Sample, newest: _Sample) -> None:
        period_s = self._period_s or USUAL_PERIOD_S
        is_due = sample.at - newest.at >= max(0.8 * period_s, MIN_INTERVAL_S)
        has_lasted = sample.at - self._changed_at >= STILL_PERIODS * period_s
        if is_due and (self._change_g < STILL_CHANGE_G or has_lasted):
            self._accept(sample)

    def _accept(self, sample: _Sample) -> None:
        self._recent.append(sample)
        self._unreleased.append(sample)

    def _note_interval(self, interval_s: float) -> None:
        if MIN_INTERVAL_S / 2 <= interval_s <= MAX_PERIOD_S:
            self._sample_intervals.append(interval_s)

    def _measure_period(self) -> None:
        moving = len(self._sample_intervals) >= MIN_INTERVALS
        if intervals := sorted(self._sample_intervals if moving else self._packet_intervals):
            shortest_s = intervals[int(PERIOD_QUANTILE * len(intervals))]
            # Of the intervals in which nothing was lost, the middle one is the least shaken.
            whole = [each for each in intervals if each < 1.5 * shortest_s]
            period_s = whole[len(whole) // 2]
            if not period_s / RATE_CHANGE < self._period_s < period_s * RATE_CHANGE:
                self._period_s = period_s


def charge_percent(millivolts: int) -> float:
    """Returns the rough charge of a lithium coin cell with this voltage."""
    return min(max(100 * (millivolts - EMPTY_MV) / (FULL_MV - EMPTY_MV), 0.0), 100.0)


def service_data_kind(name: str, short_uuid: int, read_frame: FrameReader) -> SensorKind:
    """Returns the kind of a beacon that puts its frames in the data of a 16-bit service."""
    uuid = f"0000{short_uuid:04x}-0000-1000-8000-00805f9b34fb"

    def recognises(advertisement: Advertisement) -> bool:
        reading = read_frame(advertisement.service_data.get(uuid, b""))
        return bool(reading and reading.xyz)

    return SensorKind(
        name, "advertising", recognises, lambda: BeaconDecoder(read_frame), data_uuid=uuid
    )
