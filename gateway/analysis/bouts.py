"""Joins a cow's labelled windows into bouts, and tells the side on which she lay."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gateway.analysis.labelling import LabelledCow, LabelledWindows, behaviour_names
from gateway.behaviour.labels import Posture

Leg = Literal["left", "right"]

TOUCHING_S = 1.0  # Windows last whole seconds, so a stretch's last may end so much early.
# The leg that she lies on is flat, so its z axis reads 1 g; the upper leg may be at any slant.
# The limits are those of triact (Simmler and Brouwers 2024).
LEFT_SIDE_ABOVE_G: dict[Leg | None, float] = {"left": 0.5, "right": -0.5, None: 0.0}
FLAT_LEG_G = 0.85


class LyingBouts(NamedTuple):
    """A list of the times that a cow lay without a break, whatever else she did."""

    start: NDArray[np.float64]
    end: NDArray[np.float64]
    on_left: NDArray[np.bool_]


def bouts(cow: LabelledCow, leg: Leg | None) -> pl.DataFrame:
    """Returns a row for each run of one behaviour and posture. Times are seconds since 1970."""
    windows = cow.windows
    firsts, ends = _runs(windows, "behaviour", "posture")
    seconds = windows["seconds"].astype(np.float64)
    confidence, activity = (
        np.add.reduceat(windows[name] * seconds, firsts) / np.add.reduceat(seconds, firsts)
        for name in ("confidence", "activity")
    )
    starts, postures = windows["start"][firsts], windows["posture"][firsts].tolist()
    names = behaviour_names(cow.customs)
    columns = {
        "cow": [cow.name] * len(firsts),
        "start": starts,
        "end": ends,
        "behaviour": [names[code] for code in windows["behaviour"][firsts].tolist()],
        "posture": [Posture(code).name.lower() for code in postures],
        "confidence": [round(value, 2) for value in confidence.tolist()],
        "activity_mg": activity.round().astype(np.int64),
    }
    if cow.placement == "leg":
        lying = lying_bouts(windows, leg)
        within = (lying.start.searchsorted(starts, "right") - 1).tolist()
        columns["side"] = [
            ("left" if lying.on_left[at] else "right") if posture == Posture.LYING else None
            for at, posture in zip(within, postures, strict=True)
        ]
    return pl.DataFrame(columns, schema_overrides={"side": pl.String} if "side" in columns else {})


def lying_bouts(windows: LabelledWindows, leg: Leg | None) -> LyingBouts:
    """Returns a leg's lying bouts. Without `leg`, the flattest of them tells which leg it is."""
    firsts, ends = _runs(windows, "posture")
    lying = windows["posture"][firsts] == Posture.LYING
    parts = np.split(windows["z_g"], firsts[1:])
    z_g = np.array([np.median(parts[at]) for at in np.flatnonzero(lying)])
    if leg is None and np.abs(z_g).max(initial=0) > FLAT_LEG_G:
        leg = "left" if z_g.max() > -z_g.min() else "right"
    return LyingBouts(windows["start"][firsts][lying], ends[lying], z_g > LEFT_SIDE_ABOVE_G[leg])


def _runs(windows: LabelledWindows, *alike: str) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Returns the first window and the end of each unbroken run in which the fields are alike."""
    ends = windows["start"] + windows["seconds"]
    breaks = windows["start"][1:] - ends[:-1] >= TOUCHING_S
    for name in alike:
        breaks |= windows[name][1:] != windows[name][:-1]
    firsts = np.flatnonzero(np.r_[True, breaks])
    return firsts, np.maximum.reduceat(ends, firsts)
