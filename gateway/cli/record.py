"""Defines `herdgate record`, which has raw samples kept."""

from typing import Annotated

import typer

from gateway.cli.options import ConfigOption, DataDirOption
from gateway.cli.output import print_table, say

commands = typer.Typer()


@commands.command()
def record(
    cows: Annotated[
        list[str] | None, typer.Argument(help="With none, lists the recordings.")
    ] = None,
    hours: Annotated[
        float | None,
        typer.Option(min=0, max=87_600, help="Default: until --stop."),
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop these cows', or everyone's.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Have the running gateway keep these cows' raw samples."""
    from gateway.cli.farm import farm_now, find_data_dir
    from gateway.herd.days import iso_time
    from gateway.store import recordings
    from gateway.store.cows import all_cows, find_cow
    from gateway.store.database import open_database, transaction
    from gateway.store.metadata import farm_zone

    folder = find_data_dir(config, data_dir)
    db = open_database(folder)
    now, zone = farm_now(db), farm_zone(db)
    with transaction(db):
        for cow in [find_cow(db, name) for name in cows or ()]:
            if stop:
                recordings.stop_recording(db, cow.id, now)
            else:
                until = None if hours is None else now + hours * 3600
                recordings.start_recording(db, cow.id, now, until)
        if stop and not cows:
            recordings.stop_recording(db, None, now)
    herd = all_cows(db)
    rows = [
        (herd[cow_id].name, iso_time(since, zone), until and iso_time(until, zone))
        for cow_id, since, until in recordings.wanted_recordings(db)
        if until is None or until > now
    ]
    print_table(("cow", "since", "until"), rows)
    say(f"The files are in {folder / recordings.FOLDER}.")
