"""Runs the daemon in a simulated barn: in real time with a live table, or flat out."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console
from rich.progress import Progress

from gateway.collars.kinds import KINDS
from gateway.config import Settings
from gateway.daemon import Daemon, stop_on_signals
from gateway.demo.farm import enter_herd
from gateway.demo.herds import DemoHerd
from gateway.demo.screen import show_herd
from gateway.demo.sensors import SENSORS
from gateway.messages.problems import problem_text
from gateway.radio.radio import Radio
from gateway.services.clock import Clock
from gateway.simulator.air import SimulatedAdapter, SimulatedAir
from gateway.simulator.bleak_backend import SimulatedBluetooth
from gateway.simulator.clock import SimulatedClock
from gateway.simulator.collar import collar_address
from gateway.simulator.virtual_time import VirtualTimeLoop
from gateway.store.database import open_database
from gateway.system.lock import lock_data_dir

SPARE_COLLAR = collar_address(0)  # cows' ids begin at 1
RELAY_SPOOL_MB = 100
PROGRESS_EVERY_S = 60
LAST_PAGE_S = 300  # for a herdtag to finish its last page and repeat it
BEFORE_SAMPLES_S = 60  # a jump over idle time lands this early, for the links to come up again


def run_demo(
    settings: Settings, herd: DemoHerd, slots: int, seed: int, say: Callable[[str], None]
) -> list[str]:
    """Runs the herd to its end or until Ctrl-C, and returns what could not be sent, in words."""
    live = herd.length_s == math.inf
    with asyncio.Runner(loop_factory=asyncio.new_event_loop if live else VirtualTimeLoop) as runner:
        clock = SimulatedClock(runner.get_loop(), herd.start + herd.backlog_s)
        began = clock.monotonic()
        with lock_data_dir(settings.data_dir), closing(open_database(settings.data_dir)) as db:
            addresses = enter_herd(db, herd)
        new_sensor = SENSORS[herd.sensor]
        collars = [new_sensor(addresses[name], motion, herd) for name, motion in herd.cows.items()]
        if live:  # for trying out the Collars page
            collars.append(new_sensor(SPARE_COLLAR, next(iter(herd.cows.values())), herd))
        advertised = collars[0].kind.link == "advertising"
        pis = 1 + (len(settings.relays.names) if settings.relays else 0)
        new_adapter = SimulatedAdapter.quick if live else SimulatedAdapter
        air = SimulatedAir(
            collars,
            [new_adapter(slots=slots, collisions=advertised) for _ in range(pis)],
            seed=seed,
            started_at=began,
        )
        unsent = runner.run(_run_farm(settings, herd, air, clock, seed))
        if not live and (ran_s := runner.get_loop().time()) < herd.length_s:
            say(f"Stopped early, after {ran_s / 3600:.2f} of {herd.length_s / 3600:.2f} hours.")
        return unsent


async def _run_farm(
    settings: Settings, herd: DemoHerd, air: SimulatedAir, clock: Clock, seed: int
) -> list[str]:
    """Runs a Pi for each simulated adapter. The first is the gateway, and the rest are relays."""
    live = herd.length_s == math.inf
    radios = [Radio(settings.radio, SimulatedBluetooth(air, [each])) for each in air.adapters]
    async with AsyncExitStack() as stack:
        transport = None
        if settings.relays:
            from gateway.demo.relays import roaming, running
            from gateway.relay.service import Relay

            for pi, adapter in enumerate(air.adapters):
                adapter.rssi = roaming(pi, len(radios), seed)
            spools = Path(stack.enter_context(TemporaryDirectory(prefix="herdgate-relays-")))
            relays = {
                name: Relay(spools / name, RELAY_SPOOL_MB, radio, clock)
                for name, radio in zip(sorted(settings.relays.names), radios[1:], strict=True)
            }
            transport = await stack.enter_async_context(running(settings, relays))
        daemon = Daemon(settings, radios[0], clock, transport=transport)
        companion = show_herd(settings, clock) if live else _run_to_end(herd, radios, settings)
        await _run_with_task(daemon, companion, flush=not live)
        problems = transport.problems() if transport and not live else []
        return [*daemon.unsent, *map(problem_text, problems)]


async def _run_with_task(
    daemon: Daemon, companion: Coroutine[Any, Any, None], *, flush: bool
) -> None:
    """Runs the daemon and its companion task until either of them ends."""
    stop = stop_on_signals()

    async def run_companion() -> None:
        await daemon.started.wait()
        await companion

    task = asyncio.create_task(run_companion())
    task.add_done_callback(lambda _: stop.set())
    try:
        await daemon.run(stop, flush=flush)
    finally:
        if task.cancel():
            await asyncio.wait([task])
            companion.close()
    if not task.cancelled():
        task.result()


async def _run_to_end(herd: DemoHerd, radios: list[Radio], settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, VirtualTimeLoop)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(f"Simulating {len(herd.cows)} cows", total=herd.length_s)
        for idle_from, idle_until in (*herd.idle, (herd.length_s, 0)):
            while (left_s := idle_from - loop.time()) > 0:
                await asyncio.sleep(min(left_s, PROGRESS_EVERY_S))
                progress.update(bar, completed=loop.time())
            await asyncio.gather(*(radio.drain() for radio in radios))
            await asyncio.sleep(LAST_PAGE_S if KINDS[herd.sensor].history else 0)
            if settings.relays:  # for a cow who was between two Pis, and for the last round
                await asyncio.sleep(settings.storage.commit_every_s)
                await asyncio.gather(*(radio.drain() for radio in radios))
            loop.skip(idle_until - BEFORE_SAMPLES_S - loop.time())
