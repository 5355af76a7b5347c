"""Defines `herdgate collar`, which puts sensors on cows and takes them off."""

from typing import Annotated, Literal

import typer

from gateway.cli.options import ConfigOption, CowArgument, DataDirOption, KindOption, WhenOption
from gateway.cli.output import print_table, say

commands = typer.Typer()
collar_commands = typer.Typer(help="Put collars and leg tags on cows.", no_args_is_help=True)
commands.add_typer(collar_commands, name="collar")

AddressArgument = Annotated[str, typer.Argument(help="The sensor's address, from `herdgate scan`.")]


@collar_commands.command()
def assign(
    address: AddressArgument,
    cow: CowArgument,
    kind: KindOption = None,
    placement: Annotated[Literal["neck", "leg"], typer.Option(help="Where she wears it.")] = "neck",
    since: WhenOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Put a sensor on a cow, or move it to her. With --since, its summaries move too."""
    from gateway.cli.farm import open_farm, typed_time
    from gateway.herd.days import iso_time
    from gateway.services.roster import assign_sensor, next_wearing
    from gateway.store.cows import find_cow
    from gateway.store.metadata import farm_zone

    db = open_farm(config, data_dir)
    her = find_cow(db, cow)
    at = typed_time(db, since)
    sensor = assign_sensor(db, her, address, kind, placement, at)
    what = f"the sensor {sensor.address} on her {placement}"  # Its kind may not be known yet.
    if (worn := next_wearing(db, sensor, at)) and worn.until:
        say(
            f"Cow {her.name} wore {what} until {iso_time(worn.until, farm_zone(db))}, when a later "
            "move ended that. If that move is wrong, find it with `herdgate entries` and undo it."
        )
    else:
        say(f"Cow {her.name} wears {what}.")


@collar_commands.command()
def remove(
    address: AddressArgument,
    since: WhenOption = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Take a sensor off its cow, or stop listening to a thermometer."""
    from gateway.cli.farm import open_farm, typed_time
    from gateway.services.roster import remove_sensor

    db = open_farm(config, data_dir)
    remove_sensor(db, address, typed_time(db, since))
    say(f"{address} is out of use.")


@collar_commands.command()
def thermometer(
    address: AddressArgument, config: ConfigOption = None, data_dir: DataDirOption = None
) -> None:
    """Use a stock RuuviTag as the barn's thermometer."""
    from gateway.cli.farm import open_farm
    from gateway.services.roster import add_thermometer

    add_thermometer(open_farm(config, data_dir, create=True), address)
    say(f"{address} is a thermometer of the barn.")


@collar_commands.command("list")
def list_collars(config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """List each sensor, its cow, and how it was when last heard."""
    from gateway.cli.farm import open_farm
    from gateway.herd.days import iso_time
    from gateway.store.cows import all_cows
    from gateway.store.metadata import farm_zone
    from gateway.store.sensors import all_sensors, current_assignments

    db = open_farm(config, data_dir)
    cows, zone = all_cows(db), farm_zone(db)
    worn = {a.sensor_id: (cows[a.cow_id].name, a.placement) for a in current_assignments(db)}
    print_table(
        (
            "address",
            "kind",
            "cow",
            "placement",
            "heard",
            "heard_by",
            "battery_percent",
            "rssi_dbm",
            "rate_hz",
            "fault",
            "firmware",
        ),
        (
            (
                s.address,
                s.kind,
                *worn.get(s.id, (None, None)),
                s.heard_at and iso_time(s.heard_at, zone),
                s.heard_by,
                s.battery_percent,
                s.rssi_dbm,
                s.rate_hz,
                s.fault,
                s.firmware,
            )
            for s in all_sensors(db).values()
        ),
    )
