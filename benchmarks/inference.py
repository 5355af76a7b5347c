"""Times the signal path against a script that takes one window at a time.

python -m benchmarks.inference

The script runs the same features through scikit-learn classifiers of the starter's kinds and sizes:
its default family for behaviour and chewing, and a logistic regression for lying.
"""

import json
import time
from collections.abc import Callable
from datetime import UTC

import numpy as np
from threadpoolctl import threadpool_limits

from gateway.behaviour.bundle import STARTER, load_bundle
from gateway.behaviour.features import features
from gateway.behaviour.signal import resample
from gateway.behaviour.stream import Stream, label
from gateway.simulator.cow import SimulatedCow
from training.families import EXPORTED, LOGISTIC

BUNDLE = load_bundle()
WINDOW_S = BUNDLE.window_s


def least_cpu_s(work: Callable[[], object]) -> float:
    """Returns the least CPU time of three runs."""
    spent = []
    for _ in range(3):
        began = time.process_time()
        work()
        spent.append(time.process_time() - began)
    return min(spent)


def herd(cows: int, rate_hz: int, visit_s: int, lost: float = 0) -> float:
    """Returns the CPU seconds for each window, with checkpoints, of a herd labelled together."""
    xyz = SimulatedCow(1, 1, 1.7e9, UTC).neck(rate_hz).samples(0, 4 * visit_s * rate_hz)
    heard = np.repeat(np.random.default_rng(0).random(len(xyz) // 5) >= lost, 5)
    visits = np.array_split(np.flatnonzero(heard), 4)
    visits = [(samples / rate_hz, xyz[samples]) for samples in visits]

    def work() -> None:
        streams = [Stream("neck") for _ in range(cows)]
        for visit in visits:
            for stream in streams:
                stream.feed(*visit, rate_hz)
            label(streams, {"neck": BUNDLE})
            for stream in streams:
                stream.checkpoint()

    return least_cpu_s(work) / (cows * 4 * visit_s / WINDOW_S)


def main() -> None:
    """Prints the cost of a window, for the script and for herds of several sizes."""
    day = SimulatedCow(1, 1, 1.7e9, UTC).neck().samples(0, 864_000)
    windows = day.reshape(-1, 10 * WINDOW_S, 3)
    described = features(resample(windows[::8], WINDOW_S))
    default = json.loads((STARTER / "manifest.json").read_text())["default"]
    family = next(family for family in EXPORTED if family.name == default)
    # What a network or a regression has learned makes no difference to its speed.
    numbers = np.arange(len(described))
    classifiers = [
        kind.fit(described, numbers % classes, np.full(len(described), "one cow"))
        for kind, classes in ((family, 3), (family, 2), (LOGISTIC, 2))
    ]

    def one_at_a_time() -> None:
        for window in windows[:500]:
            row = features(resample(window[None], WINDOW_S))
            for classifier in classifiers:
                classifier.predict(row)

    script_s = least_cpu_s(one_at_a_time) / 500
    print(f"one window at a time, with scikit-learn's {default}: {script_s * 1e6:.0f} µs a window")
    for name, window_cpu_s in {
        "one cow, a day at once": herd(1, 10, 86_400),
        "1 cow, each minute": herd(1, 10, 60),
        "100 cows, each minute": herd(100, 10, 60),
        "2,000 cows, each minute": herd(2000, 10, 60),
        "500 cows, each ten minutes": herd(500, 10, 600),
        "100 cows at 25 Hz, 30 % lost": herd(100, 25, 60, lost=0.3),
        "100 cows at 100 Hz": herd(100, 100, 60),
    }.items():
        print(f"whole path, {name}: {window_cpu_s * 1e6:.0f} µs, {script_s / window_cpu_s:.0f}×")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
