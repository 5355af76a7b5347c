"""Runs the demo's relays, and walks the cows between them."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing
from functools import cache

from gateway.config import RelaySettings, RelaysSettings, Settings
from gateway.errors import HerdgateError
from gateway.messages.problems import problem_text
from gateway.net.thread import NetworkThread
from gateway.reason import Reason
from gateway.relay.hub import BrokerTransport, RelayTransport
from gateway.relay.service import Relay, relay_endpoint
from gateway.simulator.virtual_time import VirtualTimeLoop

PLACES = ("parlour", "yard", "shed", "lane", "paddock")
RANGE = 0.75  # of the distance between two Pis, so that half of the way both hear her
WALK_S = (240, 900)  # from one Pi to the next
NO_BROKER = "mqtt://unused"


def relay_settings(count: int, url: str | None) -> RelaysSettings:
    """Returns the [relays] section for this many relays."""
    names = [*PLACES, *(f"relay-{n + 1}" for n in range(len(PLACES), count))][:count]
    return RelaysSettings.model_validate({"url": url or NO_BROKER, "names": names})


def roaming(pi: int, pis: int, seed: int) -> Callable[[str, float], int | None]:
    """Returns the signal strength at one of a row of Pis, along which each cow walks to and fro."""

    @cache
    def walk_of(address: str) -> tuple[float, float]:
        rng = random.Random(f"{seed} {address}")
        return rng.uniform(0, 2 * (pis - 1)), rng.uniform(*WALK_S)

    def rssi(address: str, now: float) -> int | None:
        start, walk_s = walk_of(address)
        distance = abs(abs(math.remainder(start + now / walk_s, 2 * (pis - 1))) - pi)
        return round(-50 - 55 * distance) if distance <= RANGE else None

    return rssi


class DirectTransport:
    """A transport to relays on the gateway's own loop, with no broker between."""

    def __init__(self, relays: Mapping[str, Relay]) -> None:
        self.relays = relays

    async def ask(self, name: str, request: bytes) -> bytes | None:
        """Passes a request to a relay, and returns its response."""
        return await self.relays[name].answer(request)

    def announce(self, sensor_list: bytes) -> None:
        """Does nothing, because the first request brings the roster too."""

    def problems(self) -> list[Reason]:
        """Returns no problems, because there is no network to fail."""
        return []


class _HeldTransport(BrokerTransport):
    """A transport that holds simulated time during each exchange, whatever the machine's speed."""

    async def ask(self, name: str, request: bytes) -> bytes | None:
        loop, answer = asyncio.get_running_loop(), asyncio.create_task(super().ask(name, request))
        return await (loop.hold(answer) if isinstance(loop, VirtualTimeLoop) else answer)

    def announce(self, sensor_list: bytes) -> None:
        """Does nothing, so that the demo leaves nothing retained on somebody's broker."""


@asynccontextmanager
async def running(settings: Settings, relays: Mapping[str, Relay]) -> AsyncIterator[RelayTransport]:
    """Runs the relays, and yields the gateway's transport to them."""
    assert settings.relays
    stop = asyncio.Event()
    tasks = [asyncio.create_task(relay.run(stop)) for relay in relays.values()]
    try:
        if settings.relays.url.get_secret_value() == NO_BROKER:
            yield DirectTransport(relays)
        else:
            with closing(NetworkThread()) as network:
                yield await _through_broker(settings, settings.relays, relays, network)
    finally:
        stop.set()
        await asyncio.gather(*tasks)


async def _through_broker(
    settings: Settings, broker: RelaysSettings, relays: Mapping[str, Relay], network: NetworkThread
) -> RelayTransport:
    transport = _HeldTransport(settings, broker, network)
    others = [
        relay_endpoint(settings, RelaySettings(url=broker.url, name=name), relay, follow=False)
        for name, relay in relays.items()
    ]
    for name, end in zip(relays, others, strict=True):
        network.keep_running(f"relay {name}", end.run)
    ends = [transport.end, *others]

    async def signed_in() -> None:
        while not all(end.connected.is_set() for end in ends):
            problems = [*(end.problem for end in ends), *network.problems.values()]
            if problem := next(filter(None, problems), None):
                raise HerdgateError(problem_text(problem))
            await asyncio.sleep(0.01)

    await asyncio.to_thread(network.submit(signed_in()).result)
    return transport
