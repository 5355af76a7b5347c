"""The System page, which shows the gateway's parts and sets its time."""

from pydantic import Field

from gateway import __version__
from gateway.errors import HerdgateError
from gateway.i18n import _, audience, for_audience, ngettext
from gateway.messages.problems import problem_text
from gateway.reason import Reason
from gateway.services import time_setting
from gateway.services.overview import STALE_AFTER_S, PartStatus, overview
from gateway.store.alerts import track_records
from gateway.store.cows import group_names
from gateway.web.context import ChangeResult, Json, NeedsConfirmation, RequestContext
from gateway.web.forms import Form, Moment

MAX_PERIODS = 10**9


class ClockForm(Form):
    """The time that was typed, and the phone's to check it against or to take in its place."""

    time: Moment | None = None
    phone_time: Moment | None = None
    confirm: bool = False


class PeriodForm(Form):
    """The number of an undated period."""

    period: int = Field(ge=1, le=MAX_PERIODS)


class PeriodEndForm(PeriodForm):
    """When an undated period ended."""

    ended: Moment


def system(ctx: RequestContext, form: Form) -> Json:
    """Returns how each part of the gateway is doing, and the periods that have no date."""
    parts = {part.part: part for part in overview(ctx.app_state.data_dir, ctx.app_state.clock)}
    # A disk that takes no writes cannot say so in the database.
    problems = _problems(ctx)
    parts |= {
        name: PartStatus(name, "problem", problem_text(why)) for name, why in problems.items()
    }
    if ctx.from_browser and "radio" in problems:  # Whoever is called to help needs the details.
        with for_audience(audience()._replace(has_shell=True)):
            parts["radio"] = parts["radio"]._replace(last_error=problem_text(problems["radio"]))
    undated = time_setting.boots_without_date(ctx.db, ctx.app_state.clock.boot())
    return {
        "version": __version__,
        "parts": [part._asdict() for part in parts.values()],
        "alert_records": [
            {"kind": kind, **record._asdict(), "right_percent": record.right_percent}
            for kind, record in track_records(ctx.db).items()
        ],
        "groups": group_names(ctx.db),
        "undated": [
            {"period": boot.number, "minutes": boot.minutes, "misdated": boot.setting_id > 0}
            for boot in undated
        ],
    }


def gateway_fields(ctx: RequestContext) -> Json:
    """Returns the time and the problems, which are on every page and in every API response."""
    source, _offset_s = ctx.app_state.clock.reading(ctx.db) or (None, 0)
    return {
        "time": ctx.time(ctx.now),
        "time_source": source,
        "zone": ctx.zone.key,
        "saved": ctx.time(ctx.status.committed_at),
        "problems": {part: problem_text(why) for part, why in _problems(ctx).items()},
    }


def _problems(ctx: RequestContext) -> dict[str, Reason]:
    """Returns the gateway's problems by part, but for an unknown time, which has its own banner."""
    saved = ctx.status.committed_at
    problems = {part: why for part, why in ctx.status.problems.items() if part != "clock"}
    if ctx.now and saved and ctx.now - saved > STALE_AFTER_S:
        problems.setdefault("disk", Reason("not-saving"))
    return problems


def troubled_parts(ctx: RequestContext) -> list[str]:
    """Returns the names of the parts that have a problem."""
    return sorted([*_problems(ctx), *["clock"] * (ctx.now is None)])


def set_clock(ctx: RequestContext, form: ClockForm) -> ChangeResult:
    """Sets the time that was typed, or else the phone's. One that looks wrong is questioned."""
    now = form.time or form.phone_time
    if now is None:
        raise HerdgateError(_("Give the date and time, such as 2027-03-01T14:05."))
    db, clock = ctx.db, ctx.app_state.clock
    try:
        moved_s = time_setting.set_time(
            db, clock, now, confirmed=form.confirm, phone_now=form.phone_time, wait=False
        )
    except time_setting.TimeQuestioned as question:
        raise NeedsConfirmation(str(question), _("Yes, set it")) from None
    return ChangeResult(time_setting.describe_setting(db, now, moved_s))


def date_period(ctx: RequestContext, form: PeriodEndForm) -> ChangeResult:
    """Files an undated period at the time that the user gives for its end."""
    time_setting.date_by_hand(ctx.db, ctx.app_state.clock, form.period, form.ended, wait=False)
    return ChangeResult(_("The period is being added to the cows' records."))


def discard_period(ctx: RequestContext, form: PeriodForm) -> ChangeResult:
    """Deletes an undated period."""
    minutes = time_setting.discard_boot(ctx.db, ctx.app_state.clock, form.period).minutes
    return ChangeResult(
        ngettext(
            "The {count} undated minute is deleted.",
            "The {count} undated minutes are deleted.",
            minutes,
        )
    )
