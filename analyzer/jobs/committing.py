"""Writes a run's results, within the transaction that it is given."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import polars as pl

from analyzer.analysis.buckets import Period, superseded
from analyzer.analysis.pricing import with_prices
from analyzer.analysis.templates.assignment import Template
from analyzer.config import Config
from analyzer.ingest.reading import Intake
from analyzer.jobs.revision import Revision
from analyzer.prompts.pages import Page, narrowed
from analyzer.prompts.spool import Spool
from analyzer.providers.prices import PriceList
from analyzer.store.connection import Connection

c = pl.col
_PAGES_PER_INSERT = 512


def store_revision(store: Connection, revision: Revision, config: Config) -> None:
    calls = revision.calls
    if len(stored := calls.filter(~c("is_new")).select("call_no", "is_settled", "is_final")) or len(revision.replaced):
        gone = revision.replaced.to_frame().with_columns(is_settled=False, is_final=False)
        again = pl.concat([stored, gone])
        store.rows(
            """insert into internal.displaced from internal.calls
            where call_no in (select call_no from gone)
            and source_file not in (select source_file::varchar from fresh)""",
            gone=gone,
            fresh=calls.filter("is_new").select("source_file").unique(),
        )
        store.rows("delete from internal.calls where call_no in (select call_no from again)", again=again)
        store.rows(
            "delete from internal.versions where call_no in (select call_no from again where not is_settled)",
            again=again,
        )
        store.rows(
            """delete from internal.savings using again where savings.call_no = again.call_no
            and (not is_settled or (not is_final and cause = 'write_not_reused'))""",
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


def store_text(store: Connection, spool: Spool, blocks: pl.DataFrame) -> None:
    """Each distinct block once: a page that repeats blocks of another is packed again without them."""
    pages = spool.pages(blocks)
    with ThreadPoolExecutor() as threads:
        while some := list(islice(pages, _PAGES_PER_INSERT)):
            store_pages(store, threads.map(_without_repeats, *zip(*some, strict=True)))


def _without_repeats(page: Page, is_whole: bool) -> Page:
    return page if is_whole else narrowed(page.data, set(page.block_ids))


def store_pages(store: Connection, pages: Iterator[Page]) -> None:
    while some := list(islice(pages, _PAGES_PER_INSERT)):
        schema = {"page_id": pl.UInt64, "block_id": pl.List(pl.UInt64), "data": pl.Binary}
        frame = pl.DataFrame(dict(zip(schema, map(list, zip(*some, strict=True)), strict=True)), schema)  # type: ignore[arg-type]
        store.insert("pages", frame.select("page_id", "data"))
        store.insert("blocks", frame.select("page_id", "block_id").explode("block_id"))


def store_buckets(store: Connection, intake: Intake, run_id: int, config: Config, reprice: bool) -> None:
    buckets = intake.buckets.with_columns(c("source_file", "format").cast(pl.String), run_id=pl.lit(run_id, pl.Int64))
    if buckets.is_empty() and not reprice:
        return
    # A file that is exported again under the same name replaces its own rows for the periods that it covers.
    store.rows(
        """delete from internal.buckets as old
        using (select source_file, min(started_at) as first, max(ended_at) as last from fresh group by all) as new
        where old.source_file = new.source_file and old.started_at >= new.first and old.ended_at <= new.last""",
        fresh=buckets,
    )
    buckets = pl.concat([store.frame("select * from internal.buckets"), buckets], how="diagonal_relaxed")
    store.rows("delete from internal.buckets")
    if len(buckets):
        store.insert("buckets", with_prices(buckets, PriceList(config), "context_tokens"))
        settle_buckets(store)


def settle_buckets(store: Connection) -> None:
    periods = store.rows(
        """select provider, started_at, ended_at, source_file, format, max(run_id), sum(prompt_tokens),
        list(distinct scope), list(distinct api_key), list(distinct model) from internal.buckets group by all"""
    )
    store.rows(
        """update internal.buckets
        set is_superseded = (source_file, started_at) in (select source_file, started_at from lost)""",
        lost=superseded([Period(*period) for period in periods]),
    )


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
