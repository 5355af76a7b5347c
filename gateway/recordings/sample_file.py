"""Reads one file of samples, and finds its columns, cows, times and units."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from gateway.errors import HerdgateError
from gateway.herd.identity import letters_of
from gateway.recordings.block import Block
from gateway.recordings.formats import Input, path_of
from gateway.recordings.names import cow_of
from gateway.recordings.sample_clock import SampleClock
from gateway.recordings.sample_rate import max_burst_step, spread_evenly
from gateway.recordings.table import COW_ALIASES, Table, TableFormat
from gateway.recordings.times import format_time

PER_G = {"g": 1.0, "m/s2": 9.80665, "mg": 1000.0}
COUNTS_PER_G = [2.0**bits for bits in range(5, 21) if bits != 10]  # 1,024 passes for mg
MAX_MISFIT = 0.15  # of gravity to a unit, as the logarithm of their ratio
MAX_COWS = 5000
MAX_LABELS = 1000
MAX_ROWS_PER_STAMP = 60_000  # a minute at 1,000 Hz
MAX_READING = 1e7  # beyond any sensor's counts
NEGLIGIBLE_G = 0.25  # less than the difference between two cows' collars

_AXIS = (
    *("acc ?", "accel ?", "acceleration ?", "accelerometer ?", "? acc", "? accel"),
    *("? acceleration", "a?", "?", "? g", "? mg", "acc ? g", "acc ? mg", "accel ? g", "? axis"),
    *("? accel g", "? acceleration g", "axis ?"),
    *("MPU9250_A?", "BNO055_A?"),
)
SAMPLE_COLUMNS: Mapping[str, tuple[str, ...]] = {
    "time": (
        *("time", "timestamp", "datetime", "time utc", "timestamp utc", "utc", "local time"),
        *("epoch", "unix time", "time s", "time ms", "timestamp ms", "t", "date"),
    ),
    **{axis: tuple(alias.replace("?", axis) for alias in _AXIS) for axis in "xyz"},
    "cow": (*COW_ALIASES, "id", "tag", "tag id", "collar", "collar id", "device", "device id"),
    "label": ("label", "behaviour", "behavior", "activity", "class", "annotation"),
    "posture": ("posture",),
}
REQUIRED = ("time", "x", "y", "z")

#: A sample. Its label and posture are indices into a list of the texts met.
ROW = np.dtype([("time", "f8"), ("xyz", "f4", 3), ("label", "u2"), ("posture", "u2")])
Rows = NDArray[np.void]


@dataclass(frozen=True)
class RecordingFormat(TableFormat):
    """A set of the user's options for reading recordings, none of which is required."""

    units: str | None = None  # as `parse_units` takes them
    cow: str | None = None  # for files without a cow column


def parse_units(text: str) -> float | None:
    """Returns how many of a unit make one g. A number stands for so many counts."""
    if text.replace(".", "", 1).isdecimal():
        return float(text) if 0 < float(text) < MAX_READING else None
    return PER_G.get({"ms2": "m/s2", "mss": "m/s2"}.get(letters_of(text), letters_of(text)))


class NameRegistry:
    """A record of the cows and labels read so far."""

    def __init__(self, labels: dict[str, int]) -> None:
        self.cows: dict[str, str] = {}
        self.labels = labels

    def cow(self, name: str) -> str:
        """Returns the name as it was first spelt: DAISY is Daisy."""
        return self.cows.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)


class SampleFile:
    """A file of samples, which is read once from top to bottom."""

    def __init__(
        self, source: Input, form: RecordingFormat, registry: NameRegistry, labelled: bool
    ) -> None:
        self.path, self._form, self._registry = path_of(source), form, registry
        labels = ("label", "posture")
        columns = {
            name: SAMPLE_COLUMNS[name] for name in SAMPLE_COLUMNS if labelled or name not in labels
        }
        # In training, the other columns that the user named may be those of a label file.
        elsewhere = ("cow", *labels) if labelled else ()
        self._table = Table(
            source, columns, REQUIRED, form, may_be_elsewhere=elsewhere, logged=True
        )
        self._clock: SampleClock | None = None
        self._lowest = np.inf  # of any axis
        self._whole_numbers = True
        self._lengths: dict[str, list[tuple[float, int]]] = defaultdict(list)
        self._coarse: set[str] = set()
        self._burst_step_s = 0.0
        self.counts: Counter[str] = Counter()

    @property
    def zone(self) -> tzinfo | None:
        """Returns the zone in which to print this file's times; None for a wall clock's."""
        undated = self._clock and self._clock.undated
        return None if undated else self._form.zone or self._table.offset

    def read(self) -> Iterator[tuple[str, Rows]]:
        """Yields each cow's rows in the file's order and units, each with a time of its own."""
        held: dict[str, Rows] = {}  # The last stamp's rows may go on in the next block.
        for block in self._table.blocks(numeric=("x", "y", "z")):
            if self._clock is None:
                self._drop_misleading_columns(block)
                self._clock = SampleClock(block, self._form.zone)
            for cow, rows in self._by_cow(block, self._clock):
                if cow in held:
                    rows = np.concatenate([held.pop(cow), rows])
                shared = self._shares_stamp(rows)
                if shared.any() or cow in self._coarse:
                    # Two stamps more show how long a stamp lasts and how many rows it has.
                    firsts = np.flatnonzero(np.r_[True, ~shared])
                    if len(rows) - firsts[-1] > MAX_ROWS_PER_STAMP:
                        raise self._constant_time_error()
                    cut = firsts[-3] if len(firsts) > 8 else 0
                    held[cow] = rows[cut:].copy()
                    rows = self._retime(cow, rows, shared, cut) if cut else rows[:0]
                if len(rows):
                    yield cow, self._note_magnitudes(cow, rows)
        for cow, rows in held.items():
            rows = self._retime(cow, rows, self._shares_stamp(rows), len(rows))
            yield cow, self._note_magnitudes(cow, rows)

    def per_g(self, cow: str) -> float:
        """Returns the readings to one g, as the user, the logger, gravity or the heading tells."""
        if stated := parse_units(self._form.units or ""):
            return stated
        lengths, weights = np.array(self._lengths[cow]).T
        if not weights.any():
            return 1.0
        length = float(np.quantile(lengths, 0.5, weights=weights, method="inverted_cdf"))

        def nearest(sizes: Iterable[float]) -> float | None:
            size = min(sizes, key=lambda size: abs(np.log(length / size)))
            return size if abs(np.log(length / size)) <= MAX_MISFIT else None

        logged = parse_units(self._table.layout.preamble.counts_per_g) or 1.0
        if (
            size := nearest([logged])
            or nearest(PER_G.values())
            or parse_units(self._table.unit("y"))
        ):
            return size
        if length < COUNTS_PER_G[0] / 2 or not (self._whole_numbers or length > 100):
            return min(PER_G.values(), key=lambda size: abs(np.log(length / size)))
        if self._lowest > length / 5:
            raise HerdgateError(
                f"{self.path} holds raw counts that never come near zero, so zero may not mean"
                " 0 g. Export it in g, or give the counts to one g with --units."
            )
        return nearest(COUNTS_PER_G) or length

    def notes(self) -> Iterator[str]:
        """Yields what the user should know about how the file was read."""
        if count := self.counts["incomplete"]:
            yield f"{self.path}: left out {count} of the rows, for lack of a time or a value."
        if self.counts["spread"] > 100:
            yield f"{self.path}: rows that share a time were spaced evenly up to the next."
        if self._clock and self._clock.undated:
            yield f"{self.path} gives no date, so its times count from 1970-01-01T00:00."

    def _drop_misleading_columns(self, block: Block) -> None:
        columns = self._table.columns
        guessed = {
            name: letters_of(columns[name]) for name in columns.keys() - self._form.columns.keys()
        }
        if guessed.get("cow") == "id" and len(block.categories("cow")[0]) == len(block):
            del columns["cow"]  # It numbers the rows.
        if guessed.get("label") == "activity" and block.is_numeric("label"):
            del columns["label"]  # It is the logger's own index.

    def _by_cow(self, block: Block, clock: SampleClock) -> Iterator[tuple[str, Rows]]:
        rows = np.zeros(len(block), ROW)
        rows["time"] = times = clock.times(block)
        missing = np.zeros(len(block), np.uint8)
        axes = {axis: block.numbers(axis) for axis in "xyz"}
        if "x" not in self._table.columns:  # It takes up the rest of gravity.
            axes["x"] = np.sqrt((1 - axes["y"] ** 2 - axes["z"] ** 2).clip(min=0))
        for index, (axis, values) in enumerate(axes.items()):
            if not -MAX_READING <= values.min() <= values.max() <= MAX_READING:  # or any is NaN
                for row in np.flatnonzero(np.abs(values) > MAX_READING)[:1]:
                    raise block.error(row, axis, "{cell} is too large for an acceleration.")
                missing += np.isnan(values)
            rows["xyz"][:, index] = values
        labels = self._registry.labels
        for column in {"label", "posture"} & set(self._table.columns):
            texts, which = block.categories(column)
            codes = [labels.setdefault(text, len(labels)) for text in texts]
            self._check_count(column, len(labels), MAX_LABELS)
            rows[column] = np.array(codes)[which]
        usable = (missing == 0) & ~np.isnan(times)
        # A row with no values at all marks a gap, or belongs to another of a logger's channels.
        self.counts["incomplete"] += int((~usable & (missing < 3)).sum())

        cows, which = block.categories("cow", self._registry.cow)
        self._check_count("cow", len(self._registry.cows), MAX_COWS)
        if len(cows) == 1:
            cow = cows[0] or self._registry.cow(self._form.cow or cow_of(self.path))
            if usable.any():
                yield cow, rows if usable.all() else rows.compress(usable)
            return
        if "" in cows:
            for row in np.flatnonzero(usable & (which == cows.index("")))[:1]:
                raise block.error(row, "cow", "{cell} is empty. Name the cow in every row.")
        order = np.flatnonzero(usable)[np.argsort(which[usable], kind="stable")]
        ends = np.cumsum(np.bincount(which[usable]))
        for cow, cow_rows in zip(cows, np.split(rows.take(order), ends[:-1]), strict=False):
            if len(cow_rows):
                yield cow, cow_rows

    def _shares_stamp(self, rows: Rows) -> NDArray[np.bool_]:
        """Returns for each row after the first whether it has the time stamp of the one before."""
        self._burst_step_s = self._burst_step_s or max_burst_step(rows["time"])
        return np.abs(np.diff(rows["time"])) <= self._burst_step_s

    def _retime(self, cow: str, rows: Rows, shared: NDArray[np.bool_], count: int) -> Rows:
        """Returns the first `count` rows without repeats, or spaced out if stamps are coarse."""
        xyz = rows["xyz"]
        change = np.abs(np.diff(xyz, axis=0)).sum(axis=1)
        per_stamp = round(len(rows) / (len(rows) - shared.sum()))
        repeats = (change[shared] > 0).sum() <= 0.1 * shared.sum() and per_stamp < 4
        if repeats and cow not in self._coarse:
            return rows.compress(np.r_[True, ~shared][:count])
        if shared.all() and cow not in self._coarse:
            raise self._constant_time_error()
        if 1 < per_stamp < len(rows) / 8:
            a_stamp_on = np.abs(xyz[per_stamp:] - xyz[:-per_stamp]).sum(axis=1).mean()
            if change.mean() > max(3 * a_stamp_on, NEGLIGIBLE_G * np.abs(xyz).sum(axis=1).mean()):
                raise HerdgateError(
                    f"{self.path} seems to mix several sensors' rows, from"
                    f" {format_time(rows['time'][0], self.zone)} on. Name the column that tells"
                    " them apart with --column cow=HEADING."
                )
        if per_stamp > 1:
            self._coarse.add(cow)
            self.counts["spread"] += count
        timed = rows[:count].copy()
        timed["time"] = spread_evenly(rows["time"], shared)[:count]
        return timed

    def _note_magnitudes(self, cow: str, rows: Rows) -> Rows:
        some = rows["xyz"][:: len(rows) // 512 + 1]
        self._lowest = min(self._lowest, some.min())
        self._whole_numbers &= bool((some == some.round()).all())
        lengths = np.linalg.norm(some, axis=1)
        lengths = lengths[lengths > 0]
        self._lengths[cow].append((np.median(lengths), len(rows)) if len(lengths) else (1, 0))
        return rows

    def _check_count(self, column: str, count: int, limit: int) -> None:
        if count > limit:
            raise HerdgateError(
                f"{self.path} brings the different {column}s to over {limit}. If it is read from"
                f" the wrong column, name the right one with --column {column}=HEADING."
            )

    def _constant_time_error(self) -> HerdgateError:
        return HerdgateError(
            f"{self.path}: {self._table.columns['time']!r} stays the same from row to row, so the"
            " rate cannot be told. Save times to the second or finer."
        )
