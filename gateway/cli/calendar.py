"""Defines `herdgate calendar`, which enters calvings, services, pregnancies and other events."""

from typing import Annotated

import typer

from gateway.cli.imports import DryRunOption, HerdFileArgument, run_import
from gateway.cli.options import ConfigOption, CowArgument, DataDirOption
from gateway.cli.output import print_table, say
from gateway.errors import HerdgateError
from gateway.herd.calendar import EVENT_KINDS, NOT_AN_EVENT, EventKind, event_kind
from gateway.recordings.options import ColumnOption, DayFirstOption

commands = typer.Typer()
calendar = typer.Typer(help="The cows' calendars, which shape their alerts.", no_args_is_help=True)
commands.add_typer(calendar, name="calendar")

EVENT_HELP = f"One of {', '.join(EVENT_KINDS)}."
DATE_HELP = "Like 2027-03-31, or today or yesterday."

TextOption = Annotated[str | None, typer.Option(help="What a treatment was for, or a note.")]
EventId = Annotated[int, typer.Argument(metavar="ID", help="As `calendar list` shows it.")]


@calendar.command()
def add(
    cow: CowArgument,
    event: Annotated[str, typer.Argument(help=EVENT_HELP)],
    date: Annotated[str | None, typer.Argument(help=f"{DATE_HELP} Default: today.")] = None,
    text: TextOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Enter an event. A cow that has left is retired."""
    from gateway.cli.farm import farm_now, open_farm, typed_day
    from gateway.services.events import record_event
    from gateway.store.cows import cow_index, find_any_cow

    kind = _kind(event)
    if kind == "due" and date is None:
        raise HerdgateError("Give the date on which she is due, like 2027-03-31.")
    db = open_farm(config, data_dir)
    day = typed_day(db, date or "today")
    her = cow_index(db).on(cow, day) or find_any_cow(db, cow)
    added = record_event(db, her, kind, day, farm_now(db), text or "")
    who = her.name if her.left is None else f"{her.name} (the cow {her.uid}, who has left)"
    say(f"{who}: {kind} {day}{'' if added else ' was already entered'}.")


@calendar.command()
def correct(
    event_id: EventId,
    event: Annotated[str | None, typer.Option(help=EVENT_HELP)] = None,
    date: Annotated[str | None, typer.Option(help=DATE_HELP)] = None,
    text: TextOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Change an event's date, kind or text."""
    from gateway.cli.farm import farm_now, open_farm, typed_day
    from gateway.services.events import correct_event

    if not event and not date and text is None:
        raise HerdgateError("Say what to change, with --date, --event or --text.")
    db = open_farm(config, data_dir)
    kind, day = _kind(event) if event else None, typed_day(db, date) if date else None
    new = correct_event(db, event_id, farm_now(db), kind, day, text)
    say(f"Event {new.id} is now {new.kind} {new.day}.")


@calendar.command()
def remove(event_id: EventId, config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """Take back an event that was entered by mistake."""
    from gateway.cli.farm import open_farm
    from gateway.services.events import remove_event
    from gateway.services.roster import sensors_note

    db = open_farm(config, data_dir)
    event = remove_event(db, event_id)
    again = sensors_note(db, event.cow_id) if event.kind == "left" else ""
    say(f"Removed {event.kind} {event.day}.{again}")


@calendar.command("list")
def list_(
    cow: Annotated[str | None, typer.Argument(help="Only this cow's.")] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Show the events, in a form that `import` and `backtest --calendar` read."""
    from gateway.cli.farm import open_farm
    from gateway.store.calendar import list_events
    from gateway.store.cows import all_cows, find_any_cow

    db = open_farm(config, data_dir)
    events = list_events(db, find_any_cow(db, cow).id if cow else None)
    cows = all_cows(db)
    rows = ((cows[e.cow_id].name, e.day, e.kind, e.id, e.text, e.author) for e in events)
    print_table(("cow", "date", "event", "id", "text", "author"), rows)


@calendar.command("import")
def import_(
    file: HerdFileArgument,
    column: ColumnOption = None,
    day_first: DayFirstOption = None,
    dry_run: DryRunOption = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Enter a file's events for the cows in the herd. Importing it again adds nothing."""
    from gateway.cli.farm import open_farm

    run_import(open_farm(config, data_dir), file, "calendar", column, day_first, dry_run)


def _kind(typed: str) -> EventKind:
    if kind := event_kind(typed):
        return kind
    raise HerdgateError(NOT_AN_EVENT.format(cell=repr(typed), kinds=", ".join(EVENT_KINDS)))
