"""The Today page, which shows what needs attention and then sums up the herd."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Literal

from gateway.alerts.alert import Alert
from gateway.errors import HerdgateError
from gateway.herd.days import local_day
from gateway.herd.summary import Summary
from gateway.i18n import N_, _
from gateway.messages.alerts import advice, best_hours, seen, seen_on_card
from gateway.messages.labels import term
from gateway.services.coverage import partly_watched, unwatched_now, why_not_watching
from gateway.services.events import record_event
from gateway.services.readings import MEASURES, herd_reading, readings
from gateway.store import alerts, dashboard
from gateway.store.calendar import list_events
from gateway.store.climate import climate_during
from gateway.store.cows import group_names, present_cows
from gateway.store.database import transaction
from gateway.store.journal import author
from gateway.web.context import ChangeResult, FollowUp, Json, RequestContext, cow_fields
from gateway.web.forms import Form, GroupsForm

CLIMATE_FRESH_S = 3600
VERDICT_MESSAGES = {
    "confirmed": (N_("Confirmed: the {kind} alert."), N_("Confirmed: the {kind} alert for {cow}.")),
    "dismissed": (N_("Dismissed: the {kind} alert."), N_("Dismissed: the {kind} alert for {cow}.")),
    "none": (N_("Reopened: the {kind} alert."), N_("Reopened: the {kind} alert for {cow}.")),
}
_ALERT_FIELDS = (
    "id",
    "kind",
    "cause",
    "subject",
    "urgent",
    "strength",
    "values",
    "score",
    "threshold",
    "verdict",
    "verdict_by",
)
_ALERT_TIMES = ("onset", "raised", "updated", "closed", "inseminate_from", "inseminate_until")
_QUARTER_FIELDS = ("observed_min", "walking_min", *MEASURES)


class AlertForm(Form):
    """A request about one alert."""

    alert: str


class VerdictForm(AlertForm):
    """The farmer's answer to an alert."""

    verdict: Literal["confirmed", "dismissed", "none"]


def today(ctx: RequestContext, form: GroupsForm) -> Json:
    """Returns the alerts that need attention, who is watched, and the herd's last 24 hours."""
    db, span = ctx.db, ctx.last_24h
    present = present_cows(db)
    cows, open_alerts = ctx.in_groups(present, form.group), alerts.attention_list(db)
    reasons = unwatched_now(db, ctx.status, ctx.now)
    partly = partly_watched(db, ctx.status, ctx.now)
    if form.group:
        ids = {cow.id for cow in cows}
        attention = [alert for alert in open_alerts if alert.concerns(ids)]
        quarters = dashboard.mean_quarters(db, *span, list(ids))
    else:
        attention, quarters = open_alerts, ctx.query_last_24h(dashboard.mean_quarters)
    totals, normals = ctx.query_last_24h(dashboard.cow_totals), alerts.normal_ranges(db)
    unwatched = defaultdict(list)
    for cow in cows:
        if cow.id in reasons:
            unwatched[reasons[cow.id], cow.id in partly].append(cow_fields(cow))
    cow_readings = [readings(totals.get(cow.id), normals.get(cow.id, {})) for cow in cows]
    climate = None
    for _start, celsius, humidity in climate_during(db, span[1] - CLIMATE_FRESH_S, span[1]):
        climate = {"temperature_c": celsius, "humidity_percent": humidity}
    return {
        "attention": [alert_fields(ctx, alert) for alert in attention],
        "in_other_groups": len(open_alerts) - len(attention),
        "groups": group_names(ctx.db),
        "cows": len(cows),
        "watched": sum(cow.id not in reasons for cow in cows),
        "not_watching": why_not_watching(ctx.status, ctx.now),
        "unwatched": [
            {"reason": reason, "partly_watched": in_part, "cows": listed}
            for (reason, in_part), listed in unwatched.items()
        ],
        "barn": climate,
        "unfamiliar_herd": ctx.status.unfamiliar.herd,
        "last_24h": {name: herd_reading(each[name] for each in cow_readings) for name in MEASURES},
        "timeline": timeline_fields(ctx, span, quarters),
    }


def answer_alert(ctx: RequestContext, form: VerdictForm) -> ChangeResult:
    """Confirms, dismisses or reopens an alert."""
    verdict = None if form.verdict == "none" else form.verdict
    with transaction(ctx.db):
        before = alerts.find_alert(ctx.db, form.alert)
        alert = alerts.give_verdict(ctx.db, before.id, verdict, ctx.now or 0, author.get())
    fields = alert_fields(ctx, alert)
    message = VERDICT_MESSAGES[form.verdict][alert.cow_id is not None]
    text = _(message, kind=term(alert.kind), cow=fields["cow"])
    if verdict and before.verdict not in (None, verdict):  # Another phone has answered it.
        text += " " + _("It had been {verdict}.", verdict=term(before.verdict or ""))
    undo = FollowUp(f"/alerts/{alert.id}", {"verdict": before.verdict or "none"})
    return ChangeResult(text, fields, undo=undo if verdict else None)


def enter_service(ctx: RequestContext, form: AlertForm) -> ChangeResult:
    """Enters that the cow of a heat alert was inseminated today, which confirms the alert."""
    db, now = ctx.db, ctx.require_now()
    alert = alerts.find_alert(db, form.alert)
    if alert.kind != "heat" or alert.cow_id is None:
        raise HerdgateError(_("That is not a heat alert."))
    cow = ctx.cows[alert.cow_id]
    record_event(db, cow, "inseminated", ctx.today, now)
    alerts.give_verdict(db, alert.id, "confirmed", now, author.get())
    message = _(
        "{cow}: {event} {day:date}.", cow=cow.name, event=term("inseminated"), day=ctx.today
    )
    reopen = FollowUp(f"/alerts/{alert.id}", {"verdict": "none", "reopen_alert": alert.id})
    return ChangeResult(message, undo=None if alert.verdict else reopen)


def _service_day(ctx: RequestContext, alert: Alert) -> date | None:
    """Returns the last day on which a cow was inseminated since her open heat alert began."""
    if alert.kind != "heat" or alert.cow_id is None or alert.closed:
        return None
    days = [each.day for each in list_events(ctx.db, alert.cow_id) if each.kind == "inseminated"]
    return max((day for day in days if day >= local_day(alert.onset, ctx.zone)), default=None)


def alert_fields(ctx: RequestContext, alert: Alert) -> Json:
    """Returns an alert as the page and the API show it."""
    cow = None if alert.cow_id is None else ctx.cows[alert.cow_id]
    return {
        **{
            name: None if (value := getattr(alert, name)) == "" else value for name in _ALERT_FIELDS
        },
        "seen": (seen_on_card if ctx.from_browser else seen)(alert, ctx.zone),
        "inseminated": _service_day(ctx, alert),
        "advice": advice(alert, ctx.zone),
        "best_hours": best_hours(alert, ctx.zone),
        "cow": cow and cow.name,
        "cow_uid": cow and cow.uid,
        "group": cow and cow.group,
        "cows": [cow_fields(ctx.cows[cow_id]) for cow_id in alert.cows],
        **{name: ctx.time(getattr(alert, name)) for name in _ALERT_TIMES},
    }


def timeline_fields(
    ctx: RequestContext, span: tuple[int, int], quarters: Iterable[Summary]
) -> Json:
    """Returns a span's quarter-hours, without those in which nothing was observed."""
    measured = ((each.start, each.measures()) for each in quarters if each.observed_min)
    return {
        "start": ctx.time(span[0]),
        "until": ctx.time(span[1]),
        "quarters": [
            {"start": ctx.time(start), **{name: values[name] for name in _QUARTER_FIELDS}}
            for start, values in measured
        ],
    }
