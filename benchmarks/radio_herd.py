"""Finds the largest herd of buffered collars that one Pi keeps up with, in simulated time.

python -m benchmarks.radio_herd [--hours 6] [--adapters 1] [--slots 5] [--cows N ...]
"""

import argparse
import asyncio

from gateway.simulator import virtual_time
from gateway.simulator.air import SimulatedAdapter, SimulatedAir
from tests.support.barn import Ledger, collars, collect, finish, radio_in

HOLDS = 0.99  # of every cow's time


async def note_connecting(adapter, states):
    """Notes every second whether the adapter is connecting."""
    while True:
        await asyncio.sleep(1)
        states.append(adapter.connecting)


async def observed_shares(cows, options, connecting):
    """Returns the share of each cow's samples that arrive, and fills `connecting`."""
    herd = collars(cows)
    for collar in herd:
        collar.stops_at = options.hours * 3600
    adapters = [SimulatedAdapter(f"hci{n}", options.slots) for n in range(options.adapters)]
    ledger = Ledger(herd)
    async with radio_in(SimulatedAir(herd, adapters, seed=options.seed)) as radio:
        noting = asyncio.create_task(note_connecting(adapters[0], connecting))
        await collect(radio, ledger, options.hours * 3600)
        noting.cancel()
        await finish(radio, ledger, last=True)
    return [ledger.count(collar.address) / collar.taken(collar.stops_at) for collar in herd]


def holds(cows, options):
    """Prints how a herd fares, and returns whether every cow is observed enough."""
    connecting = []
    shares = virtual_time.run(observed_shares(cows, options, connecting))
    print(
        f"{cows} cows: the worst is observed {min(shares):.2%} of the time, "
        f"the mean {sum(shares) / cows:.2%}; "
        f"the adapter is connecting for {sum(connecting) / len(connecting):.0%} of it",
        flush=True,
    )
    return min(shares) >= HOLDS


def main():
    """Reads the options, and tries the herds that they name or searches for the largest."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=6)
    parser.add_argument("--adapters", type=int, default=1)
    parser.add_argument("--slots", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cows", type=int, nargs="+", help="try only these herds")
    options = parser.parse_args()
    if options.cows:
        for cows in options.cows:
            holds(cows, options)
        return
    good, bad = 0, 320 * options.adapters
    while bad - good > 5 * options.adapters:
        cows = (good + bad) // 2
        good, bad = (cows, bad) if holds(cows, options) else (good, cows)
    print(f"The largest herd that holds: {good} cows")


if __name__ == "__main__":
    main()
