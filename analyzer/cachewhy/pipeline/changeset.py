"""Works out, before the database is locked for writing, everything that new calls change.

Verdicts depend only on the past, so calls before the earliest new one are settled. Only their unread writes can still
change, for as long as the longest cache lifetime.
"""

from contextlib import nullcontext
from dataclasses import dataclass

import polars as pl

from cachewhy.analysis.findings import OPEN_CAUSES
from cachewhy.analysis.judging import judge
from cachewhy.analysis.pricing import with_prices
from cachewhy.analysis.replay.ordering import in_replay_order
from cachewhy.analysis.replay.turn import VERDICT_COLUMNS
from cachewhy.analysis.savings import Tried
from cachewhy.analysis.streaks import with_streaks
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
    savings: pl.DataFrame
    versions: pl.DataFrame
    templates: list[Template]
    merged_into: dict[str, str]
    kept_blocks: pl.Series  # whose text is to be stored
    identified: Identified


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

    has_lost_text = ~c("has_text") & c("blocks").is_not_null()  # judging it again would lose the place
    calls = with_prices(
        _with_context(assigned, identified.holdings.relocated(context.calls), replaced), PriceList(config)
    )
    calls = in_replay_order(calls, config).with_columns(
        is_settled=~c("is_new") & (~_is_from(judge_from) | has_lost_text),
        is_final=~c("is_new") & ~_is_from(judge_from - context.lifetime),
    )

    reader = spool.reader()
    verdicts, savings = judge(calls, past.tried, reader, config, workers)
    calls = with_streaks(_with_verdicts(calls, verdicts))
    return Changeset(
        without_unkept_excerpts(calls),
        replaced["call_no"],
        _changed_savings(savings, calls, past.tried),
        with_text_free_paths(version_starts(calls, reader.texts()), c("was").is_null()),
        assigned.templates,
        assigned.merged_into,
        kept,
        identified,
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
    kept = {name: pl.when("is_settled").then(name).otherwise(verdicts[name]).alias(name) for name in VERDICT_COLUMNS}
    # A final call is replayed without the calls that read it long ago, but a late hit may still credit it.
    unread = verdicts["unread_tokens"]
    kept["unread_tokens"] = pl.when("is_final").then(pl.min_horizontal("unread_tokens", unread)).otherwise(unread)
    return calls.with_columns(**kept)


def _changed_savings(savings: pl.DataFrame, calls: pl.DataFrame, tried: Tried) -> pl.DataFrame:
    """A settled call keeps its savings, except those that rest on unread writes or whose fix is newly priced."""
    if not calls["is_settled"].any():
        return savings
    keys = ("template_id", "cause", "fix")
    known = pl.DataFrame(list(tried), dict.fromkeys(keys, pl.Categorical), orient="row").with_columns(was_tried=True)
    standing = calls.select("call_no", "is_settled", "is_final")
    placed = savings.join(standing, on="call_no").join(known, on=keys, how="left")
    is_open = c("cause").is_in(OPEN_CAUSES) | c("was_tried").is_null()
    return placed.filter(~c("is_settled") | (~c("is_final") & is_open)).select(savings.columns)
