"""A cow's page, and the changes to her details and her calendar."""

from dataclasses import asdict, replace
from datetime import timedelta

from pydantic import Field

from gateway.errors import HerdgateError
from gateway.herd.calendar import EventKind, lactation_number, stage_on
from gateway.herd.cow import Cow
from gateway.herd.cycle import cycle_on
from gateway.herd.days import day_span, local_day
from gateway.i18n import N_, _
from gateway.messages.labels import term
from gateway.services import events, roster
from gateway.services.coverage import partly_watched, unwatched_now
from gateway.services.entries import entry
from gateway.services.readings import readings
from gateway.store import alerts, cows, summaries
from gateway.store.calendar import list_events
from gateway.store.database import transaction
from gateway.store.deferred_labels import recent_behaviour
from gateway.store.sensors import all_sensors, assignments_of
from gateway.web.collar_changes import put_on
from gateway.web.collars import sensor_fields
from gateway.web.context import ChangeResult, Json, NeedsConfirmation, RequestContext, cow_fields
from gateway.web.forms import MAX_ID, CowForm, Day, Form, parse_day
from gateway.web.today import alert_fields, timeline_fields

DAYS_SHOWN = 28  # This holds a heat cycle, with room for both its ends.
MAX_DAYS_SHOWN = 731
MIN_DAYS_SHOWN = 7
DETAILS = {
    "name": N_("Number or name"),
    "group": N_("Group"),
    "ear_tag": N_("Ear tag"),
    "born": N_("Born"),
    "lactation": N_("Lactation"),
}


class CowPageForm(CowForm):
    """Which day's timeline to show, and how many days of her trends."""

    day: Day | None = None
    days: int = Field(DAYS_SHOWN, ge=1, le=MAX_DAYS_SHOWN)


class NewCowForm(CowForm):
    """A cow to add, and the address and kind of her collar."""

    group: str = ""
    ear_tag: str = ""
    collar: str = ""
    kind: str = ""
    confirm: str = ""


class EditCowForm(CowForm):
    """A cow's new details, and those that the form showed when it was opened.

    One that is left out, or is sent back as it was shown, stays as it is now.
    """

    name: str = ""
    group: str = ""
    ear_tag: str = ""
    born: str = ""
    lactation: str = ""
    shown_name: str = ""
    shown_group: str = ""
    shown_ear_tag: str = ""
    shown_born: str = ""
    shown_lactation: str = ""
    confirm: bool = False


class EventForm(CowForm):
    """An event for a cow's calendar, which is dated today unless it says otherwise."""

    event: EventKind
    date: Day | None = None
    text: str = ""
    prefilled: Day | None = None  # The form was opened on this day, and its date is untouched.


class EventIdForm(Form):
    """The id of an event in the calendar."""

    event: int = Field(ge=1, le=MAX_ID)


def cow(ctx: RequestContext, form: CowPageForm) -> Json:
    """Returns a cow's day, her weeks against her normal, her alerts, calendar and sensors."""
    db, zone, cow = ctx.db, ctx.zone, ctx.find_cow(form.cow)
    day, days = form.day, form.days
    span = day_span(day, zone) if day else ctx.last_24h
    normals = alerts.normal_ranges(db, cow.id).get(cow.id, {})
    calendar = list_events(db, cow.id)
    first = ctx.today - timedelta(days)
    history = list(summaries.daily_totals(db, first, ctx.today - timedelta(1), zone, cow.id))
    # Days from before she was here are not gaps.
    here_from = min(local_day(cow.joined, zone), ctx.today - timedelta(MIN_DAYS_SHOWN))
    here_from = min([here_from, *(on for on, totals in history if totals)])
    since = min(day_span(first, zone)[0], span[0])
    sensors, heats = all_sensors(db), alerts.detected_heats(db, zone, cow.id)
    return {
        **cow_fields(cow),
        "left": ctx.time(cow.left),
        "nickname": cow.nickname,
        "born": cow.born,
        "lactation": lactation_number(cow, calendar),
        "doing": _doing(ctx, cow),
        "unwatched": unwatched_now(db, ctx.status, ctx.now).get(cow.id),
        "partly_watched": cow.id in partly_watched(db, ctx.status, ctx.now),
        "stage": asdict(stage_on(ctx.today, calendar)),
        "cycle": cycle_on(ctx.today, calendar, heats)._asdict(),
        "last_24h": readings(
            next(iter(summaries.totals(db, *ctx.last_24h, cow.id)), None), normals
        ),
        "timeline": timeline_fields(ctx, span, summaries.quarters(db, *span, cow.id)),
        "days": [
            {"date": on, **readings(next(iter(totals), None), normals)}
            for on, totals in history
            if on >= here_from
        ],
        "alerts": [alert_fields(ctx, a) for a in alerts.alerts_during(db, since, cow_id=cow.id)],
        "events": [
            {"id": e.id, "date": e.day, "event": e.kind, "text": e.text, "author": e.author}
            for e in calendar
        ],
        "sensors": [
            sensor_fields(ctx, sensors[worn.sensor_id], worn)
            for worn in assignments_of(db, cow.id, None)
            if worn.until is None
        ],
    }


def _doing(ctx: RequestContext, cow: Cow) -> Json | None:
    words = ctx.now and recent_behaviour(ctx.db, cow.id, ctx.now)
    return {"behaviour": words[0] or None, "posture": words[1] or None} if words else None


def add_cow(ctx: RequestContext, form: NewCowForm) -> ChangeResult:
    """Adds a cow, and perhaps her collar."""
    db, now = ctx.db, ctx.require_now()
    with entry(db, "cow add", form.cow, now):
        cow = cows.add_cow(db, form.cow, now, form.group, form.ear_tag)
        sentences = [_("Added cow {cow}.", cow=cow.name)]
        if form.collar:
            sentences += [put_on(ctx, cow, form.collar, form.kind, "neck", confirmed=form.confirm)]
    return ChangeResult(" ".join(sentences), cow_fields(cow))


def edit_cow(ctx: RequestContext, form: EditCowForm) -> ChangeResult:
    """Changes those of a cow's details that the user has changed."""
    with transaction(ctx.db):
        cow = ctx.find_cow(form.cow)
        changes = _changed_details(ctx, cow, form)
        born, lactation = changes.pop("born", None), changes.pop("lactation", None)
        cow = replace(cow, **changes)  # type: ignore[arg-type]
        if born is not None:
            cow = events.with_birth(cow, parse_day(born) if born else None, ctx.today)
        if lactation is not None:
            number = int(lactation) if lactation.isdecimal() else -1
            cow = events.with_lactation(ctx.db, cow, number if lactation else None, ctx.today)
        roster.edit_cow(ctx.db, cow, ctx.as_of)
    cow = ctx.cows[cow.id]
    message = _("Changed cow {cow}.", cow=cow.name)
    return ChangeResult(message, cow_fields(cow), redirect=f"/cows/{cow.uid}")


def _changed_details(ctx: RequestContext, cow: Cow, form: EditCowForm) -> dict[str, str]:
    """Returns the details to store, and asks before one replaces another person's change."""
    sent = form.model_dump(exclude_unset=True)
    lactation = lactation_number(cow, list_events(ctx.db, cow.id))
    changes, conflicts = {}, []
    for name, heading in DETAILS.items():
        value = lactation if name == "lactation" else getattr(cow, name)
        stored, shown = "" if value is None else str(value), sent.get(f"shown_{name}")
        if name in sent and sent[name] not in (shown, stored):
            changes[name] = sent[name]
            if shown not in (None, stored):
                conflicts.append(f"{_(heading)}: {stored or '–'}")
    if conflicts and not form.confirm:
        question = _(
            "Someone else has changed her meanwhile ({details}). Save yours instead?",
            details="; ".join(conflicts),
        )
        raise NeedsConfirmation(question, _("Save mine"))
    return changes


def readmit(ctx: RequestContext, form: CowForm) -> ChangeResult:
    """Takes a cow that has left back into the herd."""
    cow = ctx.find_cow(form.cow)
    if cow.left is not None:
        events.readmit_cow(ctx.db, cow)
    message = _("{cow} is back in the herd.", cow=cow.name) + roster.sensors_note(ctx.db, cow.id)
    return ChangeResult(message, cow_fields(cow))


def add_event(ctx: RequestContext, form: EventForm) -> ChangeResult:
    """Enters an event in a cow's calendar."""
    cow = ctx.find_cow(form.cow)
    chosen = None if form.date == form.prefilled else form.date
    if chosen is None and form.event == "due":
        raise HerdgateError(_("Give the date on which she is due."))
    day = chosen or ctx.today
    if events.record_event(ctx.db, cow, form.event, day, ctx.require_now(), form.text):
        message = N_("{cow}: {event} {day:date}.")
    else:
        message = N_("{cow}: {event} {day:date} was already entered.")
    return ChangeResult(_(message, cow=cow.name, event=term(form.event), day=day))


def remove_event(ctx: RequestContext, form: EventIdForm) -> ChangeResult:
    """Takes an event out of the calendar."""
    event = events.remove_event(ctx.db, form.event)
    message = _("Removed {event} {day:date}.", event=term(event.kind), day=event.day)
    if event.kind == "left":
        message += roster.sensors_note(ctx.db, event.cow_id)
    return ChangeResult(message)
