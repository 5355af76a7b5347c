"""Works out what each window shows by itself, and then smooths that over its neighbours.

Both results have a row per window, so that every cow's windows go through numpy together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gateway.behaviour.input_kind import InputKind
from gateway.behaviour.labels import Behaviour, Placement
from gateway.behaviour.model import Model
from gateway.behaviour.signal import (
    RATE_HZ,
    fill_and_resample,
    lengths,
    measure_dense,
    rhythm_powers,
)
from gateway.behaviour.windows import ContextWindows, Windows

EvidenceTable = NDArray[np.float64]

CONTEXT_S = 45  # how far a label looks back and ahead; a checkpoint lags by twice this
BEHAVIOUR_CONTEXT_S = 10  # walks are often no longer
MIN_PROBABILITY = 0.002  # so that no single window can veto its neighbours
CHEWING_CONTEXT_S = 20  # outvotes the pause of 5 to 10 s between two cuds
POSTURE_CONTEXT_S = 30  # the shortest lying bout that leg loggers count
STRIDING_ABOVE_G = 0.3  # a leg's VeDBA; shifting her weight and single steps stay below
STEPPING_ABOVE_G = 0.2  # a leg's VeDBA
TILT_SIGMAS = 5.5  # a change of tilt this far beyond the noise's is a movement
MIN_TILT_G = 0.002  # less is a sensor warming up
DRIFT_S = 20  # a resting cow's head sinks too slowly to show from one window to the next
TWITCH_VEDBAS = 4  # noise does not peak at this many times its mean
MIN_TWITCH_G = 0.033  # less is one step of a coarse sensor
MIN_RHYTHM_G = 0.001  # less is a flickering last bit
MAX_NOISE_G = 0.044  # more movement than this is no sensor's own noise
RHYTHM_RATE_HZ = 4.5  # slower samples do not reach across the band of noise
BATCH_SAMPLES = 50_000  # keeps the arrays in the processor's cache, and memory flat

START, SECONDS, USABLE, FAULT, VEDBA, CONSTANT, PEAK, TILT_NOISE, SEES_CHEWING = range(9)
GRAVITY, RHYTHM_POWERS = slice(9, 12), slice(12, 15)
MOVES, STEPPING, UNFAMILIAR, CHEWING, LYING, FIRST_BEHAVIOUR = range(15, 21)


class SmoothedWindows(NamedTuple):
    """Holds what windows show among their neighbours.

    The fields are lists because the next step takes the windows one by one.
    """

    seconds: list[int]
    behaviour: list[int]
    usable: list[bool]
    lying_evidence: list[float]  # from −1, surely standing, to 1
    afoot: list[bool]  # she eats or walks
    stays_afoot: list[bool]  # and mostly does for POSTURE_CONTEXT_S
    moves_soon: list[bool]  # within CONTEXT_S, as far as that is known
    motionless_ahead_s: list[int]  # for how long from its start nothing stirs
    constant_ahead_s: list[int]  # for how long no value changes


def context_window_count(window_s: int) -> int:
    """Returns how many windows a label looks back and ahead."""
    return max(1, CONTEXT_S // window_s)


def dense_evidence(
    windows: Windows, window_s: int, rate_hz: float, model: Model | None
) -> EvidenceTable:
    """Returns the evidence of windows of a dense signal, all of one length and rate."""
    count, width = windows.heard.shape
    table = _empty_table(windows, rate_hz, model)
    step = max(1, BATCH_SAMPLES // max(width, window_s * RATE_HZ))
    for first in range(0, count, step):
        batch = slice(first, first + step)
        xyz, rows = windows.xyz[batch].clip(-1e3, 1e3), table[batch]
        signal = fill_and_resample(xyz, windows.heard[batch], window_s)
        rows[:, USABLE : PEAK + 1] = np.transpose(measure_dense(xyz, windows.heard[batch], signal))
        rows[:, GRAVITY] = signal.gravity
        if rate_hz >= RHYTHM_RATE_HZ:
            rows[:, RHYTHM_POWERS] = rhythm_powers(signal)
        if model:
            rows[:, UNFAMILIAR:] = model.predict(signal, rate_hz)
    heard = min(width, window_s * RATE_HZ) * windows.heard.mean(axis=1)
    table[:, TILT_NOISE] = table[:, VEDBA] / heard.clip(min=1) ** 0.5
    table[:, STEPPING] = table[:, VEDBA] > STEPPING_ABOVE_G
    return table


def context_evidence(
    windows: ContextWindows,
    kind: InputKind,
    rate_hz: float,
    placement: Placement,
    model: Model | None,
) -> EvidenceTable:
    """Returns the evidence of windows of another kind of input than a dense signal."""
    table = _empty_table(windows, rate_hz, model)
    # Larger arrays would each get fresh pages in the daemon, which doubles the time.
    step = max(1, BATCH_SAMPLES // (7 * windows.rows.shape[1]))
    for first in range(0, len(table), step):
        batch = slice(first, first + step)
        context, rows = ContextWindows._make(each[batch] for each in windows), table[batch]
        measures = kind.measure(context, placement)
        rows[:, USABLE], rows[:, FAULT], rows[:, VEDBA], rows[:, GRAVITY] = measures[:4]
        rows[:, CONSTANT], rows[:, MOVES], rows[:, STEPPING] = measures[4:]
        if model:
            rows[:, UNFAMILIAR:] = model.predict(context, rate_hz)
    return table


def _empty_table(
    windows: Windows | ContextWindows, rate_hz: float, model: Model | None
) -> EvidenceTable:
    width = FIRST_BEHAVIOUR + (len(model.behaviours) if model else 0)
    table = np.zeros((len(windows.start), width))
    table[:, START], table[:, SECONDS] = windows.start, windows.seconds
    table[:, SEES_CHEWING] = bool(model and model.sees_chewing_at(rate_hz))
    return table


def smooth_evidence(
    runs: Sequence[EvidenceTable],
    window_s: int,
    placement: Placement,
    model: Model | None,
    kind: InputKind | None = None,
) -> tuple[SmoothedWindows, EvidenceTable, list[int]]:
    """Returns the smoothed windows, their confidences, and the row at which each run begins.

    Empty rows separate the runs, so that none affects another.
    """
    reach = context_window_count(window_s)
    apart = np.zeros((reach, runs[0].shape[1]))
    table = np.concatenate([part for rows in runs for part in (rows, apart)])
    begins = np.cumsum([0, *(len(rows) + reach for rows in runs[:-1])]).tolist()
    usable = table[:, USABLE] > 0
    weight = table[:, SECONDS] * usable
    tells_walking = not (kind and kind.sees_only_size)
    if model:
        behaviour, confidence = _by_model(table, weight, window_s, model)
        on_feet = [c for c in model.codes if model.counts_as(c) in _AFOOT]
    else:
        behaviour, confidence = _by_rule(table, weight, placement == "leg" and tells_walking)
        on_feet = [Behaviour.WALKING]
    afoot = np.isin(behaviour, on_feet) & usable
    soon = POSTURE_CONTEXT_S // window_s
    unchanged = usable & (table[:, CONSTANT] > 0)
    moving = usable & (table[:, MOVES] > 0 if kind else _shows_movement(table, weight, window_s))
    smoothed = (
        table[:, SECONDS].astype(np.int64),
        np.where(usable, behaviour, table[:, FAULT]).astype(np.int64),
        usable,
        2 * table[:, LYING] - 1,
        afoot,
        _sum_over(weight * (2 * afoot - 1), np.ones(max(1, soon)), back=0) > 0,
        _sum_over(moving.astype(np.float64), np.ones(reach + 1), back=0) > 0,
        _run_ahead(usable & ~moving, reach + 1) * window_s,
        _run_ahead(unchanged, reach + 1) * window_s,
    )
    return SmoothedWindows(*(v.tolist() for v in smoothed)), np.where(usable, confidence, 1), begins


_AFOOT = (Behaviour.EATING, Behaviour.WALKING)


def _by_model(
    table: EvidenceTable, weight: EvidenceTable, window_s: int, model: Model
) -> tuple[NDArray[np.int64], EvidenceTable]:
    near = BEHAVIOUR_CONTEXT_S // window_s
    fading = np.array([0.5 ** abs(away) for away in range(-near, near + 1)])
    odds = np.exp(
        _mean_around(np.log(table[:, FIRST_BEHAVIOUR:] + MIN_PROBABILITY), weight, fading)
    )
    behaviour = np.array(model.codes)[odds.argmax(axis=1)]
    confidence = odds.max(axis=1) / odds.sum(axis=1)
    if "chewing" in model.classifiers:
        still = (behaviour == Behaviour.STILL) & (table[:, SEES_CHEWING] > 0)
        evenly = np.ones(2 * (CHEWING_CONTEXT_S // window_s) + 1)
        chewing = _mean_around(table[:, [CHEWING]], weight, evenly)[:, 0]
        behaviour[still] = np.where(chewing > 0.5, Behaviour.RUMINATING, Behaviour.RESTING)[still]
        confidence[still] *= np.maximum(chewing, 1 - chewing)[still]
    return behaviour, confidence


def _by_rule(
    table: EvidenceTable, weight: EvidenceTable, sees_strides: bool
) -> tuple[NDArray[np.int64], EvidenceTable]:
    striding = (table[:, [VEDBA]] > STRIDING_ABOVE_G) & sees_strides
    share = _mean_around(striding.astype(np.float64), weight, np.ones(3))[:, 0]
    behaviour = np.where(share > 0.5, Behaviour.WALKING, Behaviour.UNKNOWN)
    return behaviour, np.maximum(share, 1 - share)


def _shows_movement(
    table: EvidenceTable, weight: EvidenceTable, window_s: int
) -> NDArray[np.bool_]:
    """Returns where she moves, twitches, shifts, breathes or chews.

    A sensor on the floor shows only even noise.
    """
    reach, drift = context_window_count(window_s), max(1, DRIFT_S // window_s)
    # The few samples of one window may lie close together or far apart by chance.
    lately = np.pad(table[:, [VEDBA, TILT_NOISE]], ((reach - 1, 0), (0, 0)))
    usual_g, usual_jitter = np.sort(sliding_window_view(lately, reach, axis=0))[..., reach // 2].T
    moves = np.maximum(usual_g, table[:, VEDBA] - table[:, TILT_NOISE]) > MAX_NOISE_G
    moves |= table[:, PEAK] > TWITCH_VEDBAS * table[:, VEDBA] + MIN_TWITCH_G
    gravity = table[:, GRAVITY].astype(np.float32)
    for back in {1, drift}:
        tilt = lengths(gravity[back:] - gravity[:-back])
        jitter = np.maximum(table[back:, TILT_NOISE], table[:-back, TILT_NOISE])
        jitter = np.maximum(jitter, usual_jitter[back:])
        moves[back:] |= (tilt > TILT_SIGMAS * jitter + MIN_TILT_G) & (weight[:-back] > 0)
    weighted = np.column_stack([weight, table[:, RHYTHM_POWERS] * weight[:, None]])
    seconds, breathing, noise, chewing = _sum_over(weighted, np.ones(reach), back=reach - 1).T
    by_chance = 1.6 + 45 / seconds.clip(min=1)
    rhythmic = np.maximum(breathing, chewing) > by_chance * noise + seconds * MIN_RHYTHM_G**2
    return np.asarray(moves | rhythmic)


def _sum_over(values: EvidenceTable, kernel: EvidenceTable, back: int) -> EvidenceTable:
    """Returns weighted sums from `back` rows before each row on.

    They are added in one order, so that the batch does not change their rounding.
    """
    padded = np.zeros((len(values) + len(kernel), *values.shape[1:]))
    padded[back : back + len(values)] = values
    total = np.zeros(values.shape)
    for shift, factor in enumerate(kernel):
        total += factor * padded[shift : shift + len(values)]
    return total


def _mean_around(
    values: EvidenceTable, weight: EvidenceTable, kernel: EvidenceTable
) -> EvidenceTable:
    sums = _sum_over(np.column_stack([weight, values * weight[:, None]]), kernel, len(kernel) // 2)
    return np.asarray(sums[:, 1:] / sums[:, :1].clip(min=1e-9))


def _run_ahead(holds: NDArray[np.bool_], longest: int) -> NDArray[np.int64]:
    """Returns for how many rows from each on `holds` is true. The last row must be false."""
    rows = np.arange(len(holds))
    next_break = np.minimum.accumulate(np.where(holds, len(holds), rows)[::-1])[::-1]
    return np.minimum(next_break - rows, longest)
