from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from gateway.behaviour.labels import Behaviour, Posture
from gateway.herd.days import DAY_S
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.events import CollarFault, Heat
from gateway.simulator.history import SimulatedHistory
from tests.support.simulated_history import MIDNIGHT, column

HERD = SimulatedHistory(1, range(1, 151), MIDNIGHT, MIDNIGHT + 21 * DAY_S)
WEEK = replace(HERD, end=MIDNIGHT + 7 * DAY_S)


@pytest.mark.parametrize(
    ("name", "mean", "between_cows", "day_to_day"),
    [
        ("eating_min", 265, 54, 0.085),
        ("ruminating_min", 441, 71, 0.18),
        ("lying_min", 660, 126, 0.14),
        ("lying_bouts", 10, 1.8, 0.2),
    ],
)
def test_a_day_is_like_a_real_cows(name, mean, between_cows, day_to_day):
    days = column(replace(HERD, leg_tags=HERD.cows), name).sum(axis=2)
    assert days.mean() == pytest.approx(mean, rel=0.06)
    assert days.mean(axis=1).std() == pytest.approx(between_cows, rel=0.25)
    assert day_to_day <= (days.std(axis=1) / days.mean(axis=1)).mean() < 1.4 * day_to_day


def test_activity_has_the_rhythm_and_noise_of_real_collars():
    bins = column(HERD, "activity").reshape(150, 21, 12, 8).mean(axis=3)
    days = bins.mean(axis=2)
    assert days.mean(axis=1).std() / days.mean() == pytest.approx(0.15, abs=0.025)
    assert (days.std(axis=1) / days.mean(axis=1)).mean() == pytest.approx(0.085, abs=0.01)
    noise = np.log(bins / np.median(bins, axis=1, keepdims=True))
    assert 0.24 <= noise.std() < 0.28
    assert np.quantile(noise, 0.999) == pytest.approx(0.98, abs=0.15)
    rhythm = bins.mean(axis=(0, 1)) / bins.mean()
    assert rhythm[2] < 0.8 and rhythm[8] > 1.25


def test_unsteadiness_widens_the_change_from_day_to_day():
    days = column(replace(HERD, unsteadiness=2), "eating_min").sum(axis=2)
    assert (days.std(axis=1) / days.mean(axis=1)).mean() == pytest.approx(0.2, abs=0.03)


def test_summaries_are_the_minutes_of_the_same_cow_alone():
    zone = ZoneInfo("America/St_Johns")
    start = datetime(2025, 3, 8, 20, tzinfo=zone).timestamp()  # the clocks go forward that night
    events = [Heat(cow=9, start=start + 3600)]
    history = SimulatedHistory(3, [4, 9], start - 100, start + 2 * DAY_S + 100, zone, events)
    summaries = list(history.summaries({4: 40, 9: 90}, "model", {4: "a", 9: "b"}))
    hers = [summary for summary in summaries if summary.cow_id == 90]
    assert [s.start for s in summaries] == sorted(s.start for s in summaries)
    assert [s.start for s in hers] == list(range(int(start), int(start) + 2 * DAY_S, 900))
    assert {(s.model, s.wearing, s.posture_from) for s in hers} == {("model", "b", "neck")}
    bouts = SimulatedCow(3, 9, start, zone, events).truth(0, 2 * DAY_S)
    for behaviour in list(Behaviour)[1:5]:
        true_s = sum(b.end_s - b.start_s for b in bouts if b.behaviour == behaviour)
        assert sum(getattr(s, f"{behaviour.name.lower()}_min") for s in hers) == true_s / 60
    lying_s = sum(
        b.end_s - b.start_s
        for b in bouts
        if b.posture == Posture.LYING or b.behaviour == Behaviour.RUMINATING
    )
    assert sum(s.lying_min for s in hers) == lying_s / 60


def test_milkings_and_gaps_take_their_share():
    observed = column(replace(WEEK, milkings=True), "observed_min")
    assert (observed.sum(axis=2) == 1440 - 180).all()
    assert not observed[:, :, [26, 27, 66, 67]].any()
    gappy = replace(WEEK, milkings=True, missing=0.1)
    assert column(gappy, "observed_min").sum() / observed.sum() == pytest.approx(0.9, abs=0.01)
    assert np.isnan(column(gappy, "resting_min")[observed == 0]).all()
    assert all(s.observed_min > 0 for s in replace(gappy, cows=[1]).summaries())


def test_a_dead_spot_hides_rumination_but_not_eating():
    def seen(name):
        return np.nansum(column(replace(WEEK, dead_spot=0.5), name)) / column(WEEK, name).sum()

    assert 0.5 < seen("lying_min") < 0.6
    assert seen("ruminating_min") < 0.7
    assert seen("eating_min") == 1


def test_a_leg_tag_still_tells_posture_when_the_collar_fails():
    faults = [CollarFault(cow=cow, start=MIDNIGHT, fault="frozen") for cow in (1, 2)]
    history = SimulatedHistory(1, [1, 2], MIDNIGHT, MIDNIGHT + DAY_S, UTC, faults, leg_tags={2})
    summaries = list(history.summaries())
    assert len(summaries) == 96
    for summary in summaries:
        assert (summary.cow_id, summary.posture_from) == (2, "leg")
        assert (summary.chewing_observed_min, summary.ruminating_min) == (0, None)
        assert summary.lying_min + summary.standing_min == summary.observed_min == 15


def test_no_cows_or_no_time_is_no_history():
    assert not list(replace(HERD, cows=[]).summaries())
    assert not list(replace(HERD, end=MIDNIGHT).summaries())
