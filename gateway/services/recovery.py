"""Tells from her rumination, or else her eating, whether a fresh or treated cow is recovering."""

from functools import cached_property
from statistics import median
from typing import Any

from gateway.herd.days import DAY_S
from gateway.herd.summary import QUARTER_S, Summary, quarter_of
from gateway.services.readings import readings
from gateway.store.alerts import normal_ranges
from gateway.store.database import Database
from gateway.store.summaries import totals

MEASURES = ("ruminating_min", "eating_min")
TREND_DAYS = 2
# A healthy cow's days differ by 10 to 20 %, so anything smaller than these would be noise.
NORMAL_FROM_PERCENT, TREND_POINTS = 80, 15


class Recoveries:
    """Compares cows' last 24 hours with their normal, and with two days before."""

    def __init__(self, db: Database, now: float) -> None:
        self._db, self._until = db, quarter_of(now) + QUARTER_S

    def of(self, cow_id: int, *, against_herd: bool = False) -> dict[str, Any]:
        """Returns her minutes a day, their share of normal, and a word for how she is doing.

        A cow with no normal of her own is compared with the herd's.
        """
        days = [self._total(cow_id, ago) for ago in (0, TREND_DAYS)]
        latest, earlier = (
            {measure: day[measure]["per_day"] for measure in MEASURES}
            for day in (readings(total, {}) for total in days)
        )
        own = {} if against_herd else self._normals.get(cow_id, {})
        percent = recovery = None
        for measure in MEASURES:
            normal = own[measure].usual if measure in own else self._herd_normals.get(measure)
            if normal and (minutes := latest[measure]) is not None:
                percent, before = round(100 * minutes / normal), earlier[measure]
                recovery = _word(percent, None if before is None else 100 * before / normal)
                break
        return {
            **latest,
            "ruminating_from": days[0] and days[0].ruminating_from,
            "percent_of_normal": percent,
            "recovery": recovery or "unknown",
        }

    def _total(self, cow_id: int, days_ago: int) -> Summary | None:
        until = self._until - days_ago * DAY_S
        return next(iter(totals(self._db, until - DAY_S, until, cow_id)), None)

    @cached_property
    def _normals(self) -> dict[int, dict[str, Any]]:
        return normal_ranges(self._db)

    @cached_property
    def _herd_normals(self) -> dict[str, float]:
        cows = self._normals.values()
        known = {name: [cow[name].usual for cow in cows if name in cow] for name in MEASURES}
        return {measure: median(values) for measure, values in known.items() if values}


def _word(percent: float, percent_before: float | None) -> str:
    if percent >= NORMAL_FROM_PERCENT:
        return "normal"
    if percent_before is None or abs(percent - percent_before) < TREND_POINTS:
        return "low"
    return "improving" if percent > percent_before else "falling"
