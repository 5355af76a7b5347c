"""Spares the SD card on a large farm, by revising the cows' rows less often than it commits.

A commit that has news of many cows would rewrite every block of the quarter-hour's rows. So their
labels wait in `deferred_labels`, and the sensors' states in memory.
"""

from collections.abc import Collection

from gateway.herd.summary import QUARTER_S, quarter_of
from gateway.ingest.feed import Feed

MIN_SENSORS = 50  # The rows of fewer fill only a few blocks.
FILE_EVERY_S = QUARTER_S // 2
MAX_DEFERRED_COMMITS = 12  # Whoever has asked for quick commits wants prompt figures too.


class WriteBatching:
    """Decides at which commits a herd's rows are revised."""

    def __init__(self, commit_every_s: float) -> None:
        self._period_s = min(FILE_EVERY_S, MAX_DEFERRED_COMMITS * commit_every_s)
        self._filed: object = None  # the period of the last filing

    def may_wait(self, feeds: Collection[Feed], now: float) -> bool:
        """Returns whether the rows may wait for a later commit."""
        return len(feeds) >= MIN_SENSORS and self._period_of(now) == self._filed

    def note_filed(self, now: float) -> None:
        """Records that the rows were revised at this time."""
        self._filed = self._period_of(now)

    def _period_of(self, now: float) -> object:
        # The rules read the rows as each quarter-hour begins, so they must be current then.
        return quarter_of(now), now // self._period_s


def is_urgent(feed: Feed) -> bool:
    """Returns whether a sensor's state must be stored at once.

    A buffered collar forgets what its state calls stored, and a sensor that is back is shown so.
    """
    return feed.kind.memory is not None or feed.health.has_news
