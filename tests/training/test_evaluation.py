import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.advertisement_loss import advertised, heard, minutes_of_each
from gateway.behaviour.bundle import load_bundle
from gateway.behaviour.familiarity import Familiarity
from gateway.behaviour.features import FEATURE_NAMES
from gateway.errors import HerdgateError
from gateway.recordings.reader import RecordingFormat, read_recording
from gateway.simulator.replay import RecordedMotion
from tests.support.labelled_cows import BOUTS, START, herd, recording
from training.evaluation import Confusion, cow_folds, evaluate, evaluate_model
from training.examples import MAX_WINDOWS, draw_training_set
from training.families import COMPARED, NETWORK, TREE, Family
from training.fitting import Fitter
from training.labelled import load_labelled
from training.labelled_spans import Span


def test_scores_follow_their_definitions():
    confusion = Confusion(["a", "b", "never"], np.array([[50, 5, 0, 5], [10, 30, 0, 0], [0] * 4]))
    assert confusion.scores("a") == pytest.approx((1, 50 / 60, 50 / 60, 0.75, 0.8, 100 / 120, 0))
    assert confusion.scores("b").error_min_per_hour == pytest.approx(-3)
    assert confusion.macro_f1 == pytest.approx((100 / 120 + 60 / 75) / 2)


def test_a_cow_left_out_takes_no_part_in_tuning_or_fitting():
    seen = []

    class Watched(Family):
        def search(self, feature_rows, answers, cows):
            seen.append(set(cows))
            return {}

    evaluate(Fitter(draw_training_set(herd(), 5)), Watched("watched", TREE.make))
    assert seen[::2] == seen[1::2] == [{"cow1", "cow2"}, {"cow0", "cow2"}, {"cow0", "cow1"}]


def test_a_large_herd_is_left_out_in_groups_each_cow_once():
    cows = [f"{n:02}" for n in range(25)]
    assert len(cow_folds(cows)) == 10
    assert sorted(cow for fold in cow_folds(cows) for cow in fold) == cows


def test_unobserved_time_counts_as_wrong_and_unlabelled_time_not_at_all():
    data = herd()
    data.recordings[0].chunks[0].xyz[:100] *= 8
    data.recordings[0].spans.pop()
    data.recordings[0].spans.append(Span(START + 125, START + 132, "eating"))
    seconds = evaluate(Fitter(draw_training_set(data, 5)), TREE).behaviour.seconds
    assert seconds.sum() == pytest.approx(360 - 30 + 7)
    assert seconds[:, -1] == pytest.approx([10 + 7, 0, 0])


def test_a_behaviour_of_one_cow_alone_scores_nothing():
    training_set = draw_training_set(herd(recording("a"), recording("b", BOUTS[3:])), 5)
    assert training_set.shown_by_one_cow() == {"eating": "a", "walking": "a"}
    assert evaluate(Fitter(training_set), TREE).summary()["walking_f1"] == 0


@pytest.mark.parametrize("family", COMPARED, ids=lambda family: family.name)
def test_each_rival_learns_to_tell_eating_from_resting(family):
    data = herd(*(recording(cow, BOUTS[::3], style) for style, cow in enumerate("ab")))
    training_set = draw_training_set(data, 5)
    training_set = replace(training_set, examples={"behaviour": training_set.examples["behaviour"]})
    assert evaluate(Fitter(training_set), family).behaviour.macro_f1 > 0.8


def test_the_windows_drawn_are_bounded_and_inside_their_labels(monkeypatch):
    monkeypatch.setitem(MAX_WINDOWS, "behaviour", 90)
    drawn = draw_training_set(herd(), 5).examples["behaviour"]
    assert np.bincount(drawn.answers).tolist() == [20, 20, 50]
    size = np.linalg.norm(drawn.signal.motion, axis=1).mean(axis=1)
    assert size[drawn.answers == 2].max() < size[drawn.answers < 2].min()


@pytest.mark.parametrize(
    ("bouts", "window_s", "message"),
    [
        ([BOUTS], 5, "at least two cows"),
        ([BOUTS[:1]] * 2, 5, r"only one class of behaviour \(eating\)"),
        ([BOUTS[2:]] * 2, 5, "are all 'still'"),
        ([[("eating", 30), ("walking", 3)]] * 2, 10, "Nothing can be learned about walking"),
        ([BOUTS] * 2, 1, "2 to 120 seconds"),
    ],
)
def test_data_that_cannot_teach_is_refused(bouts, window_s, message):
    with pytest.raises(HerdgateError, match=message):
        draw_training_set(herd(*(recording(str(n), own) for n, own in enumerate(bouts))), window_s)


@pytest.mark.skipif("HERDGATE_REAL_DATA" not in os.environ, reason="needs the public recordings")
def test_the_starters_family_labels_two_real_cows_that_it_did_not_learn_from(monkeypatch):
    monkeypatch.setitem(MAX_WINDOWS, "behaviour", 3000)  # to be quick
    monkeypatch.setitem(MAX_WINDOWS, "chewing", 1000)
    data = load_labelled([Path(os.environ["HERDGATE_REAL_DATA"], "neck")])
    left_out = {"3321", "6019"}  # between them they show every behaviour
    model = Fitter(draw_training_set(data, 5)).model(NETWORK, without=left_out)
    theirs = replace(data, recordings=[each for each in data.recordings if each.cow in left_out])
    summary = evaluate_model(theirs, model).summary()
    assert summary["macro_f1"] >= 0.95
    assert summary["ruminating_f1"] >= 0.93  # against model-labelled spans


def test_the_network_answers_alike_whatever_share_it_is_told_was_lost(monkeypatch):
    for question in MAX_WINDOWS:
        monkeypatch.setitem(MAX_WINDOWS, question, 60)
    fitter = Fitter(draw_training_set(herd(recording("1"), recording("2")), 5))
    trained, rows = fitter.model(NETWORK), fitter.feature_rows("behaviour", TREE)
    lossy = rows + 0.3 * (np.array(FEATURE_NAMES) == "lost_share").astype(np.float32)
    for model in (trained, load_bundle()):
        for classifier in map(model.classifiers.get, ("behaviour", "chewing")):
            assert classifier(lossy) == pytest.approx(classifier(rows))
    behaviour = trained.classifiers["behaviour"]
    known = Familiarity(fitter.feature_rows("behaviour", NETWORK), behaviour)
    assert known.is_unfamiliar(lossy, behaviour(lossy)).mean() < 0.5


@pytest.mark.skipif("HERDGATE_REAL_DATA" not in os.environ, reason="needs the public recordings")
def test_lost_advertisements_hardly_change_the_minutes_of_the_most_doubtful_cow():
    clips = Path(os.environ["HERDGATE_REAL_DATA"], "neck").glob("*/*/*_6019_*.csv")
    form = RecordingFormat({axis: f"MPU9250_A{axis.upper()}" for axis in "xyz"})
    packets = advertised(RecordedMotion(list(read_recording(sorted(clips), form))))
    model, rng = load_bundle(), np.random.default_rng(0)
    lossless = minutes_of_each(packets, model)
    lossy = [minutes_of_each(heard(packets, loss, 1, rng), model) for loss in (0.13, 0.3) * 3]
    assert abs(np.mean(lossy, axis=0) - lossless).max() < 0.025 * lossless.sum()


def test_one_slow_file_does_not_cost_the_model_rumination():
    data = herd()
    [chunk] = data.recordings[0].chunks
    slow = replace(chunk, times=chunk.times[::10], xyz=chunk.xyz[::10], rate_hz=1)
    data.recordings[0].chunks[0] = slow
    assert set(draw_training_set(data, 5).examples["chewing"].cows) == {"cow1", "cow2"}
