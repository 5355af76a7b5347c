"""Runs an import for `herdgate cow import` and `herdgate calendar import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.output import say
from gateway.errors import HerdgateError

if TYPE_CHECKING:
    from gateway.services.imports import Scope
    from gateway.store.database import Database

HerdFileArgument = Annotated[
    Path, typer.Argument(help="A CSV or Excel file with a row per cow, or a row per event.")
]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
]


def run_import(
    db: "Database",
    path: Path,
    scope: "Scope",
    column: list[str] | None,
    day_first: bool | None,
    dry_run: bool,
    sensor_kind: str | None = None,
) -> None:
    """Imports a file, and says what it changed and what it passed over."""
    from gateway.cli.farm import farm_now
    from gateway.recordings.options import table_format
    from gateway.services.herd_columns import COLUMNS
    from gateway.services.herd_file import read_herd_file
    from gateway.services.import_summary import describe_changes, describe_passed_over
    from gateway.services.imports import import_file
    from gateway.store.metadata import farm_zone

    file = read_herd_file(path, table_format(column, farm_zone(db).key, day_first, COLUMNS))
    report = import_file(db, file, scope, farm_now(db), sensor_kind=sensor_kind, dry_run=dry_run)
    if report.not_in_herd and not (report.known or report.events_known or report.events_added):
        names = ", ".join(report.not_in_herd[:10])
        raise HerdgateError(
            f"No cow in {path} is in the herd ({names}). `herdgate cow import` adds them."
        )
    for sentence in (*describe_changes(report), *describe_passed_over(report)):
        say(sentence)
    if dry_run:
        say("This was a dry run, so nothing has changed.")
    elif report.entry_id:
        say(f"To take it back: herdgate undo {report.entry_id}")
    else:
        say("Nothing has changed.")
