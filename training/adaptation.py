"""Adapts a model to one barn from a little teaching.

Each classifier is fitted afresh to the taught windows and to a rehearsal: rows of features near
those that the bundle keeps, answered by the old classifier. So what was not taught stays as it
was, and the old model's training data is not needed. Scores on cows left out decide whether a new
classifier replaces the old.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.bundle import Bundle, load_bundle
from gateway.behaviour.familiarity import Familiarity
from gateway.behaviour.input_kind import InputKind
from gateway.behaviour.input_kinds import INPUT_KINDS
from gateway.behaviour.labels import CustomBehaviour
from gateway.behaviour.model import CHEWING_RATE_HZ, Model, Question
from gateway.behaviour.signal import DenseSignal
from gateway.behaviour.windows import Floats
from gateway.errors import HerdgateError
from gateway.i18n import _
from training.augmentation import at_other_paces, sampled_at, with_lost_packets
from training.collar_augmentation import on_other_collars
from training.evaluation import Evaluation, cow_folds, evaluate_model
from training.examples import (
    COARSE_RATES_HZ,
    LOSSY_SHARE,
    MAX_PACE,
    Examples,
    draw_examples,
    network_features,
)
from training.families import NETWORK, SMOOTH_NETWORK, Family
from training.fitting import as_classifiers
from training.input_examples import as_input, draw_input_examples
from training.labelled import LabelledData
from training.scoring import kind_name, recorded_as
from training.teaching import MAX_FOLDS, not_yet_taught, split_by_time, usable_teaching

MIN_GAIN_F1 = 0.03  # three cows show a smaller gain by chance
# A new behaviour, or signals that the old model does not know, are reason enough for a new one.
# It may then score this much lower, since each fold lacks a third of the teaching.
MAX_LOSS_F1 = 0.03
UNFAMILIAR_SHARE = 0.45  # of the lively windows taught; real cows of the starter's farm stay below
TAUGHT_WINDOWS: dict[Question, int] = {"behaviour": 6000, "chewing": 2000, "coarse": 3000}
REHEARSAL_SHARE = 0.35  # of the taught windows, for an answer that was taught
REHEARSAL_MIXING = 0.3  # how far a kept row is moved towards another, at most

Fitted = tuple[Any, Floats]  # an estimator, and the rows that it learned from


@dataclass(frozen=True, slots=True)
class AdaptedInput:
    """Holds the outcome of adapting the classifiers for one kind of input."""

    kind: InputKind | None
    recorded: bool  # false if it was only worked out from a dense signal
    behaviours: tuple[str, ...]
    old: Evaluation
    new: Evaluation
    replaced: dict[Question, Fitted]  # empty if the old classifiers stay

    def scores(self) -> dict[str, Any]:
        """Returns the old and the new scores, as the status file and the manifest hold them."""
        return {
            "input": kind_name(self.kind),
            "recorded": self.recorded,
            "replaced": list(self.replaced),
            "old": self.old.summary(),
            "new": self.new.summary(),
        }


@dataclass(frozen=True, slots=True)
class Adaptation:
    """Holds all that was learned from some teaching."""

    data: LabelledData
    custom_behaviours: tuple[CustomBehaviour, ...]
    inputs: list[AdaptedInput]

    @property
    def is_better(self) -> bool:
        """Returns whether the sensors that were taught on are now labelled better."""
        gains = [each.new.overall_f1 - each.old.overall_f1 for each in self.inputs if each.recorded]
        return max(gains) > 0 and min(gains) >= 0

    @property
    def left_out(self) -> str:
        """Returns what the scores were measured on: other "cows", or one cow's other "times"."""
        return "cows" if len(self.data.cows) > 1 else "times"


def adapt(
    data: LabelledData,
    base: Bundle,
    note: Callable[[str], None] = lambda message: None,
    progress: Callable[[float], None] = lambda share_done: None,
    *,
    derive: bool = True,
) -> Adaptation:
    """Returns what the teaching improves in `base`. `note` is told what is left out.

    With `derive`, a dense signal also teaches the classifiers for sparse samples and digests.
    """
    data = usable_teaching(data, base, note)
    customs = tuple({each.name: each for each in (*base.custom_behaviours, *data.customs)}.values())
    grouped = data if len(data.cows) > 1 else split_by_time(data)
    family = SMOOTH_NETWORK if len(data.cows) > 1 else NETWORK  # one cow's few clips need freedom
    dense = recorded_as(grouped, None)
    kinds = [
        kind
        for kind in (None, *INPUT_KINDS.values())
        if (derive and dense.recordings) or recorded_as(grouped, kind).recordings
    ]

    def report(kinds_done: int, share: float) -> None:
        progress((kinds_done + share) / len(kinds))

    inputs = []
    for done, kind in enumerate(kinds):
        own = grouped if kind else dense
        if adapted := _InputAdapter(own, base, kind, customs, family).run(partial(report, done)):
            inputs.append(adapted)
    if not any(each.recorded for each in inputs):
        raise HerdgateError(
            _("The labelled samples are too few or too far apart to learn from. Teach for longer.")
        )
    return Adaptation(data, customs, inputs)


class _InputAdapter:
    """Fits and scores the classifiers for one kind of input."""

    def __init__(
        self,
        data: LabelledData,
        base: Bundle,
        kind: InputKind | None,
        customs: tuple[CustomBehaviour, ...],
        behaviour_family: Family,
    ) -> None:
        self._kind, self._customs, self._behaviour_family = kind, customs, behaviour_family
        self._old = (base.inputs.get(kind) or base.fallbacks[kind]) if kind else base
        starter = load_bundle()
        self._kept = {**(starter.inputs[kind] if kind else starter).examples, **self._old.examples}
        self._recorded = bool(recorded_as(data, kind).recordings)
        self._data = as_input(data, kind) if kind else data
        self._scored = not_yet_taught(self._data, base)
        self._behaviours = tuple(dict.fromkeys((*self._old.behaviours, *self._data.behaviours)))
        taught = draw_input_examples(data, kind, self._behaviours) if kind else self._draw_dense()
        self._taught = {q: each for q, each in taught.items() if self._can_adapt(q, each)}

    def run(self, progress: Callable[[float], None]) -> AdaptedInput | None:
        """Returns the outcome, or None if the data has nothing of this kind to learn from."""
        if not self._taught:
            return None
        folds, questions = cow_folds(self._data.cows, MAX_FOLDS), self._questions()
        fitted = []
        for cows_left_out in folds:
            fitted.append({question: self._fit(question, cows_left_out) for question in questions})
            progress(len(fitted) / (len(folds) + 1))

        def score(chosen: Collection[Question]) -> Evaluation:
            outcomes = []
            for cows_left_out, own in zip(folds, fitted, strict=True):
                model = self._model({question: own[question] for question in chosen})
                recordings = [r for r in self._scored.recordings if r.cow in cows_left_out]
                part = replace(self._scored, recordings=recordings)
                outcomes += evaluate_model(part, model, self._data.behaviours).outcomes
            return Evaluation(self._data.behaviours, outcomes)

        old = best = score(())
        chosen: list[Question] = []
        of_behaviour: list[Question] = [question for question in questions if question != "chewing"]
        if of_behaviour and (new := score(of_behaviour)).behaviour.macro_f1 is not None:
            gain = (new.behaviour.macro_f1 or 0) - (old.behaviour.macro_f1 or 0)
            must_change = self._adds_behaviours or self._is_unfamiliar(of_behaviour[0])
            if gain >= (-MAX_LOSS_F1 if must_change else MIN_GAIN_F1):
                best, chosen = new, of_behaviour
        if "chewing" in questions:
            new = score([*chosen, "chewing"])
            if _rumination_f1(new) >= _rumination_f1(best) + MIN_GAIN_F1:
                best, chosen = new, [*chosen, "chewing"]
        replaced = {question: self._fit(question, ()) for question in chosen}
        progress(1)
        behaviours = self._model(replaced).behaviours
        return AdaptedInput(self._kind, self._recorded, behaviours, old, best, replaced)

    @property
    def _adds_behaviours(self) -> bool:
        return self._behaviours != self._old.behaviours

    def _is_unfamiliar(self, question: Question) -> bool:
        """Returns whether the taught signals are unlike those that the old model learned from."""
        if question not in self._taught:
            return False
        taught, classifier = self._taught[question], self._old.classifiers[question]
        rows = np.asarray(taught.signal)[np.array(self._behaviours)[taught.answers] != "still"]
        familiarity = Familiarity(self._kept[question], classifier)
        return bool(familiarity.is_unfamiliar(rows, classifier(rows)).mean() > UNFAMILIAR_SHARE)

    def _questions(self) -> list[Question]:
        """Returns the questions to fit. All that tell behaviours must know the same ones."""
        return [
            question
            for question in TAUGHT_WINDOWS
            if question in self._taught
            or (
                self._adds_behaviours
                and question != "chewing"
                and question in self._old.classifiers
            )
        ]

    def _can_adapt(self, question: Question, taught: Examples) -> bool:
        """Returns whether it was taught two answers, without which any guess would score well."""
        known = question in self._old.classifiers or question == "chewing"
        return question in TAUGHT_WINDOWS and known and len(set(taught.answers)) > 1

    def _draw_dense(self) -> dict[Question, Examples]:
        old, rng = self._old, np.random.default_rng(0)
        rates_hz = {
            "behaviour": max(old.coarse_below_hz, old.lowest_rate_hz),
            "chewing": CHEWING_RATE_HZ,
            "coarse": old.lowest_rate_hz,
        }
        slowest_hz = min((c.rate_hz for r in self._data.recordings for c in r.chunks), default=0)
        taught = {}
        for question, count in TAUGHT_WINDOWS.items():
            if (
                question == "coarse"
                and slowest_hz >= old.coarse_below_hz
                and not self._adds_behaviours
            ):
                continue
            drawn = draw_examples(
                self._data, question, self._behaviours, old.window_s, rates_hz[question], count
            )
            if not len(drawn.answers):
                continue
            picks = _balanced(drawn.answers, rng)
            signal = at_other_paces(DenseSignal(*(each[picks] for each in drawn.signal)), MAX_PACE)
            signal = with_lost_packets(on_other_collars(signal, 0, rng), LOSSY_SHARE)
            if question == "coarse" and slowest_hz >= old.coarse_below_hz:
                signal = sampled_at(signal, COARSE_RATES_HZ)
            rows = network_features(signal)
            taught[question] = Examples(rows, drawn.answers[picks], drawn.cows[picks])
        return taught

    def _fit(self, question: Question, without: Collection[str]) -> Fitted:
        rows, answers = np.zeros((0, self._kept[question].shape[1]), np.float32), np.zeros(0, int)
        if taught := self._taught.get(question):
            kept = ~np.isin(taught.cows, list(without))
            rows, answers = np.asarray(taught.signal)[kept], taught.answers[kept]
        rehearsed, old_answers = self._rehearsal(question, answers)
        rows, answers = np.vstack([rows, rehearsed]), np.r_[answers, old_answers]
        family = NETWORK if question == "chewing" else self._behaviour_family
        return family.fit(rows, answers, np.full(len(answers), "")), rows

    def _rehearsal(
        self, question: Question, taught: NDArray[np.int64]
    ) -> tuple[Floats, NDArray[np.int64]]:
        """Returns rows with the old classifier's answers, most of them of what was not taught."""
        rng, kept = np.random.default_rng(0), self._kept[question]
        first, second = kept[rng.integers(len(kept), size=(2, 2 * TAUGHT_WINDOWS[question]))]
        rows = first + (second - first) * rng.uniform(0, REHEARSAL_MIXING, (len(first), 1))
        rows = rows.astype(np.float32)
        if question not in self._old.classifiers:
            return rows[:0], taught[:0]
        answers = self._old.classifiers[question](rows).argmax(axis=1)
        each = max(len(taught), TAUGHT_WINDOWS[question] / 2) / (answers.max() + 1)
        picks = np.concatenate(
            [
                np.resize(
                    np.flatnonzero(answers == answer),
                    round(each * (REHEARSAL_SHARE if answer in taught else 1)),
                )
                for answer in np.unique(answers)
            ]
        )
        return rows[picks], answers[picks]

    def _model(self, fitted: Mapping[Question, Fitted]) -> Model:
        """Returns the old model with these classifiers in place of its own."""
        behaviours = self._behaviours if fitted.keys() - {"chewing"} else self._old.behaviours
        new = as_classifiers({question: each[0] for question, each in fitted.items()}, behaviours)
        return replace(
            self._old,
            behaviours=behaviours,
            custom_behaviours=self._customs,
            classifiers={**self._old.classifiers, **new},
            examples={},
        )


def _balanced(answers: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Returns indices that repeat the windows of rare answers, which are then varied apart."""
    counts = np.bincount(answers)
    return np.concatenate(
        [
            np.resize(
                rng.permutation(np.flatnonzero(answers == answer)), max(count, counts.max() // 2)
            )
            for answer, count in enumerate(counts)
            if count
        ]
    )


def _rumination_f1(evaluation: Evaluation) -> float:
    return evaluation.rumination.scores("ruminating").f1 or 0
