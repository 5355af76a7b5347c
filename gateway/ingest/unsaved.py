"""Holds what has been labelled or measured since the last commit, within a limit of memory."""

from collections import deque
from collections.abc import Collection

from gateway.collars.sensor import Climate
from gateway.herd.track import LabelledRun
from gateway.ingest.feed import Feed

# While the disk fails, this many are held: four hours of 200 cows, in about 50 MB. Then buffered
# collars and herdtags keep their own samples, and others go on until they have as many alone.
MAX_LABELLED_RUNS = 100_000
MAX_CLIMATE_READINGS = 10_000  # a month, while the time is unknown or the disk fails
CLIMATE_EVERY_S = 300


class Unsaved:
    """What the next commit has to store."""

    def __init__(self) -> None:
        self.labels: list[LabelledRun] = []
        self.late_labels: list[LabelledRun] = []
        self.climate: deque[Climate] = deque(maxlen=MAX_CLIMATE_READINGS)
        self.changed_feeds: set[Feed] = set()
        self.skipped: set[str] = set()  # the addresses whose packets found no room

    def add_labels(self, feed: Feed, labels: list[LabelledRun]) -> None:
        """Adds a feed's labels."""
        if feed.is_late:
            self.late_labels += labels
        else:
            self.labels += labels
            self.changed_feeds.add(feed)

    def add_climate(self, reading: Climate) -> None:
        """Adds a thermometer's reading, in place of one from the same few minutes."""
        slot = reading.heard_at // CLIMATE_EVERY_S
        if self.climate and self.climate[-1].heard_at // CLIMATE_EVERY_S == slot:
            self.climate.pop()
        self.climate.append(reading)

    def without_room(self, feeds: Collection[Feed]) -> set[Feed]:
        """Returns the feeds whose packets must be skipped until a commit succeeds."""
        if len(self.labels) + len(self.late_labels) < MAX_LABELLED_RUNS:
            return set()
        buffered = {feed.sensor.id: feed for feed in feeds if feed.kind.keeps_samples}
        others = sum(labelled.source.sensor_id not in buffered for labelled in self.labels)
        if others < MAX_LABELLED_RUNS:
            return set(buffered.values())
        return {feed for feed in feeds if feed.assignment}

    def clear(self, stored_feeds: set[Feed], *, dated: bool) -> None:
        """Forgets what a commit has stored. Climate readings wait here until they can be dated."""
        self.labels, self.late_labels, self.skipped = [], [], set()
        self.changed_feeds = self.changed_feeds - stored_feeds
        for feed in stored_feeds:
            feed.health.has_news = False
        if dated:
            self.climate.clear()
