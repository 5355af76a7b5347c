"""Unmodified bleak over a private D-Bus, on the real clock."""

import asyncio
import gc
import logging

import psutil
import pytest
from bleak import BleakClient, BleakScanner

from gateway.messages.problems import problem_text
from gateway.simulator.collar import collar_address
from gateway.simulator.counting import CountingMotion
from gateway.simulator.sensors import SimulatedCowBhave, SimulatedWitMotion
from tests.support.barn import Ledger, collars, fetched, quick_barn, running
from tests.support.bluez import BlueZProcess, CountingBlueZ, stand_in
from tests.support.mosquitto import until


async def test_every_kind_of_link_is_carried(bus):
    herd = collars(6, backlog_s=300)
    others = [
        SimulatedWitMotion(collar_address(100), CountingMotion()),
        SimulatedCowBhave(collar_address(101), CountingMotion(25)),
    ]
    barn, ledger, heard = quick_barn(herd + others, slots=3), Ledger(herd), set()
    async with stand_in(bus, barn), running(None, herd + others) as radio:
        await fetched(radio, ledger, 300)
        await until(lambda: heard.update(radio.take()) or heard >= {s.address for s in others})
        assert radio.health().problem is None
        radio.confirm(ledger.marks)
        assert await radio.drain()
        assert all(collar.confirmed == ledger.marks[collar.address].counter for collar in herd)
    assert not barn.links


async def test_a_link_left_by_a_killed_gateway_is_closed_but_not_another_programs(bus):
    ours, theirs = collars(2, backlog_s=60)
    barn = quick_barn([ours, theirs])
    async with stand_in(bus, barn):
        async with BleakScanner() as scanner:
            await until(lambda: len(scanner.discovered_devices) == 2)
        for device in scanner.discovered_devices:
            client = BleakClient(device)
            await client.connect()
            await client._backend._release_bus()  # all that a kill does
        their_link = barn.links[theirs.address]
        async with running(None, [ours]) as radio:
            await fetched(radio, Ledger([ours]), 60)
        assert their_link.open


async def test_drops_leak_no_descriptors_or_clients(bus):
    def held():
        gc.collect()
        clients = sum(issubclass(type(thing), BleakClient) for thing in gc.get_objects())
        return psutil.Process().num_fds(), clients, len(asyncio.all_tasks())

    async def after(drops):
        while bluetooth.drops < drops:
            await radio.drain()
            for link in list(barn.links.values()):
                link.close()
        await until(lambda: len(barn.links) == len(herd))
        await radio.drain()
        return held()

    herd, bluetooth = collars(10), CountingBlueZ()
    barn = quick_barn(herd, slots=10)
    async with stand_in(bus, barn), running(bluetooth, herd) as radio:
        await until(lambda: barn.links)
        before = await after(10)
        assert all(now <= then for now, then in zip(await after(60), before, strict=True))


@pytest.mark.parametrize("victim", ["bluez", "bus", "bluez, back before it is missed"])
async def test_data_flows_again_after_a_kill(bus, victim, monkeypatch):
    ledger = Ledger(herd := collars(3))
    with BlueZProcess(bus, collars=3, backlog_s=60, counting=True) as bluez:
        async with running(None, herd) as radio:
            await fetched(radio, ledger, 60)
            bluez.kill()
            if victim == "bus":
                bus.kill()
            if "missed" not in victim:
                await until(lambda: not radio.health().working)
            if victim == "bus":
                bus.start()
            bluez.start()
            back_s = asyncio.get_running_loop().time() - bluez.started_at
            await fetched(radio, ledger, 60 + back_s)


@pytest.mark.parametrize("missing", ["D-Bus", "systemctl start bluetooth"])
async def test_a_missing_bus_or_bluez_is_reported_once(bus, caplog, missing):
    if missing == "D-Bus":
        bus.kill()
    async with running(None, collars(1)) as radio:
        await until(lambda: missing in problem_text(radio.health().problem))
        descriptors = psutil.Process().num_fds()
        await asyncio.sleep(0.8)
        assert not radio.health().working
        assert psutil.Process().num_fds() <= descriptors + 2
    assert len([record for record in caplog.records if record.levelno >= logging.WARNING]) == 1


async def test_an_adapter_is_powered_on_as_soon_as_rfkill_lets_it(bus):
    herd = collars(1, backlog_s=10)
    barn = quick_barn(herd, powered=False, blocked=True)
    async with stand_in(bus, barn), running(None, herd) as radio:
        await until(lambda: "rfkill unblock" in problem_text(radio.health().problem))
        barn.adapters[0].blocked = False
        await fetched(radio, Ledger(herd), 10)


async def test_a_deaf_adapter_is_power_cycled(bus, monkeypatch):
    monkeypatch.setattr("gateway.radio.scanner.QUIET_S", 0.2)
    monkeypatch.setattr("gateway.radio.scanner.CHECK_EVERY_S", 0.1)
    monkeypatch.setattr("gateway.radio.bluetooth.POWER_OFF_S", 0.3)
    herd = collars(1, backlog_s=10)
    async with stand_in(bus, quick_barn(herd, deaf=True)), running(None, herd) as radio:
        await fetched(radio, Ledger(herd), 10)


async def test_without_passive_scanning_it_scans_actively_and_names_the_remedy(bus):
    herd, tag = collars(1, backlog_s=10), SimulatedCowBhave(collar_address(9), CountingMotion(25))
    barn = quick_barn([*herd, tag], scans_passively=False)
    async with stand_in(bus, barn), running(None, barn.devices.values()) as radio:
        await fetched(radio, Ledger(herd), 10)
        assert radio.health().working
        assert "Experimental = true" in problem_text(radio.health().problem)
