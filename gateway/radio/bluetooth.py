"""Defines what the radio needs from a Bluetooth stack, and implements it with bleak on BlueZ.

bleak cannot list or power adapters, and does not notice that bluetoothd has died. Mending that
takes private attributes of its manager, which only this file and `bus_reader` touch.
"""

import asyncio
from collections.abc import Callable, Collection
from typing import Any, Protocol

from bleak import BleakClient, BleakScanner
from bleak.backends.bluezdbus import defs
from bleak.backends.bluezdbus.manager import BlueZManager, get_global_bluez_manager
from bleak.backends.bluezdbus.utils import assert_reply
from bleak.exc import BleakBluetoothNotAvailableError, BleakDBusError
from dbus_fast import Message, Variant

from gateway.messages.problems import ProblemError, problem_text, verbatim
from gateway.radio.bus_reader import BusReader, Listener
from gateway.reason import Reason

POWER_OFF_S = 2.0  # for the controller to let go of its links


class Bluetooth(Protocol):
    """A Bluetooth stack, real or simulated."""

    @property
    def scanner(self) -> Callable[..., BleakScanner]:
        """Returns what makes its scanners."""

    @property
    def client(self) -> Callable[..., BleakClient]:
        """Returns what makes its connections."""

    async def adapters(self, only: Collection[str]) -> dict[str, set[str]]:
        """Returns the usable adapters (of `only`, unless empty), with their connected addresses.

        Raises if the stack is down or has restarted. All scanners and clients are then void.
        """

    async def close_stale_link(self, address: str) -> None:
        """Closes a link that belongs to no client of ours."""

    async def power_cycle(self, adapter: str) -> None:
        """Switches an adapter off and on."""


class _Client(BleakClient):
    """A client whose bus is read without pauses while it connects.

    bleak would take the link for lost if it had BlueZ's reply before the signal of the connection.
    """

    def __init__(self, reader: BusReader, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._reader = reader

    async def connect(self, **options: Any) -> None:
        """Connects to the device."""
        with self._reader.promptly():
            await super().connect(**options)


class BlueZ:
    """The machine's own Bluetooth stack."""

    def __init__(self) -> None:
        self._session: tuple[str | None, str] | None = None  # our name on the bus, and BlueZ's
        self._powering = asyncio.Lock()
        self._reader: BusReader | None = None

    def scanner(self, listener: Listener, **options: Any) -> BleakScanner:
        """Returns a scanner, which takes the options of bleak's."""
        assert self._reader
        return BleakScanner(self._reader.with_shortcut(listener), **options)

    def client(self, *arguments: Any, **options: Any) -> BleakClient:
        """Returns a client, which takes the arguments of bleak's."""
        assert self._reader
        return _Client(self._reader, *arguments, **options)

    async def adapters(self, only: Collection[str]) -> dict[str, set[str]]:
        """Returns the usable adapters with their connected addresses, and powers them on."""
        async with self._powering:
            manager = await self._live_manager()
            found: dict[str, set[str]] = {}
            refusal = None
            for path in sorted(manager._adapters):
                name = path.rpartition("/")[2]
                if only and name not in only:
                    continue
                try:
                    if not manager._properties[path][defs.ADAPTER_INTERFACE]["Powered"]:
                        await _set_power(manager, name, on=True)
                    found[name] = set()
                except BleakDBusError as error:
                    refusal = ProblemError("adapter-blocked", adapter=name, error=str(error))
        if refusal and not found:
            raise refusal
        for interfaces in manager._properties.values():
            if (device := interfaces.get(defs.DEVICE_INTERFACE)) and device.get("Connected"):
                found.get(device["Adapter"].rpartition("/")[2], set()).add(device["Address"])
        return found

    async def close_stale_link(self, address: str) -> None:
        """Closes a link that belongs to no client of ours."""
        from bleak_retry_connector import close_stale_connections_by_address  # seldom needed

        await close_stale_connections_by_address(address)

    async def power_cycle(self, adapter: str) -> None:
        """Switches an adapter off and on."""
        async with self._powering:
            manager = await get_global_bluez_manager()
            await _set_power(manager, adapter, on=False)
            await asyncio.sleep(POWER_OFF_S)
            await _set_power(manager, adapter, on=True)

    async def _live_manager(self) -> BlueZManager:
        """Returns bleak's manager, after checking that bluetoothd has not restarted."""
        session, self._session = self._session, None
        try:
            manager = await get_global_bluez_manager()
        except OSError as error:
            raise ProblemError("no-dbus", error=str(error)) from error
        except (BleakDBusError, BleakBluetoothNotAvailableError) as error:
            raise ProblemError("bluez-unusable", error=str(error)) from error
        assert manager._bus
        bus_daemon = "org.freedesktop.DBus"
        owner = await manager._bus.call(
            Message(bus_daemon, "/", bus_daemon, "GetNameOwner", signature="s", body=["org.bluez"])
        )
        current = (manager._bus.unique_name, owner.body[0])
        if owner.error_name or session not in (None, current):
            # bleak forgets all it knew, and tells its clients, only when its bus goes.
            manager._bus.disconnect()
            if self._reader:
                self._reader.read()
            raise ProblemError("bluez-restarted")
        self._session = current
        if not self._reader or self._reader.bus is not manager._bus:
            self._reader = BusReader(manager)
        return manager


async def _set_power(manager: BlueZManager, adapter: str, *, on: bool) -> None:
    assert manager._bus
    body: list[Any] = [defs.ADAPTER_INTERFACE, "Powered", Variant("b", on)]
    path, interface = f"/org/bluez/{adapter}", defs.PROPERTIES_INTERFACE
    request = Message(defs.BLUEZ_SERVICE, path, interface, "Set", signature="ssv", body=body)
    assert_reply(await manager._bus.call(request))


def error_reason(error: BaseException) -> Reason:
    """Returns the cause of a failure. Several of the errors that escape from bleak have no text."""
    if isinstance(error, ProblemError):
        return error.reason
    if isinstance(error, TimeoutError):
        return Reason("no-answer")
    return verbatim(str(error) or repr(error))


def describe(error: BaseException) -> str:
    """Returns the cause of a failure in words, for the log."""
    return problem_text(error_reason(error))
