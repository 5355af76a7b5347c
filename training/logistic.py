"""Fits logistic regression by ascent of the log-likelihood, one class against the rest.

P = σ(w·x), with an intercept and every weight starting at 1. Standardise the features first.

- `batch`: w += α Xᵀ(y − P) with α = 0.001, for 500 rounds. On many samples that step overshoots,
  so a round that would lower the likelihood is taken again with half the step.
- `stochastic`: one pass in random order, a sample at a time, with α = 0.01.
- `improved`: 150 passes, each in a new random order, with α = 4 / (1 + pass + position) + 0.01.
  Such steps never settle, so the answer is the mean of the weights over the later half of them.
"""

from collections.abc import Iterator
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import SGDClassifier
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import gateway  # noqa: F401  (turns ONNX Runtime's telemetry off before skl2onnx loads)

# isort: split
from skl2onnx import update_registered_converter
from skl2onnx.algebra import onnx_ops as op
from skl2onnx.common.data_types import guess_numpy_type
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes

Array = NDArray[np.float64]
Trainer = Literal["batch", "stochastic", "improved"]
Progress = Iterator[tuple[float, Array]]  # passes over the data so far, and the weights by then

TRAINERS: tuple[Trainer, ...] = get_args(Trainer)
BATCH_STEP, BATCH_ROUNDS = 0.001, 500
STOCHASTIC_STEP, IMPROVED_PASSES = 0.01, 150
STOCHASTIC_CHECKS = 20  # points on the convergence curve of its single pass


class GradientAscentLogistic(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier for these trainers. `rounds` replaces their number of passes.

    Once fitted, `history_` has a row for the start and for each check after it: the passes over
    the data so far, and the mean log-likelihood of a sample's answer to one class's question.
    """

    def __init__(
        self, trainer: Trainer = "improved", rounds: int | None = None, random_state: Any = 0
    ) -> None:
        self.trainer = trainer
        self.rounds = rounds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fits the weights, and returns the classifier."""
        if self.trainer not in TRAINERS:
            raise ValueError(f"trainer must be one of {', '.join(TRAINERS)}, not {self.trainer!r}")
        features, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, answers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Logistic regression needs two classes or more, but got one class.")
        ascent = _GradientAscent(features, answers, check_random_state(self.random_state))
        trainer = getattr(ascent, self.trainer)

        weights = ascent.start
        history = [(0.0, ascent.likelihood(weights).mean())]
        for passes, weights in trainer() if self.rounds is None else trainer(self.rounds):
            history.append((passes, ascent.likelihood(weights).mean()))
        self.coef_, self.intercept_ = weights[:, 1:], weights[:, 0]
        self.history_ = np.array(history)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Returns each class's score, or the second's alone if there are two."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Returns each class's probability."""
        # In logarithms, because every class's σ may be too small to hold.
        return np.asarray(softmax(log_expit(self._scores(X)), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the likeliest class."""
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def weights_per_class(self) -> tuple[Array, Array]:
        """Returns slopes of shape (features, classes) and intercepts of shape (classes,).

        Of two classes, the first's are the second's negated.
        """
        signs = np.array([-1.0, 1.0]) if len(self.classes_) == 2 else 1.0
        return self.coef_.T * signs, self.intercept_ * signs

    def _scores(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        slopes, intercepts = self.weights_per_class()
        return np.asarray(validate_data(self, X, reset=False) @ slopes + intercepts)


class _GradientAscent:
    """Runs the three trainers.

    Weights have a row for each class's question (one, for two classes), the intercept first.
    """

    def __init__(
        self, features: Array, answers: NDArray[np.intp], random: np.random.RandomState
    ) -> None:
        self.x = np.column_stack([np.ones(len(features)), features])
        classes = np.arange(answers.max() + 1)
        self.y = answers == (classes[1:] if len(classes) == 2 else classes)[:, None]
        self.start = np.ones((len(self.y), self.x.shape[1]))
        self.random = random
        self._known: tuple[Array | None, Array, Array] = None, self.start, self.start

    def likelihood(self, weights: Array) -> Array:
        return self._scores_and_likelihood(weights)[1]

    def batch(self, rounds: int = BATCH_ROUNDS) -> Progress:
        weights, steps = self.start, np.full((len(self.y), 1), BATCH_STEP)
        for done in range(1, rounds + 1):
            scores, before = self._scores_and_likelihood(weights)
            slope = (self.y - expit(scores)) @ self.x
            tried = weights + steps * slope
            while (worse := self.likelihood(tried) < before - 1e-12).any():
                steps[worse] /= 2
                tried = weights + steps * slope
            weights, steps = tried, np.minimum(steps * 1.1, BATCH_STEP)
            yield done, weights

    def stochastic(self, passes: int = 1) -> Progress:
        weights, count = self.start, len(self.x)
        seen = 0
        for _ in range(passes):
            # Recordings come sorted by behaviour, and in that order the last would win.
            for rows in np.array_split(
                self.random.permutation(count), min(STOCHASTIC_CHECKS, count)
            ):
                weights = self._one_at_a_time(weights, rows, STOCHASTIC_STEP)
                seen += len(rows)
                yield seen / count, weights

    def improved(self, passes: int = IMPROVED_PASSES) -> Progress:
        weights, positions = self.start, np.arange(len(self.x))
        sums = [np.zeros_like(weights)]
        for done in range(passes):
            steps = 4 / (1 + done + positions) + STOCHASTIC_STEP
            weights = self._one_at_a_time(weights, self.random.permutation(positions), steps)
            sums.append(sums[-1] + weights)
            half = (done + 1) // 2
            yield done + 1, (sums[-1] - sums[half]) / (done + 1 - half)

    def _scores_and_likelihood(self, weights: Array) -> tuple[Array, Array]:
        """Returns every sample's scores, and each question's mean log-likelihood."""
        if self._known[0] is not weights:
            scores = weights @ self.x.T
            logs = log_expit(np.where(self.y, scores, -scores))
            self._known = weights, scores, logs.mean(axis=1)
        return self._known[1:]

    def _one_at_a_time(self, weights: Array, rows: NDArray[np.intp], steps: Array | float) -> Array:
        """Returns the weights after w += α (y − P) x for each row in turn.

        That is scikit-learn's compiled loop with a rate of 1 and each α as the sample's weight.
        Two rows that weigh nothing show it both answers, which a few rows may lack.
        """
        loop = SGDClassifier(
            "log_loss",
            penalty=None,
            fit_intercept=False,
            learning_rate="constant",
            eta0=1.0,
            max_iter=1,
            tol=None,
            shuffle=False,
        )
        alphas = np.r_[np.broadcast_to(steps, len(rows)), 0, 0]
        x = self.x[np.r_[rows, 0, 0]]
        return np.array(
            [
                loop.fit(x, np.r_[y[rows], 0, 1], w.copy(), sample_weight=alphas).coef_[0]
                for w, y in zip(weights, self.y, strict=True)
            ]
        )


def _to_onnx(scope: Any, operator: Any, container: Any) -> None:
    model, features = operator.raw_operator, operator.inputs[0]
    at = {"op_version": container.target_opset}
    slopes, intercepts = (
        w.astype(guess_numpy_type(features.type)) for w in model.weights_per_class()
    )
    scores = op.OnnxAdd(op.OnnxMatMul(features, slopes, **at), intercepts, **at)
    logs = op.OnnxNeg(op.OnnxSoftplus(op.OnnxNeg(scores, **at), **at), **at)
    classes = model.classes_.astype(np.int64 if model.classes_.dtype.kind in "biuf" else object)
    best = op.OnnxArgMax(scores, axis=1, keepdims=0, **at)
    op.OnnxGather(classes, best, output_names=operator.outputs[:1], **at).add_to(scope, container)
    op.OnnxSoftmax(logs, axis=1, output_names=operator.outputs[1:], **at).add_to(scope, container)


update_registered_converter(
    GradientAscentLogistic,
    "HerdgateGradientAscentLogistic",
    calculate_linear_classifier_output_shapes,
    _to_onnx,
    options={"zipmap": [True, False], "nocl": [True, False], "output_class_labels": [False]},
)
