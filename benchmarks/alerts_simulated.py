"""Scores the alert rules on 200 simulated cows over 60 days.

python -m benchmarks.alerts_simulated [SEED...]
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gateway.alerts.alert import Alert
from gateway.alerts.history import FIGURES, ROW, Rows, text_codes
from gateway.alerts.settings import AlertSettings
from gateway.backtest.run import Past, backtest
from gateway.herd.days import DAY_S, HOUR_S
from gateway.herd.summary import QUARTER_S
from gateway.simulator.events import Calving, Heat, HerdChange, Illness, SimulatedEvent
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.scenario import IN_HEAT_TOGETHER, alert_scenario

LEARNING_DAYS = 7


def simulated_rows(history: SimulatedHistory) -> Iterator[Rows]:
    """Yields each simulated day as the rules' rows."""
    groups = text_codes(history.groups.get(cow, "") for cow in history.cows)
    for day in history.days():
        rows = np.zeros(day.activity.shape, ROW)
        rows["start"], rows["length_s"], rows["cow"] = day.start, QUARTER_S, day.cows[:, None]
        rows["group"] = groups[:, None]
        rows["posture_estimated"] = ~np.isin(day.cows, list(history.leg_tags))[:, None]
        for name in FIGURES:
            rows[name] = getattr(day, name)
        yield rows[rows["observed_min"] > 0]


def simulated_past(history: SimulatedHistory) -> Past:
    """Returns a simulated history in the form that a back-test takes."""
    groups = list(set(history.groups.values()))
    return Past(
        simulated_rows(history),
        {cow: str(cow) for cow in history.cows},
        history.zone,
        dict(zip(text_codes(groups).tolist(), groups, strict=True)),
        history.calendar(),
    )


def explains(event: SimulatedEvent, alert: Alert) -> bool:
    """Returns whether an alert is of an event's kind and cow, and raised by a day after it."""
    same_cow = alert.cow_id is None or event.affects(alert.cow_id)
    return (
        same_cow and event.kind == alert.kind and event.start <= alert.raised <= event.end + DAY_S
    )


def _upsets(event: SimulatedEvent, alert: Alert) -> bool:
    return isinstance(event, HerdChange) and explains(event, replace(alert, kind="herd"))


def score(history: SimulatedHistory, alerts: Sequence[Alert]) -> Counter[str]:
    """Counts the events that were caught and the alerts that were false."""
    tally: Counter[str] = Counter()
    true = set()
    for event in history.events:
        matching = [alert for alert in alerts if explains(event, alert)]
        true.update(
            alert.id for alert in matching[:1]
        )  # a second alert for one event is a false one
        if isinstance(event, Illness) and (reached := event.reaches(0.3)):
            tally["drops"] += 1
            tally["drops caught"] += any(alert.raised <= reached + DAY_S for alert in matching)
        elif isinstance(event, HerdChange):
            tally["regroupings"] += 1
            tally["regrouping alerts"] += len(matching)
        elif isinstance(event, Calving):
            tally["calvings"] += 1
            tally["calvings caught"] += bool(matching)
        elif isinstance(event, Heat) and event.cow <= IN_HEAT_TOGETHER:
            tally["heats together"] += 1
            tally["heats together caught"] += len(matching)
        elif isinstance(event, Heat):
            watched = history.start + LEARNING_DAYS * DAY_S < event.start
            if watched and event.start < history.end - 12 * HOUR_S:
                tally["heats"] += 1
                tally["heats caught"] += bool(matching)
    for alert in alerts:
        if alert.id not in true:
            tally.update(["false", f"false {alert.kind}"])
            tally["false while regrouped"] += any(_upsets(e, alert) for e in history.events)
    days = (history.end - history.start) / DAY_S - LEARNING_DAYS
    tally["watched cow-days"] = round(len(history.cows) * days)
    return tally


def variants(seed: int) -> Iterator[tuple[str, SimulatedHistory, AlertSettings]]:
    """Yields the name, herd and settings of each variant that is scored."""
    herd, usual = alert_scenario(seed), AlertSettings()
    still_eating = [replace(e, off_feed=0) if isinstance(e, Illness) else e for e in herd.events]
    yield "as scripted", herd, usual
    yield "half the noise", replace(herd, unsteadiness=0.5), usual
    yield "health high", herd, AlertSettings(health="high")
    yield "sick cows go on eating", replace(herd, events=still_eating), usual
    yield "without groups or calendar", replace(herd, groups={}, entries=()), usual
    yield "a fifth of lying bouts hidden", replace(herd, dead_spot=0.2), usual
    for first in (1, 13):
        few = replace(herd, cows=range(first, first + 12), events=(), groups={}, entries=())
        yield "twelve healthy cows", few, usual


def main(seeds: list[int]) -> None:
    """Prints each variant's totals over herds with those seeds."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in seeds:
        for name, history, settings in variants(seed):
            tally = score(history, backtest(simulated_past(history), settings))
            totals[name].update(tally)
            if name == "as scripted":
                print(
                    f"seed {seed}: {tally['drops caught']} of {tally['drops']} drops,",
                    _false(tally),
                )
    for name, total in totals.items():
        print(f"{name}: {_false(total)}")
        print(*(f"  {what}: {count}" for what, count in sorted(total.items())), sep="\n")


def _false(tally: Counter[str]) -> str:
    return f"{100 * tally['false'] / tally['watched cow-days']:.2f} false per 100 cow-days"


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or list(range(21, 25)))
