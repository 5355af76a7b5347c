import numpy as np
import onnxruntime
import pytest
from scipy.special import expit
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from training.logistic import TRAINERS, GradientAscentLogistic


def overlapping(count, classes=2):
    random = np.random.default_rng(1)
    y = np.arange(count) * classes // count  # sorted by class, as recordings are
    return random.normal(size=(count, 4)) + 1.5 * np.eye(4)[y], y


def weights(model):
    return np.r_[model.intercept_, model.coef_[0]]


def test_batch_is_the_textbook_rule_while_that_rises():
    x, y = overlapping(100)
    rows, w = np.c_[np.ones(100), x], np.ones(5)
    for _ in range(500):
        w += 0.001 * rows.T @ (y - expit(rows @ w))
    assert weights(GradientAscentLogistic("batch").fit(x, y)) == pytest.approx(w)


@pytest.mark.parametrize(
    ("trainer", "passes", "step"),
    [("stochastic", 1, lambda j, i: 0.01), ("improved", 2, lambda j, i: 4 / (1 + j + i) + 0.01)],
)
def test_stochastic_trainers_take_the_textbook_steps(trainer, passes, step):
    x, y = overlapping(60)
    rows, w, random = np.c_[np.ones(60), x], np.ones(5), np.random.RandomState(0)
    for j in range(passes):
        for i, row in enumerate(random.permutation(60)):
            w += step(j, i) * (y[row] - expit(rows[row] @ w)) * rows[row]
    assert weights(GradientAscentLogistic(trainer, passes).fit(x, y)) == pytest.approx(w, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("trainer", "excess"), [("batch", 1e-4), ("stochastic", 0.03), ("improved", 1e-3)]
)
def test_reaches_scikit_learns_optimum(trainer, excess, classes):
    x, y = overlapping(3000, classes)
    best = OneVsRestClassifier(LogisticRegression(C=1e9, tol=1e-8)).fit(x, y)
    model = GradientAscentLogistic(trainer, 40 if trainer == "improved" else None).fit(x, y)
    loss, least = (log_loss(y, each.predict_proba(x)) for each in (model, best))
    assert loss == pytest.approx(least, abs=excess)
    assert model.history_[0, 0] == 0
    assert model.history_[-1, 1] > model.history_[0, 1]


def test_batch_never_falls_where_the_textbook_step_overshoots():
    x, y = overlapping(2000)
    history = GradientAscentLogistic("batch", 50).fit(x * 30, y).history_
    assert (np.diff(history[:, 1]) > -1e-11).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trainer", TRAINERS)
def test_huge_features_give_probabilities(trainer):
    x, y = overlapping(90, 3)
    model = GradientAscentLogistic(trainer, 3).fit(x * 1e6, y)
    assert model.predict_proba(np.r_[x, -x] * 1e9).sum(axis=1) == pytest.approx(1)
    assert np.isfinite(model.history_).all()


@pytest.mark.parametrize("names", [[0, 1], [2, 5, 7], ["eating", "still", "walking"]])
def test_onnx_gives_the_same_answers(names):
    x, y = overlapping(300, len(names))
    x = x.astype(np.float32)
    model = make_pipeline(StandardScaler(), clone(GradientAscentLogistic("batch", 50)))
    model.fit(x, np.array(names)[y])
    onnx = to_onnx(model, x[:1], options={"zipmap": False}).SerializeToString()
    x = np.r_[x, x * 1000]
    labels, shares = onnxruntime.InferenceSession(onnx).run(["label", "probabilities"], {"X": x})
    assert list(labels) == list(model.predict(x))
    assert shares == pytest.approx(model.predict_proba(x), abs=1e-3)


def test_refuses_what_it_cannot_fit():
    x, y = overlapping(20)
    with pytest.raises(ValueError, match="one class"):
        GradientAscentLogistic().fit(x, 0 * y)
    with pytest.raises(ValueError, match="trainer must be"):
        GradientAscentLogistic("newton").fit(x, y)
