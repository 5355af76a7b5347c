"""Describes a beacon's samples, which are uneven and a second or more apart, as a kind of input.

They hold no rhythm. What they show is how far the acceleration moves from one sample to the next,
which is called a change here. No feature alters when the sensor is turned.
Raise the feature version with any change of meaning.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.input_kind import InputKind, InputSeries, WearLimits, WindowMeasures
from gateway.behaviour.labels import Behaviour, Placement
from gateway.behaviour.signal import GRAVITY_TOLERANCE_G, MIN_RANGE_G, RANGE_G, SATURATED_SHARE
from gateway.behaviour.windows import ContextWindows, Floats

Array = NDArray[np.float64]

# A leg at 1 Hz still shows its strides, so it stays a dense signal.
SPARSE_BELOW_HZ = {"neck": 1.5, "leg": 0.9}
REACH_S = 90  # rumination shows only in this many samples
MIN_BRIDGED_GAP_S, BRIDGED_PERIODS = 20, 5.5  # four samples lost in a row end no run
SCALES_S = (4, 12, 40)  # how quickly a change's weight falls with its distance from the window
FLOOR_G = 0.008  # about a beacon's noise, so that a quieter one shows nothing new
# A dense signal's VeDBA over the mean change, on the public neck and leg recordings.
ACTIVITY_PER_CHANGE, LEG_ACTIVITY_PER_RISE = 0.67, 1.65
MAX_NOISE_CHANGE_G = 0.07  # a greater mean change is no sensor's own noise
TWITCH_CHANGES, MIN_TWITCH_G = 3.5, 0.04  # noise does not peak this far above its mean
TILT_CHANGES, MIN_TILT_G = 2.8, 0.003  # nor does its mean shift so; that is six sigmas
STEPPING_OFF_G = 0.12  # from 1 g; a leg at rest reads closer
# With these, a few jolts overrule the guess that y is up at any rate, and one kick does not.
JOLT_G, JOLT_REACH_S, MIN_UP_LEARNING_RATE = 0.15, 15, 0.002
SAME_TILT_G = 0.8  # between two samples; a leg that lies down moves them 1.4 g apart
NECK_OFF_AFTER_S = 1800  # the real recordings hold no deep sleep, so the margin is wide
USUAL_PERIOD_S, USUAL_LOSS = 2.6, 0.2  # a stock RuuviTag in a busy barn
TRAINING_PERIODS_S = (1, 1.5, 2, 2.6, 2.6, 3, 4, 5, 9)


class _Changes(NamedTuple):
    """Holds the changes from each sample near a window to the next, as (windows, changes).

    Vectors have their three axes first, which numpy works through several times faster.
    """

    known: NDArray[np.bool_]
    offset_s: Array
    xyz: Array  # the samples themselves
    vector: Array
    size: Array
    up: Array
    rise: Array  # the part along gravity, which tilting leaves alone

    def weights(self, scale_s: float) -> Array:
        """Returns weights that fall with the distance from the window and add up to one."""
        weights = self.known / np.square(1 + np.square(self.offset_s / scale_s))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True).clip(min=1e-30))


def features(context: ContextWindows) -> Floats:
    """Returns the sizes of the changes at several distances, their spread and their direction."""
    changes = _changes(context)
    size, rise = changes.size**2, changes.rise**2
    log_size, log_rise, log_across = (_log_root(p) for p in (size, rise, (size - rise).clip(min=0)))
    columns = []
    _, middling, widest = scales = list(map(changes.weights, SCALES_S))
    for weights in scales:
        spread = _sum(weights, (log_size - _sum(weights, log_size)[:, None]) ** 2) ** 0.5
        columns += [_sum(weights, log_rise), _sum(weights, log_across), spread]
    later = changes.offset_s > 0
    sides = (middling * np.where(side, 1, 0.01) for side in (later, ~later))
    after, before = (_sum(w, log_size) / w.sum(axis=1).clip(min=1e-30) for w in sides)
    count = changes.known.sum(axis=1).clip(min=1)
    ranks = np.outer(count - 1, (0.25, 0.5, 0.75)).round().astype(np.int64)
    for values in (log_size, log_rise):
        columns += list(np.take_along_axis(np.sort(np.where(changes.known, values, 2)), ranks, 1).T)
    # A chewing head moves back and forth along one line.
    length = np.sqrt(size + FLOOR_G**2)
    direction, upward = changes.vector / length, changes.rise / length
    scatter = (direction * widest).transpose(1, 0, 2) @ direction.transpose(1, 2, 0)
    slant = _sum(widest * upward, direction - changes.up * upward)
    turning = _dot(direction[..., 1:], direction[..., :-1])
    columns += [abs(after - before), _norm(scatter.reshape(-1, 9).T), _sum(widest, upward**2)]
    columns += [_norm(slant), _sum(widest[:, 1:], turning), count**-0.5]
    return np.column_stack(columns).astype(np.float32)


def measure(context: ContextWindows, placement: Placement) -> WindowMeasures:
    """Returns each window's activity, tilt and faults."""
    changes, heard = _changes(context), np.isfinite(context.offset_s)
    near, count = changes.weights(SCALES_S[0]), heard.sum(axis=1)
    if placement == "leg":  # lying down turns a leg by a right angle, which is no activity
        activity = LEG_ACTIVITY_PER_RISE * _sum(near, abs(changes.rise))
    else:
        activity = ACTIVITY_PER_CHANGE * _sum(near, changes.size)
    lengths = np.sort(np.where(heard, _norm(changes.xyz), np.inf))
    usual_g = np.take_along_axis(lengths, count[:, None] // 2, 1)[:, 0]
    gravity, stepping = np.zeros((len(count), 3)), np.zeros(len(count), np.bool_)
    if placement == "leg":  # Nothing is read from a neck's tilt.
        gravity, stepping = _leg_tilt(context, changes, usual_g)

    unsure_g = np.minimum(activity, 1) * np.maximum(0.5, 3.5 / count.clip(min=1) ** 0.5)
    misscaled = abs(usual_g - 1) > GRAVITY_TOLERANCE_G + unsure_g
    peaks = abs(changes.xyz).max(axis=0)
    railed = peaks >= np.maximum(0.999 * peaks.max(axis=1, keepdims=True), MIN_RANGE_G)
    saturated = railed.sum(axis=1) >= np.maximum(5, 2 * SATURATED_SHARE * count)
    constant = changes.size.max(axis=1) == 0
    fault = np.select(
        [count < 2, saturated, constant],
        [Behaviour.UNOBSERVED, Behaviour.SATURATED, Behaviour.FROZEN],
        Behaviour.MISSCALED,
    )
    return WindowMeasures(
        usable=~((count < 2) | saturated | misscaled),
        fault=fault,
        activity_g=activity.astype(np.float32),
        gravity=gravity.astype(np.float32),
        constant=constant,
        moves=_moves(context, changes),
        stepping=stepping,
    )


def _leg_tilt(
    context: ContextWindows, changes: _Changes, usual_g: Array
) -> tuple[Array, NDArray[np.bool_]]:
    """Returns each window's gravity, and whether the leg is surely on the move."""
    heard = np.isfinite(context.offset_s)
    # The middle one of the three nearest samples, so that a single kick changes no posture.
    nearest = np.argsort(abs(context.offset_s), axis=1, kind="stable")[:, :3]
    nearest = np.where(np.take_along_axis(heard, nearest, 1), nearest, nearest[:, :1])
    three = np.take_along_axis(changes.xyz, nearest[None], 2)
    off_g = abs(_norm(three) - usual_g[:, None])
    stepping = np.sort(off_g)[:, 1] > STEPPING_OFF_G
    mean = _sum(changes.weights(SCALES_S[1]), changes.up)
    # One sample of a swinging leg says little of its tilt.
    averaged = stepping & (heard.sum(axis=1) > 12)
    gravity = np.where(averaged, mean, np.sort(three)[..., 1])
    # A slow beacon seldom catches two steps running, but a lying leg is seldom jolted even once.
    # Where the samples on either side agree, they show the tilt.
    jolted = (off_g[:, 0] > JOLT_G) & (abs(context.offset_s).min(axis=1) < JOLT_REACH_S)
    jolted &= _norm(three[..., 1] - three[..., 2]) < SAME_TILT_G
    return gravity.T, averaged | jolted


def thinned(
    dense: InputSeries, rng: "np.random.Generator", period_s: float, lost: float = USUAL_LOSS
) -> InputSeries:
    """Returns the samples that a beacon with that period would have got through."""
    every = max(1, round(period_s * dense.rate_hz))
    picks = np.arange(rng.integers(every), len(dense.times), every)
    picks = picks[rng.random(len(picks)) >= lost]
    return InputSeries(dense.times[picks], dense.rows[picks], dense.rate_hz / every)


def _from_dense(dense: InputSeries, rng: "np.random.Generator", varied: bool) -> InputSeries:
    if not varied:
        return thinned(dense, rng, USUAL_PERIOD_S)
    sparse = thinned(dense, rng, rng.choice(TRAINING_PERIODS_S), rng.uniform(0, 0.4))
    step_g = rng.choice((0.004, 0.004, 0.016))
    noisy = rng.normal(sparse.rows, rng.uniform(0, 0.008)).clip(-2, 2)
    return sparse._replace(rows=((noisy / step_g).round() * step_g).astype(np.float32))


def _moves(context: ContextWindows, changes: _Changes) -> NDArray[np.bool_]:
    """Returns where she moves, twitches or shifts. A sensor on the floor shows only even noise."""
    count = changes.known.sum(axis=1).clip(min=1)
    largest = changes.size.max(axis=1)
    usual = (changes.size.sum(axis=1) - largest) / (count - 1).clip(min=1)
    # A few changes may all be small by chance.
    noise = usual * (1 + 6 / count) + MIN_TWITCH_G / count**1.5
    moves = usual > MAX_NOISE_CHANGE_G * (1 + 1 / count)
    moves |= largest > TWITCH_CHANGES * noise + MIN_TWITCH_G
    later = np.isfinite(context.offset_s) & (context.offset_s > 0)
    sides = np.stack([context.offset_s <= 0, later], axis=1).astype(np.float64)
    counts = sides.sum(axis=2)
    means = sides @ context.rows / counts.clip(min=1)[..., None]
    # A coarse sensor's flickering last bit makes few changes, but large ones.
    noise = np.maximum(noise, largest / 2)
    by_chance = TILT_CHANGES * noise * np.sqrt((1 / counts.clip(min=1)).sum(axis=1))
    tilts = _norm((means[:, 0] - means[:, 1]).T) > by_chance + MIN_TILT_G
    return np.asarray(moves | (tilts & counts.all(axis=1)))


def _changes(context: ContextWindows) -> _Changes:
    xyz = context.rows.transpose(2, 0, 1).astype(np.float64, order="C")
    held = xyz.clip(-RANGE_G, RANGE_G)
    offset_s = (context.offset_s[:, 1:] + context.offset_s[:, :-1]) / 2
    known = np.isfinite(offset_s)
    vector, up = (held[..., 1:] - held[..., :-1]) * known, held[..., 1:] + held[..., :-1]
    up /= _norm(up).clip(min=1e-6)
    return _Changes(known, offset_s, xyz, vector, _norm(vector), up, _dot(vector, up))


def _sum(weights: Array, values: Array) -> Array:
    return np.asarray(np.einsum("...i,...i->...", weights, values))


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("i...,i...->...", first, second))


def _norm(vectors: Array) -> Array:
    return np.sqrt(_dot(vectors, vectors))


def _log_root(power: Array) -> Array:
    return np.asarray(np.log(power + FLOOR_G**2) / 2)


def _max_gap_s(rate_hz: float) -> float:
    return max(MIN_BRIDGED_GAP_S, BRIDGED_PERIODS / rate_hz)


def _wear_limits(rate_hz: float, placement: Placement) -> WearLimits:
    """Returns limits well beyond the longest that real cows lay motionless.

    docs/researcher/accuracy.md has those times. A coarse beacon on a sleeping cow repeats one
    value, so it counts as frozen no sooner than as off the cow.
    """
    if placement == "leg":
        # Single samples of a swinging leg point anywhere, so it takes many to show which way is up.
        learning_rate = max(0.01 * rate_hz, MIN_UP_LEARNING_RATE)
        if rate_hz > 0.18:
            return WearLimits(7200, 7200, 1800, learning_rate)
        return WearLimits(10_800, 10_800, 5400, learning_rate)
    return WearLimits(NECK_OFF_AFTER_S, NECK_OFF_AFTER_S)


SPARSE = InputKind(
    name="sparse",
    feature_version=1,
    window_s=10,
    takes=lambda rate_hz, columns, placement: columns == 3 and rate_hz < SPARSE_BELOW_HZ[placement],
    max_gap_s=_max_gap_s,
    reach_s=lambda rate_hz: max(REACH_S, _max_gap_s(rate_hz)),
    wear_limits=_wear_limits,
    measure=measure,
    features=features,
    from_dense=_from_dense,
    rate_tolerance=0.6,  # with no counter, the rate is only an estimate
    lowest_rate_hz=0.09,
    chewing_rate_hz=0.18,
    sees_only_size=True,
)
