"""The Teach pages, on which someone standing by a cow taps what she does."""

import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from gateway.alerts.collar import ABSENT_S
from gateway.errors import HerdgateError
from gateway.herd.cow import Assignment, Sensor
from gateway.i18n import _, ngettext
from gateway.messages.labels import term
from gateway.services import annotations as teaching
from gateway.services import learning, model_registry
from gateway.services.agreement import SAMPLES_AWAITED_S, main_assignment
from gateway.store import annotations
from gateway.store.annotations import Annotation, LabelTotals
from gateway.store.cows import present_cows
from gateway.store.database import Database
from gateway.store.sensors import all_sensors, current_assignments
from gateway.store.tracks import custom_behaviours
from gateway.web.context import ChangeResult, FollowUp, Json, RequestContext, cow_fields
from gateway.web.forms import CowForm, Form, SearchForm
from gateway.web.learning import learning_fields
from gateway.web.search import Searchable, search

ANNOTATIONS_PER_PAGE = 12
GOOD_AGREEMENT_PERCENT = 90  # With this much, signals that are unfamiliar do no harm.


class TeachCowForm(CowForm):
    """Which page of a cow's finished annotations to show."""

    page: int = Field(1, ge=1, le=100_000)


class TimedForm(CowForm):
    """A tap that may have waited on the phone, and a tap's key."""

    age_ms: int = Field(0, ge=0, le=1000 * SAMPLES_AWAITED_S)
    tap: str = ""


class TapForm(TimedForm):
    """What the cow is seen to do. `tap` is a key for this tap."""

    label: str = ""
    posture: Literal["standing", "lying"] | None = None
    counts_as: str = ""


class StopForm(TimedForm):
    """Whether a tap was a mistake. `tap` is that tap's key, and by default it is the latest."""

    discard: bool = False


class SelectionForm(Form):
    """Some annotations, by their ids or as all those of one behaviour."""

    ids: str = ""
    label: str = ""


def teach(ctx: RequestContext, form: SearchForm) -> Json:
    """Returns the cows that can be taught with, how the model did, and what it could learn."""
    db, folder = ctx.db, ctx.app_state.recordings()
    running, sensors = annotations.running_annotations(db, ctx.as_of), all_sensors(db)
    necks_last = sorted(current_assignments(db), key=lambda each: each.placement == "neck")
    worn, unfamiliar = {each.cow_id: each for each in necks_last}, ctx.status.unfamiliar
    cows = [
        cow_fields(cow)
        | {
            "lesson": _annotation_fields(ctx, running[cow.id]) if cow.id in running else None,
            "sensor_trouble": _sensor_trouble(ctx, worn[cow.id], sensors),
            "unfamiliar": cow.id in unfamiliar.cow_ids,
        }
        for cow in search(
            form.q, present_cows(db), lambda c: Searchable(c.name, [c.ear_tag], [c.group])
        )
        if cow.id in worn
    ]
    taught = [
        each if _model_can_say(ctx, each.label) else each._replace(judged_s=0, agreed_s=0)
        for each in annotations.label_totals(db, ["", *ctx.status.models.values()])
    ]
    total = _scores(taught)
    agrees = (total["agreed_percent"] or 0) >= GOOD_AGREEMENT_PERCENT
    return {
        "cows": sorted(cows, key=lambda cow: (cow["lesson"] is None, not cow["unfamiliar"])),
        "taught": [
            {"label": each.label, "cows": each.cows, "counts_as": each.counts_as or None}
            | {"known_to_model": _model_can_say(ctx, each.label), **_scores([each])}
            for each in taught
        ],
        "total": total,
        "unfamiliar": {
            "herd": unfamiliar.herd,
            "cows": len(unfamiliar.cow_ids),
            "model_agrees": agrees and total["judged_s"] >= learning.WANTED_S,
        },
        **learning_fields(ctx),
        "files": [path.name for path in folder.files()],
        "used_bytes": folder.used_bytes,
        "allowance_bytes": folder.allowance_bytes,
    }


def teach_cow(ctx: RequestContext, form: TeachCowForm) -> Json:
    """Returns a cow's running annotation and a page of her finished ones."""
    db, cow = ctx.db, ctx.find_cow(form.cow)
    running = annotations.running_annotations(db, ctx.as_of).get(cow.id)
    count = annotations.count_finished(db, cow.id, ctx.as_of)
    pages = max(-(-count // ANNOTATIONS_PER_PAGE), 1)
    page = min(form.page, pages)
    offset = (page - 1) * ANNOTATIONS_PER_PAGE
    finished = annotations.finished_annotations(db, cow.id, ctx.as_of, ANNOTATIONS_PER_PAGE, offset)
    worn = main_assignment(db, cow.id, ctx.as_of)
    return {
        **cow_fields(cow),
        "lesson": running and _annotation_fields(ctx, running),
        "lessons": [_annotation_fields(ctx, annotation) for annotation in finished],
        "page": {"number": page, "count": pages},
        "own_behaviours": _models_own_behaviours(ctx) | annotations.annotated_custom_labels(db),
        "sensor_trouble": _sensor_trouble(ctx, worn, all_sensors(db)),
        "placement": worn and worn.placement,
    }


def prepare(ctx: RequestContext, form: CowForm) -> ChangeResult:
    """Starts to record a cow whose Teach page is open."""
    cow = ctx.find_cow(form.cow)
    teaching.record_ahead(ctx.db, ctx.app_state.recordings(), cow, ctx.require_now())
    return ChangeResult("")


def tap(ctx: RequestContext, form: TapForm) -> ChangeResult:
    """Records what the cow is doing from the tap on."""
    db, cow, now = ctx.db, ctx.find_cow(form.cow), ctx.require_now()
    key, at = form.tap or secrets.token_hex(8), now - form.age_ms / 1000
    tapped = teaching.Tap(at, key, form.label, form.posture or "", form.counts_as)
    annotation = teaching.record_tap(db, ctx.app_state.recordings(), cow, tapped, now)
    trouble = _sensor_trouble(ctx, main_assignment(db, cow.id, now), all_sensors(db))
    fields = {"lesson": _annotation_fields(ctx, annotation), "sensor_trouble": trouble}
    return ChangeResult("", fields)


def stop(ctx: RequestContext, form: StopForm) -> ChangeResult:
    """Ends the cow's running annotation, or takes back its last tap."""
    cow, folder, now = ctx.find_cow(form.cow), ctx.app_state.recordings(), ctx.require_now()
    at = now - form.age_ms / 1000
    if form.discard:
        ended = teaching.discard_tap(ctx.db, folder, cow, form.tap, at, now)
    else:
        ended = teaching.stop_annotation(ctx.db, folder, cow, at, now)
    if ended is None:
        return ChangeResult(_("Nobody was teaching with {cow}.", cow=cow.name))
    if form.discard:
        message = _("Left out: {behaviour} since the last tap.", behaviour=term(ended.label))
        return _removal(message, [ended])
    if ended.removed:
        return ChangeResult(_("Stopped. That was too short to save."))
    return ChangeResult(_("Stopped, and saved."))


def remove(ctx: RequestContext, form: SelectionForm) -> ChangeResult:
    """Takes annotations out of the teaching."""
    chosen = [each for each in _selected(ctx.db, form) if not each.removed]
    ids = [each.id for each in chosen if each.id]
    teaching.set_removed(ctx.db, ctx.app_state.recordings(), ids, ctx.require_now(), removed=True)
    message = ngettext("Removed {count} interval.", "Removed {count} intervals.", len(chosen))
    return _removal(message, chosen)


def restore(ctx: RequestContext, form: SelectionForm) -> ChangeResult:
    """Puts removed annotations back."""
    ids = [each.id for each in _selected(ctx.db, form) if each.id and each.removed]
    teaching.set_removed(ctx.db, ctx.app_state.recordings(), ids, ctx.require_now(), removed=False)
    return ChangeResult(_("Undone."))


def _selected(db: Database, form: SelectionForm) -> list[Annotation]:
    if form.label:
        return annotations.annotations_with_label(db, form.label)
    ids = [int(digits) for digits in re.findall(r"[0-9]{1,18}", form.ids)]
    if found := annotations.annotations_by_id(db, ids):
        return found
    raise HerdgateError(_("There is no such interval."))


def _removal(message: str, removed: Sequence[Annotation]) -> ChangeResult:
    ids = ",".join(str(each.id) for each in removed)
    undo = FollowUp("/lessons/restore", {"ids": ids}) if ids else None
    return ChangeResult(message, {"ids": ids}, undo=undo)


def _sensor_trouble(
    ctx: RequestContext, worn: Assignment | None, sensors: Mapping[int, Sensor]
) -> str | None:
    """Returns why teaching with a cow would probably bring no samples."""
    if worn is None:
        return "none"
    sensor = sensors[worn.sensor_id]
    if ctx.as_of - (sensor.heard_at or worn.since) > ABSENT_S:
        return "silent"
    return "faulty" if sensor.fault else None


def _models_own_behaviours(ctx: RequestContext) -> dict[str, str]:
    """Returns the farm's own behaviours that a model in use can say, with what they count as."""
    data_dir, ids = ctx.app_state.data_dir, model_registry.installed_ids(ctx.db)
    return ctx.cached(_load_own_behaviours, data_dir, version=ids)


def _load_own_behaviours(db: Database, data_dir: Path) -> dict[str, str]:
    if not custom_behaviours(db):
        return {}
    bundles, _problem = model_registry.load_installed(db, data_dir)
    customs = (own for bundle in bundles.values() for own in bundle.custom_behaviours)
    return {own.name: own.counts_as.name.lower() for own in customs}


def _model_can_say(ctx: RequestContext, label: str) -> bool:
    return label in teaching.STANDARD_LABELS or label in _models_own_behaviours(ctx)


def _scores(totals: Sequence[LabelTotals]) -> Json:
    taught, judged, agreed, posture_judged, posture_agreed = (
        sum(getattr(total, name) for total in totals) for name in LabelTotals._fields[3:]
    )
    return {
        "taught_s": round(taught),
        "judged_s": judged,
        "agreed_percent": _percent(agreed, judged),
        "posture_agreed_percent": _percent(posture_agreed, posture_judged),
    }


def _annotation_fields(ctx: RequestContext, annotation: Annotation) -> Json:
    running = annotation.is_running(ctx.as_of)
    by_model_in_use = annotation.model in ("", *ctx.status.models.values())
    judged_s = annotation.judged_s * (by_model_in_use and _model_can_say(ctx, annotation.label))
    return {
        "id": annotation.id,
        "tap": annotation.tap,
        "label": annotation.label,
        "posture": annotation.posture or None,
        "start": ctx.time(annotation.start),
        "until": None if running else ctx.time(annotation.until),
        "seconds": round((ctx.as_of if running else annotation.until) - annotation.start),
        "expires_in_s": round(annotation.expires - ctx.as_of) if running else None,
        "awaiting_samples": not annotation.delivered,
        "sampled_s": annotation.sampled_s,
        "judged_s": judged_s,
        "agreed_percent": _percent(annotation.agreed_s, judged_s),
    }


def _percent(part: int, whole: int) -> int | None:
    return round(100 * part / whole) if whole else None
