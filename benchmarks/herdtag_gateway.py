"""Measures what the real daemon makes of herdtags, in simulated time.

python -m benchmarks.herdtag_gateway [milkings] [in-range] [pasture] [--cows 1000]

`milkings` and `in-range` run the radio too, and lose 30 % of the advertisements. `pasture` gives a
large herd ten hours to catch up on, and times each commit. Its radio is synthetic.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.daemon_stall import stalls_ms
from benchmarks.farm import running_farm
from benchmarks.synthetic_radio import SteadyRadio, make_motions
from gateway.config import load_settings
from gateway.daemon import Daemon
from gateway.services.clock import Clock
from gateway.services.reports import Report
from gateway.simulator import virtual_time
from gateway.simulator.herdtag import SimulatedHerdtag
from gateway.store.alerts import attention_list
from gateway.store.summaries import totals
from tests.support.farm import START, SimulatedFarm, until

HOUR_S, DAY_S, MILKING_S = 3600, 86_400, 2700
LOST = 0.3
AWAY_S, BACK_S = 10 * HOUR_S, 300


def tagged_farm(folder: str, cows: int) -> SimulatedFarm:
    """Returns a farm whose cows wear herdtags, and whose adapter loses advertisements."""
    farm = SimulatedFarm(Path(folder), cows=cows, seconds=9 * DAY_S, collar=SimulatedHerdtag)
    farm.barn.adapters[0].loss = LOST
    return farm


async def milkings(folder: str, cows: int = 6) -> None:
    """Prints how much of the last day is known of cows that are heard only at milking."""
    farm = tagged_farm(folder, cows)
    apart_s = {tag.address: (12, 10, 8)[n % 3] * HOUR_S for n, tag in enumerate(farm.collars)}

    def rssi(address: str, now: float) -> int | None:
        return -60 if min(now % DAY_S, (now - apart_s[address]) % DAY_S) < MILKING_S else None

    farm.barn.adapters[0].rssi = rssi
    async with farm.running():
        for day in (1, 2):
            await until(day * DAY_S + MILKING_S + 60)
            end = START + day * DAY_S + MILKING_S
            shares = [each.observed_min / 1440 for each in totals(farm.db, end - DAY_S, end)]
            print(
                f"day {day}: {np.mean(shares):.1%} of the last 24 h is observed as the milking "
                f"ends, {min(shares):.1%} for the worst cow; {len(attention_list(farm.db))} alerts"
            )


async def in_range(folder: str, cows: int = 60) -> None:
    """Prints how far a report is behind, in a herd whose labels are deferred."""
    farm, behind_s = tagged_farm(folder, cows), []
    async with farm.running():
        for now in range(600, 2 * HOUR_S, 4):
            await until(now)
            behind_s += [now - row[2] * 60 for row in Report(farm.db).rows()]
    print(f"{cows} cows in range: {np.mean(behind_s):.0f} s behind, {max(behind_s):.0f} s at most")


async def pasture(cows: int) -> None:
    """Prints, in real time, the commits and stalls while a herd comes in from ten hours away."""
    began = time.time() // 900 * 900 - AWAY_S
    with running_farm(cows, "herdtag", began) as farm:
        herd, now = range(1, cows + 1), time.monotonic
        radio = SteadyRadio(herd, "herdtag", make_motions("herdtag"), now, now() - AWAY_S)
        radio.heard_from_s = AWAY_S
        daemon, stop = Daemon(load_settings(farm.file), radio, Clock()), asyncio.Event()
        commit, took_s, waits_s, taken_at = daemon._collector.commit, [], [], [now()]

        def timed(*arguments, **options) -> bool:
            cpu_s = time.thread_time()
            taken_at.append(now())
            saved = commit(*arguments, **options)
            took_s.append(time.thread_time() - cpu_s)
            waits_s.append(now() - taken_at[-2])
            return saved

        daemon._collector.commit = timed
        running = asyncio.create_task(daemon.run(stop))
        await daemon.started.wait()
        late = await stalls_ms(asyncio.create_task(asyncio.sleep(BACK_S)))
        stop.set()
        await running
        hours = farm.observed_s(began) / cows / HOUR_S
        print(f"{cows} cows, {BACK_S} s after coming in: {hours:.1f} h of each are stored")
        print(f"  CPU seconds of each commit, with its alerts: {np.round(took_s, 1)}")
        print(f"  a frame waits {max(waits_s[1:]):.0f} s at most to be stored and judged")
        print(f"  the radio's loop is late by {late}")


def main() -> None:
    """Reads the options and runs the chosen cases."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["milkings", "in-range", "pasture"])
    parser.add_argument("--cows", type=int, default=1000, help="for pasture")
    options = parser.parse_args()
    for name, case in (("milkings", milkings), ("in-range", in_range)):
        if name in options.cases:
            with tempfile.TemporaryDirectory() as folder:
                virtual_time.run(case(folder))
    if "pasture" in options.cases:
        asyncio.run(pasture(options.cows))


if __name__ == "__main__":
    main()
