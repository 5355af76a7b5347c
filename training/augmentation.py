"""Varies training windows as other sensors and cows would, so that a few cows go further."""

from collections.abc import Sequence

import numpy as np

from gateway.behaviour.signal import RATE_HZ, DenseSignal, fill_and_resample, resample, resampler

DULLED_SHARE = 0.25
MAX_DULLING = 0.16  # takes 5 Hz down to a third, and 1 Hz by 6 %
PACE_COUNT = 7
TAG_RATE_HZ, TAG_PACKET_SAMPLES = 25, 5  # of a tag that only advertises
PACKET_LOSS = (0.15, 0.45)  # the least and the most


def dulled(signal: DenseSignal) -> DenseSignal:
    """Returns the windows, some with their fast motion damped as by another sensor's filter."""
    rng, count = np.random.default_rng(0), len(signal.motion)
    amount = rng.uniform(0, MAX_DULLING, count) * (rng.random(count) < DULLED_SHARE)
    curvature = np.diff(np.pad(signal.motion, ((0, 0), (0, 0), (1, 1)), "edge"), n=2)
    return signal._replace(motion=(signal.motion + amount[:, None, None] * curvature).astype("f4"))


def at_other_paces(signal: DenseSignal, fastest: float) -> DenseSignal:
    """Returns each window played slower or faster, the paces taking turns."""
    motion, samples = signal.motion.copy(), signal.motion.shape[2]
    phase = np.pi * np.outer(np.arange(1, samples), np.arange(samples) + 0.5) / samples
    for turn, pace in enumerate(np.geomspace(1 / fastest, fastest, PACE_COUNT)):
        motion[turn::PACE_COUNT] @= np.cos(phase).T @ np.cos(phase * pace) * 2 / samples
    return signal._replace(motion=motion - motion.mean(axis=2, keepdims=True))


def with_lost_packets(signal: DenseSignal, share: float, seed: int = 1) -> DenseSignal:
    """Returns the windows, that share of them as the gateway fills them in after lost packets."""
    rng, (count, _, samples) = np.random.default_rng(seed), signal.motion.shape
    own = (rng.random(count) < share) & (signal.lost == 0)
    window_s = samples // RATE_HZ
    sent = signal.motion[own] @ resampler(samples, window_s * TAG_RATE_HZ)
    chances = rng.random((len(sent), sent.shape[2] // TAG_PACKET_SAMPLES))
    heard = (chances > rng.uniform(*PACKET_LOSS, (len(sent), 1))).repeat(TAG_PACKET_SAMPLES, 1)
    motion, lost = signal.motion.copy(), signal.lost.copy()
    _, motion[own], lost[own] = fill_and_resample(sent.transpose(0, 2, 1), heard, window_s)
    return DenseSignal(signal.gravity, motion, lost)


def sampled_at(signal: DenseSignal, rates_hz: Sequence[int]) -> DenseSignal:
    """Returns each window as a slower sensor would have sampled it, the rates taking turns."""
    xyz = (signal.motion + signal.gravity[:, :, None]).transpose(0, 2, 1)
    slow = DenseSignal(signal.gravity.copy(), signal.motion.copy(), signal.lost)
    for turn, rate_hz in enumerate(rates_hz):
        own = slice(turn, None, len(rates_hz))
        samples = xyz[own, :: RATE_HZ // rate_hz]
        slow.gravity[own], slow.motion[own], _ = resample(samples, xyz.shape[1] // RATE_HZ)
    return slow
