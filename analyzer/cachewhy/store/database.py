"""Opens the one database file, for brief reads and for a writer that must get past whoever else has it open."""

import errno
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from cachewhy import DEFAULT_DB
from cachewhy.errors import StoreError
from cachewhy.store import schema
from cachewhy.store.connection import ROW_GROUP_ROWS, Connection, Locked, literal
from cachewhy.store.selection import EVERYTHING, Selection, narrow

READER_WAIT_SECONDS = 30.0  # for a commit to end
WAITING_NOTICE = "Waiting for another run on %s to end."
WRITER_WAIT_SECONDS = 2.0  # for brief readers to leave, before going round them

# DuckDB 1.4 and later can read a file of this version.
_WRITE = f"type duckdb, storage_version 'v1.4.0', row_group_size {ROW_GROUP_ROWS}"
_DRAFT = f"{_WRITE}, recovery_mode 'no_wal_writes'"  # a draft that is cut off is thrown away
_READ = "type duckdb, read_only"
_COPY = "upgraded.duckdb"
_OWNER_ONLY = 0o600
_DISK_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_ONLY_LOGGED = "The disk is full. This run is stored, partly in %s. Keep that file, and free some space."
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
    with _interruptible(), _one_at_a_time, _readable(path) as connection:
        if selection != EVERYTHING:
            narrow(connection, selection)
        yield connection


@contextmanager
def _readable(path: Path) -> Iterator[Connection]:
    """Reading never changes a file, so one from an earlier version is read through a private, upgraded copy."""
    with _read_only(path) as connection:
        schema.check_readable(connection)
        if schema.is_current(connection):
            yield connection
            return
        folder = _upgraded_copy(path, tuple(_stamps(path)))
    with _read_only(Path(folder.name, _COPY)) as connection:
        connection.path = path
        yield connection


@lru_cache(1)
def _upgraded_copy(path: Path, stamps: tuple[tuple[int, int], ...]) -> "TemporaryDirectory[str]":
    folder = TemporaryDirectory(prefix="cachewhy-")  # removed when it leaves the cache, or the program ends
    copy = Path(folder.name, _COPY)
    _copy(path, copy)
    with closing(Connection(copy, _WRITE)) as connection:
        connection.rows("begin")
        schema.upgrade(connection)
        connection.rows("commit; checkpoint")
    return folder


def _copy(path: Path, copy: Path) -> None:
    _wal(copy).unlink(missing_ok=True)
    shutil.copyfile(path, copy)
    with suppress(FileNotFoundError):
        shutil.copyfile(_wal(path), _wal(copy))


class Writer:
    """The sole writer of a database. A new one takes its name only with its first commit."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self.scratch = scratch  # a private folder, which the next run clears if this one is killed
        self.is_new = not path.exists() or path.stat().st_size == 0
        self._final, self._draft = path, scratch / "draft.duckdb"
        self._open_draft: Connection | None = None

    def create(self) -> None:
        """Make the tables of a new database, in a draft that stays open for the first commit."""
        self._open_draft = Connection(self._draft, _DRAFT)
        self._open_draft.rows("begin")
        schema.upgrade(self._open_draft)
        self._open_draft.rows("commit")

    def close(self) -> None:
        if self._open_draft:
            self._open_draft.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """An older file is migrated first."""
        with _one_at_a_time, _read_only(self._final) as connection:
            if schema.is_current(connection):
                yield self._spilling(connection)
                return
        with self.committing() as connection:
            schema.upgrade(connection)
        with reading(self._final) as connection:
            yield self._spilling(connection)

    def _spilling(self, connection: Connection) -> Connection:
        connection.rows(f"set temp_directory = {literal(str(self.scratch / 'spill'))}")
        return connection

    @contextmanager
    def committing(self, is_long: bool = False) -> Iterator[Connection]:
        """A long commit goes to a copy of the file, in limited memory, so that readers need not wait for it."""
        if not self._open_draft:
            with self._transaction(is_long) as connection:
                yield connection
            return
        draft, self._open_draft = self._open_draft, None
        with self._begun(draft, is_long=is_long) as connection:
            yield connection
        self._draft.chmod(_OWNER_ONLY)
        self._swap_in()

    @contextmanager
    def rewriting(self) -> Iterator[Connection]:
        """Commit to a copy and rebuild the file from that, so that nothing deleted is left in its free blocks."""
        rebuilt = self.scratch / "rebuilt.duckdb"
        with _one_at_a_time, self._replacing():
            with self._begun(Connection(self._draft, _WRITE)) as connection:
                schema.upgrade(connection)
                connection.rows("commit; begin")  # DuckDB cannot change a table and its rows in one transaction
                yield connection
                connection.rows(f"commit; attach {literal(str(rebuilt))} as rebuilt ({_WRITE})")
                connection.rows("copy from database cachewhy to rebuilt; use rebuilt; begin")
                schema.upgrade(connection)  # a copy has no comments on its views' columns
            _wal(self._draft).unlink(missing_ok=True)
            rebuilt.replace(self._draft)

    @contextmanager
    def _transaction(self, is_long: bool) -> Iterator[Connection]:
        with _one_at_a_time:
            held = None
            with suppress(Locked):
                held = None if is_long else _patiently(self._final, _WRITE, WRITER_WAIT_SECONDS)
            if held:
                with self._begun(held, is_in_place=True) as connection:
                    # DuckDB would create its log, which holds prompt text, readable by everyone.
                    _wal(self._final).touch(self._final.stat().st_mode & 0o777)
                    yield connection
            else:
                with self._replacing(), self._begun(Connection(self._draft, _WRITE), is_long=is_long) as connection:
                    yield connection

    @contextmanager
    def _begun(self, connection: Connection, is_in_place: bool = False, is_long: bool = False) -> Iterator[Connection]:
        with closing(connection):
            self._spilling(connection).rows("begin")
            if is_in_place:  # so that a failure of the commit cannot be one of a checkpoint within it
                connection.rows("set checkpoint_threshold = '1TB'")
            if is_long:
                connection.is_long_draft = True
                connection.limit_memory()
            is_safe = False
            try:
                yield connection
                connection.rows("commit")
                is_safe = is_in_place  # it is in the write-ahead log, which every reader takes into account
                connection.rows("checkpoint")
            except StoreError as error:
                is_full = any(os.strerror(code) in str(error) for code in _DISK_FULL)
                if is_full and is_safe:
                    logging.getLogger("cachewhy").warning(_ONLY_LOGGED, _wal(self._final))
                elif is_full:
                    raise _unwritable(self._final, "the disk is full") from None
                else:
                    raise

    @contextmanager
    def _replacing(self) -> Iterator[None]:
        """Draft a copy, and swap it in. A read lock keeps out any other writer, whose work the swap would lose."""
        while True:
            _patiently(self._final, _READ, READER_WAIT_SECONDS).close()
            before = _stamps(self._final)
            _copy(self._final, self._draft)  # not under the lock, which closing the file would drop
            with _read_only(self._final) as guard:
                if _stamps(self._final) != before:
                    continue
                yield
                shutil.copymode(self._final, self._draft)
                if sys.platform == "win32":
                    guard.close()  # an open file cannot be replaced there
                else:
                    with suppress(PermissionError):  # so that a group that could read it still can
                        os.chown(self._draft, self._final.stat().st_uid, self._final.stat().st_gid)
                self._swap_in()
                return

    def _swap_in(self) -> None:
        _wal(self._final).unlink(missing_ok=True)
        self._draft.replace(self._final)
        with suppress(OSError):  # not every system can flush a folder
            folder = os.open(self._final.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextmanager
def writing(db: Location) -> Iterator[Writer]:
    """Runs take turns, because each builds on what the one before it stored."""
    from filelock import FileLock, Timeout

    path = database_path(db).resolve()
    if path.is_dir():
        raise StoreError(f"{path} is a folder. Give --db the name of a file.")
    scratch = path.with_name(f".{path.name}.cachewhy-scratch")
    lock = FileLock(path.with_name(f".{path.name}.lock"), mode=_OWNER_ONLY)
    try:
        try:
            lock.acquire(timeout=WRITER_WAIT_SECONDS)
        except Timeout:
            logging.getLogger("cachewhy").warning(WAITING_NOTICE, path)
            lock.acquire()
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(0o700)
            with _interruptible(), closing(Writer(path, scratch)) as writer:
                yield writer
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.release()
    except OSError as error:
        if error.errno not in _DISK_FULL and path.name not in str(error.filename):
            raise  # from a log, not from the database
        raise _unwritable(error.filename or path, error.strerror or error) from None


@contextmanager
def _interruptible() -> Iterator[None]:
    """DuckDB turns a Ctrl-C during a query into an error of its own."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _unwritable(path: object, reason: object) -> StoreError:
    return StoreError(f"Cannot write {path}: {reason}. What earlier runs stored is safe. Mend that, and run again.")


def _read_only(path: Path) -> "closing[Connection]":
    return closing(_patiently(path, _READ, READER_WAIT_SECONDS))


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


def _stamps(path: Path) -> list[tuple[int, int]]:
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in (path, _wal(path)) if file.exists()]
