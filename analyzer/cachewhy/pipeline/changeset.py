"""Works out everything that one window's new calls change, and stores that.

Verdicts depend only on the past, so calls before the window are settled. Only their unread writes can still change,
for as long as the longest cache lifetime.
"""

from typing import NamedTuple

import polars as pl

from cachewhy.analysis.ordering import in_replay_order
from cachewhy.analysis.pricing import with_prices
from cachewhy.analysis.records import VERDICT_COLUMNS
from cachewhy.analysis.streaks import with_streaks
from cachewhy.analysis.verdicts import judge
from cachewhy.analysis.versions import version_starts
from cachewhy.config import Config
from cachewhy.frames import stacked
from cachewhy.pipeline.history import Context
from cachewhy.pipeline.privacy import with_text_free_paths, without_unkept_excerpts
from cachewhy.prompts.spool import SpoolReader
from cachewhy.providers.prices import PriceList
from cachewhy.store import calls as stored_calls
from cachewhy.store.connection import Connection
from cachewhy.workers import Workers

c = pl.col
_STILL_OPEN = ("unread_tokens", "streak_kind", "streak_no", "was", "now", "path")  # all that a settled call can change


class Changeset(NamedTuple):
    calls: pl.DataFrame  # new calls, and stored ones to write again
    versions: pl.DataFrame
    templates: set[str]  # of all the calls that were replayed


def changeset_of(
    new: pl.DataFrame, context: Context, judge_from: float, reader: SpoolReader, config: Config, workers: Workers
) -> Changeset:
    calls, has_context = new, len(context.calls) > 0
    if has_context:
        stored = context.calls.with_columns(is_new=False, as_stored=pl.struct(_STILL_OPEN).hash())
        calls = stacked([stored, new], {**stored.schema, **new.schema})
    calls = in_replay_order(with_prices(calls, PriceList(config)), config).with_columns(
        is_settled=~c("is_new") & ~_is_from(judge_from),
        is_final=~c("is_new") & ~_is_from(judge_from - context.lifetime),
    )
    known_thread = pl.when("is_settled").then("thread_id") if has_context else pl.lit(None, pl.Int64)
    verdicts = judge(calls.with_columns(known_thread_id=known_thread), reader, config, workers)
    calls = with_streaks(_with_verdicts(calls, verdicts))
    versions = with_text_free_paths(version_starts(calls, reader.texts()), c("was").is_null())
    calls, templates = without_unkept_excerpts(calls), set(calls["template_id"].unique())
    if has_context:
        calls = calls.filter(~c("is_settled") | (c("as_stored") != pl.struct(_STILL_OPEN).hash()))
    return Changeset(calls, versions, templates)


def store_changeset(store: Connection, changeset: Changeset) -> None:
    again = changeset.calls.select(c("call_no", "is_settled").filter(~c("is_new")))
    stored_calls.drop_calls(store, again["call_no"])
    stored_calls.drop_versions(store, again.filter(~c("is_settled"))["call_no"])
    stored_calls.add_calls(store, changeset.calls)
    stored_calls.add_versions(store, changeset.versions)


def _is_from(at: float) -> pl.Expr:
    """A call without a time is never too old."""
    return (c("started_at") >= at).fill_null(True)


def _with_verdicts(calls: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    if "cause" not in calls:
        return calls.with_columns(verdicts).with_columns(
            streak_kind=pl.lit(None, pl.Categorical), streak_no=pl.lit(None, pl.Int64)
        )
    # Without its text a call can only be judged more coarsely, so it keeps a verdict that the text may have given.
    is_coarser = c("path").is_not_null() & verdicts["cause"].is_in(["hit", "cold_start"])
    has_lost_text = ~c("is_new") & ~c("has_text") & c("blocks").is_not_null()
    is_kept = c("is_settled") | (has_lost_text & ((c("cause") == verdicts["cause"]) | is_coarser))
    kept = {name: pl.when(is_kept).then(name).otherwise(verdicts[name]).alias(name) for name in VERDICT_COLUMNS}
    for name in ("thread_id", "added_blocks", "passing_blocks", "continues_conversation"):  # these need no text
        kept[name] = pl.when("is_settled").then(name).otherwise(verdicts[name]).alias(name)
    # A final call is replayed without the calls that read it long ago, but a late hit may still credit it.
    unread = verdicts["unread_tokens"]
    kept["unread_tokens"] = pl.when("is_final").then(pl.min_horizontal("unread_tokens", unread)).otherwise(unread)
    return calls.with_columns(**kept)
