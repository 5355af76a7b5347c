"""Faults that the real bluetoothd showed, in a form that needs no virtual machine."""

import asyncio
import gc
from contextlib import closing

import psutil

from gateway.collars.sensor import Advertisement
from gateway.radio import scanner
from gateway.simulator.beacons import SimulatedBeacon
from gateway.simulator.bluez import StandInBlueZ
from gateway.simulator.collar import collar_address
from gateway.simulator.counting import CountingMotion
from gateway.simulator.sensors import SimulatedCowBhave
from tests.support.barn import Ledger, collars, fetched, quick_barn, running
from tests.support.mosquitto import until


class RssiFilteringBlueZ(StandInBlueZ):
    """An active scan tells of a steady signal only if its filter names one."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._methods["SetDiscoveryFilter"] = self._set_filter

    async def _set_filter(self, call):
        self.filter = call.body[0]

    def _heard(self, adapter_path, device, heard, rssi):
        path = f"{adapter_path}/dev_{device.address.replace(':', '_')}"
        self._heard_at[path] = self._air.now()
        if path not in self._objects or "RSSI" in self.filter:
            super()._heard(adapter_path, device, heard, rssi)


class SlowBlueZ(StandInBlueZ):
    """It never finds the services, and answers Disconnect before the link is down."""

    tries = 0

    async def _disconnect(self, call):
        if link := self._adapter(call).links.get(call.path[-17:].replace("_", ":")):
            asyncio.get_running_loop().call_later(0.05, link.close)

    def _change(self, path, interface, **changed):
        if "ServicesResolved" in changed and changed["ServicesResolved"].value:
            self.tries += 1
        else:
            super()._change(path, interface, **changed)


async def test_a_collar_that_bluez_knows_already_is_heard(bus):
    (collar,) = collars(1, backlog_s=10)
    tag = SimulatedCowBhave(collar_address(9), CountingMotion(25))
    with closing(StandInBlueZ(quick_barn([collar, tag]), bus.address)) as bluez:
        await bluez.start()
        bluez._heard("/org/bluez/hci0", collar, collar.advertisement(0), -50)
        async with running(None, [collar, tag]) as radio:
            await fetched(radio, Ledger([collar]), 10)


async def test_a_beacon_whose_frame_never_changes_is_heard_again_and_again(bus):
    beacon, packets = SimulatedBeacon(collar_address(9), kind="minew"), []
    beacon.advertise_every_s = 0.6
    with closing(StandInBlueZ(quick_barn([beacon]), bus.address)) as bluez:
        await bluez.start()
        async with running(None, [beacon]) as radio:
            await until(lambda: packets.extend(radio.take().get(beacon.address, ())) or packets[2:])
    assert len({packet.data for packet in packets}) == 1


class CountingTag(SimulatedCowBhave):
    """A tag whose payloads are the numbers from 1 up."""

    advertise_every_s, sent = 0.05, 0

    def advertisement(self, now):
        self.sent += 1
        return Advertisement("", (), {self.kind.company_id: self.sent.to_bytes(4)})


async def test_a_flood_of_payloads_arrives_whole_and_in_order_without_a_growing_delay(bus):
    tags = [CountingTag(collar_address(number), CountingMotion(25)) for number in range(100)]
    heard = {tag.address: [] for tag in tags}

    def fewest_heard():
        for address, packets in radio.take().items():
            heard[address] += [int.from_bytes(packet.data) for packet in packets]
        return min(map(len, heard.values()))

    with closing(StandInBlueZ(quick_barn(tags), bus.address)) as bluez:
        await bluez.start()
        async with running(None, tags) as radio:
            await until(lambda: fewest_heard() >= 40)
            assert tags[0].sent < 2 * len(heard[tags[0].address])
    assert all(each == list(range(1, len(each) + 1)) for each in heard.values())


async def test_collars_connect_at_once_while_the_bus_is_read_in_batches(bus):
    herd = collars(5, backlog_s=10)
    tags = [CountingTag(collar_address(number), CountingMotion(25)) for number in (8, 9)]
    barn = quick_barn(herd + tags)
    with closing(StandInBlueZ(barn, bus.address)) as bluez:
        await bluez.start()
        async with running(None, tags) as radio:
            await until(lambda: radio._bluetooth._reader and radio._bluetooth._reader._paused)
            radio.watch({each.address: each.kind for each in herd + tags})
            await fetched(radio, Ledger(herd), 10)
            assert barn.adapters[0].connects == len(barn.links) == len(herd)


async def test_a_tag_is_heard_after_bluez_forgot_it_and_after_the_adapter_was_away(bus):
    tag = CountingTag(collar_address(9), CountingMotion(25))
    barn = quick_barn([tag])

    async def heard_thrice():
        packets, _earlier = [], radio.take()
        await until(lambda: packets.extend(radio.take().get(tag.address, ())) or packets[2:])

    with closing(StandInBlueZ(barn, bus.address)) as bluez:
        await bluez.start()
        async with running(None, [tag]) as radio:
            await heard_thrice()
            bluez._remove(*bluez._heard_at)
            await heard_thrice()
            await radio._stop(list(radio._adapters))
            await heard_thrice()
            assert radio.nearby()[0].age_s < 1


async def test_a_cow_that_lies_still_is_heard(bus):
    herd = (collar,) = collars(1, backlog_s=10)
    with closing(RssiFilteringBlueZ(quick_barn(herd), bus.address)) as bluez:
        await bluez.start()
        bluez._heard("/org/bluez/hci0", collar, collar.advertisement(0), -50)
        async with running(None, herd) as radio:
            await fetched(radio, Ledger(herd), 10)


async def test_connects_that_time_out_leave_no_log_line_or_descriptor(bus, caplog, monkeypatch):
    monkeypatch.setattr("gateway.radio.link.CONNECT_TIMEOUT_S", 0.1)
    herd = collars(10)
    with closing(SlowBlueZ(quick_barn(herd, slots=10), bus.address)) as bluez:
        await bluez.start()
        async with running(None, herd):
            await until(lambda: bluez.tries)
            descriptors = psutil.Process().num_fds()
            await until(lambda: bluez.tries >= 8)
            assert psutil.Process().num_fds() <= descriptors + 3
            gc.collect()  # a failed future is logged only now
            assert [line for line in caplog.messages if "BlueZ version" not in line] == []


def test_a_passive_scan_has_no_more_patterns_than_bookworms_bluez_survives():
    assert len(scanner._patterns()) <= 7
