"""Labels one cow's recording window by window, by the daemon's own signal path."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.bundle import Bundle
from gateway.behaviour.digest_features import gravity_g
from gateway.behaviour.input_kinds import input_kind
from gateway.behaviour.labels import (
    FIRST_CUSTOM_CODE,
    Behaviour,
    CustomBehaviour,
    Labels,
    Placement,
    Visibility,
)
from gateway.behaviour.stream import Stream, label
from gateway.herd.track import IS_OBSERVED
from gateway.recordings.reader import Chunk

#: A labelled window, or a run of them. `z_g` is a sample of that axis from within it.
WINDOW = np.dtype(
    [
        ("start", "f8"),
        ("seconds", "i4"),
        *((name, "u1") for name in ("behaviour", "posture", "visibility")),
        *((name, "f4") for name in ("confidence", "activity", "z_g")),
    ]
)
LabelledWindows = NDArray[np.void]

# What the user is told about time for which the sensor gave no answer.
_LEFT_OUT = {
    Behaviour.UNOBSERVED: "had too few samples, and is left out",
    Behaviour.FROZEN: "is left out: the sensor was frozen",
    Behaviour.OFF_COW: "is left out: the sensor lay motionless, as if off the cow",
    Behaviour.SATURATED: "is left out: the sensor was at the end of its range",
    Behaviour.MISSCALED: "is left out: the sensor did not read 1 g at rest"
    " (it must include gravity)",
}


@dataclass(frozen=True, slots=True)
class LabelledCow:
    """A cow with the windows in which she was observed, in order of time."""

    name: str
    zone: tzinfo | None  # None if her times are a wall clock's
    placement: Placement
    model: str
    customs: dict[int, CustomBehaviour]
    windows: LabelledWindows
    notes: list[str]


def custom_behaviours(model: Bundle | None) -> dict[int, CustomBehaviour]:
    """Returns by code the behaviours that a model has beyond the standard ones."""
    return dict(enumerate(model.custom_behaviours if model else (), FIRST_CUSTOM_CODE))


def behaviour_names(customs: dict[int, CustomBehaviour]) -> dict[int, str]:
    """Returns the name of each code of behaviour."""
    standard = {int(behaviour): behaviour.name.lower() for behaviour in Behaviour}
    return standard | {code: custom.name for code, custom in customs.items()}


def label_cow(
    name: str, chunks: Iterable[Chunk], placement: Placement, model: Bundle | None
) -> LabelledCow:
    """Returns the labels of a cow's samples, which are never all in memory."""
    stream, models = Stream(placement), {placement: model} if model else {}
    parts, rates, zone = [np.zeros(0, WINDOW)], set(), None
    recent: list[tuple[Chunk, Visibility]] = []  # A window may become final with the next chunk.
    for chunk in chunks:
        if not chunk.is_digest:
            rates.add(chunk.rate_hz)
        stream.feed(chunk.times, chunk.xyz, chunk.rate_hz)
        (labels,) = label([stream], models)
        recent, zone = [*recent[-1:], (chunk, stream.visibility)], chunk.zone
        parts.append(_final_windows(labels, recent))
    stream.end()
    parts.append(_final_windows(label([stream], models)[0], recent))
    windows = np.concatenate(parts)

    seconds = np.bincount(windows["behaviour"], windows["seconds"], FIRST_CUSTOM_CODE)
    notes = [
        f"{seconds[code] / 60:.1f} min {why}" for code, why in _LEFT_OUT.items() if seconds[code]
    ]
    if not len(windows):
        notes.append("the recording is too short or too sparse to classify")
    if placement == "neck" and model and rates and (remark := _rate_note(min(rates), model)):
        notes.append(remark)
    return LabelledCow(
        name,
        zone,
        placement,
        model.id if model else "",
        custom_behaviours(model),
        windows[IS_OBSERVED[windows["behaviour"]]],
        [f"Cow {name}: {note}." for note in notes],
    )


def _final_windows(labels: Labels, recent: list[tuple[Chunk, Visibility]]) -> LabelledWindows:
    windows = np.zeros(labels.final_count, WINDOW)
    for name in ("start", "seconds", "behaviour", "posture", "confidence", "activity"):
        windows[name] = getattr(labels, name)[: labels.final_count]
    middles, since = windows["start"] + windows["seconds"] / 2, -np.inf
    for chunk, visibility in recent:
        in_chunk = middles > since
        rows = chunk.xyz[chunk.times.searchsorted(middles[in_chunk], "right").clip(1) - 1]
        xyz = gravity_g(rows[:, 1].astype(np.int64)) if chunk.is_digest else rows
        windows["z_g"][in_chunk] = xyz[:, 2]
        windows["visibility"][in_chunk] = visibility
        since = chunk.times[-1]
    return windows


def _rate_note(rate_hz: float, model: Bundle) -> str | None:
    model_for_rate = model.for_input(input_kind(rate_hz, 3, "neck"), rate_hz)
    if model_for_rate is None:
        return f"{rate_hz:g} Hz is too slow to tell her behaviour, so it is 'unknown'"
    remarks = ["the samples are sparse, so walking counts as eating"] if model_for_rate.kind else []
    if "chewing" not in model_for_rate.classifiers:
        remarks.append("the model never saw chewing, so ruminating and resting are both 'still'")
    elif not model_for_rate.sees_chewing_at(rate_hz):
        remarks.append(
            f"{rate_hz:g} Hz is too slow to see chewing, so ruminating and resting are both 'still'"
        )
    elif model_for_rate.kind:
        remarks.append("rumination is an estimate from the size of her motion")
    return "; ".join(remarks) or None
