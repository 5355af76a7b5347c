"""Works out the time of each sample from a file's time column and its logger's preamble."""

import re
from datetime import UTC, tzinfo

import numpy as np
import polars as pl

from gateway.errors import HerdgateError
from gateway.herd.days import DAY_S
from gateway.recordings.block import Block
from gateway.recordings.layout import line_error
from gateway.recordings.sample_rate import Times
from gateway.recordings.times import EARLIEST_NUMBER_S, TimeError, read_times, utc_offsets

MILLISECOND_STEP = 5  # From this step on, numbers without a unit are milliseconds.


class SampleClock:
    """Decides from the first block what a file's times count, and then reads them."""

    def __init__(self, first: Block, zone: tzinfo | None) -> None:
        self._table, self._zone = first.table, zone
        self._seconds_per_tick: float | None = None
        self._hhmmss_scale: int | None = None
        self._rows = 0
        self._last = 0.0
        self._origin = self._start_in_preamble()
        self._dates: int | None = None  # the place of the column
        if "time" in self._table.columns and first.is_numeric("time"):
            self._detect_number_format(first)

    @property
    def undated(self) -> bool:
        """Says whether the file gives no date, so that it is taken to begin on 1970-01-01."""
        counted = self._seconds_per_tick or self._hhmmss_scale
        return bool(counted and self._origin is None and self._dates is None)

    def times(self, block: Block) -> Times:
        """Returns the seconds since 1970 of the next block's rows."""
        if "time" not in self._table.columns:
            first, self._rows = self._rows, self._rows + len(block)
            seconds = np.arange(first, self._rows) / float(self._table.layout.preamble.rate_hz)
        elif self._hhmmss_scale:
            return self._from_hhmmss(block, block.numbers("time") / self._hhmmss_scale)
        elif self._seconds_per_tick:
            seconds = block.numbers("time") * self._seconds_per_tick
            for row in np.flatnonzero(np.abs(seconds) >= EARLIEST_NUMBER_S)[:1]:
                raise block.error(
                    row, "time", "{cell} is not counted from the start, as the first are."
                )
        else:
            return self._check_year_leaps(block, block.times("time", self._zone))
        if self._dates is not None:
            return self._on_dates(block, seconds)
        return seconds + (self._origin or 0)

    def _check_year_leaps(self, block: Block, seconds: Times) -> Times:
        """Refuses dates like 21/06/28 that begin with the year, which leap a year each night."""
        steps, self._last = np.diff(seconds, prepend=self._last), seconds[-1]
        for row in np.flatnonzero(steps >= 364 * DAY_S).tolist():
            leap = steps[row] < 366 * DAY_S and steps[row] % DAY_S < 600
            if leap and re.match(r"\d\d\D\d\d\D\d\d\D", block.joined("time")[row]):
                raise block.error(
                    row, "time", "{cell} may begin with the year. Save years in 4 digits."
                )
        return seconds

    def _start_in_preamble(self) -> float | None:
        preamble = self._table.layout.preamble
        if not preamble.date:
            return None
        text = f"{preamble.date} {preamble.clock}"
        try:
            start = read_times(pl.Series([text]), lambda: self._table.day_first).seconds
        except TimeError as error:
            raise HerdgateError(
                f"{self._table.path}: " + error.about(f"the start {text!r}")
            ) from None
        return float(start[0] - utc_offsets(start, self._zone or UTC)[0, 0])

    def _detect_number_format(self, block: Block) -> None:
        ticks = block.numbers("time")
        ticks = ticks[~np.isnan(ticks)]
        steps = np.abs(np.diff(ticks))
        if len(ticks) > 61 and ticks[0] >= EARLIEST_NUMBER_S and {*steps[:61]} == {1, 41}:
            raise block.error(
                0, "time", "{cell} is a clock's digits. Write it like 2024-03-31 14:05:00."
            )
        if not steps.any() or ticks[0] >= EARLIEST_NUMBER_S:
            return
        step = np.median(steps[steps > 0])
        layout = self._table.layout
        heading = f"{self._table.columns['time']} {self._table.unit('time')}".lower()
        dates = layout.paired_column(layout.places["time"])
        padded = block.cells[str(layout.places["time"])].cast(pl.String).str.contains(r"^0\d{5}\b")
        for scale in (1, 100, 1000) if self._origin is None else ():
            clock = ticks / scale
            # Such a clock never shows 60 to 99, and so leaps at the end of each minute.
            leaps = (np.diff(clock // 100) == 1) & (np.diff(clock) < 101) & (step < 61 * scale)
            sparse = scale == 1 and step == 100 and (np.diff(clock) == 4100).any()
            stated = scale == 1 and (padded.any() or "hhmm" in heading or dates is not None)
            if _is_hhmmss(clock).all() and (stated or sparse or leaps.any()) and clock.max() >= 100:
                self._hhmmss_scale, self._dates = scale, dates
                return
        # A spreadsheet's day numbers rise by tiny steps, and a date like 20240331 seldom changes.
        in_days = step < 1e-3 and 32_000 < ticks[0] < 800_000 and self._origin is None
        if not in_days and step >= 1e-4 and steps.astype(bool).mean() > 1e-3:
            in_s = self._origin is not None or re.search(r"(\b|_)(s|secs?|seconds)\b", heading)
            in_ms = re.search(r"(\b|_)ms\b|milli", heading) or (
                step >= MILLISECOND_STEP and not in_s
            )
            self._seconds_per_tick = 1e-3 if in_ms else 1.0
            # Beside a date, a count that does not begin near zero is the time of day.
            if self._origin is None and 600 < ticks[0] * self._seconds_per_tick < DAY_S:
                self._dates = dates

    def _from_hhmmss(self, block: Block, clock: Times) -> Times:
        for row in np.flatnonzero(~_is_hhmmss(clock) & ~np.isnan(clock))[:1]:
            raise block.error(
                row, "time", "{cell} is not a time of day as hhmmss, as the first are."
            )
        seconds = np.round(clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100, 6)
        known = ~np.isnan(seconds)
        if self._dates is None:
            run_on = np.unwrap(
                np.r_[self._last or seconds[known][:1], seconds[known]], period=DAY_S
            )
            if known.any():
                seconds[known], self._last = run_on[1:], run_on[-1]
            return seconds
        return self._on_dates(block, seconds)

    def _on_dates(self, block: Block, seconds: Times) -> Times:
        # Six digits are ddmmyy, as satellite receivers write a date.
        dates = block.cells[str(self._dates)].cast(pl.String).str.replace(r"^(\d+)\.0$", "${1}")
        dates = dates.str.replace(r"^(\d\d?)(\d\d)(\d\d)$", "${1}.${2}.${3}")
        try:
            seconds += read_times(dates, lambda: self._table.day_first).seconds
        except TimeError as error:
            problem = error.about(f"the date {dates[error.row]!r}")
            raise line_error(self._table.path, block.lines[error.row], problem) from None
        return block.in_zone("time", seconds, np.isnan(seconds), self._zone)


def _is_hhmmss(clock: Times) -> np.typing.NDArray[np.bool_]:
    return (clock >= 0) & (clock < 240_000) & (clock % 100 < 60) & (clock // 100 % 100 < 60)
