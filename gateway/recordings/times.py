"""Parses dates and times as people and loggers write them, in files and on the command line.

Dates with dots are day first. With slashes or dashes the order must be known, unless both readings
give the same day or only one is a date. polars is loaded only for what is not typed in ISO 8601.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from gateway.errors import HerdgateError
from gateway.herd.days import DAY_S
from gateway.i18n import N_, _

if TYPE_CHECKING:
    import polars as pl

EARLIEST_S = 0  # 1970, where a logger's clock starts if it was never set
EARLIEST_NUMBER_S = 631_152_000  # 1990; from here on a number's size tells its unit
LATEST_S = 4_102_444_800  # 2100
SPREADSHEET_EPOCH_DAYS = 25_569  # the number that spreadsheets give to 1970-01-01
MATLAB_EPOCH_DAYS = 719_529
MAX_TIME_FORMATS = 50  # in one block of rows; each costs a pass over it

# Cells that show which of day and month comes first.
DAY_FIRST = r"^\s*(1[3-9]|2\d|3[01])[-/]\d\d?[-/](\d\d){1,2}(\D|$)"
MONTH_FIRST = r"^\s*\d\d?[-/](1[3-9]|2\d|3[01])[-/](\d\d){1,2}(\D|$)"

_EPOCH = datetime(1970, 1, 1)
_DOTTED_HALF = r"([AaPp])\.\s?[Mm]\.?"  # as in "2:05 p. m."
_DATES = [
    (re.compile(pattern, re.IGNORECASE), template)
    for pattern, template in (
        (r"\d{4}([-/.])\d\d?\1\d\d?", r"%Y\1%m\1%d"),
        (r"(?:19|20)\d{6}(?=$|[T _]|\d{4}$|\d{6}(\.\d+)?$)", "%Y%m%d"),
        (r"\d\d?(\. ?)\d\d?\1(?P<year>\d{4}|\d\d)", r"%d\1%m\1%Y"),
        (r"\d\d?([-/])\d\d?\1(?P<year>\d{4}|\d\d)", r"%D\1%Y"),  # %D: in the file's order
        (
            r"\d\d?((?:st|nd|rd|th|\.)?[- /]?)[a-z]{3,9}([-/., ]*)(?P<year>\d{4}|\d\d)",
            r"%d\1%B\2%Y",
        ),
        (r"[a-z]{3,9}([-. ]+)\d\d?((?:st|nd|rd|th)?[-, ]+)(?P<year>\d{4}|\d\d)", r"%B\1%d\2%Y"),
    )
]
_CLOCK = re.compile(
    r"(?P<lead>[T_]|,? +)?\d\d?(?P<colon>[:.-]?)\d\d(?P<seconds>(?P=colon)\d\d(?P<part>[.,]\d+)?)?"
    r"(?P<half> ?[ap]m)?(?P<space> ?)(?P<utc>Z|UTC|GMT)?"
    r"(?P<offset>(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)


AMBIGUOUS_DATE = N_(
    "{cell} could be {day_first} or {month_first}. Write dates that way, with the year first."
)


class TimeError(ValueError):
    """A row cannot be read as a time. `problem` is a sentence that names `{cell}` and `values`."""

    def __init__(self, row: int, problem: str, **values: object) -> None:
        super().__init__(problem)
        self.row, self.problem, self.values = row, problem, values

    def about(self, cell: str) -> str:
        """Returns the sentence for the reader, with `cell` as its subject."""
        return _(self.problem, cell=cell, **self.values)


class TimeFormat(NamedTuple):
    """A `strptime` format, and the UTC offset that stands in it as literal text."""

    format: str
    offset: timezone | None


class ParsedTimes(NamedTuple):
    """A column as seconds since 1970: UTC where `absolute`, else on the wall clock, or NaN."""

    seconds: NDArray[np.float64]
    absolute: NDArray[np.bool_]
    offset: tzinfo | None  # of the first absolute time


def parse_time(text: str, zone: tzinfo) -> float:
    """Returns a typed time as UTC seconds. One without an offset is in `zone`."""
    return _parse_typed(text, zone).timestamp()


def parse_date(text: str, zone: tzinfo = UTC) -> date:
    """Returns a typed date. A time with an offset falls on its date in `zone`."""
    return _parse_typed(text, zone).date()


def parse_zone(name: str) -> tzinfo:
    """Returns the zone with this name or UTC offset."""
    with suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo or UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise HerdgateError(
            _("{name!r} is not a time zone. Give one like Europe/Berlin, UTC or +07:00.", name=name)
        ) from None


def format_time(seconds: float, zone: tzinfo | None) -> str:
    """Returns ISO 8601, with milliseconds if it has any, and with no offset if `zone` is None."""
    moment = datetime.fromtimestamp(round(seconds, 3), zone or UTC).replace(tzinfo=zone)
    text = moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")
    return text.replace("+00:00", "Z")


def read_times(cells: "pl.Series", day_first: Callable[[], bool | None]) -> ParsedTimes:
    """Parses cells by taking a format from the first unread one, until all have been read."""
    seconds = np.full(len(cells), np.nan)
    absolute = np.zeros(len(cells), bool)
    offset = None
    unread = np.flatnonzero(cells.is_not_null().to_numpy())
    for _attempt in range(MAX_TIME_FORMATS):
        if not len(unread):
            return ParsedTimes(seconds, absolute, offset)
        first = int(unread[0])
        if cells[first] != " ".join(cells[first].split()):  # Some systems put U+202F before PM.
            cells = cells.str.replace_all(r"\s+", " ")
        if re.search(_DOTTED_HALF, cells[first]):
            cells = cells.str.replace(_DOTTED_HALF, "${1}m")
        rest = cells if len(unread) == len(cells) else cells.gather(unread)
        if found := _find_format(first, cells[first], partial(_is_day_first, cells, day_first)):
            values, zone = _read_formatted(rest, *found), found.offset
        else:
            values, zone = _read_numbers(rest)
        read = (values >= EARLIEST_S) & (values < LATEST_S)
        if not read[0]:
            raise TimeError(
                first,
                N_(
                    "{cell} is not a date or time. Write it like 2024-03-31 or 2024-03-31 14:05:00."
                ),
            )
        if len(unread) == len(cells) and read.all():
            return ParsedTimes(values, np.full(len(cells), zone is not None), zone)
        seconds[unread[read]] = values[read]
        absolute[unread[read]] = zone is not None
        offset = offset or zone
        unread = unread[~read]
    raise TimeError(
        first,
        N_("{cell} is one of over {limit} spellings of dates. Keep to one."),
        limit=MAX_TIME_FORMATS,
    )


def utc_offsets(wall: NDArray[np.float64], zone: tzinfo) -> NDArray[np.float64]:
    """Returns two offsets for each time: for the first and the second time the clock shows it."""
    quarters, which = np.unique(wall // 900, return_inverse=True)  # Clocks change on a quarter.
    return np.array([_offsets(quarter * 900, zone) for quarter in quarters.tolist()])[which]


@lru_cache(maxsize=1 << 16)
def _offsets(wall: float, zone: tzinfo) -> tuple[float, float]:
    moment = _EPOCH + timedelta(seconds=wall)
    first, second = (wall - moment.replace(tzinfo=zone, fold=f).timestamp() for f in (0, 1))
    return first, min(first, second)  # A time that was skipped has the earlier offset.


def _parse_typed(text: str, zone: tzinfo) -> datetime:
    text = text.strip()
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if "-" in text and 1970 <= moment.year < 2100:
            return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    import polars as pl

    try:
        parsed = read_times(pl.Series([text]), lambda: None)
    except TimeError as error:
        raise HerdgateError(error.about(repr(text))) from None
    seconds = float(parsed.seconds[0])
    if parsed.absolute[0]:
        return datetime.fromtimestamp(seconds, zone)
    return (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone)


def _is_day_first(cells: "pl.Series", day_first: Callable[[], bool | None]) -> bool:
    if (known := day_first()) is not None:
        return known
    parts = cells.str.extract_groups(r"^([0-9]{1,2})[-/]([0-9]{1,2})[-/]([0-9]{2,4})")
    pairs = parts.struct.unnest().cast({"1": int, "2": int, "3": int})
    for row in (pairs["1"] != pairs["2"]).arg_true().head(1):
        one, two, year = pairs.row(row)
        if max(one, two) > 12:
            return bool(one > 12)
        year += 2000 * (year < 100)
        raise TimeError(
            row,
            AMBIGUOUS_DATE,
            day_first=f"{year}-{two:02}-{one:02}",
            month_first=f"{year}-{one:02}-{two:02}",
        )
    return True  # The day and the month are the same.


def _find_format(row: int, text: str, day_first: Callable[[], bool]) -> TimeFormat | None:
    for pattern, template in _DATES:
        if day := pattern.match(text):
            form = day.expand(template)
            break
    else:
        if re.fullmatch(r"\d\d?:\d\d[\d:.,]*( ?[AaPp][Mm])?", text):
            raise TimeError(
                row, N_("{cell} has no date. Add the date, here or in a column called date.")
            )
        return None
    if len(day.groupdict().get("year", "")) == 2:
        form = form.replace("%Y", "%y")
    if "%D" in form:
        form = form.replace("%D", day.expand(r"%d\1%m" if day_first() else r"%m\1%d"))
    if day.end() == len(text):
        return TimeFormat(form, None)
    clock = _CLOCK.fullmatch(text, day.end())
    if not clock:
        return None
    colon = clock["colon"]
    form += f"{clock['lead'] or ''}{'%I' if clock['half'] else '%H'}{colon}%M"
    if clock["seconds"]:
        form += f"{colon}%S"
    if part := clock["part"]:
        # polars reads fields of fixed width seven times as fast; so the offset is literal, too.
        digits = len(part) - 1
        form += f"{part[0]}%{digits}f" if digits in (3, 6, 9) else f"{part[0].strip('.')}%.f"
    if clock["half"]:
        form += clock["half"][:-2] + "%p"
    form += clock["space"] + (clock["utc"] or "")
    if not clock["offset"]:
        return TimeFormat(form, UTC if clock["utc"] else None)
    minutes = abs(int(clock["hours"])) * 60 + int(clock["minutes"] or 0)
    if minutes >= 24 * 60:
        return None
    ahead = timedelta(minutes=-minutes if clock["hours"][0] == "-" else minutes)
    return TimeFormat(form + clock["offset"], timezone(ahead))


def _read_formatted(cells: "pl.Series", form: str, offset: timezone | None) -> NDArray[np.float64]:
    if ",%.f" in form:
        cells, form = cells.str.replace(r"(\d),(\d)", "${1}.${2}"), form.replace(",%.f", "%.f")
    repeated = cells.head(1000).n_unique() < 500  # as when many cows have rows for each time
    moments = cells.str.to_datetime(form, time_unit="us", strict=False, cache=repeated)
    ahead_s = offset.utcoffset(None).total_seconds() if offset else 0
    return np.asarray(moments.dt.epoch("us").to_numpy() / 1e6 - ahead_s)


def _read_numbers(cells: "pl.Series") -> tuple[NDArray[np.float64], timezone | None]:
    """Reads epoch seconds to nanoseconds, or a spreadsheet's days, as their size shows."""
    numbers = cells.str.replace(",", ".", literal=True).cast(float, strict=False).to_numpy()
    for per_second in (1, 1e3, 1e6, 1e9):
        if EARLIEST_NUMBER_S <= numbers[0] / per_second < LATEST_S:
            seconds, zone = numbers / per_second, UTC
            break
    else:
        epoch = MATLAB_EPOCH_DAYS if numbers[0] > MATLAB_EPOCH_DAYS else SPREADSHEET_EPOCH_DAYS
        seconds, zone = np.round((numbers - epoch) * DAY_S, 3), None
    return np.where(seconds >= EARLIEST_NUMBER_S, seconds, np.nan), zone
