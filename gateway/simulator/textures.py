"""Generates the motion of each behaviour, as a loop of signal that all simulated cows share.

A texture is noise in five bands plus a few tones on one wandering beat. The figures were read off
the spectra of real cows (Morales-Vargas et al. 2025; Simmler and Brouwers 2024). The axes are
those of the ground: the main way she sways, across that, and up.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gateway.simulator.routine import Floats

LOOP_S = 13 * 60
STYLES = 4  # cows chew and step at one of this many paces
BAND_EDGES_HZ = (0.1, 0.7, 1.3, 2.1, 3.3, 5.0)  # the real cows were sampled at 10 Hz
SLOW_HZ = 0.2  # loudness and pace change no faster than this
SPELLS_HZ = 0.03  # a spell of calm or of restlessness lasts about half a minute
DRIFT_HZ = 0.03  # A still cow lets her head sink and lifts it again no faster than this.
CUD_S = 52  # she chews one cud for this long, then stops to swallow and bring up the next
BREATHS_HZ = (0.35, 0.5)  # 21 to 30 a minute, from the textbook and not from those spectra

Axes = tuple[float, float, float]
Bands = tuple[float, float, float, float, float]


@dataclass(frozen=True, eq=False)
class Texture:
    """The spectrum of one behaviour's motion."""

    noise_mg: tuple[Bands, Bands, Bands]  # RMS in each band, for each axis
    fidgets: float = 0.0  # how much louder its loud moments are
    beat_hz: tuple[float, float] = (1.0, 1.0)  # of the slowest and the quickest cow
    tones_mg: tuple[tuple[int, Axes], ...] = ()  # a multiple of the beat, and its amplitudes
    swallow_s: int = 0
    spells: float = 1.0  # how many times louder the noise is in restless spells than in calm ones
    drift: float = 0.0  # how far her head wanders, as a multiple of the motion's size


_WHITE = (1.0, 1.0, 1.15, 1.4, 1.7)

EATING = Texture(
    ((68, 34, 55, 110, 140), (34, 22, 42, 68, 85), (29, 30, 80, 135, 145)),
    fidgets=0.2,
    beat_hz=(1.45, 1.75),
    tones_mg=((1, (25, 0, 85)),),
)
WALKING = Texture(
    ((45, 36, 48, 66, 54), (34, 24, 40, 40, 35), (22, 38, 42, 55, 58)),
    fidgets=0.2,
    beat_hz=(0.6, 0.7),
    tones_mg=((1, (50, 0, 0)), (2, (0, 25, 55)), (3, (95, 0, 25))),
)
# A brisk walk swings the collar harder, but adds little of the tugging that marks eating.
PACING = Texture(
    ((65, 50, 80, 85, 62), (45, 30, 52, 48, 40), (32, 55, 55, 65, 66)),
    fidgets=0.2,
    beat_hz=(0.62, 0.69),
    tones_mg=((1, (110, 0, 0)), (2, (0, 50, 110)), (3, (260, 0, 40))),
)
RUMINATING = Texture(
    ((6, 5, 8, 16, 16), (3, 3, 6, 13, 11), (4, 4, 6, 10, 14)),
    fidgets=0.2,
    beat_hz=(1.22, 1.5),
    tones_mg=((1, (9, 0, 5)), (2, (76, 0, 0)), (2, (0, 24, 17)), (3, (22, 8, 19))),
    swallow_s=4,
)
# A cow that stands idle moves in spells and in every direction, unlike one that chews.
STANDING = Texture(
    ((39, 15, 26, 21, 18), (19, 10, 17, 20, 21), (19, 20, 25, 32, 39)),
    fidgets=0.1,
    beat_hz=BREATHS_HZ,
    tones_mg=((1, (8, 2, 2)),),
    spells=4,
    drift=0.5,
)
LYING = Texture(
    ((3.5, 2, 3, 5, 6), (1.5, 1.5, 2, 3, 3.5), (1, 1.5, 1.5, 2.5, 3.5)),
    fidgets=2.0,
    beat_hz=BREATHS_HZ,
    tones_mg=((1, (11, 2, 2)),),
    drift=1.2,
)
LEG_LYING = Texture((_WHITE, _WHITE, _WHITE), fidgets=1.5)
LEG_SHUFFLING = Texture((_WHITE, _WHITE, _WHITE), fidgets=10.0)
LEG_WALKING = Texture(
    ((60, 90, 110, 140, 140), (40, 50, 60, 80, 90), (40, 70, 90, 120, 130)),
    fidgets=0.2,
    beat_hz=WALKING.beat_hz,
    tones_mg=((1, (350, 60, 120)), (2, (300, 60, 200)), (3, (200, 40, 150))),
)
SENSOR_NOISE = Texture((_WHITE, _WHITE, _WHITE))


@lru_cache(maxsize=128)
def loop(texture: Texture, style: int, rate_hz: float) -> NDArray[np.float32]:
    """Returns LOOP_S of signal and its first minute again, in g, with a mean VeDBA of 1 mg."""
    # A slow sensor does not filter: it takes every so-manyth sample of the full movement.
    stride = math.ceil(2 * BAND_EDGES_HZ[-1] / rate_hz)
    fine_hz = rate_hz * stride
    count = round(LOOP_S * rate_hz) * stride
    rng = np.random.default_rng(style)
    hz = np.fft.rfftfreq(count, 1 / fine_hz)

    def noise(rms: tuple[float, ...], edges_hz: tuple[float, ...]) -> Floats:
        density = np.pad(np.array(rms) / np.sqrt(np.diff(edges_hz)), 1)
        spectrum = density[np.searchsorted(edges_hz, hz)] * np.exp(2j * np.pi * rng.random(len(hz)))
        wave = np.fft.irfft(spectrum, count)
        return wave * (math.hypot(*rms) / float(wave.std()))

    shake = np.stack([noise(bands, BAND_EDGES_HZ) for bands in texture.noise_mg], axis=1)
    if texture.spells > 1:
        calm = (1 + np.tanh(2 * noise((1.0,), (0, SPELLS_HZ)))) / 2
        shake /= texture.spells ** calm[:, None]
    beat_hz = np.linspace(*texture.beat_hz, STYLES)[style] * (1 + noise((0.025,), (0, SLOW_HZ)))
    phase = 2 * np.pi * beat_hz.cumsum()[:, None] / fine_hz
    sounding = np.arange(count)[:, None] / fine_hz % CUD_S >= texture.swallow_s
    for multiple, amplitudes in texture.tones_mg:
        wander = noise((1.0,), (0, SLOW_HZ / 2))[:, None]
        shake += np.sin(multiple * phase + wander) * amplitudes * sounding
    shake *= 1 + texture.fidgets * (noise((1.0,), (0, SLOW_HZ))[:, None] - 0.5).clip(min=0) ** 2

    shake /= 1000 * np.linalg.norm(shake, axis=1).mean()
    for axis in range(2 if texture.drift else 0):
        shake[:, axis] += noise((texture.drift / 1000,), (0, DRIFT_HZ))
    shake = shake[::stride]
    return np.concatenate((shake, shake[: math.ceil(60 * rate_hz) + 1])).astype(np.float32)
