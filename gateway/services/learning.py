"""Runs "Learn this barn" in a process of its own, and installs its model if that is better.

The outcome is stored, so that it outlasts a restart. A run that is stored as running while no
process is, was interrupted.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from gateway.errors import HerdgateError
from gateway.i18n import _
from gateway.recordings.names import LABELS_FILE
from gateway.services import model_registry
from gateway.services.annotations import STANDARD_LABELS
from gateway.store.annotations import annotated_custom_labels, neck_teaching
from gateway.store.database import Database, open_database, transaction
from gateway.store.metadata import read_metadata, write_metadata
from gateway.store.recordings import FOLDER as RECORDINGS

WANTED_S, WANTED_COWS = 600, 3  # of each behaviour; the manual's accuracy page says why
MAX_MEMORY_BYTES = 500_000_000
NICENESS = 19  # the lowest priority
TIMEOUT_S = 2 * 3600
CHECK_EVERY_S = 0.2
WORK_FOLDER = ".learning"

Outcome = dict[str, Any]  # docs/developer/api.md lists its fields.


class Shortfall(NamedTuple):
    """How much more of a behaviour is to be taught, and with how many more cows."""

    label: str
    seconds: int
    cows: int


def shortfalls(db: Database) -> list[Shortfall]:
    """Returns the behaviours that have not been taught enough yet."""
    taught = neck_teaching(db)
    missing = (
        Shortfall(label, max(WANTED_S - seconds, 0), max(WANTED_COWS - cows, 0))
        for label in (*STANDARD_LABELS, *annotated_custom_labels(db))
        for seconds, cows in [taught.get(label, (0, 0))]
    )
    return [each for each in missing if each.seconds or each.cows]


def neck_model(db: Database) -> str | None:
    """Returns the id of the farm's own neck model in use, or None for the starter."""
    return next(reversed(model_registry.installed_ids(db)["neck"]), None)


def learned_model(db: Database) -> str | None:
    """Returns the id of the neck model in use, if it was learned on this gateway."""
    model = neck_model(db)
    return model if model in read_metadata(db, "learned_models", []) else None


def undo_learning(db: Database, model: str) -> None:
    """Goes back to the model before a learned one, if that is still in use."""
    with transaction(db):
        if model != learned_model(db):
            raise HerdgateError(_("That model is no longer in use, so there is nothing to undo."))
        model_registry.roll_back(db, "neck")


class Learner:
    """Runs one learning process at a time."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._work = data_dir, data_dir / WORK_FOLDER
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()

    @property
    def is_running(self) -> bool:
        """Returns whether it is learning now."""
        return self._thread is not None and self._thread.is_alive()

    def can_start(self, db: Database) -> bool:
        """Returns whether two behaviours have samples, which is the least to learn from."""
        return len(neck_teaching(db)) > 1 and (self._data_dir / RECORDINGS / LABELS_FILE).exists()

    def start(self, db: Database, now: float) -> None:
        """Begins to learn from all the teaching, unless it is doing so already."""
        if self.is_running:
            return
        if not self.can_start(db):
            raise HerdgateError(
                _("Teach at least two behaviours with cows that wear a collar on the neck first.")
            )
        if not (find_spec("sklearn") and find_spec("skl2onnx")):
            raise HerdgateError(
                _("The libraries for learning are not installed. Run the installer again.")
            )
        with transaction(db):
            write_metadata(db, "learning", {"state": "running", "started": now})
        self._thread = threading.Thread(target=self._run, args=(now,), name="learning")
        self._thread.start()

    def outcome(self, db: Database) -> Outcome | None:
        """Returns the progress or the outcome of the latest run, if there has been one."""
        was_running = self.is_running  # It is read first, as the thread stores before it ends.
        outcome: Outcome | None = read_metadata(db, "learning")
        if outcome is None:
            return None
        if outcome["state"] == "running" and (was_running or self.is_running):
            return outcome | {"progress": self._status().get("progress", 0)}
        if outcome["state"] == "running":
            return outcome | {"state": "interrupted"}
        if outcome["state"] == "installed" and outcome["model"] != neck_model(db):
            return outcome | {"state": "out-of-use"}
        return outcome

    def close(self) -> None:
        """Ends a run without installing anything."""
        self._closing.set()
        if self._thread:
            self._thread.join()

    def _run(self, started: float) -> None:
        # Where not even the outcome can be stored, the page shows the run as interrupted.
        with suppress(sqlite3.Error), closing(open_database(self._data_dir)) as db:
            try:
                outcome = self._learn(db)
            except (HerdgateError, OSError) as error:
                outcome = {"state": "failed", "error": str(error)}
            finally:
                shutil.rmtree(self._work, ignore_errors=True)
            with transaction(db):
                write_metadata(db, "learning", outcome | {"started": started})

    def _learn(self, db: Database) -> Outcome:
        base, work = neck_model(db), self._work
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        command: list[str | Path] = [sys.executable, "-m", f"{__name__}_process", str(NICENESS)]
        command += [self._data_dir / RECORDINGS, work / "data"]
        command += ["--out", work / "model", "--status", work / "status.json"]
        if base:
            command += ["--model", self._data_dir / model_registry.FOLDER / base]
        if reason := self._supervise(command):
            return {"state": reason}
        status = self._status()
        if status.get("state") != "done":
            last_words = (work / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            return {"state": "failed", "error": status.get("error", last_words)}
        scores = [
            {"input": each["input"], **{age: each[age].get("overall_f1") for age in ("old", "new")}}
            for each in status["inputs"]
            if each["recorded"]
        ]
        outcome = {"state": "not-better", "left_out": status["left_out"], "scores": scores}
        if not status["better"]:
            return outcome
        if neck_model(db) != base:
            return outcome | {"state": "model-changed"}
        # A model that is better than the last is wanted even if it is still poor.
        model = model_registry.install(db, self._data_dir, work / "model", force=True).id
        with transaction(db):
            write_metadata(db, "learned_models", [*read_metadata(db, "learned_models", []), model])
        return outcome | {"state": "installed", "model": model}

    def _supervise(self, command: list[str | Path]) -> str | None:
        """Runs the process to its end, or ends it and returns the state that says why."""
        deadline = time.monotonic() + TIMEOUT_S
        with (
            (self._work / "log").open("wb") as log,
            subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            ) as process,
        ):
            while process.poll() is None:
                if self._closing.wait(CHECK_EVERY_S):
                    reason = "interrupted"
                elif _resident_bytes(process.pid) > MAX_MEMORY_BYTES:
                    reason = "too-large"
                elif time.monotonic() > deadline:
                    reason = "too-slow"
                else:
                    continue
                process.kill()
                return reason
        return "interrupted" if process.returncode < 0 else None

    def _status(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self._work / "status.json").read_bytes()))
        except FileNotFoundError:
            return {}


def _resident_bytes(pid: int) -> int:
    # A Pi has no memory controller for systemd by default, and RLIMIT_AS counts unused mappings.
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
