import os
from datetime import UTC
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from gateway.errors import HerdgateError
from gateway.recordings.reader import RecordingFormat
from gateway.recordings.writer import RecordingFolder, label_row
from tests.support.sample_files import START, lines, save, stamp, wobble
from tests.support.signals import neck
from training.labelled import LabelOptions, load_labelled
from training.labelled_options import DataArgument, with_label_options
from training.labelled_spans import Span, merge_spans

TIMES, XYZ = wobble(600)
EATING, WALKING = ("eating", False, False, False), ("walking", False, False, False)


def spans(recording):
    return [(round(s.start - START, 2), round(s.end - START, 2), *s[2:]) for s in recording.spans]


def with_intervals(folder, *rows, header="cow,start,end,label", ending="Z", **options):
    save(folder / "Daisy.csv", lines(TIMES, XYZ))
    rows = [
        f"{cow},{stamp(START + start, ending)},{stamp(START + end, ending)},{label}"
        for cow, start, end, label in rows
    ]
    save(folder / "seen.csv", rows, header)
    return load_labelled([folder], LabelOptions(**options))


def test_a_label_column_leaves_unlabelled_time_out(tmp_path):
    labels = np.repeat(["Grazing", "", "W", "Lying-Ruminating", "resting", "other"], 100)
    path = save(tmp_path / "a.csv", lines(TIMES, XYZ * 1000, labels), "time,x,y,z,Behavior")
    (recording,) = load_labelled([path], LabelOptions(meanings={"w": "walking"})).recordings
    assert spans(recording) == [
        (0, 10, *EATING),
        (20, 30, *WALKING),
        (30, 40, "still", True, True, False),
        (40, 50, "still", False, None, False),
    ]
    np.testing.assert_allclose(recording.chunks[0].xyz, XYZ, atol=1e-4)


def test_a_loggers_activity_index_is_no_label(tmp_path):
    save(tmp_path / "a.csv", lines(TIMES, XYZ, "17"), "time,x,y,z,activity")
    save(tmp_path / "labels.csv", ["0,10,eating"], "start,end,label")
    assert spans(load_labelled([tmp_path]).recordings[0]) == [(0, 10, *EATING)]


def test_overlapping_intervals_add_up_or_cancel(tmp_path):
    data = with_intervals(
        tmp_path,
        ("daisy", 0, 40, "standing"),
        ("Daisy", 10, 30, "eating"),
        ("Daisy", 20, 30, "walking"),
        ("Daisy", 50, 900, "ruminating"),
    )
    assert spans(data.recordings[0]) == [
        (0, 10, "still", None, False, False),
        (10, 20, *EATING),
        (20, 30, None, None, False, False),
        (30, 40, "still", None, False, False),
        (50, 60, "still", True, None, False),
    ]


def test_resting_says_nothing_of_rumination_if_nobody_noted_any(tmp_path):
    data = with_intervals(tmp_path, ("Daisy", 0, 10, "resting"))
    assert spans(data.recordings[0]) == [(0, 10, "still", None, None, False)]


def test_own_behaviours_and_a_clock_offset(tmp_path):
    data = with_intervals(
        tmp_path,
        ("Daisy", 100, 110, "Lame_Walking"),
        behaviours={"lame walking": "walking", "drinking": "resting"},
        clock_offset_s=-95,
    )
    assert spans(data.recordings[0]) == [(5, 15, "lame walking", False, False, False)]
    assert data.custom_behaviours == {"lame walking": "walking"}


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (("Daisy", 0, 9, "drinking"), {}, 'mean nothing yet.*--behaviour "drinking=resting"'),
        (("Daisy", 0, 9, "G"), {"meanings": {"G": "munching"}}, "a label can mean"),
        (("Daisy", 0, 9, "G"), {"behaviours": {"G": "flying"}}, "cannot count as"),
        (("Daisy", 9, 0, "eating"), {}, "line 2: end .* is before the start"),
        (("Daisy", 3600, 3609, "eating"), {}, "fit none of her samples.*--clock-offset"),
        (("Daisy", 0, 9, "eating"), {"ending": ""}, "no UTC offset.*--timezone"),
        (("Daisy", 0, 9, "eating"), {"header": "cow,start,end,what"}, "--column label=HEADING"),
        (("Daisy", 0, 9, "eating"), {"placement": "leg", "meanings": {"eating": ""}}, "No samples"),
        (("Peggy", 0, 9, "eating"), {}, "labels for cow Peggy, but the recordings are of Daisy"),
    ],
)
def test_mistakes_are_named(tmp_path, row, options, message):
    with pytest.raises(HerdgateError, match=message):
        with_intervals(tmp_path, row, **options)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date;Start;End;Behaviour", "15.05.2024;10:00:05;10:00:35;eating"),
        ("Time,Duration (min),Activity", "2024-05-15 10:00:05,0.5,eating"),
        ("Start (s),Stop (s),Behavior", "5,35,eating"),
    ],
)
def test_forms_of_a_label_file_named_after_its_cow(tmp_path, header, row):
    for cow in ("daisy", "peggy"):
        save(tmp_path / f"{cow}.csv", lines(TIMES, XYZ))
    save(tmp_path / "peggy_labels.csv", [row], header)
    data = load_labelled([tmp_path], LabelOptions(form=RecordingFormat(zone=UTC)))
    assert (data.cows, spans(data.recordings[0])) == (["peggy"], [(5, 35, *EATING)])


def test_a_taught_folder_reads_as_it_is(tmp_path):
    folder = RecordingFolder(tmp_path, 10**6)
    folder.add("=Bò 12", "neck", TIMES, XYZ, 10)
    folder.add("=Bò 12", "leg", *wobble(600, seed=1), 10)
    folder.flush()
    folder.replace_labels([], [label_row("=Bò 12", START, START + 20, "ruminating", "lying")])
    folder.replace_labels(
        [], [label_row("=Bò 12", START + 30, START + 40, "drinking", counts_as="resting")]
    )
    data = load_labelled([tmp_path])
    assert (data.cows, data.custom_behaviours) == (["=Bò 12"], {"drinking": "resting"})
    assert spans(data.recordings[0]) == [
        (0, 20, "still", True, True, False),
        (30, 40, "drinking", False, None, False),
    ]


def test_the_public_layout_with_rumination_beside_it(tmp_path):
    header = "Time," + ",".join(f"{s}_A{axis}" for s in ("BNO055", "MPU9250") for axis in "XYZ")
    for name, rows, day, gain in (
        ("Grazing/1_Grazing_7_20240515_100000", slice(0, 201), 0, 1),
        ("Resting/2_Resting_7_20240515_100020", slice(200, 501), 0, 1),
        ("Others/3_Licking_7_20240515_100050", slice(500, 600), 0, 1),
        ("Walking/4_Walking_7_20240516_100000", slice(0, 101), 1, 7.7),
    ):
        both = np.c_[XYZ, XYZ * gain][rows] * 9.80665
        clip = lines(TIMES[rows] + day * 86_400, both, ending="")
        save(tmp_path / "db-cow-walking" / f"{name}.csv", clip, header)
    save(
        tmp_path / "rumination-model-labelled.csv",
        ["Resting/2_Resting_7_20240515_100020.csv,7,10,30,True"],
        "path,cow,from_s,to_s,ruminating",
    )
    expected = [
        (0, 20, *EATING),
        (20, 30, "still", None, True, False),
        (30, 50, "still", True, True, True),
    ]
    for folder in (tmp_path, tmp_path / "db-cow-walking"):
        data = load_labelled([folder])
        first, second = data.recordings
        assert (first.sensor, first.primary, spans(first)) == ("MPU9250", True, expected)
        assert (second.primary, spans(second)) == (False, [*expected, (86_400, 86_410, *WALKING)])
        assert sum(len(chunk.times) for chunk in first.chunks) == 600
        assert "Morales-Vargas" in data.credit


def still_cow(tmp_path, *labels):
    """A minute each of chewing, rest, chewing and rest."""
    xyz = neck(*[("ruminating", 60), ("resting", 60)] * 2)
    times = START + np.arange(len(xyz)) / 10
    rows = [
        f"{t:.1f},{x},{y},{z},{labels[int(t - START) // 60]}"
        for t, (x, y, z) in zip(times, xyz, strict=True)
    ]
    (tmp_path / "daisy.csv").write_text("\n".join(["time,x,y,z,label", *rows]))
    return [tmp_path]


def rumination(data):
    return [(span.ruminating, span.model_labelled) for span in data.recordings[0].spans]


def test_rumination_that_nobody_noted_is_model_labelled_in_still_time_only(tmp_path):
    paths, notes = still_cow(tmp_path, "still", "still", "eating", "still"), []
    found = rumination(load_labelled(paths, note=notes.append))
    assert found == [(True, True), (False, True), (False, False), (False, True)]
    assert "Model-labelled 1 min of still time as ruminating" in notes[0]
    unasked = load_labelled(paths, LabelOptions(find_rumination=False))
    assert rumination(unasked) == [(None, False), (False, False), (None, False)]


def test_a_users_own_rumination_labels_win_over_the_chewing_line(tmp_path):
    paths = still_cow(tmp_path, "resting", "ruminating", "still", "still")
    own = [(False, False), (True, False)]
    assert rumination(load_labelled(paths)) == [*own, (None, False)]
    asked = load_labelled(paths, LabelOptions(find_rumination=True))
    assert rumination(asked) == [*own, (True, True), (False, True)]


def test_users_own_clips_in_the_public_layout(tmp_path):
    save(tmp_path / "1_Walking_7_20240515_100000.csv", lines(TIMES[:101], XYZ[:101]))
    data = load_labelled([tmp_path], LabelOptions(credit="Hill Farm"))
    assert (data.credit, spans(data.recordings[0])) == ("Hill Farm", [(0, 10, *WALKING)])


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9), st.sampled_from(["eating", "still"])))
)
def test_a_timeline_keeps_exactly_the_undisputed_time(told):
    flat, _ = merge_spans(Span(start, start + length, name) for start, length, name in told)
    assert all(one.end <= next_one.start for one, next_one in pairwise(flat))
    for second in range(40):
        names = [*{name for start, length, name in told if start <= second < start + length}]
        found = [span.behaviour for span in flat if span.start <= second < span.end]
        assert found == (names if len(names) == 1 else [])


def test_the_command_line_options_reach_a_command():
    app, seen = typer.Typer(), []

    @app.command()
    @with_label_options
    def export(data: DataArgument, window: int = 5, *, options: LabelOptions):
        seen.extend([data, window, options])

    arguments = "a --window 9 --label G=eating --units m/s² --column label=Act --clock-offset -2"
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    form = RecordingFormat({"label": "Act"}, units="m/s²")
    assert seen == [
        [Path("a")],
        9,
        LabelOptions(meanings={"G": "eating"}, clock_offset_s=-2, form=form),
    ]


@pytest.mark.skipif("HERDGATE_REAL_DATA" not in os.environ, reason="needs the real data")
def test_the_real_cows():
    data = load_labelled([Path(os.environ["HERDGATE_REAL_DATA"], "neck")])
    assert (len(data.cows), len(data.recordings)) == (8, 16)
    assert all(s.model_labelled for r in data.recordings for s in r.spans if s.ruminating)
