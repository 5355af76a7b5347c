"""Scores models on cows they never saw, through the path that the daemon runs.

Scores are by time, pooled over cows. Labelled time that the model left unobserved counts as wrong.
"""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import FIRST_CUSTOM_CODE, Behaviour, Posture
from gateway.behaviour.model import Model
from gateway.behaviour.stream import Stream, label
from training.families import Family
from training.fitting import Fitter
from training.labelled import LabelledData, Recording

MAX_FOLDS = 10  # with more cows than this, several are left out together
UNOBSERVED = "unobserved"
ROUNDING_S = 0.001

_Prediction = tuple[str, bool, bool | None, float]  # an Outcome's prediction and confidence
_NO_PREDICTION: _Prediction = UNOBSERVED, False, None, 0.0
_NAMES: dict[int, str] = {
    code: code.name.lower() for code in Behaviour if Behaviour.EATING <= code <= Behaviour.STILL
}


class Outcome(NamedTuple):
    """A span of labelled time in which neither the truth nor the prediction changes."""

    cow: str
    start: float
    end: float
    behaviour: str | None
    ruminating: bool | None
    lying: bool | None
    predicted: str  # as `herdgate classify` names it
    predicted_chewing: bool
    predicted_lying: bool | None
    confidence: float
    model_labelled: bool = False  # `ruminating` was not seen on the cow

    @property
    def predicted_behaviour(self) -> str:
        """Returns the prediction with resting and ruminating both as "still"."""
        return "still" if self.predicted in ("resting", "ruminating") else self.predicted


class Scores(NamedTuple):
    """Holds the scores of one class against the rest. A share of no time at all is None."""

    minutes: float
    sensitivity: float | None
    precision: float | None
    specificity: float | None
    accuracy: float | None
    f1: float | None
    error_min_per_hour: float | None  # predicted less true, per labelled hour


@dataclass(frozen=True, slots=True)
class Confusion:
    """A confusion matrix, counted in seconds."""

    classes: Sequence[str]
    seconds: NDArray[np.float64]  # true by predicted, with a last column for unobserved

    @classmethod
    def of(
        cls, classes: Sequence[str], labelled: Iterable[tuple[Outcome, str, str]]
    ) -> "Confusion":
        """Adds up outcomes, each given with its true and its predicted class."""
        place = {name: at for at, name in enumerate(classes)}
        seconds = np.zeros((len(classes), len(classes) + 1))
        for outcome, true, predicted in labelled:
            seconds[place[true], place.get(predicted, -1)] += outcome.end - outcome.start
        return cls(classes, seconds)

    def scores(self, name: str) -> Scores:
        """Returns the scores of that class against the rest."""
        at = self.classes.index(name)
        hit, true, reported = (
            self.seconds[at, at],
            self.seconds[at].sum(),
            self.seconds[:, at].sum(),
        )
        total = self.seconds.sum()
        rightly_not = total - true - reported + hit
        return Scores(
            minutes=float(true / 60),
            sensitivity=_share(hit, true),
            precision=_share(hit, reported),
            specificity=_share(rightly_not, total - true),
            accuracy=_share(hit + rightly_not, total),
            f1=_share(2 * hit, true + reported) if true else None,
            error_min_per_hour=_share(60 * (reported - true), total),
        )

    @property
    def macro_f1(self) -> float | None:
        """Returns the mean F1 of the classes that truly occur."""
        each = [f1 for name in self.classes if (f1 := self.scores(name).f1) is not None]
        return _share(sum(each), len(each))

    @property
    def accuracy(self) -> float | None:
        """Returns the share of the time that was labelled rightly."""
        return _share(self.seconds.trace(), self.seconds.sum())


@dataclass(frozen=True, slots=True)
class Evaluation:
    """Holds a model's outcomes on labelled time, and derives its scores from them."""

    behaviours: Sequence[str]
    outcomes: list[Outcome]

    @property
    def behaviour(self) -> Confusion:
        """Returns the confusion among the behaviours."""
        labelled = ((o, o.behaviour, o.predicted_behaviour) for o in self.outcomes if o.behaviour)
        return Confusion.of(self.behaviours, labelled)

    @property
    def rumination(self) -> Confusion:
        """Returns the confusion of rumination with all else, eating and walking included."""
        names = "not ruminating", "ruminating"
        labelled = (
            (
                o,
                names[o.ruminating],
                o.predicted if o.predicted == UNOBSERVED else names[o.predicted_chewing],
            )
            for o in self.outcomes
            if o.ruminating is not None
        )
        return Confusion.of(names, labelled)

    @property
    def posture(self) -> Confusion:
        """Returns the confusion of lying with standing."""
        names = "standing", "lying"
        labelled = (
            (
                o,
                names[o.lying],
                UNOBSERVED if o.predicted_lying is None else names[o.predicted_lying],
            )
            for o in self.outcomes
            if o.lying is not None
        )
        return Confusion.of(names, labelled)

    @property
    def overall_f1(self) -> float:
        """Returns the mean F1 of the behaviours and rumination, by which a default is chosen."""
        behaviour = self.behaviour
        each = [*map(behaviour.scores, self.behaviours), self.rumination.scores("ruminating")]
        known = [scores.f1 for scores in each if scores.f1 is not None]
        return sum(known) / max(len(known), 1)

    def by_cow(self) -> dict[str, "Evaluation"]:
        """Returns each cow's own evaluation."""
        cows: dict[str, Evaluation] = {}
        for outcome in self.outcomes:
            cows.setdefault(outcome.cow, Evaluation(self.behaviours, [])).outcomes.append(outcome)
        return dict(sorted(cows.items()))

    def summary(self) -> dict[str, float | str | None]:
        """Returns the rounded scores that tables and the manifest show."""
        behaviour, posture = self.behaviour, self.posture
        by_cow = {cow: own.behaviour.macro_f1 for cow, own in self.by_cow().items()}
        scored = [(f1, cow) for cow, f1 in by_cow.items() if f1 is not None]
        worst_f1, worst = min(scored, default=(None, None))
        figures = {
            "macro_f1": behaviour.macro_f1,
            **{f"{name}_f1": behaviour.scores(name).f1 for name in self.behaviours},
            "ruminating_f1": self.rumination.scores("ruminating").f1,
            "overall_f1": self.overall_f1,
            "posture_accuracy": posture.accuracy if posture.scores("lying").minutes else None,
            "worst_cow_f1": worst_f1,
        }
        rounded = {name: None if f is None else round(f, 3) for name, f in figures.items()}
        return {**rounded, "worst_cow": worst}


def cow_folds(cows: Sequence[str], most: int = MAX_FOLDS) -> list[Sequence[str]]:
    """Returns the groups of cows that are left out in turn."""
    return [cows[first::most] for first in range(min(most, len(cows)))]


def evaluate(
    fitter: Fitter,
    family: Family,
    recordings: Sequence[Recording] | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Scores each cow, by default on her first sensor, with a model fitted without her."""
    data, behaviours = fitter.training_set.data, fitter.training_set.behaviours
    outcomes: list[Outcome] = []
    for cows in cow_folds(data.cows):
        model = fitter.model(family, without=cows)
        for recording in recordings or [r for r in data.recordings if r.primary]:
            if recording.cow in cows:
                predictions = _predictions(recording, data, model, behaviours) if model else ()
                outcomes += _outcomes(recording, predictions)
        advance()
    return Evaluation(behaviours, sorted(outcomes, key=lambda o: o[:2]))


def evaluate_model(
    data: LabelledData, model: Model | None, behaviours: Sequence[str] | None = None
) -> Evaluation:
    """Scores a finished model on each cow's first sensor. Without one, a leg's rules are scored."""
    behaviours = behaviours or data.behaviours
    outcomes = [
        outcome
        for recording in data.recordings
        if recording.primary
        for outcome in _outcomes(recording, _predictions(recording, data, model, behaviours))
    ]
    return Evaluation(behaviours, outcomes)


def _predictions(
    recording: Recording, data: LabelledData, model: Model | None, behaviours: Sequence[str]
) -> Iterator[tuple[float, float, _Prediction]]:
    """Yields each window. An own behaviour that no label names is scored as its standard one."""
    names, chewing = dict(_NAMES), {int(Behaviour.RUMINATING)}
    for code, custom in enumerate(model.custom_behaviours if model else (), FIRST_CUSTOM_CODE):
        names[code] = custom.name if custom.name in behaviours else _NAMES[custom.counts_as]
        if custom.counts_as == Behaviour.RUMINATING:
            chewing.add(code)
    stream = Stream(data.placement)
    for chunk in [*recording.chunks, None]:
        if chunk:
            stream.feed(chunk.times, chunk.xyz, chunk.rate_hz)
        else:
            stream.end()
        [labels] = label([stream], {data.placement: model} if model else {})
        columns = labels.start, labels.seconds, labels.behaviour, labels.posture, labels.confidence
        final = zip(*(column[: labels.final_count].tolist() for column in columns), strict=True)
        for start, seconds, code, posture, confidence in final:
            lies = posture == Posture.LYING if posture else None
            prediction = names.get(code, UNOBSERVED), code in chewing, lies, confidence
            yield start, start + seconds, prediction


def _outcomes(
    recording: Recording, predictions: Iterable[tuple[float, float, _Prediction]]
) -> Iterator[Outcome]:
    windows = list(predictions)
    windows.append((math.inf, math.inf, _NO_PREDICTION))
    for span in recording.spans:
        at = span.start
        while span.end - at > ROUNDING_S:
            start, end, reported = windows[bisect(windows, at + ROUNDING_S, key=lambda w: w[1])]
            if start > at + ROUNDING_S:
                end, reported = start, _NO_PREDICTION
            end = min(end, span.end)
            true = recording.cow, at, end, span.behaviour, span.ruminating, span.lying
            yield Outcome(*true, *reported, model_labelled=span.model_labelled)
            at = end


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 1e-6 else None
