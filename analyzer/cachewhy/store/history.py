"""What a run needs to know of the stored calls to judge its new ones beside them."""

from typing import NamedTuple

import polars as pl

from cachewhy.store.connection import Connection, query

RECENT_CALLS = 24  # per template: enough for its references, its streak and its version
NEVER = 1e18
_LOOKED_UP_BY = ("template_id", "wording", "variant", "cached_prefix", "conversation", "source_file")
_DISCOVERED = "from internal.calls where label is null and wording is not null"
_IN_WINDOW = """started_at >= $start and started_at < $stop
    and ($templates::varchar[] is null or template_id in (select unnest($templates::varchar[])))"""
_SINCE = "(started_at >= $since or started_at is null)"
_SIZES = "count(*) as calls, count(blocks) as bodies, coalesce(sum(octet_length(blocks)), 0) as block_bytes"


class Window(NamedTuple):
    """The calls that are judged together: those of some templates, over a stretch of time."""

    start: float
    stop: float = NEVER  # the window that never stops also has the calls without a time
    templates: list[str] | None = None  # None for all


def templates_by_wording(stored: Connection, wordings: pl.DataFrame) -> dict[int, str]:
    found = f"select wording, any_value(template_id) {_DISCOVERED} and wording in (from fresh) group by wording"
    return dict(stored.rows(found, fresh=wordings))


def template_usage(stored: Connection) -> dict[str, tuple[float | None, float | None, int]]:
    """The first and last time, and the number of conversations, of each discovered template."""
    rows = stored.rows(
        f"""select template_id, min(started_at), max(started_at), approx_count_distinct(opening)
        {_DISCOVERED} group by all"""
    )
    return {row[0]: row[1:] for row in rows}


def recent_writers(stored: Connection, since: float) -> list[tuple[str | None, str | None, bool]]:
    """Each provider and model that wrote the cache, and whether for the long lifetime."""
    return stored.rows(
        """select provider, model, bool_or(long_write_tokens > 0) from internal.calls
        where write_tokens > 0 and started_at > $since group by all""",
        since=since,
    )


def sizes_by_template(stored: Connection, since: float) -> pl.DataFrame:
    return stored.frame(f"select template_id, {_SIZES} from internal.calls where {_SINCE} group by all", since=since)


def sizes_by_second(stored: Connection, window: Window) -> pl.DataFrame:
    sizes = f"select floor(started_at) as second, {_SIZES} from internal.calls where {_IN_WINDOW} group by all"
    return stored.frame(sizes, **window._asdict())


def template_links(stored: Connection, since: float) -> pl.DataFrame:
    """Each template's first blocks, its histories' first messages, and its conversations that have no label."""
    return stored.frame(
        f"""select distinct template_id, blocks[1:8] as first_block,
            case when octet_length(blocks) >= 8 * (head_blocks + 3) then blocks[8 * head_blocks + 1:8 * head_blocks + 8]
            end as first_message,
            case when label is null then conversation end as conversation
        from internal.calls where {_SINCE}""",
        since=since,
    )


def prompts_in(stored: Connection, window: Window) -> pl.Series:
    prompts = f"select blocks from internal.calls where blocks is not null and {_IN_WINDOW}"
    return stored.frame(prompts, **window._asdict()).to_series()


def context_calls(
    stored: Connection, window: Window, replay_from: float, judges_all: bool, fresh: pl.DataFrame, blocks: pl.Series
) -> pl.DataFrame:
    """See queries/context.sql. `blocks` are those of the calls to judge."""
    fetch = stored.sparse_frame if stored.is_long_draft else stored.frame
    return fetch(
        query("context"),
        fresh=fresh.select(_LOOKED_UP_BY).unique(),
        fresh_blocks=blocks.to_frame(),
        replay_from=replay_from,
        judges_all=judges_all,
        has_untimed=window.stop == NEVER,
        recent=RECENT_CALLS,
        **window._asdict(),
    )
