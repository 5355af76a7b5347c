"""Sets and corrects the time, and dates a boot that never learned it."""

from collections.abc import Iterator
from datetime import datetime

from gateway.errors import HerdgateError
from gateway.i18n import _, format_moment
from gateway.services.clock import Clock, is_summarised
from gateway.store import boots, clock_steps, corrections, tracks, undated
from gateway.store.boots import Dating
from gateway.store.database import Database, transaction
from gateway.store.metadata import farm_zone
from gateway.store.undated import UndatedBoot

CLOCKS_AGREE_S = 300  # two watches may differ by this much
MAX_USUAL_OUTAGE_S = 6 * 3600  # below the 12 hours of a slip between morning and evening
OVERLAP_TOLERANCE_S = (
    60  # a time that is typed to the minute may overlap its neighbours by this much
)


class TimeQuestioned(HerdgateError):
    """The typed time looks like a mistake, and is taken only once the user confirms it."""


def set_time(
    db: Database,
    clock: Clock,
    now: float,
    *,
    confirmed: bool = False,
    phone_now: float | None = None,
    wait: bool = True,
) -> int:
    """Sets the time that the user typed, and returns how far that moves what was dated before.

    Without `wait`, only the newest hours are moved at once, and the daemon moves the rest.
    """
    with transaction(db):
        known, before = clock.now(db), current_dating(db, clock)
        clock.set(db, now)
        _check_not_summarised(db, now)
        if not confirmed and (doubt := next(_doubts(db, clock, now, known, phone_now), None)):
            raise TimeQuestioned(
                _("Is it really {time}? {doubt}", time=_format_time(db, now), doubt=doubt)
            )
        after = current_dating(db, clock)
        if after and phone_now is not None and abs(now - phone_now) <= CLOCKS_AGREE_S:
            corrections.note_phone_agrees(db, after.setting_id)
        date_earlier_boots(db, clock.boot(), now)
    _refile(db, clock, wait=wait)
    return corrections.moved_by(db, before.setting_id) if before else 0


def current_dating(db: Database, clock: Clock, since_s: float = 0) -> Dating | None:
    """Returns how to date labels now, within a transaction, or None if the time is not known.

    `since_s` is the monotonic time at which measuring began, if that was after the boot.
    """
    if (reading := clock.reading(db)) is None:
        return None
    source, offset_s = reading
    now = clock.monotonic() + offset_s
    dating = clock_steps.follow_clock(db, clock.boot(), offset_s, now, source, since_s)
    clock.remember(db, source, dating.utc_offset_s)
    return dating


def date_earlier_boots(db: Database, running_boot: str, now: float) -> bool:
    """Dates the earlier boots for which collars kept count, within a transaction.

    Returns whether that corrected a time that was typed in one of them.
    """
    corrected = corrections.correct_earlier_boots(db, running_boot, now)
    waiting = [each.boot for each in undated.undated_boots(db) if each.boot != running_boot]
    # A boot that gets its date may share other collars with one that has none yet.
    while found := [(e, boot) for boot in waiting if (e := boots.estimate_dating(db, boot))]:
        estimate, boot = min(found, key=lambda pair: pair[0].gap_s)
        boots.date_boot(db, boot, estimate.dating)
        waiting.remove(boot)
    return corrected


def refile_step(db: Database, running_boot: str) -> bool:
    """Does a bounded part of moving labels to their dates. Returns False once nothing is left."""
    return corrections.move_corrected_tracks(db) or undated.file_undated(db, running_boot)


def boots_without_date(db: Database, running_boot: str) -> list[UndatedBoot]:
    """Returns the earlier boots whose labels only the user can date, oldest first."""
    found = (*undated.undated_boots(db), *corrections.misdated_boots(db))
    return sorted(each for each in found if each.boot != running_boot)


def date_by_hand(db: Database, clock: Clock, number: int, ended: float, *, wait: bool) -> float:
    """Files an undated boot so that it ends at the given time, and returns when it then begins."""
    with transaction(db):
        boot = _find(db, clock, number)
        began = ended - (boot.last_s - boot.first_s)
        if ended > clock.require_now(db):
            raise HerdgateError(_("{time} is in the future.", time=_format_time(db, ended)))
        _check_not_summarised(db, began)
        span = int(began) + OVERLAP_TOLERANCE_S, int(ended) - OVERLAP_TOLERANCE_S
        if taken := tracks.first_measured(db, *span, other_than=boot.setting_id):
            raise HerdgateError(
                _(
                    "Those {minutes} minutes cannot have ended then: the gateway has other "
                    "measurements from {time}.",
                    minutes=boot.minutes,
                    time=_format_time(db, taken),
                )
            )
        if boot.setting_id:
            corrections.correct_by_hand(db, boot.setting_id, round(ended))
        else:
            boots.date_boot(db, boot.boot, Dating(round(ended) - boot.last_s))
    _refile(db, clock, wait=wait)
    return began


def discard_boot(db: Database, clock: Clock, number: int) -> UndatedBoot:
    """Deletes the labels of an undated boot, and returns it."""
    with transaction(db):
        boot = _find(db, clock, number)
        if boot.setting_id:
            raise HerdgateError(_("That period is in the cows' records. Give it its right date."))
        undated.discard_undated(db, boot.boot)
    return boot


def describe_setting(db: Database, now: float, moved_s: int) -> str:
    """Returns what to tell the user who has set the time."""
    sentence = _("The time is now {time}.", time=_format_time(db, now))
    if abs(moved_s) < OVERLAP_TOLERANCE_S:
        return sentence
    if moved_s > 0:
        moved = _("What the time before had dated moves {span} later.", span=_duration(moved_s))
    else:
        moved = _("What the time before had dated moves {span} earlier.", span=_duration(moved_s))
    return f"{sentence} {moved}"


def _refile(db: Database, clock: Clock, *, wait: bool) -> None:
    while True:
        with transaction(db):
            if not (refile_step(db, clock.boot()) and wait):
                return


def _find(db: Database, clock: Clock, number: int) -> UndatedBoot:
    for boot in boots_without_date(db, clock.boot()):
        if boot.number == number:
            return boot
    raise HerdgateError(_("No undated period has the number {number}.", number=number))


def _check_not_summarised(db: Database, at: float) -> None:
    """Refuses a time among the days that are kept only as summaries, which tracks would replace."""
    if is_summarised(db, at):
        raise HerdgateError(
            _(
                "It cannot be {time}: the gateway recorded those days long ago. Check the "
                "month and the year.",
                time=_format_time(db, at),
            )
        )


def _doubts(
    db: Database, clock: Clock, now: float, known: float | None, phone_now: float | None
) -> Iterator[str]:
    """Yields the reasons to think that a time is mistyped, the weightiest first."""
    if phone_now is not None and abs(now - phone_now) > CLOCKS_AGREE_S:
        yield _("This phone says {time}.", time=_format_time(db, phone_now))
    dating = boots.boot_dating(db, clock.boot())
    newest = tracks.measured_until(db, other_than=dating.setting_id if dating else 0)
    if newest is not None and now < newest - CLOCKS_AGREE_S:
        yield _(
            "The gateway has measurements up to {time}, which is later.",
            time=_format_time(db, newest),
        )
    if phone_now is not None:
        return
    if known is not None:
        if abs(now - known) > CLOCKS_AGREE_S:
            yield _("The gateway's clock says {time}.", time=_format_time(db, known))
    elif estimate := boots.estimate_dating(db, clock.boot()):
        counted = clock.monotonic() + estimate.dating.utc_offset_s
        if abs(now - counted) > CLOCKS_AGREE_S + corrections.COLLAR_DRIFT * estimate.gap_s:
            yield _("By the collars' counters it is about {time}.", time=_format_time(db, counted))
    elif newest is not None:
        running = (each for each in undated.undated_boots(db) if each.boot == clock.boot())
        since_s = sum(each.last_s - each.first_s for each in running)
        outage_s = now - newest - since_s
        if outage_s < -CLOCKS_AGREE_S:
            yield _(
                "The gateway has measurements up to {time}, and has been running for {span} since.",
                time=_format_time(db, newest),
                span=_duration(since_s),
            )
        elif outage_s > MAX_USUAL_OUTAGE_S:
            yield _("Then the gateway was off for {span}.", span=_duration(outage_s))


def _format_time(db: Database, at: float) -> str:
    return format_moment(datetime.fromtimestamp(at, farm_zone(db)), _("HH:mm 'on' EEEE d MMMM y"))


def _duration(seconds: float) -> str:
    minutes = round(abs(seconds) / 60)
    days, hours, minutes = minutes // 1440, minutes // 60 % 24, minutes % 60
    parts = [_("{days} d", days=days)] if days else []
    if hours:
        parts.append(_("{hours} h", hours=hours))
    if minutes or not parts:
        parts.append(_("{minutes} min", minutes=minutes))
    return " ".join(parts)
