"""Reads the messages in OpenCode's SQLite database as JSON records."""

import io
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from cachewhy.errors import InputError
from cachewhy.ingest.containers import Stream
from cachewhy.ingest.tables import Record

MAGIC = b"SQLite format 3\0"
_MESSAGES = """
    select cast(
        case when json_valid(data) then json_set(data, '$.id', id, '$.sessionID', session_id) else data end as blob
    )
    from message where data is not null order by rowid
"""


def sqlite_records(stream: Stream) -> Iterator[Record]:
    """A local file is read in place, since its newest rows may be in the journal beside it."""
    if isinstance(stream.raw, io.FileIO):
        yield from _messages(Path(str(stream.raw.name)))
        return
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder) / "copy").open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield from _messages(copy)


def _messages(path: Path) -> Iterator[Record]:
    has_journal = path.with_name(f"{path.name}-wal").exists()
    # Without `immutable`, even a reader would create a journal in the user's folder.
    address = f"{path.resolve().as_uri()}?{'mode=ro' if has_journal else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            yield from enumerate((record for (record,) in database.execute(_MESSAGES)), 1)
    except sqlite3.Error as error:
        raise InputError(
            f"it is a SQLite file, and cannot be read as OpenCode's ({error}). Export any other's table as CSV"
        ) from None
