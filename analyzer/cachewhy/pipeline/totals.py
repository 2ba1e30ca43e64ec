"""Stores the rows of aggregate usage exports, and marks those that another export supersedes."""

import polars as pl

from cachewhy.analysis.buckets import Total, superseded
from cachewhy.analysis.pricing import with_prices
from cachewhy.ingest.intake import Intake
from cachewhy.pipeline.read import RunPlan
from cachewhy.providers.prices import PriceList
from cachewhy.store import totals
from cachewhy.store.connection import Connection

c = pl.col


def store_buckets(store: Connection, intake: Intake, run_id: int, plan: RunPlan) -> None:
    buckets = intake.buckets.with_columns(c("source_file", "format").cast(pl.String), run_id=pl.lit(run_id, pl.Int64))
    remapped = plan.remapped_logs(intake)
    if buckets.is_empty() and not plan.has_new_prices and not remapped:
        return
    totals.drop_replaced(store, buckets, remapped)
    buckets = pl.concat([totals.take_all(store), buckets], how="diagonal_relaxed")
    if len(buckets):
        totals.add_buckets(store, with_prices(buckets, PriceList(plan.config), "context_tokens"))
        totals.shorten_lone_midnights(store)
        settle_buckets(store)


def settle_buckets(store: Connection) -> None:
    totals.mark_superseded(store, superseded([Total(*row) for row in totals.with_dimensions(store)]))
