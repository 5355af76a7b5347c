"""Labels what was heard and commits it, with all that follows from it. It is the one writer.

Everything here runs on one worker thread, so that neither numpy nor the SD card holds up the radio.
When the disk fails, labels wait in memory and collars are told to forget nothing.
"""

import logging
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from gateway.collars.kinds import KINDS
from gateway.collars.sensor import AckPosition, SensorKind
from gateway.config import Settings
from gateway.herd.days import DAY_S
from gateway.herd.summary import quarter_of
from gateway.ingest.alerting import Alerting, Situation
from gateway.ingest.feed import Feed
from gateway.ingest.feeds import Feeds, ReceivedPackets
from gateway.ingest.labelling import Labeller
from gateway.ingest.late import blank_parts
from gateway.ingest.recorder import Recorder
from gateway.ingest.timekeeping import Timekeeper
from gateway.ingest.unfamiliar import unfamiliar_signals
from gateway.ingest.write_batching import WriteBatching, is_urgent
from gateway.messages.problems import combine, problem_text
from gateway.reason import Reason
from gateway.services.clock import Clock
from gateway.store import retention
from gateway.store.annotations import unsettled_annotations
from gateway.store.boots import Dating
from gateway.store.climate import save_climate
from gateway.store.database import Database, changes_by_others, open_database, transaction
from gateway.store.deferred_labels import defer_labels, file_deferred, file_labels
from gateway.store.metadata import floor_revisions
from gateway.store.sensors import register_sensor, save_sensor_states
from gateway.store.status import (
    RADIO_STARTING,
    GatewayStatus,
    RelayStatus,
    last_status,
    save_status,
)
from gateway.store.tracks import first_track, save_labels

log = logging.getLogger(__name__)

TRACK_DAYS = 30  # how late a swap can be entered, and how far back a cow's timeline goes
TRACK_DAYS_WHEN_FULL = 2
LOW_DISK_BYTES = 100_000_000


@dataclass(frozen=True, slots=True)
class HealthSnapshot:
    """What the rest of the daemon knows at a commit. Times are monotonic."""

    radio: Reason = RADIO_STARTING
    radio_fault: Reason | None = None
    waiting: frozenset[str] = frozenset()
    nearby: Mapping[str, str] = field(default_factory=dict)  # each address's kind
    dropped_packets: int = 0
    silent_relays: Mapping[str, float] = field(default_factory=dict)
    relays: Mapping[str, RelayStatus] = field(default_factory=dict)
    backed_up_at: float | None = None  # UTC
    problems: Mapping[str, Reason | None] = field(default_factory=dict)


class Collector:
    """Owns the feeds, the alert rules and the daemon's connection for writing."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.status = GatewayStatus()
        self.ack_positions: dict[str, AckPosition] = {}  # by address: how far each is safely stored
        self.refetch: set[str] = set()  # the collars whose packets were skipped before this commit
        self._settings, self._clock = settings, clock
        self._labeller = Labeller(settings.data_dir)
        self._recorder = Recorder(settings.data_dir, settings.storage.recordings_bytes)
        self._feeds = Feeds(self._labeller, self._recorder)
        self._batching = WriteBatching(settings.storage.commit_every_s)
        self._time = Timekeeper(clock, self._feeds, self._drop_cached_rows)
        self._db: Database | None = None
        self._alerting: Alerting | None = None
        self._seen_changes: int | None = None
        self._disk_problem: Reason | None = None
        self._alerts_problem: Reason | None = None
        self._undated_problem: Reason | None = None
        self._pruned_quarter = 0

    @property
    def utc_offset_s(self) -> int | None:
        """Returns UTC less monotonic time in steady whole seconds, if the time is known."""
        return self._time.utc_offset_s

    @property
    def exact_utc_offset_s(self) -> float | None:
        """Returns UTC less monotonic time exactly, if the time is known."""
        return self._time.exact_utc_offset_s

    def refresh(self) -> dict[str, SensorKind] | None:
        """Returns the sensors to listen to, or None if nobody else has changed the database."""
        with self._disk() as db:
            if db is None or (changes := changes_by_others(db)) == self._seen_changes:
                return None
            self._time.read_clock(db)
            if self.status == GatewayStatus():
                last = last_status(db)
                self.status = GatewayStatus(
                    relays=last.relays, models=last.models, unfamiliar=last.unfamiliar
                )
            self._labeller.refresh(db)
            self._recorder.refresh(db)
            self._feeds.refresh(db, self.utc_offset_s, self._clock.now(db))
            self._seen_changes = changes
            self.ack_positions = {
                a: self.ack_positions.get(a, ack) for a, ack in self._ack_positions().items()
            }
            return {address: feed.kind for address, feed in self._feeds.by_address.items()}
        return None

    def commit(
        self, received: Iterable[ReceivedPackets], snapshot: HealthSnapshot, *, last: bool = False
    ) -> bool:
        """Labels packets and stores the result.

        Returns False if the disk would not take it. It is then stored with the next commit.
        """
        with self._disk() as db:
            if db:
                self._time.read_clock(db)
        self.refetch = set()
        self._feeds.process(received, self.utc_offset_s, last=last)
        self._recorder.folder.flush()
        with self._disk() as db:
            if db:
                self._prepare_alerts(db)
                with transaction(db):
                    stored_feeds = self._save(db, snapshot, last=last)
                    save_status(db, self._status(snapshot, disk_problem=None))
                self.refetch = self._feeds.unsaved.skipped
                self._feeds.unsaved.clear(stored_feeds, dated=self._time.dating is not None)
                self.ack_positions, self._disk_problem = self._ack_positions(), None
        self._publish(self._status(snapshot, self._disk_problem))
        return self._disk_problem is None

    def close(self) -> None:
        """Closes the database. The next call that needs it opens it again."""
        if self._db:
            self._db.close()
        self._db = None
        self._drop_cached_rows()

    def _drop_cached_rows(self) -> None:
        self._alerting = self._seen_changes = None

    def _ack_positions(self) -> dict[str, AckPosition]:
        feeds = self._feeds.by_address
        return {
            address: feed.ack_position
            for address, feed in feeds.items()
            if feed.ack_position and feed.kind.memory
        }

    @contextmanager
    def _disk(self) -> Iterator[Database | None]:
        """Yields the database. A disk fault ends the block and is noted, but corruption raises."""
        try:
            self._db = self._db or open_database(self._settings.data_dir)
        except (sqlite3.OperationalError, OSError) as error:
            self._note_disk_fault(error)
        try:
            yield self._db
        except (sqlite3.OperationalError, OSError) as error:
            self._note_disk_fault(error)

    def _note_disk_fault(self, error: Exception) -> None:
        values = {"folder": str(self._settings.data_dir), "error": str(error)}
        memory = Reason("memory-full") if self._feeds.unsaved.skipped else None
        self._disk_problem = combine([Reason("disk-failing", values), memory])
        self._time.note_rollback()
        self.close()  # a connection opened while the disk was read-only would stay so

    def _save(self, db: Database, snapshot: HealthSnapshot, *, last: bool) -> set[Feed]:
        """Stores what is unsaved, and returns the feeds whose state did not have to wait."""
        dating = self._time.begin_commit(db)
        feeds, changed = self._feeds.by_address, self._feeds.unsaved.changed_feeds
        now = self._clock.monotonic() + (dating.utc_offset_s if dating else 0)
        waits = self._batching.may_wait(len(feeds), now) and not last
        # Whoever is teaching waits to hear how the model did.
        if waits := waits and not unsettled_annotations(db):
            changed = {f for f in changed if is_urgent(f) or feeds.get(f.sensor.address) is not f}
        else:
            self._batching.note_filed(now)
        save_sensor_states(db, ((feed.sensor, feed.checkpoint) for feed in changed))
        self._correct_kinds(db, snapshot.nearby)
        if dating is None:
            file_deferred(db)  # They are from before the Pi lost the time.
            self._time.save_undated(db, disk_is_full=self._disk_is_full())
        else:
            floor_revisions(db, now)
            store_labels = defer_labels if waits else file_labels
            store_labels(db, self._feeds.unsaved.labels, dating)
            self._save_dated(db, dating, now, snapshot)
        self._undated_problem = self._time.undated_problem(db)
        return changed

    def _save_dated(
        self, db: Database, dating: Dating, now: float, snapshot: HealthSnapshot
    ) -> None:
        unsaved, offset_s = self._feeds.unsaved, dating.utc_offset_s
        late_labels = list(blank_parts(db, unsaved.late_labels, dating))
        save_labels(db, late_labels, *dating)
        for heard_at, celsius, humidity_percent in unsaved.climate:
            save_climate(db, heard_at + offset_s, celsius, humidity_percent, dating.setting_id)
        if quarter_of(now) != self._pruned_quarter:
            self._roll_up_and_prune(db, now)
        if unsaved.skipped:  # their silence was the gateway's fault
            self._time.listening_since = self._clock.monotonic()
        relays = {name: since + offset_s for name, since in snapshot.silent_relays.items()}
        since = self._time.listening_since + offset_s
        situation = Situation(since, snapshot.radio_fault, snapshot.waiting, relays)
        with self._catching_rule_faults(), transaction(db):
            self._rules(db).review(now, situation, backfilled=bool(late_labels))
            self._alerts_problem = None

    def _correct_kinds(self, db: Database, nearby: Mapping[str, str]) -> None:
        """Corrects the kind of a cow's sensor that advertises as another product."""
        for address, kind in nearby.items():
            feed = self._feeds.by_address.get(address)
            if feed and feed.kind.worn and kind != feed.kind.name and kind in KINDS:
                register_sensor(db, address, kind)
                self._seen_changes = None

    def _prepare_alerts(self, db: Database) -> None:
        """Lets the rules load their history before the write lock is taken."""
        if self.utc_offset_s is not None:
            with self._catching_rule_faults():
                self._rules(db).prepare(self._clock.monotonic() + self.utc_offset_s)

    def _rules(self, db: Database) -> Alerting:
        settings = self._settings
        self._alerting = self._alerting or Alerting(db, settings.alerts, settings.timezone)
        return self._alerting

    @contextmanager
    def _catching_rule_faults(self) -> Iterator[None]:
        """Reports a fault in a rule as a problem, so that it does not cost the cows' data."""
        try:
            yield
        except sqlite3.Error:
            raise
        except Exception as error:
            if self._alerts_problem is None:
                log.exception("The alert rules failed.")
            self._alerting = None
            self._alerts_problem = Reason("rules-failed", {"error": repr(error)})

    def _roll_up_and_prune(self, db: Database, now: float) -> None:
        retention.roll_up(db, now, self._settings.timezone)
        # Under a time that was typed too early, what was measured today looks old.
        if (first_track(db) or 0) < now - DAY_S:
            track_days = TRACK_DAYS_WHEN_FULL if self._disk_is_full() else TRACK_DAYS
            retention.drop_old_tracks(db, track_days)
            if (keep_days := self._settings.storage.detail_days) != "forever":
                retention.drop_old_quarters(db, keep_days)
        self._pruned_quarter = quarter_of(now)
        if self._feeds.has_unworn:  # Its time may be up.
            self._seen_changes = None

    def _disk_is_full(self) -> bool:
        return shutil.disk_usage(self._settings.data_dir).free < LOW_DISK_BYTES

    def _status(self, snapshot: HealthSnapshot, disk_problem: Reason | None) -> GatewayStatus:
        if disk_problem is None and self._disk_is_full():
            disk_problem = Reason("disk-nearly-full", {"folder": str(self._settings.data_dir)})
        offset_s = self.utc_offset_s
        problems = {
            **snapshot.problems,
            "disk": disk_problem,
            "clock": Reason("time-unknown") if offset_s is None else None,
            "undated": self._undated_problem,
            "model": self._labeller.problem,
            "recording": self._recorder.folder.problem,
            "alerts": self._alerts_problem,
        }
        now = None if offset_s is None else round(self._clock.monotonic()) + offset_s
        models: dict[str, str] = {where: each.id for where, each in self._labeller.bundles.items()}
        return GatewayStatus(
            committed_at=self.status.committed_at if self._db is None else now,
            saving=self._db is not None,
            radio=snapshot.radio,
            models=models,
            unfamiliar=unfamiliar_signals(self._feeds.worn, models, self.status),
            backed_up_at=snapshot.backed_up_at,
            relays=dict(snapshot.relays),
            problems={part: problem for part, problem in problems.items() if problem},
            bad_packets=dict(self._feeds.bad_packets),
            dropped_packets=snapshot.dropped_packets,
        )

    def _publish(self, status: GatewayStatus) -> None:
        """Makes this the current status, and logs the problems that began or ended with it."""
        for part in status.problems.keys() - self.status.problems.keys() - {"radio"}:
            log.warning("%s", problem_text(status.problems[part]))
        for part in self.status.problems.keys() - status.problems.keys() - {"radio"}:
            log.info("The problem with the %s is over.", part)
        self.status = status
