"""Decodes one sensor's packets, and queues the result until it is labelled.

A batch holds samples in g, or the rows of another kind of input. Nothing in `ingest` but the
recorder depends on which: the signal path tells them apart by their width.
"""

from collections.abc import Sequence

from gateway.collars.sensor import AckPosition, Decoded, Packet, Samples, SensorKind


class DecodeQueue:
    """A sensor's decoder, and the batches that it has produced and that wait for labels."""

    def __init__(self, kind: SensorKind, stored: AckPosition | None = None) -> None:
        resumes = kind.history and stored and kind.history.resume_decoder(stored)
        self._decoder = resumes or kind.decoder()
        self._batches: list[Samples] = []
        self.may_hold_back = kind.history is None  # so that it may release rows with no new packet

    @property
    def row_count(self) -> int:
        """Returns how many rows are waiting."""
        return sum(len(batch.times) for batch in self._batches)

    @property
    def next_batch(self) -> Samples | None:
        """Returns the oldest batch that is waiting."""
        return self._batches[0] if self._batches else None

    def decode(self, packets: Sequence[Packet], *, last: bool, enqueue: bool) -> Decoded:
        """Decodes packets. With `last`, the decoder holds nothing back for reordering."""
        decoded = self._decoder.decode(packets, last=last)
        if enqueue:
            self.add(decoded.samples)
        return decoded

    def add(self, batches: Sequence[Samples]) -> None:
        """Queues batches that are decoded already."""
        self._batches += batches

    def take_run(self, run: int | None) -> list[Samples]:
        """Removes and returns the oldest batches, as long as they belong to this run."""
        taken = []
        while self._batches and self._batches[0].run == run:
            taken.append(self._batches.pop(0))
        return taken

    def ack_position(self, run: int, sensor_s: float) -> AckPosition | None:
        """Returns the place of a sample in the sensor's memory, or None if it has none."""
        return self._decoder.mark(run, sensor_s)
