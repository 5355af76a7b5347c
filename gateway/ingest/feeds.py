"""Routes packets to the assigned sensors' feeds, and labels all of them in batches.

A sensor that makes its feed raise gets a new feed, and no other sensor loses anything.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from gateway.collars.sensor import Packet, Samples
from gateway.ingest.feed import Feed, kind_of
from gateway.ingest.labelling import Labeller
from gateway.ingest.late import late_packets
from gateway.ingest.recorder import Recorder
from gateway.ingest.sensor_health import SIMULTANEOUS_S
from gateway.ingest.unsaved import Unsaved
from gateway.store.database import Database
from gateway.store.sensors import all_sensors, current_assignments, lately_ended, stored_progress

log = logging.getLogger(__name__)

BATCH_ROWS = 20_000  # enough windows that numpy's overhead vanishes, in two megabytes
NO_RSSI = -127
# A sensor is recorded for this long after an entry took it off its cow, in case that was a mistake.
UNWORN_RECORDED_S = 7 * 86_400


@dataclass(slots=True)
class ReceivedPackets:
    """What one Pi heard, by address."""

    packets: dict[str, Sequence[Packet]] = field(default_factory=dict)
    rssi: Mapping[str, int] = field(default_factory=dict)
    relay: str | None = None  # None for the gateway itself


@dataclass
class _Reception:
    """What one Pi heard of one sensor."""

    parts: list[Sequence[Packet]] = field(default_factory=list)
    rssi: int | None = None

    @cached_property
    def packets(self) -> list[Packet]:
        return list(chain.from_iterable(self.parts))


_ByPi = Mapping[str | None, _Reception]


class Feeds:
    """The feeds of all assigned sensors and thermometers."""

    def __init__(self, labeller: Labeller, recorder: Recorder) -> None:
        self.by_address: dict[str, Feed] = {}
        self.unsaved = Unsaved()
        self.bad_packets: Counter[str] = Counter()  # by address, since the start
        self._labeller, self._recorder = labeller, recorder
        self._late_feeds: dict[tuple[Feed, str], Feed] = {}  # by the sensor's own, and the relay
        self._failures_logged: set[str] = set()

    @property
    def worn(self) -> list[Feed]:
        """Returns the feeds of the sensors that a cow wears now."""
        return [feed for feed in self.by_address.values() if feed.is_worn]

    @property
    def has_unworn(self) -> bool:
        """Returns whether a sensor is still being recorded after its assignment ended."""
        return any(feed.assignment and not feed.is_worn for feed in self.by_address.values())

    def refresh(self, db: Database, utc_offset_s: int | None, now: float | None = None) -> None:
        """Follows the assignments. What a sensor gathered for its last cow is labelled first."""
        sensors = all_sensors(db)
        worn = {
            each.sensor_id: each
            for each in lately_ended(db, UNWORN_RECORDED_S, now)
            # A sensor that streams would keep a connection from one that a cow wears.
            if (kind := kind_of(sensors[each.sensor_id])).worn and kind.link != "streaming"
        }
        worn |= {assignment.sensor_id: assignment for assignment in current_assignments(db)}
        wanted = {
            sensor.address: sensor
            for sensor in sensors.values()
            if sensor.id in worn or sensor.is_thermometer
        }
        for address, feed in list(self.by_address.items()):
            sensor = wanted.get(address)
            assignment = worn.get(sensor.id) if sensor else None
            same = sensor and (sensor.id, kind_of(sensor)) == (feed.sensor.id, feed.kind)
            if same and (assignment and assignment.id) == (feed.assignment and feed.assignment.id):
                feed.assignment = assignment
                continue
            self._label([feed], utc_offset_s, last=True)
            if same and assignment:
                feed.reassign(assignment)
            else:
                del self.by_address[address]
        for address in wanted.keys() - self.by_address.keys():
            sensor = wanted[address]
            checkpoint = stored_progress(db, sensor.id)
            self.by_address[address] = Feed(sensor, worn.get(sensor.id), checkpoint)

    def process(
        self,
        received: Iterable[ReceivedPackets],
        utc_offset_s: int | None,
        *,
        last: bool = False,
    ) -> None:
        """Decodes and labels packets into `unsaved`. With `last`, nothing is held back."""
        idle_late_feeds, self._late_feeds = self._late_feeds, {}
        decoded = self._decode_all(_by_address(received), idle_late_feeds, utc_offset_s, last)
        self._label_in_batches(decoded, utc_offset_s, last=last)
        self._label(list(idle_late_feeds.values()), utc_offset_s, last=True)

    def follow_correction(self, db: Database, error_s: int) -> None:
        """Moves the sensors' times that are held in memory, after the clock was corrected."""
        stored = all_sensors(db)
        for feed in self.by_address.values():
            feed.health.follow_correction(stored.get(feed.sensor.id, feed.sensor), error_s)

    def _label_in_batches(
        self, feeds: Iterable[Feed], utc_offset_s: int | None, *, last: bool
    ) -> None:
        batch: list[Feed] = []
        rows = 0
        for feed in feeds:
            if feed.queue.next_batch or last:
                batch.append(feed)
                rows += feed.queue.row_count
            if rows >= BATCH_ROWS:
                self._label(batch, utc_offset_s, last=last)
                batch, rows = [], 0
        self._label(batch, utc_offset_s, last=last)

    def _decode_all(
        self,
        received: dict[str, _ByPi],
        idle_late_feeds: dict[tuple[Feed, str], Feed],
        utc_offset_s: int | None,
        last: bool,
    ) -> Iterator[Feed]:
        """Yields each feed once it has decoded its packets. Late feeds that got any stay in use."""
        without_room = self.unsaved.without_room(self.by_address.values())
        for address, feed in list(self.by_address.items()):
            by_pi = received.pop(address, {})
            if not (by_pi or last or feed.queue.may_hold_back):
                continue
            if by_pi and feed in without_room:
                self.unsaved.skipped.add(address)
                _note_nearest_pi(feed, by_pi, utc_offset_s)
                continue
            for relay, reception in (
                by_pi.items() if feed.assignment and not feed.kind.history else ()
            ):
                if relay and (packets := late_packets(feed, reception.packets, utc_offset_s)):
                    late = idle_late_feeds.pop((feed, relay), None) or feed.for_late_packets()
                    self._late_feeds[feed, relay] = late
                    self._decode(late, packets, utc_offset_s, last=True)  # no more will fill holes
                    yield late
            if by_pi:
                self.unsaved.changed_feeds.add(feed)
                _note_nearest_pi(feed, by_pi, utc_offset_s)
            packets = [packet for reception in by_pi.values() for packet in reception.packets]
            if late_samples := self._decode(feed, packets, utc_offset_s, last=last):
                yield feed.for_late_samples(late_samples)
            yield feed

    def _decode(
        self, feed: Feed, packets: list[Packet], utc_offset_s: int | None, *, last: bool
    ) -> list[Samples]:
        """Decodes a feed's packets, and returns the batches that are too late for it."""
        try:
            decoded = feed.decode(packets, last=last)
            if feed.is_late:
                return []
            if decoded.bad_packets:
                self.bad_packets[feed.sensor.address] += decoded.bad_packets
            if decoded.climate:
                self.unsaved.add_climate(decoded.climate[-1])
            if feed.assignment and feed.is_worn and utc_offset_s is not None:
                self._recorder.offer(
                    feed.assignment, decoded.samples + decoded.late_samples, utc_offset_s
                )
            return decoded.late_samples if feed.assignment else []
        except Exception:
            self._replace_failed(feed)
            return []

    def _label(self, feeds: Sequence[Feed], utc_offset_s: int | None, *, last: bool) -> None:
        while feeds:
            try:
                for feed in feeds:
                    feed.push_samples(utc_offset_s, last=last)
                all_labels = self._labeller.label([feed.stream for feed in feeds])
                for feed, labels in zip(feeds, all_labels, strict=True):
                    aligned = feed.accept_labels(labels, self._labeller, utc_offset_s)
                    self.unsaved.add_labels(feed, aligned)
            except Exception:
                if len(feeds) == 1:
                    self._replace_failed(feeds[0])
                else:  # one at a time, so that only the feed at fault loses anything
                    for feed in feeds:
                        self._label([feed], utc_offset_s, last=last)
                return
            feeds = [feed for feed in feeds if feed.queue.next_batch]

    def _replace_failed(self, feed: Feed) -> None:
        address = feed.sensor.address
        if address not in self._failures_logged:
            self._failures_logged.add(address)
            log.exception("Sensor %s sent something that could not be handled.", address)
        if not feed.is_late:
            self.by_address[address] = Feed(feed.sensor, feed.assignment)


def _by_address(received: Iterable[ReceivedPackets]) -> dict[str, _ByPi]:
    """Regroups packets and empties the input, so that each sensor's are freed once decoded."""
    found: dict[str, dict[str | None, _Reception]] = defaultdict(lambda: defaultdict(_Reception))
    for part in received:
        for address, packets in part.packets.items():
            if packets:
                reception = found[address][part.relay]
                reception.parts.append(packets)
                reception.rssi = part.rssi.get(address)
        part.packets.clear()
    return dict(found)


def _note_nearest_pi(feed: Feed, by_pi: _ByPi, utc_offset_s: int | None) -> None:
    """Records, of the Pis that heard the sensor last, the one with the strongest signal."""
    last_heard = {relay: max(reception.packets).heard_at for relay, reception in by_pi.items()}
    newest = max(last_heard.values())
    recent = (relay for relay, at in last_heard.items() if at >= newest - SIMULTANEOUS_S)
    nearest = max(recent, key=lambda relay: by_pi[relay].rssi or NO_RSSI)
    feed.health.note_heard(newest, utc_offset_s, by_pi[nearest].rssi, nearest)
