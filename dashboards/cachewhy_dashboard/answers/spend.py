"""Dollars over time, broken down by who or what spent them."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cachewhy.facade import DIMENSIONS, Connection, Row, has_calls, has_exports, step_seconds
from cachewhy_dashboard.answers.sql import columns_of, query

CHARTED_PARTS = 7
_HAS_USUAL_TIME = "started_at is not null and not has_stray_time"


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
    is_filled = {"requests": has_calls(stored), "exports": has_exports(stored)}
    columns = {name: columns_of(stored, source.view) for name, source in SOURCES.items() if is_filled[name]}
    return {name: [key for key in DIMENSIONS if key in own] for name, own in columns.items()}


def spend(stored: Connection, source_name: str, dimension: str) -> Spend:
    """The spend in sum, by part and over time. The source and the dimension must be among `breakdowns`."""
    source = SOURCES[source_name]
    blanks = source._asdict() | {"dimension": dimension}
    totals, *rows = stored.records(query("spend_parts").format(**blanks))
    parts = [Part(*(row[field] for field in Part._fields)) for row in rows]
    totals["is_partial"] = source.view == "requests" and stored.value("select bool_or(is_partial) from templates")
    if not totals["first_at"]:
        return Spend(totals, parts, [], 0)
    seconds = step_seconds(totals["first_at"], totals["last_at"], totals["row_seconds"])
    charted = [part.value for part in parts[:CHARTED_PARTS]]
    bars = stored.rows(query("spend_steps").format(**blanks), seconds=seconds, charted=charted, others=CHARTED_PARTS)
    return Spend(totals, parts, [Bar(*bar) for bar in bars], seconds)
