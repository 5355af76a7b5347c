"""Gathers the commands, and turns the user's errors into one line and an exit status."""

import importlib
import pkgutil
import sqlite3
import sys
from typing import Annotated

import typer

import gateway.cli
from gateway.errors import HerdgateError
from gateway.system.threads import limit_numeric_threads

app = typer.Typer(
    help="An open cow-monitoring gateway.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"herdgate {gateway.__version__}", flush=True)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command that the arguments name."""
    limit_numeric_threads()
    sys.stdout.reconfigure(encoding="utf-8", write_through=False)  # type: ignore[union-attr]
    modules = {found.name for found in pkgutil.iter_modules(gateway.cli.__path__)} - {"main"}
    # A service runs for months, so it leaves the other commands out of its memory.
    for name in {"run", "relay"}.intersection(sys.argv[1:2]) or sorted(modules):
        module = importlib.import_module(f"gateway.cli.{name}")
        if hasattr(module, "commands"):
            app.add_typer(module.commands)
    try:
        app(prog_name="herdgate")
    except HerdgateError as error:
        print(f"herdgate: {error}", file=sys.stderr)
        sys.exit(1)
    except (OSError, sqlite3.DatabaseError) as error:
        print(f"herdgate: {error}. `herdgate doctor` may say how to mend it.", file=sys.stderr)
        sys.exit(1)
