from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.store import outbox
from gateway.store.outbox import Cursor, DestinationEntry
from tests.support.upstream import DAY_S, MIDNIGHT, SmallFarm, summary

OFFICE = DestinationEntry("office", "mqtt", "address", history_days=1)


@pytest.fixture
def farm(tmp_path):
    return SmallFarm(tmp_path)


def register(farm, *entries):
    return [Cursor(each.id, "summaries") for each in outbox.register(farm.db, entries).values()]


def send(farm, cursor, limit=10_000):
    after = outbox.acknowledged(farm.db, cursor)
    batch = outbox.summaries_after(farm.db, after, limit)
    if batch:
        outbox.advance(farm.db, cursor, after, batch[-1].revision)
    return batch


def three_days(farm):
    for day in range(3):
        farm.graze(1, start=MIDNIGHT + day * DAY_S)


def days_held(farm):
    starts = enumerate(range(MIDNIGHT, MIDNIGHT + 3 * DAY_S, DAY_S))
    return [day for day, start in starts if outbox.holds_unsent(farm.db, start, start + DAY_S)]


def test_a_new_destination_starts_with_the_last_day_and_can_be_given_more(farm):
    three_days(farm)
    farm.alert("over", closed=MIDNIGHT)
    farm.alert("open", updated=MIDNIGHT + 2 * DAY_S)
    register(farm, OFFICE)
    state = farm.state()
    assert (state.backlog, state.oldest_unsent) == (7, MIDNIGHT + DAY_S)
    outbox.rewind(farm.db, "office", MIDNIGHT)
    assert farm.state().backlog == 11
    outbox.rewind(farm.db, "office", MIDNIGHT + 9 * DAY_S)  # never forwards
    assert farm.state().backlog == 11


@pytest.mark.parametrize(
    ("change", "backlog"),
    [({"name": "new"}, 9), ({"fingerprint": "new"}, 9), ({"name": "new", "fingerprint": "new"}, 6)],
)
def test_a_destination_keeps_its_place_if_it_keeps_its_name_or_its_address(farm, change, backlog):
    register(farm, OFFICE)
    three_days(farm)
    register(farm, OFFICE._replace(**change))
    assert [state.backlog for state in outbox.destination_states(farm.db)] == [backlog]


def test_a_removed_destination_holds_nothing_back_but_can_return(farm):
    register(farm, OFFICE)
    three_days(farm)
    assert outbox.holds_unsent(farm.db, MIDNIGHT, MIDNIGHT + DAY_S)
    register(farm, DestinationEntry("phone", "phone", "", 1, streams=("alerts",)))
    assert not outbox.holds_unsent(farm.db, MIDNIGHT, MIDNIGHT + DAY_S)
    register(farm, OFFICE)
    assert farm.state().backlog == 9


def test_retention_waits_for_the_slowest_and_for_what_is_set_aside(farm):
    quick, slow = register(farm, OFFICE, OFFICE._replace(name="vet"))
    three_days(farm)
    revisions = [each.revision for each in send(farm, quick)]
    send(farm, slow, limit=4)
    assert days_held(farm) == [1, 2]
    send(farm, slow)
    assert days_held(farm) == []
    outbox.save_refusals(farm.db, quick, 0, revisions[-1], {revisions[3]: "no"}, resent=False)
    assert days_held(farm) == [1]
    outbox.discard_set_aside(farm.db, "office")
    assert days_held(farm) == []


revise = st.tuples(st.integers(0, 2), st.integers(0, 7), st.integers(0, 3))


@given(st.lists(revise | st.integers(1, 4), max_size=30))
def test_however_revising_and_sending_interleave_the_last_revisions_are_sent(steps):
    with TemporaryDirectory() as folder:
        farm = SmallFarm(Path(folder))
        (cursor,) = register(farm, OFFICE)
        expected, received = {}, {}
        for step in (*steps, 10_000):
            if isinstance(step, int):
                received |= {(s.cow_id, s.start): s.eating_min for s in send(farm, cursor, step)}
            else:
                cow, start, eating_min = farm.cows[step[0]], MIDNIGHT + 900 * step[1], step[2]
                farm.save(summary(cow, start, eating_min))
                expected[cow.id, start] = eating_min
        hours = [hour[:2] for hour in outbox.hours_after(farm.db, 0, 100)]
        farm.db.close()
    assert received == expected
    assert sorted(hours) == sorted({(start // 3600 * 3600, cow) for cow, start in expected})
