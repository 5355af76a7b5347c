"""Defines the families of classifier, and how each is tuned and fitted."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gateway.behaviour.features import features
from gateway.behaviour.input_kind import InputKind
from gateway.behaviour.signal import DenseSignal, lengths
from gateway.behaviour.windows import Floats
from training.logistic import GradientAscentLogistic, Trainer
from training.svm import PairwiseSVC
from training.tree import EntropyTree

SEARCH_FOLDS = 4
F1_TOLERANCE = 0.005  # a few cows cannot tell settings this close apart, so the smoothest wins
SEARCH_WINDOWS = 3000  # of the examples; they overlap, so more rank the settings no differently
NETWORK_WINDOWS_SEEN = 1_200_000  # over all passes


@dataclass(frozen=True, eq=False)
class Family:
    """A kind of classifier, with the settings among which to search."""

    name: str
    make: Callable[..., Any]
    grid: Mapping[str, Sequence[float]] = field(default_factory=dict)  # the smoothest first
    describe: Callable[[DenseSignal], Floats] = features
    learns_other_collars: bool = False  # from several times the windows, which few methods can

    def fit(self, feature_rows: Floats, answers: NDArray[np.int64], cows: NDArray[np.str_]) -> Any:
        """Returns an estimator fitted with the settings that `search` chooses."""
        return self._fit(self.search(feature_rows, answers, cows), feature_rows, answers)

    def search(
        self, feature_rows: Floats, answers: NDArray[np.int64], cows: NDArray[np.str_]
    ) -> dict[str, float]:
        """Returns the smoothest of the settings that do best on these cows, left out in turn."""
        candidates: list[dict[str, float]] = list(ParameterGrid(dict(self.grid)))
        some = slice(None, None, -(-len(answers) // SEARCH_WINDOWS))
        feature_rows, answers, cows = feature_rows[some], answers[some], cows[some]
        if len(candidates) == 1 or len(set(cows)) < 2:
            return candidates[len(candidates) // 2]
        folds = list(GroupKFold(min(SEARCH_FOLDS, len(set(cows)))).split(answers, groups=cows))

        def score(settings: dict[str, float]) -> float:
            # Pooled, because one fold's cows may lack a behaviour.
            predicted = np.empty_like(answers)
            for train, test in folds:
                fitted = self._fit(settings, feature_rows[train], answers[train])
                predicted[test] = fitted.predict(feature_rows[test])
            return float(f1_score(answers, predicted, average="macro"))

        scores = np.array([score(settings) for settings in candidates])
        return candidates[int(np.argmax(scores >= scores.max() - F1_TOLERANCE))]

    def _fit(
        self, settings: dict[str, float], feature_rows: Floats, answers: NDArray[np.int64]
    ) -> Any:
        estimator = self.make(**settings) if len(set(answers)) > 1 else DummyClassifier()
        return _fit_quietly(estimator, feature_rows, answers)


def _fit_quietly(estimator: Any, feature_rows: Floats, answers: NDArray[np.int64]) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(feature_rows, answers)


@dataclass(frozen=True, eq=False)
class _NetworkFamily(Family):
    """A family of neural networks, which are fitted in two stages."""

    sharpening: float = 1  # multiplies the fitted log odds, which changes no window's answer

    def _fit(
        self, settings: dict[str, float], feature_rows: Floats, answers: NDArray[np.int64]
    ) -> Any:
        """Ends with small steps, or the weights would stay where the last few batches left them."""
        if len(set(answers)) < 2:
            return super()._fit(settings, feature_rows, answers)
        passes = int(np.clip(NETWORK_WINDOWS_SEEN / len(answers), 12, 30))
        fitted = super()._fit({"max_iter": passes, **settings}, feature_rows, answers)
        fitted[-1].set_params(warm_start=True, learning_rate_init=0.0003, max_iter=passes // 4)
        _fit_quietly(fitted, feature_rows, answers)
        # A feature that never varied may still have some of its first, random weights.
        fitted[-1].coefs_[0][fitted[0].var_ == 0] = 0
        fitted[-1].coefs_[-1] *= self.sharpening
        fitted[-1].intercepts_[-1] *= self.sharpening
        return fitted


def classic_features(signal: DenseSignal) -> Floats:
    """Returns each window's VeDBA and SCAY (Vázquez Diosdado et al. 2015)."""
    return np.column_stack([lengths(signal.motion).mean(axis=1), signal.gravity[:, 1]])


def _standardised(estimator: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    return lambda **settings: make_pipeline(StandardScaler(), estimator(**fixed, **settings))


def logistic(trainer: Trainer, name: str = "") -> Family:
    """Returns the family of logistic regressions that this trainer fits."""
    make = _standardised(GradientAscentLogistic, trainer=trainer)
    return Family(name or f"logistic-{trainer}", make)


def _network(weight_decay: float, sharpening: float = 1) -> Family:
    make = _standardised(
        MLPClassifier,
        hidden_layer_sizes=(96,),
        alpha=weight_decay,
        learning_rate_init=0.003,
        random_state=0,
    )
    return _NetworkFamily("network", make, learns_other_collars=True, sharpening=sharpening)


TREE = Family("tree", EntropyTree, {"impurity_threshold": (0.6, 0.3, 0.1)})
SVM = Family("svm", _standardised(PairwiseSVC), {"C": (1, 3, 10), "gamma": (0.01, 0.03)})
# For sparse samples, whose few features leave no settings to tell apart.
SMOOTH_SVM = Family("svm", SVM.make, {"C": (1,), "gamma": (0.02,)})
LOGISTIC = logistic("batch", "logistic")
NETWORK = _network(weight_decay=0.025)
# For a little teaching: a freer network learns the quirks of the few cows that were taught.
# So much decay leaves it unsure of right answers, and unsure windows count as unfamiliar.
SMOOTH_NETWORK = _network(weight_decay=3, sharpening=2)
EXPORTED = (NETWORK, SVM, LOGISTIC, TREE)
COMPARED = (
    logistic("stochastic"),
    logistic("improved"),
    Family("classic-tree", TREE.make, TREE.grid, classic_features),
    Family("classic-svm", SVM.make, {"C": (1, 10), "gamma": (0.5,)}, classic_features),
    Family("k-nn", _standardised(KNeighborsClassifier), {"n_neighbors": (15, 5)}),
    Family("bagged-trees", lambda: BaggingClassifier(EntropyTree(0.1), 20, random_state=0)),
)


def input_family(kind: InputKind) -> Family:
    """Returns the one family that is fitted for a kind of input other than a dense signal."""
    return LOGISTIC if kind.is_linear else SMOOTH_SVM
