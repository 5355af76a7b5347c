"""Finds sensors that are silent, flat, off their cow or faulty, and outages that silence many."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gateway.alerts.alert import Alert
from gateway.alerts.context import RuleContext, rounded
from gateway.alerts.episodes import Episodes
from gateway.collars.kinds import KINDS
from gateway.herd.cow import Assignment, Sensor
from gateway.herd.days import DAY_S, HOUR_S
from gateway.reason import Reason

# This is twice a milking. The hours in which she is usually away do not count.
SILENT_S = 3 * HOUR_S
MAX_ABSENCE_S = 18 * HOUR_S
# So many sensors that fall silent at once are taken to have one cause.
MIN_TOGETHER, SHARE_TOGETHER = 5, 0.25
ABSENT_S = HOUR_S // 2  # A buffered collar that is in range is visited more often than this.
FAULT_S = HOUR_S
# The two are far apart because a battery reads higher when it is warm.
LOW_BATTERY_PERCENT, CHANGED_BATTERY_PERCENT = 15, 35
# Even a sleeping cow has more than this share of her normal activity.
MOTIONLESS_SHARE = 0.1
MOTIONLESS_S = 8 * HOUR_S

_FAULTS = ("off-cow", "frozen", "saturated", "misscaled")
# A collar alert with one of these causes leaves its cows unwatched.
UNWATCHED_CAUSES = ("radio", "relay", "waiting", "many-silent", "silent", "motionless", *_FAULTS)


@dataclass(frozen=True, slots=True)
class Situation:
    """A situation is the state of the radio and relays, which only the running daemon knows."""

    awake_since: float  # its start, or the clock's last jump: silence counts from here
    radio_fault: Reason | None = None
    waiting: frozenset[str] = frozenset()  # streaming sensors with no free connection
    silent_relays: Mapping[str, float] = field(default_factory=dict)  # since when, by name

    @property
    def cut_off(self) -> set[str | None]:
        """Returns the relays that hear nothing now, with None for the gateway's own radio."""
        return {*self.silent_relays, *([None] if self.radio_fault else [])}


@dataclass(frozen=True, slots=True)
class WornSensor:
    """A worn sensor is a sensor together with its assignment to a cow."""

    assignment: Assignment
    sensor: Sensor

    @property
    def silent_since(self) -> int:
        """Returns when its samples ended. Being heard without samples counts as silence."""
        return max(self.sensor.sampled_until or self.sensor.heard_at or 0, self.assignment.since)

    @property
    def brings_absences_back(self) -> bool:
        """Returns whether it keeps a day out of range, so that nothing is lost by its silence."""
        return self.sensor.kind in KINDS and KINDS[self.sensor.kind].history is not None


@dataclass(frozen=True, slots=True)
class SensorCheck:
    """A sensor check judges the state of all worn sensors at one moment."""

    now: int
    situation: Situation
    episodes: Episodes
    usually_away_s: Callable[[int, int, int], int]  # of a cow, from one time to another
    threshold_scale: float

    def run(self, worn: Sequence[WornSensor]) -> list[Alert]:
        """Returns the collar alerts that hold now."""
        found = self._outages(worn)
        cut_off = self.situation.cut_off
        back_since = self._outage_ends()
        quiet: list[WornSensor] = []
        waiting: list[WornSensor] = []
        silent = set()
        working = {
            each.assignment.cow_id
            for each in worn
            if each.assignment.placement == "neck"
            and not each.sensor.fault
            and self.now - each.silent_since < FAULT_S
        }
        for each in worn:
            sensor = each.sensor
            if self._is_faulty(each):
                found.append(self._fault(each, each.assignment.cow_id in working))
                continue
            existing = self._open_alert("silent", each)
            if existing and each.silent_since <= existing.onset:
                found.append(existing)
                continue
            if battery := self._battery(each):
                found.append(battery)
            if sensor.heard_by in cut_off:
                continue
            missed = self._silence_ratio(each, back_since[each.assignment.cow_id])
            if missed > 2 / 3:  # Many sensors do not fall silent all in one minute.
                (waiting if sensor.address in self.situation.waiting else quiet).append(each)
            if missed > 1:
                silent.add(sensor.id)

        many = max(MIN_TOGETHER, SHARE_TOGETHER * len(worn))
        for cause, crowd, minimum in (("waiting", waiting, 1), ("many-silent", quiet, many)):
            overdue = [each for each in crowd if each.sensor.id in silent]
            existing = self.episodes.open.get(("collar", cause, "", None))
            if len(crowd) >= minimum and (overdue or existing):
                found.append(self._crowd(cause, crowd))
            elif not existing:
                found += map(self._silent, overdue)
        return found

    def _silence_ratio(self, worn: WornSensor, back_since: int) -> float:
        """Returns her silence as a multiple of what is allowed."""
        since = max(worn.silent_since, int(self.situation.awake_since), back_since)
        silence_s, allowed_s = self.now - since, SILENT_S * self.threshold_scale
        if worn.brings_absences_back:
            return silence_s / (MAX_ABSENCE_S * self.threshold_scale)
        if allowed_s / 2 < silence_s < MAX_ABSENCE_S:
            silence_s -= self.usually_away_s(worn.assignment.cow_id, since, self.now)
        return silence_s / allowed_s

    def _outage_ends(self) -> dict[int, int]:
        """Returns by cow when her last outage ended, since silence counts from then."""
        over: dict[int, int] = defaultdict(int)
        for alert in self.episodes.all_recent.values():
            if alert.kind == "collar" and (alert.closed or alert.cause in ("radio", "relay")):
                for cow in alert.cows:
                    over[cow] = max(over[cow], alert.closed or self.now)
        return over

    def _open_alert(self, cause: str, worn: WornSensor) -> Alert | None:
        address, cow = worn.sensor.address, worn.assignment.cow_id
        return self.episodes.open.get(("collar", cause, address, cow))

    def _outages(self, worn: Sequence[WornSensor]) -> list[Alert]:
        def heard_by(relay: str | None) -> tuple[int, ...]:
            return _cows([each for each in worn if each.sensor.heard_by == relay])

        found = [
            Alert(
                kind="collar",
                cause="relay",
                subject=name,
                cows=heard_by(name),
                onset=int(since),
                strength=90,
                values={"since": int(since)},
            )
            for name, since in self.situation.silent_relays.items()
        ]
        if fault := self.situation.radio_fault:
            radio = Alert(
                kind="collar",
                cause="radio",
                cows=heard_by(None),
                onset=self.now,
                strength=100,
                values={"fault": [fault.code, dict(fault.values)]},
            )
            found.append(radio)
        return found

    def _crowd(self, cause: str, crowd: Sequence[WornSensor]) -> Alert:
        onset = sorted(each.silent_since for each in crowd)[len(crowd) // 2]
        values = {"count": len(crowd)}
        if cause == "many-silent":
            values["since"] = onset // 60 * 60
        return Alert(
            kind="collar",
            cause=cause,
            cows=_cows(crowd),
            onset=onset,
            strength=85,
            values=values,
        )

    def _silent(self, worn: WornSensor) -> Alert:
        sensor, since, state = worn.sensor, worn.silent_since, "silent"
        if sensor.heard_at is None:
            state = "never-heard"
        elif sensor.heard_at > since + SILENT_S / 2:
            state = "no-samples"
        elif self._battery(worn):
            state = "battery-was-low"
        return _sensor_alert(worn, "silent", since, 50, state=state, since=since)

    def _is_faulty(self, worn: WornSensor) -> bool:
        sensor = worn.sensor
        if sensor.fault not in _FAULTS or sensor.fault_since is None:
            return False
        # A collar lies about before it is put on; and a fault counts only while it is seen.
        lasted_s = worn.silent_since - max(sensor.fault_since, worn.assignment.since)
        return lasted_s >= FAULT_S * self.threshold_scale

    def _fault(self, worn: WornSensor, collar_works: bool) -> Alert:
        fault = worn.sensor.fault or ""
        onset = max(worn.sensor.fault_since or 0, worn.assignment.since)
        alert = _sensor_alert(worn, fault, onset, 80 if fault == "off-cow" else 60, since=onset)
        # A sensor on the floor cannot be told from one on a dying cow, unless another one moves.
        return replace(alert, urgent=fault == "off-cow" and not collar_works)

    def _battery(self, worn: WornSensor) -> Alert | None:
        percent, existing = worn.sensor.battery_percent, self._open_alert("battery", worn)
        if percent is None:
            return existing
        if percent > (
            CHANGED_BATTERY_PERCENT if existing else LOW_BATTERY_PERCENT / self.threshold_scale
        ):
            return None
        if existing and 5 * round(percent / 5) >= 40 - existing.strength:
            return existing  # it is reworded only on the way down
        left = 5 * round(percent / 5)
        state = "battery" if left else "flat"
        return _sensor_alert(worn, "battery", self.now, 40 - left, state=state, percent=left)


def absent_cows(worn: Sequence[WornSensor], situation: Situation, now: int) -> tuple[int, ...]:
    """Returns the cows that have a sensor out of range while the radio that hears it works."""
    cut_off = situation.cut_off
    absent = (e for e in worn if now - max(e.silent_since, situation.awake_since) > ABSENT_S)
    return _cows([each for each in absent if each.sensor.heard_by not in cut_off])


def motionless(context: RuleContext) -> list[Alert]:
    """Returns alerts for sensors whose activity shows that they hardly move."""
    recent = context.recent("activity", MOTIONLESS_S)
    judged = recent.observed_min.sum(axis=0) >= MOTIONLESS_S / 60 / 2
    share = recent.amount.sum(axis=0) / recent.expected.sum(axis=0)
    existing = {a.cow_id: a for a in context.episodes.open.values() if a.cause == "motionless"}
    found = [
        alert
        for cow, alert in existing.items()
        if cow in context.herd.column_of
        and not share[context.herd.column_of[cow]] > 3 * MOTIONLESS_SHARE
        and context.end - alert.raised < 7 * DAY_S
    ]
    for column in (
        judged & (share < MOTIONLESS_SHARE / context.settings.threshold_scale("collar"))
    ).nonzero()[0]:
        cow = context.herd.ids[column]
        if cow not in existing and not context.had_alert("down", cow, 0):
            alert = Alert(
                kind="collar",
                cause="motionless",
                cow_id=cow,
                onset=context.end - len(recent.amount) * context.span_s,
                urgent=True,
                strength=80,
                values={"share": rounded(share[column])},
            )
            found.append(alert)
    return found


def _sensor_alert(
    worn: WornSensor, cause: str, onset: int, strength: int, **values: object
) -> Alert:
    return Alert(
        kind="collar",
        cause=cause,
        subject=worn.sensor.address,
        cow_id=worn.assignment.cow_id,
        onset=onset,
        strength=strength,
        values={"placement": worn.assignment.placement, **values},
    )


def _cows(worn: Sequence[WornSensor]) -> tuple[int, ...]:
    return tuple(sorted({each.assignment.cow_id for each in worn}))
