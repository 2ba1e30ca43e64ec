"""Works out, outside any lock on the database, everything that new calls change.

Verdicts depend only on the past, so calls before the earliest new one are settled. Only their unread writes can still
change, for as long as the longest cache lifetime.
"""

from dataclasses import dataclass

import polars as pl

from analyzer.analysis.identity import distinct_calls
from analyzer.analysis.judging import in_replay_order, judge
from analyzer.analysis.pricing import with_prices
from analyzer.analysis.replay.turn import VERDICT_COLUMNS
from analyzer.analysis.savings import Tried
from analyzer.analysis.streaks import with_streaks
from analyzer.analysis.templates.assignment import Assigned, Known, Template, assign
from analyzer.analysis.versions import version_starts
from analyzer.config import Config
from analyzer.frames import stacked
from analyzer.ingest.reading import Intake
from analyzer.prompts.spool import Spool
from analyzer.providers.prices import PriceList
from analyzer.providers.rules import Rulebook
from analyzer.store import history
from analyzer.store.connection import Connection
from analyzer.store.database import Writer
from analyzer.store.lookups import distinct_blocks, pages_holding
from analyzer.workers import Workers

c = pl.col
HOUR = 3600.0
NEVER = 1e18


@dataclass
class Revision:
    calls: pl.DataFrame  # new calls, and stored ones to write again
    replaced: pl.Series  # the call_no of stored calls that a fuller record replaces
    savings: pl.DataFrame
    versions: pl.DataFrame
    templates: list[Template]
    merged_into: dict[str, str]
    new_blocks: pl.DataFrame  # the part of the spool's index to store
    new_calls: int
    duplicates: int
    too_old: int


def revise(
    intake: Intake,
    state: history.State,
    redo_from: float,
    writer: Writer,
    spool: Spool,
    config: Config,
    workers: Workers,
) -> Revision:
    """`redo_from` has stored calls judged again from that time, although no new call is as early."""
    recent = intake.calls.filter((c("started_at") >= (state.pruned_before or 0)).fill_null(True))
    has_history = state.next_call_no > 1
    blocks, shelf = spool.index(), spool.shelf()
    if has_history:
        with writer.reading() as stored:
            new, replaced = distinct_calls(recent, history.calls_sharing_an_id(stored, recent))
            known, tried = _known_templates(stored, new), _tried_fixes(stored)
    else:
        (new, replaced), known, tried = distinct_calls(recent, recent.clear().with_columns(call_no=0)), Known(), set()
    keeps_text = pl.lit(config.store_text) & (c("started_at") >= (state.text_pruned_before or 0)).fill_null(True)
    new = new.with_columns(call_no=pl.int_range(pl.len()) + state.next_call_no, has_text=keeps_text, is_new=True)
    assigned = assign(new, intake.sketches, known, shelf.texts())
    merged_from = [known.usage.get(merged, (None,))[0] for merged in assigned.merged_into]
    judge_from = min(at for at in (redo_from, _earliest(new), _earliest(replaced), *merged_from) if at is not None)
    calls, lifetime = assigned.calls, HOUR
    if len(new) < len(intake.calls) or not new["has_text"].all():
        used = pl.Series(list(distinct_blocks(new.filter("has_text")["blocks"])), dtype=pl.UInt64)
        blocks = blocks.filter(c("block_id").is_in(used.implode()))
    if has_history:
        with writer.reading() as stored:
            lifetime = _longest_lifetime(stored, judge_from, config)
            calls = _with_context(stored, assigned, replaced, spool, judge_from, judge_from - 2 * lifetime)
            blocks = stored.frame("select * from fresh anti join internal.blocks using (block_id)", fresh=blocks)
        shelf = spool.shelf()  # now with the text of the stored calls
    has_lost_text = ~c("has_text") & c("blocks").is_not_null()  # judging it again would lose the place
    is_settled = ~c("is_new") & ((c("started_at") < judge_from).fill_null(False) | has_lost_text)
    is_final = (~c("is_new") & (c("started_at") < judge_from - lifetime)).fill_null(False)
    calls = in_replay_order(with_prices(calls, PriceList(config)), config).with_columns(
        is_settled=is_settled, is_final=is_final
    )
    verdicts, savings = judge(calls, tried, shelf, config, workers)
    calls = with_streaks(_with_verdicts(calls, verdicts))
    versions = version_starts(calls, shelf.texts())
    return Revision(
        calls if calls["has_text"].all() else calls.with_columns(pl.when("has_text").then(c("was", "now"))),
        replaced["call_no"],
        _changed_savings(savings, calls, tried) if has_history else savings,
        versions,
        assigned.templates,
        assigned.merged_into,
        blocks,
        new_calls=len(new) - len(replaced),
        duplicates=len(recent) - len(new) + len(replaced),
        too_old=len(intake.calls) - len(recent),
    )


def _earliest(calls: pl.DataFrame) -> float | None:
    return calls.select(c("started_at").min()).item()  # type: ignore[no-any-return]


def _known_templates(stored: Connection, new: pl.DataFrame) -> Known:
    templates = [Template(*row) for row in stored.rows("select * from internal.templates order by rowid")]
    wordings = new.select("wording").drop_nulls().unique()
    if wordings.is_empty():
        return Known(templates)
    discovered = "from internal.calls where label is null and wording is not null"
    by_wording = stored.rows(
        f"select wording, any_value(template_id) {discovered} and wording in (from fresh) group by wording",
        fresh=wordings,
    )
    usage = stored.rows(
        f"select template_id, min(started_at), max(started_at), approx_count_distinct(opening) "
        f"{discovered} group by all"
    )
    return Known(templates, dict(by_wording), {row[0]: row[1:] for row in usage})


def _tried_fixes(stored: Connection) -> Tried:
    return set(stored.rows("select distinct template_id, cause, fix from internal.savings where is_affected"))


def _longest_lifetime(stored: Connection, before: float, config: Config) -> float:
    rulebook = Rulebook(config)
    writers = stored.rows(
        """select provider, model, bool_or(long_write_tokens > 0) from internal.calls
        where write_tokens > 0 and started_at > $at - 172800 group by all""",
        at=before,
    )
    rules = [(rulebook[provider, model], is_long) for provider, model, is_long in writers]
    return max([HOUR, *((is_long and one.long_lifetime_seconds) or one.lifetime_seconds for one, is_long in rules)])


def _with_context(
    stored: Connection, assigned: Assigned, replaced: pl.DataFrame, spool: Spool, judge_from: float, replay_from: float
) -> pl.DataFrame:
    spooled = spool.index().select("block_id")
    context = history.context(stored, assigned.calls, spooled, judge_from, replay_from)
    context = context.filter(~c("call_no").is_in(replaced["call_no"].implode()))
    spool.add(pages_holding(stored, distinct_blocks(context["blocks"]).difference(spooled["block_id"])))
    context = context.with_columns(
        c("template_id").cast(pl.String).replace(assigned.merged_into).cast(pl.Categorical), is_new=False
    )
    return stacked([context, assigned.calls], {**context.schema, **assigned.calls.schema})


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
    keys = ("template_id", "cause", "fix")
    known = pl.DataFrame(list(tried), dict.fromkeys(keys, pl.Categorical), orient="row").with_columns(was_tried=True)
    placed = savings.join(calls.select("call_no", "is_settled", "is_final"), on="call_no").join(
        known, on=keys, how="left"
    )
    is_open = (c("cause") == "write_not_reused") | c("was_tried").is_null()
    return placed.filter(~c("is_settled") | (~c("is_final") & is_open)).select(savings.columns)
