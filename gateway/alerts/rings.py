"""Holds figures for the latest spans of time, by channel, span and cow."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.integer[Any]]


class RingBuffer:
    """A ring buffer holds channels of figures for the latest spans, numbered by time."""

    def __init__(self, spans: int, channels: int, dtype: type = np.float32) -> None:
        self._values: NDArray[Any] = np.zeros((channels, spans, 0), dtype)
        self.latest: int | None = None

    def set_columns(self, old_columns: Numbers) -> None:
        """Gives each new column the figures of an old one, or none where that is -1."""
        self._values = _rearranged(self._values, old_columns)

    def take(self, channels: int | slice, spans: Numbers) -> NDArray[Any]:
        """Returns a copy of those spans."""
        taken: NDArray[Any] = self._values[channels].take(self._places(spans), axis=-2)
        return taken

    def take_columns(self, spans: Numbers, columns: Numbers) -> NDArray[Any]:
        """Returns every channel of some columns, in a row of spans that are held."""
        taken: NDArray[Any] = self._values[:, spans[:, None] % self._values.shape[1], columns]
        return taken

    def nonzero(self, channel: int, spans: Numbers) -> NDArray[np.bool_]:
        """Returns by span and column whether a figure is held, and is not 0."""
        held = self._holds(spans)
        figures = self.take(channel, np.where(held, spans, self.latest or 0))
        found: NDArray[np.bool_] = (figures != 0) & held[..., None]
        return found

    def put(self, spans: Numbers, values: NDArray[Any]) -> None:
        """Writes every channel of spans that are in order. Those that were dropped are lost."""
        places, lost = self._places(spans), np.count_nonzero(~self._holds(spans))
        self._values[:, places[lost:]] = values[:, lost:]

    def clear(self, spans: Numbers) -> None:
        """Empties spans."""
        self._values[:, self._places(spans)[self._holds(spans)]] = 0

    def _holds(self, spans: Numbers) -> NDArray[np.bool_]:
        latest = self.latest or 0
        held: NDArray[np.bool_] = (spans <= latest) & (spans > latest - self._values.shape[1])
        return held

    def _places(self, spans: Numbers) -> Numbers:
        """Returns where the spans are held, after emptying the places of new ones."""
        depth, last = self._values.shape[1], int(spans.max())
        if self.latest is not None and last > self.latest:
            self._values[:, (np.arange(max(self.latest, last - depth), last) + 1) % depth] = 0
        self.latest = max(last, self.latest or last)
        return np.remainder(spans, depth)


class CompressedRingBuffer(RingBuffer):
    """This ring buffer holds the same figures in a third of the room, but is slower to read.

    It has one column, whose cells are the compressed figures of all cows, or 0 if they are empty.
    """

    def __init__(self, spans: int, channels: int, dtype: type = np.float32) -> None:
        self._values, self.latest = np.zeros((channels, spans, 1), object), None
        self._dtype, self._columns = np.dtype(dtype), 0

    def set_columns(self, old_columns: Numbers) -> None:
        """Gives each new column the figures of an old one, or none where that is -1."""
        for cells in self._values:
            cells[:] = self._packed(_rearranged(self._unpacked(cells), old_columns))
        self._columns = len(old_columns)

    def take(self, channels: int | slice, spans: Numbers) -> NDArray[Any]:
        """Returns a copy of those spans."""
        return self._unpacked(super().take(channels, spans))

    def take_columns(self, spans: Numbers, columns: Numbers) -> NDArray[Any]:
        """Returns every channel of some columns, in a row of spans that are held."""
        return np.array([self.take(at, spans)[:, columns] for at in range(len(self._values))])

    def put(self, spans: Numbers, values: NDArray[Any]) -> None:
        """Writes every channel of spans that are in order. Those that were dropped are lost."""
        super().put(spans, self._packed(values))

    def _packed(self, values: NDArray[Any]) -> NDArray[np.object_]:
        # The figures' high bytes are much alike, so they compress better side by side.
        planes = np.ascontiguousarray(values, self._dtype)[..., None].view(np.uint8)
        cells = np.zeros((*values.shape[:-1], 1), object)
        for at in map(tuple, np.argwhere(values.any(axis=-1))):
            cells[at] = [zlib.compress(planes[at].T.tobytes(), 1)]
        return cells

    def _unpacked(self, cells: NDArray[Any]) -> NDArray[Any]:
        shape, size = (*cells.shape[:-1], self._columns), self._dtype.itemsize
        empty = bytes(self._columns * size)
        data = b"".join(zlib.decompress(cell) if cell else empty for cell in cells.flat)
        planes = np.frombuffer(data, np.uint8).reshape(cells.size, size, self._columns)
        return np.stack(list(planes.swapaxes(0, 1)), axis=-1).view(self._dtype).reshape(shape)


def _rearranged(values: NDArray[Any], old_columns: Numbers) -> NDArray[Any]:
    if not values.shape[-1]:
        return np.zeros((*values.shape[:-1], len(old_columns)), values.dtype)
    rearranged = values.take(old_columns, axis=-1)
    rearranged[..., old_columns < 0] = 0
    return rearranged
