"""Reads users' labels from a column beside the samples, or from a file of intervals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gateway.errors import HerdgateError
from gateway.herd.days import DAY_S
from gateway.recordings.block import Block
from gateway.recordings.layout import MissingColumn
from gateway.recordings.names import cow_of, stem_of
from gateway.recordings.reader import Chunk, RecordingFormat
from gateway.recordings.sample_file import SAMPLE_COLUMNS
from gateway.recordings.sample_rate import Times
from gateway.recordings.table import Table
from gateway.recordings.times import EARLIEST_NUMBER_S
from training import labelled_boris as boris
from training.labelled_spans import LabelInterval, Vocabulary

MAX_INTERVALS = 1_000_000
LABEL_GAP_S = 5  # a label column says nothing about a longer gap between its rows

_COLUMNS = {
    "start": ("start", "start time", "begin", "from", "onset", "start date", "start s", "time"),
    "end": ("end", "end time", "stop", "stop time", "to", "until", "finish", "end date", "end s"),
    "duration": ("duration", "duration s", "seconds"),
    **{name: SAMPLE_COLUMNS[name] for name in ("label", "posture", "cow")},
    "counts_as": ("counts as",),
    **boris.COLUMNS,
}
_SECONDS_IN = {"": 1, "s": 1, "sec": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600}


@dataclass(slots=True)
class LabelFile:
    """The intervals of one label file, and what their times count from."""

    path: Path
    has_zone: bool = False
    from_start: bool = False  # its times are seconds into the recording
    #: By cow, or under "" if the file names none.
    intervals: dict[str, list[LabelInterval]] = field(default_factory=dict)
    by_observation_date: bool = False  # as BORIS gives it

    @property
    def named_after(self) -> str:
        """Returns the cow that the file's name stands for."""
        name = re.sub(r"(?i)[-_. ]*(labels?|annotations?|observations?)", "", stem_of(self.path))
        return cow_of(self.path.with_name(f"{name}.csv" if name else "data.csv"))


def is_label_file(path: Path, form: RecordingFormat) -> bool:
    """Says whether a file has a label file's columns and not a recording's."""
    columns = {**{axis: SAMPLE_COLUMNS[axis] for axis in "xyz"}, **_COLUMNS}
    try:
        found = Table(path, columns, (), form, may_be_elsewhere=columns, logged=True).columns
    except MissingColumn:
        return False
    return "x" not in found and bool({"end", "duration", "event_type"} & set(found))


def read_label_file(path: Path, form: RecordingFormat, vocabulary: Vocabulary) -> LabelFile:
    """Returns the intervals of a label file, and adds its own behaviours to `vocabulary`."""
    table = Table(path, _COLUMNS, ["start"], form, may_be_elsewhere=_COLUMNS)
    if boris.is_export(table):
        intervals, dated = boris.read_export(table, form.zone, MAX_INTERVALS)
        return LabelFile(path, bool(form.zone or table.offset), not dated, intervals, dated)
    for needed in (("end", "duration"), ("label", "posture")):
        if not set(needed) & set(table.columns):
            raise HerdgateError(
                f"{path} has no column for {' or '.join(needed)}. Add one, or name it with"
                f" --column {needed[0]}=HEADING."
            )
    file = LabelFile(path)
    for number, block in enumerate(table.blocks()):
        if block.lines[-1] > MAX_INTERVALS:
            raise HerdgateError(f"{path} has over {MAX_INTERVALS} lines of labels.")
        if number == 0:
            file.from_start = _counts_from_start(block)
        starts, ends = _intervals(block, form, file.from_start)
        cows, labels, postures, standards = map(
            block.text, ("cow", "label", "posture", "counts_as")
        )
        for row, cow in enumerate(cows):
            if not cow and any(cows):
                raise block.error(row, "cow", "{cell} is empty. Name the cow in every row.")
            if standards[row] and not vocabulary.is_defined(labels[row]):
                vocabulary.add_behaviour(labels[row], standards[row])
            interval = LabelInterval(
                float(starts[row]), float(ends[row]), labels[row], postures[row]
            )
            file.intervals.setdefault(cow, []).append(interval)
    file.has_zone = bool(form.zone or table.offset)
    return file


def intervals_in_label_column(chunk: Chunk) -> Iterator[LabelInterval]:
    """Yields the runs of one label. A row's label holds until the next row."""
    if chunk.labels is None or chunk.postures is None:
        return
    labels, postures, times = chunk.labels, chunk.postures, chunk.times
    period_s = 1 / chunk.rate_hz
    gap = np.diff(times) > LABEL_GAP_S + period_s
    until = np.where(np.r_[gap, True], times + period_s, np.r_[times[1:], 0])
    changes = gap | (labels[1:] != labels[:-1]) | (postures[1:] != postures[:-1])
    lasts = np.flatnonzero(np.r_[changes, True])
    for first, last in zip(np.r_[0, lasts[:-1] + 1], lasts, strict=True):
        if labels[first] or postures[first]:
            yield LabelInterval(
                float(times[first]), float(until[last]), labels[first], postures[first]
            )


def _counts_from_start(block: Block) -> bool:
    """Says whether the starts are too small for epoch seconds, and too far apart for days."""
    if not block.is_numeric("start"):
        return False
    starts = block.numbers("start")
    lengths = block.numbers("end") - starts if "end" in block.table.columns else np.diff(starts)
    return bool(starts[0] < 30_000 or (starts[0] < EARLIEST_NUMBER_S and (lengths >= 1).all()))


def _intervals(block: Block, form: RecordingFormat, from_start: bool) -> tuple[Times, Times]:
    def read(column: str) -> Times:
        if not (from_start or column == "duration"):
            return block.times(column, form.zone)
        unit = block.table.unit(column).lower()
        if unit not in _SECONDS_IN:
            raise block.error(
                0, column, "{cell} is in {unit!r}. Give it in s, min or h.", unit=unit
            )
        return block.numbers(column) * _SECONDS_IN[unit]

    last = "end" if "end" in block.table.columns else "duration"
    starts, ends = read("start"), read(last)
    if last == "duration":
        ends += starts
    elif block.table.layout.paired_column(block.table.layout.places["end"]) is not None:
        ends += DAY_S * (ends < starts - DAY_S / 2)  # one date for both, and past midnight
    for column, values in (("start", starts), (last, ends)):
        for row in np.flatnonzero(np.isnan(values))[:1]:
            raise block.error(row, column, "{cell} is empty. Fill it in, or remove the row.")
    for row in np.flatnonzero(ends < starts)[:1]:
        raise block.error(row, last, "{cell} is before the start.")
    return starts, ends
