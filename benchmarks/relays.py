"""Feeds one gateway a large herd through relays, in real time, and measures the gateway's process.

python -m benchmarks.relays [--cows 2000] [--relays 10] [--minutes 10]
    [--outage-minutes 0] [--link connected]

`herdgate run`, Mosquitto and the relays are real, with storage, alerts, the page and an MQTT
destination on, and a fortnight of history. The relays' radios are synthetic, and each cow is heard
by one of them. A connected collar sends ten samples once a second, which is more packets than
collars that take turns would make. With an outage, the sensors have been sending for that long when
the gateway starts.
"""

import argparse
import asyncio
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.farm import BenchmarkFarm, running_farm
from benchmarks.synthetic_radio import KINDS, SyntheticRadio, make_motions
from gateway.collars.herdtag_wire import PAGE_S
from gateway.config import RelaySettings, load_settings
from gateway.net.thread import NetworkThread
from gateway.relay.service import Relay, relay_endpoint
from gateway.services.clock import Clock
from gateway.store.status import last_status
from tests.support.bluez import BlueZProcess, PrivateBus
from tests.support.farm import HERDGATE

WARM_UP_S = 120


class RewoundClock(Clock):
    """A clock that can be set back, to make batches that look old."""

    behind_s = 0.0

    def monotonic(self) -> float:
        return super().monotonic() - self.behind_s


async def simulate_outage(
    outage_s: int, relay: Relay, radio: SyntheticRadio, clock: RewoundClock
) -> None:
    """Leaves a batch for each minute of the outage, dated as if it had been made then."""
    began = radio.began
    for radio.until_s in range(60, outage_s + 1, 60):
        clock.behind_s = outage_s - radio.until_s
        radio.began = began + clock.behind_s
        await relay.seal()
    radio.until_s = float("inf")


async def measure(farm: BenchmarkFarm, environment: dict, options) -> None:
    """Runs the relays and the gateway, and prints the share of time observed."""
    names, file = [f"relay-{number}" for number in range(options.relays)], farm.file
    file.write_text(f'{file.read_text()}[relays]\nurl = "{farm.broker_url}"\nnames = {names}\n')
    folder, history_s = file.parent, farm.observed_s(0)
    settings, moves, stop = load_settings(file), make_motions(options.link), asyncio.Event()
    began, outage_s = time.monotonic() - options.outage_minutes * 60, options.outage_minutes * 60
    radios = [
        SyntheticRadio(
            range(n + 1, options.cows + 1, len(names)), options.link, moves, time.monotonic, began
        )
        for n in range(len(names))
    ]
    with closing(NetworkThread()) as network:
        tasks = []
        for name, radio in zip(names, radios, strict=True):
            relay = Relay(folder / name, 2000, radio, clock := RewoundClock())
            tasks.append(asyncio.create_task(relay.run(stop)))
            await relay.started.wait()
            await simulate_outage(outage_s, relay, radio, clock)
            own = RelaySettings(url=farm.broker_url, name=name)
            network.keep_running(name, relay_endpoint(settings, own, relay).run)
        with subprocess.Popen([*HERDGATE, "run", "--config", file], env=environment) as gateway:
            try:
                await watch(psutil.Process(gateway.pid), farm, options)
            finally:
                for radio in radios:
                    radio.until_s = int(time.monotonic() - began)
                gateway.terminate()
                await asyncio.to_thread(gateway.wait)
        stop.set()
        await asyncio.gather(*tasks)
    # A herdtag holds back the page that it is still filling.
    sent_s = sum(radio.pages_sent for radio in radios) * PAGE_S or radios[0].until_s * options.cows
    print(f"stored: {(farm.observed_s(0) - history_s) / sent_s:.2%} of the time that was sent")


async def watch(gateway: psutil.Process, farm: BenchmarkFarm, options) -> None:
    """Prints the gateway's CPU time and peak memory."""

    def cpu_s() -> float:
        return sum(gateway.cpu_times()[:2])

    began = time.monotonic()
    if options.outage_minutes:
        while not (r := last_status(farm.db).relays) or any(
            each.backlog_bytes or not each.heard_at for each in r.values()
        ):
            await asyncio.sleep(1)
        print(f"caught up in {time.monotonic() - began:.0f} s, on {cpu_s():.0f} s of CPU")
    else:
        await asyncio.sleep(WARM_UP_S)
    if options.minutes:
        began, cpu_before_s = time.monotonic(), cpu_s()
        for _ in range(options.minutes):
            await asyncio.sleep(60)
            await asyncio.to_thread(farm.browse, ["/"])
        print(f"CPU: {(cpu_s() - cpu_before_s) / (time.monotonic() - began):.3f} of a core")
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.pid}/status").read_text())[1]
    now_mb, peak_mb = gateway.memory_info().rss / 1e6, int(peak_kib) * 1024 / 1e6
    print(f"{options.cows} cows: {now_mb:.0f} MB, and {peak_mb:.0f} MB at most")


def main() -> None:
    """Reads the options and runs the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"cows": 2000, "relays": 10, "minutes": 10, "outage-minutes": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--link", choices=KINDS, default="connected")
    options = parser.parse_args()
    history_until = (time.time() - options.outage_minutes * 60) // 900 * 900 - 900
    with (
        running_farm(options.cows, KINDS[options.link], history_until) as farm,
        PrivateBus() as bus,
        BlueZProcess(bus, collars=0),
    ):
        asyncio.run(measure(farm, bus.environment, options))


if __name__ == "__main__":
    main()
