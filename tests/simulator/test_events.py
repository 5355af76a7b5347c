from collections import Counter
from datetime import UTC, date

import numpy as np
import pytest

from gateway.herd.days import DAY_S, HOUR_S
from gateway.simulator.events import Calving, Heat, HerdChange, Illness, demo_events
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.scenario import alert_scenario
from tests.support.simulated_history import MIDNIGHT, column

COWS = range(1, 81)


def change(events, name, days=1, per_day=1, tags=()):
    """The herd's measure with the events over that without, for each part of each day."""
    after, before = (
        column(
            SimulatedHistory(
                1, COWS, MIDNIGHT, MIDNIGHT + days * DAY_S, UTC, script, leg_tags=tags
            ),
            name,
        )
        .reshape(len(COWS), days * per_day, -1)
        .sum(axis=(0, 2))
        for script in (events, ())
    )
    return after / before


def test_a_heat_nearly_triples_activity_and_costs_some_rumination():
    heats = [Heat(cow=cow, start=MIDNIGHT + 8 * HOUR_S) for cow in COWS]
    activity = change(heats, "activity", per_day=12)
    assert activity[5:9].mean() == pytest.approx(2.8, abs=0.2)
    assert activity[[0, 1, 2, 3, 10, 11]] == pytest.approx(1)
    assert change(heats, "ruminating_min") == pytest.approx([0.83], abs=0.04)


def test_an_illness_takes_the_stated_share_of_rumination_and_mends():
    ill = [
        Illness(
            cow=cow, start=MIDNIGHT + DAY_S, shape="ketosis", drop=0.3, falling_days=2, hours=72
        )
        for cow in COWS
    ]
    expected = [1, 0.925, 0.775, 0.7, 0.775, 0.925, 1]
    assert change(ill, "ruminating_min", days=7) == pytest.approx(expected, abs=0.015)
    assert ill[0].reaches(0.15) == MIDNIGHT + 2 * DAY_S
    assert ill[0].reaches(0.31) is None


def test_calving_doubles_lying_bouts_and_enters_the_calendar():
    calvings = [Calving(cow=cow, start=MIDNIGHT + DAY_S + 4 * HOUR_S) for cow in COWS]
    assert change(calvings, "lying_bouts", days=2, tags=COWS) == pytest.approx([1, 2.2], abs=0.25)
    before, on_the_day = change(calvings, "ruminating_min", days=2)
    assert on_the_day / before == pytest.approx(2 / 3, abs=0.06)
    entries = SimulatedHistory(1, [1], MIDNIGHT, MIDNIGHT + 2 * DAY_S, UTC, calvings[:1]).calendar()
    days = {entry.kind: entry.day for entry in entries}
    assert days["calved"] == date(2025, 3, 4)
    assert abs((days["due"] - days["calved"]).days) <= 5


@pytest.mark.parametrize(
    ("what", "name", "ratio"),
    [
        ("regrouping", "activity", 1.7),
        ("turnout", "activity", 2.1),
        ("feed-change", "ruminating_min", 0.73),
    ],
)
def test_a_herd_change_moves_only_its_cows(what, name, ratio):
    whole = change([HerdChange(change=what, start=MIDNIGHT)], name)
    half = change([HerdChange(change=what, start=MIDNIGHT, cows=tuple(COWS[::2]))], name)
    assert whole == pytest.approx([ratio], rel=0.1)
    assert half - 1 == pytest.approx((whole - 1) / 2, rel=0.15)


def test_the_demo_has_three_cows_in_trouble_from_the_start():
    events = demo_events(MIDNIGHT, 12)
    assert {event.kind for event in events} == {"heat", "health", "collar"}
    assert len({event.cow for event in events} & set(range(1, 13))) == 3
    assert all(event.start < MIDNIGHT - 6 * HOUR_S < MIDNIGHT < event.end for event in events)
    assert [event.kind for event in demo_events(MIDNIGHT, 1)] == ["heat"]
    assert demo_events(MIDNIGHT, 0) == []


def test_the_alert_scenario_holds_what_it_promises():
    herd = alert_scenario(seed=1)
    assert herd == alert_scenario(seed=1) != alert_scenario(seed=2)
    kinds = Counter(event.kind for event in herd.events)
    assert kinds["herd"] == 1 and kinds["heat"] > 100 and kinds["calving"] > 3
    assert sum(e.kind == "health" and e.drop >= 0.3 for e in herd.events) >= 25
    small = {cow for cow, group in herd.groups.items() if group == "small"}
    together = [e.start for e in herd.events if e.kind == "heat" and e.cow in small]
    assert (len(small), len(together)) == (15, 5)
    assert np.ptp(together) < 3 * HOUR_S
    observed = column(herd, "observed_min")
    assert observed.shape == (200, 60, 96)
    assert observed.mean() / 15 == pytest.approx(0.9 * 21 / 24, abs=0.005)
