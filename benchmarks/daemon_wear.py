"""Measures the daemon's memory and writes to the disk, over simulated days with everything on.

python -m benchmarks.daemon_wear [--cows 500] [--link buffered] [--days 7]

The farm starts with a fortnight of simulated history, sends to a real Mosquitto, backs itself up,
and has its pages read. Time is simulated and the radio synthetic. Writes are the kernel's count for
the process, so the folder must be on a disk; the file system's journal comes on top.
"""

import argparse
import asyncio
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.process_counters import own, own_mb
from benchmarks.synthetic_radio import KINDS, SyntheticRadio, make_motions
from gateway.herd.days import DAY_S

PAGES = ("/", "/herd", "/cows/101", "/collars", "/system")
BROWSE_EVERY_S = 5
MEMORY_READINGS = 100  # A single one in each step might fall in a commit or a backup.


async def gateway(file: Path, began: float, options: argparse.Namespace) -> None:
    """Runs the daemon in a process of its own, which loads what `herdgate run` does."""
    import gateway.cli.main  # noqa: F401
    from gateway.config import load_settings
    from gateway.daemon import Daemon
    from gateway.simulator.clock import SimulatedClock

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    motions = np.load(file.with_name("motions.npy"))
    radio = SyntheticRadio(range(1, options.cows + 1), options.link, motions, loop.time, 0)
    daemon = Daemon(load_settings(file), radio, SimulatedClock(loop, began))
    running = asyncio.create_task(daemon.run(stop))
    steps = max(round(options.days), 4)
    step_s = options.days * DAY_S / steps
    print("  day  own MB, median  highest  files, MB  peak with files  MB written/day")
    daily_mb = []
    for _ in range(steps):
        written, own_memory_mb = own("io", "write_bytes"), []
        for _ in range(MEMORY_READINGS):
            await asyncio.sleep(step_s / MEMORY_READINGS)
            own_memory_mb.append(own_mb("RssAnon"))
        a_day = (own("io", "write_bytes") - written) / 1e6 * DAY_S / step_s
        print(
            f"{loop.time() / DAY_S:5.2f} {np.median(own_memory_mb):15.1f} {max(own_memory_mb):8.1f}"
            f" {own_mb('RssFile'):10.1f} {own_mb('VmHWM'):16.1f} {a_day:15.0f}",
            flush=True,
        )
        daily_mb.append(a_day)
    print(
        f"After the first step, which holds the first backup: {np.mean(daily_mb[1:]):.0f} MB a day"
    )
    stop.set()
    await running
    assert not daemon.status().problems, daemon.status().problems


def measure(options: argparse.Namespace) -> None:
    """Starts the daemon's process on a new farm, and reads its pages until it ends."""
    from benchmarks.farm import running_farm

    began = (time.time() - options.days * DAY_S) // 900 * 900
    with running_farm(options.cows, KINDS[options.link], began) as farm:
        np.save(farm.file.with_name("motions.npy"), make_motions(options.link))
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        with subprocess.Popen([*command, "--gateway", farm.file, str(began)]) as process:
            while process.poll() is None:
                time.sleep(BROWSE_EVERY_S)
                farm.browse(PAGES)
        assert process.returncode == 0
        share = farm.observed_s(began) / (options.cows * options.days * DAY_S)
        print(f"{options.cows} cows, {options.link}: {share:.1%} of their time is in the summaries")


def main() -> None:
    """Reads the options and runs the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cows", type=int, default=500)
    parser.add_argument("--link", choices=KINDS, default="buffered")
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--gateway", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.gateway:
        from gateway.simulator import virtual_time

        virtual_time.run(gateway(Path(options.gateway[0]), float(options.gateway[1]), options))
    else:
        measure(options)


if __name__ == "__main__":
    main()
