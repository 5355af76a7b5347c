"""A large herd is summarised less often, and neither a reader nor a power cut loses by that."""

from datetime import UTC

import pytest

from gateway.collars import ruuvi
from gateway.ingest import write_batching
from gateway.services.reports import Report
from gateway.services.time_setting import set_time
from gateway.simulator.beacons import SimulatedBeacon
from gateway.simulator.cow import SimulatedCow
from gateway.store.deferred_labels import file_deferred, recent_behaviour
from gateway.store.summaries import is_behind
from gateway.store.tracks import first_measured
from tests.support.farm import START
from tests.support.herdtag import TagGateway

EVERY_S = 44


@pytest.fixture(scope="module")
def frames():
    beacon = SimulatedBeacon("beacon", SimulatedCow(1, 1, START, UTC).neck())
    times = [number * 2.57 for number in range(700)]
    return [(at, beacon.advertisement(at).manufacturer_data[ruuvi.COMPANY_ID]) for at in times]


@pytest.fixture
def farms(tmp_path, frames, monkeypatch):
    """Returns a function that takes a small herd's gateway and a large one's through a span."""
    prompt, batched = TagGateway(tmp_path / "prompt"), TagGateway(tmp_path / "batched")

    def hear(from_s, until_s):
        for gateway, per_commit in ((prompt, 50), (batched, 0.1)):
            monkeypatch.setattr(write_batching, "SENSORS_PER_COMMIT", per_commit)
            for at in range(from_s + EVERY_S, until_s + 1, EVERY_S):
                gateway.commit(at, [each for each in frames if at - EVERY_S <= each[0] < at])
        return prompt, batched

    for gateway in (prompt, batched):
        gateway.db.execute("UPDATE sensors SET kind = 'ruuvi'")
    return hear


@pytest.mark.parametrize(("sensors", "a_day"), [(50, 1964), (100, 960), (300, 288), (5000, 192)])
def test_a_larger_herd_is_filed_less_often(sensors, a_day):
    batching, filings = write_batching.WriteBatching(EVERY_S), 0
    for now in range(START, START + 86_400, EVERY_S):
        if not batching.may_wait(sensors, now):
            batching.note_filed(now)
            filings += 1
    assert filings == a_day


def test_the_rows_are_current_as_each_quarter_hour_begins(farms):
    prompt, batched = farms(0, 880)
    assert batched.total().observed_min < prompt.total().observed_min - 5
    farms(880, 924)
    assert batched.quarters() == prompt.quarters()


def test_a_report_and_her_present_behaviour_are_always_current(farms):
    for at in range(0, 1320, EVERY_S):
        prompt, batched = farms(at, at + EVERY_S)
        doing = [recent_behaviour(each.db, 1, START + at + EVERY_S) for each in (prompt, batched)]
        assert doing[0] == doing[1]
    assert doing[0] and batched.quarters() != prompt.quarters()
    rows = [[row[:-1] for row in Report(each.db).rows()] for each in (prompt, batched)]
    assert rows[0] == rows[1]


@pytest.mark.parametrize("source", ["network", None])
def test_deferred_labels_outlast_a_power_cut(farms, source):
    prompt, batched = farms(0, 1232)
    assert batched.total().observed_min < prompt.total().observed_min - 2
    batched.source = source
    batched.restart()
    batched.commit(1300)
    assert batched.quarters() == prompt.quarters()
    assert not is_behind(batched.db)


def test_filed_labels_are_not_filed_again(farms):
    _, batched = farms(0, 924)
    batched.db.execute("DELETE FROM tracks")
    farms(924, 1012)
    file_deferred(batched.db)
    assert first_measured(batched.db, START, START + 1800) > START + 600


def test_deferring_overwrites_filed_rows_and_frees_no_page(farms):
    _, batched = farms(0, 924)
    pages = "SELECT * FROM pragma_page_count, pragma_freelist_count"
    before = batched.db.execute(pages).fetchone()
    farms(924, 1320)
    assert is_behind(batched.db) and batched.db.execute(pages).fetchone() == before


def test_deferred_labels_move_with_a_corrected_time(farms):
    gateways = farms(0, 0)
    for gateway in gateways:
        gateway.source = None
        set_time(gateway.db, gateway, START + 7200, confirmed=True)
    prompt, batched = farms(0, 1232)
    assert batched.total().observed_min < prompt.total().observed_min - 2
    for gateway in gateways:
        set_time(gateway.db, gateway, START + 1232, confirmed=True)
    farms(1232, 1364)
    minutes = [{at: q["observed_min"] for at, q in each.quarters().items()} for each in gateways]
    assert minutes[0] == minutes[1] and minutes[0][0] > 14


def test_a_clean_stop_leaves_nothing_deferred(farms):
    _, batched = farms(0, 968)
    batched.commit(1000, last=True)
    assert batched.total().observed_min == pytest.approx(968 / 60, abs=0.1)
