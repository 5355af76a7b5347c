"""Keeps every cow's recent past, as arrays with a row per span of time and a column per cow."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from gateway.alerts.rings import RingBuffer

LONG_DAYS = 42  # A slide of 2 % a day takes five weeks to halve a figure.
# A minute or a bout is stored as so many steps, so that two bytes hold a day of them.
STEPS = 32
MIN_DAY_OBSERVED_MIN = 6 * 60  # A day observed for less teaches nothing.
_MODEL_FACTOR = 62  # It is even, so that the model leaves a setup's last bit alone.

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Numbers = NDArray[np.integer[Any]]
Setups = NDArray[np.uint16]

Measure = Literal["activity", "eating_min", "ruminating_min", "lying_min", "lying_bouts"]
MEASURES: tuple[Measure, ...] = get_args(Measure)
APPETITE: tuple[Measure, ...] = ("ruminating_min", "eating_min")  # These are kept by day too.
OBSERVED_IN: dict[Measure, str] = {
    "activity": "observed_min",
    "eating_min": "behaviour_observed_min",
    "ruminating_min": "chewing_observed_min",
    "lying_min": "observed_min",
    "lying_bouts": "observed_min",
}
FIGURES = (*dict.fromkeys(OBSERVED_IN.values()), *MEASURES, "walking_min")

# Summaries, wherever they come from. NaN is a figure that no sensor could tell.
ROW = np.dtype(
    [
        ("start", np.int64),
        ("length_s", np.int32),
        ("cow", np.int32),
        *((name, np.float32) for name in FIGURES),
        ("posture_estimated", np.bool_),  # no leg tag told it
        ("rumination_estimated", np.bool_),  # from the size of her motion, as by a beacon
        ("wearing", np.uint16),  # These three are `text_codes`, or the last two bytes of them.
        ("model", np.uint16),
        ("group", np.uint32),
    ],
    align=True,
)
FIGURE_WORDS = slice(4, 4 + len(FIGURES))  # where `words` has the figures
Rows = NDArray[np.void]
Fields = Mapping[str, NDArray[Any]]  # of rows, each by span and cow, and 0 where there is no row


def words(rows: Rows) -> NDArray[np.float32]:
    """Returns a view of each row as four-byte words, through which figures are copied together."""
    return rows[..., None].view(np.float32)


def middles(rows: Rows) -> Numbers:
    """Returns the time in the middle of each row."""
    middle: Numbers = rows["start"] + rows["length_s"] // 2
    return middle


def joined(batches: Sequence[Rows]) -> Rows:
    """Returns batches of rows as one, several times faster than `np.concatenate`."""
    return (
        batches[0]
        if len(batches) == 1
        else np.frombuffer(b"".join(map(np.ndarray.tobytes, batches)), ROW)
    )


def setup_codes(fields: Fields | Rows) -> Setups:
    """Returns codes for the sensors that measured rows, and for the model."""
    wearing = 2 * fields["wearing"] + fields["posture_estimated"]
    return np.array((wearing, fields["model"]), np.uint16)


def text_codes(texts: Iterable[str]) -> NDArray[np.uint32]:
    """Returns numbers that stand for the texts, and are the same in every run."""
    return np.fromiter(map(crc32, map(str.encode, texts)), np.uint32)


class HerdHistory:
    """A herd history holds each measure's total in each span, and the minutes observed."""

    def __init__(self, spans: int, ring: type[RingBuffer]) -> None:
        self._activity = ring(spans, 1)  # in any unit
        self._steps = ring(spans, 2 * len(MEASURES) - 1, np.uint16)  # the other figures
        self._setups = ring(spans, 3, np.uint16)  # wearing, model and `rumination_estimated`
        self._days = RingBuffer(LONG_DAYS + 2, len(APPETITE) + 1)  # with each day's setup last

    def set_columns(self, old_columns: Numbers) -> None:
        """Gives each new column the figures of an old one, or none where that is -1."""
        for ring in (self._activity, self._steps, self._setups, self._days):
            ring.set_columns(old_columns)

    def clear(self, spans: Numbers) -> None:
        """Empties spans."""
        for ring in (self._activity, self._steps, self._setups):
            ring.clear(spans)

    def add(self, spans: Numbers, parts: Iterable[Fields]) -> None:
        """Adds the parts of those spans, which come in order of time."""
        rings = self._activity, self._steps, self._setups
        activity, steps, setups = (ring.take(slice(None), spans) for ring in rings)
        steps = steps.astype(np.float32)
        for part in parts:
            new = np.array([part[name] for name in (*MEASURES, *OBSERVED_IN.values())])
            amounts, seen = by_measure = new.reshape(2, len(MEASURES), *new.shape[1:])
            amounts[0] *= seen[0]  # Activity is a mean.
            # NaN times 0 is NaN, so the bits are cleared instead.
            by_measure.view(np.uint32)[:] *= (seen > 0) & (amounts >= 0)
            new[1:] *= STEPS

            # A span holds what one set of sensors saw, because two are not on one scale.
            setup = setup_codes(part)
            changed = (setups[:2] != setup).any(axis=0) & (part["length_s"] > 0)
            if changed.any():
                replaced = changed & (seen.max(axis=0) > steps[len(MEASURES) - 1 :].max(axis=0))
                new *= (replaced | ~changed).astype(np.float32)
                activity *= ~replaced
                steps *= (~replaced).astype(np.float32)
                np.copyto(setups[:2], setup, where=replaced)
            setups[2] |= part["rumination_estimated"]
            activity += new[0]
            steps += np.rint(new[1:], out=new[1:])
        for ring, values in zip(rings, (activity, steps.clip(max=2**16 - 1), setups), strict=True):
            ring.put(spans, values)

    def rumination_estimated(self, spans: Numbers) -> Mask:
        """Returns by cow whether any of her rumination in those spans was estimated."""
        estimated: Mask = self._setups.take(2, spans).max(axis=0) > 0
        return estimated

    def take(self, measure: Measure, spans: Numbers) -> tuple[Floats, Floats]:
        """Returns a measure's totals in those spans, and the minutes in which it was observed."""

        def from_steps(channel: int) -> Floats:
            figures: Floats = self._steps.take(channel - 1, spans).astype(np.float32)
            figures *= 1 / STEPS
            return figures

        channel = MEASURES.index(measure)
        amounts = from_steps(channel) if channel else self._activity.take(0, spans)
        return amounts, from_steps(len(MEASURES) + channel)

    def was_observed(self, spans: Numbers) -> Mask:
        """Returns by span and cow whether she was observed."""
        return self._steps.nonzero(len(MEASURES) - 1, spans)

    def take_days(self, days: Numbers) -> tuple[Floats, Floats]:
        """Returns each day's rates of `APPETITE` per observed minute, and what measured them."""
        figures = self._days.take(slice(None), days)
        return np.where(figures[-1] > 0, figures[:-1], np.nan), figures[-1] - 1

    def total_days(self, days: Numbers, spans: Numbers) -> None:
        """Adds up days from their `spans`, which are by day and time of day."""
        amounts, seen = zip(*(self.take(measure, spans) for measure in APPETITE), strict=True)
        best_seen = (seen[0] + seen[1]).argmax(axis=1)[:, None]
        setups = np.take_along_axis(self.setups(APPETITE[0], spans), best_seen, axis=1)[:, 0]
        totals = (np.array([each.sum(axis=1) for each in pair]) for pair in (amounts, seen))
        self._put_days(days, setups, *totals)

    def set_day(self, day: int, totals: Rows) -> None:
        """Takes a day's totals for each column, in place of spans that are too old to be held."""
        wearing, model = setup_codes(totals[None])
        amounts = np.array([totals[measure][None] for measure in APPETITE])
        seen = np.array([totals[OBSERVED_IN[measure]][None] for measure in APPETITE])
        self._put_days(np.array([day]), wearing + _MODEL_FACTOR * model, amounts, seen)

    def _put_days(self, days: Numbers, setups: Setups, amounts: Floats, seen: Floats) -> None:
        rates = amounts / np.where(seen >= MIN_DAY_OBSERVED_MIN, seen, np.nan)
        # A setup of 0 is kept for a day that was never written.
        self._days.put(days, np.concatenate((rates, setups[None] + np.float32(1))))

    def setups(self, measure: Measure, spans: Numbers) -> Setups:
        """Returns codes for what measured it, which are odd for a collar without a leg tag.

        Activity comes straight from the samples, so a new model leaves it as it was.
        """
        wearing = self._setups.take(0, spans)
        if measure == "activity":
            return wearing
        return np.asarray(wearing + _MODEL_FACTOR * self._setups.take(1, spans))
