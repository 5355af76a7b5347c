"""Typing the time, correcting it, and dating a boot by hand, without a daemon."""

import random
from datetime import date

import numpy as np
import pytest

from gateway.behaviour.labels import CODE_COUNT, Behaviour, Posture
from gateway.errors import HerdgateError
from gateway.herd.calendar import Event
from gateway.herd.track import LabelledRun, TrackSource, Visibility
from gateway.services import time_setting
from gateway.services.clock import Clock
from gateway.services.time_setting import TimeQuestioned, current_dating, set_time
from gateway.store import retention, tracks, undated
from gateway.store.calendar import add_event, list_events
from gateway.store.climate import climate_during, save_climate
from gateway.store.database import open_database, transaction
from gateway.store.metadata import farm_zone
from gateway.store.summaries import quarters, recorded_span
from tests.support.farm import START, herdgate
from tests.support.tracks import total, wearing

HOUR_S, DAY_S = 3600, 86_400


class PiWithClock(Clock):
    """A Pi with one cow. The true time is START + `passed_s`."""

    def __init__(self, folder):
        self.db = open_database(folder, create=True)
        self.cow, self.sensor = wearing(self.db, "1", "C0:77:00:00:00:01")
        self.passed_s, self.booted_s, self.boots, self.source = 0, 0, 1, "network"
        self.error_s = 0

    def boot(self):
        return str(self.boots)

    def monotonic(self):
        return self.passed_s - self.booted_s

    def system_time(self):
        return START + self.passed_s + self.error_s

    def time_source(self):
        return self.source

    def restart(self, off_s=0):
        self.passed_s += off_s
        self.booted_s, self.boots, self.source = self.passed_s, self.boots + 1, None

    def measure(self, seconds, behaviour=Behaviour.EATING, sensor=None):
        source = TrackSource((sensor or self.sensor).id, False, "m", Visibility.CHEWING)
        codes = np.full(seconds, Posture.STANDING * CODE_COUNT + behaviour, np.uint8)
        stretch = LabelledRun(
            source, 0, 0, self.monotonic(), codes, np.full(seconds, 500, np.uint16)
        )
        self.passed_s += seconds
        with transaction(self.db):
            if dating := current_dating(self.db, self):
                tracks.save_labels(self.db, [stretch], *dating)
                while time_setting.refile_step(self.db, self.boot()):
                    pass
            else:
                undated.keep_undated(self.db, self.boot(), [stretch])

    def type(self, error_s=0, confirmed=True, **options):
        return set_time(self.db, self, self.system_time() + error_s, confirmed=confirmed, **options)

    def records(self):
        found = quarters(self.db, 0, 2**40)
        return {(each.cow_id, each.start): each.measures() for each in found if each.observed_min}


@pytest.fixture
def pi(tmp_path):
    """An hour of eating with the network's time, and then a power cut of ten minutes."""
    pi = PiWithClock(tmp_path)
    pi.measure(HOUR_S)
    pi.restart(600)
    return pi


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_mistakes_ends_as_if_the_time_had_been_known(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(tracks, "TRACKS_PER_MOVE", 2)
    dice, pi, calm = random.Random(seed), PiWithClock(tmp_path / "a"), PiWithClock(tmp_path / "b")

    def measure():
        seconds, behaviour = dice.randint(1, 3000), dice.choice(list(Behaviour)[1:4])
        for each in (pi, calm):
            each.measure(seconds, behaviour)

    for _ in range(3):
        measure()
        pi.restart()
        for _ in range(dice.randint(1, 3)):
            measure()
            error_s = dice.choice([47, 1000, HOUR_S, 12 * HOUR_S, 31 * DAY_S])
            pi.type(error_s * dice.choice([-1, 1]), wait=dice.random() < 0.5)
        measure()
        if dice.random() < 0.5:
            pi.type()
        else:
            pi.source = "network"
    measure()
    assert pi.records() == calm.records()
    assert recorded_span(pi.db) == recorded_span(calm.db)


def stored_seconds(db):
    """Counts the labelled seconds in all tracks, whether they count for a cow or not."""
    rows = db.execute("SELECT start, sensor_id, on_leg, setting_id FROM tracks").fetchall()
    return sum(np.count_nonzero(tracks.load_track(db, *row).codes) for row in rows)


@pytest.mark.parametrize("seed", range(4))
def test_no_steps_of_any_clock_lose_a_second(tmp_path, seed):
    dice, pi, measured_s = random.Random(seed), PiWithClock(tmp_path), 0
    for _ in range(15):
        if dice.random() < 0.3:
            pi.restart(dice.choice([0, 600, DAY_S]))
        pi.source = dice.choice(["network", "network", "computer", "clock module"])
        step_s = dice.choice([0, 3, 47, 1000, HOUR_S, 400 * DAY_S]) * dice.choice([-1, 1])
        pi.error_s = dice.choice([0, step_s, pi.error_s + step_s])
        pi.measure(seconds := dice.randint(1, 3000))
        measured_s += seconds
        assert stored_seconds(pi.db) == measured_s


@pytest.mark.parametrize("step_s", [-HOUR_S, -20, 20, HOUR_S, 400 * DAY_S, -400 * DAY_S])
def test_a_step_of_the_networks_time_and_back_moves_the_entries_too(pi, step_s):
    pi.source = "network"
    pi.measure(1000, Behaviour.WALKING)
    pi.error_s = step_s
    pi.measure(60, Behaviour.RESTING)
    entered_at = START + pi.passed_s
    cow, sensor = wearing(pi.db, "2", "C0:77:00:00:00:02", since=pi.system_time())
    pi.measure(1800, sensor=sensor)
    pi.error_s = 0
    pi.measure(600, Behaviour.RESTING)
    assert pi.db.execute("SELECT since FROM assignments").fetchall() == [(START,), (entered_at,)]
    own = total(pi.db, pi.cow)
    assert (own.eating_min, own.walking_min, own.resting_min) == (60, 1000 / 60, 11)
    assert total(pi.db, cow).eating_min == 30
    assert tracks.measured_until(pi.db) == pi.system_time()


def test_a_computer_that_wakes_from_sleep_moves_nothing(pi):
    pi.source = "computer"
    for _ in range(2):
        pi.measure(1200)
        before = pi.records()
        pi.passed_s += 8 * HOUR_S
        pi.booted_s += 8 * HOUR_S
        pi.measure(60)
        assert before.items() <= pi.records().items()


def test_a_clock_that_stepped_back_needs_no_setting_after_a_week(pi):
    pi.source, pi.error_s = "network", -HOUR_S
    pi.measure(60)
    assert current_dating(pi.db, pi).setting_id
    pi.passed_s += 8 * DAY_S
    assert not current_dating(pi.db, pi).setting_id


@pytest.mark.parametrize("restarts", [False, True])
def test_a_step_back_to_days_that_are_kept_as_summaries_is_not_believed(pi, restarts):
    pi.passed_s, pi.source = pi.passed_s + 365 * DAY_S, "network"
    retention.roll_up(pi.db, pi.system_time(), farm_zone(pi.db))
    pi.db.execute("DELETE FROM tracks")
    pi.measure(600)
    if restarts:
        pi.restart()
    pi.source, pi.error_s = "network", -pi.passed_s
    pi.measure(600, Behaviour.WALKING)
    assert pi.now(pi.db) == (None if restarts else START + pi.passed_s)
    pi.error_s = 0
    pi.measure(600)
    assert sum(each["eating_min"] for each in pi.records().values()) == 80
    assert sum(each["walking_min"] for each in pi.records().values()) == 10


def test_a_wrong_time_leaves_the_good_hours_as_they_were(pi):
    before = pi.records()
    pi.type(-HOUR_S)
    pi.measure(1800, Behaviour.RUMINATING)
    assert pi.records() == before
    assert pi.type() == HOUR_S
    assert (total(pi.db, pi.cow).eating_min, total(pi.db, pi.cow).ruminating_min) == (60, 30)


@pytest.mark.parametrize(
    ("error_s", "phone", "why"),
    [
        (-2 * HOUR_S, False, "measurements up to 09:00 on Monday 2 March 2026, which is later"),
        (-1800, False, "running for 1 h since"),
        (DAY_S, False, "was off for 1 d 10 min"),
        (900, True, "This phone says 10:10"),
    ],
)
def test_a_time_that_looks_wrong_is_questioned_and_changes_nothing(pi, error_s, phone, why):
    pi.measure(HOUR_S)
    before, phone_now = list(pi.db.iterdump()), pi.system_time() if phone else None
    with pytest.raises(TimeQuestioned, match=why):
        pi.type(error_s, confirmed=False, phone_now=phone_now)
    assert list(pi.db.iterdump()) == before
    pi.type(confirmed=False, phone_now=phone_now)
    assert total(pi.db, pi.cow).observed_min == 120


def test_the_phones_time_corrects_a_mistake_without_a_question(pi):
    pi.type(DAY_S)
    pi.measure(HOUR_S)
    with pytest.raises(TimeQuestioned, match="clock says"):
        pi.type(confirmed=False)
    assert pi.type(confirmed=False, phone_now=pi.system_time()) == -DAY_S


@pytest.mark.parametrize("error_s", [DAY_S, -DAY_S, -HOUR_S])
def test_entries_move_with_the_time_that_stamped_them(pi, error_s):
    db = pi.db
    add_event(db, Event(pi.cow.id, date(2026, 3, 1), "heat"))
    save_climate(db, START + 900, 10, 50)
    pi.type(error_s)
    entered_at, now = pi.system_time(), pi.now(db)
    cow, sensor = wearing(db, "2", "C0:77:00:00:00:02", since=int(now))
    add_event(db, Event(cow.id, date.fromtimestamp(now), "heat"))
    save_climate(db, now + 300, 20, 60, current_dating(db, pi).setting_id)
    pi.measure(HOUR_S, sensor=sensor)
    pi.type(7200)
    pi.type()
    assert db.execute("SELECT since FROM assignments").fetchall() == [(START,), (entered_at,)]
    assert db.execute("SELECT joined FROM cows").fetchall() == [(START,), (entered_at,)]
    assert [event.day.day for event in list_events(db)] == [1, 2]
    assert climate_during(db, 0, 2**40) == [(START + 900, 10, 50), (START + 4500, 20, 60)]
    assert total(db, pi.cow).observed_min == total(db, cow).observed_min == 60


def test_the_drift_of_weeks_moves_nothing(pi):
    pi.type()
    pi.measure(HOUR_S)
    before = list(quarters(pi.db, 0, 2**40))
    pi.passed_s += 20 * DAY_S
    assert pi.type(80) == 0
    assert list(quarters(pi.db, 0, 2**40)) == before


def test_a_day_that_is_kept_only_as_summaries_cannot_be_today(pi):
    pi.passed_s += 365 * DAY_S
    retention.roll_up(pi.db, pi.system_time(), farm_zone(pi.db))
    pi.db.execute("DELETE FROM tracks")
    with pytest.raises(HerdgateError, match="Check the month and the year"):
        pi.type(-365 * DAY_S)


def test_an_undated_boot_is_dated_by_hand_but_not_over_a_measurement(pi, tmp_path, monkeypatch):
    monkeypatch.setattr(undated, "ROWS_PER_STEP", 1)
    for minutes in (20, 10):
        pi.measure(minutes * 30, Behaviour.WALKING)
        pi.measure(minutes * 30, Behaviour.WALKING)
        pi.restart(600)
    pi.type()
    assert total(pi.db, pi.cow).observed_min == 60
    where = "--data-dir", tmp_path
    first, second = herdgate("clock", "undated", *where)
    assert (first["minutes"], second["minutes"]) == ("20", "10")
    with pytest.raises(HerdgateError, match="other measurements from 08:51"):
        time_setting.date_by_hand(pi.db, pi, int(first["period"]), START + 4200, wait=True)
    herdgate("clock", "date", first["period"], "2026-03-02 09:30", *where)
    herdgate("clock", "discard", second["period"], *where)
    assert total(pi.db, pi.cow).walking_min == 20
    assert tracks.measured_until(pi.db) == START + 5400
    assert not pi.db.execute("SELECT * FROM undated").fetchall()


def test_a_boot_that_was_typed_into_the_future_can_be_dated_after_a_restart(pi):
    pi.type(DAY_S)
    pi.measure(1800, Behaviour.WALKING)
    ended = pi.system_time()
    pi.restart(600)
    pi.type()
    (period,) = time_setting.boots_without_date(pi.db, pi.boot())
    time_setting.date_by_hand(pi.db, pi, period.number, ended, wait=True)
    assert tracks.measured_until(pi.db) == ended
    assert total(pi.db, pi.cow).walking_min == 30
    assert not time_setting.boots_without_date(pi.db, pi.boot())


def test_the_command_asks_for_yes(pi, tmp_path, monkeypatch, capsys):
    from gateway.cli.clock import set_clock

    monkeypatch.setattr("gateway.services.clock.Clock", lambda: pi)
    with pytest.raises(HerdgateError, match=r"Is it really 09:10 on Tuesday.*add --yes"):
        set_clock("2026-03-03 09:10", data_dir=tmp_path)
    set_clock("2026-03-03 09:10", yes=True, data_dir=tmp_path)
    set_clock("2026-03-02 09:10", yes=True, data_dir=tmp_path)
    assert "moves 1 d earlier" in capsys.readouterr().err
    assert pi.now(pi.db) == pi.system_time()
