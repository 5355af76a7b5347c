"""The Herd page, which compares every cow's last 24 hours with her normal."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date
from typing import Any, Literal

from gateway.alerts.alert import KINDS
from gateway.herd.calendar import Stage, stage_on
from gateway.herd.cow import Cow
from gateway.herd.identity import natural_key
from gateway.messages.labels import term
from gateway.services.coverage import partly_watched, unwatched_now
from gateway.services.overview import last_heard
from gateway.services.readings import MEASURES, WHOLE_DAY_MIN, readings
from gateway.store.alerts import attention_list, normal_ranges
from gateway.store.calendar import current_events
from gateway.store.cows import group_names, present_cows
from gateway.store.dashboard import calendar_version, cow_totals
from gateway.store.database import Database
from gateway.web.context import Json, RequestContext, cow_fields
from gateway.web.forms import GroupsForm, SearchForm
from gateway.web.search import Searchable, search

STAGES = ("open", "inseminated", "in-calf", "dry", "do-not-breed")  # Herd sorts in this order.
CHANGE_SORTS = {f"{measure.removesuffix('_min')}_change": measure for measure in MEASURES}


class HerdForm(SearchForm, GroupsForm):
    """Which cows to list, and in what order. Without a `sort`, the best matches come first."""

    sort: (
        Literal["cow", "group", "days_in_milk", "stage", "place", "alerts"]
        | Literal["ruminating_min", "eating_min", "lying_min", "activity"]
        | Literal["ruminating_change", "eating_change", "lying_change", "activity_change"]
        | None
    ) = None
    order: Literal["up", "down"] = "up"


def herd(ctx: RequestContext, form: HerdForm) -> Json:
    """Returns each present cow's stage, alerts and last 24 hours, and any sold cows that match."""
    present = sorted(present_cows(ctx.db), key=lambda cow: natural_key(cow.name))
    cows = ctx.in_groups(present, form.group)
    rows = search(form.q, _rows(ctx, cows), _searchable)
    if form.sort or not form.q:
        key, down = _sort_key(form.sort or "cow"), form.order == "down"
        ranked = sorted((row for row in rows if key(row) is not None), key=key, reverse=down)
        rows = ranked + [row for row in rows if key(row) is None]
    return {
        "cows": rows,
        "left": _cows_that_left(ctx, form.q) if form.q else [],
        "of": len(cows),
        "groups": group_names(ctx.db),
        "sort": form.sort or "cow",
        "order": form.order,
    }


def _rows(ctx: RequestContext, cows: list[Cow]) -> list[Json]:
    db, today = ctx.db, ctx.today
    totals, normals = ctx.query_last_24h(cow_totals), normal_ranges(db)
    reasons = unwatched_now(db, ctx.status, ctx.now)
    partly = partly_watched(db, ctx.status, ctx.now)
    stages = ctx.cached(_stages, today, version=calendar_version(db))
    kinds: dict[int, list[str]] = defaultdict(list)
    for alert in attention_list(db):
        for cow_id in alert.cows if alert.cow_id is None else (alert.cow_id,):
            kinds[cow_id].append(alert.kind)
    heard = last_heard(db) if ctx.status.relays else {}
    return [
        {
            **cow_fields(cow),
            **_stage_fields(stages.get(cow.id, Stage()), today),
            "place": ctx.place(heard.get(cow.id)),
            "alerts": list(dict.fromkeys(kinds[cow.id])),
            "unwatched": reasons.get(cow.id),
            "partly_watched": cow.id in partly,
            "last_24h": readings(totals.get(cow.id), normals.get(cow.id, {})),
        }
        for cow in cows
    ]


def _stages(db: Database, today: date) -> dict[int, Stage]:
    return {cow_id: stage_on(today, each) for cow_id, each in current_events(db, today).items()}


def _stage_fields(stage: Stage, today: date) -> Json:
    reached = {
        "dry": stage.dried_off,
        "in-calf": stage.pregnant,
        "do-not-breed": stage.do_not_breed,
        "inseminated": stage.inseminated,
        "open": stage.calved,
    }
    return {
        "days_in_milk": stage.days_in_milk(today),
        "stage": next((name for name, is_reached in reached.items() if is_reached), None),
    }


def _searchable(row: Json) -> Searchable:
    watching = row["unwatched"] and ("partly-watched" if row["partly_watched"] else "not-watched")
    codes = [code for code in (*row["alerts"], row["stage"], watching) if code]
    labels = [row["group"], row["place"], *codes, *map(term, codes)]
    return Searchable(row["cow"], [row["ear_tag"]], labels)


def _cows_that_left(ctx: RequestContext, query: str) -> list[Json]:
    gone = sorted((cow for cow in ctx.cows.values() if cow.left), key=lambda cow: -(cow.left or 0))
    labels = [term("left"), term("sold")]
    found = search(query, gone, lambda cow: Searchable(cow.name, [cow.ear_tag], labels))
    return [cow_fields(cow) | {"left": ctx.time(cow.left)} for cow in found]


def _sort_key(sort: str) -> Callable[[Json], Any]:
    """Returns a row's sorting key, which is None for a cow that comes last in either order."""
    if sort in MEASURES:
        return lambda row: _comparable_amount(row["last_24h"][sort])
    if sort in CHANGE_SORTS:
        return lambda row: row["last_24h"][CHANGE_SORTS[sort]]["change_percent"]
    if sort == "alerts":
        return lambda row: min(map(KINDS.index, row["alerts"]), default=None)
    if sort == "stage":
        return lambda row: row[sort] and STAGES.index(row[sort])
    if sort == "days_in_milk":
        return lambda row: row[sort]
    return lambda row: row[sort] and natural_key(row[sort])


def _comparable_amount(reading: Json) -> float | None:
    """Returns the amount as it is shown, or scaled to a day if much of the day went unobserved."""
    amount: float | None = reading[
        "value" if reading["observed_min"] >= WHOLE_DAY_MIN else "per_day"
    ]
    return amount
