"""Finds cows that for hours do not eat, ruminate, walk or, if a leg tag can tell, stand.

It needs no baseline and no group. The neck's guess at posture is too poor to be asked.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gateway.alerts.alert import Alert
from gateway.alerts.baseline import running_sum
from gateway.alerts.context import KEEP_OPEN_S, HerdColumns, strength
from gateway.alerts.episodes import Episodes
from gateway.alerts.history import Fields, Floats, Mask, Numbers
from gateway.alerts.rings import RingBuffer
from gateway.herd.days import HOUR_S
from gateway.herd.summary import QUARTER_S

# Healthy cows eat or ruminate every two hours or so.
STILL_MIN = 4 * 60
# Where chewing cannot be seen, a healthy cow looks still for longer, so a minute counts for less.
LYING_ONLY, NO_MEALS_ONLY = 1 / 2, 1 / 3
# This share of her minutes may be labelled as activity by mistake.
STRAY_SHARE = 0.04
# If she was observed for less, she could have eaten in the gaps.
OBSERVED_SHARE = 0.6
# Where chewing is seen, less will do if no gap is long: no dead spot hides both meals and cud.
PATCHY_SHARE, PATCHY_STILL_MIN, MAX_GAP_S = 1 / 3, 5 * 60, 2 * HOUR_S
FAIR_SAMPLE_MIN = 5
# This much activity within the last two hours ends the alert.
UP_AGAIN_MIN = 15
LOOK_BACK_S = 18 * HOUR_S

_OBSERVED, _ACTIVE, _CHEWING, _POSTURE, _MEALS = range(5)


class Stillness:
    """Stillness holds each cow's observed and active minutes in the last hours."""

    def __init__(self, span_s: int, ahead_s: int, ring: type[RingBuffer]) -> None:
        self.span_s, self._back = span_s, LOOK_BACK_S // span_s
        self._ring = ring((LOOK_BACK_S + ahead_s) // span_s + 1, channels=5)
        self._screened: dict[int, tuple[Floats, Mask]] = {}  # by span, until the figures change

    def set_columns(self, old_columns: Numbers) -> None:
        """Gives each new column the figures of an old one, or none where that is -1."""
        self._ring.set_columns(old_columns)
        self._screened = {}

    def clear(self, spans: Numbers) -> None:
        """Empties spans."""
        self._ring.clear(spans)
        self._screened = {}

    def add(self, spans: Numbers, rows: Fields) -> None:
        """Adds rows to those spans."""
        meals = (rows["eating_min"] >= 0) * rows["behaviour_observed_min"]
        posture = ((rows["lying_min"] >= 0) & ~rows["posture_estimated"]) * rows["observed_min"]
        observed = np.maximum(meals, posture)
        chewing = (rows["ruminating_min"] >= 0) * np.fmin(rows["chewing_observed_min"], observed)
        active = np.fmax([rows[f"{name}_min"] for name in ("eating", "ruminating", "walking")], 0)
        standing = np.fmax(posture - rows["lying_min"], 0)
        figures = np.array(
            (observed, np.maximum(active.sum(axis=0), standing), chewing, posture, meals)
        )
        if self.span_s == QUARTER_S:
            # Bouts outlast a quarter-hour, so a fair sample of one stands for all of it.
            figures *= QUARTER_S / 60 / np.maximum(observed, FAIR_SAMPLE_MIN)
        self._ring.put(spans, np.add(figures, self._ring.take(slice(None), spans), out=figures))
        self._screened = {}

    def cows_down(
        self,
        herd: HerdColumns,
        episodes: Episodes,
        span: int,
        end: int,
        *,
        threshold_scale: float,
        chewing_visible: bool,
    ) -> list[Alert]:
        """Returns the down alerts that hold as of the `span` that ends at `end`.

        `chewing_visible` is false if the model sees no cow chew, so that its absence means
        nothing.
        """
        if span not in self._screened:
            self._screen(span, int(STILL_MIN * threshold_scale * 60 / self.span_s))
        active, quiet = self._screened[span]
        existing = episodes.open_by_cow("down")
        found = {
            cow: alert
            for cow, alert in existing.items()
            if cow in herd.column_of
            and active[herd.column_of[cow]] < UP_AGAIN_MIN
            and end - alert.updated < KEEP_OPEN_S
        }
        if not quiet.any():
            return list(found.values())
        # These are running totals, from now back.
        columns, spans = np.flatnonzero(quiet), span - np.arange(self._back)
        figures = self._ring.take_columns(spans, columns)
        observed, active = figures[:_CHEWING].cumsum(axis=1)
        still = active <= STRAY_SHARE * observed
        if not (still & (observed >= STILL_MIN * threshold_scale)).any():
            return list(found.values())
        chewing, posture, meals = figures[_CHEWING:].cumsum(axis=1)
        weak = np.maximum(LYING_ONLY * posture, NO_MEALS_ONLY * meals)
        evidence = np.maximum(chewing * chewing_visible, weak)
        by_chewing = chewing * chewing_visible >= PATCHY_STILL_MIN * threshold_scale
        still &= self._observed_enough(figures[_OBSERVED], by_chewing)
        began = (observed - active / (3 * STRAY_SHARE)).argmax(axis=0)
        still &= (evidence >= STILL_MIN * threshold_scale) & (
            np.arange(len(spans))[:, None] <= began
        )
        for at in np.flatnonzero(still.any(axis=0)).tolist():
            cow = herd.ids[columns[at]]
            back = int(began[at])
            onset = existing[cow].onset if cow in existing else end - (back + 1) * self.span_s
            signs = (
                posture[back, at] > 0,
                meals[back, at] > 0,
                chewing[back, at] * chewing_visible > 0,
            )
            alert = _make_alert(cow, onset, end, signs)
            still_min = round(float(evidence[back, at]))
            found[cow] = replace(alert, score=still_min, threshold=STILL_MIN * threshold_scale)
        return list(found.values())

    def _screen(self, first: int, shortest: int) -> None:
        """Notes from a span on each cow's recent activity, and whether she needs a closer look."""
        spans = np.arange(first - self._back, max(first, self._ring.latest or 0) + 1)
        observed, active = self._ring.take(slice(_ACTIVE + 1), spans)
        lately, count = max(1, 2 * HOUR_S // self.span_s), len(spans) - self._back
        recent, seen = (
            running_sum(x[1 - count - lately :], lately) for x in (active, observed > 0)
        )
        # She was still between two spans only if this sum has not fallen from one to the other.
        spare = _accumulate(np.add, STRAY_SHARE * observed - active)
        lowest = _accumulate(np.minimum, spare.copy())[-count - shortest : -shortest]
        quiet = (recent < UP_AGAIN_MIN) & seen & (spare[-count:] > lowest - 0.1)
        self._screened = dict(enumerate(zip(recent, quiet, strict=True), first))

    def _observed_enough(self, observed: Floats, by_chewing: Mask) -> Mask:
        """Returns, from now back to each span, whether she could not have been active unseen."""
        count = np.arange(1, len(observed) + 1)[:, None]
        share = observed.cumsum(axis=0) / (count * self.span_s / 60)
        gap_s = (count - np.maximum.accumulate(count * (observed > 0))) * self.span_s
        patchy = (share >= PATCHY_SHARE) & (np.maximum.accumulate(gap_s) <= MAX_GAP_S)
        enough: Mask = (share >= OBSERVED_SHARE) | (patchy & by_chewing)
        return enough


def _accumulate(operation: np.ufunc, figures: Floats) -> Floats:
    """Accumulates down the rows in place. `operation.accumulate` is five times slower at it."""
    for before, row in pairwise(figures):
        operation(before, row, out=row)
    return figures


def _make_alert(cow: int, onset: int, end: int, signs: tuple[bool, ...]) -> Alert:
    verbs = [
        v for v, shows in zip(("standing", "eating", "ruminating"), signs, strict=True) if shows
    ]
    return Alert(
        kind="down",
        cause="still",
        cow_id=cow,
        onset=onset,
        urgent=True,
        strength=strength(end - onset, 0, 8 * HOUR_S),
        values={"not_done": verbs, "since": onset},
    )
