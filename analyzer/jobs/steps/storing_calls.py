"""Writes a run's calls and their text, within the transaction that it is given."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice

import polars as pl

from analyzer.analysis.findings import OPEN_CAUSES
from analyzer.analysis.templates.assignment import Template
from analyzer.config import Config
from analyzer.jobs.steps.revision import Revision
from analyzer.prompts.pages import Page, trimmed
from analyzer.prompts.spool import Spool
from analyzer.store.connection import Connection

c = pl.col
_PAGES_PER_INSERT = 512


def store_revision(store: Connection, revision: Revision, config: Config) -> None:
    calls = revision.calls
    stored = calls.select(c("call_no", "is_settled", "is_final").filter(~c("is_new")))
    if len(stored) or len(revision.replaced):
        gone = revision.replaced.to_frame().with_columns(is_settled=False, is_final=False)
        again = pl.concat([stored, gone])
        store.rows(
            """insert into internal.displaced from internal.calls
            where call_no in (select call_no from gone)
            and source_file not in (select source_file::varchar from fresh)""",
            gone=gone,
            fresh=calls.select(c("source_file").filter("is_new").unique()),
        )
        store.rows("delete from internal.calls where call_no in (select call_no from again)", again=again)
        store.rows(
            "delete from internal.versions where call_no in (select call_no from again where not is_settled)",
            again=again,
        )
        store.rows(
            """delete from internal.savings using again where savings.call_no = again.call_no
            and (not is_settled or (not is_final and cause in $open_causes))""",
            open_causes=OPEN_CAUSES,
            again=again,
        )
    columns = [name for (name,) in store.rows("select column_name from (describe internal.calls)")]
    store.insert("calls", calls.select(columns))
    store.insert("savings", revision.savings)
    versions = revision.versions.with_columns(pl.when(config.store_text).then(c("was", "now")))
    store.rows("insert into internal.versions from fresh anti join internal.versions using (call_no)", fresh=versions)
    _store_templates(store, revision, config)
    store.rows(
        """update internal.state set
        newest_at = (select max(started_at) from internal.calls), next_call_no = greatest(next_call_no, $next)""",
        next=calls.select(c("call_no").max().fill_null(0) + 1).item(),
    )


@contextmanager
def storing_text(store: Connection, spool: Spool, kept_blocks: set[int] | None) -> Iterator[None]:
    """Each distinct block once. The first pages are made ready while the caller stores other things."""
    blocks = spool.index()
    if kept_blocks is not None:
        blocks = blocks.filter(c("block_id").is_in(pl.Series(list(kept_blocks), dtype=pl.UInt64).implode()))
    stored = store.frame("select block_id from internal.blocks semi join fresh using (block_id)", fresh=blocks)
    pages = spool.pages(blocks.join(stored, on="block_id", how="anti"))
    with ThreadPoolExecutor(1) as meanwhile:
        first = meanwhile.map(trimmed, islice(pages, _PAGES_PER_INSERT))
        yield
        store_pages(store, chain(first, pages))


def store_pages(store: Connection, pages: Iterator[Page]) -> None:
    with ThreadPoolExecutor() as threads:
        while some := list(threads.map(trimmed, islice(pages, _PAGES_PER_INSERT))):
            ids = pl.Series("page_id", [page.page_id for page in some], pl.UInt64)
            store.insert("pages", pl.DataFrame({"page_id": ids, "data": [page.data for page in some]}))
            block_ids = pl.Series([block for page in some for block in page.block_ids], dtype=pl.UInt64)
            holders = ids[[number for number, page in enumerate(some) for _ in page.block_ids]]
            store.insert("blocks", pl.DataFrame({"block_id": block_ids, "page_id": holders}))


def _store_templates(store: Connection, revision: Revision, config: Config) -> None:
    for old, new in revision.merged_into.items():
        for table in ("calls", "savings", "template_aliases"):
            store.rows(f"update internal.{table} set template_id = $new where template_id = $old", old=old, new=new)
        store.rows("insert into internal.template_aliases values ($old, $new)", old=old, new=new)
        store.rows("delete from internal.templates where template_id = $old", old=old)
    kinds = (pl.String, pl.String, pl.String, pl.Binary, pl.Boolean, pl.Boolean)
    templates = pl.DataFrame(revision.templates, dict(zip(Template._fields, kinds, strict=True)), orient="row")
    templates = templates.with_columns(pl.when(pl.lit(config.store_text) | (c("basis") != "discovered")).then("name"))
    store.rows("delete from internal.templates where template_id in (select template_id from fresh)", fresh=templates)
    store.insert("templates", templates)
