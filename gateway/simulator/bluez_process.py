"""Runs the stand-in BlueZ as a program, with a herd of collars that connect at once.

python -m gateway.simulator.bluez_process BUS_ADDRESS --collars 5

It prints "ready" when it is on the bus, and ends with the bus. Started again with the same
`--started-at`, its collars go on with the same runs, as if only BlueZ had been away.
"""

import asyncio
import contextlib
import time
from datetime import UTC

import typer

from gateway.simulator.air import SimulatedAdapter, SimulatedAir
from gateway.simulator.beacons import SimulatedBeacon
from gateway.simulator.bluez import StandInBlueZ
from gateway.simulator.collar import SimulatedCollar, collar_address
from gateway.simulator.counting import CountingMotion
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.device import Device
from gateway.simulator.herdtag import SimulatedHerdtag
from gateway.simulator.motion import Motion
from gateway.simulator.sensors import SimulatedCowBhave

# The cows start at a fixed time, so that no run depends on the time of day.
COWS_START = 1_772_438_040


def main(
    bus_address: str,
    collars: int = 5,
    slots: int = 5,
    backlog_s: float = 0.0,
    capacity_s: float = 600.0,
    rate_hz: float = 10.0,
    notify_every_s: float = 1.0,
    link_bytes_per_s: float = 100_000.0,
    connect_s: float = 0.0,
    drops_per_hour: float = 0.0,
    counting: bool = typer.Option(False, help="Numbered samples instead of simulated cows."),
    advertising: bool = typer.Option(False, help="CowBhave tags instead of herdgate's collars."),
    beacon: str = typer.Option("", help="Beacons of this kind instead, such as ruuvi or herdtag."),
    first: int = typer.Option(0, help="The first collar's number."),
    seed: int = 0,
    started_at: float = typer.Option(time.monotonic(), help="On the monotonic clock."),
) -> None:
    """Serves a simulated herd on the bus at this address."""

    def motion(number: int) -> Motion:
        if counting:
            return CountingMotion(rate_hz)
        return SimulatedCow(seed, number, COWS_START, UTC).neck(rate_hz)

    def sensor(number: int) -> Device:
        if beacon == "herdtag":
            return SimulatedHerdtag(collar_address(number), motion(number), backlog_s=backlog_s)
        if beacon:
            return SimulatedBeacon(collar_address(number), motion(number), beacon)
        if advertising:
            return SimulatedCowBhave(collar_address(number), motion(number))
        return SimulatedCollar(
            collar_address(number),
            motion(number),
            capacity_s=capacity_s,
            backlog_s=backlog_s,
            notify_every_s=notify_every_s,
            seed=seed,
        )

    herd = [sensor(number) for number in range(first, first + collars)]
    adapter = SimulatedAdapter.quick(slots=slots, drops_per_hour=drops_per_hour)
    adapter.connect_s, adapter.link_bytes_per_s = (connect_s, connect_s), link_bytes_per_s
    asyncio.run(serve(SimulatedAir(herd, [adapter], seed=seed, started_at=started_at), bus_address))


async def serve(air: SimulatedAir, bus_address: str) -> None:
    """Runs the stand-in BlueZ until the bus has gone."""
    bluez = StandInBlueZ(air, bus_address)
    await bluez.start()
    print("ready", flush=True)
    with contextlib.suppress(EOFError, OSError):
        await bluez.wait_closed()


if __name__ == "__main__":
    typer.run(main)
