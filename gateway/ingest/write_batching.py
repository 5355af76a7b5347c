"""Spares the SD card on a large farm, by revising the cows' rows less often than it commits.

A commit that has news of many cows would rewrite every block of the quarter-hour's rows. So their
labels wait in `deferred_labels`, and the sensors' states in memory. The wait grows with the herd,
so that up to 500 cows the card takes about the same each day.
"""

from gateway.herd.summary import QUARTER_S
from gateway.ingest.feed import Feed

SENSORS_PER_COMMIT = 50  # The rows of so many fill only a few blocks.
MIN_FILINGS_PER_QUARTER = 2


class WriteBatching:
    """Decides at which commits a herd's rows are revised."""

    def __init__(self, commit_every_s: float) -> None:
        self._commit_every_s = commit_every_s
        self._filed_at: float | None = None

    def may_wait(self, sensor_count: int, now: float) -> bool:
        """Returns whether the rows may wait for a later commit."""
        if self._filed_at is None or sensor_count <= SENSORS_PER_COMMIT:
            return False
        wait_s = self._commit_every_s * sensor_count / SENSORS_PER_COMMIT
        # The rules read the rows as each quarter-hour begins, so a period must begin then too.
        period_s = QUARTER_S / max(round(QUARTER_S / wait_s), MIN_FILINGS_PER_QUARTER)
        return now // period_s == self._filed_at // period_s

    def note_filed(self, now: float) -> None:
        """Records that the rows were revised at this time."""
        self._filed_at = now


def is_urgent(feed: Feed) -> bool:
    """Returns whether a sensor's state must be stored at once.

    A buffered collar forgets what its state calls stored, and a sensor that is back is shown so.
    """
    return feed.kind.memory is not None or feed.health.has_news
