"""Picks out the packets that come too late for a sensor's feed, and the seconds that they may fill.

They come from a relay that was cut off while other Pis went on hearing the same cows. A second feed
labels them, and its labels go only into seconds that are still blank, so nothing is counted twice.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gateway.behaviour.labels import Behaviour
from gateway.collars.counting import HOLD_S
from gateway.collars.sensor import Packet
from gateway.herd.track import BEHAVIOUR_OF, LabelledRun
from gateway.ingest.feed import Feed
from gateway.store.boots import Dating
from gateway.store.database import Database
from gateway.store.tracks import load_track

MIN_BLANK_S = 3  # a shorter one comes from the two feeds rounding differently


def late_packets(feed: Feed, packets: Sequence[Packet], utc_offset_s: int | None) -> list[Packet]:
    """Returns those of one relay's packets that the sensor's own feed has stopped waiting for."""
    before = feed.health.last_heard_at(utc_offset_s) - HOLD_S
    old = [packet for packet in packets if packet.heard_at < before]
    if not old or feed.kind.memory is None:
        return old
    if (ack := feed.ack_position) is None:
        return []
    spans = [feed.kind.memory.read_span(packet.data) for packet in old]
    passed = [bool(span and (span[0] != ack.run or span[2] <= ack.counter)) for span in spans]
    if not any(passed):
        return []
    # The collar's status messages go with them, for the run and the clock.
    return [p for p, span, is_past in zip(old, spans, passed, strict=True) if is_past or not span]


def blank_parts(
    db: Database, labels: Iterable[LabelledRun], dating: Dating
) -> Iterator[LabelledRun]:
    """Yields the parts of the labels that fall where the sensor's tracks have nothing."""
    for labelled in labels:
        source, padded = labelled.source, np.zeros(len(labelled.codes) + 2, np.bool_)
        blank = padded[1:-1]
        blank[:] = True
        for start, at, part in labelled.by_quarter(dating.utc_offset_s):
            if track := load_track(db, start, source.sensor_id, source.on_leg, dating.setting_id):
                codes = track.codes[at : at + len(blank[part])]
                blank[part] = BEHAVIOUR_OF.take(codes) == Behaviour.UNOBSERVED
        (edges,) = (padded[1:] != padded[:-1]).nonzero()
        for first, end in edges.reshape(-1, 2).tolist():
            if end - first >= MIN_BLANK_S:
                yield replace(
                    labelled,
                    sensor_s=labelled.sensor_s + first,
                    monotonic_s=labelled.monotonic_s + first,
                    codes=labelled.codes[first:end],
                    activity=labelled.activity[first:end],
                )
