"""Provides a radio that costs almost nothing, for herds too large to simulate link by link.

Its packets are real, and go through the real inbox. The cows share a few simulated motions.
"""

import asyncio
import math
import random
from collections.abc import Callable, Iterator
from datetime import UTC
from functools import lru_cache
from itertools import cycle

import numpy as np

from gateway.collars import cowbhave, herdtag_wire
from gateway.collars import herdgate_wire as wire
from gateway.collars.sensor import Packet
from gateway.radio.health import RadioHealth
from gateway.radio.inbox import Inbox
from gateway.simulator.beacons import RUUVI_ADVERTISES_EVERY_S, ruuvi_frame
from gateway.simulator.collar import collar_address
from gateway.simulator.sensors import cowbhave_packets

RATE_HZ = 10
MOTIONS, MOTION_S = 12, 300  # each cow plays one, from another second on
MOTIONS_FROM = 1_772_438_400
VISIT_EVERY_S, PACKET_S = 300, 4  # of collars that take turns, at an MTU of 251
ROUND_S = 2  # in which a steady radio hears every cow
TAG_PAGES, TAG_LOSS = 96, 0.3  # each tag plays four hours, from another page on
TAG_CYCLE_TICKS = TAG_PAGES * herdtag_wire.PAGE_TICKS
TAG_STATUS = herdtag_wire.STATUS.pack(1, 0, 0, 3000, 0, True)
KINDS = {
    "connected": "herdgate",
    "buffered": "herdgate",
    "advertising": "cowbhave",
    "herdtag": "herdtag",
    "ruuvi": "ruuvi",
}


def make_motions(link: str) -> np.ndarray:
    """Returns a few cows' signals in the collars' counts, to be saved for another process."""
    from gateway.simulator.cow import SimulatedCow

    if link == "herdtag":
        return _page_bodies()
    rate_hz = int(cowbhave.RATE_HZ) if link == "advertising" else RATE_HZ
    cows = (SimulatedCow(1, n, MOTIONS_FROM + 7200 * n, UTC) for n in range(MOTIONS))
    xyz = np.array([cow.neck(rate_hz).samples(0, MOTION_S * rate_hz) for cow in cows])
    return np.rint(xyz * wire.COUNTS_PER_G).astype("<i2")


@lru_cache(maxsize=2)
def _schedule(cycle_number: int) -> tuple[memoryview, bytes]:
    """Returns the page and the header that a herdtag sends at each tick of four hours."""
    ticks = np.arange(TAG_CYCLE_TICKS, dtype=np.int32) + cycle_number * TAG_CYCLE_TICKS
    pages, headers = herdtag_wire.frame_header(ticks, 0)
    return memoryview(pages), headers.tobytes()


def _ticks_ahead(cow: int) -> int:
    """Returns for how long a cow's herdtag had been running at the beginning."""
    return cow * 37 % TAG_CYCLE_TICKS


def _page_bodies() -> np.ndarray:
    """Returns the bytes of some hours of a few cows' pages, by cow and page."""
    from gateway.simulator.cow import SimulatedCow
    from gateway.simulator.herdtag_firmware import HerdtagFirmware

    ticks = range(
        herdtag_wire.PAGE_TICKS, (TAG_PAGES + 1) * herdtag_wire.PAGE_TICKS, herdtag_wire.PAGE_TICKS
    )
    cows = (SimulatedCow(1, n, MOTIONS_FROM + 7200 * n, UTC) for n in range(MOTIONS))
    tags = (HerdtagFirmware(cow.neck()) for cow in cows)
    frames = np.array([[list(tag.frame_of_tick(tick)) for tick in ticks] for tag in tags], np.uint8)
    return frames[..., herdtag_wire.HEADER.size :]


class SyntheticRadio:
    """Stands in for `Radio`, and makes each cow's packets when they are taken."""

    def __init__(
        self, cows: range, link: str, motions: np.ndarray, now: Callable[[], float], began: float
    ) -> None:
        self._motions = motions
        self._cows, self._link, self._now, self.began = cows, link, now, began
        self._marks: dict = {}
        self._inbox = Inbox()
        self._given_s = dict.fromkeys(cows, 0)
        self.until_s = math.inf
        self.heard_from_s = 0  # of herdtags, which are out of range before that
        # There is a bit for each page. Those from before the beginning were heard long ago.
        self._seen = {cow: (1 << _ticks_ahead(cow) // herdtag_wire.PAGE_TICKS) - 1 for cow in cows}
        self._chance = random.Random(0).random
        self.pages_sent = 0

    def take(self) -> dict:
        """Returns what all the cows have sent since the last call."""
        for cow in self._cows:
            self._hear(cow)
        return self._inbox.take()

    def _hear(self, cow: int) -> None:
        """Puts what a cow's sensor has sent since the last call into the inbox."""
        given_s, upto_s = self._given_s[cow], int(min(self._now() - self.began, self.until_s))
        if self._link == "buffered":
            upto_s -= (upto_s - cow * PACKET_S) % VISIT_EVERY_S
        if upto_s > given_s:
            senders = {
                "advertising": self._advertised,
                "herdtag": self._broadcast,
                "ruuvi": self._sampled,
            }
            address = collar_address(cow)
            for packet in senders.get(self._link, self._notified)(cow, given_s, upto_s):
                self._inbox.put(address, *packet)
            self._given_s[cow] = upto_s

    def _notified(self, cow: int, from_s: int, upto_s: int) -> Iterator[Packet]:
        _, confirmed = self._marks.get(collar_address(cow), (0, 0))
        step_s = PACKET_S if self._link == "buffered" else 1
        moves, second_bytes = self._motions[cow % MOTIONS].tobytes(), RATE_HZ * wire.SAMPLE_BYTES
        for second in range(from_s, upto_s, step_s):
            heard_s = upto_s if self._link == "buffered" else second + 1
            at = self.began + heard_s
            if second == from_s:
                status = wire.CollarStatus(1, heard_s * RATE_HZ, confirmed, RATE_HZ, 600, 90)
                yield Packet(at, status.encode())
            first = (second + cow * PACKET_S) % MOTION_S * second_bytes
            part = moves[first : first + step_s * second_bytes]
            yield Packet(at, wire.encode_samples(1, second * RATE_HZ, part))

    def _advertised(self, cow: int, from_s: int, upto_s: int) -> Iterator[Packet]:
        rate_hz, size = int(cowbhave.RATE_HZ), cowbhave.PACKET_SAMPLES
        numbers = np.arange(from_s * rate_hz, upto_s * rate_hz)
        counts = self._motions[cow % MOTIONS].take(numbers + cow * rate_hz, axis=0, mode="wrap")
        xyz = counts / wire.COUNTS_PER_G
        first = from_s * rate_hz // size
        for counter, data in enumerate(cowbhave_packets(first, xyz), first + 1):
            yield Packet(self.began + counter * size / rate_hz, data)

    def _sampled(self, cow: int, from_s: int, upto_s: int) -> Iterator[Packet]:
        """Yields one copy of each sample of a RuuviTag."""
        period_s, motion = 2 * RUUVI_ADVERTISES_EVERY_S, self._motions[cow % MOTIONS]
        for sequence in range(int(from_s / period_s) + 1, int(upto_s / period_s) + 1):
            counts = motion[int((sequence * period_s + cow) * RATE_HZ) % len(motion)]
            frame = ruuvi_frame(sequence, 18, 65, 2900, (counts / wire.COUNTS_PER_G).tolist())
            yield Packet(self.began + sequence * period_s, frame)

    def _broadcast(self, cow: int, from_s: int, upto_s: int) -> Iterator[Packet]:
        """Yields the frames of a herdtag that the radio's filter would let through."""
        ahead = _ticks_ahead(cow)
        first, end = (
            int(s / herdtag_wire.TICK_S) for s in (max(from_s, self.heard_from_s), upto_s)
        )
        seen, bodies, size = self._seen[cow], self._motions[cow % MOTIONS], herdtag_wire.HEADER.size
        for tick in range(first + ahead + 1, end + ahead + 1):
            pages, headers = _schedule(tick // TAG_CYCLE_TICKS)
            page = pages[place := tick % TAG_CYCLE_TICKS]
            is_status = tick // herdtag_wire.PAGE_TICKS == page
            if (is_status or not seen >> page & 1) and self._chance() >= TAG_LOSS:
                seen |= (not is_status) << page
                self.pages_sent += not is_status
                body = TAG_STATUS if is_status else bodies[(page + cow) % TAG_PAGES].tobytes()
                at = self.began + (tick - ahead) * herdtag_wire.TICK_S
                yield Packet(at, headers[place * size : (place + 1) * size] + body)
        self._seen[cow] = seen

    def rewind(self, addresses) -> None:
        pass

    def confirm(self, marks) -> None:
        self._marks = marks

    def health(self) -> RadioHealth:
        return RadioHealth(True, None, (), (), {}, 0)

    def nearby(self) -> list:
        return []

    def watch(self, sensors) -> None:
        pass

    async def run(self) -> None:
        await asyncio.Future()


class SteadyRadio(SyntheticRadio):
    """Hears the cows one by one as time passes, as a real radio does, for measuring stalls."""

    def take(self) -> dict:
        return self._inbox.take()

    async def run(self) -> None:
        for cow in cycle(self._cows):
            self._hear(cow)
            await asyncio.sleep(ROUND_S / len(self._cows))
