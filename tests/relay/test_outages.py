"""The real daemon and real relays in virtual time. The collars hold ten minutes."""

import pytest

from gateway.messages.problems import problem_text
from gateway.relay import poller, wire
from gateway.services.overview import overview
from gateway.simulator import virtual_time
from gateway.simulator.sensors import SimulatedCowBhave, SimulatedWitMotion
from gateway.store.alerts import alerts_during, attention_list
from gateway.store.sensors import all_sensors
from tests.support.barn import in_virtual_time
from tests.support.farm import START, SimulatedFarm, until
from tests.support.relays import RelayFarm

END_S = 2400
ONE_COW = {"cows": 1, "seconds": END_S}


def walking(now):
    """Five minutes at each Pi, with a minute of overlap."""
    return {("barn", "parlour", "yard")[int((now + ahead) // 300) % 3] for ahead in (0, 60)}


def at_the_yard_until(seconds):
    return lambda now: {"yard" if now < seconds else "barn"}


def observed_min(farm):
    return farm.totals()[1].observed_min


@pytest.fixture(scope="module")
def one_pi(tmp_path_factory):
    async def run():
        farm = SimulatedFarm(tmp_path_factory.mktemp("one-pi"), **ONE_COW)
        await farm.run_until(END_S + 10)
        return farm.quarters(), observed_min(farm)

    quarters, minutes = virtual_time.run(run())
    assert minutes > 38
    return quarters, minutes


@in_virtual_time
async def test_kills_and_reboots_leave_what_one_undisturbed_pi_gives(tmp_path, one_pi):
    async with RelayFarm(tmp_path, walking, **ONE_COW) as farm:
        for at, name in ((430, "parlour"), (700, "barn"), (1000, "barn"), (1620, "yard")):
            await until(at)
            await farm.stop(name, killed=True)
            await until(at + 70)
            await farm.start(name, reboot=True)
        await until(END_S + 10)
    assert farm.quarters() == one_pi[0]
    assert not attention_list(farm.db)


@in_virtual_time
async def test_a_long_outage_comes_in_order_and_in_small_helpings(tmp_path, one_pi, monkeypatch):
    """The collar overflows, and a relay reboots meanwhile."""
    monkeypatch.setattr(poller, "ROOM_BYTES", 8000)
    between_relays = lambda now: {"parlour" if now // 500 % 2 else "yard"}  # noqa: E731
    near = lambda now: between_relays(now) if now < 2200 else {"barn"}  # noqa: E731
    async with RelayFarm(tmp_path, near, **ONE_COW) as farm:
        await until(300)
        await farm.stop("barn", killed=True)
        await until(1700)
        await farm.stop("yard", killed=True)
        await farm.start("yard", reboot=True)
        await until(2300)
        sizes = []
        farm.transport.tamper["yard"] = lambda answer: sizes.append(len(answer)) or answer
        await farm.start("barn", reboot=True)
        await until(END_S + 10)
    assert farm.quarters() == one_pi[0]
    assert max(sizes) < sum(sizes) / 2


@in_virtual_time
async def test_a_relay_keeps_what_a_restart_needs_after_the_cow_has_gone(tmp_path, one_pi):
    async with RelayFarm(tmp_path, at_the_yard_until(1000), **ONE_COW) as farm:
        farm.adapters["barn"].rssi = lambda _, now: -60 if now > 1560 else None
        await until(1400)  # all is committed; the collar is overwriting what lies past its mark
        await farm.stop("barn", killed=True)
        await farm.start("barn")
        await until(END_S + 10)
    assert farm.quarters() == one_pi[0]


@pytest.mark.parametrize("restart", [False, True])
@in_virtual_time
async def test_a_relay_that_was_cut_off_fills_the_hole_late(tmp_path, one_pi, restart):
    async with RelayFarm(tmp_path, at_the_yard_until(1300), **ONE_COW) as farm:
        await until(200)
        farm.transport.cut.add("yard")
        await until(2100)
        if restart:
            await farm.stop("barn")
            await farm.start("barn")
        await until(2300)
        assert observed_min(farm) < 32
        assert [(a.cause, a.subject) for a in attention_list(farm.db)] == [("relay", "yard")]
        parts = {part.part: part for part in overview(farm.settings.data_dir, farm.clock)}
        assert (parts["relay yard"].state, parts["relay parlour"].state) == ("problem", "ok")
        farm.transport.cut.clear()
        await until(END_S + 120)
    assert one_pi[1] - 0.3 <= observed_min(farm) <= END_S / 60
    assert not attention_list(farm.db)
    assert len(alerts_during(farm.db, 0, 2**40)) == 1
    assert all_sensors(farm.db)[1].heard_by is None  # the backlog does not move her back


@in_virtual_time
async def test_a_boot_that_never_met_the_gateway_is_dated_by_the_collar(tmp_path, one_pi):
    async with RelayFarm(tmp_path, lambda _: {"yard"}, **ONE_COW) as farm:
        await until(300)
        farm.transport.cut.add("yard")
        for at in (320, 1200):
            await until(at)
            await farm.stop("yard")
            await until(at + 200)
            await farm.start("yard", reboot=True)
        farm.transport.cut.clear()
        await until(END_S + 10)
    assert farm.quarters() == one_pi[0]


@in_virtual_time
async def test_slow_answers_and_a_relay_that_talks_nonsense_disturb_nothing(tmp_path, one_pi):
    async with RelayFarm(tmp_path, lambda _: {"yard"}, **ONE_COW) as farm:
        await until(200)
        farm.transport.delay_s = 12
        for at, nonsense in enumerate(
            (
                lambda answer: answer[:-3],
                lambda answer: bytes(wire.MAX_MESSAGE_BYTES + 1),
                lambda answer: answer.replace(b'"version":1', b'"version":2'),
            ),
            1,
        ):
            farm.transport.tamper["parlour"] = nonsense
            await until(at * 700)
            assert list(farm.daemon.status().problems) == ["relay parlour"]
        assert "another version" in problem_text(farm.daemon.status().problems["relay parlour"])
        farm.transport.delay_s = 0
        await until(END_S + 120)
    assert farm.quarters() == one_pi[0]
    assert all_sensors(farm.db)[1].heard_by == "yard"


@in_virtual_time
async def test_the_card_is_written_only_in_an_outage_and_a_loss_is_reported(tmp_path):
    async with RelayFarm(tmp_path, lambda _: {"yard"}, **ONE_COW) as farm:
        await farm.stop("yard")
        await farm.start("yard", spool_mb=0.03)
        await until(100)
        card = tmp_path / "yard" / "spool.db"
        before = card.read_bytes()
        await until(900)
        assert card.read_bytes() == before
        farm.transport.cut.add("yard")
        await until(2000)
        assert len(before) < card.stat().st_size < 80_000
        farm.transport.cut.clear()
        await until(2200)
        assert "lost the oldest" in problem_text(farm.daemon.status().problems["relay yard"])


@in_virtual_time
async def test_a_slow_relay_is_asked_every_round_and_leaves_no_hole(tmp_path):
    to_and_fro = lambda now: {("barn", "yard")[int(now + s) // 47 % 2] for s in (0, 5)}  # noqa: E731
    options = {"cows": 1, "seconds": 800, "collar": SimulatedCowBhave}
    async with RelayFarm(tmp_path, to_and_fro, **options) as farm:
        await until(200)
        began_s = all_sensors(farm.db)[1].sampled_until - START - 60 * observed_min(farm)
        answers = []
        farm.transport.tamper["yard"] = lambda answer: answers.append(answer) or answer
        farm.transport.delay_s = 12
        await until(650)
        assert len(answers) >= 450 // farm.settings.storage.commit_every_s - 1
        farm.transport.delay_s = 0
        await until(750)
    assert observed_min(farm) * 60 == pytest.approx(750 - began_s, abs=2)


@in_virtual_time
async def test_a_sensor_that_keeps_nothing_outlasts_a_killed_gateway(tmp_path):
    options = {"cows": 1, "seconds": 1200, "collar": SimulatedWitMotion}
    async with RelayFarm(tmp_path, lambda _: {"yard"}, **options) as farm:
        await until(500)  # by now the relay has said what kind of sensor it really is
        began_s = all_sensors(farm.db)[1].sampled_until - START - 60 * observed_min(farm)
        await farm.stop("barn", killed=True)
        await until(900)
        await farm.start("barn")
        await until(1100)
    assert observed_min(farm) * 60 == pytest.approx(1100 - began_s, abs=6)
