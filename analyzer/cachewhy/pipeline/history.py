"""Reads what a run needs from earlier runs. A first run has no database to ask."""

from typing import NamedTuple

import polars as pl

from cachewhy.config import Config
from cachewhy.frames import with_categories
from cachewhy.pipeline.stored_calls import spool_text
from cachewhy.prompts.spool import TextSpool
from cachewhy.providers.rules import Rulebook
from cachewhy.store.connection import Connection, query
from cachewhy.templates.assignment import Known, Template

RECENT_CALLS = 24  # per template: enough for its references, its streak and its version
_HOUR = 3600.0
_LOOKED_UP_BY = ("template_id", "wording", "variant", "cached_prefix", "conversation", "source_file")


class Past(NamedTuple):
    templates: Known
    next_call_no: int = 1


class Context(NamedTuple):
    calls: pl.DataFrame  # the stored calls to replay beside the new ones
    lifetime: float = _HOUR  # the longest in use


def recall(stored: Connection | None, calls: pl.DataFrame) -> Past:
    if not stored:
        return Past(Known())
    return Past(_known_templates(stored, calls), stored.value("select next_call_no from internal.state"))


def context_of(
    stored: Connection | None, calls: pl.DataFrame, judge_from: float, spool: TextSpool, config: Config
) -> Context:
    """The text of the stored calls is added to the spool."""
    if not stored:
        return Context(calls.clear())
    spooled = spool.index().select("block_id")
    lifetime = _longest_lifetime(stored, judge_from, config)
    found = stored.frame(
        query("context"),
        fresh=calls.select(_LOOKED_UP_BY).unique(),
        fresh_blocks=spooled,
        judge_from=judge_from,
        replay_from=judge_from - 2 * lifetime,
        judge_all=judge_from == 0,
        recent=RECENT_CALLS,
    )
    spool_text(stored, spool, found["blocks"])
    return Context(with_categories(found), lifetime)


def _known_templates(stored: Connection, calls: pl.DataFrame) -> Known:
    templates = [Template(**row) for row in stored.records("select * from internal.templates order by rowid")]
    wordings = calls.select("wording").drop_nulls().unique()
    if wordings.is_empty():
        return Known(templates)
    discovered = "from internal.calls where label is null and wording is not null"
    by_wording = stored.rows(
        f"select wording, any_value(template_id) {discovered} and wording in (from fresh) group by wording",
        fresh=wordings,
    )
    usage = stored.rows(
        f"""select template_id, min(started_at), max(started_at), approx_count_distinct(opening)
        {discovered} group by all"""
    )
    return Known(templates, dict(by_wording), {row[0]: row[1:] for row in usage})


def _longest_lifetime(stored: Connection, before: float, config: Config) -> float:
    rulebook = Rulebook(config)
    writers = stored.rows(
        """select provider, model, bool_or(long_write_tokens > 0) from internal.calls
        where write_tokens > 0 and started_at > $at - 172800 group by all""",
        at=before,
    )
    rules = [(rulebook[provider, model], is_long) for provider, model, is_long in writers]
    return max([_HOUR, *((is_long and one.long_lifetime_seconds) or one.lifetime_seconds for one, is_long in rules)])
