"""Steps of the network's or a computer's own time, on the real daemon in virtual time."""

from functools import partial

import pytest

from gateway.messages.problems import problem_text
from gateway.simulator.collar import SimulatedCollar
from gateway.simulator.sensors import SimulatedWitMotion
from tests.ingest.test_time import minutes, reboot
from tests.support.barn import in_virtual_time
from tests.support.farm import SimulatedFarm, until

YEAR_S = 365 * 86_400


def total_min(farm):
    return sum(each["observed_min"] for each in farm.quarters().values())


@pytest.mark.parametrize(("source", "error_s"), [("network", 40), ("computer", YEAR_S)])
@in_virtual_time
async def test_a_clock_that_was_ahead_from_the_start_is_corrected(tmp_path, source, error_s):
    farm = SimulatedFarm(tmp_path, cows=1, seconds=1500)
    await farm.run_until(300, killed=True)
    reboot(farm, source)
    farm.clock.error_s = error_s
    async with farm.running():
        await until(1000)
        farm.clock.error_s = 0
        await until(1500)
    assert minutes(farm) == {0: 15, 900: 10}
    assert total_min(farm) == pytest.approx(25, abs=0.1)


@pytest.mark.parametrize("restarts", [(), ("before",), ("after",)])
@pytest.mark.parametrize("error_s", [-600, 3600])
@in_virtual_time
async def test_a_step_that_is_undone_leaves_no_trace(tmp_path, error_s, restarts):
    farm = SimulatedFarm(tmp_path, cows=1, seconds=1500)
    await farm.run_until(600, killed=True)
    reboot(farm, "network")
    async with farm.running(killed=True):
        await until(600 if "before" in restarts else 700)
        farm.clock.error_s = error_s
        await until(1100)
    if "after" in restarts:
        reboot(farm, "network")
    farm.clock.error_s = 0
    await farm.run_until(1500)
    assert minutes(farm) == {0: 15, 900: 10}


@in_virtual_time
async def test_a_clock_that_stays_behind_replaces_nothing_and_is_reported(tmp_path):
    farm = SimulatedFarm(tmp_path, cows=1, collar=SimulatedWitMotion)
    await farm.run_until(900)
    before = farm.quarters()
    reboot(farm, "computer")
    farm.clock.error_s = -600
    async with farm.running() as daemon:
        await until(1000)
        assert "kept but not counted" in problem_text(daemon.status().problems["undated"])
        await until(1400)
        assert farm.quarters() == before
        await until(1600)
        assert not daemon.status().problems


@in_virtual_time
async def test_what_collars_kept_in_a_power_cut_does_not_go_over_the_time_before(tmp_path):
    farm = SimulatedFarm(tmp_path, cows=1, collar=partial(SimulatedCollar, capacity_s=900))
    await farm.run_until(1100, killed=True)
    first = min(farm.quarters().items())
    await until(1700)
    reboot(farm, "computer")
    farm.clock.error_s = -500  # It is past the newest measurement, so only the collar can tell.
    async with farm.running():
        await until(1800)
        assert total_min(farm) > 20
        assert min(farm.quarters().items()) == first
        farm.clock.error_s = 0
        await until(1900)
    assert minutes(farm) == {0: 15, 900: 15}
