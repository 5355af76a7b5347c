"""Defines `herdgate list`, `groups` and `breeding`, which a herd's manager reads each week."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import ConfigOption, DataDirOption, GroupsOption
from gateway.cli.output import print_table
from gateway.errors import HerdgateError

if TYPE_CHECKING:
    from gateway.services.list_settings import DayLimits

commands = typer.Typer()


@commands.command("list")
def work_list(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            help="fresh, under-treatment, heat-expected, not-seen-in-heat, irregular-cycles, "
            "pregnancy-check, dry-off or due. With none, the number of cows on each.",
        ),
    ] = None,
    group: GroupsOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Show a work list, such as the cows that are due a pregnancy check."""
    from gateway.cli.farm import farm_now, open_farm
    from gateway.services.work_lists import LISTS, WorkLists
    from gateway.store.cows import find_groups

    key = name and name.strip().lower().replace("_", "-").replace(" ", "-")
    if key and key not in LISTS:
        raise HerdgateError(f"There is no list {name!r}. The lists are: {', '.join(LISTS)}.")
    db = open_farm(config, data_dir)
    lists = WorkLists(db, farm_now(db), _limits(config), find_groups(db, group or ()))
    if key:
        _print_rows(LISTS[key].columns, lists.rows(key))
    else:
        print_table(("list", "cows"), ((each, lists.count(each)) for each in LISTS))


@commands.command()
def groups(
    days: Annotated[int, typer.Option(min=1, max=36_500, help="So many finished days.")] = 28,
    group: GroupsOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Show each group's rumination, eating and lying, day by day."""
    from gateway.cli.farm import open_farm, today
    from gateway.services.group_trends import COLUMNS, group_days
    from gateway.store.cows import find_groups

    db = open_farm(config, data_dir)
    wanted = find_groups(db, group or ())
    rows = (row for row in group_days(db, today(db), days) if not wanted or row["group"] in wanted)
    _print_rows(COLUMNS, rows)


@commands.command()
def breeding(
    periods: Annotated[int, typer.Option(min=1, max=500, help="So many periods of 21 days.")] = 17,
    group: GroupsOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Show the service rate, conception rate and 21-day pregnancy rate."""
    from gateway.cli.farm import open_farm, today
    from gateway.services.breeding import COLUMNS, breeding_rows
    from gateway.store.cows import find_groups

    db, waiting_days = open_farm(config, data_dir), _limits(config).waiting_days
    wanted = find_groups(db, group or ())
    _print_rows(COLUMNS, breeding_rows(db, today(db), periods, waiting_days, wanted))


def _limits(config: Path | None) -> "DayLimits":
    from gateway.config import load_settings

    return load_settings(config).day_limits


def _print_rows(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    print_table(columns, ([_cell(row[column]) for column in columns] for row in rows))


def _cell(value: object) -> object:
    return " ".join(value) if isinstance(value, list) else value
