"""Makes a herd of steady cows with a daily rhythm, whose rows a test can change."""

from datetime import UTC, date, datetime, timedelta

import numpy as np

from gateway.alerts.history import ROW, text_codes
from gateway.alerts.settings import AlertSettings
from gateway.backtest.run import Past, backtest
from gateway.herd.calendar import Event
from gateway.herd.days import DAY_S, HOUR_S

FIRST_DAY = date(2025, 3, 3)
START = int(datetime(2025, 3, 3, tzinfo=UTC).timestamp())
OBSERVED = ("observed_min", "behaviour_observed_min", "chewing_observed_min")


def at(day, hour=0):
    """Returns the time of an hour of a day of the herd's history."""
    return int(START + day * DAY_S + hour * HOUR_S)


class SyntheticHerd:
    """A synthetic herd has cows 1, 2, …, who ruminate and lie by night, and eat by day."""

    def __init__(self, cows, days, row_min=120):
        self.row_s, self.events, self.groups, self.climate = row_min * 60, [], {}, []
        starts = np.arange(START, at(days), self.row_s)
        self.rows = rows = np.zeros((cows, len(starts)), ROW)
        rows["cow"], rows["start"] = np.arange(1, cows + 1)[:, None], starts
        rows["length_s"], rows["posture_estimated"] = self.row_s, True
        daylight = np.sin(2 * np.pi * (starts % DAY_S / DAY_S - 0.3)) * (row_min < 1440)
        dice = np.random.default_rng(0)
        for name, usual, rhythm in (
            ("activity", 80, 0.4),
            ("eating_min", 0.19 * row_min, 0.5),
            ("ruminating_min", 0.31 * row_min, -0.5),
            ("walking_min", 0.03 * row_min, 0.5),
            ("lying_min", 0.46 * row_min, -0.5),
            ("lying_bouts", row_min / 144, 0),
        ):
            rows[name] = usual * (1 + rhythm * daylight) * dice.normal(1, 0.05, rows.shape)
        for name in OBSERVED:
            rows[name] = row_min

    def _chosen(self, cows, start, until):
        times = self.rows["start"]
        return np.isin(self.rows["cow"], cows) & (times >= start) & (times < until)

    def scale(self, cows, start, until=np.inf, **factors):
        """Multiplies these cows' figures between two times."""
        for name, factor in factors.items():
            self.rows[name][self._chosen(cows, start, until)] *= factor

    def set(self, cows, start, until=np.inf, **values):
        """Replaces these cows' figures between two times."""
        for name, value in values.items():
            self.rows[name][self._chosen(cows, start, until)] = value

    def hide(self, cows, start, until=np.inf):
        """Takes these cows out of range between two times."""
        self.set(cows, start, until, **dict.fromkeys(OBSERVED, 0))

    def heat(self, cows, start, times=2.8):
        """Gives these cows a heat of twelve hours."""
        self.scale(cows, start, start + 12 * HOUR_S, activity=times, ruminating_min=0.5)

    def group(self, cows, name):
        """Puts these cows in a group."""
        (code,) = text_codes([name]).tolist()
        self.groups[code] = name
        self.set(cows, START, group=code)

    def enter(self, cow, day, kind):
        """Adds an event to a cow's calendar."""
        self.events.append(Event(cow, FIRST_DAY + timedelta(day), kind))

    def alerts(self, until=np.inf, **settings):
        """Returns the alerts of a back-test up to a time."""
        rows = self.rows[(self.rows["observed_min"] > 0) & (self.rows["start"] < until)]
        names = {cow: str(cow) for cow in range(1, len(self.rows) + 1)}
        past = Past([rows], names, UTC, self.groups, self.events, self.climate, self.row_s)
        return backtest(past, AlertSettings(**settings))


def kinds_of(alerts, cow):
    """Returns the kinds of a cow's alerts."""
    return [alert.kind for alert in alerts if alert.cow_id == cow]


def only(alerts, cow):
    """Returns a cow's one alert."""
    (alert,) = (alert for alert in alerts if alert.cow_id == cow)
    return alert
