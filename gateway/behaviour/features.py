"""Computes the features of a dense signal, none of which changes when the sensor is turned.

Motion is split into its part along gravity and, in each band, the main and the minor direction
across it. Most features are shares, not sizes: cows differ less in how they move than in how much.
Matrices multiply window by window: one product over a whole batch rounds by the batch's size.
Raise FEATURE_VERSION with any change of meaning: bundles made for another version are refused.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from gateway.behaviour.signal import RATE_HZ, DenseSignal, lengths
from gateway.behaviour.windows import Floats

FEATURE_VERSION = 2
# Turning her head, strides, steps, bites, chewing, and the tug that tears grass.
BAND_EDGES_HZ = (0.1, 0.5, 0.9, 1.5, 2.3, 3.3, 5.1)
LAGS_S = {"step_echo": (0.6, 1.0), "stride_echo": (1.2, 2.0)}  # after which a walk repeats itself
FLOOR_G = 0.004  # about a sensor's noise, so that a quieter sensor shows nothing new

_NEXT = [1, 2, 0]
_BANDS = [f"{low}_to_{min(high, 5)}_hz" for low, high in pairwise(BAND_EDGES_HZ)]
FEATURE_NAMES = (
    *(f"log_{way}_share_{band}" for way in ("vertical", "main", "minor") for band in _BANDS),
    *(f"slant_{speed}" for speed in ("slow", "middling", "fast")),
    *(f"{way}_{what}" for way in ("vertical", "horizontal") for what in ("entropy", *LAGS_S)),
    *("log_median_motion_g", "log_motion_peaks", "log_median_jerk_g", "log_jerk_peaks"),
    *("vertical_skew", "log_vertical_kurtosis"),
    "lost_share",  # Guessed samples blur every rhythm. The network is not told of them.
)


def features(signal: DenseSignal) -> Floats:
    """Returns an array of shape (windows, features), in the order of FEATURE_NAMES."""
    up = signal.gravity / lengths(signal.gravity)[:, None].clip(min=1e-6)
    motion = _frame(up) @ signal.motion
    fourier, bands = _spectral(motion.shape[2])
    waves = motion @ fourier
    cosines, sines = waves[:, :, : len(bands)], waves[:, :, len(bands) :]
    power = cosines * cosines + sines * sines
    shared = cosines * cosines[:, _NEXT] + sines * sines[:, _NEXT]
    band_power, band_shared = power @ bands, shared @ bands
    columns = (
        _band_shares(band_power, band_shared),
        _slant(band_power, band_shared),
        *_rhythm(power[:, 0]),
        *_rhythm(power[:, 1] + power[:, 2]),
        *_median_and_peaks(lengths(motion)),
        *_median_and_peaks(lengths(motion[:, :, 1:] - motion[:, :, :-1])),
        *_skew_and_kurtosis(motion[:, 0]),
        signal.lost,
    )
    return np.column_stack(columns)


def _frame(up: Floats) -> Floats:
    """Returns three perpendicular unit rows for each window, the first along `up`."""
    x, y, z = up.T
    sign = np.copysign(np.float32(1), z)
    a = -1 / (sign + z)
    b = x * y * a
    rows = [x, y, z, 1 + sign * x * x * a, sign * b, -sign * x, b, sign + y * y * a, -y]
    return np.stack(rows, axis=1).reshape(-1, 3, 3)


def _band_shares(power: Floats, shared: Floats) -> Floats:
    """Returns each band's log share of the power, vertically and in two level directions.

    `power` is along each row of the frame, and `shared` is its cross-power with the next row.
    """
    (vertical, first, second), both = power.transpose(1, 0, 2), shared[:, 1]
    middle, spread = (first + second) / 2, np.sqrt(((first - second) / 2) ** 2 + both**2)
    powers = np.hstack([vertical, middle + spread, (middle - spread).clip(min=0)])
    return _log_size(powers) - _log_size(powers.sum(axis=1, keepdims=True))


def _slant(power: Floats, shared: Floats) -> Floats:
    """Returns how much vertical and level motion go together, as when her neck points down."""
    power, shared = (each[:, :, ::2] + each[:, :, 1::2] for each in (power, shared))
    sizes = (power[:, 0] + FLOOR_G**2) * (power[:, 1] + power[:, 2] + FLOOR_G**2)
    return np.asarray(np.sqrt((shared[:, 0] ** 2 + shared[:, 2] ** 2) / sizes))


def _median_and_peaks(sizes: Floats) -> tuple[Floats, Floats]:
    ranked, count = np.sort(sizes), sizes.shape[1]
    median, peaks = _log_size(ranked[:, [count // 2, count * 9 // 10]] ** 2).T
    return median, peaks - median


def _rhythm(power: Floats) -> tuple[Floats, ...]:
    """Returns the spectral entropy and the best autocorrelation in each range of LAGS_S."""
    share = power + FLOOR_G**2 / power.shape[1]
    share /= share.sum(axis=1, keepdims=True)
    echoes = ((share[:, None] @ echo)[:, 0].max(axis=1) for echo in _echoes(power.shape[1]))
    return -(share * np.log(share)).sum(axis=1), *echoes


def _skew_and_kurtosis(values: Floats) -> tuple[Floats, Floats]:
    squares = values * values
    variance = squares.mean(axis=1) + FLOOR_G**2
    skew = (squares * values).mean(axis=1) / (variance * np.sqrt(variance))
    return skew, np.log1p((squares * squares).mean(axis=1) / variance**2)


def _log_size(power: Floats) -> Floats:
    return np.asarray(np.log(power + FLOOR_G**2) / 2)


@lru_cache(maxsize=4)
def _echoes(frequencies: int) -> list[Floats]:
    """Returns for each range of lags a matrix that turns a spectrum into autocorrelations."""
    turns_per_sample = np.arange(1, frequencies + 1) / (2 * frequencies)
    lags = (range(round(a * RATE_HZ), round(b * RATE_HZ) + 1) for a, b in LAGS_S.values())
    return [np.cos(2 * np.pi * np.outer(turns_per_sample, own)).astype(np.float32) for own in lags]


@lru_cache(maxsize=4)
def _spectral(samples: int) -> tuple[Floats, Floats]:
    """Returns a lightly tapered Fourier matrix (cosines, then sines) and each bin's band."""
    hz = np.fft.rfftfreq(samples, 1 / RATE_HZ)[1:]
    phase = 2 * np.pi * np.outer(np.arange(samples) / RATE_HZ, hz)
    taper = np.sin(np.pi * (np.arange(samples) + 0.5) / samples)[:, None]
    fourier = (
        np.hstack([np.cos(phase), np.sin(phase)]) * np.sqrt(2 * taper / taper.mean()) / samples
    )
    bands = [(hz >= low - 1e-9) & (hz < high - 1e-9) for low, high in pairwise(BAND_EDGES_HZ)]
    return fourier.astype(np.float32), np.array(bands, np.float32).T.copy()
