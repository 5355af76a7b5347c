"""Imports a file from herd software as one entry, all of it or nothing.

A second import of the same file changes nothing, and an empty cell removes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Literal

from gateway.errors import HerdgateError
from gateway.herd.calendar import GESTATION, Event, lactation_number
from gateway.herd.cow import Cow
from gateway.herd.days import local_day
from gateway.herd.identity import CowIndex, name_key, tag_key
from gateway.herd.listed_cow import ListedCow, ListedEvent, events_of
from gateway.herd.matching import match_cows, split_by_holder
from gateway.i18n import _
from gateway.messages.labels import term
from gateway.services import events
from gateway.services.entries import entry
from gateway.services.roster import assign_sensor, clean_address
from gateway.store import calendar, cows, journal
from gateway.store.database import Database, transaction
from gateway.store.journal import author
from gateway.store.metadata import farm_zone
from gateway.store.sensors import current_assignments

if TYPE_CHECKING:
    from gateway.services.herd_file import HerdFile

#: "calendar" takes only events, birth dates and lactations. "update" also takes numbers, groups,
#: tags and sensors, and "add" also adds the living cows that the herd lacks.
Scope = Literal["calendar", "update", "add"]
_HERD_COLUMNS = ("group", "nickname", "collar", "collar_kind", "leg_tag", "leg_kind")


@dataclass(slots=True)
class ImportReport:
    """What an import changed and what it passed over. Cows are given by name."""

    entry_id: int | None = None
    added: list[str] = field(default_factory=list)
    known: int = 0
    changed: list[str] = field(default_factory=list)
    renumbered: list[tuple[str, str]] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)
    sensors_moved: int = 0
    events_added: Counter[str] = field(default_factory=Counter)
    events_known: int = 0
    not_in_herd: list[str] = field(default_factory=list)
    gone: int = 0  # animals that left without ever being entered
    already_left: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # the herd's cow of that number is another
    unknown_events: Counter[str] = field(default_factory=Counter)
    unread_columns: list[str] = field(default_factory=list)


def import_file(
    db: Database,
    file: "HerdFile",
    scope: Scope,
    now: float,
    *,
    sensor_kind: str | None = None,
    dry_run: bool = False,
) -> ImportReport:
    """Imports a file, or with `dry_run` only finds out what that would change."""
    with transaction(db, keep=not dry_run):
        before = journal.find_entry(db, None)
        action = "calendar import" if scope == "calendar" else "cow import"
        with entry(db, action, file.path.name, now):
            report = _Import(db, file, scope, now, sensor_kind).run()
        if (made := journal.find_entry(db, None)) and made != before and not dry_run:
            report.entry_id = made.id
    return report


class _Import:
    """One import, within its transaction."""

    def __init__(
        self, db: Database, file: "HerdFile", scope: Scope, now: float, sensor_kind: str | None
    ) -> None:
        self._db, self._file, self._scope, self._now = db, file, scope, now
        self._sensor_kind, self._today = sensor_kind, local_day(now, farm_zone(db))
        unread = [file.columns.get(name) for name in _HERD_COLUMNS] if scope == "calendar" else []
        self._report = ImportReport(
            unknown_events=file.unknown_events.copy(),
            unread_columns=[*file.unread_headings, *filter(None, unread)],
        )
        self._calendars: dict[int, dict[ListedEvent, int]] = defaultdict(dict)  # with events' ids
        for event in calendar.list_events(db):
            self._calendars[event.cow_id][ListedEvent(event.day, event.kind, event.text)] = event.id

    def run(self) -> ImportReport:
        index = cows.cow_index(self._db)
        animals = list(self._animals(index))
        entered = {cow_id: hers.keys() for cow_id, hers in self._calendars.items()}
        matched = match_cows(animals, index, entered)
        # Sales and new numbers come first, because they free numbers for other cows.
        for listed, cow in matched.items():
            self._add_events(listed, cow)
        staying = {
            each: cow for each, cow in matched.items() if cow.left is None and not each.is_gone
        }
        self._update_details(staying)
        self._report.known = len({cow.id for cow in staying.values()})
        self._report.already_left = [
            listed.name
            for listed, cow in matched.items()
            if cow.left is not None and not listed.is_gone and listed.named_until == date.max
        ]
        others = [listed for listed in animals if listed not in matched]
        if self._file.by_event:  # Of two animals with one number, the later one has it now.
            others.sort(key=lambda listed: listed.last_day, reverse=True)
        in_use = {name_key(each.name) for each in staying if each.named_until == date.max}
        for listed in others:
            if listed.is_gone or listed.named_until != date.max or name_key(listed.name) in in_use:
                self._report.gone += 1
                continue
            in_use.add(name_key(listed.name))
            if added := self._add_cow(listed):
                staying[listed] = added
        if self._scope != "calendar":
            self._assign_sensors(staying)
        return self._report

    def _animals(self, index: CowIndex) -> Iterator[ListedCow]:
        """Yields each animal in the file once."""
        if not self._file.by_event and self._scope != "calendar":
            self._check_no_repeats(self._file.cows)
            yield from self._file.cows
            return
        rows: dict[object, list[ListedCow]] = defaultdict(list)  # There may be one per lactation.
        for listed in self._file.cows:
            rows[name_key(listed.name), listed.identity].append(listed)
        for hers in rows.values():
            latest = max(hers, key=lambda listed: listed.last_day)
            merged = replace(latest, events={e: n for row in hers for e, n in row.events.items()})
            by_dates = not merged.identity and (self._file.by_event or len(hers) > 1)
            yield from split_by_holder(merged, index) if by_dates else [merged]

    def _check_no_repeats(self, animals: list[ListedCow]) -> None:
        """Refuses a list in which two living cows share a number, an ear tag or a sensor."""
        lines: dict[tuple[str, str], int] = {}
        # A herd stored by 0.1.0 may hold both a 7 and a 007.
        exact = {cow.name: cow.uid for cow in cows.present_cows(self._db)}
        spellings = Counter(map(name_key, exact))
        for listed in (each for each in animals if not each.is_gone):
            with self._errors_at(listed.line):
                key = name_key(listed.name)
                keys = {
                    ("cow", exact.get(listed.name, key) if spellings[key] > 1 else key): listed.name
                }
                keys |= {("tag", tag_key(listed.ear_tag)): listed.ear_tag} if listed.ear_tag else {}
                keys |= {("sensor", clean_address(at)): at for _place, at, _kind in listed.sensors}
                for each, text in keys.items():
                    if (line := lines.setdefault(each, listed.line)) != listed.line:
                        raise HerdgateError(
                            _("{text} is on line {line} too.", text=text, line=line)
                        )

    def _add_events(self, listed: ListedCow, cow: Cow) -> None:
        db, entered, new = self._db, self._calendars[cow.id], []
        last_day = date.max if cow.left is None else local_day(cow.left, farm_zone(db))
        listed_events = events_of(listed, entered, self._today)
        if listed.status == "gone" and not listed.left_on:
            listed_events.append(ListedEvent(self._today, "left"))
        # Lists give the day on which she is to be dried off under the same heading.
        for event in list(listed_events):
            if event.kind == "dried-off" and self._today < event.day < self._today + GESTATION:
                listed_events.remove(event)
                self._report.unknown_events[f"{term(event.kind)} > {self._today}"] += 1
            elif event not in entered and event.day <= last_day:
                with self._errors_at(listed.events.get(event, listed.line)):
                    events.check_day(event.kind, event.day, self._today)
                text = event.text[: events.MAX_TEXT_CHARS].strip()
                if (event := event._replace(text=text)) not in entered:
                    entered[event] = 0
                    new.append(Event(cow.id, event.day, event.kind, text=text, author=author.get()))
        self._report.events_known += len(listed_events) - len(new)
        if not new:
            return
        if any(event.kind == "due" and event.day >= self._today for event in new):
            for event, event_id in entered.items():  # The herd software has revised her due date.
                if event.kind == "due" and event.day >= self._today and event not in listed_events:
                    calendar.delete_event(db, event_id)
        calendar.add_events(db, new)
        kinds = Counter(event.kind for event in new)
        self._report.events_added.update(kinds)
        events.apply_calendar(db, cow.id, set(kinds), self._now)
        if "left" in kinds and cow.left is None:
            self._report.retired.append(cow.name)

    def _update_details(self, matched: dict[ListedCow, Cow]) -> None:
        edited: dict[int, Cow] = {}
        for listed, cow in matched.items():
            if listed.named_until == date.max and (new := self._with_details(listed, cow)) != cow:
                edited[cow.id] = new
                if new.name != cow.name:
                    self._report.renumbered.append((cow.name, new.name))
                else:
                    self._report.changed.append(cow.name)
        with self._errors_at(None):
            cows.update_cows(self._db, edited.values(), self._now)

    def _with_details(self, listed: ListedCow, cow: Cow) -> Cow:
        if listed.born and self._today - events.MAX_AGE < listed.born <= self._today:
            cow = replace(cow, born=listed.born)
        if listed.lactation is not None and listed.lactation <= events.MAX_LACTATION:
            calvings = [
                Event(cow.id, e.day, e.kind) for e in self._calendars[cow.id] if e.kind == "calved"
            ]
            day = listed.lactation_day or max(
                [self._today - timedelta(1), *(e.day for e in calvings)]
            )
            new = replace(cow, lactation=listed.lactation, lactation_day=day)
            cow = cow if lactation_number(new, calvings) == lactation_number(cow, calvings) else new
        if self._scope == "calendar":
            return cow
        its_names = {name_key(text) for text in (cow.name, cow.uid, cow.ear_tag or "")}
        # Only her tag or id can show that she has a new number.
        if name_key(listed.name) not in its_names and (listed.ear_tag or listed.uid):
            cow = replace(cow, name=listed.name)
        if listed.ear_tag and tag_key(listed.ear_tag) != tag_key(cow.ear_tag or ""):
            cow = replace(cow, ear_tag=listed.ear_tag)
        if listed.group and name_key(listed.group) != name_key(cow.group or ""):
            cow = replace(cow, group=listed.group)
        return replace(cow, nickname=listed.nickname or cow.nickname)

    def _add_cow(self, listed: ListedCow) -> Cow | None:
        """Adds a living animal that the herd lacks, or notes why she is passed over."""
        if cows.present_cow(self._db, listed.name):
            self._report.conflicts.append(listed.name)
        elif self._scope != "add":
            self._report.not_in_herd.append(listed.name)
        else:
            with self._errors_at(listed.line):
                cow = cows.add_cow(self._db, listed.name, self._now, listed.group, listed.ear_tag)
            self._add_events(listed, cow)
            with self._errors_at(listed.line):
                cows.update_cows(self._db, [self._with_details(listed, cow)], self._now)
            self._report.added.append(cow.name)
            return cow
        return None

    def _assign_sensors(self, matched: dict[ListedCow, Cow]) -> None:
        db, before = self._db, set(current_assignments(self._db))
        for listed, cow in matched.items():
            for placement, address, kind in listed.sensors:
                with self._errors_at(listed.line):
                    assign_sensor(db, cow, address, kind or self._sensor_kind, placement, self._now)
        self._report.sensors_moved = len(set(current_assignments(db)) - before)

    @contextmanager
    def _errors_at(self, line: int | None) -> Iterator[None]:
        try:
            yield
        except HerdgateError as error:
            values = {"path": self._file.path, "line": line, "problem": error}
            if line is None:
                raise HerdgateError(
                    _("{path}: {problem} Nothing was imported.", **values)
                ) from None
            message = _("{path}, line {line}: {problem} Nothing was imported.", **values)
            raise HerdgateError(message) from None
