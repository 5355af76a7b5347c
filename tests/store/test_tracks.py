import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.behaviour.labels import Behaviour, CustomBehaviour, Posture
from gateway.herd.track import Visibility
from gateway.services.roster import assign_sensor
from gateway.store.database import open_database
from gateway.store.deferred_labels import recent_behaviour
from gateway.store.summaries import quarters
from gateway.store.tracks import behaviour_code
from tests.support.farm import START
from tests.support.tracks import saw, total, wearing

EATING, RUMINATING, WALKING, RESTING, STILL, UNKNOWN = list(Behaviour)[1:7]


@pytest.fixture
def db(tmp_path):
    return open_database(tmp_path, create=True)


@pytest.fixture
def cow_and_sensor(db):
    cow, collar = wearing(db, "1", "AA0000000001")
    return cow, collar, assign_sensor(db, cow, "AA0000000002", None, "leg", START)


def test_late_seconds_land_in_their_own_quarter_and_revise_only_it(db, cow_and_sensor):
    _, collar, _ = cow_and_sensor
    saw(db, collar, 840, 120, EATING)
    before = list(quarters(db, 0, 2**40))
    saw(db, collar, 0, 60, RUMINATING)
    after = list(quarters(db, 0, 2**40))
    assert [(q.observed_min, q.eating_min, q.ruminating_min) for q in after] == [
        (2, 1, 1),
        (1, 1, 0),
    ]
    assert after[0].revision > before[1].revision == after[1].revision


def test_the_same_seconds_again_change_nothing(db, cow_and_sensor):
    saw(db, cow_and_sensor[1], 0, 600, EATING)
    before = list(quarters(db, 0, 2**40))
    saw(db, cow_and_sensor[1], 100, 300, EATING)
    assert list(quarters(db, 0, 2**40)) == before


def test_the_leg_decides_posture_informs_walking_and_joins_in_activity(db, cow_and_sensor):
    cow, collar, tag = cow_and_sensor
    saw(db, collar, 0, 600, RESTING, Posture.STANDING, mg=20)
    saw(db, tag, 0, 120, WALKING, mg=200, leg=True)
    saw(db, tag, 120, 480, UNKNOWN, Posture.LYING, mg=0, leg=True)
    seen = total(db, cow)
    assert (seen.walking_min, seen.resting_min, seen.lying_min, seen.lying_bouts) == (2, 8, 8, 1)
    assert (seen.posture_from, seen.activity) == ("leg", 30)
    assert recent_behaviour(db, cow.id, START + 700) == ("resting", "lying")


def test_a_leg_alone_says_nothing_of_eating(db, cow_and_sensor):
    cow, collar, tag = cow_and_sensor
    saw(db, collar, 0, 600, Behaviour.OFF_COW, Posture.UNKNOWN)
    assert total(db, cow) is None
    saw(db, tag, 0, 600, UNKNOWN, Posture.LYING, leg=True)
    seen = total(db, cow)
    assert (seen.observed_min, seen.lying_min) == (10, 10)
    assert seen.eating_min is seen.ruminating_min is seen.resting_min is None


def test_rumination_is_unknown_at_a_rate_too_low_to_see_it(db, cow_and_sensor):
    saw(db, cow_and_sensor[1], 0, 600, STILL, sight=Visibility.BEHAVIOUR)
    seen = total(db, cow_and_sensor[0])
    assert (seen.resting_min, seen.ruminating_min, seen.chewing_observed_min) == (10, None, 0)


def test_a_bout_counts_once_in_the_quarter_in_which_it_began(db, cow_and_sensor):
    saw(db, cow_and_sensor[1], 0, 900, RESTING)
    saw(db, cow_and_sensor[1], 900, 1800, RESTING, Posture.LYING)
    assert [q.lying_bouts for q in quarters(db, 0, 2**40)] == [0, 1, 0]


def test_a_farms_own_behaviour_is_shown_and_counts_as_its_standard_one(db, cow_and_sensor):
    saw(db, cow_and_sensor[1], 840, 120, behaviour_code(db, CustomBehaviour("drinking", EATING)))
    measures = total(db, cow_and_sensor[0]).measures()
    assert measures["drinking_min"] == measures["eating_min"] == measures["observed_min"] == 2


@given(
    st.lists(
        st.tuples(st.integers(0, 2500), st.integers(1, 1000), st.sampled_from([EATING, RESTING])),
        min_size=1,
        max_size=6,
    )
)
def test_each_second_counts_once_with_its_latest_label(spans):
    with tempfile.TemporaryDirectory() as folder:
        db = open_database(Path(folder), create=True)
        db.execute("PRAGMA synchronous = OFF")
        cow, collar = wearing(db, "1", "AA0000000001")
        seconds = {}
        for at, length, behaviour in spans:
            saw(db, collar, at, length, behaviour)
            seconds |= dict.fromkeys(range(at, at + length), behaviour)
        seen = total(db, cow)
        assert round(seen.observed_min * 60) == len(seconds)
        assert round(seen.eating_min * 60) == list(seconds.values()).count(EATING)
        assert seen.activity == pytest.approx(50)


def test_a_beacon_estimates_rumination_and_claims_no_walking(db, cow_and_sensor):
    saw(db, cow_and_sensor[1], 0, 900, Behaviour.RUMINATING)
    assert (
        total(db, cow_and_sensor[0]).ruminating_from,
        total(db, cow_and_sensor[0]).walking_min,
    ) == ("chewing", 0)
    saw(db, cow_and_sensor[1], 900, 600, Behaviour.RUMINATING, sight=Visibility.RUMINATION_ESTIMATE)
    _, beacons = quarters(db, 0, 2**40)
    assert (beacons.ruminating_min, beacons.chewing_observed_min) == (10, 10)
    assert (beacons.ruminating_from, beacons.walking_min) == ("motion", None)
    assert total(db, cow_and_sensor[0]).ruminating_from == "motion"
