"""Checks the machine beneath herdgate: its files, disk, power and Bluetooth."""

import asyncio
import configparser
import os
import shutil
from pathlib import Path

from gateway.config import Settings
from gateway.doctor.findings import ANSWER_S, REINSTALL, Finding, Findings
from gateway.doctor.kernel import passes_on_repeats
from gateway.doctor.permissions import INSTALLED_DATA, service_account
from gateway.errors import HerdgateError
from gateway.net.settings import TlsSettings
from gateway.radio.bluetooth import BlueZ, describe

FULL_MB, LOW_MB = 50, 500  # a commit needs a few MB; an upgrade or a restore, a copy of everything


class SystemChecks:
    """The checks that need no database. Each is a method, whose name its findings carry."""

    def __init__(self, settings: Settings, settings_path: Path | None, root: Path) -> None:
        self._settings, self._settings_file, self._root = settings, settings_path, root
        self._data_dir = settings.data_dir

    def permissions(self) -> Findings:
        """Checks that the service can reach its data, settings and certificates."""
        service, folder = service_account(self._data_dir), self._data_dir
        if not service.reaches(folder):
            remedy = f"Set data_dir back to {INSTALLED_DATA}. Another disk can be mounted there."
            yield Finding("problem", f"the service is not let into {folder}", remedy)
        elif blocked := service.first_unwritable(folder):
            yield Finding(
                "problem",
                f"{service.name} cannot write {blocked}",
                f"Run `sudo chown -R {service.name}: {folder}; sudo chmod -R ug+rwX {folder}`.",
            )
        elif self._settings_file and not service.can_read(self._settings_file):
            yield Finding("problem", f"{service.name} cannot read {self._settings_file}", REINSTALL)
        else:
            yield Finding("ok", f"{service.name} can write {folder}")
        # The test of a destination cannot show this: it reads them as whoever runs the doctor.
        for file in _certificates(self._settings):
            if file.exists() and not service.can_read(file):
                remedy = "Keep it in /etc/herdgate, readable by the group herdgate."
                yield Finding("problem", f"{service.name} cannot read {file}", remedy)

    def disk(self) -> Findings:
        """Checks that the disk is writable and has room."""
        place = next(path for path in (self._data_dir, *self._data_dir.parents) if path.exists())
        free_mb = shutil.disk_usage(place).free / 1e6
        if is_read_only(place):
            yield Finding(
                "problem",
                f"{place} is read-only, as after an error on the card",
                "Restart the Pi. If it happens again, move the farm to a new card.",
            )
        elif free_mb < LOW_MB:
            yield Finding(
                "problem" if free_mb < FULL_MB else "warning",
                f"only {free_mb:.0f} MB free",
                f"Move old files out of {self._data_dir}/recordings and set-aside-*, "
                "or lower storage.detail_days.",
            )
        else:
            yield Finding("ok", f"{free_mb / 1000:.1f} GB free")

    def power(self) -> Findings:
        """Checks a Pi's supply voltage."""
        for sensor in self._root.glob("sys/class/hwmon/*"):
            if _text(sensor / "name") != "rpi_volt":
                continue
            if _text(sensor / "in0_lcrit_alarm") == "1":
                detail = "the voltage is too low, which drops adapters and damages cards"
                yield Finding("problem", detail, "Use Raspberry Pi's own power supply.")
            else:
                yield Finding("ok", "the voltage is good")

    def adapter(self) -> Findings:
        """Checks that the Bluetooth adapters are there and switched on."""
        for switch in sorted(self._root.glob("sys/class/rfkill/*")):
            if _text(switch / "type") == "bluetooth" and _text(switch / "soft") == "1":
                name = _text(switch / "name")
                if name in (self._settings.radio.adapters or [name]):
                    remedy = "Run `sudo rfkill unblock bluetooth`."
                    yield Finding("problem", f"{name} is blocked", remedy)
                    return
        wanted = self._settings.radio.adapters
        try:
            found = asyncio.run(asyncio.wait_for(BlueZ().adapters(wanted), ANSWER_S))
        except (HerdgateError, TimeoutError, EOFError) as error:
            yield Finding("problem", describe(error), "Run `sudo systemctl restart bluetooth`.")
            return
        for name, connected in found.items():
            yield Finding("ok", f"{name} is on, with {len(connected)} connected")
        if missing := [name for name in wanted if name not in found]:
            remedy = "Plug it in, or take it out of radio.adapters."
            yield Finding("problem", f"there is no {' or '.join(missing)}", remedy)
        elif not found:
            remedy = "Plug one in, or take dtoverlay=disable-bt out of /boot/firmware/config.txt."
            yield Finding("problem", "there is no Bluetooth adapter", remedy)

    def bluez(self) -> Findings:
        """Checks the settings of BlueZ that collars need."""
        main = configparser.ConfigParser(strict=False, interpolation=None)
        path = self._root / "etc/bluetooth/main.conf"
        try:
            main.read(path, encoding="latin-1")
        except configparser.Error as error:
            yield Finding("problem", str(error), f"Mend that line of {path}.")
            return
        if main.get("General", "Experimental", fallback="") != "true":
            detail = "passive scanning is off, so advertising collars lose most of their samples"
            yield Finding("warning", detail, REINSTALL)
        elif not main.has_option("LE", "ConnectionSupervisionTimeout"):
            yield Finding("warning", "a link drops after 0.4 s without a signal", REINSTALL)
        else:
            yield Finding("ok", "set up for collars")

    def kernel(self) -> Findings:
        """Checks that Linux lets a passive scan hear more than a sensor's first advertisement."""
        about = self._root / "proc/sys/kernel"
        release = _text(about / "osrelease")
        if passes_on_repeats(release, _text(about / "version")):
            yield Finding("ok", f"Linux {release}")
        else:
            detail = f"Linux {release} drops nearly all that beacons and advertising collars send"
            remedy = "Run `sudo apt update`, `sudo apt full-upgrade` and `sudo reboot`."
            yield Finding("problem", detail, f"{remedy} A Pi needs Linux 6.6.46 or newer.")


def _certificates(settings: Settings) -> set[Path]:
    peers = (*settings.destination, settings.relay, settings.relays)
    named = ((p.ca_file, p.cert_file, p.key_file) for p in peers if isinstance(p, TlsSettings))
    return {file for files in named for file in files if file}


def is_read_only(path: Path) -> bool:
    """Returns whether the file system at this path is mounted read-only."""
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def _text(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
