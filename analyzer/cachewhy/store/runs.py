"""What the database remembers from one run to the next: runs, feeds and settings."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cachewhy.store.connection import Connection, query


class Run(NamedTuple):
    run_id: int
    started_at: float
    seconds: float
    paths: list[str]
    files_read: int
    files_skipped: int
    new_requests: int
    duplicates: int
    rejects: int
    version: str


def next_run_id(store: Connection) -> int:
    return int(store.value("select coalesce(max(run_id), 0) + 1 from internal.runs"))


def add_run(store: Connection, run: Run) -> None:
    store.rows(f"insert into internal.runs values ({', '.join(f'${name}' for name in Run._fields)})", **run._asdict())


def settings_hash(stored: Connection) -> str | None:
    """Of the prices and rules that the stored calls were judged by."""
    found: str | None = stored.value("select settings_hash from internal.state")
    return found


def set_settings_hash(store: Connection, hash_: str) -> None:
    store.rows("update internal.state set settings_hash = $hash", hash=hash_)


def is_text_free(stored: Connection) -> bool:
    return bool(stored.value("select is_text_free from internal.privacy"))


def note_text_choice(store: Connection, stores_text: bool) -> None:
    """A database counts as built without text while it holds none, and its last run stored none."""
    has_text = stores_text or store.value("select exists (from internal.calls where has_text)")
    store.rows("update internal.privacy set is_text_free = not $has_text", has_text=has_text)


def bookmarks(stored: Connection, columns: Iterable[str]) -> list[tuple[Any, ...]]:
    """Each file's name, and these columns of its bookmark."""
    return stored.rows(f"select name, {', '.join(columns)} from internal.bookmarks")


def mapped_otherwise(stored: Connection, mapping: str) -> dict[str, bool]:
    """The files that were read with another field mapping, and whether each still holds all that is stored from it."""
    return dict(stored.rows(query("remapped"), mapping=mapping))


def set_mapping(store: Connection, names: list[str], mapping: str) -> None:
    update = "update internal.bookmarks set mapping = $mapping where name in (select unnest($names::varchar[]))"
    store.rows(update, mapping=mapping, names=names)


def files_in_format(stored: Connection, format_name: str) -> set[str]:
    return {name for (name,) in stored.rows("select stored_in from internal.logs where format = $of", of=format_name)}


def is_a_log(stored: Connection, path: str) -> bool:
    return bool(stored.value("select count(*) from internal.logs where stored_in = $path and records > 0", path=path))


def feeds(stored: Connection) -> dict[str, float]:
    """When each folder, glob or bucket last brought anything."""
    return dict(stored.rows("select feed, last_new_at from internal.feeds"))


def set_feeds(store: Connection, last_new_at: dict[str, float]) -> None:
    for feed, at in last_new_at.items():
        store.rows("delete from internal.feeds where feed = $feed", feed=feed)
        store.rows("insert into internal.feeds values ($feed, $at)", feed=feed, at=at)
