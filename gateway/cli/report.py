"""Defines `herdgate report`, which prints each cow's totals."""

import sys
from typing import Annotated, Literal

import typer

from gateway.cli.options import ConfigOption, DataDirOption, GroupsOption
from gateway.cli.output import print_table

commands = typer.Typer()

SHOWN_ON_A_TERMINAL = 11  # more columns would not fit; CSV has them all


@commands.command()
def report(
    cow: Annotated[str | None, typer.Option(metavar="NAME", help="Only this cow.")] = None,
    group: GroupsOption = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="Like 2027-03-01, or today.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last day.")] = None,
    resolution: Annotated[
        Literal["day", "hour", "quarter"], typer.Option(help="A row per cow and …")
    ] = "day",
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Show the minutes of each behaviour, per cow and day."""
    from gateway.cli.farm import open_farm, typed_day
    from gateway.services import reports

    db = open_farm(config, data_dir)
    days = [None if typed is None else typed_day(db, typed) for typed in (first, last)]
    table = reports.Report(db, cow, days[0], days[1], resolution, group or ())
    if sys.stdout.isatty():
        shown = slice(SHOWN_ON_A_TERMINAL)
        print_table(table.columns[shown], (row[shown] for row in table.rows()))
    else:
        sys.stdout.writelines(table.csv_chunks())
        sys.stdout.flush()  # Left until the exit, a full disk could pass for success.
