"""Turns what the rules find at each moment into alerts that open, are updated and close."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from hashlib import sha256
from math import inf

from gateway.alerts.alert import Alert, Kind
from gateway.alerts.history import LONG_DAYS
from gateway.herd.days import DAY_S, HOUR_S

# Every update is sent upstream, so a change of figures alone is made seldom.
UPDATE_AFTER_S = 2 * HOUR_S
EPISODE_HISTORY_S = (
    LONG_DAYS + 3
) * DAY_S  # as long as the days of an episode could enter a baseline
# A sign that comes back this soon is the same episode, and keeps the farmer's verdict.
RELAPSE_S: dict[Kind, int] = {"health": DAY_S, "herd": DAY_S, "collar": 2 * HOUR_S}
# A calving alert foretells the next day or so. If the signs outlast it, that is a new warning.
MAX_EPISODE_S: dict[Kind, int] = {"calving": 2 * DAY_S}

_NO_VALUES: Mapping[str, object] = {}

Key = tuple[Kind, str, str, int | None]


def key_of(alert: Alert) -> Key:
    """Returns the key under which at most one alert is open. A cow's signs may change under it."""
    cause = alert.cause if alert.kind in ("collar", "herd") else ""
    return alert.kind, cause, alert.subject, alert.cow_id


class Episodes:
    """Episodes are the open alerts and those closed lately, which is all the rules' own state."""

    def __init__(self, alerts: Iterable[Alert], identity: Callable[[int | None], str]) -> None:
        """Takes `alerts` oldest first. `identity` gives a cow's permanent id, or the farm's."""
        self._identity = identity
        self.all_recent: dict[str, Alert] = {}
        self.open: dict[Key, Alert] = {}
        self._latest: dict[Key, Alert] = {}
        self._open_by_cow: dict[Kind, dict[int, Alert]] = defaultdict(dict)
        self._heats: dict[int | None, dict[str, int]] = defaultdict(dict)
        self.dismissed: Collection[str] = ()  # These are the ids of alerts found to be wrong.
        for alert in alerts:
            self._store(alert)

    def open_by_cow(self, kind: Kind) -> dict[int, Alert]:
        """Returns the open alerts of one kind, by cow id."""
        return self._open_by_cow[kind]

    def heat_onsets(self, cow_id: int) -> list[int]:
        """Returns when a cow's recent heats began, without those that were dismissed."""
        heats = self._heats.get(cow_id, {})
        return [onset for key, onset in heats.items() if key not in self.dismissed]

    def latest(self, kind: Kind, cow_id: int) -> Alert | None:
        """Returns a cow's last alert of that kind, open or closed."""
        return self._latest.get((kind, "", "", cow_id))

    def reconcile(
        self, findings: Iterable[Alert], covers: Callable[[Alert], bool], now: int
    ) -> list[Alert]:
        """Takes all that holds now of the alerts that it `covers`, and returns the changes."""
        unmatched = {key: alert for key, alert in self.open.items() if covers(alert)}
        changes = []
        for found in findings:
            existing = unmatched.pop(key_of(found), None) or self._relapsed(found, now)
            if existing and now - existing.raised >= MAX_EPISODE_S.get(existing.kind, inf):
                changes.append(replace(existing, updated=now, closed=now))
                existing = None
            if existing is None:
                name = repr((self._identity(found.cow_id), *key_of(found)[:3], found.onset))
                alert_id = sha256(name.encode()).hexdigest()[:16]
                changes.append(replace(found, id=alert_id, raised=now, updated=now))
            elif (existing.closed or found is not existing) and _needs_update(existing, found, now):
                onset, raised = existing.onset, existing.raised
                changes.append(
                    replace(found, id=existing.id, onset=onset, raised=raised, updated=now)
                )
        changes += [replace(alert, updated=now, closed=now) for alert in unmatched.values()]
        for alert in changes:
            self._store(alert)
        return changes

    def drop_old(self, now: int) -> None:
        """Drops the alerts that closed too long ago to affect a baseline."""
        oldest = now - EPISODE_HISTORY_S
        for alert in [a for a in self.all_recent.values() if (a.closed or now) <= oldest]:
            del self.all_recent[alert.id]
            self._heats.get(alert.cow_id, {}).pop(alert.id, None)
            if self._latest.get(key_of(alert)) is alert:
                del self._latest[key_of(alert)]

    def _store(self, alert: Alert) -> None:
        if alert.closed and alert.cow_id is not None:
            # Weeks of these are held, and the rules ask only when they were.
            alert = replace(alert, values=_NO_VALUES, saved_seen="", saved_advice="")
        key = key_of(alert)
        self.all_recent[alert.id] = self._latest[key] = alert
        if alert.kind == "heat":
            self._heats[alert.cow_id][alert.id] = alert.onset
        if alert.closed is None:
            self.open[key] = alert
            if alert.cow_id is not None:
                self._open_by_cow[alert.kind][alert.cow_id] = alert
        elif self.open.get(key, alert).id == alert.id:
            self.open.pop(key, None)
            self._open_by_cow[alert.kind].pop(alert.cow_id or 0, None)

    def _relapsed(self, found: Alert, now: int) -> Alert | None:
        last = self._latest.get(key_of(found))
        return last if last and now < (last.closed or 0) + RELAPSE_S.get(found.kind, 0) else None


def _needs_update(existing: Alert, found: Alert, now: int) -> bool:
    if existing.closed or (found.urgent, found.cause) != (existing.urgent, existing.cause):
        return True
    before, after = ((a.values, a.cows, a.strength) for a in (existing, found))
    return before != after and now - existing.updated >= UPDATE_AFTER_S
