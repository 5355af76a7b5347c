"""Reads BlueZ's messages in batches, and passes on the advertisements that bleak would miss.

Waking for a lone message costs several times what the message does. So while many are coming,
they wait in the socket for a moment. That takes private attributes of asyncio, dbus-fast and bleak.
"""

import asyncio
import math
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bleak.backends.bluezdbus import defs
from bleak.backends.bluezdbus.manager import BlueZManager
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData
from dbus_fast import Message, MessageFlag

from gateway.collars.kinds import KINDS

MIN_PAUSE_S, MAX_PAUSE_S = 0.01, 0.1  # Decoders allow for five times as much jitter.
MIN_MESSAGES_PER_S = 25  # Fewer would make batches of one or two.
BATCH_MESSAGES = 150  # The pause shrinks to keep to this, as the socket holds about 270.
MAX_READS = 32  # These take 8 kB each. The event loop then gets a turn.
CHANGE_FOLLOWS_S = 0.09  # BlueZ signals an advertisement's new data just after its DeviceFound.
ADVERTISING_COMPANIES = {kind.company_id for kind in KINDS.values() if kind.company_id}
_NO_REPLY = MessageFlag.NO_REPLY_EXPECTED

Listener = Callable[[BLEDevice, AdvertisementData], None]


class BusReader:
    """Takes over the reading of the bus of bleak's manager, until that bus is closed."""

    def __init__(self, manager: BlueZManager) -> None:
        assert manager._bus
        self._manager, self.bus = manager, manager._bus
        self._loop = asyncio.get_running_loop()
        self._fd = self.bus._fd or 0
        # A bus that was told to disconnect is closed only once its end has been read.
        self._closed = self.bus._disconnect_future.done
        selector = self._loop._selector  # type: ignore[attr-defined]
        self._read_some = selector.get_key(self._fd).data[0]._callback
        self._socket = select.poll()
        self._socket.register(self._fd, select.POLLIN)
        self._per_s, self._read_at = 0.0, self._loop.time()  # It counts messages, which fade.
        self._paused = False
        self._found: list[tuple[float, str, Any, object]] = []  # These may turn out to be repeats.
        # By path: who was last told of a tag's advertisement, and what they were told.
        self._tags: dict[Any, tuple[Listener, BLEDevice, AdvertisementData]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._prompt = 0  # the number of callers who cannot wait
        self._loop.add_reader(self._fd, self.read)
        self.bus.remove_message_handler(manager._parse_msg)
        self.bus.add_message_handler(self._handle)

    def with_shortcut(self, listener: Listener) -> Listener:
        """Returns the listener for a new scan, whose tags' next payloads need not pass bleak."""

        def listen(device: BLEDevice, data: AdvertisementData) -> None:
            if not ADVERTISING_COMPANIES.isdisjoint(data.manufacturer_data):
                self._tags[device.details["path"]] = listener, device, data
            listener(device, data)

        self._tags.clear()
        return listen

    @contextmanager
    def promptly(self) -> Iterator[None]:
        """Reads each message as it comes, within the block."""
        self._prompt += 1
        self.read()
        try:
            yield
        finally:
            self._prompt -= 1

    def read(self) -> None:
        """Handles the messages that are waiting, and decides when to look again."""
        if self._timer:
            self._timer.cancel()
        now, reads = self._loop.time(), 0
        self._per_s, self._read_at = self._per_s * math.exp(self._read_at - now), now
        while reads < MAX_READS and not self._closed() and self._socket.poll(0):
            self._read_some()
            reads += 1
        if self._closed():
            return
        if self._found:
            self._forward_repeats()
        pauses = reads > 0 and self._per_s >= MIN_MESSAGES_PER_S and not self._prompt
        if pauses and not self._paused:
            self._loop.remove_reader(self._fd)
        elif self._paused and not pauses:
            self._loop.add_reader(self._fd, self.read)
        self._paused = pauses
        if pauses or self._found:
            pause_s = min(max(BATCH_MESSAGES / (self._per_s + 1), MIN_PAUSE_S), MAX_PAUSE_S)
            self._timer = self._loop.call_later(pause_s, self.read)

    def _handle(self, message: Message) -> bool:
        """Returns whether it took a call, which spares dbus-fast a costly dispatch for each."""
        self._per_s += 1
        member = message.member
        if member == "DeviceFound":
            if (path := message.body[0]) not in self._tags:  # A tag's payload always changes.
                self._note_found(path)
            return message.flags is _NO_REPLY
        if member == "PropertiesChanged" and (tag := self._tags.get(path := message.path)):
            changed = message.body[1]
            if len(changed) == 1 and (payloads := changed.get("ManufacturerData")):
                listener, device, data = tag
                for company, payload in payloads.value.items():
                    data.manufacturer_data[company] = bytes(payload.value)
                known = self._manager._properties[path][defs.DEVICE_INTERFACE]
                known["ManufacturerData"] = data.manufacturer_data
                listener(device, data)
                return True
        elif member == "InterfacesRemoved":
            self._tags.pop(message.body[0], None)
        self._manager._parse_msg(message)
        return False

    def _note_found(self, path: str) -> None:
        """Lets a passive scan hear a sensor whose advertisement never changes.

        BlueZ tells of those only by calling DeviceFound, which bleak ignores. So a collar that is
        waiting for a connection would seem to be away until its signal changed by 8 dB, and so
        would a beacon with no counter on a cow who lies still.
        """
        device: Any = self._manager._properties.get(path, {}).get(defs.DEVICE_INTERFACE)
        if not device or not ADVERTISING_COMPANIES.isdisjoint(device.get("ManufacturerData", ())):
            return
        if known := device.get("ServiceData"):
            self._found.append((self._loop.time() + CHANGE_FOLLOWS_S, path, device, known))
        else:
            self._manager._run_advertisement_callbacks(path, device)

    def _forward_repeats(self) -> None:
        now = self._loop.time()
        unchanged = [each for each in self._found if each[2].get("ServiceData") is each[3]]
        self._found = [each for each in unchanged if each[0] > now]
        for due_at, path, device, _ in unchanged:
            if due_at <= now:
                self._manager._run_advertisement_callbacks(path, device)
