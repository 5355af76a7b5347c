"""The demo's history runs on into live signal, so the two must tell the same story."""

from datetime import UTC

import numpy as np
import pytest

from gateway.behaviour.bundle import load_bundle
from gateway.behaviour.labels import FAULTS, Behaviour, Posture
from gateway.behaviour.stream import Stream, label
from gateway.herd.days import HOUR_S
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.events import CollarFault, Down, Heat
from gateway.simulator.history import SimulatedHistory
from tests.support.simulated_history import MIDNIGHT


@pytest.fixture(scope="module")
def labels_of():
    models = {"neck": load_bundle()}

    def labels_of(cow, hours, placement="neck", rate_hz=10):
        count, stream = round(hours * HOUR_S * rate_hz), Stream(placement)
        xyz = getattr(cow, placement)(rate_hz).samples(0, count)
        stream.feed(np.arange(count) / rate_hz, xyz, rate_hz)
        stream.end()
        return label([stream], models)[0]

    return labels_of


def share_right(cow, labels, field):
    bouts = cow.truth(0, labels.start[-1] + 1)
    during = np.searchsorted([bout.end_s for bout in bouts], labels.start, side="right")
    return np.mean(np.array([getattr(b, field) for b in bouts])[during] == getattr(labels, field))


@pytest.mark.parametrize("number", range(1, 6))
def test_a_model_of_real_cows_sees_what_the_history_says(labels_of, number):
    events = [Heat(cow=5, start=MIDNIGHT + 4 * HOUR_S)]
    cow = SimulatedCow(1, number, MIDNIGHT, UTC, events)
    labels = labels_of(cow, 12)
    (history,) = SimulatedHistory(1, [number], MIDNIGHT, MIDNIGHT + 12 * HOUR_S, UTC, events).days()
    assert share_right(cow, labels, "behaviour") > 0.9
    assert share_right(cow, labels, "posture") > 0.75
    assert np.isin(labels.behaviour, FAULTS).mean() < 0.005
    assert labels.activity.mean() == pytest.approx(history.activity.mean(), rel=0.05)
    lying_min = labels.seconds[labels.posture == Posture.LYING].sum() / 60
    assert lying_min == pytest.approx(history.lying_min.sum(), abs=70)
    for behaviour, minutes in (
        (Behaviour.EATING, history.eating_min),
        (Behaviour.RUMINATING, history.ruminating_min),
    ):
        seen_min = labels.seconds[labels.behaviour == behaviour].sum() / 60
        assert seen_min == pytest.approx(minutes.sum(), rel=0.1)


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_a_leg_tag_gives_her_posture_and_joins_in_her_activity(labels_of, rate_hz):
    cow = SimulatedCow(1, 1, MIDNIGHT, UTC)
    leg, neck = labels_of(cow, 8, "leg", rate_hz), labels_of(cow, 8)
    (history,) = SimulatedHistory(1, [1], MIDNIGHT, MIDNIGHT + 8 * HOUR_S, leg_tags={1}).days()
    assert share_right(cow, leg, "posture") > 0.99
    assert not np.isin(leg.behaviour, FAULTS).any()
    both_mg = (leg.activity.mean() + neck.activity.mean()) / 2
    assert both_mg == pytest.approx(history.activity.mean(), rel=0.08)


def test_a_down_cow_is_seen_resting_and_not_as_a_dead_collar(labels_of):
    labels = labels_of(SimulatedCow(1, 1, MIDNIGHT, UTC, [Down(cow=1, start=MIDNIGHT)]), 3)
    assert np.mean(labels.behaviour == Behaviour.RESTING) > 0.97
    assert np.mean(labels.posture == Posture.LYING) > 0.8


@pytest.mark.parametrize(
    ("fault", "code"), [("fallen-off", Behaviour.OFF_COW), ("frozen", Behaviour.FROZEN)]
)
def test_a_faulty_collar_is_seen_for_what_it_is(labels_of, fault, code):
    events = [CollarFault(cow=1, start=MIDNIGHT + 600, fault=fault)]
    labels = labels_of(SimulatedCow(1, 1, MIDNIGHT, UTC, events), 1)
    assert (labels.behaviour[labels.start > 1500] == code).all()


def test_an_idle_cow_shows_as_many_signs_of_life_as_a_real_one(labels_of):
    cow = SimulatedCow(1, 1, MIDNIGHT, UTC)
    idle = [bout for bout in cow.truth(0, 24 * HOUR_S) if bout.behaviour == Behaviour.RESTING]
    starts = [at for bout in idle for at in np.arange(bout.start_s, bout.end_s - 90, 180)]
    firsts = [labels_of(SimulatedCow(1, 1, MIDNIGHT + at, UTC), 1 / 60) for at in starts]
    assert len(firsts) > 100
    assert np.mean([Behaviour.OFF_COW in each.behaviour for each in firsts]) < 0.02
