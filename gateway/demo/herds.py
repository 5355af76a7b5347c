"""Makes the three herds that the demo can run: live, for some hours, or from a recording."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from gateway.behaviour.labels import Placement
from gateway.demo.calendar import demo_calendar, demo_groups
from gateway.herd.days import DAY_S, local_day
from gateway.herd.summary import QUARTER_S, quarter_of
from gateway.simulator.beacons import BEACON_KINDS
from gateway.simulator.cow import SimulatedCow
from gateway.simulator.events import SimulatedEvent, demo_events
from gateway.simulator.history import SimulatedHistory
from gateway.simulator.motion import Motion

if TYPE_CHECKING:
    from gateway.recordings.sample_file import RecordingFormat

FIRST_NUMBER = 101
MORNING = time(8)  # after milking: a short run has every behaviour in it, and stays within one day


@dataclass(frozen=True)
class DemoHerd:
    """The cows of one demo, with their signals and their simulated past."""

    cows: dict[str, Motion]
    start: float  # UTC seconds of the collars' first samples
    length_s: float  # infinite for the live one
    backlog_s: float = 0.0  # what the collars hold when the gateway starts
    history: SimulatedHistory | None = None
    idle: Sequence[tuple[float, float]] = ()  # seconds from the start in which no cow has samples
    placement: Placement = "neck"
    sensor: str = "herdgate"  # the kind that the cows wear

    def cut_to(self, length_s: float) -> "DemoHerd":
        """Returns the same herd, running for at most this long."""
        idle = [span for span in self.idle if span[1] < length_s]
        return replace(self, length_s=min(length_s, self.length_s), idle=idle)


def live_herd(
    count: int, seed: int, history_days: float, now: float, zone: ZoneInfo, sensor: str = "herdgate"
) -> DemoHerd:
    """Returns a herd with a heat, an illness and a collar fault going on, to show at once."""
    # A beacon holds nothing, so its history must reach as near to now as it can.
    start = quarter_of(now) - (0 if sensor in BEACON_KINDS else QUARTER_S)
    events = demo_events(now, _numbers(count), history_days)
    return _simulated(count, seed, history_days, start, zone, math.inf, now - start, events)


def timed_herd(
    count: int,
    seed: int,
    history_days: float,
    hours: float,
    now: float,
    zone: ZoneInfo,
    after: float,
) -> DemoHerd:
    """Returns a herd that starts on the last morning from which it ends by now, or at `after`."""
    latest = now - hours * 3600
    mornings = (
        datetime.combine(local_day(latest, zone) - timedelta(n), MORNING, zone) for n in (0, 1)
    )
    start = next(at for morning in mornings if (at := morning.timestamp()) <= latest)
    return _simulated(count, seed, history_days, max(start, after), zone, hours * 3600)


def replayed_herd(
    path: Path, form: "RecordingFormat", placement: Placement | None, say: Callable[[str], None]
) -> DemoHerd:
    """Returns the cows of a real recording."""
    from gateway.recordings.names import select_by_placement
    from gateway.simulator.replay import replayed_cows

    placement, files = select_by_placement([path], placement, say)
    replay = replayed_cows(files, form, say)
    length_s = replay.end - replay.start
    return DemoHerd(
        dict(replay.cows), replay.start, length_s, idle=replay.gaps_s, placement=placement
    )


def _numbers(count: int) -> range:
    return range(FIRST_NUMBER, FIRST_NUMBER + count)


def _simulated(
    count: int,
    seed: int,
    history_days: float,
    start: float,
    zone: ZoneInfo,
    length_s: float,
    backlog_s: float = 0.0,
    events: Sequence[SimulatedEvent] = (),
) -> DemoHerd:
    numbers = _numbers(count)
    cows = {str(n): SimulatedCow(seed, n, start, zone, events).neck() for n in numbers}
    past = SimulatedHistory(seed, numbers, start - history_days * DAY_S, start, zone, events)
    calendar = demo_calendar(numbers, local_day(start, zone), events)
    past = replace(past, entries=calendar, groups=demo_groups(numbers))
    return DemoHerd(cows, start, length_s, backlog_s, past if history_days else None)
