"""Prints how fast the simulated cows are, how noisy, and how the starter model labels them."""

import resource
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC

import numpy as np

from gateway.behaviour.bundle import load_bundle
from gateway.behaviour.labels import Behaviour, Posture
from gateway.behaviour.stream import Stream, label
from gateway.herd.days import DAY_S
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.scenario import alert_scenario

MEASURES = ("eating_min", "ruminating_min", "lying_min", "lying_bouts", "activity")


def timed(name: str, work: Callable[[], object]) -> None:
    """Prints the CPU time of some work, and the peak memory so far."""
    began = time.process_time()
    work()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{name}: {time.process_time() - began:.1f} s of CPU, peak {peak_mb} MB so far")


def signals(piece: int) -> None:
    """Makes six hours of 100 cows' signals, in pieces of this many samples."""
    collars = [SimulatedCow(0, number, 0, UTC).neck() for number in range(100)]
    for first in range(0, 6 * 36_000, piece):
        for collar in collars:
            collar.samples(first, piece)


def speed() -> None:
    """Times making signals and summaries."""
    for piece in (3000, 10):
        timed(f"100 cows, 6 h at 10 Hz in pieces of {piece}", lambda piece=piece: signals(piece))
    for cows, days in ((200, 60), (500, 365), (1000, 90)):
        herd = alert_scenario(0, cows, days)
        timed(f"{cows} cows, {days} days as columns", lambda h=herd: sum(1 for _ in h.days()))
    timed("200 cows, 60 days as summaries", lambda: sum(1 for _ in alert_scenario().summaries()))


def noise() -> None:
    """Prints how much each measure varies between cows and from day to day."""
    herd = SimulatedHistory(0, range(400), 0, 28 * DAY_S)
    by_neck, with_leg = list(herd.days()), list(replace(herd, leg_tags=herd.cows).days())
    for name in MEASURES:
        days = with_leg if name.startswith("lying") else by_neck
        quarters = np.stack([getattr(day, name) for day in days], axis=1)
        daily = quarters.mean(axis=2) if name == "activity" else quarters.sum(axis=2)
        usual = daily.mean(axis=1)
        change = (daily.std(axis=1) / usual).mean()
        print(f"{name}: {usual.mean():.1f} ± {usual.std():.1f}, {change:.1%} from day to day")
    bins = np.log(quarters.reshape(400, 28, 12, 8).mean(axis=3))
    print(f"SD of log two-hour activity: {(bins - bins.mean(axis=1, keepdims=True)).std():.2f}")


def agreement() -> None:
    """Prints how the starter's labels agree with what the simulated cows did."""
    models, rows = {"neck": load_bundle()}, []
    for number in range(12):
        cow, stream = SimulatedCow(0, number, 0, UTC), Stream("neck")
        stream.feed(np.arange(10 * DAY_S) / 10, cow.neck().samples(0, 10 * DAY_S), 10)
        stream.end()
        seen = label([stream], models)[0]
        true = np.array([cow.minute(n)[:3] for n in range(1440)])[(seen.start // 60).astype(int)]
        rows.append(np.c_[true, seen.behaviour, seen.posture == Posture.LYING, seen.activity])
    behaviour, lying, mg, seen_behaviour, seen_lying, seen_mg = np.concatenate(rows).T
    print(f"behaviour right: {np.mean(behaviour == seen_behaviour):.1%}")
    print(f"posture right, from the neck: {np.mean(lying == seen_lying):.1%}")
    for code in (Behaviour.EATING, Behaviour.RUMINATING, Behaviour.WALKING):
        ratio = np.sum(seen_behaviour == code) / np.sum(behaviour == code)
        print(f"{code.name.lower()}, seen over true: {ratio:.2f}")
    print(f"lying, seen over true: {seen_lying.sum() / lying.sum():.2f}")
    print(f"activity, seen over true: {seen_mg.sum() / mg.sum():.2f}")


if __name__ == "__main__":
    speed()
    noise()
    agreement()
