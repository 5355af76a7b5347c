"""Opens the farm's database for a command, and reads the times that the user typed."""

import os
import re
from datetime import date, timedelta
from pathlib import Path

from gateway.errors import HerdgateError
from gateway.herd.days import local_day
from gateway.services.clock import Clock
from gateway.settings_file import data_dir_in, settings_file
from gateway.store.database import Database, open_database, transaction
from gateway.store.journal import author
from gateway.store.metadata import farm_zone, read_metadata, write_metadata

CLOCK_SLACK_S = 300  # the user's watch may be ahead
DAYS_AGO = {"today": 0, "yesterday": 1}


def find_data_dir(config: Path | None, data_dir: Path | None) -> Path:
    """Returns the data folder without checking all settings, which would slow every command."""
    return data_dir or data_dir_in(settings_file(config))


def open_farm(config: Path | None, data_dir: Path | None, *, create: bool = False) -> Database:
    """Returns the farm's database. With `create`, a new one gets the settings' time zone."""
    author.set(os.environ.get("SUDO_USER") or os.environ.get("USER", ""))
    if not create:
        return open_database(find_data_dir(config, data_dir))
    from gateway.config import load_settings

    settings = load_settings(config, data_dir)
    db = open_database(settings.data_dir, create=True)
    if read_metadata(db, "zone") is None:
        with transaction(db):
            write_metadata(db, "zone", settings.timezone.key)
    return db


def farm_now(db: Database) -> float:
    """Returns the time, or raises an error for the user if the gateway does not know it."""
    return Clock().require_now(db)


def typed_time(db: Database, typed: str | None) -> float:
    """Returns the time that was typed in the farm's zone, or else now. The future is refused."""
    now = farm_now(db)
    if typed is None:
        return now
    from gateway.recordings.times import parse_time

    at = parse_time(_with_date(db, typed), farm_zone(db))
    if at > now + CLOCK_SLACK_S:
        raise HerdgateError(f"{typed} is in the future. Enter it once it has happened.")
    return min(at, now)


def today(db: Database) -> date:
    """Returns the farm's date."""
    return local_day(farm_now(db), farm_zone(db))


def typed_day(db: Database, typed: str) -> date:
    """Returns the date that was typed, which may be "today" or "yesterday"."""
    from gateway.recordings.times import parse_date

    return parse_date(_with_date(db, typed), farm_zone(db))


def _with_date(db: Database, typed: str) -> str:
    """Returns the text with the farm's date in place of a leading "today" or "yesterday"."""
    word, _, clock = typed.strip().partition(" ")
    if re.match(r"\d\d?:", word):
        raise HerdgateError(f'{typed!r} has no date. Write it like "today {typed.strip()}".')
    if (ago := DAYS_AGO.get(word.lower())) is None:
        return typed
    return f"{today(db) - timedelta(ago)} {clock}"
