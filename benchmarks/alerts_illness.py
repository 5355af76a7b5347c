"""Scores the health rule on simulated illnesses, for collars and for beacons.

    python -m benchmarks.alerts_illness [SEED...]

Each herd has 300 cows in three pens over 50 days. Half stay healthy, and the others fall ill once.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC

import numpy as np

from benchmarks.alerts_simulated import simulated_past, simulated_rows
from gateway.alerts.history import Rows
from gateway.alerts.parameters import FITTED, Parameters
from gateway.alerts.settings import AlertSettings
from gateway.backtest.run import backtest
from gateway.herd.calendar import Event
from gateway.herd.days import DAY_S, day_span, local_day
from gateway.simulator.events import Illness
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.scenario import FIRST_DAY

COWS, DAYS, LEARNING_DAYS, NEW_MODEL_DAY = 300, 50, 7, 36
STORIES = ("fall by half", "new collar", "new model", "drying off", "slide")
SENSORS = ("collar", "beacon", "beacon without rumination")
# For each story: the fall in rumination, the days it takes, and the days allowed for an alert.
SHAPES = dict.fromkeys(STORIES, (0.6, 0.1, 3)) | {
    "fall by half": (0.5, 0.1, 2),
    "slide": (0.6, 24, 20),
}


@dataclass(frozen=True)
class Trial:
    """A herd, with each cow's story. Healthy cows get new collars and are dried off too."""

    history: SimulatedHistory
    stories: dict[int, str]
    changed_at: np.ndarray  # by cow number: when her story begins


def make_trial(seed: int) -> Trial:
    """Returns a herd in which odd cows fall ill within a day of what changes for them."""
    random, start = np.random.default_rng((seed, 9)), day_span(FIRST_DAY, UTC)[0]
    stories = {cow: STORIES[cow // 2 % len(STORIES)] for cow in range(1, COWS + 1)}
    changed_at = start + DAY_S * random.uniform(14, 28, COWS + 1)
    events, entries = [], []
    for cow, story in stories.items():
        if story == "new model":
            changed_at[cow] = start + NEW_MODEL_DAY * DAY_S
        if story == "drying off":
            entries.append(Event(cow, local_day(changed_at[cow], UTC), "dried-off"))
        if cow % 2:
            drop, days, allowed_days = SHAPES[story]
            onset = changed_at[cow] + DAY_S * random.random()
            shape = {"drop": drop, "falling_days": days, "hours": 24 * (allowed_days + 2)}
            events.append(Illness(cow=cow, start=onset, shape="mastitis", **shape))
    groups = {cow: f"pen {cow % 3}" for cow in stories}
    history = SimulatedHistory(seed, list(stories), start, start + DAYS * DAY_S, UTC, events)
    history = replace(history, milkings=True, missing=0.1, groups=groups, entries=entries)
    return Trial(history, stories, changed_at)


def as_measured(trial: Trial, days: list[Rows], sensor: str) -> Iterator[Rows]:
    """Yields the rows as that sensor gives them. The sizes of its errors are assumed.

    A new collar or drying off moves a cow's figures by 10 % either way, and the new model takes
    15 % off every cow's. A beacon counts walking as eating. Its rumination is out by 15 % for each
    cow and again for each day, and it takes a tenth of her resting for rumination.
    """
    random = np.random.default_rng((trial.history.seed, 10))
    shift, bias = random.normal(1, [[0.1], [0.15]], (2, COWS + 1))
    story = np.array([trial.stories.get(cow, "") for cow in range(COWS + 1)])
    for rows in map(np.copy, days):
        cow = rows["cow"]
        after = rows["start"] >= trial.changed_at[cow]
        rows["wearing"] = after & (story == "new collar")[cow]
        rows["model"] = rows["start"] >= trial.history.start + NEW_MODEL_DAY * DAY_S
        if sensor != "collar":
            rows["eating_min"] += rows["walking_min"]
            resting = rows["observed_min"] - rows["eating_min"] - rows["ruminating_min"]
            error = (bias * random.normal(1, 0.15, COWS + 1))[cow]
            rows["ruminating_min"] = 0.85 * error * rows["ruminating_min"] + 0.1 * resting
            rows["walking_min"], rows["rumination_estimated"] = np.nan, sensor == "beacon"
        if sensor == "beacon without rumination":
            rows["ruminating_min"], rows["chewing_observed_min"] = np.nan, 0
        shifted = after & np.isin(story, ("new collar", "drying off"))[cow]
        for name in ("ruminating_min", "eating_min"):
            rows[name] *= np.where(shifted, shift[cow], 1) * np.where(rows["model"], 0.85, 1)
        yield rows


def score(
    trial: Trial, days: list[Rows], sensor: str, parameters: Parameters = FITTED
) -> Counter[str]:
    """Counts the illnesses caught in time, and the health alerts of cows that stayed healthy."""
    past = replace(simulated_past(trial.history), batches=as_measured(trial, days, sensor))
    alerts = [a for a in backtest(past, AlertSettings(), parameters) if a.kind == "health"]
    tally = Counter({"healthy cow-days": COWS // 2 * (DAYS - LEARNING_DAYS)})
    tally["false"] = sum(alert.cow_id % 2 == 0 for alert in alerts)
    for illness in trial.history.events:
        story = trial.stories[illness.cow]
        until = illness.start + SHAPES[story][2] * DAY_S
        tally[story] += 1
        # An alert that was open already counts if the illness kept it open to the end.
        tally[f"{story} caught"] += any(
            a.cow_id == illness.cow
            and a.raised <= until
            and (a.raised > illness.start or (a.closed or np.inf) > until)
            for a in alerts
        )
    return tally


def false_rate(tally: Counter[str]) -> float:
    """Returns the false alerts per 100 cow-days."""
    return 100 * tally["false"] / tally["healthy cow-days"]


def main(seeds: list[int]) -> None:
    """Prints each sensor's figures over herds with those seeds."""
    totals = {sensor: Counter[str]() for sensor in SENSORS}
    for trial in map(make_trial, seeds):
        days = list(simulated_rows(trial.history))
        for sensor, total in totals.items():
            total.update(score(trial, days, sensor))
    for sensor, total in totals.items():
        caught = (f"{s} {total[f'{s} caught'] / total[s]:.0%} of {total[s]}" for s in STORIES)
        print(f"{sensor}: {false_rate(total):.2f} false per 100 cow-days;", ", ".join(caught))


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or list(range(21, 25)))
