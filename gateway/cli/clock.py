"""The commands under `herdgate clock`."""

import sys
from typing import Annotated

import typer

from gateway.cli.options import ConfigOption, DataDirOption
from gateway.cli.output import print_table, say
from gateway.errors import HerdgateError

commands = typer.Typer()
clock_commands = typer.Typer(
    help="Show or set the time, in a barn with no internet.", no_args_is_help=True
)
commands.add_typer(clock_commands, name="clock")

PeriodArgument = Annotated[int, typer.Argument(help="Its number in `herdgate clock undated`.")]


@clock_commands.command()
def show(config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """Show the farm's time, and where it came from."""
    from gateway.cli.farm import open_farm
    from gateway.herd.days import iso_time
    from gateway.services.clock import Clock
    from gateway.store.metadata import farm_zone

    db, clock = open_farm(config, data_dir, create=True), Clock()
    now, zone = clock.require_now(db), farm_zone(db)
    source, _ = clock.reading(db) or ("", 0)
    print_table(("time", "zone", "source"), [(iso_time(now, zone), zone.key, source)])


@clock_commands.command("set")
def set_clock(
    time: Annotated[str, typer.Argument(help='The farm\'s time now, like "2027-03-01 14:05".')],
    yes: Annotated[bool, typer.Option("--yes", help="Take it even if it looks wrong.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Tell the gateway the time, or correct it. It holds until the Pi restarts or goes online."""
    from gateway.cli.farm import open_farm
    from gateway.recordings.times import parse_time
    from gateway.services.clock import Clock
    from gateway.services.time_setting import TimeQuestioned, describe_setting, set_time
    from gateway.store.metadata import farm_zone

    db, clock = open_farm(config, data_dir, create=True), Clock()
    now, typed_at = parse_time(time, farm_zone(db)), clock.monotonic()
    try:
        moved_s = set_time(db, clock, now, confirmed=yes)
    except TimeQuestioned as question:
        if not sys.stdin.isatty():
            raise HerdgateError(f"{question} If it is right, add --yes.") from None
        typer.confirm(f"{question}\nSet it all the same?", abort=True, err=True)
        now += clock.monotonic() - typed_at
        moved_s = set_time(db, clock, now, confirmed=True)
    say(describe_setting(db, now, moved_s))


@clock_commands.command()
def undated(config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """List the periods with no date or a wrong one, which only you can date."""
    from gateway.cli.farm import open_farm
    from gateway.services.clock import Clock
    from gateway.services.time_setting import boots_without_date

    boots = boots_without_date(open_farm(config, data_dir), Clock().boot())
    rows = [(b.number, b.minutes, "misdated" if b.setting_id else "undated") for b in boots]
    print_table(("period", "minutes", "state"), rows)


@clock_commands.command()
def date(
    period: PeriodArgument,
    ended: Annotated[str, typer.Argument(help='When the power went, like "yesterday 14:00".')],
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Add an undated period to the cows' records, by saying when it ended."""
    from gateway.cli.farm import open_farm, typed_time
    from gateway.herd.days import iso_time
    from gateway.services.clock import Clock
    from gateway.services.time_setting import date_by_hand
    from gateway.store.metadata import farm_zone

    db = open_farm(config, data_dir)
    until, zone = typed_time(db, ended), farm_zone(db)
    began = date_by_hand(db, Clock(), period, until, wait=True)
    say(f"Period {period} is filed from {iso_time(began, zone)} to {iso_time(until, zone)}.")


@clock_commands.command()
def discard(
    period: PeriodArgument, config: ConfigOption = None, data_dir: DataDirOption = None
) -> None:
    """Delete an undated period for good."""
    from gateway.cli.farm import open_farm
    from gateway.services.clock import Clock
    from gateway.services.time_setting import discard_boot

    boot = discard_boot(open_farm(config, data_dir), Clock(), period)
    say(f"Period {period}, of {boot.minutes} minutes, is deleted.")
