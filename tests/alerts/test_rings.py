"""The daemon's compressed history must hold exactly what a back-test's plain one does."""

import numpy as np
import pytest

from gateway.alerts.rings import CompressedRingBuffer, RingBuffer


@pytest.mark.parametrize("dtype", [np.float32, np.uint16, np.bool_])
def test_both_rings_hold_the_latest_figures_of_each_cow(dtype):
    random, depth, now = np.random.default_rng(0), 6, 100
    rings = RingBuffer(depth, 2, dtype), CompressedRingBuffer(depth, 2, dtype)
    cows, written = [], {}
    for step in range(300):
        now += int(random.choice([0, 0, 1, 1, 2, 9]))
        spans = np.arange(now - random.integers(9), now + 1)
        if step % 20 == 0:
            herd = [cow for cow in cows if random.random() < 0.7]
            herd += range(step, step + random.integers(3))
            for ring in rings:
                ring.set_columns(np.array([cows.index(c) if c in cows else -1 for c in herd], int))
            cows = herd
        values = (random.integers(3, size=(2, len(spans), len(cows))) * 300.7).astype(dtype)
        values *= bool(step % 7)
        for ring in rings:
            ring.put(spans, values) if step % 7 else ring.clear(spans)
        for row, span in enumerate(spans):
            written |= {(span, cow): values[:, row, at] for at, cow in enumerate(cows)}

        held = np.arange(now - depth, now) + 1
        expected = [[written.get((span, cow), (0, 0)) for cow in cows] for span in held]
        expected = np.array(expected, dtype).reshape(depth, len(cows), 2).transpose(2, 0, 1)
        for ring in rings:
            assert np.array_equal(ring.take(slice(None), held), expected)
            some = np.arange(len(cows))[::2]
            assert np.array_equal(ring.take_columns(held, some), expected[..., some])
            found = ring.nonzero(1, np.r_[now - depth, held, now + 1])
            assert np.array_equal(found[1:-1], expected[1] != 0)
            assert not found[[0, -1]].any()
