"""Chooses how labels are dated, so that no step of any clock writes over a measurement.

The network's or a computer's time is believed, and dates labels under no setting. Once it is behind
what was measured, it dates them under a setting of their own, as a typed time does. They then lie
beside the earlier ones, and move if the step is undone.

A step back also says that the time before it was ahead. What that time dated is moved too, if the
measurements have a gap of that size before it.
"""

from typing import NamedTuple

from gateway.herd.summary import quarter_of
from gateway.store import boots, corrections, tracks
from gateway.store.boots import Dating
from gateway.store.corrections import MIN_MISTAKE_S, ROUNDING_S, TimeSetting, is_drift
from gateway.store.database import Database
from gateway.store.deferred_labels import file_deferred
from gateway.store.metadata import read_metadata, write_metadata
from gateway.store.undated import undated_boots

SETTLED_AFTER_S = 7 * 86_400  # No step moves what a time has dated once it has held for so long.
LATE_LABELS_S = 3600
COLLARS_AGREE_S = 30  # Within this, a collar's labels go on from where they ended.


class _SteadyTime(NamedTuple):
    """The latest span in which the system's time did not step."""

    boot: str = ""
    began: int = 0  # when it was first seen
    entries_since: int = 0
    measured_before: int = 0  # the end of the labels that other times dated
    last_event: int = 0  # the last calendar entry that they dated
    stepped_from: int | None = None  # the offset before it, if a step began it
    setting_id: int = 0


def follow_clock(
    db: Database, boot: str, offset_s: float, now: float, source: str, since_s: float
) -> Dating:
    """Returns how to date labels now, within a transaction. `offset_s` is UTC less monotonic time.

    If that contradicts the time that held before, what that one dated is corrected. `since_s` is
    the monotonic time at which measuring began.
    """
    before, offset = boots.boot_dating(db, boot), round(offset_s)
    if before and abs(offset_s - before.utc_offset_s) <= ROUNDING_S:
        offset = before.utc_offset_s
    step_s = offset - before.utc_offset_s if before else 0
    if step_s or not before:
        file_deferred(db)
    steady = _steady_time(db)
    if not before and steady.stepped_from is not None:
        _doubt_last_step(db, steady)
    if old := corrections.open_setting(db, boot):
        old = old._replace(until=int(now) - step_s)
    if source in ("user", "clock module"):
        write_metadata(db, "steady_time", _SteadyTime())
        setting_id = corrections.follow_typed_time(db, boot, old, offset, int(now), source)
    elif old and old.id != steady.setting_id:
        setting_id = _replace_typed_time(db, old, offset, int(now))
    elif step_s and not _is_small_advance(old, step_s):
        setting_id = _follow_step(db, boot, old, offset, int(now), step_s)
    elif steady.boot != boot:
        setting_id = _begin_boot(db, boot, offset, int(now), now - offset if before else since_s)
    elif old and _has_settled(db, steady, int(now)):
        corrections.end_setting(db, old)
        setting_id = _begin_steady_time(db, boot, offset, int(now), int(now), apart=False)
    elif setting_id := steady.setting_id:
        corrections.extend_setting(db, setting_id, offset, int(now))
    boots.date_boot(db, boot, dating := Dating(offset, setting_id))
    return dating


def check_against_collars(db: Database, boot: str, dating: Dating, now: float) -> Dating:
    """Returns the dating, under a setting if the clock lost time while the machine was off.

    The samples that collars kept meanwhile would otherwise lie over the last ones before it.
    """
    if dating.setting_id or now > _steady_time(db).began + SETTLED_AFTER_S:
        return dating
    estimate, offset = boots.estimate_dating(db, boot, trusted_only=True), dating.utc_offset_s
    if not estimate or estimate.dating.utc_offset_s - offset <= COLLARS_AGREE_S:
        return dating
    file_deferred(db)
    counted = estimate.dating.utc_offset_s
    setting_id = _begin_steady_time(db, boot, offset, int(now), int(now), counted, apart=True)
    dating = Dating(offset, setting_id)
    boots.date_boot(db, boot, dating)
    return dating


def _steady_time(db: Database) -> _SteadyTime:
    return _SteadyTime(*read_metadata(db, "steady_time", ()))


def _is_small_advance(old: TimeSetting | None, step_s: int) -> bool:
    return old is not None and step_s > 0 and is_drift(step_s, old.until - old.since)


def _has_settled(db: Database, steady: _SteadyTime, now: int) -> bool:
    if now < steady.began + SETTLED_AFTER_S:
        return False
    return (tracks.measured_until(db, other_than=steady.setting_id) or 0) < now - LATE_LABELS_S


def _begin_boot(db: Database, boot: str, offset: int, now: int, measuring_since_s: float) -> int:
    """Notes the first time of a boot, and returns the setting's id."""
    waiting = [each.first_s for each in undated_boots(db) if each.boot == boot]
    apart = min([measuring_since_s, *waiting]) + offset < (tracks.measured_until(db) or 0)
    # Commands may have used this boot's time before the daemon did.
    return _begin_steady_time(db, boot, offset, now, entries_since=offset, apart=apart)


def _follow_step(
    db: Database, boot: str, old: TimeSetting | None, offset: int, now: int, step_s: int
) -> int:
    """Follows a step of the system's time, and returns the setting's id."""
    steady, stepped_from = _steady_time(db), offset - step_s
    if steady.boot == boot and _was_wrong(db, steady, offset, now, step_s):
        old = old or _adopt(db, steady, stepped_from, now - step_s)
        setting_id = corrections.correct_setting(db, old, step_s, goes_on=True)
        moved = steady._replace(began=now, stepped_from=stepped_from, setting_id=setting_id)
        write_metadata(db, "steady_time", moved)
        return setting_id
    if old:
        corrections.end_setting(db, old)
    since, apart = max(offset, now - max(step_s, 0)), step_s < 0 or old is not None
    return _begin_steady_time(db, boot, offset, now, since, stepped_from, apart=apart)


def _was_wrong(db: Database, steady: _SteadyTime, offset: int, now: int, step_s: int) -> bool:
    """Returns whether a step shows that the time before it was wrong by as much."""
    if step_s > 0:  # A computer that wakes from sleep steps ahead too, and was right.
        stepped_from = steady.stepped_from
        is_undone = stepped_from is None or corrections.undoes_step(offset, step_s, stepped_from)
        return steady.setting_id > 0 and is_undone
    held_s = now - step_s - steady.began
    if held_s > SETTLED_AFTER_S or is_drift(step_s, held_s):
        return False
    first = tracks.first_dated(db, steady.setting_id, steady.measured_before) or now - step_s
    return first + step_s >= steady.measured_before - MIN_MISTAKE_S


def _begin_steady_time(
    db: Database,
    boot: str,
    offset: int,
    now: int,
    entries_since: int,
    stepped_from: int | None = None,
    *,
    apart: bool,
) -> int:
    """Notes a new time, and returns the id of its setting, which it has only if kept `apart`."""
    newest, setting_id = tracks.measured_until(db) or 0, 0
    if apart:
        setting_id = corrections.begin_setting(db, boot, offset, now, now)
        corrections.note_untyped(db, setting_id)
    since, last_event = max(newest, entries_since), corrections.last_event_id(db)
    steady = _SteadyTime(boot, now, since, newest, last_event, stepped_from, setting_id)
    write_metadata(db, "steady_time", steady)
    return setting_id


def _replace_typed_time(db: Database, old: TimeSetting, offset: int, now: int) -> int:
    """Lets the network's time take over from a typed one, and returns the setting's id."""
    error_s = offset - old.utc_offset_s
    newest = tracks.measured_until(db, other_than=old.id) or 0
    apart = old.since + error_s < newest
    if is_drift(error_s, old.until - old.since):
        corrections.end_setting(db, old)
        return _begin_steady_time(db, old.boot, offset, now, now, apart=apart)
    moved_to = corrections.correct_setting(db, old, error_s, goes_on=apart)
    setting_id, last_event = moved_to if apart else 0, corrections.last_event_id(db)
    steady = _SteadyTime(old.boot, now, now, max(newest, now), last_event, None, setting_id)
    write_metadata(db, "steady_time", steady)
    return setting_id


def _adopt(db: Database, steady: _SteadyTime, offset: int, until: int) -> TimeSetting:
    """Puts what a time has dated under a setting, so that it can be moved."""
    span = steady.entries_since, until
    setting = corrections.adopt_entries(db, steady.boot, offset, *span, steady.last_event)
    tracks.adopt_tracks(db, steady.measured_before, setting.id)
    query = "UPDATE climate SET setting_id = ? WHERE setting_id = 0 AND start > ?"
    db.execute(query, (setting.id, quarter_of(steady.measured_before)))
    boots.date_boot(db, steady.boot, Dating(offset, setting.id))
    return setting


def _doubt_last_step(db: Database, steady: _SteadyTime) -> None:
    """Leaves the last boot's latest step for the collars or the user to take back."""
    write_metadata(db, "steady_time", _SteadyTime())
    dating, stepped_from = boots.boot_dating(db, steady.boot), steady.stepped_from or 0
    if dating is None or abs(dating.utc_offset_s - stepped_from) <= MIN_MISTAKE_S:
        return
    if not steady.setting_id:
        until = tracks.measured_until(db) or 0
        if not steady.began <= until <= steady.began + SETTLED_AFTER_S:
            return
        corrections.note_untyped(db, _adopt(db, steady, dating.utc_offset_s, until).id)
    write_metadata(db, "doubted_step", [steady.boot, stepped_from])
