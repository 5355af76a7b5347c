"""Compares the alerts that beacons give with those from full signals, on one simulated herd.

Each cow's motion goes through the daemon's signal path once for each way of sampling it.
`truth` skips the signal, and gives the rules what each cow really did.

python -m benchmarks.alerts_beacons [--cows 100] [--seed 0] [SAMPLING...]
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.alerts_simulated import explains, simulated_past
from gateway.alerts.alert import Alert
from gateway.alerts.history import FIGURES, ROW, Rows
from gateway.alerts.settings import AlertSettings
from gateway.analysis.labelling import label_cow
from gateway.analysis.totals import totals
from gateway.backtest.run import Past, backtest
from gateway.behaviour.bundle import Bundle, load_bundle
from gateway.behaviour.labels import Placement
from gateway.herd.days import DAY_S
from gateway.herd.summary import QUARTER_S
from gateway.recordings.reader import Chunk
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.events import Calving, Down, Heat, Illness, SimulatedEvent
from gateway.simulator.history import SimulatedHistory

START = 1736121600  # 6 January 2025, UTC
LEARNING_DAYS, DAYS = 8, 15


class Sampling(NamedTuple):
    """Where a sensor is worn, how often it samples, and what share of that is heard."""

    placement: Placement
    every_s: float
    heard: float


SAMPLINGS = {
    "full": Sampling("neck", 0.1, 1.0),
    "ruuvi": Sampling("neck", 2.57, 0.8),
    "slow": Sampling("neck", 9.0, 0.8),  # a RuuviTag's long-life firmware
}
LEG_BEACON = Sampling("leg", 2.57, 0.8)


def scenario(cows: int, seed: int) -> SimulatedHistory:
    """Returns a herd in which, of ten cows, six come into heat, two fall ill and one calves.

    The tenth goes down. Those that calve wear a leg beacon too.
    Heats are drawn as in `alert_scenario`.
    """
    rng = np.random.default_rng(seed)
    events: list[SimulatedEvent] = []
    for cow in range(1, cows + 1):
        start = START + rng.uniform(LEARNING_DAYS, DAYS - 1) * DAY_S
        if cow % 10 < 6:
            hours = float(np.clip(rng.normal(13, 4), 6, 24))
            events.append(Heat(cow=cow, start=start, hours=hours, strength=rng.lognormal(1, 0.2)))
        elif cow % 10 < 8:
            start, drop = START + rng.uniform(11, 13) * DAY_S, rng.uniform(0.3, 0.5)
            events.append(
                Illness(cow=cow, start=start, shape="mastitis", drop=drop, falling_days=0.5)
            )
        else:
            events.append((Calving if cow % 10 == 8 else Down)(cow=cow, start=start))
    herd, end = range(1, cows + 1), START + DAYS * DAY_S
    return SimulatedHistory(seed, herd, START, end, events=events, leg_tags=herd[7::10])


def chunks(herd: SimulatedHistory, number: int, sampling: Sampling) -> Iterator[Chunk]:
    """Yields the samples of one cow that are heard, a day at a time."""
    cow = SimulatedCow(herd.seed, number, herd.start, herd.zone, herd.events)
    rate_hz = 1 / sampling.every_s
    motion = cow.neck(rate_hz) if sampling.placement == "neck" else cow.leg(rate_hz)
    rng, count = np.random.default_rng((herd.seed, number)), int(DAY_S * rate_hz)
    for first in range(0, round((herd.end - herd.start) / DAY_S) * count, count):
        heard = np.flatnonzero(rng.random(count) < sampling.heard)
        times, xyz = herd.start + (first + heard) / rate_hz, motion.samples(first, count)[heard]
        yield Chunk(str(number), times, xyz, rate_hz, herd.zone, None, None)


def quarters(herd: SimulatedHistory, number: int, sampling: Sampling, model: Bundle) -> Rows:
    """Returns one cow's quarter-hours as the rules' rows."""
    labelled = label_cow(str(number), chunks(herd, number, sampling), sampling.placement, model)
    table = totals(labelled, "quarter", None)
    rows = np.zeros(len(table), ROW)
    rows["cow"], rows["length_s"] = number, QUARTER_S
    rows["posture_estimated"] = True
    rows["rumination_estimated"] = sampling.every_s > 1
    for name in ("start", *FIGURES):
        rows[name] = table[name].to_numpy()
    if sampling.placement == "neck" and number in herd.leg_tags:
        leg = quarters(herd, number, LEG_BEACON, model)
        _, both, of_leg = np.intersect1d(rows["start"], leg["start"], return_indices=True)
        rows["posture_estimated"][both] = False
        for name in ("lying_min", "lying_bouts"):
            rows[name][both] = leg[name][of_leg]
    return rows


def alerts_from(herd: SimulatedHistory, sampling: Sampling) -> list[Alert]:
    """Returns the alerts that the herd raises when every cow is sampled that way."""
    model = load_bundle()
    rows = np.concatenate([quarters(herd, number, sampling, model) for number in herd.cows])
    names = {number: str(number) for number in herd.cows}
    return backtest(Past([rows], names, herd.zone, events=herd.calendar()), AlertSettings())


def main() -> None:
    """Prints the events found, and the alerts about cows to whom nothing had happened."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samplings", nargs="*", default=["truth", *SAMPLINGS])
    parser.add_argument("--cows", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    herd = scenario(options.cows, options.seed)
    happened = Counter(event.kind for event in herd.events)
    for name in options.samplings:
        if name == "truth":
            alerts = backtest(simulated_past(herd), AlertSettings())
        else:
            alerts = alerts_from(herd, SAMPLINGS[name])
        found = Counter(e.kind for e in herd.events if any(explains(e, a) for a in alerts))
        unexplained = Counter(
            alert.kind
            for alert in alerts
            if not any(
                e.affects(alert.cow_id or 0) and e.start <= alert.raised for e in herd.events
            )
        )
        figures = ", ".join(f"{kind} {found[kind]} of {n}" for kind, n in sorted(happened.items()))
        print(f"{name}: {figures}. Unexplained: {dict(unexplained)}", flush=True)


if __name__ == "__main__":
    main()
