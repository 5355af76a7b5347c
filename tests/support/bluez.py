"""A private D-Bus with the stand-in BlueZ on it, for unmodified bleak.

    with PrivateBus() as bus, BlueZProcess(bus, collars=5, backlog_s=300) as bluez:
        subprocess.Popen(["herdgate", "run"], env=bus.environment)  # collars: bluez.addresses

To reach into the barn while it runs, use `async with stand_in(bus, barn)` instead of the process.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from gateway.radio.bluetooth import BlueZ
from gateway.simulator.bluez import StandInBlueZ
from gateway.simulator.collar import collar_address

CONFIG = """<busconfig>
  <listen>{address}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>"""  # the limits are the system bus's, such as 256 connections for a user


class _Process:
    process = None

    def _launch(self, command, **options):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
        assert self.process.stdout.readline(), f"{command} did not start"

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class PrivateBus(_Process):
    """While entered, this process too takes it for the system bus."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self.address = f"unix:path={self._folder.name}/bus"
        self._patch = pytest.MonkeyPatch()

    @property
    def environment(self):
        return {**os.environ, "DBUS_SYSTEM_BUS_ADDRESS": self.address}

    def start(self):
        config = Path(self._folder.name, "bus.conf")
        config.write_text(CONFIG.format(address=self.address))
        command = ["dbus-daemon", f"--config-file={config}", "--print-address", "--nosyslog"]
        self._launch(command, stderr=subprocess.DEVNULL)

    def __enter__(self):
        self._patch.setenv("DBUS_SYSTEM_BUS_ADDRESS", self.address)
        return super().__enter__()

    def __exit__(self, *_):
        self.kill()
        self._patch.undo()
        self._folder.cleanup()


class BlueZProcess(_Process):
    """The options are those of gateway.simulator.bluez_process. Its collars outlive `kill()`."""

    def __init__(self, bus, collars=5, **options):
        self.addresses = [collar_address(number) for number in range(collars)]
        self.started_at = time.monotonic()
        self._command = [sys.executable, "-m", "gateway.simulator.bluez_process", bus.address]
        for name, value in {"collars": collars, "started_at": self.started_at, **options}.items():
            option = f"--{name.replace('_', '-')}"
            self._command.append(option if value is True else f"{option}={value}")

    def start(self):
        self._launch(self._command)


class CountingBlueZ(BlueZ):
    """The real thing, counting the links that drop."""

    drops = 0

    def client(self, device, on_drop, *arguments, **options):
        def dropped(client):
            self.drops += 1
            on_drop(client)

        return super().client(device, dropped, *arguments, **options)


@contextlib.asynccontextmanager
async def stand_in(bus, barn):
    """Runs the stand-in BlueZ in this process."""
    bluez = StandInBlueZ(barn, bus.address)
    await bluez.start()
    try:
        yield bluez
    finally:
        bluez.close()
