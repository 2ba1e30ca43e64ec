"""Stores the rows of aggregate usage exports, and marks those that another export supersedes."""

import polars as pl

from cachewhy.analysis.buckets import Period, superseded
from cachewhy.analysis.pricing import with_prices
from cachewhy.ingest.intake import Intake
from cachewhy.pipeline.read import RunPlan
from cachewhy.providers.prices import PriceList
from cachewhy.store.connection import Connection

c = pl.col


def store_buckets(store: Connection, intake: Intake, run_id: int, plan: RunPlan) -> None:
    buckets = intake.buckets.with_columns(c("source_file", "format").cast(pl.String), run_id=pl.lit(run_id, pl.Int64))
    if buckets.is_empty() and not plan.has_new_settings:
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
        store.insert("buckets", with_prices(buckets, PriceList(plan.config), "context_tokens"))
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
