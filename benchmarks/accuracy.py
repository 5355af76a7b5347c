"""Prints the figures in docs/researcher/accuracy.md: python -m benchmarks.accuracy DATA

DATA holds neck/ (db-cow-walking and its rumination spans) and leg/ (cow01.csv, cow01-lying.csv).
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import resample_poly
from scipy.spatial.transform import Rotation

from gateway.behaviour.evidence import context_evidence, dense_evidence, smooth_evidence
from gateway.behaviour.input_kind import InputSeries
from gateway.behaviour.input_kinds import input_kind
from gateway.behaviour.labels import Behaviour, Labels, Placement, Posture
from gateway.behaviour.sparse import SPARSE, thinned
from gateway.behaviour.stream import Stream, label
from gateway.behaviour.windows import Floats, SampleRun, Times, split_at_gaps
from gateway.cli.output import print_table
from gateway.recordings.reader import Chunk, read_recording
from training.evaluation import Evaluation, evaluate
from training.examples import draw_training_set
from training.families import COMPARED, EXPORTED, NETWORK, SVM, input_family
from training.fitting import Fitter
from training.input_examples import draw_input_training_set
from training.labelled import LabelledData, Recording, load_labelled, with_rumination_found
from training.labelled_spans import merge_spans

Change = Callable[[Chunk], Chunk]
DAY_MIN = (300, 40, 1100)  # eating, walking and still
rng = np.random.default_rng(0)


def clips(chunk: Chunk) -> Iterator[tuple[Times, Floats]]:
    """Yields the times and samples between a chunk's gaps."""
    gaps = np.flatnonzero(np.diff(chunk.times) > 1.5 / chunk.rate_hz) + 1
    return zip(np.split(chunk.times, gaps), np.split(chunk.xyz, gaps), strict=True)


def turned(chunk: Chunk) -> Chunk:
    """Returns the chunk with the sensor turned another way after every gap."""
    parts = [Rotation.random(rng=rng).apply(xyz) for _, xyz in clips(chunk)]
    return replace(chunk, xyz=np.concatenate(parts, dtype=np.float32))


def slipping(chunk: Chunk) -> Chunk:
    """Returns the chunk with the collar slipping right round in ten minutes."""
    slip = Rotation.from_rotvec(np.outer(chunk.times % 600 / 600 * 2 * np.pi, [0, 1, 0]))
    return replace(chunk, xyz=slip.apply(chunk.xyz).astype(np.float32))


def faster(rate_hz: int, linear: bool = False, lost: float = 0) -> Change:
    """Returns a change that raises the rate, and may lose a share of the packets."""

    def change(chunk: Chunk) -> Chunk:
        all_times, all_xyz = [], []
        for times, xyz in clips(chunk):
            new = times[0] + np.arange((len(times) - 1) * rate_hz // 10 + 1) / rate_hz
            if linear:
                all_xyz.append(np.transpose([np.interp(new, times, axis) for axis in xyz.T]))
            else:
                all_xyz.append(resample_poly(xyz, rate_hz, 10, padtype="mean")[: len(new)])
            all_times.append(new)
        times, xyz = np.concatenate(all_times), np.concatenate(all_xyz, dtype=np.float32)
        heard = np.repeat(rng.random(len(times)) >= lost, 5)[: len(times)]
        return replace(chunk, times=times[heard], xyz=xyz[heard], rate_hz=rate_hz)

    return change


def slower(step: int) -> Change:
    """Returns a change that keeps one sample in `step`."""
    return lambda c: replace(c, times=c.times[::step], xyz=c.xyz[::step], rate_hz=c.rate_hz / step)


def beacon(period_s: float) -> Change:
    """Returns a change that keeps a sample in that period, and loses a fifth of those."""
    return lambda c: Chunk(c.cow, *thinned(InputSeries(c.times, c.xyz, c.rate_hz), rng, period_s))


def scaled(by: float) -> Change:
    """Returns a change that multiplies every reading."""
    return lambda chunk: replace(chunk, xyz=chunk.xyz * np.float32(by))


def saved_in(units_per_g: float, decimals: int) -> Change:
    """Returns a change that passes the samples through a file that does not name its unit."""

    def change(chunk: Chunk) -> Chunk:
        axes = dict(zip("xyz", (chunk.xyz * units_per_g).round(decimals).T, strict=True))
        with tempfile.TemporaryDirectory() as folder:
            pl.DataFrame({"time": chunk.times, **axes}).write_csv(Path(folder, "cow.csv"))
            read = [part.xyz for part in read_recording([Path(folder, "cow.csv")])]
        return replace(chunk, xyz=np.concatenate(read))

    return change


CHANGES: dict[str, Change] = {
    "as recorded": lambda chunk: chunk,
    "turned at random": turned,
    "slipping": slipping,
    "in whole mg": saved_in(1000, 0),
    "in m/s2": saved_in(9.80665, 2),
    "reading a fifth too low": scaled(0.8),
    "reading a fifth too high": scaled(1.2),
    "25 Hz, polyphase": faster(25),
    "25 Hz, linear": faster(25, linear=True),
    "100 Hz, polyphase": faster(100),
    "25 Hz, 30 % of packets lost": faster(25, lost=0.3),
    "5 Hz": slower(2),
    "2 Hz": slower(5),
}


def joined(chunks: list[Chunk]) -> Chunk:
    """Returns the chunks as one."""
    times, xyz = np.concatenate([c.times for c in chunks]), np.concatenate([c.xyz for c in chunks])
    return replace(chunks[0], times=times, xyz=xyz)


def longest_motionless_s(chunk: Chunk, placement: Placement) -> int:
    """Returns the longest time for which a sensor on a cow looked like one on the floor."""
    rate_hz, kind = chunk.rate_hz, input_kind(chunk.rate_hz, 3, placement)
    gap_s = kind.max_gap_s(rate_hz) if kind else None
    window_s, tables = kind.window_s if kind else 5, []
    for part in split_at_gaps(chunk.times, chunk.xyz, rate_hz, -np.inf, gap_s):
        run = SampleRun.whole(*part, rate_hz)
        if kind and (context := run.cut_with_context(window_s, kind.reach_s(rate_hz))):
            tables.append(context_evidence(context, kind, rate_hz, placement, None))
        elif not kind and (windows := run.cut(window_s)):
            tables.append(dense_evidence(windows, window_s, rate_hz, None))
    motionless = smooth_evidence(tables, window_s, placement, None, kind)[0].motionless_ahead_s
    runs = (len(list(run)) for holds, run in groupby(motionless, bool) if holds)
    return window_s * max(runs, default=0)


def lost_at_first_hearing(chunks: list[Chunk]) -> dict[str, object]:
    """Returns how often and for how long a cow counts as an unworn collar, wherever she starts."""
    lost_s = []
    for chunk in chunks:
        for times, xyz in split_at_gaps(chunk.times, chunk.xyz, chunk.rate_hz, -np.inf, 20):
            for start in np.arange(times[0], times[-1] - 60, 30):
                heard = slice(*times.searchsorted([start, start + 900]))
                labels = labels_of([replace(chunk, times=times[heard], xyz=xyz[heard])], "neck")
                lost_s.append(labels.seconds[labels.behaviour == Behaviour.OFF_COW].sum())
    return {"percent_of_starts": 100 * np.mean(np.array(lost_s) > 0), "longest_s": max(lost_s)}


def first_hearing(folder: Path) -> None:
    """Prints what a cow loses before her collar has first stirred."""
    worn = [joined(r.chunks) for r in load_labelled([folder]).recordings if r.primary]
    changes = {"10 Hz": slower(1), "5 Hz": slower(2), "2 Hz": slower(5), "beacon": beacon(2.6)}
    show([{"neck": n, **lost_at_first_hearing(list(map(c, worn)))} for n, c in changes.items()])


def from_public_data_alone(data: LabelledData) -> LabelledData:
    """Returns the data with the rumination that training finds in place of the given spans."""
    bare = [
        replace(
            r,
            spans=merge_spans(
                s._replace(ruminating=None) if s.model_labelled else s for s in r.spans
            )[0],
        )
        for r in data.recordings
    ]
    return replace(data, recordings=with_rumination_found(bare, lambda message: None))


def show(rows: list[dict[str, object]]) -> None:
    """Prints rows as a table."""
    cells = [[round(v, 3) if isinstance(v, float) else v for v in row.values()] for row in rows]
    print_table(list(rows[0]), cells)
    print(flush=True)


def shares(evaluation: Evaluation) -> dict[str, float]:
    """Returns the share of the time that was reported as each behaviour."""
    seconds = evaluation.behaviour.seconds
    reported = seconds.sum(axis=0) / seconds.sum()
    return {f"{name}_share": reported[at] for at, name in enumerate(evaluation.behaviours)}


def neck(folder: Path) -> None:
    """Prints the figures for neck collars."""
    data = load_labelled([folder])
    fitter = Fitter(draw_training_set(data, 5))
    show([{"model": f.name, **evaluate(fitter, f).summary()} for f in (*EXPORTED, *COMPARED)])

    scored = evaluate(fitter, NETWORK)
    still = Evaluation(scored.behaviours, [o for o in scored.outcomes if o.behaviour == "still"])
    scores = {name: scored.behaviour.scores(name) for name in scored.behaviours}
    scores["ruminating (model-labelled)"] = scored.rumination.scores("ruminating")
    scores["lying"] = scored.posture.scores("lying")
    scores["lying, in still time"] = still.posture.scores("lying")
    show([{"network": name, **each._asdict()} for name, each in scores.items()])
    show([{"cow": cow, "macro_f1": own.behaviour.macro_f1} for cow, own in scored.by_cow().items()])

    # The clips hold far more walking than a day does, so weigh each behaviour's errors as in a day.
    seconds = scored.behaviour.seconds
    reported_min = DAY_MIN @ (seconds / seconds.sum(axis=1, keepdims=True))
    day = zip(scored.behaviours, DAY_MIN, reported_min, strict=False)
    show(
        [
            {"a day": name, "true_min": true, "said_min": round(reported)}
            for name, true, reported in day
        ]
    )

    sensors: dict[str, list[Recording]] = {
        name: [replace(r, chunks=list(map(change, r.chunks))) for r in data.recordings if r.primary]
        for name, change in CHANGES.items()
    }
    sensors["second accelerometer"] = [r for r in data.recordings if not r.primary]
    changed = {name: evaluate(fitter, NETWORK, recordings) for name, recordings in sensors.items()}
    show([{"signal": name, **each.summary(), **shares(each)} for name, each in changed.items()])

    rebuilt = Fitter(draw_training_set(from_public_data_alone(data), 5))
    summary = evaluate(rebuilt, SVM, sensors["as recorded"]).summary()
    show([{"model": "svm, finding rumination by itself", **summary}])
    worn = [joined(r.chunks) for r in data.recordings]
    motionless = {
        f"{10 // step} Hz": max(longest_motionless_s(slower(step)(each), "neck") for each in worn)
        for step in (1, 2, 5)
    }
    show([{"neck": rate, "longest_motionless_s": seconds} for rate, seconds in motionless.items()])


def beacons(folder: Path) -> None:
    """Prints the figures for a neck's sparse samples, each rate thinned three times over."""
    data = load_labelled([folder])
    training_set = draw_input_training_set(data, SPARSE)
    assert training_set
    fitter, rows = Fitter(training_set), []
    pairs = [
        p for p in zip(data.recordings, training_set.data.recordings, strict=True) if p[0].primary
    ]
    for period_s in (1, 2.6, 5, 10):
        sparse = [
            replace(usual, chunks=list(map(beacon(period_s), full.chunks)))
            for full, usual in pairs * 3
        ]
        summary = evaluate(fitter, input_family(SPARSE), sparse).summary()
        means = [
            quarter_activity(full, thin) for (full, _), thin in zip(pairs * 3, sparse, strict=True)
        ]
        full_mg, sparse_mg = np.hstack(means)
        motionless = [longest_motionless_s(joined(each.chunks), "neck") for each in sparse]
        rows.append(
            {
                "neck beacon, s": period_s,
                **summary,
                "activity_r": np.corrcoef(full_mg, sparse_mg)[0, 1],
                "activity_ratio": sparse_mg.sum() / full_mg.sum(),
                "longest_motionless_s": max(motionless),
            }
        )
    show(rows)


def quarter_activity(full: Recording, sparse: Recording) -> np.ndarray:
    """Returns two rows: each one's activity in the quarter-hours of which both saw two minutes."""
    sums = []
    for recording in (full, sparse):
        labels = labels_of(recording.chunks, "neck")
        quarter = ((labels.start - full.chunks[0].times[0] // 900 * 900) // 900).astype(int)
        count = int((full.chunks[-1].times[-1] - full.chunks[0].times[0]) // 900) + 3
        seconds = np.bincount(quarter, labels.seconds, count)
        sums.append((np.bincount(quarter, labels.seconds * labels.activity, count), seconds))
    total, seconds = np.array(sums).transpose(1, 0, 2)
    seen = seconds.min(axis=0) >= 120
    return np.asarray(total[:, seen] / seconds[:, seen])


def labels_of(chunks: list[Chunk], placement: Placement) -> Labels:
    """Returns what the signal path finds without a model."""
    stream = Stream(placement)
    for chunk in chunks:
        stream.feed(chunk.times, chunk.xyz, chunk.rate_hz)
    stream.end()
    return label([stream], {})[0]


def leg(folder: Path) -> None:
    """Prints the figures for leg tags."""
    chunk = joined(list(read_recording([folder / "cow01.csv"])))
    bouts = pl.read_csv(folder / "cow01-lying.csv", try_parse_dates=True)
    starts, ends = (bouts[column].dt.epoch("s").to_numpy() for column in ("start", "end"))
    lying = ((chunk.times[:, None] >= starts) & (chunk.times[:, None] < ends)).any(axis=1)
    x_up = replace(chunk, xyz=chunk.xyz[:, [1, 2, 0]])
    rows: list[dict[str, object]] = []
    for name, worn in {
        "as recorded": chunk,
        "1 Hz": slower(5)(chunk),
        "upside down": replace(chunk, xyz=chunk.xyz * np.float32([-1, -1, 1])),
        "x up": x_up,
        **{f"beacon, {s} s, try {n}": beacon(s)(chunk) for s in (2.6, 60) for n in range(5)},
        **{f"beacon, {s} s, x up": beacon(s)(x_up) for s in (2.6, 60)},
    }.items():
        labels = labels_of([worn], "leg")
        window = (labels.start.searchsorted(chunk.times, "right") - 1).clip(min=0)
        into_s = chunk.times - labels.start[window]
        observed = (into_s >= 0) & (into_s < labels.seconds[window])
        reported = labels.posture[window]
        agreement = np.mean(
            observed & (reported == np.where(lying, Posture.LYING, Posture.STANDING))
        )
        edges = chunk.times[np.flatnonzero(np.diff(reported == Posture.LYING, prepend=False))]
        off_s = abs(edges[:, None] - np.r_[starts, ends]).min(axis=0).max()
        found = {"bouts": len(edges[::2]), "true_bouts": len(starts), "worst_edge_s": off_s}
        found["longest_motionless_s"] = longest_motionless_s(worn, "leg")
        rows.append({"leg": name, "agreement_percent": 100 * agreement, **found})
    show(rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    neck(Path(sys.argv[1], "neck"))
    beacons(Path(sys.argv[1], "neck"))
    leg(Path(sys.argv[1], "leg"))
    first_hearing(Path(sys.argv[1], "neck"))
