"""Runs a farm with relays in virtual time, with no broker. Its Pis can be cut off and killed."""

import asyncio
import contextlib

from gateway.daemon import Daemon
from gateway.demo.relays import DirectTransport
from gateway.radio.radio import Radio
from gateway.relay.service import Relay
from gateway.simulator.air import SimulatedAdapter
from gateway.simulator.bleak_backend import SimulatedBluetooth
from tests.support.farm import PiClock, SimulatedFarm


class RelayClock(PiClock):
    """It knows nothing of the gateway's, runs a little slow, and never learns the date."""

    def __init__(self):
        super().__init__()
        self.source, self._booted_at = None, self._loop.time()
        self.boot_id = f"booted at {self._booted_at}"

    def monotonic(self):
        return (self._loop.time() - self._booted_at) * (1 - 50e-6) + 20


class PatchyTransport(DirectTransport):
    """This transport to the relays can be made to fail."""

    def __init__(self):
        super().__init__({})
        self.cut = set()
        self.delay_s = 0  # of each answer
        self.tamper = {}  # by relay, what happens to its answers

    async def ask(self, name, request):
        if name in self.cut or name not in self.relays:
            await asyncio.sleep(15)
            return None
        answer = await super().ask(name, request)
        await asyncio.sleep(self.delay_s)
        return self.tamper.get(name, bytes)(answer)


class RelayFarm(SimulatedFarm):
    """`near(seconds)` names the Pis that hear the cows then: "barn", "parlour" or "yard"."""

    def __init__(self, folder, near, **options):
        relays = {"url": "mqtt://unused", "names": ["parlour", "yard"]}
        super().__init__(folder / "barn", relays=relays, **options)
        self.folder, self.transport, self._clocks, self._running = folder, PatchyTransport(), {}, {}
        self.adapters = {
            name: SimulatedAdapter.quick(
                rssi=lambda _, now, name=name: -60 if name in near(now) else None
            )
            for name in ("barn", "parlour", "yard")
        }
        self.barn.adapters = list(self.adapters.values())

    async def start(self, name, *, reboot=False, spool_mb=100):
        radio = Radio(self.settings.radio, SimulatedBluetooth(self.barn, [self.adapters[name]]))
        if name == "barn":
            self.clock.boot_id += "+" * reboot
            pi = self.daemon = Daemon(self.settings, radio, self.clock, transport=self.transport)
        else:
            if reboot or name not in self._clocks:
                self._clocks[name] = RelayClock()
            pi = Relay(self.folder / name, spool_mb, radio, self._clocks[name])
            self.transport.relays[name] = pi
        stop = asyncio.Event()
        self._running[name] = stop, asyncio.create_task(pi.run(stop))

    async def stop(self, name, *, killed=False):
        self.transport.relays.pop(name, None)
        stop, task = self._running.pop(name)
        task.cancel() if killed else stop.set()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def __aenter__(self):
        for name in self.adapters:
            await self.start(name)
        return self

    async def __aexit__(self, *_):
        for name in sorted(self._running):
            await self.stop(name)
