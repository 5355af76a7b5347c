"""Reads any table that users bring, block by block, in bounded memory.

A table as a spreadsheet or logger saves it reads like a clean one. Whatever could mean two things
is decided by the rest of the file, or refused with its line, its value and a remedy.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

import numpy as np
import polars as pl

from gateway.errors import HerdgateError
from gateway.i18n import _
from gateway.recordings.block import DECIMAL_COMMA, DECIMAL_POINT, Block, ClockChanges
from gateway.recordings.delimited import read_cells, read_head
from gateway.recordings.formats import Input, TextOpener, explained_errors, open_content, path_of
from gateway.recordings.layout import Layout, MissingColumn, find_layout
from gateway.recordings.times import DAY_FIRST, MONTH_FIRST

BLOCK_CHARS = 1 << 22  # large enough that the cost of a call to polars vanishes
ROW_CHARS = 32  # what a row of a typed frame counts as
FRAME_ROWS = 1 << 19  # of a typed frame are read at once
LARGE_FILE_BLOCKS = 8
REUSED_BYTES = 31 << 20  # just under the most that glibc will serve from its heap

COW_ALIASES = (
    *("cow", "cow id", "cow name", "cow number", "cow no", "cow nr"),
    *("animal", "animal id", "animal name", "animal number", "animal no", "subject"),
)


@dataclass(frozen=True)
class TableFormat:
    """A set of the user's options for reading tables, none of which is required."""

    columns: Mapping[str, str] = field(default_factory=dict)  # a column's name: its heading
    zone: tzinfo | None = None  # of times without an offset; None leaves them as written
    day_first: bool | None = None


class Table:
    """A file or frame in which the wanted columns have been found."""

    def __init__(
        self,
        source: Input,
        columns: Mapping[str, Sequence[str]],
        required: Collection[str] = (),
        form: TableFormat | None = None,
        *,
        may_be_elsewhere: Collection[str] = (),
        logged: bool = False,
    ) -> None:
        """Finds `columns`, each under its own name or else the first of its aliases.

        A heading that `form` gives must be there, unless the column `may_be_elsewhere`, in another
        file of the same command. A `logged` file holds a machine's samples: rows may share a time
        or lack one, and the last may be torn.
        """
        self.path, self.required, self.logged = path_of(source), required, logged
        self._form = form or TableFormat()
        spellings = {name: (name, *aliases) for name, aliases in columns.items()}
        needed = list(required)
        for name in columns.keys() & self._form.columns.keys():
            usual = spellings[name] if name in may_be_elsewhere else ()
            spellings[name] = (self._form.columns[name], *usual)
            needed += [name] * (not usual and name not in needed)
        spellings = dict(sorted(spellings.items(), key=lambda at: at[0] not in self._form.columns))

        self._sheets: list[tuple[TextOpener, Layout]] = []
        with explained_errors(self.path):
            self._content = content = open_content(source)
            if isinstance(content, pl.LazyFrame):
                names = [name.replace('"', '""') for name in content.collect_schema()]
                header = ",".join(f'"{name}"' for name in names)
                self.layout = find_layout(self.path, [header], spellings, needed, logged)
            else:
                self.layout = self._find_sheets(content, spellings, needed)
        places = self.layout.places
        #: The columns that were found, each with its heading in the file.
        self.columns = {name: self.layout.header[place] for name, place in places.items()}
        #: The offset of the first time read that had one.
        self.offset: tzinfo | None = None
        pairs = map(self.layout.paired_column, places.values())
        self._places = sorted({*places.values(), *(place for place in pairs if place is not None)})

    def unit(self, column: str) -> str:
        """Returns the unit in the column's heading, or in a row of units below it."""
        return self.layout.units[self.layout.places[column]]

    def blocks(self, chars: int | None = None, numeric: Collection[str] = ()) -> Iterator[Block]:
        """Yields the rows that are not empty. It may be called again.

        Naming the columns that should be `numeric` makes a large file quicker to read.
        """
        clock_changes: ClockChanges = {}
        with explained_errors(self.path):
            for number, cells in enumerate(self._cells(chars or BLOCK_CHARS, numeric)):
                if number == LARGE_FILE_BLOCKS:
                    # Once glibc has seen so large an array freed, it keeps each block's memory for
                    # the next. Getting it anew from the kernel would take a tenth of the time.
                    np.empty(REUSED_BYTES, np.uint8)
                if cells.height:
                    yield Block(self, cells, clock_changes)

    @cached_property
    def day_first(self) -> bool | None:
        """Says whether dates like 01/02/2024 begin with the day, if that is known."""
        if self._form.day_first is not None:
            return self._form.day_first
        if first := self.layout.preamble.first_in_date:
            return first == "d"
        shown = self._first_pattern_shown(DAY_FIRST, MONTH_FIRST)
        return self._order_at_midnight() if shown is None and self.logged else shown

    @cached_property
    def decimal_comma(self) -> bool | None:
        """Says whether the decimal mark is a comma, if any cell shows it."""
        return self._first_pattern_shown(DECIMAL_COMMA, DECIMAL_POINT)

    def _find_sheets(
        self, sheets: list[TextOpener], spellings: Mapping[str, Sequence[str]], needed: list[str]
    ) -> Layout:
        """Keeps the sheet that has most of the columns, and all others with the same header."""
        refusals = []
        for sheet in sheets:
            with sheet() as file:
                head = read_head(file)
            try:
                layout = find_layout(self.path, head, spellings, needed, self.logged)
                self._sheets.append((sheet, layout))
            except MissingColumn as error:
                refusals.append(error)
        if not self._sheets:
            raise refusals[0] if refusals else HerdgateError(_("{path} is empty.", path=self.path))
        best = max(
            (layout for _sheet, layout in self._sheets), key=lambda layout: len(layout.places)
        )
        self._sheets = [sheet for sheet in self._sheets if sheet[1].header == best.header]
        return best

    def _cells(self, chars: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        if isinstance(self._content, pl.LazyFrame):
            frame = self._content.select(pl.nth(at).alias(str(at)) for at in self._places)
            if any(kind.is_nested() for kind in frame.collect_schema().dtypes()):
                raise HerdgateError(
                    _("{path} has lists where single values are needed.", path=self.path)
                )
            text = pl.col(pl.String).str.strip_chars()
            frame = frame.with_columns(
                pl.when(text != "").then(text),
                pl.col(pl.Duration).dt.total_microseconds() / 1e6,
            )
            filled = pl.any_horizontal(pl.exclude("line").is_not_null())
            # Left to itself, polars would read far ahead of the blocks that have been taken.
            for first in range(0, self._content.select(pl.len()).collect().item(), FRAME_ROWS):
                part = frame.slice(first, FRAME_ROWS).with_row_index("line", first + 1)
                yield from part.filter(filled).collect().iter_slices(chars // ROW_CHARS + 1)
        for sheet, layout in self._sheets:
            # Between other separators, a point may mark thousands.
            plain = layout.separator == ","
            floats = [at for name, at in layout.places.items() if plain and name in numeric]
            with sheet() as file:
                yield from read_cells(file, layout, self._places, chars, self.logged, floats)

    def _first_pattern_shown(self, yes: str, no: str) -> bool | None:
        """Returns which of two patterns the file shows first. Cows' names are no evidence."""
        evidence = pl.exclude("line", str(self.layout.places.get("cow"))).cast(pl.String)
        for block in self.blocks(BLOCK_CHARS // 16):
            first_yes, first_no = (
                block.cells.select(pl.any_horizontal(evidence.str.contains(pattern)).arg_true())
                .to_series()
                .to_list()[:1]
                or [len(block)]
                for pattern in (yes, no)
            )
            if first_yes != first_no:
                return first_yes < first_no
        return None

    def _order_at_midnight(self) -> bool | None:
        """Takes for the day the number that goes up by one as a logger runs through midnight."""
        pattern = r"^(\d\d?)[-/](\d\d?)[-/]\d+\D+(23:|11:.*[Pp]\W*[Mm])?"
        last = pl.Series(dtype=pl.String)
        for block in self.blocks() if "time" in self.columns else ():
            times = pl.concat([last, block.joined("time")])
            one, two, late = times.str.extract_groups(pattern).struct.unnest()
            steps = [part.cast(pl.Int8).diff() for part in (one, two)]
            for day_first, (day, month) in ((True, steps), (False, steps[::-1])):
                if ((day == 1) & (month == 0) & late.shift().is_not_null()).any():
                    return day_first
            last = times.tail(1)
        return None
