"""Splits delimited text into cells, a block of rows at a time."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import IO

import numpy as np
import polars as pl

from gateway.i18n import _
from gateway.recordings.layout import MAX_LINES_ABOVE, Layout, line_error

MAX_LINE_CHARS = 1 << 16

_FOOTER = re.compile(
    r"((grand )?totals?|sum|avg|averages?|count)(:?|:\s*\d+)|```|={3,}|-{3,}|\x1a", re.IGNORECASE
)
_COMMENT = r"^(# \D|;[A-Za-z])"


def read_head(file: IO[str]) -> list[str]:
    """Returns the lines among which the header and the first rows must be."""
    lines = (file.readline(MAX_LINE_CHARS + 1) for _line in range(2 * MAX_LINES_ABOVE))
    return [_within_limit(line).replace("\0", "") for line in lines if line]


def read_cells(
    file: IO[str],
    layout: Layout,
    places: Sequence[int],
    chars: int,
    logged: bool,
    numeric: Collection[int],
) -> Iterator[pl.DataFrame]:
    """Yields `line` and the columns at `places`, named by their place, as trimmed text or null.

    Those that should be `numeric` come as numbers, which is quicker, from a block of plain ones.
    """
    for _line in range(layout.lines_above):
        file.readline()
    line = layout.lines_above + 1
    header = layout.separator.join(map(str, range(len(layout.header) + 1))) + "\n"
    while text := _read_rows(file, chars):
        if not text.endswith("\n"):
            whole, _newline, last = text.rpartition("\n")
            before = whole[whole.rfind("\n") + 1 :]
            torn = logged and _is_torn(last.split(layout.separator), before.split(layout.separator))
            text = (whole if torn else text) + "\n"
        data = (header + text).encode()
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) - 1
        yield _split(text, data, layout, places, range(line, line + count), numeric)
        line += count


def _within_limit(text: str) -> str:
    start = 0
    while start + MAX_LINE_CHARS < len(text):
        start = text.rfind("\n", start, start + MAX_LINE_CHARS + 1) + 1
        if not start:
            raise csv.Error(_("it has a line of over {limit} characters", limit=MAX_LINE_CHARS))
    return text


def _read_rows(file: IO[str], chars: int) -> str:
    text = file.read(chars) + file.readline(MAX_LINE_CHARS + 1)
    if '"' in text and text.count('"') % 2:  # The text may end in a cell that has line breaks.
        for _line in range(MAX_LINES_ABOVE):
            text += (line := file.readline(MAX_LINE_CHARS + 1))
            if not line or line.count('"') % 2:
                break
    if "\0" in text:  # Fixed-width exports and power cuts leave them.
        text = text.replace("\0", "") or "\n"
    return _within_limit(text)


def _is_torn(cells: list[str], before: list[str]) -> bool:
    cut_short = before[-1] != cells[-1] and before[-1].startswith(cells[-1])
    return len(cells) < len(before) or cut_short or (cells[-1] in ("", "-") and before[-1] != "")


def _is_footer(cells: Sequence[str | None]) -> bool:
    """Returns whether a row gives a total, in its first cell or in its only one."""
    filled = [cell for cell in cells if cell]
    return bool(_FOOTER.fullmatch((filled[0] if len(filled) == 1 else cells[0]) or ""))


def _split(
    text: str,
    data: bytes,
    layout: Layout,
    places: Sequence[int],
    lines: range,
    numeric: Collection[int],
) -> pl.DataFrame:
    """Splits `text`. `data` is the same in UTF-8, below a header of the columns' places."""
    beyond = len(layout.header)
    names = [str(place) for place in sorted({0, *places, beyond})]
    floats = [str(place) for place in numeric if place]  # The first may hold a comment or footer.
    cells = None
    if '"' not in text or f'{layout.separator} "' not in text:
        cells = _split_with_polars(data, layout, names, lines, floats) if floats else None
        if cells is None:
            cells = _split_with_polars(data, layout, names, lines, [])
    padded = cells is None or _may_be_padded(data, layout.separator)
    if cells is None:
        cells = _split_with_csv(text, layout, names, lines)
    if padded:
        texts = pl.col(pl.String)
        cells = cells.with_columns(texts.str.strip_chars())
        cells = cells.with_columns(pl.when(texts != "").then(texts))

    wanted = [str(place) for place in places]
    rows = cells
    if all(cells[name].has_nulls() for name in wanted):
        rows = rows.filter(pl.any_horizontal(pl.col(wanted).is_not_null()))
    if all(cells[name].dtype == pl.String for name in wanted):
        header_again = (pl.col(str(at)).eq_missing(layout.header[at]) for at in places)
        rows = rows.filter(~pl.all_horizontal(header_again))
    while rows.height and _is_footer(rows.row(-1)[1:]):
        rows = rows.head(-1)
    if "#" in text or ";" in text:
        rows = rows.filter(~pl.col("0").str.contains(_COMMENT).fill_null(False))
    for row in rows[str(beyond)].is_not_null().arg_true().head(1):
        problem = _(
            "there are more cells than the {count} columns named. Put quotes around any value"
            " with {separator!r} in it.",
            count=beyond,
            separator=layout.separator,
        )
        raise line_error(layout.path, rows["line"][row], problem)
    return rows[["line", *wanted]]


def _may_be_padded(data: bytes, separator: str) -> bool:
    """Returns False if no cell needs trimming, in a third of the time that trimming takes."""
    if not data.isascii() or any(c.encode() in data for c in '"\t\v\f\r' if c != separator):
        return True
    if b" " not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    is_space = codes == ord(" ")
    if np.count_nonzero(is_space) > len(data) // 16:  # Their places would take much memory.
        return True
    spaces = np.flatnonzero(is_space)
    beside = codes.take(spaces - 1).tobytes() + codes.take(spaces + 1).tobytes()
    return separator.encode() in beside or b"\n" in beside


def _split_with_polars(
    data: bytes, layout: Layout, names: list[str], lines: range, floats: list[str]
) -> pl.DataFrame | None:
    """Returns None where quotes do more than surround cells in a line, or `floats` are not."""
    with suppress(pl.exceptions.PolarsError):
        cells = pl.read_csv(
            data,
            separator=layout.separator,
            columns=names,
            infer_schema=False,
            schema_overrides=dict.fromkeys(floats, pl.Float64),
            truncate_ragged_lines=True,
        )
        if cells.height == len(lines):
            return cells.with_row_index("line", lines.start)
    return None


def _split_with_csv(text: str, layout: Layout, names: list[str], lines: range) -> pl.DataFrame:
    reader = csv.reader(io.StringIO(text), delimiter=layout.separator, skipinitialspace=True)
    places, rows, line = list(map(int, names)), [], lines.start
    widest = max(len(layout.header) - 1, 3)  # so many separators make a whole row
    for row in reader:
        # A stray quote may also be closed by another one, many rows further down.
        has_rows = lines.start + reader.line_num > line + 1 and any(
            "\n" in cell and cell.count(layout.separator) >= widest for cell in row
        )
        if has_rows or (row and row[-1].endswith("\n") and reader.line_num == len(lines)):
            raise line_error(layout.path, line, _("a quote is never closed."))
        rows.append((line, *(row[at] if at < len(row) else None for at in places)))
        line = lines.start + reader.line_num
    return pl.DataFrame(rows, {"line": pl.UInt32, **dict.fromkeys(names, pl.String)}, orient="row")
