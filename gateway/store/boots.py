"""Stores the Pi's boots, and works out from buffered collars how much time lay between them.

Such a collar counts on while the Pi is off. If two boots heard the same run of its counter, the
date of one gives the date of the other.
"""

from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from gateway.herd.track import LabelledRun
from gateway.store.database import Database

KEPT_BOOTS = 8  # a dated boot is of no use once the collars have restarted or drifted far
MIN_PACE_SPAN_S = 600  # over less, rounding to seconds hides a collar's drift


class Dating(NamedTuple):
    """The offset from a boot's monotonic time to UTC, and the typed time it rests on, if any."""

    utc_offset_s: int
    setting_id: int = 0


class Estimate(NamedTuple):
    """A boot's dating as the collars show it, across `gap_s` in which neither boot heard them."""

    dating: Dating
    gap_s: float


def date_boot(db: Database, boot: str, dating: Dating) -> None:
    """Records a boot's dating, and forgets old boots that no longer matter."""
    if boot_dating(db, boot) == dating:
        return
    db.execute(
        """INSERT INTO boots (boot, utc_offset_s, setting_id) VALUES (?1, ?2, ?3)
        ON CONFLICT (boot) DO UPDATE SET utc_offset_s = ?2, setting_id = ?3""",
        (boot, *dating),
    )
    db.execute(
        """DELETE FROM boots WHERE first_row IS NULL
        AND boot NOT IN (SELECT boot FROM time_settings WHERE doubted AND NOT ended)
        AND id < (SELECT id FROM boots ORDER BY id DESC LIMIT 1 OFFSET ?)""",
        (KEPT_BOOTS,),
    )
    db.execute("DELETE FROM collar_clocks WHERE boot NOT IN (SELECT boot FROM boots)")


def boot_dating(db: Database, boot: str) -> Dating | None:
    """Returns the dating that was last recorded for a boot."""
    query = "SELECT utc_offset_s, setting_id FROM boots WHERE boot = ? AND utc_offset_s NOTNULL"
    row = db.execute(query, (boot,)).fetchone()
    return None if row is None else Dating(*row)


def note_collar_clocks(db: Database, boot: str, stretches: Iterable[LabelledRun]) -> None:
    """Records where buffered collars' own clocks stand against this boot's."""
    db.executemany(
        """INSERT INTO collar_clocks VALUES (?1, ?2, ?3, ?4, ?5, ?4, ?5)
        ON CONFLICT DO UPDATE SET last_sensor_s = ?4, last_monotonic_s = ?5""",
        ((boot, s.source.sensor_id, s.run, s.sensor_s, s.monotonic_s) for s in stretches),
    )


def estimate_dating(
    db: Database, boot: str, *, trusted_only: bool = False, by: str | None = None
) -> Estimate | None:
    """Returns a boot's dating by the nearest dated boot that heard the same collars.

    A time is trusted if nobody typed it, or a phone agreed with it. `by` names the one boot to ask.
    """
    rows = db.execute(
        """SELECT other.boot, utc_offset_s, setting_id,
            own.first_sensor_s, own.first_monotonic_s, own.last_sensor_s, own.last_monotonic_s,
            other.first_sensor_s, other.first_monotonic_s,
            other.last_sensor_s, other.last_monotonic_s
        FROM boots CROSS JOIN collar_clocks AS own CROSS JOIN collar_clocks AS other
        WHERE own.boot = ?1 AND boots.boot != ?1 AND utc_offset_s NOTNULL
        AND (NOT ?2 OR setting_id IN (
            SELECT 0 UNION SELECT id FROM time_settings WHERE by_phone OR by_module))
        AND boots.boot = coalesce(?3, boots.boot)
        AND (other.boot, other.sensor_id, other.run) = (boots.boot, own.sensor_id, own.run)""",
        (boot, trusted_only, by),
    )
    by_boot: dict[tuple[str, int], list[tuple[float, float]]] = {}
    for other, utc_offset_s, setting_id, *clocks in rows:
        apart_s, gap_s = _distance(_CollarClock(*clocks[:4]), _CollarClock(*clocks[4:]))
        by_boot.setdefault((other, setting_id), []).append((utc_offset_s + apart_s, gap_s))
    estimates = []
    for (_, setting_id), measurements in by_boot.items():
        offsets, gaps = zip(*measurements, strict=True)
        estimates.append(Estimate(Dating(round(median(offsets)), setting_id), median(gaps)))
    return min(estimates, key=lambda e: (e.dating.setting_id > 0, e.gap_s), default=None)


class _CollarClock(NamedTuple):
    """A collar's clock and a boot's, when the boot first and last heard the collar."""

    first_sensor_s: float
    first_monotonic_s: int
    last_sensor_s: float
    last_monotonic_s: int


def _distance(own: _CollarClock, other: _CollarClock) -> tuple[float, float]:
    """Returns the other boot's monotonic time less our own, and the gap between the two."""
    if own.first_sensor_s > other.first_sensor_s:
        apart_s, gap_s = _distance(other, own)
        return -apart_s, gap_s
    counted_s = sum(each.last_sensor_s - each.first_sensor_s for each in (own, other))
    passed_s = sum(each.last_monotonic_s - each.first_monotonic_s for each in (own, other))
    pace = passed_s / counted_s if counted_s > MIN_PACE_SPAN_S else 1
    gap_s = (other.first_sensor_s - own.last_sensor_s) * pace
    return other.first_monotonic_s - (own.last_monotonic_s + gap_s), abs(gap_s)
