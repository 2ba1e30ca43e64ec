"""Writes calls, their text, versions and templates, within the transaction that it is given."""

from collections.abc import Mapping

import polars as pl

from cachewhy.prompts.pages import Page
from cachewhy.store.connection import Connection, query


def drop_calls(store: Connection, call_nos: pl.Series) -> None:
    _delete(store, "calls", call_nos)


def add_calls(store: Connection, calls: pl.DataFrame) -> None:
    """Columns that the table lacks are left out."""
    columns = [name for (name,) in store.rows("select column_name from (describe internal.calls)")]
    store.insert("calls", calls.select(columns))
    store.rows(
        "update internal.state set next_call_no = greatest(next_call_no, $next)",
        next=calls.select(pl.col("call_no").max().fill_null(0) + 1).item(),
    )


def add_pages(store: Connection, pages: list[Page]) -> None:
    ids = pl.Series("page_id", [page.page_id for page in pages], pl.UInt64)
    store.insert("pages", pl.DataFrame({"page_id": ids, "data": [page.data for page in pages]}))
    block_ids = pl.Series([block for page in pages for block in page.block_ids], dtype=pl.UInt64)
    holders = ids[[number for number, page in enumerate(pages) for _ in page.block_ids]]
    store.insert("blocks", pl.DataFrame({"block_id": block_ids, "page_id": holders}))


def note_newest_call(store: Connection) -> None:
    store.rows("update internal.state set newest_at = (select max(started_at) from internal.calls)")


def drop_versions(store: Connection, call_nos: pl.Series) -> None:
    _delete(store, "versions", call_nos)


def add_versions(store: Connection, versions: pl.DataFrame) -> None:
    if len(versions):
        unknown = "from fresh anti join internal.versions using (call_no)"
        store.rows(f"insert into internal.versions {unknown}", fresh=versions)


def merge_templates(store: Connection, merged_into: Mapping[str, str]) -> None:
    for old, new in merged_into.items():
        for table in ("calls", "template_aliases"):
            store.rows(f"update internal.{table} set template_id = $new where template_id = $old", old=old, new=new)
        store.rows("insert into internal.template_aliases values ($old, $new)", old=old, new=new)
        store.rows("delete from internal.templates where template_id = $old", old=old)


def replace_templates(store: Connection, templates: pl.DataFrame) -> None:
    store.rows("delete from internal.templates where template_id in (select template_id from fresh)", fresh=templates)
    store.insert("templates", templates)


def drop_unused_templates(store: Connection) -> None:
    store.rows(query("unused_templates"))


def _delete(store: Connection, table: str, call_nos: pl.Series) -> None:
    if len(call_nos):
        store.rows(f"delete from internal.{table} where call_no in (from gone)", gone=call_nos.to_frame())
