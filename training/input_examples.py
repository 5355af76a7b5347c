"""Draws the windows from which the classifiers for sparse samples or digests learn.

A recording of that kind is used as it is. A dense one is turned into the kind several times over,
each time as another sensor would have given it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gateway.behaviour.input_kind import InputKind, InputSeries
from gateway.behaviour.input_kinds import input_kind
from gateway.behaviour.labels import Placement
from gateway.behaviour.model import Question
from gateway.behaviour.windows import Floats, context_windows_at, split_at_gaps
from gateway.recordings.reader import Chunk
from training.examples import (
    MIN_CLASS_SHARE,
    STILL_WEIGHT,
    Examples,
    TrainingSet,
    answer_count,
    answer_of,
)
from training.labelled import LabelledData, Recording
from training.labelled_spans import Span

VERSIONS = 8  # of each dense recording
MAX_WINDOWS: dict[Question, int] = {"behaviour": 5000, "chewing": 3000, "lying": 2000}
MAX_DRAWN = 30_000  # for all questions together, so that weeks of recordings train quickly


def as_input(data: LabelledData, kind: InputKind, seed: int = 0) -> LabelledData:
    """Returns the data as a usual sensor of that kind gives it, labelled as far as it can tell."""
    rng = np.random.default_rng(seed)
    recordings = [_converted(r, kind, data.placement, rng, False) for r in data.recordings]
    return replace(data, recordings=[r for r in recordings if r.chunks])


def draw_input_training_set(data: LabelledData, kind: InputKind) -> TrainingSet | None:
    """Returns what a model for that kind is to learn, or None if the data cannot teach one."""
    usual = as_input(data, kind)
    behaviours = usual.behaviours
    if len(behaviours) < 2 or (data.placement == "leg" and kind.sees_only_size):
        return None
    examples = draw_input_examples(data, kind, behaviours)
    whole = {
        question: own
        for question, own in examples.items()
        if len(set(own.answers)) == answer_count(question, behaviours)
    }
    if "behaviour" not in whole:
        return None
    return TrainingSet(usual, kind.window_s, behaviours, kind.lowest_rate_hz, 0, whole, kind)


def draw_input_examples(
    data: LabelledData, kind: InputKind, behaviours: Sequence[str]
) -> dict[Question, Examples]:
    """Returns the examples of each question that the data has any for."""
    rng = np.random.default_rng(1)
    labelled_s = sum(span.end - span.start for r in data.recordings for span in r.spans)
    step_s = max(kind.window_s / 2, VERSIONS * labelled_s / MAX_DRAWN)
    questions: list[Question] = list(MAX_WINDOWS) if data.placement == "neck" else ["behaviour"]
    drawn = defaultdict(list)
    for recording in data.recordings * VERSIONS:
        version = _converted(recording, kind, data.placement, rng, True)
        for span, rate_hz, feature_rows in _windows(version, kind, data.placement, step_s, rng):
            for question in questions:
                answer = answer_of(span, question, behaviours)
                afoot = span.behaviour in ("eating", "walking")
                if question == "chewing" and afoot and kind.chewing_against_all:
                    answer = 0
                too_slow = question == "chewing" and rate_hz < kind.chewing_rate_hz
                if answer is not None and not too_slow:
                    drawn[question].append((feature_rows, answer, recording.cow))
    still = {"behaviour": behaviours.index("still")} if "still" in behaviours else {}
    return {q: _subsample(own, MAX_WINDOWS[q], still.get(q), rng) for q, own in drawn.items()}


def _converted(
    recording: Recording,
    kind: InputKind,
    placement: Placement,
    rng: np.random.Generator,
    varied: bool,
) -> Recording:
    chunks = []
    for chunk in recording.chunks:
        own = input_kind(chunk.rate_hz, chunk.xyz.shape[1], placement)
        series = InputSeries(chunk.times, chunk.xyz, chunk.rate_hz)
        if own is None:
            series = kind.from_dense(series, rng, varied)
        if own in (None, kind) and len(series.times):
            chunks.append(Chunk(chunk.cow, *series, chunk.zone))
    spans = [
        s._replace(behaviour="eating") if s.behaviour == "walking" and kind.sees_only_size else s
        for s in recording.spans
    ]
    return replace(recording, chunks=chunks, spans=spans)


def _windows(
    recording: Recording,
    kind: InputKind,
    placement: Placement,
    step_s: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Span, float, Floats]]:
    """Yields usable windows about `step_s` apart, each with the span in which its middle lies."""
    starts, ends = np.array([span[:2] for span in recording.spans]).T
    for chunk in recording.chunks:
        rate_hz, window_s = chunk.rate_hz, kind.window_s
        if rate_hz < kind.lowest_rate_hz:
            continue
        gap_s = kind.max_gap_s(rate_hz)
        for times, rows in split_at_gaps(chunk.times, chunk.xyz, rate_hz, -np.inf, gap_s):
            start = np.arange(times[0], times[-1] + 0.5 / rate_hz, window_s)
            span = starts.searchsorted(start + window_s / 2, "right") - 1
            picked = (span >= 0) & (start + window_s / 2 < ends[span])
            picked &= rng.random(len(start)) < window_s / step_s
            if not picked.any():
                continue
            seconds = np.full(picked.sum(), window_s)
            context = context_windows_at(
                times, rows, start[picked], seconds, rate_hz, kind.reach_s(rate_hz)
            )
            usable = kind.measure(context, placement).usable
            for at, row in zip(span[picked][usable], kind.features(context)[usable], strict=True):
                yield recording.spans[at], rate_hz, row


def _subsample(
    drawn: list[tuple[Floats, int, str]], most: int, still: int | None, rng: np.random.Generator
) -> Examples:
    """Returns at most `most` examples. A cow watched four times as long gives twice as many."""
    feature_rows, answers, cows = map(np.array, zip(*drawn, strict=True))
    counts = Counter(each[1:] for each in drawn)
    weights = np.array([counts[each[1:]] ** -0.5 for each in drawn])
    weights[answers == still] *= STILL_WEIGHT
    totals = np.bincount(answers, weights)
    weights *= np.maximum(1, MIN_CLASS_SHARE * totals.max() / totals[answers])
    picks = rng.choice(len(drawn), min(most, len(drawn)), False, weights / weights.sum())
    picks.sort()
    return Examples(feature_rows[picks], answers[picks], cows[picks])
