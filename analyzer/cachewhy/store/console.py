"""Runs a user's SQL where it cannot write, read files or reach the network.

A read-only connection still does all three, and DuckDB's own limits are soft. So each query gets a child process with
locked settings, a cap on its memory and a deadline.
"""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cachewhy.errors import StoreError
from cachewhy.store.connection import polars_friendly
from cachewhy.store.database import reading
from cachewhy.store.selection import EVERYTHING, Selection

MOST_ROWS = 100_000
DEADLINE_SECONDS = 15.0
_MOST_RESULT_BYTES = 100 << 20
_MOST_PROCESS_BYTES = 3 << 30
_CONFINE = """
set temp_directory = ''; set memory_limit = '1GB'; set threads = 2; set allow_persistent_secrets = false;
set enable_external_access = false; set disabled_filesystems = 'LocalFileSystem'; set lock_configuration = true
"""
_REFUSED = 3
_running = threading.Semaphore(2)


class Answer(NamedTuple):
    rows: pl.DataFrame
    is_cut: bool


def run_confined(db: Path, sql: str, selection: Selection = EVERYTHING, seconds: float = DEADLINE_SECONDS) -> Answer:
    order = json.dumps([str(db), sql, selection]).encode()
    try:
        with _running:
            command = [sys.executable, "-P", "-m", __name__]
            done = subprocess.run(command, input=order, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise StoreError(f"The query was stopped after {seconds:g} seconds. `cachewhy sql` has no limit.") from None
    if done.returncode == _REFUSED:
        raise StoreError(done.stdout.decode(errors="replace"))
    if done.returncode:
        raise StoreError("The query was stopped, most likely for its use of memory. `cachewhy sql` has no limit.")
    rows = pl.read_parquet(BytesIO(done.stdout))
    return Answer(rows.head(MOST_ROWS), len(rows) > MOST_ROWS)


def _answer(db: str, sql: str, selection: Selection) -> bytes:
    with reading(db, selection) as stored:
        stored.rows(_CONFINE)
        result = stored.duckdb.sql(sql)
        if result is None:
            raise StoreError("That statement returns no rows. Only queries run here, and nothing was changed.")
        rows = pl.DataFrame(polars_friendly(result.limit(MOST_ROWS + 1)))
    if rows.estimated_size() > _MOST_RESULT_BYTES:
        raise StoreError("The result is too large for this page. Select less, or use `cachewhy sql`.")
    rows.write_parquet(packed := BytesIO())
    return packed.getvalue()


def _main() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # macOS refuses, as does a process that already has a lower cap
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_PROCESS_BYTES, _MOST_PROCESS_BYTES))
    db, sql, fields = json.load(sys.stdin)
    selection = Selection._make(tuple(value) if isinstance(value, list) else value for value in fields)
    try:
        sys.stdout.buffer.write(_answer(db, sql, selection))
    except (Exception, pl.exceptions.PanicException) as error:  # whatever the query provokes is its answer
        sys.stdout.buffer.write(str(error)[:4000].encode(errors="replace"))
        sys.exit(_REFUSED)


if __name__ == "__main__":
    _main()
