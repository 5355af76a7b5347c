"""Keeps one adapter listening for advertisements, and remembers which sensors it heard."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bleak import BleakScanner
from bleak.args.bluez import BlueZScannerArgs, OrPattern
from bleak.assigned_numbers import AdvertisementDataType
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData
from bleak.exc import BleakError

from gateway.collars.kinds import KINDS, recognise
from gateway.collars.sensor import Advertisement, SensorKind
from gateway.messages.problems import problem_text
from gateway.radio.bluetooth import Bluetooth, describe, error_reason
from gateway.radio.inbox import Inbox
from gateway.radio.link import CALL_TIMEOUT_S, TrackedSensor
from gateway.reason import Reason

log = logging.getLogger(__name__)

FRESH_S = 25.0  # BlueZ forgets a device 30 s after its last advertisement
FORGET_S = 300.0
QUIET_S = 90.0  # without any advertisement, the scanner is restarted
CHECK_EVERY_S = 5.0
FIRST_POWER_CYCLE_PAUSE_S = 600.0
MAX_POWER_CYCLE_PAUSE_S = 3600.0  # the barn may simply be empty
NO_RSSI = -127
SAME_PACKET_S = 0.5  # BlueZ may report one advertisement in two ways.
# The flags that sensors advertise: limited or general discovery or neither, without classic.
ADVERTISED_FLAGS = (0x02, 0x04, 0x05, 0x06, 0x1A)


@dataclass(slots=True)
class Sighting:
    """What one adapter knows of one sensor."""

    device: BLEDevice
    kind: SensorKind
    heard_at: float = -math.inf
    rssi: int | None = None
    is_recognised: bool = True  # Otherwise its kind is only what it was assigned as.
    payload: bytes = b""
    payload_at: float = -math.inf
    failures: int = 0  # in a row, to connect and get data
    failed_at: float = -math.inf


class Scanner:
    """One adapter's scan, which restarts by itself when it hears nothing."""

    def __init__(
        self,
        adapter: str,
        bluetooth: Bluetooth,
        sensors: Mapping[str, TrackedSensor],
        inbox: Inbox,
        on_arrival: Callable[[], None],
    ) -> None:
        self.sightings: dict[str, Sighting] = {}
        self.listening = False
        self.problem: Reason | None = None
        self._adapter, self._bluetooth = adapter, bluetooth
        self._sensors, self._inbox, self._on_arrival = sensors, inbox, on_arrival
        self._now = asyncio.get_running_loop().time
        self._heard_at = -math.inf
        self._power_cycled_at, self._power_cycle_pause_s = -math.inf, 0.0

    async def run(self) -> None:
        """Scans until cancelled."""
        self._heard_at = self._now()
        try:
            while True:
                began = self._now()
                try:
                    await self._scan()
                except Exception as error:
                    values = {"adapter": self._adapter, "cause": error_reason(error)}
                    self._report(Reason("cannot-scan", values))
                    await asyncio.sleep(CHECK_EVERY_S)
                if self._heard_at < min(began, self._now() - 2 * QUIET_S):  # a restart did not help
                    await self._power_cycle()
        finally:
            self.sightings.clear()

    async def _scan(self) -> None:
        """Scans until it goes quiet, or the assigned sensors need another way of scanning."""
        passive = self._needs_every_packet()
        scanner = await self._start(passive=passive)
        started_at, self.listening = self._now(), True
        try:
            while (
                self._now() - max(self._heard_at, started_at) < QUIET_S
                and passive == self._needs_every_packet()
            ):
                await asyncio.sleep(CHECK_EVERY_S)
                self._forget_absent()
        finally:
            self.listening = False
            with contextlib.suppress(Exception):  # starting the next one tells what is wrong
                async with asyncio.timeout(CALL_TIMEOUT_S):
                    await scanner.stop()

    async def _start(self, *, passive: bool) -> BleakScanner:
        """Starts a passive scan if one is needed. In an active one the controller drops repeats."""
        problem = None
        if passive:
            try:
                return await self._start_with(_patterns(), problem)
            except BleakError:
                problem = Reason("no-passive-scan", {"adapter": self._adapter})
        return await self._start_with([], problem)

    async def _start_with(self, patterns: list[OrPattern], problem: Reason | None) -> BleakScanner:
        options = BlueZScannerArgs(adapter=self._adapter, or_patterns=[*patterns])
        # It keeps nothing out. Without it, a newer BlueZ tells only of changes of 8 dB.
        options["filters"] = {"RSSI": NO_RSSI}
        mode = "passive" if patterns else "active"
        scanner = self._bluetooth.scanner(self._advertised, scanning_mode=mode, bluez=options)
        async with asyncio.timeout(CALL_TIMEOUT_S):
            await scanner.start()
        self._report(problem)
        return scanner

    def _needs_every_packet(self) -> bool:
        kinds = (sensor.kind for sensor in self._sensors.values())
        return any(kind.worn and kind.link == "advertising" for kind in kinds)

    def _advertised(self, device: BLEDevice, data: AdvertisementData) -> None:
        self._heard_at = now = self._now()
        address = device.address
        sensor, sighting = self._sensors.get(address), self.sightings.get(address)
        # A beacon's first frame may be another, and a tag that was away may have new firmware.
        if sighting is None or not sighting.is_recognised or now - sighting.heard_at > FRESH_S:
            name = data.local_name or ""
            heard = Advertisement(
                name, data.service_uuids, data.manufacturer_data, data.service_data
            )
            recognised = recognise(heard)
            if (kind := recognised or (sensor.kind if sensor else None)) is None:
                return
            sighting = self.sightings[address] = sighting or Sighting(device, kind)
            sighting.kind, sighting.is_recognised = kind, recognised is not None
        arrived = now - sighting.heard_at > FRESH_S
        sighting.device, sighting.heard_at = device, now
        if data.rssi != NO_RSSI:
            sighting.rssi = data.rssi
        if sensor is None:
            return
        sensor.rssi = sighting.rssi
        if sensor.link is None:  # BlueZ also reports a linked device's changes of state this way
            sensor.heard_at = now
        if (kind := sensor.kind).link != "advertising":
            if arrived:
                self._on_arrival()
        elif kind.company_id is not None:
            payload = data.manufacturer_data.get(kind.company_id)
            if payload and payload != sighting.payload:
                sighting.payload = payload
                # A packet that finds no room must not count as seen.
                if not sensor.is_new or self._inbox.full or sensor.is_new(payload, now):
                    self._inbox.put(address, now, payload)
        elif (payload := data.service_data.get(kind.data_uuid)) and (
            # With no counter in it, the same payload again may be the next sample of a still cow.
            payload != sighting.payload or now - sighting.payload_at > SAME_PACKET_S
        ):
            sighting.payload, sighting.payload_at = payload, now
            self._inbox.put(address, now, payload)

    def _forget_absent(self) -> None:
        long_ago = self._now() - FORGET_S
        for address in [a for a, seen in self.sightings.items() if seen.heard_at < long_ago]:
            if (sensor := self._sensors.get(address)) is None or sensor.link is None:
                del self.sightings[address]

    async def _power_cycle(self) -> None:
        """Restarts the adapter. That drops every link, so an assigned sensor must be missing."""
        now = self._now()
        if now - self._power_cycled_at < self._power_cycle_pause_s:
            return
        if all(s.link or now - s.heard_at < QUIET_S for s in self._sensors.values()):
            return
        if self._heard_at > self._power_cycled_at + QUIET_S:  # a new silence
            self._power_cycle_pause_s = FIRST_POWER_CYCLE_PAUSE_S
            log.info("%s hears nothing. Switching it off and on, in case.", self._adapter)
        else:
            self._power_cycle_pause_s = min(2 * self._power_cycle_pause_s, MAX_POWER_CYCLE_PAUSE_S)
        self._power_cycled_at = now
        try:
            async with asyncio.timeout(4 * CALL_TIMEOUT_S):
                await self._bluetooth.power_cycle(self._adapter)
        except Exception as error:
            log.debug("%s could not be power-cycled: %s", self._adapter, describe(error))

    def _report(self, problem: Reason | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s", problem_text(problem))
        self.problem = problem


def _patterns() -> list[OrPattern]:
    """Returns the patterns of a passive scan, which must find every kind of sensor.

    BlueZ 5.66 crashes on more than seven. Beacons that send service data are found by their flags.
    """
    types = AdvertisementDataType
    companies = sorted({kind.company_id for kind in KINDS.values() if kind.company_id is not None})
    return [
        *(OrPattern(0, types.FLAGS, bytes([flags])) for flags in ADVERTISED_FLAGS),
        *(
            OrPattern(0, types.MANUFACTURER_SPECIFIC_DATA, company.to_bytes(2, "little"))
            for company in companies
        ),
    ]
