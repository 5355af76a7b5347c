"""Compares the CPU time of `herdgate run` with a bare bleak listener's, side by side.

python -m benchmarks.daemon_cpu ruuvi:300 connected:100 … [--minutes 15] [--theengs]

Each case names a link and a number of cows, and all cases run at once. Every program has its own
private D-Bus and stand-in BlueZ, with the same simulated cows. Collars that take turns (`buffered`)
have five connections; their floor is the listener that is connected to all. A quarter of an hour
takes in a round of the alert rules and three syncs. The farm has just been backed up, as it is
every six hours; `benchmarks.backup` times that. With `--theengs`, Theengs Gateway runs beside
beacons and forwards to a broker of its own. It is installed in .venv/theengs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

from benchmarks.farm import running_farm
from benchmarks.synthetic_radio import KINDS
from gateway.services.backups import BACKUPS, back_up
from gateway.simulator.beacons import BEACON_KINDS
from tests.support.bluez import BlueZProcess, PrivateBus
from tests.support.farm import HERDGATE
from tests.support.mosquitto import Mosquitto

WARM_UP_S = 300  # By then the first labels of every kind of sensor are stored.
BROWSE_EVERY_S = 60  # as a phone left open on the front page does
THEENGS, THEENGS_PYTHON = "TheengsGateway==1.8.0", Path(sys.prefix, "theengs", "bin", "python")


def cpu_s(process: subprocess.Popen) -> float:
    """Returns the CPU time that a process has used so far."""
    return time.clock_gettime(~process.pid << 3 | 2)  # psutil counts only whole ticks


def start(stack: ExitStack, command: list, cows: int, link: str, **options) -> subprocess.Popen:
    """Starts a command on a private D-Bus with its own simulated herd."""
    bus = stack.enter_context(PrivateBus())
    barn = {"slots": 5, "connect_s": 1} if link == "buffered" else {"slots": cows}
    if link == "advertising":
        barn = {"advertising": True, "rate_hz": 25}
    if link in (*BEACON_KINDS, "herdtag"):
        barn = {"beacon": link, "backlog_s": 300}  # A new herdtag has no page to send yet.
    stack.enter_context(BlueZProcess(bus, cows, first=1, **barn))
    process = stack.enter_context(subprocess.Popen(command, env=bus.environment, **options))
    stack.callback(process.terminate)
    return process


def install_theengs() -> None:
    """Installs Theengs Gateway in an environment of its own."""
    if not THEENGS_PYTHON.exists():
        venv.create(THEENGS_PYTHON.parents[1], with_pip=True)
    subprocess.run([THEENGS_PYTHON, "-m", "pip", "install", "--quiet", THEENGS], check=True)


def start_theengs(stack: ExitStack, cows: int, link: str) -> subprocess.Popen:
    """Starts Theengs Gateway with a broker, and checks now and at the end that it forwards."""
    scratch = stack.enter_context(tempfile.TemporaryDirectory())
    port = str(stack.enter_context(Mosquitto(scratch)).port)
    place = ["-H", "127.0.0.1", "-P", port, "-c", f"{scratch}/theengs.conf"]
    # It scans without a pause, and does not announce itself to Home Assistant.
    command = [THEENGS_PYTHON, "-m", "TheengsGateway", *place, "-sd", "600", "-tb", "1", "-D", "0"]
    process = start(stack, command, cows, link)
    listen = ["mosquitto_sub", "-h", "127.0.0.1", "-p", port, "-t", "#", "-C", "10", "-W", "120"]
    check = partial(subprocess.run, listen, check=True, stdout=subprocess.DEVNULL)
    check()
    stack.callback(check)
    return process


def measure(case: str, minutes: int, theengs: bool) -> str:
    """Runs one case's programs, and returns their CPU time and memory in words."""
    link, cows = case.split(":")[0], int(case.split(":")[1])
    with ExitStack() as stack:
        history_until = time.time() // 900 * 900
        farm = stack.enter_context(running_farm(cows, KINDS.get(link, link), history_until))
        data_dir, programs = farm.file.with_name("data"), {}
        (data_dir / BACKUPS).mkdir()
        back_up(data_dir, data_dir / BACKUPS, time.time())
        if theengs and link in BEACON_KINDS:
            programs["Theengs Gateway"] = start_theengs(stack, cows, link)
        floor_link = link.replace("buffered", "connected")
        listen = [sys.executable, "-m", "benchmarks.bare_listener", floor_link]
        bare = start(stack, listen, cows, floor_link, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        daemon = start(stack, [*HERDGATE, "run", "--config", farm.file], cows, link)
        programs |= {"bare listener": bare, "the daemon": daemon}
        time.sleep(WARM_UP_S)
        farm.browse(["/"])
        marks, stored_before_s = [], farm.observed_s(0)
        for wait_s in (0, minutes * 60):
            for _ in range(wait_s // BROWSE_EVERY_S):
                time.sleep(BROWSE_EVERY_S)
                farm.browse(["/"])
            bare.stdin.write(b"\n")
            bare.stdin.flush()
            threads = psutil.Process(daemon.pid).threads()
            radio_s = sum(t.user_time + t.system_time for t in threads if t.id == daemon.pid)
            marks.append((time.monotonic(), radio_s, *map(cpu_s, programs.values())))
        took_s, radio_s, *used_s = (b - a for a, b in zip(*marks, strict=True))
        *theengs_s, floor_s, daemon_s = used_s
        lines = [f"{case}, {int(bare.stdout.readline()) / took_s:.0f} packets a second"]
        for (name, process), each_s in zip(programs.items(), used_s, strict=True):
            assert process.poll() is None, f"{name} has stopped"
            memory = psutil.Process(process.pid).memory_info()
            lines.append(
                f"{name:16} {each_s / took_s:.4f} of a core, {each_s / floor_s:.2f}×, "
                f"{memory.rss / 1e6:.0f} MB of which {memory.shared / 1e6:.0f} are files"
            )
        lines += [f"The daemon takes {daemon_s / s:.2f} of Theengs's time." for s in theengs_s]
        lines.append(f"The radio's thread takes {radio_s / daemon_s:.0%} of the daemon's time.")
        stored_s = farm.observed_s(0) - stored_before_s
        lines.append(f"{stored_s / cows / took_s:.0%} of the cows' time is stored.")
        return "\n  ".join(lines)


def main() -> None:
    """Reads the options and runs the cases."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help=f"LINK:COWS, of {sorted({*KINDS, *BEACON_KINDS})}")
    parser.add_argument("--minutes", type=int, default=15)
    parser.add_argument("--theengs", action="store_true")
    options = parser.parse_args()
    if options.theengs:
        install_theengs()
    run = partial(measure, minutes=options.minutes, theengs=options.theengs)
    with ThreadPoolExecutor(len(options.cases)) as threads:
        print(*threads.map(run, options.cases), sep="\n")


if __name__ == "__main__":
    main()
