"""A template's recent traffic, at which a change that has not shipped is priced."""

from typing import NamedTuple

from cachewhy.calls import STRAY_TIME
from cachewhy.prompts.layout import block_sizes
from cachewhy.store import Row
from cachewhy.store.connection import Connection

_DAY_SECONDS, _RECENT_DAYS, _ALMOST = 86_400, 7, 0.02


class Pace(NamedTuple):
    provider: str | None
    model: str | None
    variant: int | None  # of its latest call
    last_at: float
    tokens_per_size: float
    warm_calls_per_day: float  # those that came soon enough after another to read the cache
    read_tokens_per_day: float


def stored_templates(stored: Connection) -> list[Row]:
    return stored.records("select * from internal.templates order by rowid")


def template_with(stored: Connection, wording: int) -> str | None:
    """The template of the latest call with these very instructions, digits apart."""
    found: str | None = stored.value(
        "select arg_max(template_id, call_no) from internal.calls where wording = $wording::ubigint",
        wording=str(wording),
    )
    return found


def size_of(layout: bytes) -> int:
    return sum(block_sizes(layout))


def recent_pace(stored: Connection, template_id: str, lifetime_seconds: float) -> Pace | None:
    """Over its last whole days, up to a week. None with less than a day of traffic."""
    own = f"from internal.calls where template_id = $id and flags & {STRAY_TIME} = 0 and layout is not null"
    ((first_at, last_at),) = stored.rows(f"select min(started_at), max(started_at) {own}", id=template_id)
    if first_at is None or not (days := min(_RECENT_DAYS, int((last_at - first_at) / _DAY_SECONDS + _ALMOST))):
        return None
    ((warm, read),) = stored.rows(
        f"""select count(*) filter (read_tokens > 0 or idle_seconds <= $lifetime), coalesce(sum(read_tokens), 0)
        {own} and started_at > $since""",
        id=template_id,
        lifetime=lifetime_seconds,
        since=last_at - days * _DAY_SECONDS,
    )
    ((provider, model, variant, tokens, layout),) = stored.rows(
        f"select provider, model, variant, prompt_tokens, layout {own} and started_at = $at limit 1",
        id=template_id,
        at=last_at,
    )
    return Pace(provider, model, variant, last_at, tokens / size_of(layout), warm / days, read / days)
