"""Stores the cows, and checks their names, groups and ear tags."""

import re
import secrets
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from typing import Any

from gateway.errors import HerdgateError, with_command
from gateway.herd.cow import Cow, FormerName
from gateway.herd.identity import CowIndex, name_key, natural_key, tag_key
from gateway.i18n import N_, _
from gateway.store import journal
from gateway.store.database import Database
from gateway.store.metadata import farm_zone

MAX_TEXT_CHARS = 64
MAX_COWS_PRESENT = 10_000
ROUNDED_TAG = re.compile(r"\d[.,]\d+e\+?\d+", re.IGNORECASE)
_TEXT_ERRORS = {
    "name": (
        N_("A cow's name has at most {limit} characters."),
        N_("The name {text!r} holds a control character."),
    ),
    "group": (
        N_("A cow's group has at most {limit} characters."),
        N_("The group {text!r} holds a control character."),
    ),
    "ear tag": (
        N_("A cow's ear tag has at most {limit} characters."),
        N_("The ear tag {text!r} holds a control character."),
    ),
}
_SELECT = """SELECT id, uid, name, herd_group, ear_tag, joined, left_at,
    born, lactation, lactation_day, nickname FROM cows"""


def all_cows(db: Database) -> dict[int, Cow]:
    """Returns every cow by her id, with those that have left."""
    return {row[0]: _cow(row) for row in db.execute(_SELECT)}


def present_cows(db: Database) -> list[Cow]:
    """Returns the cows in the herd, in the order of their numbers."""
    rows = db.execute(f"{_SELECT} WHERE left_at IS NULL ORDER BY length(name), name")
    return [_cow(row) for row in rows]


def cow_by_id(db: Database, cow_id: int) -> Cow:
    """Returns the cow as she is stored now."""
    return _cow(db.execute(f"{_SELECT} WHERE id = ?", (cow_id,)).fetchone())


def cow_index(db: Database) -> CowIndex:
    """Returns an index of every cow, with the numbers that she had before."""
    former = (
        FormerName(*row) for row in db.execute("SELECT cow_id, name, until FROM former_names")
    )
    return CowIndex(all_cows(db).values(), farm_zone(db), former)


def cows_named(db: Database, typed: str) -> list[Cow]:
    """Returns every cow with this name, ear tag or permanent id, the present one first."""
    typed = _normalised(typed)
    holders = CowIndex(_candidates(db, typed, typed), farm_zone(db)).holders(typed)
    return [cow for _until, cow in sorted(holders, key=lambda holder: holder[0], reverse=True)]


def present_cow(db: Database, name: str) -> Cow | None:
    """Returns the cow in the herd with this name, ear tag or permanent id."""
    return next((cow for cow in cows_named(db, name) if cow.left is None), None)


def find_cow(db: Database, name: str) -> Cow:
    """Returns the cow in the herd that is meant, or raises an error for the user."""
    if cow := present_cow(db, name):
        return cow
    raise HerdgateError(
        with_command(
            _("There is no cow {name!r} in the herd.", name=name), "`herdgate cow list` shows them."
        )
    )


def find_any_cow(db: Database, name: str) -> Cow:
    """Returns the cow that is meant, as `find_cow` does, or else the last such cow that left."""
    return next(iter(cows_named(db, name)), None) or find_cow(db, name)


def group_names(db: Database) -> list[str]:
    """Returns the groups that hold a cow now, with "Pen 9" before "Pen 10"."""
    query = "SELECT DISTINCT herd_group FROM cows WHERE left_at IS NULL AND herd_group IS NOT NULL"
    return sorted((name for (name,) in db.execute(query)), key=natural_key)


def find_groups(db: Database, typed: Iterable[str]) -> set[str]:
    """Returns the groups with these names, in any letter case, or raises an error for the user."""
    known = {name: name_key(name) for name in group_names(db)}
    wanted = {name_key(name): name for name in typed if name.strip()}
    for key, name in wanted.items():
        if key not in known.values():
            groups = ", ".join(known) or "–"
            message = _("There is no group {name!r}. The groups are: {all}.", name=name, all=groups)
            raise HerdgateError(message)
    # A herd stored by 0.1.0 may hold several spellings of one group.
    return {name for name, key in known.items() if key in wanted}


def add_cow(
    db: Database, name: str, now: float, group: str | None = None, ear_tag: str | None = None
) -> Cow:
    """Stores a new cow, unless a cow in the herd has her name or ear tag."""
    present = db.execute("SELECT count(*) FROM cows WHERE left_at IS NULL").fetchone()[0]
    if present >= MAX_COWS_PRESENT:
        raise HerdgateError(_("A herd holds at most {limit:,} cows.", limit=MAX_COWS_PRESENT))
    cow = _cleaned(db, Cow(0, secrets.token_hex(6), name, group, ear_tag, int(now), None))
    check_unique(db, cow)
    cow_id = journal.insert(db, "cows", uid=cow.uid, joined=cow.joined, **_columns(cow))
    return replace(cow, id=cow_id)


def update_cows(db: Database, edited: Iterable[Cow], now: float) -> None:
    """Stores cows' details, within a transaction. Two cows may swap numbers."""
    changes = []
    for typed in edited:
        old, new = cow_by_id(db, typed.id), _cleaned(db, typed)
        journal.update(db, "cows", new.id, **_columns(new))
        if name_key(old.name) != name_key(new.name):
            journal.insert(db, "former_names", cow_id=old.id, name=old.name, until=int(now))
        if old.group and old.group != new.group:  # Her first group stands for her past too.
            journal.insert(db, "former_groups", cow_id=old.id, herd_group=old.group, until=int(now))
        changes.append((new, old))
    for new, old in changes:
        check_unique(db, new, old)


def mark_left(db: Database, cow: Cow, at: int | None) -> None:
    """Stores when she left, or with None that she is in the herd."""
    journal.update(db, "cows", cow.id, left_at=at)


def remove_cows(db: Database, cows: list[Cow]) -> None:
    """Deletes cows that were added by mistake, or retires those of whom records were made."""
    # Destinations know a cow by these records, and must still learn that they were emptied.
    query = " UNION ".join(
        f"SELECT cow_id FROM {table} WHERE cow_id >= ?1"
        for table in ("alerts", "lessons", "recordings", "summaries")
    )
    rows = db.execute(query, (min(cow.id for cow in cows),)) if cows else ()
    recorded = {cow_id for (cow_id,) in rows}
    for cow in cows:
        _remove_cow(db, cow, keep=cow.id in recorded)


def _remove_cow(db: Database, cow: Cow, *, keep: bool) -> None:
    later = (
        "SELECT 1 FROM events WHERE cow_id = ?1 UNION SELECT 1 FROM sensor_moves WHERE cow_id = ?1"
    )
    if db.execute(later, (cow.id,)).fetchone():
        raise HerdgateError(
            _("Cow {name} has had a collar or an event since. Undo that first.", name=cow.name)
        )
    db.execute("DELETE FROM former_names WHERE cow_id = ?", (cow.id,))
    if keep:
        mark_left(db, cow, cow.joined)
    else:
        for table in ("unwatched", "normals"):
            db.execute(f"DELETE FROM {table} WHERE cow_id = ?", (cow.id,))
        journal.delete(db, "cows", cow.id)


def check_unique(db: Database, cow: Cow, before: Cow | None = None) -> None:
    """Raises an error if another cow in the herd has her name or ear tag.

    What she had `before` is let through, because 0.1.0 allowed some such pairs.
    """
    others = [c for c in _candidates(db, cow.name, cow.ear_tag or "") if c.id != cow.id]
    for other in others if cow.left is None else ():
        clashes = _shared(cow, other) - (_shared(before, other) if before else set())
        if "name" in clashes:
            raise HerdgateError(
                _(
                    "There is already a cow {name!r}. Rename her first, or enter that she has "
                    "left.",
                    name=other.name,
                )
            )
        if clashes:
            raise HerdgateError(
                _("Cow {name} already has the ear tag {tag}.", name=other.name, tag=other.ear_tag)
            )


def _shared(cow: Cow, other: Cow) -> set[str]:
    """Returns what two cows have in common that no two in the herd may."""
    if cow.left is not None or other.left is not None:
        return set()
    same = {
        "name": name_key(cow.name) == name_key(other.name),
        "tag": cow.ear_tag and other.ear_tag and tag_key(cow.ear_tag) == tag_key(other.ear_tag),
    }
    return {what for what, is_same in same.items() if is_same}


def _candidates(db: Database, name: str, tag: str) -> list[Cow]:
    """Returns at least the cows with this name, permanent id or ear tag."""
    rows = db.execute(
        f"{_SELECT} WHERE name_key = ? OR name_key IS NULL OR uid = ? OR tag_key = ?",
        (name_key(name), name, tag_key(tag)),
    )
    return [_cow(row) for row in rows]


def _cow(row: tuple[Any, ...]) -> Cow:
    born, lactation, day = row[7:10]
    dates = born and date.fromisoformat(born), lactation, day and date.fromisoformat(day)
    return Cow(*(row[:7] + dates + row[10:]))


def _columns(cow: Cow) -> dict[str, object]:
    return {
        "name": cow.name,
        "herd_group": cow.group,
        "ear_tag": cow.ear_tag,
        "name_key": name_key(cow.name),
        "tag_key": cow.ear_tag and tag_key(cow.ear_tag),
        "nickname": cow.nickname,
        "born": cow.born and cow.born.isoformat(),
        "lactation": cow.lactation,
        "lactation_day": cow.lactation_day and cow.lactation_day.isoformat(),
    }


def _cleaned(db: Database, cow: Cow) -> Cow:
    name = _clean("name", cow.name)
    if name is None:
        raise HerdgateError(_("A cow needs a number or a name."))
    return replace(
        cow,
        name=name,
        group=_group(db, cow.id, cow.group),
        ear_tag=_ear_tag(cow.ear_tag),
        nickname=_clean("name", cow.nickname),
    )


def _group(db: Database, cow_id: int | None, typed: str | None) -> str | None:
    """Returns the group as other cows have it spelt, so that "High" and "high" are one."""
    if (group := _clean("group", typed)) is None:
        return None
    query = "SELECT DISTINCT herd_group FROM cows WHERE herd_group IS NOT NULL AND id IS NOT ?"
    known = (str(name) for (name,) in db.execute(query, (cow_id,)))
    return next((name for name in known if name_key(name) == name_key(group)), group)


def _ear_tag(typed: str | None) -> str | None:
    tag = _clean("ear tag", typed)
    if tag and ROUNDED_TAG.fullmatch(tag):
        raise HerdgateError(
            _("A spreadsheet has rounded the ear tag {tag}. Save its column as text.", tag=tag)
        )
    if not tag_key(tag or ""):  # A dash stands for no tag.
        return None
    digits = re.sub(r"[ ,.'-]", "", tag or "")
    return digits if re.fullmatch(r"[0-9]{15}", digits) else tag  # an ISO 11785 number


def _clean(what: str, text: str | None) -> str | None:
    text = _normalised(text or "")
    too_long, has_control = _TEXT_ERRORS[what]
    if len(text) > MAX_TEXT_CHARS:
        raise HerdgateError(_(too_long, limit=MAX_TEXT_CHARS))
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise HerdgateError(_(has_control, text=text))
    return text or None


def _normalised(text: str) -> str:
    # Keyboards differ in how they write "ò"; she is the same cow.
    return unicodedata.normalize("NFC", " ".join(text.split()))
