"""Defines `herdgate demo`, which runs the gateway on a simulated herd."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gateway.cli.output import say
from gateway.errors import HerdgateError
from gateway.recordings.options import ColumnOption, DayFirstOption, UnitsOption, recording_format

commands = typer.Typer()

USUAL_PORT = 8080
LIVE_HISTORY_DAYS = 14
LIVE_COMMIT_EVERY_S = 3


@commands.command()
def demo(
    cows: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="The herd's size.")
    ] = 12,
    seed: Annotated[int, typer.Option(min=0, metavar="S", help="Another seed, another herd.")] = 0,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the data here. Default: discard it.")
    ] = None,
    history_days: Annotated[
        float | None,
        typer.Option(
            min=0, max=3660, metavar="D", help="Simulated past. Default: 14, but none with --hours."
        ),
    ] = None,
    hours: Annotated[
        float | None,
        typer.Option(
            min=0, max=87_600, metavar="H", help="Run this much time flat out, then report."
        ),
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run the cows of a real recording instead.")
    ] = None,
    placement: Annotated[
        Literal["neck", "leg"] | None,
        typer.Option(help="Of the recording. Default: as its name says, or else neck."),
    ] = None,
    column: ColumnOption = None,
    units: UnitsOption = None,
    day_first: DayFirstOption = None,
    sensor: Annotated[
        str, typer.Option(metavar="KIND", help="What the cows wear, such as herdgate or ruuvi.")
    ] = "herdgate",
    slots: Annotated[
        int, typer.Option(min=1, metavar="K", help="Connections that the adapter holds.")
    ] = 5,
    relays: Annotated[
        int,
        typer.Option(
            min=0,
            max=16,
            metavar="N",
            help="More Pis, between which the cows roam. With --mqtt they use that broker.",
        ),
    ] = 0,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Send to this broker, like mqtt://localhost.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="P", help="Of the barn page. Default: 8080 if it is free."
        ),
    ] = None,
) -> None:
    """Run the gateway on a simulated herd. Needs no radio, broker or settings."""
    import logging
    import signal
    import tempfile
    import time
    from contextlib import ExitStack, closing
    from dataclasses import replace

    from gateway.cli.report import report
    from gateway.config import Settings
    from gateway.daemon import page_log
    from gateway.demo import herds
    from gateway.demo.farm import simulated_until
    from gateway.demo.runner import run_demo
    from gateway.demo.sensors import SENSORS
    from gateway.store.database import open_database
    from gateway.store.settings import StorageSettings
    from gateway.system.systemd import start_logging
    from gateway.upstream.settings import mqtt_destination
    from gateway.web.settings import WebSettings

    if (sensor := sensor.strip().lower()) not in SENSORS:
        raise HerdgateError(f"--sensor takes one of {', '.join(SENSORS)}.")
    if replay and history_days:
        raise HerdgateError("A recording has no simulated past: leave out --history-days.")
    if not replay and (placement or column or units or day_first is not None):
        raise HerdgateError("--placement, --column, --units and --day-first go with --replay.")
    if data_dir and data_dir.is_file():
        raise HerdgateError(f"{data_dir} is a file. --data-dir takes a folder.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up, even before it runs
    start_logging(logging.WARNING)
    page_log.setLevel(logging.INFO)
    live = replay is None and hours is None
    with ExitStack() as stack:
        folder = data_dir or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="herdgate-"))
        )
        settings = Settings(
            farm="demo",
            data_dir=folder,
            storage=StorageSettings(commit_every_s=LIVE_COMMIT_EVERY_S)
            if live
            else StorageSettings(),
            web=WebSettings(enabled=live or port is not None, port=_free_port(port)),
            destination=[mqtt_destination(mqtt)] if mqtt else [],
        )
        if relays:
            from gateway.demo.relays import relay_settings

            settings = settings.model_copy(update={"relays": relay_settings(relays, mqtt)})
        with closing(open_database(folder, create=True)) as db:
            known_until, now, zone = simulated_until(db), time.time(), settings.timezone
        if replay:
            form = recording_format(column, units, zone.key, day_first, None)
            herd = herds.replayed_herd(replay, form, placement, say)
            herd = herd if hours is None else herd.cut_to(hours * 3600)
        elif hours is None:
            days = LIVE_HISTORY_DAYS if history_days is None else history_days
            herd = herds.live_herd(cows, seed, days, now, zone, sensor)
        else:
            herd = herds.timed_herd(cows, seed, history_days or 0, hours, now, zone, known_until)
        say(
            f"Replaying through simulated Bluetooth, as worn on the {herd.placement}."
            if replay
            else "These cows and their Bluetooth are simulated."
        )
        unsent = run_demo(settings, replace(herd, sensor=sensor), slots, seed, say)
        if not live:
            report(data_dir=folder)
    if unsent:
        raise HerdgateError("; ".join(unsent))


def _free_port(wanted: int | None) -> int:
    import socket

    port = USUAL_PORT if wanted is None else wanted
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if wanted is None:
            return 0
        raise HerdgateError(f"Port {port} cannot be used: {error.strerror}.") from None
    return port
