"""Follows the clock for the collector, and looks after labels that have no date yet."""

from collections.abc import Callable

from gateway.herd.summary import QUARTER_S
from gateway.ingest.feeds import Feeds
from gateway.messages.problems import combine
from gateway.reason import Reason
from gateway.services import time_setting
from gateway.services.clock import Clock
from gateway.store.boots import Dating, note_collar_clocks
from gateway.store.clock_steps import check_against_collars
from gateway.store.database import Database
from gateway.store.metadata import read_metadata, write_metadata
from gateway.store.tracks import first_measured
from gateway.store.undated import keep_undated, make_room

CLOCK_STEP_S = 1.5  # a smaller change is rounding
CLOCK_JUMP_S = 60  # after a larger one, silence is counted anew
COLLARS_HEARD_WITHIN_S = 600  # after a start; until then their counters may yet date a boot
TAG_CLOCKS_EVERY_S = 3 * 3600  # A herdtag has a crystal, so its clock need seldom be stored.
UNDATED_SHOWN_S = 3 * 86_400  # after that, undated periods stand only on the System page


class Timekeeper:
    """The collector's view of the time.

    It calls `on_change` when the clock has jumped, or when a correction has moved stored rows.
    """

    def __init__(self, clock: Clock, feeds: Feeds, on_change: Callable[[], None]) -> None:
        self.exact_utc_offset_s: float | None = None  # UTC less monotonic time
        self.utc_offset_s: int | None = None  # the same in whole seconds, held steady
        self.dating: Dating | None = None  # as of the last commit
        self.listening_since = clock.listening_since()  # silence counts from this monotonic time
        self._clock, self._boot, self._feeds = clock, clock.boot(), feeds
        self._on_change = on_change
        self._started_at = self._dated_since = clock.monotonic()
        self._clocks_noted: dict[tuple[int, int], float] = {}  # by sensor and run: in which period

    def read_clock(self, db: Database) -> None:
        """Updates the offsets from the clock, without writing."""
        if (reading := self._clock.reading(db)) is None:
            self.exact_utc_offset_s = self.utc_offset_s = None
            return
        self.exact_utc_offset_s = exact_s = reading[1]
        if self.utc_offset_s is None or abs(exact_s - self.utc_offset_s) > CLOCK_STEP_S:
            self._step_to(db, round(exact_s))

    def begin_commit(self, db: Database) -> Dating | None:
        """Returns how to date this commit's labels, within its transaction.

        A command may have set the time since `read_clock`, but cannot within the transaction.
        """
        before = self.dating
        dating = time_setting.current_dating(db, self._clock, self._started_at)
        if dating and dating != before:
            self._step_to(db, dating.utc_offset_s)
            self._dated_since = self._clock.monotonic()
            if before and before.setting_id != dating.setting_id:
                self._on_change()
        self.dating = dating
        if (self._note_collar_clocks(db) or dating != before) and dating:
            now = self._clock.monotonic() + dating.utc_offset_s
            if time_setting.date_earlier_boots(db, self._boot, now):
                self._feeds.follow_correction(db, 0)
                self._on_change()
            self.dating = dating = check_against_collars(db, self._boot, dating, now)
        if dating:
            time_setting.refile_step(db, self._boot)
        return dating

    def note_rollback(self) -> None:
        """Makes the next commit store the collars' clocks again."""
        self._clocks_noted = {}

    def save_undated(self, db: Database, *, disk_is_full: bool) -> None:
        """Stores the unsaved labels without a date. On a full disk the oldest make room."""
        if disk_is_full and (lost_s := make_room(db)):
            write_metadata(db, "undated_lost_s", read_metadata(db, "undated_lost_s", 0) + lost_s)
        unsaved = self._feeds.unsaved
        keep_undated(db, self._boot, [*unsaved.late_labels, *unsaved.labels])

    def undated_problem(self, db: Database) -> Reason | None:
        """Returns what the farmer should know about labels not counted, within a transaction."""
        now_s, reasons = self._clock.monotonic(), []
        if self.dating and self.dating.setting_id:
            soon = int(now_s) + self.dating.utc_offset_s + CLOCK_JUMP_S
            if first_measured(db, soon, soon + QUARTER_S, other_than=self.dating.setting_id):
                reasons.append(Reason("clock-behind"))
        if self.dating and now_s - self._dated_since > UNDATED_SHOWN_S:
            write_metadata(db, "undated_lost_s", 0)
            return combine(reasons)
        if lost_s := read_metadata(db, "undated_lost_s", 0):
            reasons.append(Reason("undated-deleted", {"hours": lost_s / 3600}))
        boots = time_setting.boots_without_date(db, self._boot)
        if boots and self.dating and now_s - self._started_at > COLLARS_HEARD_WITHIN_S:
            reasons.append(Reason("undated-periods", {"minutes": sum(b.minutes for b in boots)}))
        return combine(reasons)

    def _step_to(self, db: Database, utc_offset_s: int) -> None:
        if self.utc_offset_s is None or abs(utc_offset_s - self.utc_offset_s) > CLOCK_JUMP_S:
            self.listening_since = self._clock.listening_since()
            self._on_change()
        if self.utc_offset_s is not None and utc_offset_s != self.utc_offset_s:
            self._feeds.follow_correction(db, utc_offset_s - self.utc_offset_s)
        self.utc_offset_s = utc_offset_s

    def _note_collar_clocks(self, db: Database) -> bool:
        """Stores now and then the clock of each sensor that has one. Returns if any was due."""
        now = self._clock.monotonic()
        periods = {
            feed.sensor.id: now // (TAG_CLOCKS_EVERY_S if feed.kind.history else QUARTER_S)
            for feed in self._feeds.by_address.values()
            if feed.kind.keeps_samples
        }
        due = [
            labelled
            for labelled in self._feeds.unsaved.labels
            if (sensor_id := labelled.source.sensor_id) in periods
            and self._clocks_noted.get((sensor_id, labelled.run)) != periods[sensor_id]
        ]
        note_collar_clocks(db, self._boot, due)
        self._clocks_noted |= {
            (e.source.sensor_id, e.run): periods[e.source.sensor_id] for e in due
        }
        return bool(due)
