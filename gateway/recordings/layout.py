"""Finds the header of a table, its separator and the wanted columns, below whatever is on top."""

import csv
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from gateway.errors import HerdgateError
from gateway.herd.identity import letters_of
from gateway.i18n import N_, _, audience
from gateway.recordings.loggers import Preamble, read_preamble

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE = 200  # loggers' preambles run to some tens of lines
MAX_COLUMNS = 1000

# A unit in a heading: "x (g)", "x [g]", "X Accel, g" or "Date Time, GMT+02:00".
_HEADING_UNIT = re.compile(
    r"[(\[\uff08]([^)\]\uff09]*)[)\]\uff09]|, *((?:GMT|UTC)[^(]*|m?g\b|m/s[^\s(]*)"
)
# A cell of the row of units that some programs put under the header.
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%#]|[ymdhs]{2,4}([-/.: ]+[ymdhs]{2,4})+|m?g|m/s\^?2|kg|[smh]|sec|min(ute)?s?"
    r"|hours?|days?|count|steps|index|text|date|time|units?|utc"
)


class MissingColumn(HerdgateError):
    """A file or sheet is not the kind of table that was looked for."""


@dataclass(frozen=True, slots=True)
class Layout:
    """A description of where a table's columns and rows are."""

    path: Path
    separator: str
    header: list[str]
    places: dict[str, int]  # where each wanted column is, if it was found
    units: list[str]  # of every column; empty where the file gives none
    lines_above: int  # before the first row of data
    preamble: Preamble
    title: list[list[str]]  # the cells of the lines above the header

    def paired_column(self, place: int) -> int | None:
        """Returns the column of dates that goes with a column of times of day, or the reverse."""
        keys = [letters_of(_HEADING_UNIT.sub("", cell)) for cell in self.header]
        heading = keys[place]
        if "date" in heading or heading == "day":
            wanted = [heading.replace("date", "time"), "time", "hour"]
        else:
            wanted = [heading.replace("time", "") + "date", "date", "day"]
        return next(
            (keys.index(other) for other in wanted if other in keys and other != heading), None
        )


def find_layout(
    path: Path,
    lines: Sequence[str],
    columns: Mapping[str, Sequence[str]],
    required: Collection[str],
    logged: bool,
) -> Layout:
    """Returns the layout of the table that begins with `lines`."""
    preamble = read_preamble("".join(lines)) if logged else Preamble()
    if preamble.epoch:
        raise HerdgateError(
            f"{path} holds counts summed over {preamble.epoch}, not samples. Export the raw data."
        )
    optional = {"time": preamble.rate_hz and preamble.date, "x": preamble.may_lack_x}
    required = [name for name in required if not optional.get(name) or len(columns[name]) == 1]
    lines = [re.sub(preamble.not_a_heading, "", line) for line in lines]
    try:
        return _find_header(path, lines, columns, required, logged, preamble)
    except MissingColumn:
        if not (preamble.may_lack_header and _add_header(lines, timed=not preamble.rate_hz)):
            raise
    layout = _find_header(path, lines, columns, required, logged, preamble)
    return replace(layout, lines_above=layout.lines_above - 1)


def _find_header(
    path: Path,
    lines: Sequence[str],
    columns: Mapping[str, Sequence[str]],
    required: Collection[str],
    logged: bool,
    preamble: Preamble,
) -> Layout:
    spellings = {
        name: [letters_of(alias) for alias in aliases or [name]]
        for name, aliases in columns.items()
    }
    candidates = []
    last = MAX_LINES_ABOVE
    for number, line in enumerate(lines):
        if number > last:
            break
        for separator in SEPARATORS:
            if (separator in line or separator == ",") and any(cells := _cells(line, separator)):
                found = _match(cells, spellings)
                candidates.append((number, separator, cells, found))
                if len(found) >= min(2, len(columns)) and all(name in found for name in required):
                    last = min(last, number + 1)  # It may be a row of group names.
    if not candidates:
        raise MissingColumn(_("{path} is empty.", path=path))
    # The header names most columns. Ties go to the widest line, and then to the first.
    number, separator, header, found = max(
        candidates, key=lambda line: (len(line[3]), sum(map(bool, line[2])), -line[0])
    )
    if len(header) > MAX_COLUMNS:
        raise HerdgateError(
            _("{path} has more than {limit} columns.", path=path, limit=MAX_COLUMNS)
        )
    if missing := [
        name for name in (required if found else required or columns) if name not in found
    ]:
        raise _missing_column(path, missing, columns, number + 1, lines[number])
    for name, places in found.items():
        if len(places) > 1:
            problem = _(
                "columns {first} and {second} could both be {name}. Rename or remove one.",
                first=places[0] + 1,
                second=places[1] + 1,
                name=name,
            )
            raise line_error(path, number + 1, problem)

    units = ["".join([*_HEADING_UNIT.findall(cell), ()][0]).strip() for cell in header]
    above = number + 1
    for line in lines[above:]:
        cells = _cells(line, separator)
        if not _is_preamble(cells, logged):
            break
        if len(cells) == len(header):
            units = [unit or cell.strip("()[]") for unit, cell in zip(units, cells, strict=True)]
        above += 1
    title = [_cells(line, separator) for line in lines[:number]]
    first = {name: at[0] for name, at in found.items()}
    return Layout(path, separator, header, first, units, above, preamble, title)


def line_error(path: Path, line: int, problem: str) -> HerdgateError:
    """Returns an error that says where in a file a problem is."""
    return HerdgateError(_("{path}, line {line}: {problem}", path=path, line=line, problem=problem))


def _missing_column(
    path: Path, missing: list[str], columns: Mapping[str, Sequence[str]], line: int, text: str
) -> MissingColumn:
    def alternatives(names: Sequence[str]) -> str:
        return reduce(lambda one, other: _("{one} or {other}", one=one, other=other), names)

    if audience().has_shell:
        sentence = (
            "{path} has no column for {missing}. Line {line} reads {text!r}. Put a row of column"
            " names above the data; {name} may be called {headings}, or named with"
            " --column {name}=HEADING."
        )
    else:
        sentence = N_(
            "{path} has no column for {missing}. Line {line} reads {text!r}. Put a row of column"
            " names above the data; {name} may be called {headings}."
        )
    name = missing[0]
    headings = alternatives([*dict.fromkeys(columns[name] or [name])][:4])
    values = {"missing": alternatives(missing), "text": shorten(text.strip(), 200), "name": name}
    return MissingColumn(_(sentence, path=path, line=line, headings=headings, **values))


def shorten(text: str, length: int = 60) -> str:
    """Returns text that is short enough to quote in a message."""
    return text if len(text) <= length else text[:length] + "..."


def _add_header(lines: list[str], timed: bool) -> bool:
    """Names the columns above a logger's first row of numbers, unless the file does."""
    for number, line in enumerate(lines):
        separator = next((each for each in ";\t" if each in line), ",")
        cells = _cells(line, separator)
        if sum(cell[:1].isalpha() for cell in cells) >= 3:
            break
        if len(cells) >= 3 and re.match(r"[-−]?\d", cells[0]):
            names = ["time"] * (timed or ":" in cells[0]) + ["x", "y", "z"]
            lines.insert(number, separator.join(names + [""] * (len(cells) - len(names))))
            return True
    return False


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _match(cells: Sequence[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """Returns the columns that fit each name. Earlier aliases win, and a column has one name."""
    whole: dict[str, list[int]] = {}
    without_unit: dict[str, list[int]] = {}
    for place, cell in enumerate(cells):
        whole.setdefault(letters_of(cell), []).append(place)
        without_unit.setdefault(letters_of(_HEADING_UNIT.sub("", cell)), []).append(place)
    found: dict[str, list[int]] = {}
    for name, keys in spellings.items():
        for alias in filter(None, keys):
            places = whole.get(alias) or without_unit.get(alias)
            if places and places not in found.values():
                found[name] = places
                break
    return found


def _is_preamble(cells: Sequence[str], logged: bool) -> bool:
    filled = [unicodedata.normalize("NFKC", cell).casefold() for cell in cells if cell]
    if logged:  # Every sample has a number in it.
        return all(_UNIT.fullmatch(cell) or not re.search(r"\d", cell) for cell in filled)
    return not filled or (len(cells) > 1 and all(map(_UNIT.fullmatch, filled)))
