"""Converts a block of a table's rows to text, numbers and times. An absent column is empty."""

import re
import unicodedata
from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gateway.errors import HerdgateError
from gateway.i18n import N_, _, audience
from gateway.recordings.layout import Layout, line_error, shorten
from gateway.recordings.times import (
    AMBIGUOUS_DATE,
    ParsedTimes,
    TimeError,
    parse_zone,
    read_times,
    utc_offsets,
)
from gateway.spreadsheet import FORMULA_STARTS

NOT_AVAILABLE = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", "."]

# Cells that show the decimal mark. 1,234 and 1.234 do not: theirs may be marking thousands.
_DECIMAL = r"^[-+−]?((0|\d{4,})?M\d+|\d+M(\d\d?|\d{4,})|\d+(O\d{3})+M\d+)$"
DECIMAL_COMMA = _DECIMAL.replace("M", ",").replace("O", r"\.")
DECIMAL_POINT = _DECIMAL.replace("M", r"\.").replace("O", ",")
_IN_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(O\d{3})+(M\d+)?$"

# Rows out of order step back by less; the clocks go back by an hour, less one row.
CLOCK_CHANGE_S = 1200


#: By column and cow: her last time in an hour that comes twice, and whether it was the second.
ClockChanges = dict[tuple[str, str], tuple[float, bool]]


class WholeTable(Protocol):
    """A view of what a block needs to know of the table that it is part of."""

    path: Path
    layout: Layout
    columns: dict[str, str]
    required: Collection[str]
    logged: bool
    offset: tzinfo | None

    @property
    def day_first(self) -> bool | None:
        """Says whether dates begin with the day, if that is known."""

    @property
    def decimal_comma(self) -> bool | None:
        """Says whether the decimal mark is a comma, if that is known."""

    def unit(self, column: str) -> str:
        """Returns the unit that the file gives for a column."""


class Block:
    """A run of a table's rows, whose cells are converted as they are asked for."""

    def __init__(self, table: WholeTable, cells: pl.DataFrame, clock_changes: ClockChanges) -> None:
        self.table, self.cells = table, cells
        #: Each row's line in the file, from 1.
        self.lines: NDArray[np.uint32] = cells["line"].to_numpy()
        self._clock_changes = clock_changes

    def __len__(self) -> int:
        return self.cells.height

    def error(self, row: int, column: str, problem: str, **values: object) -> HerdgateError:
        """Returns an error with the file, the line and the sentence `problem`.

        The sentence names the column's heading and the value as `{cell}`, and may name `values`.
        """
        value = self._cells(column)[int(row)]
        heading = self.table.columns.get(column, column)
        cell = heading if value is None else f"{heading} {shorten(value)!r}"
        return line_error(self.table.path, self.lines[row], _(problem, cell=cell, **values))

    def text(self, column: str) -> list[str]:
        """Returns each row's text, normalised."""
        names, codes = self.categories(column)
        return [names[code] for code in codes.tolist()]

    def categories(
        self, column: str, rename: Callable[[str], str] = str
    ) -> tuple[list[str], NDArray[np.intp]]:
        """Returns the distinct texts, mapped by `rename`, and each row's index in them."""
        if column not in self.table.columns:
            return [""], np.zeros(len(self), np.intp)
        # Rows in a run are often alike, and comparing them is quicker than looking each one up.
        lengths, cells = self._cells(column).rle().struct.unnest()
        cells = cells.fill_null("") if cells.has_nulls() else cells
        distinct = cells.unique(maintain_order=True)
        names: dict[str, int] = {}
        normalised = (rename(_normalise(cell)) for cell in distinct.to_list())
        codes = np.array([names.setdefault(name, len(names)) for name in normalised], np.intp)
        codes = codes.take(cells.cast(pl.Enum(distinct)).to_physical().to_numpy())
        return list(names), codes.repeat(lengths.to_numpy())

    def is_numeric(self, column: str) -> bool:
        """Says whether the first value is a number."""
        first = self._typed(column).drop_nulls().head(1).cast(pl.String)
        return bool(first.str.contains(r"^-?\d+([.,]\d+)?([eE][-+]?\d+)?$").any())

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Returns the values, with NaN where a cell is empty or says that it has none."""
        cells = self._typed(column)
        if cells.dtype.is_float() and not np.isinf(values := cells.to_numpy()).any():
            return values.astype(np.float64)
        cells = cells.cast(pl.String) if not cells.dtype.is_numeric() else cells
        numbers = cells.cast(pl.Float64, strict=False)
        # Where semicolons separate the cells, the point in 1.234 may mark thousands.
        suspect = self.table.layout.separator != "," and self.table.decimal_comma is not False
        if cells.dtype == pl.String and (suspect or numbers.null_count() > cells.null_count()):
            cells = self._plain_numbers(column)
            numbers = cells.cast(pl.Float64, strict=False)
        wrong = (numbers.is_null() & cells.is_not_null()) | numbers.is_infinite()
        for row in wrong.arg_true().head(1):
            raise self.error(
                row, column, N_("{cell} is not a number. Correct it, or leave the cell empty.")
            )
        return numbers.to_numpy(writable=True)

    def times(self, column: str, zone: tzinfo | None) -> NDArray[np.float64]:
        """Returns UTC seconds. Times without an offset are in `zone`, or stay as written.

        An empty cell is refused in a required column, and NaN in any other.
        """
        seconds, absolute, offset = self._parse_times(column)
        self.table.offset = self.table.offset or offset
        return self.in_zone(column, seconds, absolute, zone)

    def in_zone(
        self,
        column: str,
        seconds: NDArray[np.float64],
        absolute: NDArray[np.bool_],
        zone: tzinfo | None,
    ) -> NDArray[np.float64]:
        """Turns the times that are not `absolute` from the wall clock's into UTC, in place."""
        if stated := re.fullmatch(r"(GMT|UTC) ?([-+])(\d\d?):?(\d\d)?", self._unit(column)):
            zone = parse_zone(f"{stated[2]}{stated[3]:0>2}:{stated[4] or '00'}")
            self.table.offset = self.table.offset or zone
        if not (zone or self.table.offset):
            return seconds
        local = np.flatnonzero(~absolute & ~np.isnan(seconds))
        if len(local) and zone:
            first, second = utc_offsets(seconds[local], zone).T
            twice = np.flatnonzero(first != second)
            again = twice[self._after_clock_change(column, local[twice], seconds)]
            first[again] = second[again]
            seconds[local] -= first
        elif len(local) and self.table.offset:
            raise self.error(
                local[0],
                column,
                N_("{cell} has no UTC offset, as other times here do. Give --timezone."),
            )
        return seconds

    def dates(self, column: str, zone: tzinfo | None = None) -> list[date | None]:
        """Returns each row's date; for a time with an offset, its date in `zone`."""
        seconds, absolute, offset = self._parse_times(column)
        return [
            None
            if np.isnan(at)
            else datetime.fromtimestamp(at, zone or offset if utc else UTC).date()
            for at, utc in zip(seconds.tolist(), absolute.tolist(), strict=True)
        ]

    def joined(self, column: str) -> pl.Series:
        """Returns a column's dates or times as text, joined with its paired column if any."""
        cells = self._cells(column)
        if (cells.str.len_bytes() <= 4).any():
            cells = _without_placeholders(cells)
        if (paired := self._paired_column(column)) is None:
            return cells
        other = self.cells[str(paired)].cast(pl.String)
        if not self.table.logged:
            cells, other = _with_colons(cells, other), _with_colons(other, cells)
        # A workbook or a frame may hold a date as its midnight.
        midnight = r"^(\S+)[ T]00:00:00(\.0+)?$"
        own_clock, other_clock = (
            each.str.contains(r"^\d\d?:\d\d").fill_null(False) for each in (cells, other)
        )
        own_date, other_date = (each.str.replace(midnight, "${1}") for each in (cells, other))
        only_date = ~own_date.str.contains(":", literal=True).fill_null(True)
        joined = (other_date + " " + cells).zip_with(own_clock & other.is_not_null(), cells)
        return (own_date + " " + other).zip_with(only_date & other_clock, joined)

    def _paired_column(self, column: str) -> int | None:
        layout = self.table.layout
        return layout.paired_column(layout.places[column]) if column in self.table.columns else None

    def _unit(self, column: str) -> str:
        places = self.table.layout.places.get(column), self._paired_column(column)
        return max((self.table.layout.units[at] for at in places if at is not None), default="")

    def _typed(self, column: str) -> pl.Series:
        if column not in self.table.columns:
            return pl.Series(dtype=pl.String).extend_constant(None, len(self))
        return self.cells[str(self.table.layout.places[column])]

    def _cells(self, column: str) -> pl.Series:
        return self._typed(column).cast(pl.String)

    def _plain_numbers(self, column: str) -> pl.Series:
        cells = _without_placeholders(self._cells(column))
        if (cells.str.len_bytes() != cells.str.len_chars()).any():
            cells = cells.str.normalize("NFKC").str.replace_many(["−", "’"], ["-", "'"])
        cells = cells.str.replace_all(r"[ '](\d{3})\b", "${1}")
        comma = self.table.decimal_comma
        if comma is None:
            unclear = r"^[-+]?[1-9]\d{0,2}" + (
                "[.,]" if self.table.layout.separator == ";" else ","
            )
            for row in cells.str.contains(unclear + r"\d{3}$").arg_true().head(1):
                raise self.error(
                    row,
                    column,
                    N_(
                        "{cell} could be a fraction or a number of thousands. Write thousands"
                        " without a mark, or give the fraction another digit."
                    ),
                )
        thousands = "." if comma else ","
        pattern = _IN_THOUSANDS.replace("O", f"[{thousands}]").replace("M", "[.,]")
        grouped = cells.str.contains(pattern).fill_null(False)
        if grouped.any():
            cells = cells.str.replace_all(thousands, "", literal=True).zip_with(grouped, cells)
        return cells.str.replace(",", ".", literal=True)

    def _parse_times(self, column: str) -> ParsedTimes:
        cells = self._typed(column)
        if not isinstance(cells.dtype, pl.Datetime) or self._paired_column(column) is not None:
            cells = self.joined(column)
        if column in self.table.required and not self.table.logged:
            for row in cells.is_null().arg_true().head(1):
                raise self.error(row, column, N_("{cell} is empty. Fill it in, or remove the row."))
        if isinstance(cells.dtype, pl.Datetime):
            zone = parse_zone(cells.dtype.time_zone) if cells.dtype.time_zone else None
            return ParsedTimes(
                cells.dt.epoch("us").to_numpy() / 1e6, np.full(len(self), bool(zone)), zone
            )
        try:
            return read_times(cells, lambda: self.table.day_first)
        except TimeError as error:
            message = str(self.error(error.row, column, error.problem, **error.values))
            if error.problem == AMBIGUOUS_DATE and audience().has_shell:
                message += " Or give --day-first or --month-first."
            raise HerdgateError(message) from None

    def _after_clock_change(
        self, column: str, rows: NDArray[np.intp], wall: NDArray[np.float64]
    ) -> NDArray[np.bool_]:
        """Returns which rows in the repeated hour follow a step back in their cow's times."""
        after = np.zeros(len(rows), bool)
        cows = self._cells("cow").gather(rows)
        for index, (row, cow) in enumerate(zip(rows.tolist(), cows, strict=True)):
            before, changed = self._clock_changes.get((column, cow), (-np.inf, False))
            back = before - wall[row]
            if abs(back) > 3600:  # This is another year's change.
                changed = False
            elif back >= CLOCK_CHANGE_S or (back == 0 and not self.table.logged):
                changed = True
            self._clock_changes[column, cow] = wall[row], changed
            after[index] = changed
        return after


def _with_colons(clock: pl.Series, dates: pl.Series) -> pl.Series:
    """Spells out times of day that stand beside dates as hours, hhmm or hhmmss."""
    numbers = clock.cast(pl.Float64, strict=False)
    whole = numbers.null_count() == clock.null_count() < len(clock) and (numbers % 1 == 0).all()
    if not (whole and (numbers < 240_000).all() and dates.str.contains(r"\d[-/. ]\w+[-/. ]").any()):
        return clock
    digits = 2 if (numbers <= 24).all() else 4 if (numbers < 2400).all() else 6
    padded = numbers.cast(pl.Int32).cast(pl.String).str.zfill(digits).str.pad_end(6, "0")
    return padded.str.replace(r"(..)(..)(..)", "${1}:${2}:${3}")


def _without_placeholders(cells: pl.Series) -> pl.Series:
    short = cells.str.len_bytes() <= 4
    rows = short.arg_true().filter(cells.filter(short).str.to_lowercase().is_in(NOT_AVAILABLE))
    return cells.clone().scatter(rows, None) if len(rows) else cells


@lru_cache(maxsize=1 << 15)
def _normalise(text: str) -> str:
    """Undoes what spreadsheets, terminals and operating systems do to a name."""
    text = re.sub(r"\x1b\[[\d;]*m", "", unicodedata.normalize("NFC", text))
    if text.startswith("'") and text[1:].startswith(FORMULA_STARTS):
        text = text[1:]
    # A number in scientific notation is written out only if none of its digits were lost.
    if (number := re.fullmatch(r"(\d)\.?(\d*)E\+(\d\d)", text)) and len(number[2]) == int(
        number[3]
    ):
        return number[1] + number[2]
    return re.sub(r"^(\d+)\.0$", r"\1", " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split()))
