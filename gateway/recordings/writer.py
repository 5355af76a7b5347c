"""Keeps raw samples and taught labels in a folder that classify and training read as it is.

No sample in the folder is ever deleted, except a row that a power cut left unfinished. When the
allowance or the disk is full, recording stops, says why, and goes on once there is room.
"""

import io
import os
import shutil
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.behaviour.labels import Placement
from gateway.herd.days import DAY_S
from gateway.messages.problems import ProblemError
from gateway.reason import Reason
from gateway.recordings import digests
from gateway.recordings.names import LABELS_FILE, file_name
from gateway.recordings.times import format_time
from gateway.spreadsheet import write_csv

HEADER = b"time,x,y,z,cow\n"
LABEL_COLUMNS = ("cow", "start", "end", "label", "posture", "counts_as")
KEEP_FREE_BYTES = 200_000_000  # the database must never be the one to find the disk full
LABELS_RESERVE_BYTES = 1_000_000  # samples already kept can still be labelled when it is full
GAP_PERIODS = 1.9  # at least one sample is missing
TAIL_BYTES = 4096

LabelRow = tuple[str, ...]  # It has a cell for each of `LABEL_COLUMNS`.


class _SampleBatch(NamedTuple):
    times: NDArray[np.float64]
    xyz: NDArray[np.float32]
    rate_hz: float


class RecordingFolder:
    """A folder of recordings that the gateway appends to.

    `add` only holds samples. `flush` does the writing, and may run in another thread.
    """

    def __init__(self, folder: Path, allowance_bytes: int) -> None:
        self.folder, self.allowance_bytes = folder, allowance_bytes
        self.used_bytes = self._count_bytes()
        #: Why the last flush did not keep everything.
        self.problem: Reason | None = None
        self._pending: deque[tuple[str, Placement, _SampleBatch]] = deque()

    def add(
        self,
        cow: str,
        placement: Placement,
        times: NDArray[np.float64],
        xyz: NDArray[np.float32],
        rate_hz: float,
    ) -> None:
        """Holds samples in g, or a herdtag's digests, timed in UTC seconds, until the next flush.

        Samples that are not later than the file's last are dropped as repeats.
        """
        self._pending.append((cow, placement, _SampleBatch(times, xyz, rate_hz)))

    def flush(self) -> None:
        """Appends what is held, or drops it and sets `problem`. Never raises for the disk."""
        files = defaultdict(list)
        for _ in range(len(self._pending)):
            cow, placement, (times, xyz, rate_hz) = self._pending.popleft()
            days = times // DAY_S
            for day in np.unique(days).tolist():
                when = datetime.fromtimestamp(day * DAY_S, UTC).date()
                files[cow, placement, when, xyz.shape[1]].append(
                    _SampleBatch(times[days == day], xyz[days == day], rate_hz)
                )
        if not files:
            return
        if self.problem:  # The user may have made room.
            self.used_bytes = self._count_bytes()
        problem = None
        for (cow, placement, when, _columns), batches in files.items():
            try:
                self._append(cow, placement, when, batches)
            except ProblemError as error:
                problem = error.reason
            except OSError as error:
                problem = self._cannot_write(error).reason
        self.problem = problem

    def replace_labels(self, old: Collection[LabelRow], new: Collection[LabelRow]) -> None:
        """Takes rows out of the file of labels and adds others, at once. The user's own stay."""
        path = self.folder / LABELS_FILE
        if not new and not (old and path.exists()):
            return
        # New rows are taken out too, so that a repeat after a power cut adds none twice.
        unwanted = {_csv_line(row) for row in (*old, *new)}
        try:
            before = path.read_bytes() if path.exists() else b""
            lines = [line for line in before.rstrip().splitlines() if line not in unwanted]
            lines = [*(lines or [_csv_line(LABEL_COLUMNS)]), *map(_csv_line, new)]
            content = b"\n".join(lines) + b"\n"
            if len(content) > len(before):
                self._check_room(len(content) - len(before), LABELS_RESERVE_BYTES)
            # Replaced whole: a torn row could not be told from one that the user typed.
            temporary = path.with_name(f".{LABELS_FILE}")
            with temporary.open("wb") as file:
                _write_and_sync(file, content)
            temporary.replace(path)
        except OSError as error:
            raise self._cannot_write(error) from None
        self.used_bytes += len(content) - len(before)

    def files(self) -> list[Path]:
        """Returns the folder's recordings and labels, in order of name."""
        return sorted(self.folder.glob("[!.]*.csv"))

    def _append(
        self, cow: str, placement: Placement, day: date, batches: list[_SampleBatch]
    ) -> None:
        self._check_room(len(HEADER))
        is_digest = batches[0].xyz.shape[1] == digests.ROW_COLUMNS
        path = self.folder / file_name(cow, placement, day, digests.NAME_SUFFIX * is_digest)
        newest = _truncate_partial_row(path)
        if is_digest:
            header = digests.HEADER
            content = b"".join(digests.format_digests(cow, b.times, b.xyz) for b in batches)
        else:
            header, content = HEADER, _format_rows(cow, batches, newest)
        if content:
            content = content if path.exists() and path.stat().st_size else header + content
            self._check_room(len(content))
            with path.open("ab") as file:
                _write_and_sync(file, content)
            self.used_bytes += len(content)

    def _check_room(self, size: int, reserve: int = 0) -> None:
        if self.used_bytes + size > self.allowance_bytes + reserve:
            megabytes = self.allowance_bytes / 1e6
            raise ProblemError(
                "recording-allowance-used", folder=str(self.folder), megabytes=megabytes
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.folder).free - size < KEEP_FREE_BYTES - reserve:
            raise ProblemError("recording-disk-full", folder=str(self.folder))

    def _cannot_write(self, error: OSError) -> ProblemError:
        return ProblemError("recording-failed", folder=str(self.folder), error=error.strerror)

    def _count_bytes(self) -> int:
        used = 0
        for path in self.files():
            with suppress(OSError):  # The user is moving it away.
                used += path.stat().st_size
        return used


def label_row(
    cow: str, start: float, end: float, label: str, posture: str = "", counts_as: str = ""
) -> LabelRow:
    """Returns a row for the file of labels. `counts_as` makes it a behaviour of the user's own."""
    return cow, format_time(start, UTC), format_time(end, UTC), label, posture, counts_as


def _csv_line(cells: LabelRow) -> bytes:
    text = io.StringIO()
    write_csv(text, cells, [])
    return text.getvalue().encode().removesuffix(b"\n")


def _format_rows(cow: str, batches: list[_SampleBatch], newest_ms: float) -> bytes:
    ending = _csv_line((" ".join(cow.split()),)).decode() + "\n"
    lines: list[str] = []
    for times, xyz, rate_hz in batches:
        ms = np.round(times * 1000)
        previous = np.fmax.accumulate(np.r_[newest_ms, ms])
        newest_ms, previous = previous[-1], previous[:-1]
        new = ~(ms <= previous)
        ms, previous, period_ms = ms[new], previous[new], 1000 / rate_hz
        stamps = np.datetime_as_string(ms.astype("datetime64[ms]")).tolist()
        rows = [
            f"{stamp}Z,{x:.4f},{y:.4f},{z:.4f},{ending}"
            for stamp, (x, y, z) in zip(stamps, xyz[new].tolist(), strict=True)
        ]
        for at in np.flatnonzero(ms - previous > GAP_PERIODS * period_ms):
            missing = np.datetime64(round(previous[at] + period_ms), "ms")
            rows[at] = f"{missing}Z,,,,{ending}{rows[at]}"
        lines += rows
    return "".join(lines).encode()


def _truncate_partial_row(path: Path) -> float:
    """Cuts off an unfinished last row, and returns the last whole one's time in ms, or NaN."""
    if not path.exists():
        return np.nan
    with path.open("r+b") as file:
        end = size = file.seek(0, os.SEEK_END)
        tail = b""
        while end and b"\n" not in tail:  # A power cut can leave many blocks of zeros.
            end = file.seek(max(0, end - TAIL_BYTES))
            tail = file.read(TAIL_BYTES)
        end += tail.rfind(b"\n") + 1
        if end < size:
            file.truncate(end)
        file.seek(max(0, end - TAIL_BYTES))
        last = file.read().rstrip().rpartition(b"\n")[2]
    try:
        return round(datetime.fromisoformat(last.partition(b",")[0].decode()).timestamp() * 1000)
    except ValueError:
        return np.nan


def _write_and_sync(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())
