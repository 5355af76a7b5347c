"""Draws the windows that classifiers learn from.

Their number is bounded, so weeks of recordings train as quickly as hours. Each is cut and measured
by the daemon's own code.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.features import features
from gateway.behaviour.input_kind import InputKind
from gateway.behaviour.model import (
    BINARY_QUESTIONS,
    CHEWING_RATE_HZ,
    MAX_WINDOW_S,
    MIN_WINDOW_S,
    Question,
)
from gateway.behaviour.signal import (
    RATE_HZ,
    DenseSignal,
    fill_and_resample,
    measure_dense,
    resample,
)
from gateway.behaviour.windows import Floats
from gateway.errors import HerdgateError
from training.augmentation import at_other_paces, dulled, sampled_at, with_lost_packets
from training.chewing_line import windows_between
from training.collar_augmentation import on_other_collars
from training.labelled import LabelledData, Recording
from training.labelled_spans import Span

MAX_WINDOWS: dict[Question, int] = {
    "behaviour": 11_000,  # the SVM's time grows with the square
    "chewing": 3000,
    "lying": 2000,
    "coarse": 3000,
}
STILL_WEIGHT = 2.5  # stillness is most of a day, and its restless moments are rare in any sample
OVERLAP = 8  # more windows than this over the same moment teach nothing new
MIN_CLASS_SHARE = 0.25  # of the commonest answer, or a rare behaviour is never predicted
COARSE_RATES_HZ = (1, 2, 5)
# Chewing suffers most from lost packets. Many such windows blur the line between the behaviours.
LOSSY_SHARE, LOSSY_CHEWING_SHARE = 0.12, 0.5
LOSSY_NETWORK_SHARE = 0.05  # This is of seven times the windows.
# Or a cow that chews a tenth slower than the rest is missed. With more, bites look like steps.
MAX_PACE, MAX_CHEWING_PACE = 1.12, 1.2
OTHER_COLLAR_SHARES = (0, 0, 0.5, 1, 1, 1, 1)  # of the windows, in each version of the examples
# A new cow's walk is more often missed than invented, but a damping collar turns bites into steps.
EXTRA_WALKING = 2  # copies of the walking on the collar as it was


@dataclass(frozen=True, slots=True)
class Examples:
    """Holds the windows for one question, each with its answer and its cow."""

    signal: DenseSignal | Floats  # of a dense signal; otherwise the features themselves
    answers: NDArray[np.int64]  # an index into the behaviours, or 0 for no and 1 for yes
    cows: NDArray[np.str_]


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """Holds all that a model is to learn from one set of labelled data."""

    data: LabelledData
    window_s: int
    behaviours: tuple[str, ...]
    lowest_rate_hz: float
    coarse_below_hz: float
    examples: dict[Question, Examples]
    kind: InputKind | None = None  # None is a dense signal

    def shown_by_one_cow(self) -> dict[str, str]:
        """Returns each behaviour that only one cow shows, with that cow."""
        drawn = self.examples["behaviour"]
        cows = {name: set(drawn.cows[drawn.answers == n]) for n, name in enumerate(self.behaviours)}
        return {name: str(own.pop()) for name, own in cows.items() if len(own) == 1}


class _LabelledSpan(NamedTuple):
    """A span of a recording with one answer throughout."""

    recording: Recording
    start: float
    end: float


def draw_training_set(data: LabelledData, window_s: int) -> TrainingSet:
    """Returns the examples for a dense signal, or raises if the data cannot teach a model."""
    if not MIN_WINDOW_S <= window_s <= MAX_WINDOW_S:
        raise HerdgateError(f"--window must be {MIN_WINDOW_S} to {MAX_WINDOW_S} seconds.")
    if len(data.cows) < 2:
        raise HerdgateError(
            f"All the labelled data is from one cow ({data.cows[0]}). A model is scored on cows it"
            " never saw, so it needs at least two cows, and five or more are better."
        )
    rate_hz = _usual_rate_hz(data)
    behaviours = data.behaviours
    coarse_below_hz = min(CHEWING_RATE_HZ, 0.75 * rate_hz)
    slower = [rate for rate in COARSE_RATES_HZ if rate < coarse_below_hz]
    questions: list[Question] = ["behaviour", "coarse"] if slower else ["behaviour"]
    if data.placement == "neck":
        questions += ["lying", "chewing"] if rate_hz >= CHEWING_RATE_HZ else ["lying"]

    examples = {}
    for question in questions:
        most = MAX_WINDOWS[question]
        drawn = draw_examples(data, question, behaviours, window_s, coarse_below_hz, most)
        found = set(drawn.answers.tolist())
        if question == "behaviour":
            _check_all_found(behaviours, found, window_s, data)
        if len(found) == answer_count(question, behaviours):
            signal = _varied(DenseSignal(*drawn.signal), question, slower)
            examples[question] = Examples(signal, drawn.answers, drawn.cows)
    lowest_rate_hz = slower[0] if "coarse" in examples else coarse_below_hz
    return TrainingSet(data, window_s, behaviours, lowest_rate_hz, coarse_below_hz, examples)


def draw_examples(
    data: LabelledData,
    question: Question,
    behaviours: Sequence[str],
    window_s: int,
    min_rate_hz: float,
    max_count: int,
) -> Examples:
    """Returns about `max_count` usable windows of a dense signal at most, as they were recorded."""
    runs = _runs(data, question, behaviours, window_s)
    return _draw(
        runs, _counts(runs, question, behaviours, window_s, max_count), window_s, min_rate_hz
    )


def _varied(signal: DenseSignal, question: Question, slower_hz: Sequence[int]) -> DenseSignal:
    if question == "coarse":
        return sampled_at(with_lost_packets(signal, LOSSY_SHARE), slower_hz)
    return dulled(at_other_paces(signal, MAX_CHEWING_PACE if question == "chewing" else MAX_PACE))


def on_own_collar(training_set: TrainingSet, question: Question) -> Examples:
    """Returns a question's examples once, for a family that does not learn other collars."""
    examples = training_set.examples[question]
    if question == "coarse" or not isinstance(examples.signal, DenseSignal):
        return examples
    share = LOSSY_CHEWING_SHARE if question == "chewing" else LOSSY_SHARE
    return replace(examples, signal=with_lost_packets(examples.signal, share))


def with_other_collars(training_set: TrainingSet, question: Question) -> Examples:
    """Returns the features of a question's examples several times over, on many collars."""
    examples, rng = training_set.examples[question], np.random.default_rng(2)
    chewing = question == "chewing"
    if chewing:
        examples = _with_afoot(examples, training_set)
    plain = every = np.arange(len(examples.answers))
    if question == "behaviour" and "walking" in training_set.behaviours:
        walking = every[examples.answers == training_set.behaviours.index("walking")]
        plain = np.r_[every, np.tile(walking, EXTRA_WALKING)]
    parts, picked = [], []
    for version, share in enumerate(OTHER_COLLAR_SHARES):
        picked.append(rng.permutation(every if share else plain))
        signal = DenseSignal(*(each[picked[-1]] for each in examples.signal))
        swinging = share if training_set.data.placement == "neck" else 0
        if chewing:
            swinging *= 0.5  # swinging makes lines of its own, and much of it hides the real one
        else:
            signal = at_other_paces(signal, 1.1)
        lossy_share = LOSSY_CHEWING_SHARE if chewing else LOSSY_NETWORK_SHARE
        signal = with_lost_packets(on_other_collars(signal, swinging, rng), lossy_share, version)
        parts.append(network_features(signal))
    picks = np.concatenate(picked)
    return Examples(np.vstack(parts), examples.answers[picks], examples.cows[picks])


def network_features(signal: DenseSignal) -> Floats:
    """Returns the features that a network learns from, which hide how much was lost.

    A network that is told it judges doubtful windows in one way without loss and in another with
    it, so a cow's minutes would change with her tag's reception.
    """
    return features(signal._replace(lost=np.zeros_like(signal.lost)))


def _with_afoot(chewing: Examples, training_set: TrainingSet) -> Examples:
    """Adds some eating and walking as not chewing, or any restless stillness passes for it."""
    others = training_set.examples["behaviour"]
    afoot = np.isin(np.array(training_set.behaviours)[others.answers], ("eating", "walking"))
    picks = np.flatnonzero(afoot)[::4]
    both = zip(chewing.signal, others.signal, strict=True)
    return Examples(
        DenseSignal(*(np.concatenate([own, other[picks]]) for own, other in both)),
        np.r_[chewing.answers, np.zeros_like(picks)],
        np.r_[chewing.cows, others.cows[picks]],
    )


def _usual_rate_hz(data: LabelledData) -> float:
    """Returns the median rate by time, so that one slow file does not limit the model."""
    chunks = sorted(
        (c.rate_hz, len(c.times) / c.rate_hz) for r in data.recordings for c in r.chunks
    )
    seconds = np.cumsum([length_s for _, length_s in chunks])
    return chunks[int(seconds.searchsorted(seconds[-1] / 2))][0]


def _check_all_found(
    behaviours: Sequence[str], found: set[int], window_s: int, data: LabelledData
) -> None:
    if len(behaviours) < 2:
        hint = "Lying, standing, resting and ruminating are all 'still'"
        if data.placement == "leg":
            hint = "A leg tag needs no model to tell lying from standing"
        raise HerdgateError(
            f"The labels hold only one class of behaviour ({''.join(behaviours) or 'none'}), and a"
            f" model needs two or more, such as still and walking. {hint}."
        )
    if missing := [name for answer, name in enumerate(behaviours) if answer not in found]:
        raise HerdgateError(
            f"Nothing can be learned about {', '.join(missing)}: no bout has sound samples for half"
            f" a window ({window_s / 2:g} s). Use a shorter --window, check --units, or leave it"
            f' out with --label "{missing[0]}=".'
        )


def answer_count(question: Question, behaviours: Sequence[str]) -> int:
    """Returns how many answers a question has."""
    return 2 if question in BINARY_QUESTIONS else len(behaviours)


def answer_of(span: Span, question: Question, behaviours: Sequence[str]) -> int | None:
    """Returns a span's answer to a question, or None if its labels give none."""
    if question not in BINARY_QUESTIONS:
        return behaviours.index(span.behaviour) if span.behaviour else None
    if span.behaviour not in ("still", None):
        return None
    answer = span.ruminating if question == "chewing" else span.lying
    return None if answer is None else int(answer)


def _runs(
    data: LabelledData, question: Question, behaviours: Sequence[str], window_s: int
) -> dict[int, list[_LabelledSpan]]:
    runs: dict[int, list[_LabelledSpan]] = defaultdict(list)
    for recording in data.recordings:
        for span in recording.spans:
            if (answer := answer_of(span, question, behaviours)) is None:
                continue
            own = runs[answer]
            if own and own[-1].recording is recording and span.start - own[-1].end < 0.01:
                own[-1] = own[-1]._replace(end=span.end)
            else:
                own.append(_LabelledSpan(recording, span.start, span.end))
    long = {a: [r for r in own if r.end - r.start >= window_s / 2] for a, own in runs.items()}
    return {answer: own for answer, own in sorted(long.items()) if own}


def _counts(
    runs: dict[int, list[_LabelledSpan]],
    question: Question,
    behaviours: Sequence[str],
    window_s: int,
    max_count: int,
) -> dict[int, int]:
    """Returns how many windows to draw for each answer."""
    weights = {
        answer: STILL_WEIGHT
        if question not in BINARY_QUESTIONS and behaviours[answer] == "still"
        else 1
        for answer in runs
    }
    wanted = {
        answer: min(
            max_count * weights[answer] / sum(weights.values()),
            OVERLAP * sum(run.end - run.start for run in own) / window_s,
        )
        for answer, own in runs.items()
    }
    return {a: round(max(n, MIN_CLASS_SHARE * max(wanted.values()))) for a, n in wanted.items()}


def _draw(
    runs: dict[int, list[_LabelledSpan]],
    counts: dict[int, int],
    window_s: int,
    least_rate_hz: float,
) -> Examples:
    parts = [resample(np.zeros((0, window_s * RATE_HZ, 3), np.float32), window_s)]
    answers, cows = [], []
    for answer, own in runs.items():
        alike = defaultdict(list)
        for run, start in _places(own, counts[answer], window_s):
            if window := _cut(run, start, window_s, least_rate_hz):
                alike[run.recording.cow, window[1].shape].append(window)
        for (cow, _), windows in alike.items():
            xyz, heard = map(np.stack, zip(*windows, strict=True))
            signal = fill_and_resample(xyz, heard, window_s)
            usable = measure_dense(xyz, heard, signal).usable
            parts.append(DenseSignal(*(field[usable] for field in signal)))
            answers += [answer] * usable.sum()
            cows += [cow] * usable.sum()
    signal = DenseSignal(*map(np.concatenate, zip(*parts, strict=True)))
    return Examples(signal, np.array(answers, np.int64), np.array(cows))


def _places(
    runs: list[_LabelledSpan], count: int, window_s: int
) -> Iterator[tuple[_LabelledSpan, float]]:
    """Yields evenly spread window starts. A cow watched four times as long gets twice as many."""
    by_cow: Counter[str] = Counter()
    for run in runs:
        by_cow[run.recording.cow] += round(run.end - run.start)
    weights = np.array([(run.end - run.start) / by_cow[run.recording.cow] ** 0.5 for run in runs])
    edges = np.concatenate([[0], weights.cumsum()])
    places = np.interp((np.arange(count) + 0.5) / count * edges[-1], edges, range(len(edges)))
    for place in places.tolist():
        run = runs[int(place)]
        yield run, run.start + place % 1 * max(0, run.end - run.start - window_s)


def _cut(
    run: _LabelledSpan, start: float, window_s: int, least_rate_hz: float
) -> tuple[Floats, NDArray[np.bool_]] | None:
    chunk = next((c for c in run.recording.chunks if c.times[-1] >= start), None)
    if chunk is None or chunk.rate_hz < least_rate_hz or chunk.xyz.shape[1] != 3:
        return None
    windows = next(windows_between(chunk, start, min(run.end, start + window_s), window_s), None)
    if windows and windows.seconds[0] >= window_s // 2:
        return windows.xyz[0], windows.heard[0]
    return None
