"""The stored rows of aggregate exports."""

import json
from typing import Any

import polars as pl

from cachewhy.store.connection import Connection, query


def drop_replaced(store: Connection, fresh: pl.DataFrame, remapped: list[str]) -> None:
    """A file that is exported again replaces its own rows for the periods and services that it covers."""
    store.rows(
        """delete from internal.buckets as old using (
            select source_file, min(started_at) as first, max(ended_at) as last, list(distinct service) as services
            from fresh group by all
        ) as new
        where old.source_file = new.source_file and old.started_at >= new.first and old.started_at < new.last
            and (old.ended_at <= new.last or old.started_at = new.first)
            and (service is null or list_count(services) = 0 or list_contains(services, service))""",
        fresh=fresh,
    )
    store.rows("delete from internal.buckets where source_file in (select unnest($logs::varchar[]))", logs=remapped)


def take_all(store: Connection) -> pl.DataFrame:
    """Removes the rows that it returns."""
    rows = store.frame("select * from internal.buckets")
    store.rows("delete from internal.buckets")
    return rows


def shorten_lone_midnights(store: Connection) -> None:
    store.rows(query("lone_midnights"))


def with_dimensions(store: Connection) -> list[tuple[Any, ...]]:
    """The fields of `analysis.buckets.Total`."""
    rows = store.rows(
        """select rowid, provider, started_at, ended_at, source_file, run_id, prompt_tokens,
        format, {'model': model, 'scope': scope, 'api_key': api_key, 'service': service}, coalesce(labels, '{}')
        from internal.buckets"""
    )
    return [
        (*row, {(format_, name): value for name, value in (json.loads(labels) | named).items() if value})
        for *row, format_, named, labels in rows
    ]


def mark_superseded(store: Connection, rows: list[int]) -> None:
    lost = pl.DataFrame({"row": rows}, {"row": pl.Int64})
    store.rows("update internal.buckets set is_superseded = rowid in (from lost)", lost=lost)


def add_buckets(store: Connection, buckets: pl.DataFrame) -> None:
    store.insert("buckets", buckets)
