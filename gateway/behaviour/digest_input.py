"""Describes a herdtag's digests as a kind of input to the signal path.

A row is a window's code and its tilt, and its time is the window's start.
"""

import numpy as np

from gateway.behaviour import digest
from gateway.behaviour.digest_features import (
    Codes,
    digest_features,
    digest_signal,
    gravity_g,
    is_measured,
    shared_tilts,
    vedba_g,
)
from gateway.behaviour.input_kind import InputKind, InputSeries, WearLimits, WindowMeasures
from gateway.behaviour.labels import Behaviour, Placement
from gateway.behaviour.model import CHEWING_RATE_HZ
from gateway.behaviour.signal import MIN_HEARD_SHARE, DenseSignal, fill_and_resample, resampler
from gateway.behaviour.windows import ContextWindows, Floats, SampleRun, split_at_gaps

ROW_RATE_HZ = 1 / digest.WINDOW_S
ROW_COLUMNS = 2
STIRRING_LEVEL = 2  # of jerk; a sensor's own noise can reach the level below
STEPPING_LEVEL = 7  # of jerk, which is a VeDBA above 0.2 g
BATCH_WINDOWS = 1000
# Training varies these as tags and cows do. The accelerometer's clock may be a tenth off.
PACES, GAINS, NOISE_G = (0.9, 1.1), (0.9, 1.1), (0, 0.008)
# Real cows stayed below STIRRING_LEVEL for a good deal less; see docs/researcher/accuracy.md.
# A tilt may be 20° off, so upright is within 50°, where exact tilts allow 60°.
WEAR_LIMITS = {
    "neck": WearLimits(30, 3600, awaits_first_movement=False),
    "leg": WearLimits(900, 10_800, 5400, upright_cosine=0.65),
}

_FAULTS = np.full(digest.NOT_SAMPLED + 1, Behaviour.UNOBSERVED)
_FAULTS[[digest.CONSTANT, digest.NO_ANSWER]] = Behaviour.FROZEN
_FAULTS[[digest.SATURATED, digest.MISSCALED]] = Behaviour.SATURATED, Behaviour.MISSCALED


def _features_by_code() -> Floats:
    """Returns the levels and their products, among which a straight boundary is enough."""
    levels = digest_features(np.arange(digest.NOT_SAMPLED + 1))
    levels = levels / (np.array(digest.LEVELS) - 1) * 2 - 1
    first, second = np.triu_indices(len(digest.LEVELS))
    return np.hstack([levels, levels[:, first] * levels[:, second]]).astype(np.float32)


_FEATURES = _features_by_code()


def _own_rows(context: ContextWindows) -> tuple[Codes, Codes]:
    """Returns each window's code and tilt."""
    distance_s = abs(context.offset_s + context.seconds[:, None] / 2)
    windows, nearest = np.arange(len(distance_s)), distance_s.argmin(axis=1)
    codes, tilts = context.rows[windows, nearest].astype(np.int64).T
    codes[np.isinf(distance_s[windows, nearest])] = digest.NOT_SAMPLED
    return codes.clip(0, digest.NOT_SAMPLED), tilts.clip(0, digest.TILT_COUNT - 1)


def _measure(context: ContextWindows, placement: Placement) -> WindowMeasures:
    codes, tilts = _own_rows(context)
    jerk_level, constant = digest_features(codes)[:, 0], codes == digest.CONSTANT
    return WindowMeasures(
        usable=is_measured(codes) | constant,
        fault=_FAULTS[codes],
        activity_g=vedba_g(codes),
        gravity=gravity_g(tilts),
        constant=constant,
        moves=jerk_level >= STIRRING_LEVEL,
        stepping=jerk_level >= STEPPING_LEVEL,
    )


def _from_dense(dense: InputSeries, rng: "np.random.Generator", varied: bool) -> InputSeries:
    """Returns the rows that a tag would have sent. Too slow a signal teaches nothing."""
    times, rows = [np.zeros(0)], [np.zeros((0, ROW_COLUMNS))]
    teaches = not varied or dense.rate_hz >= CHEWING_RATE_HZ
    for seconds, xyz in split_at_gaps(*dense, -np.inf) if teaches else []:
        spare = min(len(xyz) - dense.rate_hz * digest.WINDOW_S, dense.rate_hz * digest.WINDOW_S)
        first = int(rng.uniform(0, max(0, spare))) if varied else 0
        windows = SampleRun.whole(seconds[first:], xyz[first:], dense.rate_hz).cut(digest.WINDOW_S)
        if not windows:
            continue
        parts = []
        for at in range(0, len(windows.start), BATCH_WINDOWS):
            batch = slice(at, at + BATCH_WINDOWS)
            signal = fill_and_resample(windows.xyz[batch], windows.heard[batch], digest.WINDOW_S)
            parts.append(digest_signal(_varied(signal, rng) if varied else signal))
        codes, tilts = np.hstack(parts)
        codes[windows.heard.mean(axis=1) < MIN_HEARD_SHARE] = digest.NOT_SAMPLED
        tilts = shared_tilts(codes, tilts).repeat(digest.TILT_WINDOWS)[: len(codes)]
        times.append(windows.start)
        rows.append(np.column_stack([codes, tilts]))
    starts = np.concatenate(times)
    # The short last window of a run gives way if the next run begins within it.
    whole = np.diff(starts, append=np.inf) > digest.WINDOW_S - 0.001
    return InputSeries(starts[whole], np.concatenate(rows, dtype=np.float32)[whole], ROW_RATE_HZ)


def _varied(signal: DenseSignal, rng: "np.random.Generator") -> DenseSignal:
    samples = round(digest.SAMPLES / rng.uniform(*PACES))
    paced = signal.motion @ resampler(digest.SAMPLES, samples)
    paced = np.pad(paced, ((0, 0), (0, 0), (0, digest.SAMPLES)), "symmetric")[..., : digest.SAMPLES]
    motion = rng.normal(paced * rng.uniform(*GAINS), rng.uniform(*NOISE_G))
    return signal._replace(motion=motion.astype(np.float32))


DIGEST = InputKind(
    name="digest",
    feature_version=1,
    window_s=digest.WINDOW_S,
    takes=lambda rate_hz, columns, placement: columns == ROW_COLUMNS,
    max_gap_s=lambda rate_hz: digest.WINDOW_S + 1,
    reach_s=lambda rate_hz: digest.WINDOW_S * 0.6,
    wear_limits=lambda rate_hz, placement: WEAR_LIMITS[placement],
    measure=_measure,
    features=lambda context: _FEATURES[_own_rows(context)[0]],
    from_dense=_from_dense,
    rate_tolerance=0.05,
    is_linear=True,
    chewing_against_all=True,
)
