"""Works out, before the database is locked for writing, everything that new calls change.

Verdicts depend only on the past, so calls before the earliest new one are settled. Only their unread writes can still
change, for as long as the longest cache lifetime.
"""

from contextlib import nullcontext
from dataclasses import dataclass

import polars as pl

from cachewhy.analysis.ordering import in_replay_order
from cachewhy.analysis.pricing import with_prices
from cachewhy.analysis.records import VERDICT_COLUMNS
from cachewhy.analysis.streaks import with_streaks
from cachewhy.analysis.verdicts import judge
from cachewhy.analysis.versions import version_starts
from cachewhy.frames import stacked
from cachewhy.ingest.intake import Intake
from cachewhy.pipeline.history import Past, context_of, recall
from cachewhy.pipeline.identification import Identified, identify
from cachewhy.pipeline.privacy import kept_blocks, with_text_free_paths, without_unkept_excerpts
from cachewhy.pipeline.read import RunPlan
from cachewhy.prompts.spool import TextSpool
from cachewhy.providers.prices import PriceList
from cachewhy.templates.assignment import Assigned, Template, assign
from cachewhy.workers import Workers

c = pl.col
_NEVER = 1e18


@dataclass
class Changeset:
    calls: pl.DataFrame  # new calls, and stored ones to write again
    replaced: pl.Series  # the call_no of stored calls that a fuller record replaces
    versions: pl.DataFrame
    templates: list[Template]
    merged_into: dict[str, str]
    kept_blocks: pl.Series  # whose text is to be stored
    identified: Identified
    judged_from: float  # earlier calls keep their verdicts


def changeset_of(intake: Intake, plan: RunPlan, spool: TextSpool, workers: Workers) -> Changeset:
    config = plan.config
    with nullcontext() if plan.writer.is_new else plan.writer.reading() as stored:
        identified = identify(intake, plan, stored)
        new, replaced = identified.holdings.new, identified.holdings.replaced
        past = recall(stored, new)
        new = new.with_columns(call_no=pl.int_range(pl.len()) + past.next_call_no, is_new=True)
        kept = kept_blocks(new, identified.holdings.copies)
        texts = spool.reader().texts()
        kept_texts = texts if new["has_text"].all() else spool.reader(only=kept).texts()
        assigned = assign(new, intake.sketches, past.templates, texts, kept_texts)
        judge_from = 0 if plan.has_new_settings else _first_change(assigned, replaced, past)
        context = context_of(stored, assigned.calls, judge_from, spool, config)

    calls = with_prices(
        _with_context(assigned, identified.holdings.relocated(context.calls), replaced), PriceList(config)
    )
    calls = in_replay_order(calls, config).with_columns(
        is_settled=~c("is_new") & ~_is_from(judge_from),
        is_final=~c("is_new") & ~_is_from(judge_from - context.lifetime),
    )

    reader = spool.reader()
    known_thread = pl.when("is_settled").then("thread_id") if "thread_id" in calls else pl.lit(None, pl.Int64)
    verdicts = judge(calls.with_columns(known_thread_id=known_thread), reader, config, workers)
    calls = with_streaks(_with_verdicts(calls, verdicts))
    return Changeset(
        without_unkept_excerpts(calls),
        replaced["call_no"],
        with_text_free_paths(version_starts(calls, reader.texts()), c("was").is_null()),
        assigned.templates,
        assigned.merged_into,
        kept,
        identified,
        judge_from,
    )


def _first_change(assigned: Assigned, replaced: pl.DataFrame, past: Past) -> float:
    merged_from = [past.templates.usage.get(merged, (None,))[0] for merged in assigned.merged_into]
    earliest = [calls.select(c("started_at").min()).item() for calls in (assigned.calls, replaced)]
    return min((at for at in (*earliest, *merged_from) if at is not None), default=_NEVER)


def _is_from(at: float) -> pl.Expr:
    """A call without a time is never too old."""
    return (c("started_at") >= at).fill_null(True)


def _with_context(assigned: Assigned, stored: pl.DataFrame, replaced: pl.DataFrame) -> pl.DataFrame:
    if stored.is_empty():
        return assigned.calls
    stored = stored.filter(~c("call_no").is_in(replaced["call_no"].implode())).with_columns(
        c("template_id").cast(pl.String).replace(assigned.merged_into).cast(pl.Categorical), is_new=False
    )
    return stacked([stored, assigned.calls], {**stored.schema, **assigned.calls.schema})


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
