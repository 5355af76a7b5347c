"""Sets up a farm for the daemon's benchmarks, with history, a broker and the barn page."""

import contextlib
import socket
import tempfile
import urllib.request
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

from gateway.demo.farm import enter_herd
from gateway.demo.herds import timed_herd
from gateway.store import retention
from gateway.store.database import Database, open_database, transaction
from gateway.store.deferred_labels import file_deferred
from tests.support.mosquitto import Mosquitto

ZONE = ZoneInfo("UTC")
HISTORY_DAYS = 14


@dataclass
class BenchmarkFarm:
    """A farm's settings file, its database and the address of its page."""

    file: Path
    db: Database
    url: str
    broker_url: str

    def browse(self, pages: Iterable[str]) -> None:
        """Reads these pages, and ignores a daemon that is starting or has ended."""
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for page in pages:
            with contextlib.suppress(OSError), browser.open(self.url + page) as answer:
                answer.read()

    def observed_s(self, since: float) -> int:
        """Returns the seconds observed of all cows since a time."""
        query = "SELECT total(observed_s) FROM summaries WHERE start >= ?"
        with transaction(self.db, keep=False):  # The daemon must still do its own filing.
            file_deferred(self.db)
            return self.db.execute(query, (since,)).fetchone()[0]


@contextlib.contextmanager
def running_farm(
    cows: int, kind: str, now: float, *, days: int = HISTORY_DAYS, unsent_days: int = 0
) -> Iterator[BenchmarkFarm]:
    """Yields a farm whose cows 101 and up wear sensors 1 and up, with history until `now`."""
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as scratch,  # /tmp may be in memory
        Mosquitto(scratch) as broker,
        contextlib.closing(open_database(Path(scratch, "data"), create=True)) as db,
    ):
        herd = timed_herd(cows, 0, days, 0, now, ZONE, after=now)
        enter_herd(db, replace(herd, start=now))
        with transaction(db):
            db.execute("UPDATE sensors SET kind = ?", (kind,))
            retention.set_zone(db, ZONE)
            for _ in range(days):
                retention.roll_up(db, now, ZONE)
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        file = Path(scratch, "herdgate.toml")
        file.write_text(
            f'data_dir = "data"\ntimezone = "UTC"\n[web]\nport = {port}\n[[destination]]\n'
            f'kind = "mqtt"\nurl = "{broker.url}"\nhistory_days = {unsent_days}\n'
        )
        yield BenchmarkFarm(file, db, f"http://127.0.0.1:{port}", broker.url)
