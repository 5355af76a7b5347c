"""Joins the tracks of a cow's sensors into her quarter of an hour, and summarises that.

The neck tells her behaviour. The leg decides her posture, helps to tell walking, and adds to her
activity. Where only one of them observed her, its labels are used as they are.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import CODE_COUNT, Behaviour, CustomBehaviour, Posture
from gateway.herd.cow import Assignment
from gateway.herd.summary import QUARTER_S, Summary
from gateway.herd.track import BEHAVIOUR_OF, IS_OBSERVED, POSTURE_OF, Track, Visibility


def _joined_codes() -> NDArray[np.uint8]:
    """Returns a table of the cow's code, at 256 times the neck's code plus the leg's."""
    neck, leg = (
        np.where(IS_OBSERVED, BEHAVIOUR_OF, 0)[:, None],
        np.where(IS_OBSERVED, BEHAVIOUR_OF, 0),
    )
    postures = np.where(IS_OBSERVED, POSTURE_OF, 0)
    posture = np.where(postures != Posture.UNKNOWN, postures, postures[:, None])
    neck_silent = (neck == Behaviour.UNOBSERVED) | ((neck == Behaviour.UNKNOWN) & (leg != 0))
    behaviour = np.where(neck_silent, leg, neck)
    idle = np.isin(neck, (Behaviour.RESTING, Behaviour.STILL))
    behaviour[idle & (leg == Behaviour.WALKING)] = Behaviour.WALKING
    behaviour[(neck == Behaviour.WALKING) & (postures == Posture.LYING)] = Behaviour.RESTING
    joined: NDArray[np.uint8] = (posture * CODE_COUNT + behaviour).astype(np.uint8).ravel()
    return joined


_JOINED = _joined_codes()


@dataclass(frozen=True, slots=True)
class Timeline:
    """A cow's quarter-hour, as arrays with an entry for each second.

    `by_placement` has a row for the neck and then one for the leg.
    """

    cow_id: int
    start: int
    codes: NDArray[np.uint8]
    by_placement: NDArray[np.uint8]
    activity_mg: NDArray[np.float64]
    visibility: NDArray[np.uint8]
    tracks: list[Track]

    def known_postures(self) -> NDArray[np.uint8]:
        """Returns her postures in order, without the seconds in which none is known."""
        postures = self.codes // CODE_COUNT
        known: NDArray[np.uint8] = postures[postures != 0]
        return known


def join_tracks(cow_id: int, start: int, worn: Iterable[tuple[Assignment, Track]]) -> Timeline:
    """Returns her timeline from those seconds of each track in which she wore its sensor."""
    codes = np.zeros((2, QUARTER_S), np.uint8)
    activity, visibility = np.zeros(QUARTER_S), np.zeros(QUARTER_S, np.uint8)
    tracks = []
    for assignment, track in worn:
        counted = IS_OBSERVED.take(track.codes)
        counted[: max(assignment.since - start, 0)] = False
        if assignment.until is not None:
            counted[max(assignment.until - start, 0) :] = False
        if np.count_nonzero(counted):
            np.copyto(codes[int(track.source.on_leg)], track.codes, where=counted)
            np.add(activity, track.activity_mg(), out=activity, where=counted)
            np.maximum(visibility, counted * np.uint8(track.source.visibility), out=visibility)
            tracks.append(track)
    if len(tracks) > 1:
        activity[codes.all(axis=0)] /= 2
    joined = _JOINED.take(codes[0].astype(np.intp) << 8 | codes[1])
    return Timeline(cow_id, start, joined, codes, activity, visibility, tracks)


def summarise(
    timeline: Timeline, before: Callable[[], Timeline], customs: Mapping[int, CustomBehaviour]
) -> Summary:
    """Returns the summary of a timeline.

    `before` gives the previous quarter-hour, which shows whether she lay down as this one began.
    """
    if not timeline.tracks:
        return Summary(timeline.cow_id, timeline.start, 0.0)
    table = np.bincount(timeline.codes, minlength=256).reshape(-1, CODE_COUNT) / 60
    minutes = table.sum(axis=0).tolist()
    observed = sum(minutes[1:])
    _, standing, lying, _ = table.sum(axis=1).tolist()
    other: dict[str, float] = {}
    for code, custom in customs.items():
        if minutes[code]:
            other[custom.name] = other.get(custom.name, 0) + minutes[code]
            minutes[custom.counts_as] += minutes[code]
    visible_min = (np.bincount(timeline.visibility, minlength=len(Visibility)) / 60).tolist()
    behaviour = sum(visible_min[Visibility.BEHAVIOUR :])
    chewing = visible_min[Visibility.CHEWING] + visible_min[Visibility.RUMINATION_ESTIMATE]
    sees_walking = visible_min[Visibility.BEHAVIOUR] or visible_min[Visibility.CHEWING]
    has_posture = standing + lying > 0
    return Summary(
        timeline.cow_id,
        timeline.start,
        observed_min=observed,
        behaviour_observed_min=behaviour,
        chewing_observed_min=chewing,
        eating_min=minutes[Behaviour.EATING] if behaviour else None,
        ruminating_min=minutes[Behaviour.RUMINATING] if chewing else None,
        walking_min=minutes[Behaviour.WALKING] or (0.0 if sees_walking else None),
        resting_min=minutes[Behaviour.RESTING] + minutes[Behaviour.STILL] if behaviour else None,
        lying_min=lying if has_posture else None,
        standing_min=standing if has_posture else None,
        lying_bouts=_lying_bouts(timeline, before) if has_posture else None,
        activity=round(float(timeline.activity_mg.sum()) / (observed * 60), 2),
        posture_from=_posture_source(timeline) if has_posture else None,
        rumination_estimated=visible_min[Visibility.RUMINATION_ESTIMATE] > 0,
        other_min=other,
        model=",".join(sorted({track.source.model for track in timeline.tracks} - {""})),
        wearing="+".join(sorted({str(track.source.sensor_id) for track in timeline.tracks})),
    )


def in_words(code: int, customs: Mapping[int, CustomBehaviour]) -> tuple[str, str]:
    """Returns the names of a second's behaviour and posture. What is not known is empty."""
    posture, behaviour = divmod(code, CODE_COUNT)
    name = customs[behaviour].name if behaviour in customs else Behaviour(behaviour).name.lower()
    return "" if name == "unknown" else name, Posture(posture).name.lower() if posture else ""


def _lying_bouts(timeline: Timeline, before: Callable[[], Timeline]) -> int:
    postures = timeline.known_postures()
    if postures[0] == Posture.LYING:
        postures = np.concatenate((before().known_postures()[-1:], postures))
    return int(np.count_nonzero(postures[1:] > postures[:-1]))


def _posture_source(timeline: Timeline) -> str:
    neck, leg = timeline.by_placement >= CODE_COUNT
    # A few seconds at the edge of the leg's samples do not make the quarter an estimate.
    return "neck" if np.count_nonzero(neck & ~leg) * 10 > np.count_nonzero(leg) else "leg"
