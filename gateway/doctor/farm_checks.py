"""Checks herdgate itself: its database, service, clock, models, backups and connections."""

import asyncio

from gateway.behaviour.bundle import load_bundle
from gateway.config import Settings
from gateway.doctor.findings import ANSWER_S, REINSTALL, Finding, Findings
from gateway.doctor.permissions import service_account
from gateway.doctor.system_checks import is_read_only
from gateway.errors import HerdgateError
from gateway.herd.days import iso_time
from gateway.messages.problems import problem_text
from gateway.net.mqtt import MqttError, connect
from gateway.net.settings import BrokerSettings
from gateway.radio.bluetooth import describe
from gateway.services import backups, model_registry
from gateway.services.clock import Clock
from gateway.store.database import FILE_NAME, Database, open_database
from gateway.store.outbox import destination_states
from gateway.store.sessions import password_hash
from gateway.store.status import last_status
from gateway.system.lock import daemon_running
from gateway.upstream.uplink import Uplink
from gateway.web.auth import is_loopback

BACKUP_OVERDUE_S = 86_400  # they are made every six hours
JOURNAL = "`journalctl -u herdgate -n 50` says more."


class FarmChecks:
    """The checks that share the database. Each is a method, whose name its findings carry."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock, self._data_dir = settings, clock, settings.data_dir
        self._db: Database | None = None  # It is set once `database` has found a sound one.

    def close(self) -> None:
        """Closes the database."""
        if self._db:
            self._db.close()

    def database(self) -> Findings:
        """Checks that the database is sound, and opens it for the later checks."""
        if not (self._data_dir / FILE_NAME).exists():
            remedy = "The service makes one when it starts."
            yield Finding("warning", f"there is none in {self._data_dir} yet", remedy)
            return
        try:
            damaged = backups.is_damaged(self._data_dir, was_backed_up=False)
        except HerdgateError as error:
            yield Finding("problem", str(error), "Install the newer version again.")
            return
        if damaged:
            remedy = "`sudo systemctl restart herdgate` sets it aside and takes the latest backup."
            yield Finding("problem", "it is damaged", remedy)
            return
        self._db = open_database(self._data_dir)
        yield Finding("ok", f"sound; {(self._data_dir / FILE_NAME).stat().st_size / 1e6:.1f} MB")

    def service(self) -> Findings:
        """Checks that the service runs, and repeats the problems that it last reported."""
        if not daemon_running(self._data_dir):
            remedy = f"Run `sudo systemctl restart herdgate`. {JOURNAL}"
            yield Finding("problem", "not running", remedy)
            return
        yield Finding("ok", "running")
        for problem in last_status(self._db).problems.values() if self._db else ():
            yield Finding("warning", f"It last reported: {problem_text(problem)}", JOURNAL)

    def broker(self) -> Findings:
        """Checks that the broker between the relays and their gateway lets this Pi in."""
        if (broker := self._settings.relay or self._settings.relays) is None:
            return
        place = f"{broker.address.host}:{broker.address.port}"
        try:
            asyncio.run(_sign_in(broker))
        except MqttError as error:
            remedy = "Check the network, the url, and `systemctl status mosquitto` where it runs."
            yield Finding("problem", f"{place}: {error}", remedy)
        else:
            yield Finding("ok", f"{place} lets this Pi in")

    def clock(self) -> Findings:
        """Checks that the time is known, and will be after a power cut."""
        clock = self._clock
        if self._db and (reading := clock.reading(self._db)):
            source, now = reading[0], clock.monotonic() + reading[1]
        elif time_source := clock.time_source():
            source, now = time_source, clock.system_time()
        else:
            yield Finding(
                "problem",
                "the time is not known, so what is heard waits for its date",
                'Connect the internet, or run `herdgate clock set "YYYY-MM-DD HH:MM"`.',
            )
            return
        detail = f"{iso_time(now, self._settings.timezone)}, from the {source}"
        if source == "user":
            yield Finding("warning", detail, "A power cut loses it. Fit a clock module.")
        else:
            yield Finding("ok", detail)

    def model(self) -> Findings:
        """Checks that the installed models load and give their known answers."""
        try:
            bundles, problem = (
                model_registry.load_installed(self._db, self._data_dir)
                if self._db
                else ({"neck": load_bundle()}, None)
            )
        except HerdgateError as error:
            yield Finding("problem", str(error), REINSTALL)
            return
        if problem:
            yield Finding(
                "problem", problem_text(problem), "Ship it again, or run `herdgate model rollback`."
            )
        else:
            in_use = ", ".join(f"{placement} {bundle.id}" for placement, bundle in bundles.items())
            yield Finding("ok", f"{in_use}; the known answers are right")

    def backup(self) -> Findings:
        """Checks that recent backups reach another disk."""
        stick, service = self._settings.storage.backup_dir, service_account(self._data_dir)
        if stick is None:
            remedy = "Plug in a USB stick named HERDGATE, and set storage.backup_dir."
            yield Finding("warning", "only on this card, so they fail when it does", remedy)
        elif not service.reaches(stick):
            remedy = "Set storage.backup_dir to a folder under /media or /mnt."
            yield Finding("problem", f"the service is not let into {stick}", remedy)
        elif not stick.is_dir() or is_read_only(stick) or not service.can_write(stick):
            remedy = "Plug the stick in. One named HERDGATE appears at /media/herdgate."
            yield Finding("problem", f"{service.name} cannot write to {stick}", remedy)
        elif not (found := backups.find_backups(stick)):
            yield Finding("ok", f"none in {stick} yet; one is made every six hours")
        else:
            made_at = found[0][0]
            detail = f"the latest in {stick} is of {iso_time(made_at, self._settings.timezone)}"
            now = self._clock.now(self._db) if self._db else None
            if now and now - made_at > BACKUP_OVERDUE_S:
                yield Finding("warning", detail, f"`herdgate backup {stick}` shows what fails.")
            else:
                yield Finding("ok", detail)

    def barn_page(self) -> Findings:
        """Checks that a page on the network has a password."""
        web = self._settings.web
        if not web.enabled:
            yield Finding("ok", "off")
        elif is_loopback(web.host):
            yield Finding("ok", f"on port {web.port}, for this computer only")
        elif self._db and password_hash(self._db):
            yield Finding("ok", f"on port {web.port}, with a password")
        elif self._db:
            detail = "it has no password, so it shows nothing"
            yield Finding("problem", detail, "Run `herdgate password`.")

    def destinations(self) -> Findings:
        """Checks that each destination answers and takes the records."""
        settings = self._settings
        if not settings.destination:
            yield Finding("ok", "none, so nothing leaves this computer")
            return
        states = {state.name: state for state in destination_states(self._db)} if self._db else {}
        errors = asyncio.run(self._try_destinations())
        for name in (destination.name for destination in settings.destination):
            state = states.get(name)
            if error := errors.get(name, state and state.last_error):
                remedy = f"Check the network and its settings, then `herdgate sync --test {name}`."
                yield Finding("problem", f"{name}: {error}", remedy)
            elif state and state.set_aside:
                remedy = "`herdgate sync --set-aside` says why."
                yield Finding("warning", f"{name} refused {state.set_aside:,} records", remedy)
            elif name in errors:
                yield Finding("ok", f"{name} answers")
            else:
                yield Finding(
                    "ok", f"{name} has no failure; `herdgate sync --test {name}` rings it"
                )

    async def _try_destinations(self) -> dict[str, str | None]:
        """Tests all destinations but phones, as a check should wake nobody."""
        settings = self._settings
        uplink = Uplink(
            self._data_dir, settings.destination, settings.farm, settings.gateway, self._clock
        )

        async def error_of(name: str) -> str | None:
            try:
                return await asyncio.wait_for(uplink.test(name), ANSWER_S)
            except TimeoutError as error:
                return describe(error)

        names = [each.name for each in settings.destination if each.kind != "phone"]
        return dict(zip(names, await asyncio.gather(*map(error_of, names)), strict=True))


async def _sign_in(broker: BrokerSettings) -> None:
    async with connect(broker):
        pass
