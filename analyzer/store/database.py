"""Opens the one database file, for brief reads and for a writer that must get past whoever else has it open."""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from analyzer import DEFAULT_DB
from analyzer.errors import StoreError
from analyzer.store import schema
from analyzer.store.connection import Connection, Locked, literal
from analyzer.store.selection import EVERYTHING, Selection, narrow

READER_WAIT_SECONDS = 30.0  # for a commit to end
WRITER_WAIT_SECONDS = 2.0  # for brief readers to leave, before going round them

# DuckDB 1.4 and later can read a file of this version.
_WRITE = "type duckdb, storage_version 'v1.4.0'"
_READ = "type duckdb, read_only"
# File locks belong to a process, and closing any of its connections would drop them all.
_one_at_a_time = threading.RLock()

Location = str | Path | None


def database_path(db: Location) -> Path:
    return Path(db or os.environ.get("CACHEWHY_DB") or DEFAULT_DB).expanduser()


@contextmanager
def reading(db: Location, selection: Selection = EVERYTHING) -> Iterator[Connection]:
    path = database_path(db)
    if not path.exists():
        raise StoreError(f"There is no database at {path}. Run `cachewhy analyze LOGS` first, or name one with --db.")
    with _one_at_a_time, closing(_patiently(path, _READ, READER_WAIT_SECONDS)) as connection:
        schema.check_readable(connection)
        if selection != EVERYTHING:
            narrow(connection, selection)
        yield connection


class Writer:
    """The sole writer of a database. A new one takes its name only with its first commit."""

    def __init__(self, path: Path) -> None:
        self._final, self._draft = path, path.with_name(path.name + ".draft")
        self.is_new = not path.exists() or path.stat().st_size == 0
        self._path = self._draft if self.is_new else path

    def prepare(self) -> None:
        """Create the tables, or migrate them."""
        self.discard_draft()
        if not self.is_new:
            with _one_at_a_time, closing(_patiently(self._path, _READ, READER_WAIT_SECONDS)) as connection:
                if schema.is_current(connection):
                    return
        with self._transaction() as connection:
            schema.upgrade(connection)

    def reading(self) -> AbstractContextManager[Connection]:
        return reading(self._path)

    @contextmanager
    def committing(self) -> Iterator[Connection]:
        with self._transaction() as connection:
            yield connection
        if self._path == self._draft:
            self._swap_in()

    @contextmanager
    def rewriting(self) -> Iterator[Connection]:
        """Commit to a copy and rebuild the file from that, so that nothing deleted is left in its free blocks."""
        rebuilt = self._final.with_name(self._final.name + ".rebuilt")
        try:
            with self._on_a_copy() as connection:
                yield connection
                connection.rows("commit")
                _remove(rebuilt)
                connection.rows(f"attach {literal(str(rebuilt))} as rebuilt ({_WRITE})")
                rebuilt.chmod(self._final.stat().st_mode)
                connection.rows("copy from database cachewhy to rebuilt; use rebuilt")
                schema.upgrade(connection)
                connection.rows("checkpoint rebuilt")
            rebuilt.replace(self._draft)
            _wal(self._draft).unlink(missing_ok=True)
            self._swap_in()
        finally:
            _remove(rebuilt)

    def discard_draft(self) -> None:
        _remove(self._draft)

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with _one_at_a_time:
            try:
                connection = _patiently(self._path, _WRITE, WRITER_WAIT_SECONDS)
            except Locked:
                with self._on_a_copy() as connection:
                    yield connection
                    connection.rows("commit; checkpoint")
                self._swap_in()
                return
            with closing(connection):
                if self._path == self._draft:
                    self._draft.chmod(0o600)
                connection.rows("begin")
                yield connection
                connection.rows("commit; checkpoint")

    @contextmanager
    def _on_a_copy(self) -> Iterator[Connection]:
        """Only while every holder is read-only: one that writes would leave a log that the new file cannot use."""
        _patiently(self._final, _READ, READER_WAIT_SECONDS).close()
        for original, copy in ((self._final, self._draft), (_wal(self._final), _wal(self._draft))):
            if original.exists():
                copy.touch(0o600)
                shutil.copy(original, copy)
        with closing(_patiently(self._final, _READ, 0)), closing(Connection(self._draft, _WRITE)) as connection:
            connection.rows("begin")
            yield connection

    def _swap_in(self) -> None:
        _wal(self._final).unlink(missing_ok=True)
        self._draft.replace(self._final)
        self._path = self._final


@contextmanager
def writing(db: Location) -> Iterator[Writer]:
    """Runs take turns, because each builds on what the one before it stored."""
    from filelock import FileLock

    path = database_path(db).resolve()
    if path.is_dir():
        raise StoreError(f"{path} is a folder. Give --db the name of a file.")
    try:
        with FileLock(path.with_name(path.name + ".lock"), mode=0o600):
            writer = Writer(path)
            try:
                yield writer
            finally:
                writer.discard_draft()
    except OSError as error:
        raise StoreError(
            f"Cannot write {error.filename or path}: {error.strerror or error}. Nothing was changed."
        ) from None


def _patiently(path: Path, options: str, seconds: float) -> Connection:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return Connection(path, options)
        except Locked as error:
            if time.monotonic() >= deadline:
                advice = "Close it, or open the file read-only there (duckdb -readonly)."
                raise Locked(f"Another program is writing to {path}. {advice}\n{error}") from None
            time.sleep(0.02)


def _wal(path: Path) -> Path:
    return path.with_name(path.name + ".wal")


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _wal(path).unlink(missing_ok=True)
