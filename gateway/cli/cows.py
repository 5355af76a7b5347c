"""Defines `herdgate cow`, which adds, edits, lists and retires cows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.imports import DryRunOption, HerdFileArgument, run_import
from gateway.cli.options import ConfigOption, CowArgument, DataDirOption, KindOption, WhenOption
from gateway.cli.output import print_table, say
from gateway.recordings.options import ColumnOption, DayFirstOption

if TYPE_CHECKING:
    from gateway.herd.cow import Cow
    from gateway.store.database import Database

commands = typer.Typer()
cow_commands = typer.Typer(help="Add, list and retire cows.", no_args_is_help=True)
commands.add_typer(cow_commands, name="cow")

GroupOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The pen or group she lives in.")
]
EarTagOption = Annotated[str | None, typer.Option(metavar="ID", help="Her official identity.")]
BornOption = Annotated[str | None, typer.Option(metavar="DATE", help="Her birth date.")]
LactationOption = Annotated[
    int | None, typer.Option(metavar="N", help="Her lactation number now; 0 for a heifer.")
]


@cow_commands.command()
def add(
    cow: CowArgument,
    collar: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Her collar.")] = None,
    kind: KindOption = None,
    group: GroupOption = None,
    ear_tag: EarTagOption = None,
    born: BornOption = None,
    lactation: LactationOption = None,
    since: WhenOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Add a cow, and perhaps her collar."""
    from gateway.cli.farm import farm_now, open_farm, typed_time
    from gateway.services.entries import entry
    from gateway.services.roster import assign_sensor
    from gateway.store.cows import add_cow, update_cows

    db = open_farm(config, data_dir, create=True)
    at = typed_time(db, since)
    with entry(db, "cow add", cow, farm_now(db)):
        added = add_cow(db, cow, at, group, ear_tag)
        update_cows(db, [_with_details(db, added, born, lactation)], at)
        if collar:
            assign_sensor(db, added, collar, kind, "neck", at)
    say(f"Added cow {added.name}.")


@cow_commands.command("list")
def list_cows(
    everyone: Annotated[bool, typer.Option("--all", help="Also those who have left.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """List the herd, in the form that `cow import` reads."""
    from gateway.cli.farm import open_farm
    from gateway.herd.calendar import lactation_number
    from gateway.herd.days import local_day
    from gateway.store.calendar import list_events
    from gateway.store.cows import all_cows, present_cows
    from gateway.store.metadata import farm_zone
    from gateway.store.sensors import all_sensors, current_assignments

    db = open_farm(config, data_dir)
    sensors, zone = all_sensors(db), farm_zone(db)
    worn = {(a.cow_id, a.placement): sensors[a.sensor_id] for a in current_assignments(db)}
    rows = []
    for cow in all_cows(db).values() if everyone else present_cows(db):
        row: list[object] = [cow.name, cow.group, cow.ear_tag]
        for sensor in (worn.get((cow.id, "neck")), worn.get((cow.id, "leg"))):
            row += (sensor.address, sensor.kind) if sensor else (None, None)
        row += cow.left and local_day(cow.left, zone), cow.uid, cow.born
        rows.append([*row, lactation_number(cow, list_events(db, cow.id)), cow.nickname])
    columns = (
        "cow",
        "group",
        "ear_tag",
        "collar",
        "collar_kind",
        "leg_tag",
        "leg_kind",
        "left",
        "cow_uid",
        "born",
        "lactation",
        "nickname",
    )
    print_table(columns, rows)


@cow_commands.command()
def edit(
    cow: CowArgument,
    name: Annotated[str | None, typer.Option(help="Her new number or name.")] = None,
    nickname: Annotated[str | None, typer.Option(help="Her name beside her number.")] = None,
    group: GroupOption = None,
    ear_tag: EarTagOption = None,
    born: BornOption = None,
    lactation: LactationOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Change her details. An empty group, ear tag or birth date removes it."""
    from gateway.cli.farm import farm_now, open_farm
    from gateway.services.roster import edit_cow
    from gateway.store.cows import find_cow
    from gateway.store.database import transaction

    db = open_farm(config, data_dir)
    with transaction(db):
        her = find_cow(db, cow)
        changed = replace(
            her,
            name=her.name if name is None else name,
            nickname=her.nickname if nickname is None else nickname,
            group=her.group if group is None else group,
            ear_tag=her.ear_tag if ear_tag is None else ear_tag,
        )
        edit_cow(db, _with_details(db, changed, born, lactation), farm_now(db))
    say(f"Changed cow {changed.name}.")


@cow_commands.command()
def retire(
    cow: CowArgument,
    since: WhenOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Enter that she has left. Her history is kept, and her number and sensors become free."""
    from gateway.cli.farm import open_farm, typed_time
    from gateway.services.roster import retire_cow
    from gateway.store.cows import find_cow

    db = open_farm(config, data_dir)
    her = find_cow(db, cow)
    retire_cow(db, her, typed_time(db, since))
    say(f"Retired cow {her.name}. If that was a mistake: herdgate cow readmit {her.uid}")


@cow_commands.command()
def readmit(cow: CowArgument, config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """Take her back into the herd, with her history and her sensors."""
    from gateway.cli.farm import open_farm
    from gateway.services.events import readmit_cow
    from gateway.services.roster import sensors_note
    from gateway.store.cows import find_any_cow

    db = open_farm(config, data_dir)
    her = find_any_cow(db, cow)
    readmit_cow(db, her)
    say(f"Cow {her.name} is in the herd again.{sensors_note(db, her.id)}")


@cow_commands.command("import")
def import_cows(
    file: HerdFileArgument,
    kind: KindOption = None,
    add: Annotated[bool, typer.Option(help="Add the cows that are not in the herd.")] = True,
    column: ColumnOption = None,
    day_first: DayFirstOption = None,
    dry_run: DryRunOption = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Add or update cows and their events from a file: all of it, or nothing if a row is wrong."""
    from gateway.cli.farm import open_farm

    db = open_farm(config, data_dir, create=True)
    run_import(db, file, "add" if add else "update", column, day_first, dry_run, kind)


def _with_details(db: "Database", cow: "Cow", born: str | None, lactation: int | None) -> "Cow":
    from gateway.cli.farm import typed_day
    from gateway.services.events import with_birth, with_lactation

    today = typed_day(db, "today")
    if born is not None:
        cow = with_birth(cow, typed_day(db, born) if born else None, today)
    return cow if lactation is None else with_lactation(db, cow, lactation, today)
