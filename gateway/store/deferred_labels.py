"""Keeps a large herd's labels safe from a power cut until they are filed in tracks and summaries.

Writing a row here takes a fraction of what revising every cow's track and summary does. Filed
rows stay and are overwritten, because SQLite then rewrites none of its own bookkeeping pages.
"""

import json
import zlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gateway.herd.cow import Assignment
from gateway.herd.summary import QUARTER_S, quarter_of
from gateway.herd.timeline import in_words, join_tracks
from gateway.herd.track import LabelledRun, Track, TrackSource, Visibility
from gateway.store.boots import Dating
from gateway.store.database import PAGE_BYTES, Database, transaction
from gateway.store.metadata import read_metadata, write_metadata
from gateway.store.sensors import assignments_of
from gateway.store.summaries import DEFERRED_ROWS, is_behind
from gateway.store.tracks import custom_behaviours, load_track, save_labels

RECENT_S = 900  # A buffered collar in range is visited sooner.
# A row is overwritten in place only by one of the same size, so rows are padded to whole pages.
_ROW_STEP_BYTES = PAGE_BYTES - 48  # The rest is room for SQLite's headers.
_SETTING = "deferred_setting"  # It names the time setting that dated all of the rows.


def defer_labels(db: Database, labels: Sequence[LabelledRun], dating: Dating) -> None:
    """Stores labels for `file_deferred`, within a transaction."""
    _follow_setting(db, dating)
    if not labels:
        return
    offset_s = dating.utc_offset_s
    runs = [(*each.source, each.monotonic_s + offset_s, len(each.codes)) for each in labels]
    joined = replace(
        labels[0],
        codes=np.concatenate([each.codes for each in labels]),
        activity=np.concatenate([each.activity for each in labels]),
    )
    packed_runs, seconds = zlib.compress(json.dumps(runs).encode()), joined.pack()
    seconds += bytes(-(len(packed_runs) + len(seconds)) % _ROW_STEP_BYTES)
    write_metadata(db, DEFERRED_ROWS, row_id := read_metadata(db, DEFERRED_ROWS, 0) + 1)
    db.execute(
        """INSERT INTO deferred_labels VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET runs = ?2, seconds = ?3""",
        (row_id, packed_runs, seconds),
    )


def file_labels(db: Database, labels: Sequence[LabelledRun], dating: Dating) -> None:
    """Writes the deferred labels and then these into tracks and summaries, within a transaction."""
    _follow_setting(db, dating)
    save_labels(db, chain(_deferred(db, dating.utc_offset_s), labels), *dating)
    write_metadata(db, DEFERRED_ROWS, 0)


def file_deferred(db: Database) -> None:
    """Writes the deferred labels into tracks and summaries."""
    if is_behind(db):
        with transaction(db):
            file_labels(db, [], Dating(0, read_metadata(db, _SETTING, 0)))


def recent_behaviour(db: Database, cow_id: int, now: float) -> tuple[str, str] | None:
    """Returns her last behaviour and posture in words, or None if that was long ago."""
    assignments = assignments_of(db, cow_id, None)
    deferred = list(_deferred(db, 0, {each.sensor_id for each in assignments}))
    for start in range(quarter_of(now), quarter_of(now - RECENT_S) - 1, -QUARTER_S):
        worn = (
            (each, track)
            for each in assignments
            if (track := _newest_track(db, start, each, deferred))
        )
        codes = join_tracks(cow_id, start, worn).codes
        if len(observed := codes[codes != 0]):
            return in_words(int(observed[-1]), custom_behaviours(db))
    return None


def _follow_setting(db: Database, dating: Dating) -> None:
    if read_metadata(db, _SETTING, 0) != dating.setting_id:
        file_deferred(db)
        write_metadata(db, _SETTING, dating.setting_id)


def _newest_track(
    db: Database, start: int, worn: Assignment, deferred: list[LabelledRun]
) -> Track | None:
    """Returns a sensor's quarter-hour as it will be once its deferred labels are filed."""
    key = start, worn.sensor_id, worn.placement == "leg"
    track = load_track(db, *key)
    for labelled in deferred:
        for quarter, at, part in labelled.by_quarter(0):
            if (quarter, *labelled.source[:2]) == key:
                track = track or Track(start, labelled.source)
                track.write(at, labelled.codes[part], labelled.activity[part])
    return track


def _deferred(
    db: Database, utc_offset_s: int, sensor_ids: Container[int] | None = None
) -> Iterator[LabelledRun]:
    """Yields these sensors' labels or else all, oldest first and at UTC less the offset."""
    query = "SELECT runs, seconds FROM deferred_labels WHERE id <= ? ORDER BY id"
    for runs, seconds in db.execute(query, (read_metadata(db, DEFERRED_ROWS, 0),)):
        codes, activity = LabelledRun.unpack(seconds)
        end = 0
        for sensor_id, on_leg, model, sight, start, length in json.loads(zlib.decompress(runs)):
            part = slice(end, end := end + length)
            if sensor_ids is None or sensor_id in sensor_ids:
                source = TrackSource(sensor_id, on_leg, model, Visibility(sight))
                yield LabelledRun(source, 0, 0.0, start - utc_offset_s, codes[part], activity[part])
