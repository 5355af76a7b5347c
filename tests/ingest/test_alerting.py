"""The rules on the store, as the daemon runs them."""

from contextlib import closing
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from gateway.alerts.settings import AlertSettings
from gateway.backtest.run import backtest
from gateway.backtest.stored import stored_past
from gateway.herd.days import local_day
from gateway.ingest.alerting import Alerting, Situation
from gateway.messages.alerts import advice, seen
from gateway.messages.notifications import next_notification
from gateway.messages.unwatched import why_unwatched
from gateway.reason import Reason
from gateway.services.events import record_event, remove_event
from gateway.services.roster import assign_sensor, retire_cow
from gateway.simulator.events import Down, Heat, Illness, demo_events
from gateway.simulator.history import SimulatedHistory
from gateway.store import alerts
from gateway.store.calendar import list_events
from gateway.store.cows import add_cow, all_cows, find_cow
from gateway.store.database import open_database, transaction
from gateway.store.metadata import write_metadata
from gateway.store.sensors import all_sensors, save_sensor_states
from gateway.store.summaries import quarters, save_summaries

ZONE = ZoneInfo("Europe/Berlin")
NOW = 1_775_127_600  # 13:00 on 2 April 2026, four days after the clocks went forward
HOUR_S, DAY_S = 3600, 86400


class AlertingFarm:
    """Cow n wears sensor n. As its clock moves on, all that are not `silent` are heard."""

    def __init__(self, folder, cows, days=0, events=(), **history):
        self.db, self.now, self.silent = open_database(folder, create=True), NOW, set()
        self.situation = Situation(awake_since=NOW)
        self.db.execute("PRAGMA synchronous = OFF")
        start, numbers = NOW - days * DAY_S, range(1, cows + 1)
        write_metadata(self.db, "zone", ZONE.key)
        for number in numbers:
            cow = add_cow(self.db, str(number), start)
            assign_sensor(self.db, cow, address(number), None, "neck", start)
        made = SimulatedHistory(1, numbers, start, NOW + DAY_S, ZONE, events, **history)
        self.unsent = list(made.summaries()) if days else []
        self.deliver()
        self.restart()

    def restart(self, **settings):
        self.alerting = Alerting(self.db, AlertSettings(**settings), ZONE)

    def deliver(self, withheld=()):
        def is_due(summary):
            return summary.start + 900 <= self.now and summary.cow_id not in withheld

        with transaction(self.db):
            save_summaries(self.db, filter(is_due, self.unsent))
        self.unsent = [summary for summary in self.unsent if not is_due(summary)]
        heard = set(all_sensors(self.db)) - self.silent
        self.change(heard, heard_at=self.now, sampled_until=self.now)

    def change(self, sensors, **state):
        known = all_sensors(self.db)
        save_sensor_states(self.db, [(replace(known[n], **state), None) for n in sensors])

    def review(self):
        self.alerting.prepare(self.now)
        with transaction(self.db):
            self.alerting.review(self.now, self.situation)
        return sorted(
            (alert.cause if alert.kind == "collar" else alert.kind, alert.cow_id or alert.cows)
            for alert in alerts.attention_list(self.db)
        )

    def wait(self, hours, step_s=900, withheld=(), restarting=False):
        for _ in range(round(hours * HOUR_S / step_s)):
            self.now += step_s
            self.deliver(withheld)
            if restarting:
                self.restart()
            listed = self.review()
        return listed

    def episodes(self):
        found = alerts.alerts_during(self.db, 0, self.now + 1)
        return sorted((replace(alert, id="", revision=0) for alert in found), key=repr)


def unwatched(db):
    return {cow: why_unwatched(reason) for cow, reason in alerts.unwatched_cows(db).items()}


def address(number):
    return f"C0:00:00:00:00:{number:02}"


def test_the_first_review_of_a_fortnight_shows_the_demos_alerts(tmp_path):
    script = demo_events(NOW - 2 * HOUR_S)
    farm = AlertingFarm(tmp_path, cows=12, days=14, events=script)
    fault, illness, heat = script
    farm.change([fault.cow], heard_at=fault.start, sampled_until=fault.start)
    farm.situation = Situation(awake_since=NOW - 14 * DAY_S)
    assert farm.review() == [("health", illness.cow), ("heat", heat.cow), ("silent", fault.cow)]
    first = alerts.attention_list(farm.db)[0]
    assert heat.start < first.onset <= heat.start + 8 * HOUR_S
    assert first.inseminate_from == first.onset + 7 * HOUR_S > NOW
    assert unwatched(farm.db) == {fault.cow: "her sensor is silent"}
    low, usual, high = alerts.normal_ranges(farm.db, 1)[1]["ruminating_min"]
    assert 200 < low < usual < high < 800


SCRIPT = (Heat(cow=1, start=NOW - HOUR_S), Down(cow=2, start=NOW - HOUR_S, hours=6))


def test_restarts_and_back_tests_give_the_same_alerts(tmp_path):
    steady, restarted = (AlertingFarm(tmp_path / name, 3, days=8, events=SCRIPT) for name in "ab")
    steady.wait(9, step_s=HOUR_S)
    restarted.wait(9, step_s=HOUR_S, restarting=True)
    assert steady.episodes() == restarted.episodes()
    live = {(alert.kind, alert.cow_id, alert.onset) for alert in steady.episodes()}
    assert {("heat", 1), ("down", 2)} <= {each[:2] for each in live}
    past = backtest(stored_past(steady.db), AlertSettings())
    assert {(alert.kind, alert.cow_id, alert.onset) for alert in past if alert.raised > NOW} == live


def test_a_fresh_start_holds_a_slow_slide_against_the_weeks_before_it(tmp_path):
    slide = Illness(
        cow=1, start=NOW - 22 * DAY_S, shape="ketosis", drop=0.45, falling_days=18, hours=24 * 30
    )
    farm = AlertingFarm(tmp_path, 1, days=44, events=[slide])
    assert farm.review() == [("health", 1)]
    before = quarters(farm.db, NOW - 44 * DAY_S, slide.start)
    healthy_min = sum(summary.ruminating_min for summary in before) / 22
    assert farm.episodes()[0].values["normal_rumination"] == pytest.approx(healthy_min, rel=0.15)


def test_a_heat_delivered_hours_late_keeps_its_onset_and_her_calendar_counts_at_once(tmp_path):
    prompt, late = (AlertingFarm(tmp_path / name, 1, days=8, events=SCRIPT) for name in "ab")
    prompt.wait(16, step_s=HOUR_S)
    assert late.wait(15, step_s=HOUR_S, withheld=[1]) == []
    assert late.wait(1, step_s=HOUR_S) == [("heat", 1)]
    # By then her normal has been learned anew.
    assert abs(late.episodes()[0].onset - prompt.episodes()[0].onset) <= HOUR_S

    elsewhere = open_database(tmp_path / "b")
    for kind, cause in (("pregnant", "pregnant"), ("inseminated", "served")):
        record_event(elsewhere, find_cow(elsewhere, "1"), kind, local_day(NOW, ZONE), late.now)
        late.wait(1 / 60, step_s=60)
        assert late.episodes()[0].cause == cause
    retire_cow(elsewhere, find_cow(elsewhere, "1"), late.now)
    assert late.wait(1 / 60, step_s=60) == []


@pytest.mark.parametrize(("kind", "restart"), [("calved", False), ("left", False), ("left", True)])
def test_taking_an_entry_back_brings_her_alert_and_her_normal_back(tmp_path, kind, restart):
    farm = AlertingFarm(tmp_path, 1, days=8, events=[Heat(cow=1, start=NOW - 9 * HOUR_S)])
    assert farm.review() == [("heat", 1)]
    before = farm.episodes(), alerts.normal_ranges(farm.db)
    record_event(farm.db, find_cow(farm.db, "1"), kind, local_day(NOW - 3 * DAY_S, ZONE), NOW)
    assert farm.review() == []
    remove_event(farm.db, 1)
    if restart:
        farm.restart()
    assert farm.review() == [("heat", 1)]
    assert (farm.episodes(), alerts.normal_ranges(farm.db)) == before
    assert unwatched(farm.db) == {}


def test_silence_is_one_alert_that_keeps_its_verdict_and_is_not_sent_again(tmp_path):
    farm = AlertingFarm(tmp_path, cows=3)
    farm.silent = {2}
    assert farm.wait(3) == []
    assert farm.wait(0.25) == [("silent", 2)]
    (alert,) = alerts.alerts_after(farm.db, 0, 10)
    assert seen(alert, ZONE) == "Her collar has been silent since Thu 2 Apr 13:00."
    dismissed = alerts.give_verdict(farm.db, alert.id[:8], "dismissed", farm.now)
    assert alerts.alerts_after(farm.db, alert.revision, 10) == [dismissed]

    farm.situation = Situation(awake_since=farm.now)
    assert farm.wait(5, restarting=True) == []
    assert alerts.alerts_after(farm.db, dismissed.revision, 10) == []
    farm.silent = set()
    farm.wait(0.25)
    (closed,) = alerts.alerts_after(farm.db, dismissed.revision, 10)
    assert (closed.id, closed.verdict, closed.closed) == (alert.id, "dismissed", farm.now)


def test_a_jump_of_the_clock_raises_nothing(tmp_path):
    farm = AlertingFarm(tmp_path, cows=2)
    farm.review()
    for jump_s in (5 * DAY_S, -9 * DAY_S):
        farm.now += jump_s
        farm.situation = Situation(awake_since=farm.now)
        assert farm.review() == []


def test_a_dead_radio_or_relay_is_one_alert_and_its_cows_get_time_to_return(tmp_path):
    farm = AlertingFarm(tmp_path, cows=4)
    farm.change([3, 4], heard_by="shed")
    farm.silent = {1, 2, 3, 4}
    farm.situation = Situation(NOW, Reason("no-adapter"), silent_relays={"shed": NOW})
    assert farm.wait(6) == [("radio", (1, 2)), ("relay", (3, 4))]
    assert unwatched(farm.db)[3] == "the relay that last heard her is silent"
    farm.situation = Situation(NOW)
    assert farm.wait(1) == []
    farm.silent = {4}
    assert farm.wait(3) == [("silent", 4)]


def test_many_silent_or_waiting_sensors_are_one_alert(tmp_path):
    farm = AlertingFarm(tmp_path, cows=12)
    farm.situation = Situation(NOW, waiting=frozenset(map(address, (11, 12))))
    farm.silent = {1, 2, 3, 11, 12}
    farm.wait(0.5)
    farm.silent |= {4, 5, 6}
    assert farm.wait(4) == [("many-silent", (1, 2, 3, 4, 5, 6)), ("waiting", (11, 12))]
    farm.silent = {6}
    assert farm.wait(1) == []


def test_a_night_at_pasture_is_routine_and_a_day_away_is_not(tmp_path):
    farm = AlertingFarm(tmp_path, cows=1, days=5)
    farm.db.execute("DELETE FROM summaries WHERE start % 86400 NOT BETWEEN 4 * 3600 AND 11 * 3600")
    farm.db.execute("DELETE FROM summaries WHERE start % 86400 = 11 * 3600")
    farm.unsent, farm.silent = [], {1}
    assert farm.wait(17, step_s=HOUR_S) == []
    assert farm.wait(4, step_s=HOUR_S) == [("silent", 1)]


@pytest.mark.parametrize("fault", ["off-cow", "frozen", "saturated", "misscaled"])
def test_a_fault_is_raised_after_an_hour_until_it_ends(tmp_path, fault):
    farm = AlertingFarm(tmp_path, cows=1)
    farm.change([1], fault=fault, fault_since=NOW)
    assert farm.wait(0.75) == []
    assert farm.wait(0.25) == [(fault, 1)]
    assert ("she" in advice(farm.episodes()[0], ZONE)) == (fault in ("off-cow", "frozen"))
    farm.change([1], fault=None, fault_since=None)
    assert farm.wait(0.25) == []


def test_a_battery_that_hovers_is_one_alert(tmp_path):
    farm = AlertingFarm(tmp_path, cows=1)
    for percent, low in ((40, 0), (14, 1), (22, 1), (13, 1), (20, 1), (6, 1), (100, 0)):
        farm.change([1], battery_percent=percent)
        assert farm.wait(3, step_s=3 * HOUR_S) == [("battery", 1)] * low
    assert [seen(alert, ZONE) for alert in farm.episodes()] == [
        "Her collar has about 5 % of its battery left."
    ]


def test_every_cow_that_is_not_watched_has_a_reason(tmp_path):
    farm = AlertingFarm(tmp_path, cows=4, days=9)
    farm.db.execute("DELETE FROM summaries WHERE cow_id = 2 AND start < ?", (NOW - 2 * DAY_S,))
    farm.db.execute("DELETE FROM summaries WHERE cow_id = 3 AND start > ?", (NOW - DAY_S,))
    farm.db.execute(
        "UPDATE summaries SET model = 'new' WHERE cow_id = 4 AND start > ?", (NOW - 90000,)
    )
    add_cow(farm.db, "5", NOW)
    farm.review()
    add_cow(farm.db, "6", NOW)
    reasons = unwatched(farm.db)
    expected = {
        2: "being learned",
        3: "under 8",
        4: "new sensor or model",
        5: "no sensor",
        6: "yet",
    }
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[cow] for cow, words in expected.items())


def test_a_cow_that_goes_dead_still_is_urgent_on_the_phone(tmp_path):
    farm = AlertingFarm(tmp_path, cows=2)
    assign_sensor(farm.db, find_cow(farm.db, "2"), address(3), None, "leg", NOW)
    farm.change([1, 3], fault="off-cow", fault_since=NOW)
    farm.wait(1)
    still, lost_leg_tag = alerts.attention_list(farm.db)
    assert (still.cow_id, still.urgent, lost_leg_tag.urgent) == (1, True, False)
    title = next_notification([still], all_cows(farm.db)).title
    assert title == "URGENT: Cow 1: not moving, check her now"


def test_hours_at_pasture_that_a_collar_fills_in_are_learned_as_routine(tmp_path):
    farm = AlertingFarm(tmp_path, cows=1, days=3)
    farm.unsent = list(SimulatedHistory(1, [1], NOW, NOW + 3 * DAY_S, ZONE).summaries())

    def away(hours):
        farm.silent = {1}
        listed = farm.wait(hours, step_s=HOUR_S, withheld=[1])
        farm.silent = set()
        return listed

    assert away(8) == [("silent", 1)]  # Nothing is known of her routine yet.
    farm.wait(16, step_s=4 * HOUR_S)
    farm.restart()
    assert away(8) == []
    assert away(4) == [("silent", 1)]


def test_a_served_cow_leaves_the_list_and_returns_if_the_entry_is_taken_back(tmp_path):
    farm = AlertingFarm(tmp_path, 1, days=8, events=[Heat(cow=1, start=NOW - 9 * HOUR_S)])
    assert farm.review() == [("heat", 1)]
    record_event(farm.db, find_cow(farm.db, "1"), "inseminated", local_day(NOW, ZONE), NOW)
    assert farm.wait(0.25) == []
    remove_event(farm.db, list_events(farm.db)[0].id)
    assert farm.wait(0.25) == [("heat", 1)]
    (heat,) = alerts.attention_list(farm.db)
    assert heat.inseminate_from == heat.onset + 7 * HOUR_S
    assert alerts.detected_heats(farm.db, ZONE, 1) == [local_day(NOW, ZONE)]
    alerts.give_verdict(farm.db, heat.id, "dismissed", farm.now)
    assert alerts.detected_heats(farm.db, ZONE, 1) == []


def test_a_commit_with_nothing_due_does_not_read_the_herd(tmp_path):
    farm = AlertingFarm(tmp_path, cows=3)
    farm.review()
    with closing(open_database(tmp_path)) as other, transaction(other):
        write_metadata(other, "zone", "UTC")  # A destination writes after every commit.
    queries = []
    farm.db.set_trace_callback(queries.append)
    farm.alerting.prepare(NOW + 44)
    with transaction(farm.db):
        farm.alerting.review(NOW + 44, farm.situation)
    assert queries
    assert not [query for query in queries if "uid" in query or "summaries" in query]
