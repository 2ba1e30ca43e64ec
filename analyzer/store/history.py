"""Reads what a run needs from earlier runs."""

from typing import NamedTuple

import polars as pl

from analyzer.frames import with_categories
from analyzer.store.connection import Connection, query
from analyzer.store.lookups import next_run_id

RECENT_CALLS = 24  # per template: enough for its references, its streak and its version


class State(NamedTuple):
    next_call_no: int
    pruned_before: float | None
    text_pruned_before: float | None
    run_id: int


def state(connection: Connection) -> State:
    (stored,) = connection.rows("select next_call_no, pruned_before, text_pruned_before from internal.state")
    return State._make((*stored, next_run_id(connection)))


def calls_sharing_an_id(connection: Connection, calls: pl.DataFrame) -> pl.DataFrame:
    found = connection.frame(
        """select * from internal.calls
        where case when '~' in request_id then regexp_replace(request_id, '~\\d+-\\d+$', '') else request_id end
            in (select request_id from fresh)""",
        fresh=calls.select("request_id"),
    )
    return with_categories(found)


def context(
    connection: Connection, calls: pl.DataFrame, block_ids: pl.DataFrame, judge_from: float, replay_from: float
) -> pl.DataFrame:
    fresh = calls.select("template_id", "wording", "variant", "cached_prefix", "conversation", "source_file").unique()
    found = connection.frame(
        query("context"),
        fresh=fresh,
        fresh_blocks=block_ids,
        judge_from=judge_from,
        replay_from=replay_from,
        judge_all=judge_from == 0,
        recent=RECENT_CALLS,
    )
    return with_categories(found)
