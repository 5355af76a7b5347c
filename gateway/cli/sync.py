"""Defines `herdgate sync`, which sends now, sends again, and handles refused records."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.farm import find_data_dir, typed_day
from gateway.cli.options import ConfigOption, DataDirOption
from gateway.cli.output import print_table, say
from gateway.errors import HerdgateError
from gateway.herd.days import day_span, iso_time
from gateway.store import outbox
from gateway.store.database import Database, open_database, transaction
from gateway.store.metadata import farm_zone
from gateway.store.summaries import bring_up_to_date
from gateway.system.lock import daemon_running, lock_data_dir

if TYPE_CHECKING:
    from gateway.upstream.uplink import Uplink

POLL_S = 0.2
PROGRESS_EVERY_S = 5
DAEMON_SILENCE_S = 90  # longer than any one request to a destination may take

commands = typer.Typer()

Prepare = Callable[[str], None]  # puts records back in the outbox of the destination so named


@commands.command()
def sync(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: every destination.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Send again everything from this day (2027-03-31) on."),
    ] = None,
    set_aside: Annotated[
        bool, typer.Option("--set-aside", help="Only list the records that were refused.")
    ] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Offer the refused ones again.")] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Give up on the refused ones.")
    ] = False,
    test: Annotated[bool, typer.Option("--test", help="Only send a test message.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Send what is waiting to the destinations now, whatever their schedules."""
    if sum((since is not None, set_aside, resend, discard, test)) > 1:
        raise HerdgateError("Choose one of --since, --set-aside, --resend, --discard and --test.")
    names = names or []
    if test:
        _test(*_uplink(config, data_dir, names))
        return
    folder = find_data_dir(config, data_dir)
    with closing(open_database(folder)) as db:
        start = None if since is None else _day_start(db, since)
        bring_up_to_date(db)

        def prepare(name: str) -> None:
            if start is not None:
                outbox.rewind(db, name, start)
            if resend:
                outbox.resend_set_aside(db, name)

        if set_aside:
            _list_set_aside(db, _registered_names(db, names))
        elif discard:
            _discard(db, _registered_names(db, names))
        elif daemon_running(folder):
            _send_through_daemon(db, folder, _registered_names(db, names), prepare)
        else:
            with lock_data_dir(folder):
                _send_here(db, *_uplink(config, data_dir, names), prepare)


def _send_here(db: Database, uplink: "Uplink", names: Sequence[str], prepare: Prepare) -> None:
    import asyncio
    import logging

    async def flush() -> None:
        flushing = asyncio.create_task(uplink.flush())
        while not (await asyncio.wait([flushing], timeout=PROGRESS_EVERY_S))[0]:
            _print_progress(db, names)
        await flushing

    with transaction(db):
        uplink.register(db)
        for name in names:
            prepare(name)
    logging.getLogger("gateway.upstream").setLevel(logging.ERROR)  # the outcome says it all
    asyncio.run(flush())
    _print_outcome(db, names)


def _send_through_daemon(
    db: Database, folder: Path, names: Sequence[str], prepare: Prepare
) -> None:
    with transaction(db):
        for name in names:
            prepare(name)
            outbox.request_sync(db, name)
    progress, progressed_at, printed_at = None, time.monotonic(), time.monotonic()
    while outbox.open_requests(db).keys() & names:
        time.sleep(POLL_S)
        if not daemon_running(folder):
            raise HerdgateError("The daemon has stopped. Run `herdgate sync` again.")
        if time.monotonic() > printed_at + PROGRESS_EVERY_S:
            printed_at, before, progress = time.monotonic(), progress, _print_progress(db, names)
            progressed_at = progressed_at if progress == before else printed_at
        if time.monotonic() > progressed_at + DAEMON_SILENCE_S:
            raise HerdgateError(
                "The daemon does not answer. It has the request, and will act on it."
            )
    _print_outcome(db, names)


def _print_progress(db: Database, names: Sequence[str]) -> str:
    states = (state for state in outbox.destination_states(db) if state.name in names)
    progress = ", ".join(f"{state.name}: {state.backlog:,} to go" for state in states)
    say(progress)
    return progress


def _print_outcome(db: Database, names: Sequence[str]) -> None:
    states = [state for state in outbox.destination_states(db) if state.name in names]
    print_table(
        ("destination", "backlog", "set_aside", "last_error"),
        ((state.name, state.backlog, state.set_aside, state.last_error) for state in states),
    )
    if any(state.set_aside for state in states):
        say("`herdgate sync --set-aside` shows what was refused, and why.")
    if failed := [state.name for state in states if state.last_error]:
        raise HerdgateError(f"Could not send to {', '.join(failed)}. Nothing is lost.")


def _list_set_aside(db: Database, names: Sequence[str]) -> None:
    zone = farm_zone(db)
    records = (record for name in names for record in outbox.all_set_aside(db, name))
    print_table(
        ("destination", "among", "cow", "time", "reason"),
        ((r.destination, r.stream, r.cow, iso_time(r.at, zone), r.reason) for r in records),
    )


def _discard(db: Database, names: Sequence[str]) -> None:
    with transaction(db):
        count = sum(s.set_aside for s in outbox.destination_states(db) if s.name in names)
        for name in names:
            outbox.discard_set_aside(db, name)
    say(f"Gave up on {count:,} refused records.")


def _test(uplink: "Uplink", names: Sequence[str]) -> None:
    import asyncio

    async def test_all() -> list[str | None]:
        return await asyncio.gather(*map(uplink.test, names))

    errors = dict(zip(names, asyncio.run(test_all()), strict=True))
    print_table(
        ("destination", "test"), ((name, error or "sent") for name, error in errors.items())
    )
    if failed := [name for name, error in errors.items() if error]:
        raise HerdgateError(f"The test message did not reach {', '.join(failed)}.")


def _uplink(
    config: Path | None, data_dir: Path | None, names: Sequence[str]
) -> tuple["Uplink", Sequence[str]]:
    from gateway.config import load_settings
    from gateway.services.clock import Clock
    from gateway.upstream.uplink import Uplink

    settings = load_settings(config, data_dir)
    names = _chosen(names, [destination.name for destination in settings.destination])
    farm, gateway = settings.farm, settings.gateway
    return Uplink(settings.data_dir, settings.destination, farm, gateway, Clock(), names), names


def _registered_names(db: Database, names: Sequence[str]) -> Sequence[str]:
    known = [state.name for state in outbox.destination_states(db)]
    return _chosen(names, known, " The daemon reads its settings when it starts.")


def _chosen(names: Sequence[str], known: Sequence[str], hint: str = "") -> Sequence[str]:
    if not known:
        raise HerdgateError(
            f"There is no destination. Add a [[destination]] to the settings.{hint}"
        )
    for name in names:
        if name not in known:
            raise HerdgateError(f"There is no destination {name!r}, only {', '.join(known)}.{hint}")
    return [name for name in known if not names or name in names]


def _day_start(db: Database, typed: str) -> int:
    return day_span(typed_day(db, typed), farm_zone(db))[0]
