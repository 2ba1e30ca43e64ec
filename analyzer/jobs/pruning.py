"""Drops old calls or their text, or all that came from one source. The file is rebuilt, so it is really gone."""

from pathlib import Path
from typing import NamedTuple

from analyzer.config import Config
from analyzer.errors import ConfigError
from analyzer.jobs.analyzing import run
from analyzer.jobs.committing import settle_buckets, store_pages
from analyzer.jobs.concluding import update_findings
from analyzer.prompts.pages import narrowed
from analyzer.store.connection import Connection, literal, query
from analyzer.store.database import Location, reading, writing
from analyzer.store.lookups import distinct_blocks

_CALL_TABLES = ("calls", "displaced")
_PAGES_AT_A_TIME = 256


class Pruned(NamedTuple):
    requests: int
    usage_buckets: int
    text_blocks: int


def prune(db: Location, before: float | None, source: str | None, text_only: bool, config: Config) -> Pruned:
    if before is None and source is None:
        raise ConfigError("Say what to drop: --older-than AGE, --source PATH, or both.")
    with reading(db) as stored:
        of_source = _of_source(stored, source) if source else "true"
    chosen = of_source if before is None else f"{of_source} and started_at < {before!r}::double"
    with writing(db) as writer:
        writer.prepare()
        with writer.rewriting() as store:
            counts = _drop_text(store, chosen) if text_only else _drop_calls(store, chosen, before)
            if before is None and not text_only:
                _forget_logs(store, of_source)
            elif source is None:
                bound = "text_pruned_before" if text_only else "pruned_before"
                store.rows(f"update internal.state set {bound} = greatest({bound}, $at)", at=before)
            store.rows(query("tidy"))
            blocks = _drop_unused_blocks(store)
            update_findings(store, config, set())
    if source and not text_only:
        run([], db, config)
    return Pruned(*counts, blocks)


def _of_source(stored: Connection, source: str) -> str:
    """The condition for a log, an archive or a folder, named as in the `sources` view or by a path from here."""
    names = {source.rstrip("/"), str(Path(source).expanduser().resolve())}
    tests = [f"source_file = {literal(name)}" for name in names]
    tests += [f"starts_with(source_file, {literal(name + mark)})" for name in names for mark in "/\\!"]
    condition = f"({' or '.join(tests)})"
    if not stored.value(f"select count(*) from internal.logs where {condition}"):
        raise ConfigError(f'Nothing was read from {source}. `cachewhy sql "from sources"` lists the logs.')
    return condition


def _drop_text(store: Connection, chosen: str) -> tuple[int, int]:
    changes = "has_text = false, was = null, now = null"
    counts = [
        store.value(f"update internal.{table} set {changes} where has_text and {chosen}") for table in _CALL_TABLES
    ]
    return counts[0], 0


def _drop_calls(store: Connection, chosen: str, before: float | None) -> tuple[int, int]:
    # The count of a log's records falls with them, or they would show as duplicates.
    store.rows(
        f"""update internal.logs set records = records - dropped from (
            select source_file as log, count(*) as dropped
            from (select source_file, started_at from internal.calls union all select source_file, started_at from internal.buckets)
            where {chosen} group by all
        ) where source_file = log"""
    )
    counts = [store.value(f"delete from internal.{table} where {chosen}") for table in (*_CALL_TABLES, "buckets")]
    settle_buckets(store)
    return counts[0], counts[-1]


def _forget_logs(store: Connection, of_source: str) -> None:
    """Leave the database as if they had never been read. The run that follows judges the remaining calls again."""
    store.rows(
        f"""delete from internal.logs where {of_source};
        delete from internal.rejects where {of_source};
        delete from internal.bookmarks where name not in (select stored_in from internal.logs)
            or name in (select stored_in from internal.logs join sources using (source_file) where sources.records > requests);
        create temp table restored as select * from internal.displaced anti join internal.calls using (request_id)
            qualify row_number() over (partition by request_id order by call_no desc) = 1;
        insert into internal.calls from restored;
        delete from internal.displaced where call_no in (select call_no from restored);
        update internal.state set settings_hash = 'outdated', newest_at = (select max(started_at) from internal.calls)"""
    )


def _drop_unused_blocks(store: Connection) -> int:
    prompts = store.frame(
        " union all ".join(f"select blocks from internal.{table} where has_text" for table in _CALL_TABLES)
    )
    used, dropped = distinct_blocks(prompts["blocks"]), 0
    stale = {}
    for page_id, ids in store.rows("select page_id, list(block_id) from internal.blocks group by page_id"):
        if len(kept := used.intersection(ids)) < len(ids):
            stale[page_id], dropped = kept, dropped + len(ids) - len(kept)
    page_ids = list(stale)
    for start in range(0, len(page_ids), _PAGES_AT_A_TIME):
        among = f"page_id in ({', '.join(map(str, page_ids[start : start + _PAGES_AT_A_TIME]))})"
        pages = store.rows(f"delete from internal.pages where {among} returning page_id, data")
        store.rows(f"delete from internal.blocks where {among}")
        store_pages(store, (narrowed(data, stale[page_id]) for page_id, data in pages if stale[page_id]))
    return dropped
