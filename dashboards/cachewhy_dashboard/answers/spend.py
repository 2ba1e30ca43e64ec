"""Dollars over time, broken down by who or what spent them."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cachewhy.facade import DIMENSIONS, Connection, Row
from cachewhy_dashboard.answers.sql import columns_of

CHARTED_PARTS = 7
_MOST_STEPS = 100
_STEP_SECONDS = (60, 300, 900, 3600, 86_400, 7 * 86_400)
_HAS_USUAL_TIME = "started_at is not null and not has_stray_time"
_MONDAY = 4 * 86_400  # the first after 1970 began, so that weeks start on one


class Source(NamedTuple):
    """Requests and usage exports may cover the same calls, so one is shown at a time."""

    title: str
    view: str
    requests: str  # these four are SQL
    wasted_usd: str
    ended_at: str
    has_time: str  # a time that belongs on the chart


SOURCES = {
    "requests": Source(
        "Logged requests", "requests", "count(*)", "sum(wasted_write_usd)", "started_at", _HAS_USUAL_TIME
    ),
    "exports": Source("Usage exports", "usage_buckets", "sum(requests)::bigint", "null", "ended_at", "true"),
}


class Part(NamedTuple):
    value: str | None  # None for the calls that log none
    cost_usd: float | None
    requests: int | None
    unpriced: int
    hit_ratio: float | None
    wasted_write_usd: float | None


class Bar(NamedTuple):
    at: datetime
    part: int  # an index into `parts`; CHARTED_PARTS stands for all from there on
    cost_usd: float


@dataclass
class Spend:
    totals: Row
    parts: list[Part]  # the dearest first
    bars: list[Bar]
    step_seconds: int


def breakdowns(stored: Connection) -> dict[str, list[str]]:
    """For each source that holds anything, the dimensions that it has."""
    filled = {name: source for name, source in SOURCES.items() if stored.value(f"select exists (from {source.view})")}
    columns = {name: columns_of(stored, source.view) for name, source in filled.items()}
    return {name: [key for key in DIMENSIONS if key in own] for name, own in columns.items()}


def spend(stored: Connection, source_name: str, dimension: str) -> Spend:
    """The source and the dimension are among `breakdowns`."""
    source = SOURCES[source_name]
    measures = f"""sum(cost_usd) as cost_usd, {source.requests} as requests,
        count(*) filter (cost_usd is null and prompt_tokens > 0) as unpriced,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio, {source.wasted_usd} as wasted_write_usd"""
    totals, *rows = stored.records(
        f"""select {dimension} as value, {measures}, sum(caching_gain_usd) as caching_gain_usd,
        sum(cost_usd) filter (not ({source.has_time})) as untimed_usd,
        min(started_at) filter ({source.has_time}) as first_at,
        max({source.ended_at}) filter ({source.has_time}) as last_at,
        max(epoch({source.ended_at}) - epoch(started_at)) as row_seconds
        from {source.view} group by rollup ({dimension}) order by grouping({dimension}) desc, 2 desc nulls last, 1"""
    )
    parts = [Part(*(row[field] for field in Part._fields)) for row in rows]
    totals["is_partial"] = source.view == "requests" and stored.value("select bool_or(is_partial) from templates")
    if not totals["first_at"]:
        return Spend(totals, parts, [], 0)
    least = max((totals["last_at"] - totals["first_at"]).total_seconds() / _MOST_STEPS, totals["row_seconds"])
    seconds = next((step for step in _STEP_SECONDS if step >= least), _STEP_SECONDS[-1])
    bars = stored.rows(
        f"""with steps as (
            select floor((epoch(started_at) - {_MONDAY}) / {seconds}) as step, {dimension} as value,
            sum(cost_usd) as cost_usd from {source.view} where {source.has_time} group by all
        )
        select to_timestamp(step * {seconds} + {_MONDAY}),
        coalesce(list_position($charted::varchar[], value) - 1, {CHARTED_PARTS}), sum(cost_usd)
        from steps where cost_usd is not null group by all order by all""",
        charted=[part.value for part in parts[:CHARTED_PARTS]],
    )
    return Spend(totals, parts, [Bar(*bar) for bar in bars], seconds)
