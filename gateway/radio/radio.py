"""Gathers the packets of the assigned sensors, through all adapters.

It never decodes samples and never gives up. All its times are the event loop's. Its methods
belong to the loop's thread.
"""

import asyncio
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType

from gateway.collars.sensor import AckPosition, Packet, SensorKind
from gateway.errors import HerdgateError
from gateway.messages.problems import combine, problem_text
from gateway.radio.adapter import Adapter
from gateway.radio.bluetooth import Bluetooth, BlueZ, describe, error_reason
from gateway.radio.health import STARTING, NearbySensor, RadioHealth
from gateway.radio.inbox import Inbox
from gateway.radio.link import CALL_TIMEOUT_S, TrackedSensor
from gateway.radio.progress import FetchProgress
from gateway.radio.scanner import FRESH_S
from gateway.radio.settings import RadioSettings
from gateway.radio.slots import Slots
from gateway.reason import Reason

log = logging.getLogger(__name__)

INSPECT_EVERY_S = 5.0
INSPECTION_TIMEOUT_S = 30.0  # may have to wait for a power cycle
DRAIN_TIMEOUT_S = 900.0  # a round of the largest herd, with time to spare
DRAIN_CHECK_EVERY_S = 0.25
IN_REACH_S = 60.0  # a drain waits this long for a collar whose advertisements are being lost


class Radio:
    """The interface to Bluetooth that a gateway or a relay uses."""

    def __init__(self, settings: RadioSettings, bluetooth: Bluetooth | None = None) -> None:
        self._settings, self._bluetooth = settings, bluetooth or BlueZ()
        self._sensors: dict[str, TrackedSensor] = {}
        self._ack_positions: dict[str, AckPosition] = {}
        self._inbox = Inbox()
        self._adapters: dict[Adapter, asyncio.Task[None]] = {}
        self._problem: Reason | None = STARTING
        self._reported_waiting: set[str] = set()

    async def run(self) -> None:
        """Works until cancelled, then disconnects, which takes 7 s at the worst."""
        try:
            while True:
                await self._inspect()
                self._report_waiting()
                await asyncio.sleep(INSPECT_EVERY_S)
        finally:
            await self._stop(list(self._adapters))

    def watch(self, sensors: Mapping[str, SensorKind]) -> None:
        """Sets all the assigned sensors, by address in capitals. Nothing else is connected to."""
        for address, sensor in list(self._sensors.items()):
            if sensors.get(address) != sensor.kind:
                del self._sensors[address]
                if sensor.link:
                    sensor.link.end()
        for address, kind in sensors.items():
            if address not in self._sensors:
                self._sensors[address] = TrackedSensor(address, kind)
                self._restart_fetching(self._sensors[address])
        self._wake()

    def take(self) -> dict[str, Sequence[Packet]]:
        """Returns everything heard since the last call, by address."""
        for adapter in self._adapters:
            for link in adapter.links.values():
                link.flush()
        return self._inbox.take()

    def confirm(self, ack_positions: Mapping[str, AckPosition]) -> None:
        """Records what is safely stored. At its next visit a collar is told to forget it."""
        self._ack_positions.update(ack_positions)
        for address, ack in ack_positions.items():
            if (sensor := self._sensors.get(address)) and sensor.progress:
                sensor.progress.confirm(ack)

    def rewind(self, addresses: Iterable[str]) -> None:
        """Takes again from these sensors all that is not stored, after packets were lost."""
        for address in addresses:
            if sensor := self._sensors.get(address):
                self._restart_fetching(sensor)

    async def drain(self, timeout_s: float = DRAIN_TIMEOUT_S) -> bool:
        """Fetches what the buffered collars in reach hold now. Returns False if time ran out."""
        now = asyncio.get_running_loop().time
        began = now()
        collars = [sensor for sensor in self._sensors.values() if sensor.progress]
        for collar in collars:
            collar.wanted_at = began
        self._wake()
        while True:
            await asyncio.sleep(DRAIN_CHECK_EVERY_S)
            collars = [collar for collar in collars if collar.fetched_at < began]
            if not any(self._in_reach(collar, now()) for collar in collars):
                return True
            if now() - began >= timeout_s:
                return False

    def nearby(self) -> list[NearbySensor]:
        """Returns the sensors heard in the last five minutes, assigned or not, strongest first."""
        found: dict[str, NearbySensor] = {}
        for adapter in self._adapters:
            now = asyncio.get_running_loop().time()
            for address, seen in adapter.scanner.sightings.items():
                age_s = 0.0 if address in adapter.links else now - seen.heard_at
                this = NearbySensor(address, seen.kind.name, seen.rssi, age_s)
                found[address] = min(this, found.get(address, this), key=_fresh_and_strong)
        return sorted(found.values(), key=_fresh_and_strong)

    def health(self) -> RadioHealth:
        """Returns the state of the radio and its adapters."""
        adapters = tuple(adapter.health() for adapter in self._adapters)
        problems = [self._problem, *(adapter.problem for adapter in adapters)]
        working = any(a.scanner.listening or not a.scanner.problem for a in self._adapters)
        rssi = {address: s.rssi for address, s in self._sensors.items() if s.rssi is not None}
        return RadioHealth(
            working=working,
            problem=combine(problems, "; "),
            adapters=adapters,
            waiting=tuple(sorted(self._waiting())),
            rssi=MappingProxyType(rssi),
            dropped_packets=self._inbox.dropped,
        )

    def _restart_fetching(self, sensor: TrackedSensor) -> None:
        """Forgets what was received from a sensor and is not known to be stored."""
        if history := sensor.kind.history:
            sensor.is_new = history.repeat_filter()
        if memory := sensor.kind.memory:
            if sensor.link:
                sensor.link.end()
            sensor.progress = FetchProgress(memory, self._ack_positions.get(sensor.address))

    async def _inspect(self) -> None:
        """Follows adapters as they come and go, and closes links that nobody is using."""
        chosen, problem = self._settings.adapters, None
        try:
            async with asyncio.timeout(INSPECTION_TIMEOUT_S):
                found = await self._bluetooth.adapters(chosen)
        except Exception as error:
            found, problem = {}, error_reason(error)
        if missing := [name for name in chosen if name not in found]:
            problem = problem or Reason("named-adapter-missing", {"adapters": ", ".join(missing)})
        elif not found:
            problem = problem or Reason("no-adapter")
        # A killed gateway leaves its links up, and a connected collar does not advertise.
        stale = [
            address
            for address in set().union(*found.values())
            if (sensor := self._sensors.get(address)) and sensor.link is None
        ]
        await self._stop([a for a, t in self._adapters.items() if a.name not in found or t.done()])
        await asyncio.gather(*map(self._close_stale_link, stale))
        for name in sorted(found.keys() - {adapter.name for adapter in self._adapters}):
            self._start(name)
        if problem and problem != self._problem:
            log.warning("Bluetooth is not working, and is tried again: %s", problem_text(problem))
        elif problem != self._problem:
            log.info("Bluetooth works, through %s.", ", ".join(found))
        self._problem = problem

    def _start(self, name: str) -> None:
        slots = Slots(self._settings.max_connections)
        adapter = Adapter(name, self._bluetooth, self._sensors, self._inbox, slots, self._adapters)
        self._adapters[adapter] = asyncio.create_task(adapter.run(), name=f"radio {name}")

    async def _stop(self, adapters: Collection[Adapter]) -> None:
        tasks = [self._adapters[adapter] for adapter in adapters]
        for timeout_s in (
            CALL_TIMEOUT_S + 1,
            1,
        ):  # the second cancel breaks off a clean-up that hangs
            if running := [task for task in tasks if task.cancel()]:
                await asyncio.wait(running, timeout=timeout_s)
        for adapter in adapters:
            task = self._adapters.pop(adapter)
            if task.done() and not task.cancelled():
                log.error("%s failed and starts again.", adapter.name, exc_info=task.exception())

    async def _close_stale_link(self, address: str) -> None:
        try:
            async with asyncio.timeout(CALL_TIMEOUT_S):
                await self._bluetooth.close_stale_link(address)
        except Exception as error:
            log.debug("The stale link to %s stays: %s", address, describe(error))

    def _wake(self) -> None:
        for adapter in self._adapters:
            adapter.wakeup.wake()
            for link in adapter.links.values():
                link.wake()

    def _in_reach(self, collar: TrackedSensor, now: float) -> bool:
        if self._sensors.get(collar.address) is not collar or self._inbox.full:
            return False
        if collar.link and collar.link.connected:
            return True
        return now - collar.heard_at < IN_REACH_S and not all(
            adapter.has_given_up(collar.address) for adapter in self._adapters
        )

    def _waiting(self) -> set[str]:
        refused: set[str] = set()
        accepted: set[str] = set()
        for adapter in self._adapters:
            (refused if adapter.has_no_slot_for_streams() else accepted).update(
                adapter.waiting_streams()
            )
        return refused - accepted

    def _report_waiting(self) -> None:
        if newly := self._waiting() - self._reported_waiting:
            self._reported_waiting |= newly
            log.warning(
                "No connection is free for %s, so nothing is recorded from them. "
                "Add a USB Bluetooth adapter.",
                ", ".join(sorted(newly)),
            )


async def survey(settings: RadioSettings, seconds: float) -> list[NearbySensor]:
    """Returns the sensors that are heard within some seconds, without connecting to any."""
    radio = Radio(settings)
    running = asyncio.create_task(radio.run())
    try:
        while radio.health().problem == STARTING:
            await asyncio.sleep(0.01)
        if radio.health().working:
            await asyncio.sleep(seconds)
        if not (health := radio.health()).working:
            cause = health.problem and problem_text(health.problem)
            raise HerdgateError(f"Bluetooth does not work: {cause}")
        return radio.nearby()
    finally:
        running.cancel()
        await asyncio.wait([running])


def _fresh_and_strong(sensor: NearbySensor) -> tuple[bool, int]:
    return sensor.age_s > FRESH_S, -(sensor.rssi or -127)
