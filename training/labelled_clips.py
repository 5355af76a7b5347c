"""Reads the public db-cow-walking data, whose files are named number_label_cow_date_time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gateway.herd.days import DAY_S
from gateway.recordings.names import CLIP, RUMINATION_FILE, cow_of, stem_of
from gateway.recordings.reader import Chunk, RecordingFormat, read_recording
from gateway.recordings.sample_file import SAMPLE_COLUMNS
from gateway.recordings.table import Table
from gateway.recordings.times import format_time
from training.labelled_spans import LabelInterval, Span, Vocabulary

CREDIT = (
    "db-cow-walking, recorded and labelled by Morales-Vargas et al. 2025"
    " (doi:10.3389/fvets.2025.1630083, github.com/WASP-lab/db-cow-walking)"
)
SENSORS = ("MPU9250", "BNO055")  # each collar has both; published scores are on the first
# The authors' Resting borders on LyingDown and Rising. They did not label rumination.
MEANINGS = {
    "Grazing": "eating",
    "Walking": "walking",
    "Resting": "lying still",
    "Standing": "standing still",
}


def is_clip(path: Path) -> bool:
    """Says whether a file is named like a clip."""
    return bool(CLIP.fullmatch(stem_of(path)))


def read_clips(
    clips: Sequence[Path],
    rumination_files: Sequence[Path],
    form: RecordingFormat,
    vocabulary: Vocabulary,
    note: Callable[[str], None],
) -> Iterator[tuple[list[Chunk], list[Span], str, bool]]:
    """Yields for each cow and sensor her samples, their labels, its name and if it is first."""
    beside = {folder / RUMINATION_FILE for clip in clips for folder in clip.resolve().parents[:3]}
    named = {path.resolve() for path in rumination_files}
    rumination = _read_rumination(sorted(named | set(filter(Path.is_file, beside))))
    by_cow = defaultdict(list)
    for clip in clips:
        by_cow[cow_of(clip)].append(clip)

    for cow, cow_clips in sorted(by_cow.items()):
        spans = [span for clip in cow_clips for span in _labels(clip, form, rumination, vocabulary)]
        for number, (sensor, its_form) in enumerate(_sensors(cow_clips[0], form).items()):
            chunks = list(read_recording(cow_clips, its_form, note=note))
            if wrong := _misscaled_days(chunks):
                days = ", ".join(format_time(day * DAY_S, None)[:10] for day in wrong)
                name = sensor or "sensor"
                note(f"Left out cow {cow}'s {name} on {days}: it does not read 1 g at rest.")
                chunks = [
                    replace(chunk, times=chunk.times[kept], xyz=chunk.xyz[kept])
                    for chunk in chunks
                    if (kept := ~np.isin(chunk.times // DAY_S, wrong)).any()
                ]
            if chunks:
                yield chunks, spans, sensor, number == 0


def _sensors(clip: Path, form: RecordingFormat) -> dict[str, RecordingFormat]:
    """Returns each sensor's format. Users' own clips have one sensor, with the usual columns."""
    wanted = {"time": SAMPLE_COLUMNS["time"], **{sensor: [f"{sensor}_Ax"] for sensor in SENSORS}}
    found = {} if "x" in form.columns else Table(clip, wanted, logged=True).columns
    return {
        sensor: replace(form, columns={axis: f"{sensor}_A{axis}" for axis in "xyz"}, units="m/s2")
        for sensor in SENSORS
        if sensor in found
    } or {"": form}


def _labels(
    clip: Path, form: RecordingFormat, rumination: dict[str, list[Span]], vocabulary: Vocabulary
) -> list[Span]:
    label = clip.stem.split("_")[1]
    meaning = label if vocabulary.is_defined(label) else MEANINGS.get(label, "")
    table = Table(clip, {"time": SAMPLE_COLUMNS["time"]}, ["time"], form, logged=True)
    times = np.concatenate(
        [np.zeros(0), *(block.times("time", form.zone) for block in table.blocks())]
    )
    if np.isnan(times).all():
        return []
    # Neighbouring clips share their last and first sample, so a clip ends at its last.
    start, end = float(np.nanmin(times)), float(np.nanmax(times))
    return vocabulary.spans(LabelInterval(start, end, meaning)) + [
        span._replace(start=start + span.start, end=min(start + span.end, end))
        for span in rumination.get(clip.name, ())
        if start + span.start < end
    ]


def _read_rumination(paths: Sequence[Path]) -> dict[str, list[Span]]:
    """Returns the spans of rumination by the clip's name, in seconds from its start."""
    spans = defaultdict(list)
    columns = ("path", "from_s", "to_s", "ruminating")
    for path in paths:
        for block in Table(path, dict.fromkeys(columns, ()), columns).blocks():
            starts, ends = block.numbers("from_s").tolist(), block.numbers("to_s").tolist()
            for row, (clip, answer) in enumerate(
                zip(block.text("path"), block.text("ruminating"), strict=True)
            ):
                ruminating = {"true": True, "false": False}.get(answer.lower())
                if ruminating is None:
                    raise block.error(row, "ruminating", "{cell} must be True or False.")
                if not 0 <= starts[row] < ends[row]:
                    raise block.error(row, "to_s", "{cell} must be later than from_s.")
                span = Span(starts[row], ends[row], ruminating=ruminating, model_labelled=True)
                spans[Path(clip).name].append(span)
    return spans


def _misscaled_days(chunks: Sequence[Chunk]) -> list[float]:
    days = np.concatenate([chunk.times for chunk in chunks]) // DAY_S
    lengths = np.linalg.norm(np.concatenate([chunk.xyz for chunk in chunks]), axis=1)
    return [
        day for day in np.unique(days).tolist() if not 0.5 < np.median(lengths[days == day]) < 2
    ]
