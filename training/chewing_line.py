"""Model-labels rumination in still time, for data in which nobody noted it.

A ruminating cow's spectrum has one steady line, at twice the pace of her jaw. Only clear cases get
a label. The classifier that learns from them decides the rest.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.model import CHEWING_RATE_HZ
from gateway.behaviour.signal import RATE_HZ, fill_and_resample
from gateway.behaviour.windows import Floats, SampleRun, Windows, split_at_gaps
from gateway.recordings.reader import Chunk
from training.labelled_spans import Span

WINDOW_S = 5  # her pace wanders, so a longer window shows no sharper line
WINDOWS_TOGETHER = 6  # most of a cud, so that the pause after it does not hide the line
LINE_HZ = (2.2, 3.2)
FLANK_HZ = (0.4, 0.6)  # from the line, on either side
SWAY_BELOW_HZ = 1.0  # breathing and turning her head may be stronger than chewing
CLEAR_ABOVE, ABSENT_BELOW = 5, 2  # the line's power, in multiples of its higher flank's
MIN_LINE_G = 0.005  # RMS; fainter lines show in cows that do not chew


def clear_cases(chunks: Sequence[Chunk], spans: Sequence[Span]) -> Iterator[Span]:
    """Yields labelled spans within the still time for which `spans` leave rumination open."""
    for span in spans:
        if span.behaviour != "still" or span.ruminating is not None:
            continue
        for windows in _windows(chunks, span):
            motion = fill_and_resample(windows.xyz, windows.heard, WINDOW_S).motion
            whole = np.count_nonzero(windows.seconds == WINDOW_S)
            for first in range(0, whole - WINDOWS_TOGETHER + 1, WINDOWS_TOGETHER):
                answer = _chews(motion[first : first + WINDOWS_TOGETHER])
                if answer is not None:
                    start = float(windows.start[first])
                    end = min(start + WINDOWS_TOGETHER * WINDOW_S, span.end)
                    yield Span(start, end, ruminating=answer, model_labelled=True)


def windows_between(
    chunk: Chunk, start: float, end: float, window_s: int
) -> Iterator[Windows | None]:
    """Yields the windows of each unbroken run of samples in a span, or None for too short a run."""
    inside = slice(*chunk.times.searchsorted([start, end]))
    for times, xyz in split_at_gaps(chunk.times[inside], chunk.xyz[inside], chunk.rate_hz, -np.inf):
        yield SampleRun.whole(times, xyz, chunk.rate_hz).cut(window_s)


def _windows(chunks: Sequence[Chunk], span: Span) -> Iterator[Windows]:
    for chunk in chunks:
        if chunk.rate_hz >= CHEWING_RATE_HZ:
            yield from filter(None, windows_between(chunk, span.start, span.end, WINDOW_S))


def _chews(motion: Floats) -> bool | None:
    """Returns whether these windows show chewing, or None if that is not clear."""
    taper = np.hanning(motion.shape[2] + 2)[1:-1]
    powers = 2 * (abs(np.fft.rfft(motion * taper) / taper.sum()) ** 2).sum(axis=1)
    # A geometric mean, which one shake of her head does not lift.
    power = np.exp(np.log(powers + 1e-9).mean(axis=0))
    hz = np.fft.rfftfreq(len(taper), 1 / RATE_HZ)

    def between(low_hz: float, high_hz: float) -> NDArray[np.bool_]:
        return np.asarray((hz > low_hz - 0.01) & (hz < high_hz + 0.01))

    line = np.argmax(power * between(*LINE_HZ))
    near, far = FLANK_HZ
    flanks = between(hz[line] - far, hz[line] - near), between(hz[line] + near, hz[line] + far)
    height = power[line] / max(power[flank].min() for flank in flanks)
    strongest = power[line] == power[hz >= SWAY_BELOW_HZ].max()
    if power[line] < MIN_LINE_G**2 or (height < ABSENT_BELOW and not strongest):
        return False
    return True if strongest and height > CLEAR_ABOVE else None
