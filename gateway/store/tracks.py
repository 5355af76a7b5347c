"""Stores tracks, and keeps the summaries true to them.

Tracks that were dated by a typed time are stored beside any others of the same quarter-hour, under
that setting's id. Where they collide, the earliest time that nobody typed counts, or else the
latest typed one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from gateway.behaviour.labels import CODE_COUNT, FIRST_CUSTOM_CODE, Behaviour, CustomBehaviour
from gateway.errors import HerdgateError
from gateway.herd.cow import Assignment
from gateway.herd.summary import QUARTER_S, quarter_of
from gateway.herd.timeline import Timeline, join_tracks, summarise
from gateway.herd.track import (
    ACTIVITY_STEPS_PER_MG,
    BEHAVIOUR_OF,
    LabelledRun,
    Track,
    TrackSource,
    Visibility,
)
from gateway.i18n import _
from gateway.store.database import Database
from gateway.store.earlier_models import save_earlier_model
from gateway.store.sensors import assignments_during, assignments_of
from gateway.store.summaries import has_summary, save_summaries

TRACKS_PER_MOVE = 3000  # four hours of 200 cows, in a few seconds

_SENSOR_ID = attrgetter("source.sensor_id")
_IS_BLANK = BEHAVIOUR_OF == Behaviour.UNOBSERVED
_COLUMNS = "start, sensor_id, on_leg, model, sight, seconds"
_COUNTED = "(setting_id != ?1 OR ?1 = 0)"
_AT = "start = ? AND sensor_id = ? AND on_leg = ?"


def save_labels(
    db: Database,
    labels: Iterable[LabelledRun],
    utc_offset_s: int,
    setting_id: int = 0,
    *,
    only_blanks: bool = False,
) -> None:
    """Stores labels at their monotonic time plus `utc_offset_s`, and revises the summaries."""
    written = []
    # The sort keeps each sensor's labels in order, and only its tracks need then be in memory.
    for _sensor_id, own in groupby(sorted(labels, key=_SENSOR_ID), _SENSOR_ID):
        written += _write(db, own, utc_offset_s, setting_id, only_blanks=only_blanks)
    _revise_wearers(db, written)


def move_tracks(db: Database, setting_id: int, to_setting_id: int, by_s: int) -> None:
    """Moves the newest of a setting's tracks in time and to another setting, replacing nothing."""
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM tracks INDEXED BY tracks_by_setting
        WHERE setting_id = ? AND setting_id > 0 ORDER BY start DESC LIMIT ?""",
        (setting_id, TRACKS_PER_MOVE),
    ).fetchall()
    left = [(*row[:3], setting_id) for row in rows]
    db.executemany(f"DELETE FROM tracks WHERE {_AT} AND setting_id = ?", left)
    # The parts that were made from these tracks are made again before the tracks are dropped.
    spans = {(start, start + QUARTER_S) for start, *_ in rows}
    db.executemany("DELETE FROM summary_parts WHERE at >= ? AND at < ?", spans)
    labels = (part for row in rows for part in _as_labelled_run(_track(row)))
    written = _write(db, labels, by_s, to_setting_id, only_blanks=True)
    # A sensor may have counted for another cow before its assignment was moved too.
    counted = {
        (cow_id, start)
        for start in {row[0] for row in rows}
        for (cow_id,) in db.execute("SELECT cow_id FROM summaries WHERE start = ?", (start,))
    }
    _revise_wearers(db, written, counted)
    db.execute("DELETE FROM days WHERE start NOT IN (SELECT start FROM rolled_days)")


def measured_until(db: Database, other_than: int = 0) -> int | None:
    """Returns the end of the newest label, leaving out those of one typed time."""
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM tracks WHERE {_COUNTED} AND start =
        (SELECT start FROM tracks WHERE {_COUNTED} ORDER BY start DESC LIMIT 1)""",
        (other_than,),
    )
    parts = (part for row in rows for part in _as_labelled_run(_track(row)))
    return max((part.monotonic_s + len(part.codes) for part in parts), default=None)


def first_measured(db: Database, start: int, until: int, other_than: int = 0) -> int | None:
    """Returns a labelled second early in the span, leaving out those of one typed time."""
    query = f"""SELECT {_COLUMNS} FROM tracks
        WHERE {_COUNTED} AND start >= ?2 AND start < ?3 ORDER BY start"""
    return _first_labelled(db.execute(query, (other_than, quarter_of(start), until)), start, until)


def first_dated(db: Database, setting_id: int, since: int) -> int | None:
    """Returns a labelled second in the first quarter-hour of a setting's tracks from `since` on."""
    query = f"SELECT {_COLUMNS} FROM tracks WHERE setting_id = ? AND start >= ? ORDER BY start"
    return _first_labelled(db.execute(query, (setting_id, quarter_of(since))), since, math.inf)


def _first_labelled(rows: Iterable[tuple[Any, ...]], start: int, until: float) -> int | None:
    for track in map(_track, rows):
        seconds = np.flatnonzero(track.codes) + track.start
        if len(within := seconds[(seconds >= start) & (seconds < until)]):
            return int(within[0])
    return None


def adopt_tracks(db: Database, since: int, setting_id: int) -> None:
    """Gives a setting the labels from `since` on that have none. The summaries stay as they are."""
    quarter = quarter_of(since)
    query = "UPDATE tracks SET setting_id = ? WHERE setting_id = 0 AND start > ?"
    db.execute(query, (setting_id, quarter))
    query = f"DELETE FROM tracks WHERE setting_id = 0 AND start = ? RETURNING {_COLUMNS}"
    for track in map(_track, db.execute(query, (quarter,)).fetchall()):
        is_later = np.arange(QUARTER_S) >= since - quarter
        for owner, own in ((0, ~is_later), (setting_id, is_later)):
            part = replace(track, codes=track.codes * own)
            _write(db, _as_labelled_run(part), 0, owner, only_blanks=True)


def first_track(db: Database) -> int | None:
    """Returns the start of the oldest track."""
    first: int | None = db.execute("SELECT min(start) FROM tracks").fetchone()[0]
    return first


def cow_timelines(db: Database, cow_id: int, start: int, until: int) -> Iterator[Timeline]:
    """Yields a cow's timeline for each quarter-hour that overlaps the span."""
    assignments = assignments_of(db, cow_id, None)
    for quarter in range(quarter_of(start), until, QUARTER_S):
        yield load_timeline(db, cow_id, quarter, assignments)


def custom_behaviours(db: Database) -> dict[int, CustomBehaviour]:
    """Returns the farm's own behaviours by code."""
    rows = db.execute("SELECT code, name, counts_as FROM behaviours")
    return {code: CustomBehaviour(name, Behaviour(counts_as)) for code, name, counts_as in rows}


def behaviour_code(db: Database, custom: CustomBehaviour) -> int:
    """Returns the code of one of the farm's own behaviours, which is the same in every model."""
    known = {behaviour: code for code, behaviour in custom_behaviours(db).items()}
    code = known.get(custom, FIRST_CUSTOM_CODE + len(known))
    if code >= CODE_COUNT:
        raise HerdgateError(
            _("A farm can have at most {count} behaviours of its own.", count=len(known))
        )
    if custom not in known:
        db.execute("INSERT INTO behaviours VALUES (?, ?, ?)", (code, *custom))
    return code


def _write(
    db: Database,
    labels: Iterable[LabelledRun],
    utc_offset_s: int,
    setting_id: int,
    *,
    only_blanks: bool,
) -> list[tuple[int, int, bool]]:
    """Returns the start, sensor and placement of each track that was written."""
    tracks: dict[tuple[int, int, bool], Track] = {}
    for labelled in labels:
        source = labelled.source
        for start, at, part in labelled.by_quarter(utc_offset_s):
            key = (start, source.sensor_id, source.on_leg)
            track = tracks.get(key) or load_track(db, *key, setting_id) or Track(start, source)
            if only_blanks:
                _fill(track, at, labelled, part)
            else:
                if track.source.model != source.model:
                    save_earlier_model(db, track)
                track.source = source
                track.write(at, labelled.codes[part], labelled.activity[part])
            tracks[key] = track
    db.executemany(
        f"""INSERT INTO tracks ({_COLUMNS}, setting_id) VALUES (?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE
        SET model = excluded.model, sight = excluded.sight, seconds = excluded.seconds""",
        ((key[0], *tracks[key].source, tracks[key].pack(), setting_id) for key in sorted(tracks)),
    )
    return list(tracks)


def _fill(track: Track, at: int, labelled: LabelledRun, part: slice) -> None:
    codes = labelled.codes[part]
    there = track.codes[at : at + len(codes)]
    track.write(at, np.where(_IS_BLANK[there], codes, there), labelled.activity[part])


def _as_labelled_run(track: Track) -> Iterator[LabelledRun]:
    """Yields a track from its first label to its last, timed in UTC, unless it is empty."""
    if len(labelled := np.flatnonzero(track.codes)):
        part = slice(int(labelled[0]), int(labelled[-1]) + 1)
        activity = (track.activity_mg()[part] * ACTIVITY_STEPS_PER_MG).round().astype(np.uint16)
        yield LabelledRun(
            track.source, 0, 0.0, track.start + part.start, track.codes[part], activity
        )


def _revise_wearers(
    db: Database, written: list[tuple[int, int, bool]], also: Iterable[tuple[int, int]] = ()
) -> None:
    """Revises the summaries that rest on these tracks, and those named by cow and start."""
    touched = set(also)
    if not (starts := [key[0] for key in written] + [start for _cow, start in touched]):
        return
    by_sensor, by_cow = defaultdict(list), defaultdict(list)
    for assignment in assignments_during(db, min(starts) - QUARTER_S, max(starts) + QUARTER_S):
        by_sensor[assignment.sensor_id].append(assignment)
        by_cow[assignment.cow_id].append(assignment)
    touched.update(
        (assignment.cow_id, start)
        for start, sensor_id, _on_leg in written
        for assignment in by_sensor[sensor_id]
        if _covers(assignment, start)
    )
    revise_summaries(db, ((cow_id, start, by_cow[cow_id]) for cow_id, start in touched))


def revise_summaries(db: Database, wanted: Iterable[tuple[int, int, list[Assignment]]]) -> None:
    """Summarises these quarter-hours again. An emptied one stays, for receivers to learn of."""
    customs = custom_behaviours(db)
    summaries = (
        summarise(
            load_timeline(db, cow_id, start, assignments),
            partial(load_timeline, db, cow_id, start - QUARTER_S, assignments),
            customs,
        )
        for cow_id, start, assignments in wanted
    )
    save_summaries(db, (s for s in summaries if s.observed_min or has_summary(db, s)))


def load_timeline(db: Database, cow_id: int, start: int, assignments: list[Assignment]) -> Timeline:
    """Returns a cow's quarter-hour, joined from the tracks of these assignments."""
    worn = (
        (assignment, track)
        for assignment in assignments
        if _covers(assignment, start)
        and (track := load_track(db, start, assignment.sensor_id, assignment.placement == "leg"))
    )
    return join_tracks(cow_id, start, worn)


def _covers(assignment: Assignment, quarter: int) -> bool:
    ended = assignment.until is not None and assignment.until <= quarter
    return assignment.since < quarter + QUARTER_S and not ended


def load_track(
    db: Database, start: int, sensor_id: int, on_leg: bool, setting_id: int | None = None
) -> Track | None:
    """Returns a sensor's quarter-hour as one setting dated it, or else as it counts."""
    query = f"SELECT {_COLUMNS}, setting_id FROM tracks WHERE {_AT}"
    rows = db.execute(query, (start, sensor_id, on_leg)).fetchall()
    if setting_id is not None:
        rows = [row for row in rows if row[-1] == setting_id]
    if not rows:
        return None
    if len(rows) > 1:
        typed = {each for (each,) in db.execute("SELECT id FROM time_settings WHERE NOT by_module")}
        rows.sort(key=lambda row: (1, -row[-1]) if row[-1] in typed else (0, row[-1]))
    track, *others = map(_track, rows)
    for other in others:
        for labelled in _as_labelled_run(other):
            _fill(track, labelled.monotonic_s - start, labelled, slice(None))
    return track


def _track(row: tuple[Any, ...]) -> Track:
    return Track.unpack(
        row[0], TrackSource(row[1], bool(row[2]), row[3], Visibility(row[4])), row[5]
    )
