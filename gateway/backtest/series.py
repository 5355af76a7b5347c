"""Reads tables of past summaries, whose rows of a quarter-hour to a day may come in any order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo
from io import BufferedRandom
from itertools import accumulate

import numpy as np

from gateway.alerts.history import (
    FIGURE_WORDS,
    FIGURES,
    MEASURES,
    OBSERVED_IN,
    ROW,
    Floats,
    Mask,
    Numbers,
    Rows,
    middles,
    text_codes,
    words,
)
from gateway.backtest.run import Past
from gateway.errors import HerdgateError
from gateway.herd.days import DAY_MIN, DAY_S, HOUR_S
from gateway.herd.identity import name_key
from gateway.herd.summary import QUARTER_S
from gateway.recordings.block import Block
from gateway.recordings.formats import Input
from gateway.recordings.table import COW_ALIASES, Table, TableFormat

BLOCK_CHARS = 1 << 23  # Each block costs some calls for each of a series' many columns.
MAX_COWS = 20_000
LONGEST_ROW_MIN = DAY_MIN + 60  # the day on which the clocks go back
MAX_CORRECTIONS = 2  # of each row in a day; more are rows whose time of day was not found
ROUNDING = 1.02  # minutes may add up to a little more than their row

COLUMNS: dict[str, tuple[str, ...]] = {
    "cow": (*COW_ALIASES, "id"),
    "start": ("timestamp", "datetime", "date", "time", "day", "from"),
    "minutes": ("duration_min", "length_min", "duration", "interval"),
    "observed_min": ("observed",),
    "behaviour_observed_min": (),
    "chewing_observed_min": (),
    "activity": (
        "activity_index",
        "activity_mg",
        "raw_activity_data",
        "raw_activity",
        "total_activity",
    ),
    "eating_min": ("eating", "feeding_min", "feeding"),
    "ruminating_min": ("ruminating", "rumination_min", "rumination", "raw_rumination_data"),
    "walking_min": ("walking",),
    "lying_min": ("lying", "lying_time"),
    "lying_bouts": ("bouts",),
    "posture_from": (),
    "ruminating_from": (),
    "wearing": ("collar", "sensor"),
    "model": (),
    "group": ("pen",),
}
CALENDAR_COLUMNS = ("cow", "date", "event")
#: What `--column` can name in a back-test.
NAMED_COLUMNS = tuple(dict.fromkeys((*COLUMNS, *CALENDAR_COLUMNS)))
_MINUTES_IN = {r"s|secs?|seconds?": 1 / 60, r"h|hrs?|hours?": 60}


def calendar_format(form: TableFormat, zone: tzinfo | None) -> TableFormat:
    """Returns those of a back-test's options that apply to its calendar."""
    columns = {name: form.columns[name] for name in CALENDAR_COLUMNS if name in form.columns}
    return TableFormat(columns, zone, form.day_first)


class SummarySeries:
    """Reads whole files once, and keeps their rows in a temporary file by day to save memory."""

    def __init__(self, sources: Iterable[Input], form: TableFormat, spill: BufferedRandom) -> None:
        self._zone, self._spill = form.zone, spill
        self._spilled: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._groups: dict[int, str] = {}
        self._longest_s = self._origin = 0
        self.ids: dict[str, int] = {}
        self._first_spellings: dict[str, str] = {}  # the first of each cow's name, by its key
        self._id_of_spelling: dict[str, int] = {}
        zones: dict[bool, Table] = {}
        for source in sources:
            self._table = table = Table(source, COLUMNS, ("cow", "start"), form)
            self._read_table()
            zones.setdefault(bool(form.zone or table.offset), table)
        if len(zones) > 1:
            raise HerdgateError(
                f"The times in {zones[True].path} have a UTC offset, but those in"
                f" {zones[False].path} have none. Give the zone of those with --timezone."
            )
        #: None if the times are those of a wall clock.
        self.zone: tzinfo | None = form.zone or (zones[True].offset if True in zones else None)

    def past(self) -> Past:
        """Returns the rows in the form that a back-test takes."""
        row_s = min(self._longest_s, DAY_S)
        return Past(
            self._days(),
            {number: name for name, number in self.ids.items()},
            self.zone or UTC,
            self._groups,
            row_s=row_s,
            origin=self._origin % (row_s if row_s >= HOUR_S else QUARTER_S),
        )

    def _read_table(self) -> None:
        table = self._table
        if not table.columns.keys() & set(MEASURES):
            raise HerdgateError(
                f"{table.path} has none of the columns {', '.join(MEASURES)}. Name one with"
                " --column, like --column activity=Steps."
            )
        self._spacing_min = np.nan if "minutes" in table.columns else self._find_spacing()
        measured = False
        for rows in map(self._rows, table.blocks(BLOCK_CHARS, numeric=(*FIGURES, "minutes"))):
            self._spill_rows(rows)
            measured = measured or bool(_has_measure(rows).any())
        if not measured:
            raise HerdgateError(f"{table.path} has no rows with a measure below its header.")

    def _find_spacing(self) -> float:
        """Returns the usual minutes between a cow's rows, for a table that gives no lengths."""
        cows, starts = [], []
        for block, _ in zip(self._table.blocks(), range(4), strict=False):
            cows.append(self._cows(block))
            starts.append(block.times("start", self._zone))
        if not cows:
            return np.nan
        cow, start = np.concatenate(cows), np.concatenate(starts)
        order = np.lexsort((start, cow))
        steps = np.diff(start[order])[np.diff(cow[order]) == 0] / 60
        lengths, counts = np.unique(steps[steps > 0].round(), return_counts=True)
        if not len(lengths) or not QUARTER_S / 60 <= lengths[counts.argmax()] <= DAY_MIN:
            raise HerdgateError(
                f"A cow's rows in {self._table.path} do not lie 15 minutes to a day apart. "
                "Add a column called minutes, with the length of each row."
            )
        return float(lengths[counts.argmax()])

    def _cows(self, block: Block) -> Numbers:
        names, codes = block.categories("cow")
        if "" in names:
            raise block.error(int((codes == names.index("")).argmax()), "cow", "{cell} is empty.")
        for name in names:
            if name not in self._id_of_spelling:
                first = self._first_spellings.setdefault(name_key(name), name)
                self._id_of_spelling[name] = self.ids.setdefault(first, len(self.ids) + 1)
        if len(self.ids) > MAX_COWS:
            raise HerdgateError(f"{self._table.path} has more than {MAX_COWS:,} cows. Split it.")
        return np.array([self._id_of_spelling[name] for name in names]).take(codes)

    def _rows(self, block: Block) -> Rows:
        rows = np.zeros(len(block), ROW)
        rows["cow"], rows["start"] = self._cows(block), block.times("start", self._zone).round()
        minutes = np.full(len(block), self._spacing_min)
        if "minutes" in self._table.columns:
            minutes = self._read_figures(block, "minutes")
        wrong = ~((minutes >= QUARTER_S / 60) & (minutes <= LONGEST_ROW_MIN))
        for row in np.flatnonzero(wrong)[:1]:
            raise block.error(
                row, "minutes", "{cell} must be from 15 to 1440: the length of the row."
            )
        rows["length_s"] = (60 * minutes).round()

        max_minutes = np.where(minutes >= DAY_MIN, LONGEST_ROW_MIN, minutes) * ROUNDING
        figures = {name: self._read_figures(block, name) for name in FIGURES}
        for name in filter(lambda name: name.endswith("_min"), FIGURES):
            for row in np.flatnonzero(figures[name] > max_minutes)[:1]:
                raise block.error(
                    row,
                    name,
                    "{cell} is more than the row's {length:g} minutes.",
                    length=minutes[row],
                )
        # Where the file does not say for how long she was observed, she was throughout.
        for name in dict.fromkeys(OBSERVED_IN.values()):
            whole = minutes if name == "observed_min" else figures["observed_min"]
            np.copyto(figures[name], whole, where=np.isnan(figures[name]))
        words(rows)[:, FIGURE_WORDS] = np.array(list(figures.values()), np.float32).T

        texts, codes = block.categories("ruminating_from")
        rows["rumination_estimated"] = np.array([t.lower() == "motion" for t in texts])[codes]
        for name in self._table.columns.keys() & {"posture_from", "wearing", "model", "group"}:
            texts, codes = block.categories(name)
            if name == "posture_from":
                rows["posture_estimated"] = np.array([t.lower() != "leg" for t in texts])[codes]
            else:
                rows[name] = text_codes(texts)[codes]
            if name == "group":
                self._groups |= dict(zip(text_codes(texts).tolist(), texts, strict=True))
        return rows

    def _read_figures(self, block: Block, name: str) -> Floats:
        if name not in self._table.columns:
            return np.full(len(block), np.nan)
        figures = block.numbers(name)
        for row in np.flatnonzero((figures < 0) | (figures > 1e9))[:1]:
            raise block.error(
                row, name, "{cell} is out of range. Leave the cell empty if it is missing."
            )
        unit = self._table.unit(name).lower() if name.endswith(("_min", "minutes")) else ""
        return next((figures * n for u, n in _MINUTES_IN.items() if re.fullmatch(u, unit)), figures)

    def _spill_rows(self, rows: Rows) -> None:
        longest = rows[rows["length_s"].argmax()]
        if min(longest["length_s"], DAY_S) > self._longest_s:
            self._longest_s, self._origin = int(longest["length_s"]), int(longest["start"])
        days = middles(rows) // DAY_S
        if (np.diff(days) < 0).any():
            order = np.argsort(days, kind="stable")
            rows, days = rows.take(order), days[order]
        firsts = np.flatnonzero(np.diff(days, prepend=-1))
        for day, part in zip(days[firsts].tolist(), np.split(rows, firsts[1:]), strict=True):
            position = self._spill.tell()
            try:
                size = self._spill.write(part.data)
            except OSError as error:
                raise HerdgateError(
                    f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder "
                    "with as much room as the series takes."
                ) from None
            self._spilled[day].append((position, size))

    def _days(self) -> Iterator[Rows]:
        for day in sorted(self._spilled):
            parts = self._spilled[day]
            rows = np.empty(sum(size for _, size in parts), np.uint8)
            for (position, size), end in zip(parts, accumulate(n for _, n in parts), strict=True):
                self._spill.seek(position)
                self._spill.readinto(rows[end - size : end].data)
            yield _merge_repeats(rows.view(ROW))


def _has_measure(rows: Rows) -> Mask:
    return np.asarray(~np.isnan([rows[name] for name in MEASURES]).all(axis=0))


def _merge_repeats(rows: Rows) -> Rows:
    """Returns one row for each cow and time, with the last value given for each measure."""
    starts, cows = rows["start"].copy(), rows["cow"].astype(int)
    keys = starts * (MAX_COWS + 1) + cows
    if (np.diff((cows << 32) + starts) > 0).all() or np.diff(np.sort(keys)).all():
        return rows
    order = np.lexsort((_has_measure(rows), keys))
    rows, lasts = rows[order], np.flatnonzero(np.r_[np.diff(keys[order]), 1])
    differs = (np.abs(np.diff([rows[name] for name in MEASURES])) > 0).any(axis=0)
    if np.delete(differs, lasts[:-1]).sum() > MAX_CORRECTIONS * len(lasts):
        raise HerdgateError(
            "A cow has many different rows for one time. If the time of day is in a column of its"
            " own, call that column time."
        )
    merged, firsts = rows[lasts], np.r_[0, lasts[:-1] + 1]
    for name, observed in (*OBSERVED_IN.items(), ("walking_min", "observed_min")):
        given = np.maximum.accumulate(np.where(np.isnan(rows[name]), -1, np.arange(len(rows))))[
            lasts
        ]
        earlier = (given >= firsts) & (given < lasts)
        merged[name][earlier] = rows[name][given[earlier]]
        merged[observed][earlier] = rows[observed][given[earlier]]
    return merged
