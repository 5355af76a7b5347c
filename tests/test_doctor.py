import asyncio
import os
import pwd
import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.doctor import checks as doctor
from gateway.doctor import farm_checks, permissions
from gateway.doctor.kernel import passes_on_repeats
from gateway.doctor.permissions import Account
from gateway.services import backups, model_registry
from gateway.services.clock import Clock
from gateway.store.database import FILE_NAME, open_database, transaction
from gateway.store.status import GatewayStatus, save_status
from gateway.system.lock import lock_data_dir
from gateway.web.password import set_password
from tests.support.bluez import BlueZProcess, PrivateBus
from tests.support.fake_pi import DEPLOY
from tests.support.farm import START, herdgate
from tests.support.mosquitto import Mosquitto
from tests.support.receiver import Receiver

NOBODY = 54321


class StoppedClock(Clock):
    source, at = "network", START

    def monotonic(self):
        return 0

    def system_time(self):
        return self.at

    def time_source(self):
        return self.source


@pytest.fixture(scope="module", autouse=True)
def bus():
    with PrivateBus() as bus, BlueZProcess(bus, collars=0, counting=True):
        yield bus


class InstalledGateway:
    """In perfect health, until a test does something to it."""

    def __init__(self, root):
        self.root, self.data, self.stick = root, root / "data", root / "stick"
        self.clock, self.config = StoppedClock(), root / "herdgate.toml"
        self.stick.mkdir()
        self.write("herdgate.toml", f'data_dir = "data"\nstorage.backup_dir = "{self.stick}"\n')
        self.write("etc/bluetooth/main.conf", "[General]\n" + (DEPLOY / "bluez.conf").read_text())
        open_database(self.data, create=True).close()
        self.daemon = ExitStack()
        self.daemon.enter_context(lock_data_dir(self.data))

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("a") as file:
            print(text, file=file)

    def device(self, folder, **files):
        for name, text in files.items():
            self.write(f"sys/class/{folder}/{name}", text)

    def change(self, how):
        with closing(open_database(self.data)) as db, transaction(db):
            how(db)

    def complaints(self):
        findings = list(doctor.examine(self.config, None, self.clock, self.root))
        assert all(bool(found.remedy) == (found.state != "ok") for _, found in findings)
        return {name: " ".join(found) for name, found in findings if found.state != "ok"}


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=made.free_bytes))
    made = InstalledGateway(tmp_path)
    made.free_bytes = 9e9
    with made.daemon:
        yield made


def damage_model(gateway):
    with closing(open_database(gateway.data)) as db:
        model_registry.install(db, gateway.data, DEPLOY.parent / "gateway/behaviour/starter")
    next(gateway.data.glob("models/*/*.onnx")).write_bytes(b"worn out")


def set_clock_by_hand(gateway):
    gateway.clock.source = None
    gateway.change(lambda db: gateway.clock.set(db, START))


def set_up(line):
    return lambda gateway: gateway.write("herdgate.toml", line)


FAULTS = {
    "settings problem Did you mean port?": set_up("web.prot = 1"),
    "disk warning 300 MB": lambda g: setattr(g, "free_bytes", 3e8),
    "disk problem 2 MB": lambda g: setattr(g, "free_bytes", 2e6),
    "power problem supply": lambda g: g.device("hwmon/hwmon1", name="rpi_volt", in0_lcrit_alarm=1),
    "database warning none": lambda g: (g.data / FILE_NAME).unlink(),
    "database problem backup": lambda g: (g.data / FILE_NAME).write_bytes(b"noise" * 999),
    "database problem newer": lambda g: g.change(lambda db: db.execute("PRAGMA user_version = 99")),
    "service problem systemctl": lambda g: g.daemon.close(),
    "service warning slot": lambda g: g.change(
        lambda db: save_status(db, GatewayStatus(problems={"radio": "No slot."}))
    ),
    "adapter problem rfkill": lambda g: g.device("rfkill/0", type="bluetooth", soft=1, name="hci0"),
    "adapter problem no hci7": set_up('radio.adapters = ["hci0", "hci7"]'),
    "bluez warning passive": lambda g: (g.root / "etc/bluetooth/main.conf").unlink(),
    "bluez problem line": lambda g: g.write("etc/bluetooth/main.conf", "Experimental true"),
    "kernel problem full-upgrade": lambda g: g.write("proc/sys/kernel/osrelease", "6.6.31+rpt"),
    "clock problem clock set": lambda g: setattr(g.clock, "source", None),
    "clock warning clock module": set_clock_by_hand,
    "model problem rollback": damage_model,
    "backup problem Plug": lambda g: g.stick.rmdir(),
    "backup warning 2026-02": lambda g: backups.back_up(g.data, g.stick, START - 9 * 86_400),
}


@pytest.mark.parametrize(
    ("release", "build", "passes"),
    [
        ("6.6.45-v8+", "#1 SMP PREEMPT", False),
        ("6.6.51+rpt-rpi-v8", "#1 SMP PREEMPT Debian 1:6.6.51-1+rpt3 (2024-10-08)", True),
        ("6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)", False),
        ("6.1.0-25-arm64", "#1 SMP Debian 6.1.106-3 (2024-08-26)", True),
        ("6.9.12", "", False),
        ("7.0.0", "", True),
    ],
)
def test_which_kernels_hear_beacons(release, build, passes):
    assert passes_on_repeats(release, build) == passes


def test_a_healthy_gateway_draws_no_complaint(gateway):
    backups.back_up(gateway.data, gateway.stick, START)
    gateway.device("rfkill/0", type="wlan", soft=1, name="phy0")
    assert gateway.complaints() == {}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_draws_one_complaint_with_its_remedy(gateway, fault):
    check, state, words = fault.split(" ", 2)
    FAULTS[fault](gateway)
    complaints = gateway.complaints()
    assert list(complaints) == [check]
    assert complaints[check].startswith(state)
    assert words in complaints[check]


def test_a_page_on_the_network_needs_a_password(gateway):
    gateway.write("herdgate.toml", 'web.host = "0.0.0.0"')
    assert "herdgate password" in gateway.complaints()["barn page"]
    gateway.change(lambda db: set_password(db, "long enough"))
    assert gateway.complaints() == {}


def test_a_check_that_cannot_be_made_stops_no_other(gateway, monkeypatch):
    def refuse(*_, **__):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(farm_checks, "open_database", refuse)
    gateway.stick.rmdir()
    assert list(gateway.complaints()) == ["database", "backup"]


async def test_destinations_are_tried_but_phones_are_not_rung(gateway):
    async with Receiver(token="right") as server, Receiver() as phone:
        for token in ("right", "wrong-secret"):
            entry = f'kind = "http"\nname = "{token[:5]}"\nurl = "{server.url}"\ntoken = "{token}"'
            gateway.write("herdgate.toml", f"[[destination]]\n{entry}")
        url = phone.url.replace("http", "json")
        gateway.write("herdgate.toml", f'[[destination]]\nkind = "phone"\nurl = "{url}"')
        (complaint,) = (await asyncio.to_thread(gateway.complaints)).values()
    assert "wrong: " in complaint
    assert "401" in complaint
    assert "secret" not in complaint
    assert (len(server.posts), phone.posts) == (2, [])


def test_a_relay_needs_its_broker_but_no_herd_or_time(gateway):
    (gateway.data / FILE_NAME).unlink()
    gateway.clock.source = None
    with Mosquitto(gateway.root, users={"yard": "secret"}) as broker:
        gateway.write("herdgate.toml", f'[relay]\nname = "yard"\nurl = "{broker.url}"')
        assert gateway.complaints() == {}
        gateway.config.write_text(gateway.config.read_text().replace("secret", "guess"))
        assert "Not authorized" in gateway.complaints()["broker"]


def test_the_services_permissions_are_judged_whoever_asks(tmp_path, monkeypatch):
    monkeypatch.setattr(Account, "_can_get_to", lambda *_: True)  # pytest's folders are private
    service = Account("herdgate", NOBODY, frozenset([tmp_path.stat().st_gid]), confined=True)
    file = tmp_path / "herdgate.db"
    file.touch()
    assert service.first_unwritable(tmp_path / "new") == tmp_path
    tmp_path.chmod(0o770)
    file.chmod(0o644)
    assert service.first_unwritable(tmp_path) == file
    file.chmod(0o660)
    assert service.first_unwritable(tmp_path) is None
    assert service.reaches(Path("/media/stick"))
    assert not service.reaches(Path("/media/../home/farmer"))


async def test_what_the_unit_keeps_from_the_service_is_a_problem(gateway, monkeypatch):
    monkeypatch.setattr(permissions, "SYSTEM_SETTINGS", gateway.config)
    monkeypatch.setattr(permissions, "INSTALLED_USER", pwd.getpwuid(os.geteuid()).pw_name)
    monkeypatch.setattr(permissions, "UNIT_HIDES", (gateway.root / "home",))
    assert "not let into" in (await asyncio.to_thread(gateway.complaints))["permissions"]
    monkeypatch.setattr(permissions, "UNIT_WRITES_TO", (gateway.root,))
    assert await asyncio.to_thread(gateway.complaints) == {}
    gateway.write("home/ca.pem", "")
    async with Receiver() as server:
        url = server.url.replace("http", "https")
        entry = f'kind = "http"\nurl = "{url}"\nca_file = "{gateway.root}/home/ca.pem"'
        gateway.write("herdgate.toml", f"[[destination]]\n{entry}")
        assert "cannot read" in (await asyncio.to_thread(gateway.complaints))["permissions"]


def test_a_private_folder_hides_what_is_in_it(tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "open").mkdir(mode=0o755)
    assert not Account("herdgate", NOBODY, frozenset()).can_read(tmp_path / "open")


def test_the_command_fails_on_a_problem_and_creates_nothing(tmp_path):
    (tmp_path / "herdgate.toml").write_text('data_dir = "data"')
    no_bus = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={tmp_path}/none"}
    told = herdgate("doctor", "--config", tmp_path / "herdgate.toml", fails=True, env=no_bus)
    assert "service, adapter" in told
    assert not (tmp_path / "data").exists()
