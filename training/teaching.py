"""Prepares a barn's teaching for adaptation: what of it is used, and how it is left out in turn."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from gateway.behaviour.bundle import Bundle
from gateway.errors import HerdgateError
from gateway.i18n import _
from training.labelled import LabelledData, Recording
from training.labelled_spans import Span

MAX_FOLDS = 3  # each costs a fit of every classifier, and a Pi is slow
MIN_CUSTOM_S = 60  # a behaviour with less teaching is more likely a slip of the finger
CONTEXT_S = 120  # of the samples around a label; the signal path looks no further


def usable_teaching(data: LabelledData, base: Bundle, note: Callable[[str], None]) -> LabelledData:
    """Returns the data without barely taught new behaviours, or samples far from any label."""
    seconds: Counter[str | None] = Counter()
    for recording in data.recordings:
        for span in recording.spans:
            seconds[span.behaviour] += round(span.end - span.start) * recording.primary
    new = data.custom_behaviours.keys() - set(base.behaviours)
    slips = {name for name in new if seconds[name] < MIN_CUSTOM_S}
    for name in sorted(slips):
        note(f"Left out {name!r}: it has {seconds[name]} s of teaching, and needs {MIN_CUSTOM_S}.")
    recordings = [
        _near_labels(replace(each, spans=spans))
        for each in data.recordings
        if (spans := [span for span in each.spans if span.behaviour not in slips])
    ]
    taught = {
        (span.behaviour, bool(span.ruminating))
        for each in recordings
        for span in each.spans
        if span.behaviour
    }
    if len(taught) < 2:
        raise HerdgateError(
            _("Only one behaviour has been taught. A model needs two or more to learn from.")
        )
    customs = {name: to for name, to in data.custom_behaviours.items() if name not in slips}
    return replace(data, recordings=recordings, custom_behaviours=customs)


def _near_labels(recording: Recording) -> Recording:
    starts, ends = np.array([span[:2] for span in recording.spans]).T
    chunks = []
    for chunk in recording.chunks:
        near = (starts - CONTEXT_S).searchsorted(chunk.times, "right") > (
            ends + CONTEXT_S
        ).searchsorted(chunk.times)
        if near.any():
            chunks.append(replace(chunk, times=chunk.times[near], xyz=chunk.xyz[near]))
    return replace(recording, chunks=chunks)


def not_yet_taught(data: LabelledData, base: Bundle) -> LabelledData:
    """Returns the data less what `base` learned from, on which it would score unfairly well."""
    taught_until = base.manifest.taught_until
    recordings = [
        replace(each, spans=spans)
        for each in data.recordings
        if (spans := [s for s in each.spans if s.end > taught_until.get(_cow_of(each), -np.inf)])
    ]
    return replace(data, recordings=recordings)


def _cow_of(recording: Recording) -> str:
    """Returns the cow's real name, also for a part made by `split_by_time`."""
    return recording.chunks[0].cow


def split_by_time(data: LabelledData) -> LabelledData:
    """Returns one cow's data as several cows', each with a part of every behaviour's time."""
    return replace(data, recordings=[part for r in data.recordings for part in _time_parts(r)])


def _time_parts(recording: Recording) -> Iterator[Recording]:
    parts: list[list[Span]] = [[] for _part in range(MAX_FOLDS)]

    def taught(span: Span) -> str:
        return f"{span.behaviour} {span.ruminating}"

    for _label, group in groupby(sorted(recording.spans, key=taught), taught):
        spans = list(group)
        part_s, before_s = sum(span.end - span.start for span in spans) / MAX_FOLDS, 0.0
        for span in spans:
            for number, part in enumerate(parts):
                start = max(span.start, span.start + number * part_s - before_s)
                end = min(span.end, span.start + (number + 1) * part_s - before_s)
                if end - start > 0.01:
                    part.append(span._replace(start=start, end=end))
            before_s += span.end - span.start
    for number, part in enumerate(parts):
        if part:
            part.sort(key=lambda span: span.start)
            yield replace(recording, cow=f"{recording.cow}, part {number + 1}", spans=part)
