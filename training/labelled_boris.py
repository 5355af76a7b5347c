"""Reads the exports of BORIS: aggregated events, and tabular ones with START and STOP rows."""

from collections import defaultdict
from datetime import UTC, tzinfo

import numpy as np

from gateway.errors import HerdgateError
from gateway.herd.identity import letters_of
from gateway.recordings.block import Block
from gateway.recordings.sample_rate import Times
from gateway.recordings.table import Table
from gateway.recordings.times import EARLIEST_NUMBER_S, parse_time
from training.labelled_spans import LabelInterval

COLUMNS = {
    "event_type": ("behavior type", "behaviour type", "status"),
    "observation": ("observation id",),
    "observation_date": (),
    "time_offset": ("time offset s",),
}


def is_export(table: Table) -> bool:
    """Says whether a label file is laid out as BORIS does."""
    found = table.columns.keys()
    paired = "event_type" in found and not found & {"end", "duration"}
    in_seconds = any(
        block.is_numeric("start") for block, _ in zip(table.blocks(), "1", strict=False)
    )
    return "label" in found and in_seconds and (paired or {"observation_date", "end"} <= found)


def read_export(
    table: Table, zone: tzinfo | None, max_lines: int
) -> tuple[dict[str, list[LabelInterval]], bool]:
    """Returns each subject's intervals, and whether the observations have dates."""
    intervals: dict[str, list[LabelInterval]] = defaultdict(list)
    started: dict[tuple[str, str, str], tuple[float, int]] = {}
    dated = False
    for block in table.blocks():
        if block.lines[-1] > max_lines:
            raise HerdgateError(f"{table.path} has over {max_lines} lines of labels.")
        origins = _origins(block, zone)
        dated = origins is not None
        starts, ends = (
            (block.numbers(name) + (0 if origins is None else origins)).tolist()
            for name in ("start", "end")
        )
        texts = map(block.text, ("observation", "cow", "label", "event_type"))
        for row, (observation, subject, label, kind) in enumerate(zip(*texts, strict=True)):
            cow = "" if letters_of(subject) == "nofocalsubject" else subject
            state, start, end = (observation, cow, label), starts[row], ends[row]
            if letters_of(kind) == "point":
                continue
            if np.isnan(start):
                raise block.error(row, "start", "{cell} or the observation's date is empty.")
            if letters_of(kind) == "start" and state not in started:
                started[state] = start, int(block.lines[row])
                continue
            if "end" not in table.columns:
                if letters_of(kind) != "stop" or state not in started:
                    raise block.error(
                        row, "event_type", "{cell} does not pair up as START, then STOP."
                    )
                start, end = started.pop(state)[0], start
            if not end >= start:
                raise block.error(row, "start", "{cell} has no stop after it.")
            intervals[cow].append(LabelInterval(start, end, label))
    for (_, _, label), (_, line) in started.items():
        raise HerdgateError(f"{table.path}, line {line}: {label!r} starts and never stops.")
    return intervals, dated


def _origins(block: Block, zone: tzinfo | None) -> Times | None:
    """Returns the moment from which each row counts. BORIS has added its offset to the times."""
    if block.numbers("start")[0] >= EARLIEST_NUMBER_S:  # It added the video's own date.
        block.table.offset = UTC
        return np.zeros(len(block))
    if "observation_date" in block.table.columns:
        offsets = np.nan_to_num(block.numbers("time_offset"))
        return block.times("observation_date", zone) - offsets
    # Up to version 7, a tabular export describes its one observation above the header.
    above = {letters_of(cells[0]): cells[1] for cells in block.table.layout.title if len(cells) > 1}
    if not above.get("observationdate"):
        return None
    try:
        offset = float(above.get("timeoffsets") or 0)
    except ValueError:
        raise HerdgateError(f"{block.table.path}: the time offset is not a number.") from None
    return np.full(len(block), parse_time(above["observationdate"], zone or UTC) - offset)
