"""Describes each part of the gateway in one row. It loads nothing heavy."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from gateway.errors import with_command
from gateway.herd.cow import Sensor
from gateway.i18n import N_, _, audience, for_audience, ngettext
from gateway.messages.labels import label, term
from gateway.messages.problems import problem_text
from gateway.services.clock import Clock
from gateway.store.alerts import attention_list
from gateway.store.cows import all_cows, present_cows
from gateway.store.database import Database, open_database
from gateway.store.metadata import farm_zone
from gateway.store.outbox import destination_states
from gateway.store.sensors import all_sensors, current_assignments
from gateway.store.status import GatewayStatus, last_status
from gateway.system.lock import daemon_running

RECENTLY_HEARD_S = 900  # a buffered collar in range is visited sooner
STALE_AFTER_S = 600
MAX_COWS_LISTED = 100
MAX_SENSORS_LISTED = 5
TIME_SOURCES = {
    "network": N_("{now:timestamp}, from the network"),
    "user": N_("{now:timestamp}, from the user"),
    "clock module": N_("{now:timestamp}, from the clock module"),
    "computer": N_("{now:timestamp}, from the computer"),
    "simulation": N_("{now:timestamp}, from the simulation"),
}
AT_THE_GATEWAY = N_("the gateway")  # no relay's name has a space
_NAMED_PARTS = {
    "relay ": N_("Relay {name}"),
    "last heard at ": N_("Last heard at {name}"),
    "destination ": N_("Sending to {name}"),
}


class PartStatus(NamedTuple):
    """One row of `herdgate status`."""

    part: str
    state: str  # "ok" or "problem"
    detail: str
    backlog: int | None = None
    backlog_age_min: int | None = None
    set_aside: int | None = None
    last_error: str | None = None


COLUMNS = PartStatus._fields


def overview(data_dir: Path, clock: Clock) -> list[PartStatus]:
    """Returns a row for each part of the gateway and each destination."""
    with closing(open_database(data_dir)) as db:
        now, reading = clock.now(db), clock.reading(db)
        with for_audience(audience()._replace(zone=farm_zone(db))):
            known = _(TIME_SOURCES[reading[0]], now=now) if reading and now else _("unknown")
            return [*_gateway(db, data_dir, now, known), *_destinations(db, now)]


def last_heard(db: Database) -> dict[int, Sensor]:
    """Returns, by cow id, which of her sensors was heard last."""
    sensors = all_sensors(db)
    worn = [(each.cow_id, sensors[each.sensor_id]) for each in current_assignments(db)]
    worn.sort(key=lambda pair: pair[1].heard_at or 0)
    return {cow_id: sensor for cow_id, sensor in worn if sensor.heard_at}


def place_of(sensor: Sensor) -> str:
    """Returns the name of the Pi that last heard a sensor."""
    return sensor.heard_by or AT_THE_GATEWAY


def place_name(place: str) -> str:
    """Returns a Pi's name in the reader's language."""
    return _(place) if place == AT_THE_GATEWAY else place


def part_title(part: str) -> str:
    """Returns the heading of a part's row in the reader's language."""
    for prefix, title in _NAMED_PARTS.items():
        if part.startswith(prefix):
            return _(title, name=place_name(part.removeprefix(prefix)))
    return label(part)


def _gateway(db: Database, data_dir: Path, now: float | None, clock: str) -> Iterator[PartStatus]:
    status, running = last_status(db), daemon_running(data_dir)
    problems = {part: problem_text(why) for part, why in status.problems.items()} if running else {}
    if now is not None:  # The daemon learns only at its next commit that the time was set.
        problems.pop("clock", None)
    saved_at, backed_up_at = status.committed_at, status.backed_up_at
    saved = saved_at and _("last saved {at:timestamp}", at=saved_at)
    if not running:
        problems["daemon"] = _joined(_("not running"), saved)
    elif now and saved_at and now - saved_at > STALE_AFTER_S:
        stalled = _("running, but not saving: is the disk full or read-only?")
        problems["daemon"] = _joined(stalled, saved)
    details = {
        "daemon": _joined(_("running"), saved),
        "clock": clock,
        "radio": problem_text(status.radio) if running else _("off"),
        **({"packets": losses} if running and (losses := _packet_losses(status)) else {}),
        **dict(_relays(db, status)),
        "herd": _herd(db, now),
        "model": _models(db, status),
        "disk": _("{gigabytes:.1f} GB free", gigabytes=shutil.disk_usage(data_dir).free / 1e9),
        "backup": _("{at:timestamp}", at=backed_up_at) if backed_up_at else _("none yet"),
    }
    for part, detail in (details | problems).items():
        yield PartStatus(part, "problem" if part in problems else "ok", detail)


def _models(db: Database, status: GatewayStatus) -> str:
    in_use = ", ".join(f"{term(placement)} {model}" for placement, model in status.models.items())
    if status.unfamiliar.herd:
        return _joined(in_use, _("the herd's signals are unlike those it learned from: teach it"))
    cows = all_cows(db) if status.unfamiliar.cow_ids else {}
    names = [cows[cow_id].name for cow_id in status.unfamiliar.cow_ids if cow_id in cows]
    unlike = (
        _(
            "signals unlike those it learned from come from {cows:list}",
            cows=names[:MAX_SENSORS_LISTED],
        )
        if names
        else None
    )
    return _joined(in_use, unlike)


def _packet_losses(status: GatewayStatus) -> str:
    bad = Counter(status.bad_packets)
    worst = [f"{address} ({count})" for address, count in bad.most_common(MAX_SENSORS_LISTED)]
    return _joined(
        bad.total()
        and _(
            "{count:,} unreadable since the start, mostly from {sensors:list}",
            count=bad.total(),
            sensors=worst,
        ),
        status.dropped_packets
        and _(
            "{count:,} dropped since the start, as the gateway was too busy",
            count=status.dropped_packets,
        ),
    )


def _relays(db: Database, status: GatewayStatus) -> Iterator[tuple[str, str]]:
    """Yields a row for each relay, and a row for the cows that each Pi heard last."""
    if not status.relays:
        return
    for name, relay in status.relays.items():
        answered = relay.heard_at and _("answered {at:timestamp}", at=relay.heard_at)
        megabytes = relay.backlog_bytes / 1e6
        backlog = megabytes and _("{megabytes:.1f} MB still to come", megabytes=megabytes)
        yield f"relay {name}", _joined(answered or _("has not answered yet"), relay.radio, backlog)
    heard, near = last_heard(db), defaultdict(list)
    for cow in present_cows(db):
        if cow.id in heard:
            near[place_of(heard[cow.id])].append(cow.name)
    for place in dict.fromkeys([AT_THE_GATEWAY, *status.relays, *near]):
        yield f"last heard at {place}", _cow_list(near[place])


def _cow_list(cows: list[str]) -> str:
    if not cows:
        return _("no cow")
    names = ", ".join(sorted(cows, key=lambda name: (len(name), name))[:MAX_COWS_LISTED])
    if len(cows) > MAX_COWS_LISTED:
        names = with_command(f"{names} …", "`herdgate collar list` has them all.")
    return ngettext("{count} cow: {names}", "{count} cows: {names}", len(cows), names=names)


def _herd(db: Database, now: float | None) -> str:
    sensors = all_sensors(db)
    worn = [sensors[assignment.sensor_id] for assignment in current_assignments(db)]
    heard = sum(1 for sensor in worn if now and now - (sensor.heard_at or 0) < RECENTLY_HEARD_S)
    return _joined(
        ngettext("{count} cow", "{count} cows", len(present_cows(db))),
        _("{heard} of {worn} sensors heard lately", heard=heard, worn=len(worn)),
        ngettext("{count} alert open", "{count} alerts open", len(attention_list(db))),
    )


def _destinations(db: Database, now: float | None) -> Iterator[PartStatus]:
    for each in destination_states(db):
        sent = each.last_success and _("last delivered {at:timestamp}", at=each.last_success)
        oldest = each.oldest_unsent
        yield PartStatus(
            f"destination {each.name}",
            "problem" if each.last_error or each.set_aside else "ok",
            _joined(each.kind, sent or _("last delivered never")),
            each.backlog,
            max(round((now - oldest) / 60), 0) if now and oldest else None,
            each.set_aside,
            each.last_error,
        )


def _joined(*statements: object) -> str:
    """Returns the statements that apply, as a list with semicolons."""
    return "; ".join(str(statement) for statement in statements if statement)
