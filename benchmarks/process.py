"""Measures the time and memory of whole Python processes."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """What one process used."""

    cpu_s: float
    wall_s: float
    peak_mb: float


def apart(work: Callable[..., None], *arguments: object) -> None:
    """Runs work in a child, so that making inputs does not raise this process's peak memory."""
    process = multiprocessing.Process(target=work, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"failed: {work.__name__}")


def run(*arguments: str, folder: Path | None = None) -> Cost:
    """Runs Python with these arguments, in that folder if one is given, and returns its cost."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet, cwd=folder)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: python {' '.join(arguments)}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(cpu_s, time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)


def best_of(repeats: int, *commands: tuple[str, ...]) -> list[Cost]:
    """Returns each command's lowest cost. They take turns, so that each meets the same load."""
    rounds = [[run(*command) for command in commands] for _ in range(repeats)]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]
