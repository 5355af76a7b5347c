"""Puts the simulated air behind bleak's own scanner and client, in the same process."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any, NoReturn

from bleak import BleakClient, BleakScanner
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.client import BaseBleakClient, NotifyCallback
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData, BaseBleakScanner
from bleak.backends.service import BleakGATTService, BleakGATTServiceCollection
from bleak.exc import BleakError

from gateway.collars.sensor import Advertisement, SensorKind
from gateway.simulator.air import Connection, Scan, SimulatedAdapter, SimulatedAir
from gateway.simulator.device import Device


class SimulatedBluetooth:
    """One Pi's Bluetooth stack for `Radio`, with the given adapters or else all of them."""

    def __init__(
        self, air: SimulatedAir, adapters: Iterable[SimulatedAdapter] | None = None
    ) -> None:
        self.air = air
        self._plugged_in = air.adapters if adapters is None else list(adapters)
        self.scanner = partial(BleakScanner, backend=_Scanner, bluetooth=self)
        self.client = partial(BleakClient, backend=_Client, air=air)

    def adapter(self, name: str) -> SimulatedAdapter:
        """Returns the adapter of that name, or fails as bleak does."""
        for adapter in self._plugged_in:
            if adapter.name == name:
                return adapter
        raise BleakError(f"adapter '{name}' not found")

    async def adapters(self, only: Collection[str]) -> dict[str, set[str]]:
        """Powers the usable adapters on, and returns the addresses connected to each."""
        usable = [a for a in self._plugged_in if not a.blocked and (not only or a.name in only)]
        for adapter in usable:
            adapter.set_power(True)
        return {adapter.name: set(adapter.links) for adapter in usable}

    async def close_stale_link(self, address: str) -> None:
        """Closes the link to this address, if there is one."""
        for adapter in self._plugged_in:
            if link := adapter.links.get(address):
                link.close()

    async def power_cycle(self, adapter: str) -> None:
        """Switches an adapter off and on again."""
        self.adapter(adapter).set_power(False)
        self.adapter(adapter).set_power(True)


@contextlib.contextmanager
def _as_bleak_errors() -> Iterator[None]:
    try:
        yield
    except ConnectionError as error:
        raise BleakError(str(error)) from None


class _Scanner(BaseBleakScanner):
    def __init__(self, callback: Any, uuids: Any, scanning_mode: str, **options: Any) -> None:
        super().__init__(callback, uuids)
        bluetooth: SimulatedBluetooth = options["bluetooth"]
        self._air, self._passive = bluetooth.air, scanning_mode == "passive"
        self._adapter = bluetooth.adapter(options["bluez"].get("adapter", "hci0"))
        self._scan: Scan | None = None

    async def start(self) -> None:
        self.seen_devices = {}
        with _as_bleak_errors():
            self._scan = self._air.scan(self._adapter, self._heard, passive=self._passive)

    async def stop(self) -> None:
        if self._scan:
            self._scan.close()
            self._scan = None

    def _heard(self, device: Device, heard: Advertisement, rssi: int) -> None:
        if self._scan:
            name, uuids, address = heard.name or None, list(heard.service_uuids), device.address
            payloads = dict(heard.manufacturer_data), dict(heard.service_data)
            data = AdvertisementData(name, *payloads, uuids, None, rssi, ())
            found = self.create_or_update_device(address, address, name, self._adapter, data)
            self.call_detection_callbacks(found, data)


class _Client(BaseBleakClient):
    def __init__(self, device: BLEDevice, **options: Any) -> None:
        super().__init__(device, **options)
        self._air: SimulatedAir = options["air"]
        self._adapter: SimulatedAdapter = device.details
        self._connection: Connection | None = None

    @property
    def mtu_size(self) -> int:
        return 23  # as on BlueZ, whatever it is

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    async def connect(self, pair: bool, **options: Any) -> None:
        with _as_bleak_errors():
            async with asyncio.timeout(self._timeout):
                self._connection = await self._air.connect(self._adapter, self.address, self._lost)
        self.services = _services(self._connection.device.kind)

    async def disconnect(self) -> None:
        if self._connection:
            self._connection.close()

    async def start_notify(
        self, characteristic: BleakGATTCharacteristic, callback: NotifyCallback, **options: Any
    ) -> None:
        with _as_bleak_errors():
            await self._link().subscribe(lambda data: callback(bytearray(data)))

    async def write_gatt_char(self, characteristic: Any, data: Any, response: bool) -> None:
        with _as_bleak_errors():
            await self._link().write(bytes(data))

    async def _unsupported(self, *arguments: Any, **options: Any) -> NoReturn:
        raise BleakError("simulated sensors only notify and take writes")

    pair = unpair = stop_notify = read_gatt_char = _unsupported
    read_gatt_descriptor = write_gatt_descriptor = _unsupported

    def _link(self) -> Connection:
        if self._connection is None:
            raise BleakError("Not connected")
        return self._connection

    def _lost(self) -> None:
        self._connection = self.services = None
        if self._disconnected_callback:
            self._disconnected_callback()


def _services(kind: SensorKind) -> BleakGATTServiceCollection:
    services, service = BleakGATTServiceCollection(), BleakGATTService(None, 1, kind.service_uuid)
    services.add_service(service)
    for characteristic in (
        BleakGATTCharacteristic(None, 2, kind.notify_uuid, ["notify"], lambda: 20, service),
        BleakGATTCharacteristic(None, 3, kind.write_uuid, ["write"], lambda: 20, service),
    ):
        services.add_characteristic(characteristic)
    return services
