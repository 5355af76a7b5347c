"""Fits models on all cows, or on all but some."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from gateway.behaviour.model import Classifier, Model, Question
from gateway.behaviour.signal import DenseSignal
from gateway.behaviour.windows import Floats
from training.examples import Examples, TrainingSet, answer_count, on_own_collar, with_other_collars
from training.families import LOGISTIC, Family

# The evidence for these is too thin to choose a family by, so every family takes the simplest.
ALWAYS_LOGISTIC: tuple[Question, ...] = ("lying", "coarse")


class Fitter:
    """Fits a training set's classifiers, and caches them because families share some."""

    def __init__(self, training_set: TrainingSet) -> None:
        self.training_set = training_set
        self._fitted: dict[tuple[Family, Question, frozenset[str]], Any] = {}
        self._on_own_collar = cache(partial(on_own_collar, training_set))
        self._on_other_collars = cache(partial(with_other_collars, training_set))

    def estimators(self, family: Family, without: Collection[str] = ()) -> dict[Question, Any]:
        """Returns each question's estimator, tuned and fitted on all cows but `without`."""
        fitted = {}
        for question in self.training_set.examples:
            own = family_for(question, family)
            examples = self._examples(question, own)
            kept = ~np.isin(examples.cows, list(without))
            shared = own.describe is family.describe
            if not kept.any() or not shared:
                continue
            key = own, question, frozenset(examples.cows[~kept].tolist())
            if key not in self._fitted:
                feature_rows = self.feature_rows(question, own)[kept]
                self._fitted[key] = own.fit(
                    feature_rows, examples.answers[kept], examples.cows[kept]
                )
            fitted[question] = self._fitted[key]
        return fitted

    def feature_rows(self, question: Question, family: Family) -> Floats:
        """Returns the features of a question's examples."""
        signal = self._examples(question, family).signal
        return family.describe(signal) if isinstance(signal, DenseSignal) else signal

    def _examples(self, question: Question, family: Family) -> Examples:
        if family.learns_other_collars:
            return self._on_other_collars(question)
        return self._on_own_collar(question)

    def model(self, family: Family, without: Collection[str] = ()) -> Model | None:
        """Returns a model of all cows but `without`, or None if they have nothing to teach."""
        training_set, estimators = self.training_set, self.estimators(family, without)
        if "behaviour" not in estimators:
            return None
        return Model(
            placement=training_set.data.placement,
            window_s=training_set.window_s,
            lowest_rate_hz=training_set.lowest_rate_hz,
            coarse_below_hz=training_set.coarse_below_hz,
            behaviours=training_set.behaviours,
            custom_behaviours=training_set.data.customs,
            classifiers=as_classifiers(estimators, training_set.behaviours),
            describe=training_set.kind.features if training_set.kind else family.describe,
            kind=training_set.kind,
        )


def family_for(question: Question, family: Family) -> Family:
    """Returns the family that answers this question in a model of that family."""
    return LOGISTIC if question in ALWAYS_LOGISTIC else family


def as_classifiers(
    estimators: Mapping[Question, Any], behaviours: Sequence[str]
) -> dict[Question, Classifier]:
    """Returns fitted estimators in the form that a model runs."""
    return {
        question: partial(_probabilities, estimator, answer_count(question, behaviours))
        for question, estimator in estimators.items()
    }


def _probabilities(estimator: Any, count: int, feature_rows: Floats) -> Floats:
    """Returns the probabilities, with zero for an answer that only the cows left out gave."""
    answers = np.zeros((len(feature_rows), count), np.float32)
    answers[:, estimator.classes_] = estimator.predict_proba(feature_rows)
    return answers
