"""The commands as a user runs them."""

import os
import signal
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import gateway
from gateway.cli.farm import typed_day, typed_time
from gateway.errors import HerdgateError
from gateway.simulator.cow import SimulatedCow
from gateway.store.database import open_database
from tests.support.farm import HERDGATE, START, herdgate
from tests.support.mosquitto import Mosquitto, until

BEHAVIOURS = ("eating", "ruminating", "walking", "resting")


async def test_a_timed_demo_observes_every_cow_and_finishes_syncing(tmp_path):
    data = ("--data-dir", tmp_path / "data")
    with Mosquitto(tmp_path) as broker:
        async with broker.listen(session="farm"):
            pass
        printed = herdgate(
            "demo", "--cows", 7, "--slots", 2, "--hours", 0.5, "--mqtt", broker.url, *data
        )
        async with broker.listen(session="farm") as inbox:
            topic = "herdgate/demo/barn/summaries"
            sent = lambda: sum(r["observed_min"] for r in inbox.latest(topic).values())  # noqa: E731
            observed = [float(row["observed_min"]) for row in printed]
            await until(lambda: sent() == pytest.approx(sum(observed), abs=0.1))
    assert len(observed) == 7
    assert all(29.7 <= minutes <= 30 for minutes in observed)
    assert herdgate("report", *data) == printed
    assert len(herdgate("report", "--cow", 101, "--resolution", "quarter", *data)) == 2
    assert herdgate("report", "--to", "2020-01-01", *data) == []
    assert {row["part"]: row["backlog"] for row in herdgate("status", *data)}[
        "destination mqtt"
    ] == "0"


def test_a_demo_of_beacons_observes_every_cow():
    days = herdgate("demo", "--cows", 3, "--sensor", "ruuvi", "--hours", 0.25)
    assert [(float(day["observed_min"]) > 14, day["walking_min"]) for day in days] == [
        (True, "")
    ] * 3


def test_a_replayed_recording_gives_the_minutes_that_classify_gives(tmp_path):
    """Simulated clips in m/s², one of them weeks after the others."""
    lines = ["time,x,y,z,cow"]
    for number in (1, 2):
        motion = SimulatedCow(3, number, START, UTC).neck()
        for first, count in ((0, 6003), (6500, 117), (9000, 4500), (20_000_000, 3000)):
            times = (START * 1000 + 100 * np.arange(first, first + count)).astype("datetime64[ms]")
            for time, (x, y, z) in zip(times, motion.samples(first, count) * 9.81, strict=True):
                lines.append(f"{time},{x:.3f},{y:.3f},{z:.3f},cow {number}")
    (tmp_path / "cows.csv").write_text("\n".join(lines) + "\n")
    classified, replayed = Counter(), Counter()
    for bout in herdgate("classify", tmp_path / "cows.csv"):
        length = datetime.fromisoformat(bout["end"]) - datetime.fromisoformat(bout["start"])
        classified[bout["cow"], bout["start"][:10], bout["behaviour"]] += (
            length.total_seconds() / 60
        )
    for row in herdgate("demo", "--replay", tmp_path / "cows.csv"):
        replayed.update(
            {(row["cow"], row["date"], name): float(row[f"{name}_min"]) for name in BEHAVIOURS}
        )
    assert classified.total() > 40
    assert dict(+replayed) == pytest.approx(dict(classified), rel=0.01, abs=0.01)


def test_a_folder_of_leg_recordings_is_replayed_as_classify_reads_it(tmp_path):
    xyz = np.random.default_rng(0).normal(0, 0.03, (3000, 3))
    xyz[:600, 1] += 1  # two minutes upright, then eight on its side
    xyz[600:, 0] += 1
    rows = (f"{START + n / 5},{x:.3f},{y:.3f},{z:.3f}" for n, (x, y, z) in enumerate(xyz))
    (tmp_path / "7_leg.csv").write_text("\n".join(["time,forward,y,z", *rows]))
    (tmp_path / "labels.csv").write_text("cow,start,end,label\n")
    (day,) = herdgate("demo", "--replay", tmp_path, "--column", "x=forward")
    assert (day["cow"], day["posture_from"], day["lying_min"]) == ("7", "leg", "8.0")


def test_the_live_demo_shows_a_herd_with_its_three_alerts_and_stops_cleanly():
    with subprocess.Popen(
        [*HERDGATE, "demo", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            shown = ""
            while "collar, cow" not in shown:
                shown += (line := demo.stdout.readline())
                assert line
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait() == 0
    assert all(words in shown for words in ("heat, cow", "Inseminate", "health, cow", "ruminating"))


def test_setting_up_a_herd(tmp_path):
    data = ("--data-dir", tmp_path)
    assert "no herd" in herdgate("report", *data, fails=True)
    herdgate("cow", "add", "=1+1", "--collar", "aa:00:00:00:00:01", "--group", "high", *data)
    herdgate("cow", "add", "12", *data)
    herdgate("collar", "assign", "aa:00:00:00:00:01", "12", "--placement", "leg", *data)
    assert [(r["cow"], r["collar"], r["leg_tag"]) for r in herdgate("cow", "list", *data)] == [
        ("12", "", "AA:00:00:00:00:01"),
        ("'=1+1", "", ""),
    ]
    assert [row["cow"] for row in herdgate("record", "12", "--hours", 2, *data)] == ["12"]
    assert "future" in herdgate("cow", "retire", "12", "--since", "2099-01-01", *data, fails=True)
    assert "real herd" in herdgate("demo", "--hours", 1, *data, fails=True)


def test_a_table_that_cannot_be_written_is_an_error(tmp_path):
    open_database(tmp_path, create=True).close()
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*HERDGATE, "report", "--data-dir", tmp_path],
            stdout=full,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )
    assert done.returncode
    assert b"No space left" in done.stderr


def test_today_and_yesterday_may_be_typed(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.services.clock.Clock.require_now", lambda *_: START)
    db, yesterday = (
        open_database(tmp_path, create=True),
        datetime.fromtimestamp(START, UTC) - timedelta(1),
    )
    assert typed_day(db, "Yesterday") == yesterday.date()
    assert (
        typed_time(db, "yesterday 14:00")
        == yesterday.replace(hour=14, minute=0, second=0).timestamp()
    )
    with pytest.raises(HerdgateError, match='like "today 09:30"'):
        typed_time(db, "09:30")


def test_the_version():
    assert (
        subprocess.check_output([*HERDGATE, "--version"], text=True).split()[1]
        == gateway.__version__
    )


def test_a_command_that_only_reads_the_farm_starts_without_numpy(tmp_path):
    open_database(tmp_path, create=True).close()
    command = [HERDGATE[0], "-X", "importtime", *HERDGATE[1:], "report", "--data-dir", tmp_path]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "gateway.services.reports" in imported
    assert "numpy" not in imported


def test_settings_named_before_a_subcommand_overrule_the_environments(tmp_path):
    herdgate("cow", "add", 7, "--data-dir", tmp_path)
    (tmp_path / "farm.toml").write_text('data_dir = "."')
    environment = os.environ | {"HERDGATE_CONFIG": str(tmp_path / "missing.toml")}
    rows = herdgate("alerts", "--config", tmp_path / "farm.toml", "unwatched", env=environment)
    assert [row["cow"] for row in rows] == ["7"]


@pytest.mark.parametrize("module", ["gateway.cli.main", "training.cli"])
def test_a_command_keeps_linear_algebra_on_one_thread(module):
    script = f"""import atexit, threadpoolctl, {module}
atexit.register(lambda: print(__import__("numpy") and threadpoolctl.threadpool_info()))
{module}.main()"""
    environment = {name: text for name, text in os.environ.items() if "NUM_THREADS" not in name}
    command = [HERDGATE[0], "-c", script, "--help"]
    printed = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    assert "'num_threads': 1," in printed
