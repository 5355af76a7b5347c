"""Defines the digest, in which a herdtag describes ten seconds of motion in ten bits.

`digest` is array code. It runs on numpy in training and in the simulator, and firmware/generate.py
traces it into the tag's C. Every sum in it adds whole numbers below 2**24, which 32-bit floats hold
exactly, so the tag and numpy agree to the bit in whatever order they add.

Tags in the field cannot be updated, so a change of meaning needs a new frame type on the wire.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any  # an array of numpy, or of the library that traces the code

WINDOW_S = 10
RATE_HZ = 10
SAMPLES = WINDOW_S * RATE_HZ
COUNTS_PER_G = 125  # the LIS2DH12 in normal mode at ±4 g
LARGEST_COUNT = 511

# A measure's level is the number of its edges that it exceeds. The measures were chosen one by one
# from over a hundred, by F1 on cows left out in turn. The function `measures` defines each.
EDGES = {
    "jerk_g": (0.02, 0.035, 0.06, 0.09, 0.13, 0.18, 0.24, 0.31, 0.4, 0.55, 0.8),
    "sway_share": (0.22, 0.36),
    "stride_share": (0.04, 0.06),
    "step_echo": (0.2, 0.37),
    "chewing_share": (0.15, 0.28),
}
LEVELS = tuple(len(edges) + 1 for edges in EDGES.values())
MEASURED_CODES = math.prod(LEVELS)  # a lower code holds the levels as its digits

CONSTANT = 1019  # no sample differed from the one before
SATURATED = 1020
MISSCALED = 1021  # gravity was far from 1 g
NO_ANSWER = 1022  # the accelerometer did not answer, or took too few samples
NOT_SAMPLED = 1023  # the tag was restarting

GRAVITY_TOLERANCE_G = 0.3
MOST_RAILED_SAMPLES = 20
NOISE_G = 0.004  # is added to the spectrum, so that a quieter sensor shows nothing new
STEP_LAGS = range(6, 11)  # a walk repeats itself after 0.6 to 1 s
CHEWING_LINES_HZ = np.arange(21, 35) / 10  # 2.4 to 3.1 Hz, on a sensor clock that is 10 % off
TILT_COUNT = 64
TILT_WINDOWS = 5  # so many windows share one tilt on the wire

_WAVE_SCALE = 64
_SHARE_SCALE = 4096
_HALF = SAMPLES // 2
_HZ = np.arange(1, _HALF + 1) / WINDOW_S


def _spread_directions(count: int) -> NDArray[np.float32]:
    """Returns unit vectors that cover the sphere evenly, along a Fibonacci spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle, radius = np.pi * (3 - 5**0.5) * np.arange(count), np.sqrt(1 - z * z)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z]).astype(np.float32)


TILTS = _spread_directions(TILT_COUNT)  # the direction of gravity that each tilt code stands for


def digest(counts: Array, xp: Any = np) -> tuple[Array, Array]:
    """Returns each window's code and tilt, from float32 counts of shape (windows, 3, SAMPLES)."""
    gravity = xp.round(xp.sum(counts, axis=2) / SAMPLES)
    values = measures(counts, gravity, xp)
    code = 0.0
    for name, edges in EDGES.items():
        level = _count(values[name][:, None] > _floats(edges, xp), xp)
        code = code * (len(edges) + 1) + level

    jerk_g = values["jerk_g"]
    gravity_error_g = xp.abs(xp.sqrt(xp.sum(gravity * gravity, axis=1)) / COUNTS_PER_G - 1)
    railed = _count(xp.max(xp.abs(counts), axis=1) >= LARGEST_COUNT, xp)
    for fault, holds in (
        (CONSTANT, jerk_g == 0),
        (MISSCALED, gravity_error_g > GRAVITY_TOLERANCE_G + jerk_g),
        (SATURATED, railed > MOST_RAILED_SAMPLES),
    ):
        code = xp.where(holds, _floats(fault, xp), code)
    tilt = xp.argmax(gravity @ _floats(np.round(TILTS.T * 1024), xp), axis=1)
    return xp.astype(code, xp.int32), xp.astype(tilt, xp.int32)


def measures(counts: Array, gravity: Array, xp: Any = np) -> dict[str, Array]:
    """Returns the measures that EDGES names. None of them changes when the tag is turned."""
    change = counts[:, :, 1:] - counts[:, :, :-1]
    sixteenths = xp.round(16 * xp.sqrt(xp.sum(change * change, axis=1)))
    total, vertical = _spectra(counts, gravity, xp)
    # Shares leave out the slowest motion, which is her head turning.
    brisk = _band(total, 0.5, 5.1, xp) + 1
    echoes = np.round(_WAVE_SCALE * np.cos(2 * np.pi * np.outer(_HZ, STEP_LAGS) / RATE_HZ))
    lines = abs(_HZ[:, None] - CHEWING_LINES_HZ) < 0.15
    return {
        "jerk_g": xp.sum(sixteenths, axis=1) / (16 * (SAMPLES - 1) * COUNTS_PER_G),
        "sway_share": _band(total - vertical, 0.5, 2.2, xp) / brisk,
        "stride_share": _band(total, 0.5, 0.9, xp) / brisk,
        "step_echo": xp.max(vertical @ _floats(echoes, xp), axis=1)
        / (_WAVE_SCALE * (xp.sum(vertical, axis=1) + 1)),
        "chewing_share": xp.max(total @ _floats(lines, xp), axis=1) / brisk,
    }


def _spectra(counts: Array, gravity: Array, xp: Any) -> tuple[Array, Array]:
    """Returns the power at each of _HZ in all and along gravity, scaled to whole numbers."""
    motion = counts - gravity[:, :, None]
    # Folding the window about its middle halves the tag's work: cosines are even, and sines odd.
    late = motion[:, :, _HALF:]
    early = xp.take(motion, xp.asarray(np.arange(_HALF)[::-1].copy()), axis=2)
    seconds = (np.arange(_HALF)[:, None] + 0.5) / RATE_HZ
    taper = _WAVE_SCALE * np.sqrt(np.cos(np.pi * seconds / WINDOW_S))
    cosines = (late + early) @ _floats(np.round(taper * np.cos(2 * np.pi * seconds * _HZ)), xp)
    sines = (late - early) @ _floats(np.round(taper * np.sin(2 * np.pi * seconds * _HZ)), xp)

    up = gravity / xp.sqrt(xp.sum(gravity * gravity, axis=1, keepdims=True) + 1)
    noise = round((NOISE_G * COUNTS_PER_G) ** 2 * 2 * float((taper**2).sum()))
    power = cosines * cosines + sines * sines
    total = power[:, 0, :] + power[:, 1, :] + power[:, 2, :] + noise
    along = [
        wave[:, 0, :] * up[:, 0:1] + wave[:, 1, :] * up[:, 1:2] + wave[:, 2, :] * up[:, 2:3]
        for wave in (cosines, sines)
    ]
    vertical = along[0] * along[0] + along[1] * along[1] + noise // 3
    scale = _SHARE_SCALE / xp.max(total, axis=1, keepdims=True)
    return xp.round(total * scale), xp.round(vertical * scale)


def _band(power: Array, low_hz: float, high_hz: float, xp: Any) -> Array:
    first, stop = (round(hz * WINDOW_S) - 1 for hz in (low_hz, high_hz))
    return xp.sum(power[:, first:stop], axis=1)


def _count(holds: Array, xp: Any) -> Array:
    return xp.sum(xp.astype(holds, xp.float32), axis=1)


def _floats(values: Any, xp: Any) -> Array:
    return xp.asarray(np.asarray(values, np.float32))
