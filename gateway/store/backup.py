"""Writes backups that spare the SD card.

A backup is a folder of files, each named after what it holds:

- `part-*` has three hours of the tables that grow with time.
- `core-*` has the first rows of every other table in the schema, which for most is all of them.
- `rows-*` has a further batch of rows of one of those tables.

Bringing a backup up to date reads every file back, and writes those that are new or damaged. The
manifest is replaced last, so a power cut leaves the backup before.
"""

import gzip
import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

from gateway.errors import HerdgateError
from gateway.store.backup_files import (
    FORMAT,
    PART_S,
    BackupManifest,
    copies_of,
    lock_backup,
    read_manifest,
    write_manifest,
)
from gateway.store.database import Database, column_names, open_database, schema_version
from gateway.system.durable import read_from_disk, write_and_verify

TIMED_TABLES = ("summaries", "days", "tracks")  # Each has an index that begins with `start`.
BATCH_ROWS = 10_000  # This many rows of a table take about a megabyte.

_IN_PART = "start >= ? AND start < ?"
# A file's name, and a function that returns its database, which is called only if it is needed.
_File = tuple[str, Callable[[], bytes]]


def write_backup(data_dir: Path, folder: Path, now: float) -> None:
    """Brings the backup in `folder` up to date, and mends whatever is damaged in it."""
    folder.mkdir(mode=0o770, exist_ok=True)
    with lock_backup(folder):
        before: dict[str, int] = {}
        with suppress(HerdgateError):
            before = read_manifest(folder).checksums
        with closing(open_database(data_dir)) as db:
            _attach_part(db)
            db.execute("BEGIN")  # This gives one moment's view, while the daemon goes on writing.
            checksums = {
                name: _save(folder, name, build, before.get(name))
                for files in (_untimed_files(db), _timed_files(db))
                for name, build in files
            }
            schema = db.execute("SELECT sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'")
            manifest = BackupManifest(
                format=FORMAT,
                made_at=now,
                schema_version=schema_version(db),
                schema=[sql for (sql,) in schema],
                files=list(checksums),
                checksums=checksums,
                sequences=dict(db.execute("SELECT name, seq FROM sqlite_sequence")),
            )
        write_manifest(folder, manifest)
        wanted = {copy for name in checksums for copy in copies_of(name)}
        for file in [*folder.glob("*.db.gz"), *folder.glob(".*.db.gz.draft")]:
            if file.name not in wanted:
                file.unlink()


def _save(folder: Path, name: str, build: Callable[[], bytes], checksum: int | None) -> int:
    """Writes the file unless every copy still has that checksum, and returns its checksum."""
    paths = [folder / copy for copy in copies_of(name)]
    with suppress(OSError):
        if checksum is not None and all(zlib.crc32(read_from_disk(p)) == checksum for p in paths):
            return checksum
    content = gzip.compress(build(), compresslevel=3, mtime=0)
    for path in paths:
        write_and_verify(path, content)
    return zlib.crc32(content)


def _untimed_files(db: Database) -> Iterator[_File]:
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = [name for (name,) in db.execute(query) if name not in TIMED_TABLES]
    cursors = {table: db.execute(_select(db, table)) for table in tables}
    core = _serialize(db, ((table, islice(rows, BATCH_ROWS)) for table, rows in cursors.items()))
    yield f"core-{_digest([core])}.db.gz", partial(bytes, core)
    for table, rows in cursors.items():
        for number, first in enumerate(rows, 1):
            batch = chain([first], islice(rows, BATCH_ROWS - 1))
            content = _serialize(db, [(table, batch)])
            yield f"rows-{table}-{number}-{_digest([content])}.db.gz", partial(bytes, content)


def _timed_files(db: Database) -> Iterator[_File]:
    columns = {table: column_names(db, table) for table in TIMED_TABLES}
    start = _next_start(db, -(2**63))
    while start is not None:
        part = start // PART_S
        span = (part * PART_S, (part + 1) * PART_S)
        states = (value for item in columns.items() for value in _state(db, *item, span))
        yield f"part-{part}-{_digest(states)}.db.gz", partial(_serialize_part, db, span)
        start = _next_start(db, span[1])


def _next_start(db: Database, since: int) -> int | None:
    firsts = (
        db.execute(f"SELECT min(start) FROM {table} WHERE start >= ?", (since,)).fetchone()[0]
        for table in TIMED_TABLES
    )
    return min((first for first in firsts if first is not None), default=None)


def _state(db: Database, table: str, columns: list[str], span: tuple[int, int]) -> list[bytes]:
    """Returns values that change whenever one of the table's rows in that span does."""
    if table == "summaries":  # It is the largest by far, and every change raises a revision.
        values = ["count(*)", "max(revision)", "sum(start)", "sum(cow_id)"]
    else:
        values = [f"group_concat(ifnull({column}, 'NULL'))" for column in columns]
    selected = ", ".join(f"CAST(ifnull({value}, '') AS BLOB)" for value in values)
    row = db.execute(f"SELECT {selected} FROM {table} WHERE {_IN_PART}", span).fetchone()
    return ["".join(columns).encode(), *row]


def _attach_part(db: Database) -> None:
    """Attaches empty tables in memory, in which SQLite can put a part together by itself."""
    db.execute("ATTACH ':memory:' AS part")
    for table in TIMED_TABLES:
        db.execute(f"CREATE TABLE part.{table} ({', '.join(column_names(db, table))})")


def _serialize_part(db: Database, span: tuple[int, int]) -> bytes:
    db.execute("SAVEPOINT empty")
    for table in TIMED_TABLES:
        db.execute(f"INSERT INTO part.{table} {_select(db, table)} WHERE {_IN_PART}", span)
    content = db.serialize(name="part")
    db.execute("ROLLBACK TO empty")
    db.execute("RELEASE empty")
    return content


def _select(db: Database, table: str) -> str:
    return f'SELECT {", ".join(column_names(db, table))} FROM main."{table}"'


def _serialize(db: Database, tables: Iterable[tuple[str, Iterable[tuple[object, ...]]]]) -> bytes:
    """Returns those rows of those tables as a database of their own."""
    with closing(sqlite3.connect(":memory:")) as excerpt:
        for table, rows in tables:
            columns = column_names(db, table)
            excerpt.execute(f'CREATE TABLE "{table}" ({", ".join(columns)})')
            places = ", ".join("?" * len(columns))
            excerpt.executemany(f'INSERT INTO "{table}" VALUES ({places})', rows)
        excerpt.commit()
        return excerpt.serialize()


def _digest(values: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(b"%d:" % len(value))
        digest.update(value)
    return digest.hexdigest()[:12]
