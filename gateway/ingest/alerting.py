"""Runs the alert rules over the store, each as often as its answer can change."""

from dataclasses import replace
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from gateway.alerts import cow_status, heat_stress
from gateway.alerts.alert import Alert
from gateway.alerts.baseline import LEARNED_DAYS
from gateway.alerts.collar import UNWATCHED_CAUSES, Situation, WornSensor, absent_cows
from gateway.alerts.context import HerdColumns
from gateway.alerts.engine import ABSENCE_DAYS, DETAIL_S, AlertEngine
from gateway.alerts.episodes import EPISODE_HISTORY_S, Episodes
from gateway.alerts.history import LONG_DAYS, joined
from gateway.alerts.settings import AlertSettings
from gateway.herd.calendar import stage_on
from gateway.herd.days import HOUR_S, each_day, local_day
from gateway.herd.summary import QUARTER_S, quarter_of
from gateway.reason import Reason
from gateway.store import alerts, journal, series
from gateway.store.calendar import current_events
from gateway.store.climate import climate_during
from gateway.store.cows import all_cows, present_cows
from gateway.store.database import Database
from gateway.store.edited_cows import edited_cows, finish_review, last_additions, withdrawn_alerts
from gateway.store.sensors import all_sensors, current_assignments

__all__ = ["Alerting", "Situation"]

SENSOR_CHECK_S = 300
LATE_ROWS_S = QUARTER_S  # an hour is judged once buffered collars have delivered the end of it


class Alerting:
    """Feeds the alert engine from the database, and stores what it concludes.

    It holds nothing that is not in the database. After a failed commit, make a new one.
    """

    def __init__(self, db: Database, settings: AlertSettings, zone: ZoneInfo) -> None:
        self._db, self._settings, self._zone = db, settings, zone
        self._engine: AlertEngine | None = None
        self._present: list[int] = []  # the ids of the cows in the herd
        self._left: set[int] = set()
        self._herd_hash: int | None = None  # of the day, cows and events that the engine has
        self._additions: tuple[int | None, ...] = ()
        self._loaded_day = date.min  # the last one whose totals the engine was given
        self._revision = self._loaded_hour = 0
        self._ranges_learned = 0  # the engine's `times_learned` when normal ranges were stored
        self._quarter = self._hour = self._sensor_check = 0  # when each was last done
        self._absence_hour = 0  # the last one for which absent cows were stored
        self._retried: set[str] = set()  # the closed alerts that the engine holds as open
        self._situation: Situation | None = None
        self._blind_spots: dict[int, Reason] = {}
        self._saved_reasons: dict[int, Reason | None] = {}

    def prepare(self, now: float) -> None:
        """Reads the last weeks if that is needed, so that `review` holds no long lock.

        It writes nothing, and is called before the transaction in which `review` runs.
        """
        self._current_engine(int(now), edited_cows(self._db))

    def review(self, now: float, situation: Situation, *, backfilled: bool = False) -> list[Alert]:
        """Runs the rules that are due, within a transaction, and returns the changed alerts.

        With `backfilled`, past hours have just been filled in, so they are judged again at once.
        """
        db, at = self._db, int(now)
        edited = edited_cows(db)
        engine = self._current_engine(at, edited)
        retried, self._retried = self._retried, set()
        additions = last_additions(db)
        new_quarter, added = quarter_of(at) != self._quarter, additions != self._additions
        herd_changed = bool(edited) or not self._quarter  # A new engine has reviewed nothing yet.
        self._quarter, self._additions = quarter_of(at), additions
        if new_quarter or added or edited:
            herd_changed |= self._update_herd(engine, at)

        changes = []
        if new_quarter or herd_changed or backfilled:
            self._load(engine, at)
            hour = (at - LATE_ROWS_S) // HOUR_S - 1
            if hour != self._hour or herd_changed or backfilled:
                changes += self._review_hour(engine, hour, at)
            changes += engine.check_down(at, at)
        if (
            herd_changed
            or at // SENSOR_CHECK_S != self._sensor_check
            or situation != self._situation
        ):
            self._sensor_check, self._situation = at // SENSOR_CHECK_S, situation
            sensors = all_sensors(db)
            worn = [WornSensor(each, sensors[each.sensor_id]) for each in current_assignments(db)]
            changes += engine.check_sensors(worn, situation, at)
            self._save_unwatched(engine, worn)
            self._save_absence(engine, worn, situation, at)
        if retried:
            reopened = [a for a in engine.episodes.open.values() if a.id in retried]
            changes = [alert for alert in changes if alert.id not in retried]
            changes += [replace(alert, updated=at) for alert in reopened]
            if len(reopened) < len(retried):
                self._engine = None  # It must remember the others as they are stored.
        alerts.save_alerts(db, changes)
        if edited:
            closed = (alert for alert in changes if alert.closed and alert.cow_id in edited)
            finish_review(db, closed, at - EPISODE_HISTORY_S)
        return changes

    def _was_readmitted(self, cow_id: int) -> bool:
        """Returns whether a cow that had left at the last review is in the herd again."""
        return cow_id in self._left and cow_id in {cow.id for cow in present_cows(self._db)}

    def _current_engine(self, now: int, edited: set[int]) -> AlertEngine:
        """Returns the engine, which is loaded afresh if what it holds can no longer be used."""
        retried = withdrawn_alerts(self._db, edited, now - EPISODE_HISTORY_S)
        if (
            self._engine is None
            or now // HOUR_S < self._loaded_hour  # The clock was set back.
            or retried != self._retried
            or any(map(self._was_readmitted, edited))  # It keeps no history of a cow that has left.
        ):
            # Alerts that an entry closed count as open, so that the rules judge them again.
            known = [
                replace(alert, closed=None) if alert.id in retried else alert
                for alert in alerts.alerts_during(self._db, now - EPISODE_HISTORY_S)
            ]
            self._engine = AlertEngine(self._settings, self._zone, Episodes(known, self._identity))
            self._loaded_hour = self._quarter = self._hour = self._ranges_learned = 0
            self._retried, self._loaded_day, self._herd_hash = retried, date.min, None
            self._update_herd(self._engine, now)
            self._load(self._engine, now)
            absences = alerts.absences(self._db, now // HOUR_S - ABSENCE_DAYS * 24)
            for hour, cow_ids in absences.items():
                self._engine.set_absent(hour, cow_ids)
            self._absence_hour = max(absences, default=0)
        return self._engine

    def _identity(self, cow_id: int | None) -> str:
        """Returns a cow's permanent id. The first cow's stands for the farm in herd alerts."""
        cow_id = cow_id or min((*self._present, *self._left), default=0)
        cow = journal.read(self._db, "cows", cow_id)
        return str(cow["uid"]) if cow else ""

    def _update_herd(self, engine: AlertEngine, now: int) -> bool:
        """Gives the engine the herd, and returns whether cows, calendars or the day changed."""
        # The day of the hour that is being judged.
        day = local_day((now - LATE_ROWS_S) // HOUR_S * HOUR_S - 1, self._zone)
        cows, events = all_cows(self._db), current_events(self._db, day)
        herd_hash = hash((day, *cows.values(), *map(tuple, events.values())))
        if herd_hash == self._herd_hash:
            return False
        self._herd_hash, self._left = herd_hash, {c.id for c in cows.values() if c.left is not None}
        self._present = ids = sorted(cows.keys() - self._left)
        today = local_day(now, self._zone)
        stages = [stage_on(today, events.get(cow, ())) for cow in ids]
        engine.set_herd(HerdColumns(day, ids, [cows[cow].group for cow in ids], stages))
        self._load_days(engine, day)
        return True

    def _load(self, engine: AlertEngine, now: int) -> None:
        """Loads the hours since the last call, and any others in which a summary was revised."""
        revision = series.last_revision(self._db)
        oldest, newest = (now - DETAIL_S) // HOUR_S + 1, now // HOUR_S
        first = series.next_quarter(self._db, max(oldest, self._loaded_hour + 1) * HOUR_S - 1)
        hours = set(range(first // HOUR_S, newest + 1)) if first else set()
        if self._loaded_hour:
            revised = series.quarters_revised(self._db, self._revision)
            hours.update(
                start // HOUR_S for start in revised if oldest <= start // HOUR_S <= newest
            )
        for hour in sorted(hours):
            engine.clear(hour)
            starts = range(hour * HOUR_S, (hour + 1) * HOUR_S, QUARTER_S)
            engine.add(joined([series.quarter_rows(self._db, start) for start in starts]))
        self._revision, self._loaded_hour = revision, newest

    def _load_days(self, engine: AlertEngine, today: date) -> None:
        """Loads the totals of the days that have become too old to be learned hour by hour."""
        first = max(today - timedelta(LONG_DAYS + 1), self._loaded_day + timedelta(1))
        for day in each_day(first, today - timedelta(LEARNED_DAYS + 2)):
            engine.add_day(day, series.day_rows(self._db, day, self._zone))
            self._loaded_day = day

    def _review_hour(self, engine: AlertEngine, hour: int, now: int) -> list[Alert]:
        self._hour = hour
        climate = climate_during(self._db, now - heat_stress.LOOK_BACK_S, now)
        engine.episodes.dismissed = alerts.dismissed_since(self._db, now - EPISODE_HISTORY_S)
        changes = engine.review(hour, now, climate)
        context = engine.context
        self._blind_spots = cow_status.unwatched_reasons(context) if context else {}
        if engine.times_learned != self._ranges_learned or not context:
            self._ranges_learned = engine.times_learned
            ranges = cow_status.normal_ranges(context) if context else {}
            if ranges != alerts.normal_ranges(self._db):
                alerts.save_normal_ranges(self._db, ranges)
        return changes

    def _save_absence(
        self, engine: AlertEngine, worn: list[WornSensor], situation: Situation, now: int
    ) -> None:
        """Stores once an hour which cows are out of range, so that their routine is learned."""
        hour = now // HOUR_S
        if hour != self._absence_hour and (cow_ids := absent_cows(worn, situation, now)):
            alerts.save_absence(self._db, hour, cow_ids, hour - ABSENCE_DAYS * 24)
            engine.set_absent(hour, cow_ids)
            self._absence_hour = hour

    def _save_unwatched(self, engine: AlertEngine, worn: list[WornSensor]) -> None:
        """Stores why each cow in the herd is not watched, or that she is."""
        reasons: dict[int, Reason | None] = dict.fromkeys(self._present, Reason("no-sensor"))
        reasons |= {e.assignment.cow_id: self._blind_spots.get(e.assignment.cow_id) for e in worn}
        leg_tags = {each.sensor.address for each in worn if each.assignment.placement == "leg"}
        collared = {each.assignment.cow_id for each in worn if each.assignment.placement == "neck"}
        for alert in sorted(engine.episodes.open.values(), key=lambda alert: alert.strength):
            # Her collar goes on watching her without the leg tag.
            only_leg_tag = alert.subject in leg_tags and alert.cow_id in collared
            if alert.kind == "collar" and alert.cause in UNWATCHED_CAUSES and not only_leg_tag:
                cows = alert.cows if alert.cow_id is None else (alert.cow_id,)
                reasons |= dict.fromkeys(cows, Reason(alert.cause))
        if reasons != self._saved_reasons:
            alerts.save_unwatched(self._db, reasons)
            self._saved_reasons = reasons
