"""Reads what herd software or a spreadsheet saved: a row for each cow, or a row for each event."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta, tzinfo
from functools import lru_cache
from pathlib import Path

import polars as pl

from gateway.collars.kinds import KINDS
from gateway.errors import HerdgateError
from gateway.herd.calendar import KINDS_WITH_TEXT, EventKind, event_kind
from gateway.herd.identity import letters_of, name_key, tag_key
from gateway.herd.listed_cow import BreedingStatus, ListedCow, ListedEvent
from gateway.i18n import N_, _
from gateway.recordings.block import NOT_AVAILABLE, Block
from gateway.recordings.formats import Input
from gateway.recordings.table import COW_ALIASES, Table, TableFormat
from gateway.services.herd_columns import (
    CHECKS,
    COLUMNS,
    EVENT_COLUMNS,
    ILLNESSES,
    NO_WORDS,
    RESULT_WORDS,
    STATUS_WORDS,
    YES_WORDS,
)
from gateway.store.cows import ROUNDED_TAG

MAX_ROWS = 2_000_000  # twenty years of the events of 2,000 cows
MAX_LISTED_COWS = 100_000

_DATE_LIKE = r"\w[-/. ]+\w+[-/., ]+\d\d|^\d{5}(\d{3})?(\.0)?$|\d年"
# These statuses say no more than her dates.
_NO_NEWS = ("fresh", "heifer", "virgin", "calved", "neverinseminated", "0", "2")
_STATUSES = {word: status for status, words in STATUS_WORDS.items() for word in words}
_RESULTS = {word: result for result, words in RESULT_WORDS.items() for word in words}
_CHECKED: dict[BreedingStatus | None, EventKind] = {"pregnant": "pregnant", "open": "not-pregnant"}
# This is DairyComp's remark at PREG, PREV and DRY.
_DAYS_IN_CALF = re.compile(r"(\d{2,3}) ?DAYS\b", re.IGNORECASE)
_DETAILS = ("cow", "cow_uid", "nickname", "group", "ear_tag", "born", "lactation")
_READ_PER_EVENT = (
    *_DETAILS,
    "date",
    "event",
    "text",
    "result",
    "status",
    "calved",
    "conceived",
    "due",
)


@dataclass(slots=True)
class HerdFile:
    """The animals in a file, and what else it holds."""

    path: Path
    by_event: bool
    headings: list[str]
    columns: dict[str, str]  # the heading of each column that was read
    cows: list[ListedCow] = field(default_factory=list)
    unknown_events: Counter[str] = field(default_factory=Counter)

    @property
    def unread_headings(self) -> list[str]:
        """Returns the headings of the columns that were passed over."""
        return [heading for heading in self.headings if heading not in self.columns.values()]


def read_herd_file(source: Input, form: TableFormat, *, among_others: bool = False) -> HerdFile:
    """Returns what a table says. `among_others` means that `form` also describes other files."""
    headings = COLUMNS | {"cow": (*COW_ALIASES, *COLUMNS["cow"])}
    table = Table(source, headings, ["cow"], form, may_be_elsewhere=COLUMNS if among_others else ())
    found = table.columns
    by_event = {"event", "date"} <= found.keys() and "collar" not in found
    if by_event:
        table.required = ["cow", "date"]
        read = [name for name in found if name in _READ_PER_EVENT]
        if letters_of(found.get("status", "")) == "status" and "status" not in form.columns:
            read.remove("status")  # It may be the event's, and not hers.
    elif "event" in found and letters_of(found["event"]) not in ("kind", "type"):
        raise HerdgateError(_("{path} has a column of events, but none of dates.", path=table.path))
    else:
        read = [name for name in found if name not in ("date", "event", "text", "result")]
    header = [heading for heading in table.layout.header if heading]
    file = HerdFile(table.path, by_event, header, {name: found[name] for name in read})
    by_identity: dict[tuple[object, ...], tuple[date, ListedCow]] = {}
    row_count = 0
    for block in table.blocks():
        if "" in (names := block.text("cow")):
            raise block.error(names.index(""), "cow", N_("{cell} is empty."))
        if by_event:
            _read_events(file, _Rows(block, form.zone), by_identity)
        else:
            file.cows += _read_cows(file, _Rows(block, form.zone))
        row_count += len(block)
        if row_count > MAX_ROWS or len(file.cows) > MAX_LISTED_COWS:
            problem = N_("{path} has more than {rows:,} rows or {cows:,} cows. Split it.")
            raise HerdgateError(_(problem, path=table.path, rows=MAX_ROWS, cows=MAX_LISTED_COWS))
    if by_event:
        file.cows = _without_former_numbers(file.cows)
        _finish_histories(file.cows)
    return file


class _Rows:
    """A block of rows, whose columns are read as lists. A dash or "n/a" is an empty cell."""

    def __init__(self, block: Block, zone: tzinfo | None) -> None:
        self.block, self._zone = block, zone
        self.lines: list[int] = block.lines.tolist()

    def text(self, column: str) -> list[str]:
        names, codes = self.block.categories(
            column, lambda text: "" if column != "cow" and text.lower() in NOT_AVAILABLE else text
        )
        return [names[code] for code in codes.tolist()]

    def dates(self, column: str, chosen: list[bool] | None = None) -> list[date | None]:
        """Returns the dates of the chosen rows, and None for the others."""
        block = self.block
        if column not in block.table.columns or (chosen is not None and not any(chosen)):
            return [None] * len(block)
        if chosen is None:
            return block.dates(column, self._zone)
        found = iter(Block(block.table, block.cells.filter(chosen), {}).dates(column, self._zone))
        return [next(found) if is_chosen else None for is_chosen in chosen]

    def date_like(self, column: str) -> list[bool]:
        return pl.Series(self.text(column), dtype=pl.String).str.contains(_DATE_LIKE).to_list()

    def details(self) -> Iterator[tuple[str, str, str, str, str, date | None, str]]:
        """Yields each row's cells for `_DETAILS`."""
        text = self.text
        columns = text("cow"), text("cow_uid"), text("nickname"), text("group"), text("ear_tag")
        return zip(*columns, self.dates("born"), text("lactation"), strict=True)


def _describe(
    cow: ListedCow, details: tuple[str, str, str, str, str, date | None, str], file: HerdFile
) -> None:
    """Gives a cow the details in a row, and keeps those that the row leaves empty."""
    cow.name, cow.uid, cow.nickname, group, tag, cow.born, lactation = details
    # DairyComp writes 0 for no pen and for no tag.
    cow.group = "" if group == "0" and file.columns["group"] == "PEN" else group
    cow.ear_tag = cow.ear_tag if tag_key(tag) in ("", "0") else tag
    cow.lactation = int(lactation) if lactation.isdecimal() and len(lactation) < 3 else None


def _status(file: HerdFile, text: str) -> BreedingStatus | None:
    """Returns the status that a cell gives. Only DairyComp's numbers are known."""
    coded = text.isdecimal() and letters_of(file.columns["status"]) != "rc"
    return None if coded else _STATUSES.get(letters_of(text))


def _read_cows(file: HerdFile, rows: _Rows) -> list[ListedCow]:
    """Returns the cow on each row of a list."""
    cows = [ListedCow("", line) for line in rows.lines]
    for cow, details, status in zip(cows, rows.details(), rows.text("status"), strict=True):
        _describe(cow, details, file)
        cow.status = _status(file, status)
        if status and not cow.status and letters_of(status) not in _NO_NEWS:
            file.unknown_events[f"{file.columns['status']} {status}"] += 1
    for kind in EVENT_COLUMNS:
        for cow, day in zip(cows, _event_dates(file, rows, kind, cows), strict=True):
            if day:
                cow.events[ListedEvent(day, kind)] = cow.line
                cow.lactation_day = day if kind == "calved" else cow.lactation_day
    breeding = rows.dates("conceived"), rows.dates("heat-or-service")
    for cow, conceived, heat in zip(cows, *breeding, strict=True):
        if conceived:
            cow.events[ListedEvent(conceived, "inseminated")] = cow.line
            if cow.status is None and cow.last_day == max(conceived, _dried_off(cow)):
                cow.status = "pregnant"
            if cow.status in ("pregnant", "dry"):
                cow.conceptions.add(conceived)
        if heat and heat != conceived:
            served = cow.status == "bred" or (cow.status in ("pregnant", "dry") and not conceived)
            cow.events[ListedEvent(heat, "inseminated" if served else "heat-seen")] = cow.line
    _read_sensors(file, rows, cows)
    return cows


def _dried_off(cow: ListedCow) -> date:
    return max((event.day for event in cow.events if event.kind == "dried-off"), default=date.min)


def _event_dates(
    file: HerdFile, rows: _Rows, kind: EventKind, cows: list[ListedCow]
) -> list[date | None]:
    """Returns a column's dates. One such as "Pregnant" or "Left" may say yes or no instead."""
    if kind not in file.columns:
        return [None] * len(cows)
    texts, dated = rows.text(kind), rows.date_like(kind)
    words = list(map(letters_of, texts))
    for cow, word in zip(cows, words, strict=True):
        if kind == "left" and (word in YES_WORDS or _STATUSES.get(word) == "gone"):
            cow.status = "gone"
        elif word in YES_WORDS and cow.status is None:
            cow.status = _STATUSES.get(letters_of(kind))
    # Some programs write zeros for no date.
    filled = [bool(word.strip("0")) and word not in (*NO_WORDS, *YES_WORDS) for word in words]
    if kind == "left":  # Any other word is refused, because a guess could drop a cow.
        stated = zip(filled, words, strict=True)
        return rows.dates(kind, [has and _STATUSES.get(word) != "gone" for has, word in stated])
    if any(filled) and not any(dated) and "dat" not in file.columns[kind].lower():
        del file.columns[kind]  # It holds something else, such as days open or a sire.
        return [None] * len(cows)
    return rows.dates(kind, filled)


def _read_sensors(file: HerdFile, rows: _Rows, cows: list[ListedCow]) -> None:
    kinds = rows.text("collar_kind")
    if "event" in rows.block.table.columns and "collar_kind" not in file.columns:
        # A column called "type" may give her breed.
        kinds = [kind if kind.lower() in KINDS else "" for kind in rows.text("event")]
        if any(kinds):
            file.columns["event"] = rows.block.table.columns["event"]
    columns = rows.text("collar"), kinds, rows.text("leg_tag"), rows.text("leg_kind")
    for cow, collar, collar_kind, leg_tag, leg_kind in zip(cows, *columns, strict=True):
        cow.sensors = [("neck", collar, collar_kind)] if collar else []
        if leg_tag:
            cow.sensors = [*cow.sensors, ("leg", leg_tag, leg_kind)]


def _read_events(
    file: HerdFile, rows: _Rows, by_identity: dict[tuple[object, ...], tuple[date, ListedCow]]
) -> None:
    """Adds each row's event to its animal. `by_identity` also has the day of her latest row."""
    words, texts, results = rows.text("event"), rows.text("text"), rows.text("result")
    illnesses = {word for word in set(words) if not event_kind(word) and _is_illness(word)}
    kinds = [
        "treatment" if word in illnesses else _kind_of(word, result or text * _is_check(word))
        for word, result, text in zip(words, results, texts, strict=True)
    ]
    # DairyComp writes a dash where it has lost a date. An empty cell is someone's oversight.
    kinds = [None if at == "-" else k for k, at in zip(kinds, rows.block.text("date"), strict=True)]
    file.unknown_events.update(w for w, kind in zip(words, kinds, strict=True) if w and not kind)
    dated = rows.date_like("date")
    days = rows.dates("date", [is_date or bool(k) for k, is_date in zip(kinds, dated, strict=True)])
    events = zip(words, kinds, days, texts, results, strict=True)
    lactations = rows.dates("calved"), rows.dates("conceived"), rows.dates("due")
    for details, line, (word, kind, day, text, result), status, calved, conceived, due in zip(
        rows.details(), rows.lines, events, rows.text("status"), *lactations, strict=True
    ):
        name, uid, _nickname, _group, tag, born, _lactation = details
        identity = name_key(name), uid or born or (tag and tag_key(tag))
        if identity not in by_identity:
            file.cows.append(ListedCow(name, line))
            by_identity[identity] = date.min, file.cows[-1]
        latest, cow = by_identity[identity]
        if (day or date.min) >= latest:
            by_identity[identity] = day or date.min, cow
            _describe(cow, details, file)
            cow.lactation_day = calved or day
            cow.status = _status(file, status) if status and "status" in file.columns else None
        if conceived:
            cow.conceptions.add(conceived)
        if calved:
            cow.events.setdefault(ListedEvent(calved, "calved"), line)
        if due:
            cow.events.setdefault(ListedEvent(due, "due"), line)
        if day and not word:
            file.unknown_events["–"] += 1
        if day and kind:
            remark = f"{word} {text}".strip() if word in illnesses else text
            cow.events.setdefault(ListedEvent(day, kind, remark * (kind in KINDS_WITH_TEXT)), line)
            if kind in ("pregnant", "dried-off") and (in_calf := _DAYS_IN_CALF.match(text)):
                cow.conceptions.add(day - timedelta(int(in_calf[1])))
            elif kind == "pregnant" and letters_of(word) == "prev":
                cow.held_to_earlier.add(day)
            elif kind == "inseminated" and (outcome := _RESULTS.get(letters_of(result))):
                cow.results[day] = outcome


@lru_cache(maxsize=1024)
def _kind_of(word: str, result: str) -> EventKind | None:
    """Returns the kind of an event, which for a check is what it found."""
    if _is_check(word):
        return "pregnant" if result == "+" else _CHECKED.get(_RESULTS.get(letters_of(result)))
    return event_kind(word)


def _is_check(word: str) -> bool:
    return letters_of(word) in CHECKS


def _is_illness(word: str) -> bool:
    key = letters_of(word)
    return key in ILLNESSES or (len(key) > 4 and any(each.startswith(key) for each in ILLNESSES))


def _without_former_numbers(cows: list[ListedCow]) -> list[ListedCow]:
    """Returns each animal once, although her earlier lactations may stand under another number."""
    latest: dict[object, ListedCow] = {}
    for cow in sorted(cows, key=lambda cow: cow.last_day, reverse=True):
        is_tagged = cow.born and cow.ear_tag and not ROUNDED_TAG.fullmatch(cow.ear_tag)
        same = latest.setdefault((cow.born, tag_key(cow.ear_tag)) if is_tagged else cow, cow)
        if same is not cow and not cow.is_gone and cow.last_day < same.last_day:
            same.events |= cow.events
            same.conceptions |= cow.conceptions
        else:
            latest[cow] = cow
    kept = set(latest.values())
    return [cow for cow in cows if cow in kept]


def _finish_histories(cows: list[ListedCow]) -> None:
    """Settles what only an animal's whole history shows."""
    tags: set[str] = set()
    for cow in cows:
        cow.conceptions.update(day for day, result in cow.results.items() if result == "pregnant")
        served = max(
            (e.day for e in cow.events if e.kind in ("calved", "inseminated")), default=None
        )
        if cow.status is None and served in cow.results:
            cow.status = cow.results[served]
        if cow.identity:  # She is one animal, so a sale was taken back.
            bred = (e.day for e in cow.events if e.kind in ("calved", "inseminated", "dried-off"))
            alive = max(bred, default=date.min)
            cow.events = {
                e: at for e, at in cow.events.items() if e.kind != "left" or e.day >= alive
            }
    # A transponder that several animals have worn is the last one's.
    for cow in sorted(cows, key=lambda cow: (not cow.is_gone, cow.last_day), reverse=True):
        if tag_key(cow.ear_tag) in tags or ROUNDED_TAG.fullmatch(cow.ear_tag):
            cow.ear_tag = ""
        tags.add(tag_key(cow.ear_tag))
