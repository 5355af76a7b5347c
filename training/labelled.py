"""Loads labelled recordings, from the public db-cow-walking data or from users' own files.

Samples without a label are kept, because a window is judged among its neighbours. Only the time
inside a recording's spans is for training and scoring.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gateway.behaviour.labels import Behaviour, CustomBehaviour, Placement
from gateway.errors import HerdgateError
from gateway.herd.identity import letters_of
from gateway.recordings.names import RUMINATION_FILE, files_in, placement_of
from gateway.recordings.reader import Chunk, RecordingFormat, read_recording
from gateway.recordings.times import EARLIEST_NUMBER_S, format_time
from training import labelled_clips as clips
from training.chewing_line import clear_cases
from training.labelled_intervals import (
    LABEL_GAP_S,
    LabelFile,
    intervals_in_label_column,
    is_label_file,
    read_label_file,
)
from training.labelled_spans import STANDARD, LabelInterval, Span, Vocabulary, merge_spans

Note = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class LabelOptions:
    """The user's options for reading labelled data."""

    placement: Placement = "neck"
    label_files: Sequence[Path] = ()
    meanings: Mapping[str, str] = field(default_factory=dict)  # a label: what it means, or ""
    behaviours: Mapping[str, str] = field(default_factory=dict)  # the user's own: what it counts as
    clock_offset_s: float = 0.0  # added to the times in label files
    find_rumination: bool | None = None  # None: only if no time is labelled ruminating
    credit: str = ""
    form: RecordingFormat = field(default_factory=RecordingFormat)


@dataclass(frozen=True, slots=True)
class Recording:
    """A record of all that one accelerometer sampled on one cow, with its labels."""

    cow: str
    chunks: list[Chunk]  # rising; a gap is a jump in time, within a chunk too
    spans: list[Span]  # rising, not overlapping, and only where there are samples
    sensor: str = ""
    primary: bool = True  # false for a collar's second sensor: to learn from, not to score twice


@dataclass(frozen=True, slots=True)
class LabelledData:
    """A set of labelled recordings from one placement."""

    recordings: list[Recording]
    placement: Placement
    custom_behaviours: dict[str, str]  # each with the standard behaviour that it counts as
    credit: str

    @property
    def cows(self) -> list[str]:
        """Returns the cows' names in order."""
        return sorted({recording.cow for recording in self.recordings})

    @property
    def behaviours(self) -> tuple[str, ...]:
        """Returns the behaviours that are labelled, the standard ones first."""
        named = {span.behaviour for each in self.recordings for span in each.spans}
        every = ("eating", "walking", "still", *self.custom_behaviours)
        return tuple(name for name in every if name in named)

    @property
    def customs(self) -> tuple[CustomBehaviour, ...]:
        """Returns the user's own behaviours as a model holds them."""
        own = self.custom_behaviours.items()
        return tuple(CustomBehaviour(name, Behaviour[standard.upper()]) for name, standard in own)

    @property
    def rumination_is_model_labelled(self) -> bool:
        """Returns whether any rumination label was made by a model."""
        return any(span.model_labelled for each in self.recordings for span in each.spans)

    @property
    def labelled_until(self) -> dict[str, float]:
        """Returns when each cow's last label ends."""
        return dict(sorted((each.cow, each.spans[-1].end) for each in self.recordings))


def load_labelled(
    paths: Iterable[Path], options: LabelOptions | None = None, *, note: Note = lambda message: None
) -> LabelledData:
    """Returns the labelled recordings in files and folders. `note` is told what is left out."""
    options = options or LabelOptions()
    vocabulary = Vocabulary(options.meanings, options.behaviours)
    named_labels = {path.resolve() for path in files_in(options.label_files)}
    files = defaultdict(list)
    for path in files_in([*paths, *options.label_files]):
        files[_kind(path, options, named_labels)].append(path)
    if others := files["other placement"]:
        other = placement_of(others[0]) or "neck"
        note(f"Left out {len(others)} files from the {other}; --placement {other} uses those.")
    if not files["clip"] and not files["recording"]:
        raise HerdgateError(
            f"There are no {options.placement} recordings among these files. A recording has the"
            " columns time, x, y and z."
        )

    label_files = [read_label_file(path, options.form, vocabulary) for path in files["labels"]]
    joined = clips.read_clips(files["clip"], files["rumination"], options.form, vocabulary, note)
    recordings = [_recording(note, *each) for each in joined]
    if files["recording"]:
        recordings += _own_recordings(files["recording"], label_files, options, vocabulary, note)
    recordings = [recording for recording in recordings if recording.spans]
    if not recordings:
        raise HerdgateError(
            "No samples have a label. Add a label column to the recordings, or give a file of"
            " cow,start,end,label with --labels."
        )

    find = options.find_rumination
    if find is None:
        find = not any(span.ruminating for recording in recordings for span in recording.spans)
    if find and options.placement == "neck":
        recordings = with_rumination_found(recordings, note)

    used = {span.behaviour for recording in recordings for span in recording.spans}
    for name in sorted(vocabulary.custom.keys() - used):
        note(f"No samples are labelled {name!r}, so the model will not know it.")
    public = any(recording.sensor for recording in recordings)
    return LabelledData(
        recordings,
        options.placement,
        {name: standard for name, standard in vocabulary.custom.items() if name in used},
        "; ".join(filter(None, [options.credit, clips.CREDIT if public else ""])),
    )


def with_rumination_found(recordings: list[Recording], note: Note) -> list[Recording]:
    """Model-labels only still time, and only where no label says whether she ruminates."""
    found = [(each, list(clear_cases(each.chunks, each.spans))) for each in recordings]
    counted = [span for each, spans in found if each.primary for span in spans]
    yes_s, no_s = (
        sum(span.end - span.start for span in counted if span.ruminating is answer)
        for answer in (True, False)
    )
    if not yes_s:
        return recordings
    note(
        f"Model-labelled {yes_s / 60:.0f} min of still time as ruminating and {no_s / 60:.0f} min"
        " as resting, by the rhythm of chewing. --no-find-rumination turns this off."
    )
    return [replace(each, spans=merge_spans([*each.spans, *spans])[0]) for each, spans in found]


def _kind(path: Path, options: LabelOptions, named_labels: set[Path]) -> str:
    if path.name == RUMINATION_FILE:
        return "rumination"
    if clips.is_clip(path):
        return "clip" if options.placement == "neck" else "other placement"
    if path.resolve() in named_labels or is_label_file(path, options.form):
        return "labels"
    return "recording" if placement_of(path) in (None, options.placement) else "other placement"


def _own_recordings(
    paths: Sequence[Path],
    label_files: Sequence[LabelFile],
    options: LabelOptions,
    vocabulary: Vocabulary,
    note: Note,
) -> Iterator[Recording]:
    chunks: dict[str, list[Chunk]] = defaultdict(list)
    intervals: dict[str, list[LabelInterval]] = defaultdict(list)
    for chunk in read_recording(paths, options.form, labelled=True, note=note):
        intervals[chunk.cow] += intervals_in_label_column(chunk)
        chunks[chunk.cow].append(replace(chunk, labels=None, postures=None))
    unmatched = []
    for file in label_files:
        for name, given in file.intervals.items():
            if cow := _match_cow(name, file, list(chunks)):
                intervals[cow] += _on_sensor_clock(given, file, chunks[cow], options.clock_offset_s)
            else:
                unmatched.append(
                    f"{file.path} has labels for cow {name}, but {_describe_cows(chunks)}."
                )
    if unmatched and not any(intervals.values()):
        raise HerdgateError(unmatched[0])
    for message in unmatched:
        note(message)

    _check_labels([interval for of_cow in intervals.values() for interval in of_cow], vocabulary)
    spans = {
        cow: [s for interval in of_cow for s in vocabulary.spans(interval)]
        for cow, of_cow in intervals.items()
    }
    # Observers who never noted rumination called it resting.
    if not any(span.ruminating for of_cow in spans.values() for span in of_cow):
        for of_cow in spans.values():
            of_cow[:] = [
                s._replace(ruminating=None) if s.behaviour == "still" else s for s in of_cow
            ]

    recordings = [_recording(note, of_cow, spans[cow]) for cow, of_cow in chunks.items()]
    nothing = not any(recording.spans for recording in recordings)
    for recording in recordings:
        if recording.spans:
            yield recording
        elif any(span.behaviour for span in spans[recording.cow]):
            message = _mismatch_message(recording, spans[recording.cow])
            if any(file.by_observation_date for file in label_files):
                message += " In BORIS, an observation's date must be when its video begins."
            if nothing:
                raise HerdgateError(message)
            note(message)
        elif not nothing:
            note(f"Cow {recording.cow} has no labels and is left out.")


def _match_cow(name: str, file: LabelFile, cows: Sequence[str]) -> str | None:
    if name in cows:
        return name
    # Typed by hand or saved by a spreadsheet: another letter case, or no zeros in front.
    wanted = letters_of(name or file.named_after).lstrip("0")
    alike = [cow for cow in cows if letters_of(cow).lstrip("0") == wanted]
    if len(alike) == 1 or (not name and len(cows) == 1):
        return (alike or cows)[0]
    if not name:
        raise HerdgateError(f"{file.path} needs a cow column: {_describe_cows(cows)}.")
    return None


def _describe_cows(cows: Collection[str]) -> str:
    return "the recordings are of " + ", ".join(list(cows)[:10]) + ", ..." * (len(cows) > 10)


def _on_sensor_clock(
    intervals: Sequence[LabelInterval], file: LabelFile, chunks: Sequence[Chunk], offset_s: float
) -> list[LabelInterval]:
    first = chunks[0]
    if file.from_start:  # unless the recording counts from a start of its own
        offset_s += first.times[0] if first.times[0] >= EARLIEST_NUMBER_S else 0
    elif file.has_zone != (first.zone is not None):
        raise HerdgateError(
            f"The times in {file.path} have {'a' if file.has_zone else 'no'} UTC offset, unlike"
            f" those of cow {first.cow}'s recording. Give the zone of those without one with"
            " --timezone."
        )
    return [
        interval._replace(start=interval.start + offset_s, end=interval.end + offset_s)
        for interval in intervals
    ]


def _check_labels(intervals: Sequence[LabelInterval], vocabulary: Vocabulary) -> None:
    words = {word for interval in intervals for word in (interval.label, interval.posture)}
    if unknown := sorted(word for word in words if not vocabulary.knows(word)):
        one = unknown[0]
        raise HerdgateError(
            f"These labels mean nothing yet: {', '.join(map(repr, unknown[:20]))}. Say what each"
            f' means (--label "{one}=eating"), leave it out (--label "{one}="), or learn it as'
            f' a behaviour of your own (--behaviour "{one}=resting"). The standard behaviours are'
            f" {', '.join(STANDARD)}."
        )


def _recording(
    note: Note, chunks: list[Chunk], spans: Iterable[Span], sensor: str = "", primary: bool = True
) -> Recording:
    cow = chunks[0].cow
    flat, contradicted_s = merge_spans(spans)
    if contradicted_s and primary:
        note(f"Left out {contradicted_s:.0f} s of cow {cow} for which two labels disagree.")
    times = np.concatenate([chunk.times for chunk in chunks])
    period_s = 1 / min(chunk.rate_hz for chunk in chunks)
    gaps = np.flatnonzero(np.diff(times) > LABEL_GAP_S + period_s)
    starts, ends = times[np.r_[0, gaps + 1]], times[np.r_[gaps, -1]] + period_s
    sampled = [
        span._replace(start=max(span.start, float(starts[at])), end=min(span.end, float(ends[at])))
        for span in flat
        for at in range(ends.searchsorted(span.start, "right"), starts.searchsorted(span.end))
    ]
    return Recording(cow, chunks, sampled, sensor, primary)


def _mismatch_message(recording: Recording, spans: Sequence[Span]) -> str:
    first, last = recording.chunks[0], recording.chunks[-1]
    labelled, recorded = (
        " to ".join(format_time(round(time), first.zone) for time in times)
        for times in (
            (min(span.start for span in spans), max(span.end for span in spans)),
            (first.times[0], last.times[-1]),
        )
    )
    return (
        f"Cow {recording.cow}'s labels ({labelled}) fit none of her samples ({recorded})."
        " Check --timezone and --clock-offset."
    )
