"""Defines `herdgate alerts`, which lists what needs attention and takes the farmer's verdicts."""

import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import ConfigOption, DataDirOption
from gateway.cli.output import print_table, say

if TYPE_CHECKING:
    from gateway.alerts.alert import Alert, Verdict
    from gateway.store.database import Database

commands = typer.Typer()
alerts = typer.Typer()
commands.add_typer(alerts, name="alerts")

AlertId = Annotated[str, typer.Argument(metavar="ID", help="As `herdgate alerts` shows it.")]


def print_alerts(
    listed: Iterable["Alert"], names: Mapping[int, str], zone: tzinfo, time: Callable[[int], str]
) -> None:
    """Prints alerts briefly on a terminal, and otherwise with all their columns."""
    from gateway.alerts.alert import SHORT_ID_CHARS
    from gateway.messages.alert_table import COLUMNS, alert_row
    from gateway.messages.alerts import full_text

    def short_row(alert: "Alert") -> tuple[object, ...]:
        raised = time(alert.raised)[:16].replace("T", "\n")
        text = full_text(alert, zone) + (f" ({alert.verdict})" if alert.verdict else "")
        return (
            alert_row(alert, names, zone, time)["cow"],
            alert.kind,
            raised,
            text,
            alert.id[:SHORT_ID_CHARS],
        )

    if sys.stdout.isatty():
        print_table(("cow", "kind", "raised", "alert", "id"), map(short_row, listed))
    else:
        print_table(COLUMNS, ([*alert_row(alert, names, zone, time).values()] for alert in listed))


@alerts.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    days: Annotated[
        int | None,
        typer.Option(min=1, max=36500, help="All of the last so many days, closed ones too."),
    ] = None,
    cow: Annotated[str | None, typer.Option(help="Only this cow's.")] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """List what needs attention, the most pressing first."""
    if context.invoked_subcommand:
        context.obj = config, data_dir
        return
    from gateway.cli.farm import open_farm
    from gateway.herd.days import iso_time
    from gateway.services.clock import Clock
    from gateway.services.coverage import why_not_watching
    from gateway.store.alerts import alerts_during, attention_list, unwatched_cows
    from gateway.store.cows import all_cows, find_any_cow
    from gateway.store.metadata import farm_zone
    from gateway.store.status import last_status

    db = open_farm(config, data_dir)
    listed = attention_list(db)
    if days:
        listed = alerts_during(db, Clock().require_now(db) - days * 86400)
    if cow:
        cow_id = find_any_cow(db, cow).id
        listed = [alert for alert in listed if alert.is_about(cow_id)]
    zone, names = farm_zone(db), {number: each.name for number, each in all_cows(db).items()}
    print_alerts(listed, names, zone, lambda moment: iso_time(moment, zone))
    if reason := why_not_watching(last_status(db), Clock().now(db)):
        say(f"No cow is being watched, because {reason}. `herdgate status` says more.")
    elif reasons := unwatched_cows(db):
        say(f"Cows not watched: {len(reasons)}. `herdgate alerts unwatched` says why.")


@alerts.command()
def unwatched(
    context: typer.Context, config: ConfigOption = None, data_dir: DataDirOption = None
) -> None:
    """List the cows that are not being watched, and why."""
    from gateway.messages.unwatched import why_unwatched
    from gateway.store.alerts import unwatched_cows
    from gateway.store.cows import present_cows

    db = _open_farm(context, config, data_dir)
    reasons = unwatched_cows(db)
    rows = (
        (cow.name, why_unwatched(reasons[cow.id])) for cow in present_cows(db) if cow.id in reasons
    )
    print_table(("cow", "why"), rows)


@alerts.command()
def record(
    context: typer.Context,
    days: Annotated[
        int | None, typer.Option(min=1, max=36500, help="Count only the last so many days.")
    ] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Show how many alerts of each kind were confirmed and dismissed on this farm."""
    from gateway.services.clock import Clock
    from gateway.store.alerts import track_records

    db = _open_farm(context, config, data_dir)
    records = track_records(db, Clock().require_now(db) - days * 86400 if days else 0)
    rows = ((kind, *counts, counts.right_percent) for kind, counts in records.items())
    print_table(("kind", "raised", "confirmed", "dismissed", "right_percent"), rows)


@alerts.command()
def confirm(
    context: typer.Context,
    alert_id: AlertId,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Say that an alert was right. It moves to the end of the list."""
    _give_verdict(alert_id, "confirmed", _open_farm(context, config, data_dir))


@alerts.command()
def dismiss(
    context: typer.Context,
    alert_id: AlertId,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Take an alert off the list for the rest of its episode."""
    _give_verdict(alert_id, "dismissed", _open_farm(context, config, data_dir))


def _open_farm(context: typer.Context, config: Path | None, data_dir: Path | None) -> "Database":
    """Opens the farm for a subcommand, whose options may also stand before its name."""
    from gateway.cli.farm import open_farm

    outer_config, outer_data_dir = context.obj
    source = context.get_parameter_source("config")
    is_typed = source is not None and source.name == "COMMANDLINE"  # and not from the environment
    return open_farm(config if is_typed else outer_config, data_dir or outer_data_dir)


def _give_verdict(alert_id: str, verdict: "Verdict", db: "Database") -> None:
    from gateway.messages.alerts import seen
    from gateway.services.clock import Clock
    from gateway.store.alerts import give_verdict
    from gateway.store.database import transaction
    from gateway.store.journal import author
    from gateway.store.metadata import farm_zone

    with transaction(db):
        alert = give_verdict(db, alert_id, verdict, Clock().now(db) or 0, author.get())
    say(f"{verdict.capitalize()}: {seen(alert, farm_zone(db))}")
