"""A herdtag's pages reach her summaries once, in whatever order they come."""

from datetime import UTC

import numpy as np
import pytest

from gateway.analysis.labelling import label_cow
from gateway.behaviour.bundle import load_bundle
from gateway.collars import herdtag_wire as wire
from gateway.collars.herdtag import HerdtagDecoder, RepeatFilter
from gateway.collars.sensor import Packet
from gateway.errors import HerdgateError
from gateway.ingest import write_batching
from gateway.recordings.reader import read_recording
from gateway.services.reports import Report
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.events import Down, Heat
from gateway.simulator.herdtag import SimulatedHerdtag
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.replay import replayed_cows
from gateway.store.alerts import attention_list
from gateway.store.database import transaction
from gateway.store.recordings import start_recording
from gateway.store.sensors import all_sensors
from gateway.store.summaries import save_summaries
from tests.support.barn import in_virtual_time
from tests.support.farm import START, until
from tests.support.herdtag import TagGateway, frames_of
from tests.support.relays import RelayFarm

HOUR_S = 3600
LENGTH_S = 3 * HOUR_S


def new_tag(length_s=LENGTH_S):
    tag = SimulatedHerdtag("tag", SimulatedCow(1, 1, START, UTC).neck())
    tag.stops_at = length_s
    return tag


@pytest.fixture(scope="module")
def frames():
    return frames_of(new_tag(), 0, LENGTH_S + 2700)


@pytest.fixture(scope="module")
def in_range(frames, tmp_path_factory):
    gateway = TagGateway(tmp_path_factory.mktemp("in-range"), commit_every_s=300)
    gateway.hear(frames)
    assert gateway.total().observed_min == pytest.approx(180, abs=0.1)
    return gateway


def between(frames, from_s, until_s, lost=0.0):
    rng = np.random.default_rng(1)
    return [each for each in frames if from_s <= each[0] < until_s and rng.random() >= lost]


def assert_alike(gateway, in_range, within_min=2.5):
    total, expected = gateway.total(), in_range.total()
    assert total.observed_min == pytest.approx(180, abs=0.3)
    for name in ("eating_min", "ruminating_min", "walking_min", "lying_min"):
        assert getattr(total, name) == pytest.approx(getattr(expected, name), abs=within_min), name
    assert abs(total.lying_bouts - expected.lying_bouts) <= 1


def test_hours_at_pasture_arrive_out_of_order_and_give_the_same_minutes(tmp_path, frames, in_range):
    gateway = TagGateway(tmp_path)
    gateway.hear(between(frames, LENGTH_S, LENGTH_S + 1500, lost=0.5))
    assert_alike(gateway, in_range)
    (sensor,) = all_sensors(gateway.db).values()
    assert (sensor.battery_percent, sensor.firmware) == (100, "1.0.0")
    assert sensor.sampled_until >= START + LENGTH_S


@pytest.mark.parametrize("source", ["network", None])
def test_power_cuts_lose_nothing_even_without_the_time(tmp_path, frames, in_range, source):
    gateway = TagGateway(tmp_path, commit_every_s=300)
    gateway.source = source
    for from_s, until_s in ((0, 1000), (1100, 1150), (5000, 6000)):
        gateway.hear(between(frames, from_s, until_s), last=False)
        gateway.restart()
    gateway.source = "network"
    gateway.hear(between(frames, 9000, 2**31))
    assert_alike(gateway, in_range)


def test_a_later_frame_never_changes_what_is_stored(tmp_path, frames):
    gateway = TagGateway(tmp_path, commit_every_s=300)
    gateway.hear(between(frames, 0, 1950))
    before = gateway.quarters()
    for from_s in (1950, 2250):
        heard = between(frames, from_s, from_s + 300)
        gateway.hear([(at, data[:5] + bytes(len(data) - 5)) for at, data in heard])
        gateway.restart()
    assert [gateway.quarters()[start] for start in (0, 900)] == [before[0], before[900]]


def test_a_new_cell_and_a_watchdog_restart_cost_only_their_own_minutes(tmp_path):
    tag, gateway = new_tag(2700), TagGateway(tmp_path, commit_every_s=300)
    heard = frames_of(tag, 0, 600)
    tag.firmware.hang(600)
    heard += frames_of(tag, 600, 1500)
    tag.change_cell(1500)
    gateway.hear(heard + frames_of(tag, 1500, 3000))
    assert 45 - 3.2 <= gateway.total().observed_min <= 45


def test_page_numbers_wrap_and_a_slow_crystal_is_followed(tmp_path):
    tag, gateway = new_tag(3600), TagGateway(tmp_path, commit_every_s=300)
    tag.firmware.first_number = wire.PAGE_NUMBERS - 9
    gateway.hear([(at * 1.003, data) for at, data in frames_of(tag, 0, 3900)])
    assert gateway.total().observed_min == pytest.approx(60 * 1.003, abs=0.1)


def test_a_page_that_a_restart_damaged_leaves_room_for_the_real_one(frames):
    at, real = next(each for each in frames[200:] if each[1][0] == wire.PAGE_FRAME)
    damaged, decoder, is_new = (
        real[:5] + b"\xff" * wire.BODY_BYTES,
        HerdtagDecoder(),
        RepeatFilter(),
    )
    assert [is_new(data, at) for data in (damaged, damaged, real, real)] == [1, 0, 1, 0]
    assert not decoder.decode([Packet(at, damaged)]).late_samples
    assert decoder.decode([Packet(at, real)]).late_samples


def test_the_filter_passes_each_page_once_and_the_decoder_keeps_little(frames):
    is_new, decoder = RepeatFilter(), HerdtagDecoder()
    passed = [Packet(at, data) for at, data in frames if is_new(data, at)]
    assert len(passed) <= 2 * frames[-1][0] / wire.PAGE_S + wire.PAGE_TICKS
    decoder.decode(passed[:100])
    assert len(decoder._runs[0]._bodies) <= 6


def test_a_dead_accelerometer_is_a_fault_and_hours_away_are_not(tmp_path):
    tag, gateway = new_tag(2**31), TagGateway(tmp_path, commit_every_s=300)
    gateway.hear(frames_of(tag, 0, 600), last=False)
    gateway.commit(15 * HOUR_S)
    assert not attention_list(gateway.db)
    gateway.commit(19 * HOUR_S)
    assert [alert.cause for alert in attention_list(gateway.db)] == ["silent"]

    tag, gateway = new_tag(), TagGateway(tmp_path / "dead", commit_every_s=300)
    tag.firmware.break_accelerometer(600)
    gateway.hear(frames_of(tag, 0, 5000))
    assert [alert.cause for alert in attention_list(gateway.db)] == ["frozen"]
    assert gateway.total().observed_min == 10


@pytest.mark.parametrize(
    ("event", "kind"),
    [(Heat(cow=1, start=START), "heat"), (Down(cow=1, start=START, hours=99), "down")],
)
def test_what_happened_at_pasture_is_judged_as_her_pages_arrive(tmp_path, event, kind):
    gateway, back_s = TagGateway(tmp_path), 12 * HOUR_S + 960
    past = SimulatedHistory(1, [1], START - 14 * 86_400, START, UTC, [])
    with transaction(gateway.db):
        save_summaries(gateway.db, past.summaries({1: 1}, load_bundle().id, {1: "1"}))
    gateway.commit(0)
    gateway.commit(back_s)
    assert not attention_list(gateway.db)
    tag = SimulatedHerdtag("tag", SimulatedCow(1, 1, START, UTC, [event]).neck())
    # No hour or quarter-hour begins meanwhile, which would start the rules anyway.
    gateway.hear(frames_of(tag, back_s, back_s + 820, lost=0.3), last=False)
    assert attention_list(gateway.db)[0].kind == kind


def test_a_large_herd_is_stored_less_often_but_never_reported_five_minutes_late(
    tmp_path, frames, monkeypatch
):
    monkeypatch.setattr(write_batching, "SENSORS_PER_COMMIT", 0.1)
    gateway, behind_s = TagGateway(tmp_path), []
    for at in range(44, 2000, 44):
        if at > 400:
            (row,) = Report(gateway.db).rows()
            behind_s.append(at - row[2] * 60)
        gateway.commit(at, between(frames, at - 44, at, lost=0.3))
    assert max(behind_s) <= 300


def test_teaching_records_digests_that_read_back_in_order(tmp_path, frames):
    gateway = TagGateway(tmp_path, commit_every_s=300)
    start_recording(gateway.db, 1, START + 600, START + 1800)
    gateway.hear(between(frames, 2000, 2400, lost=0.5))
    (chunk,) = read_recording(sorted((tmp_path / "recordings").glob("*.csv")))
    assert (chunk.cow, chunk.rate_hz, chunk.xyz.shape) == ("1", 0.1, (120, 2))
    assert chunk.times == pytest.approx(START + np.arange(600, 1800, 10), abs=1)
    pages = {
        page.number: page.body for _, data in frames if type(page := wire.parse(data)) is wire.Page
    }
    codes = wire.unpack_pages(list(pages.values()))[0].ravel().tolist()
    assert str(chunk.xyz[:, 0].astype(int).tolist())[1:-1] in str(codes)
    classified = label_cow("1", [chunk], "neck", load_bundle())
    assert (classified.windows["seconds"].sum(), classified.notes) == (1200, [])
    with pytest.raises(HerdgateError, match="needs raw samples"):
        replayed_cows(sorted((tmp_path / "recordings").glob("*.csv")))


@in_virtual_time
async def test_the_daemon_recognises_a_tag_and_hears_it_through_relays(tmp_path):
    def near(seconds):
        return ["barn"] if seconds < 300 else [] if seconds < 900 else ["yard", "parlour"]

    async with RelayFarm(tmp_path, near, cows=1, seconds=1200, collar=SimulatedHerdtag) as farm:
        await until(1500)
    assert farm.totals()[1].observed_min == pytest.approx(20, abs=0.1)
    (sensor,) = all_sensors(farm.db).values()
    assert sensor.kind == "herdtag" and sensor.heard_by in ("yard", "parlour")
