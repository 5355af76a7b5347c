"""Makes small labelled herds of synthetic signals."""

import numpy as np

from gateway.recordings.reader import Chunk
from tests.support.signals import neck
from training.labelled import LabelledData, Recording
from training.labelled_spans import Span

START = 1_715_000_000.0
BOUTS = [("eating", 30), ("walking", 30), ("ruminating", 30), ("resting", 30)]


def recording(cow, bouts=BOUTS, style=0):
    """Returns a cow's labelled recording of (behaviour, seconds) pairs."""
    xyz, spans, at = neck(*bouts, style=style), [], START
    for behaviour, seconds in bouts:
        still = behaviour in ("ruminating", "resting")
        chews = behaviour == "ruminating"
        spans.append(Span(at, at + seconds, "still" if still else behaviour, chews, chews))
        at += seconds
    return Recording(cow, [Chunk(cow, START + np.arange(len(xyz)) / 10, xyz, 10)], spans)


def herd(*recordings, placement="neck"):
    """Returns these recordings, or three cows' usual ones, as labelled data."""
    recordings = recordings or [recording(f"cow{n}", style=n) for n in range(3)]
    return LabelledData(list(recordings), placement, {}, "made up")
