"""A template's recent traffic, at which a change that has not shipped is priced."""

from typing import NamedTuple

from cachewhy.calls import STRAY_TIME
from cachewhy.pace import recent_days
from cachewhy.prompts.layout import block_sizes
from cachewhy.store import Row
from cachewhy.store.connection import Connection
from cachewhy.times import DAY


class Pace(NamedTuple):
    provider: str | None
    model: str | None
    last_at: float
    tokens_per_size: float
    warm_calls_per_day: float  # those that came soon enough after another to read the cache
    cold_calls_per_day: float
    read_tokens_per_day: float


def stored_templates(stored: Connection) -> list[Row]:
    return stored.records("select * from internal.templates order by rowid")


def latest_calls_of_labels(stored: Connection) -> list[int]:
    """The number of each labelled template's latest call whose text is stored."""
    rows = stored.rows(
        """select max(call_no) from internal.calls join internal.templates using (template_id)
        where basis = 'label' and has_text and blocks is not null group by template_id"""
    )
    return [call_no for (call_no,) in rows]


def template_with(stored: Connection, wording: int) -> str | None:
    """The template of the latest call with these very instructions, digits apart."""
    found: str | None = stored.value(
        "select arg_max(template_id, call_no) from internal.calls where wording = $wording::ubigint",
        wording=str(wording),
    )
    return found


def wordings_apart_from(stored: Connection, template_ids: list[str]) -> list[int]:
    """The latest wording of each other template, unless one of these templates has sent it too."""
    rows = stored.rows(
        """with these as (select unnest($ids::varchar[]) as template_id)
        select arg_max(wording, call_no) from internal.calls anti join these using (template_id)
        where wording is not null group by template_id
        except select wording from internal.calls semi join these using (template_id)""",
        ids=template_ids,
    )
    return [wording for (wording,) in rows]


def has_sent(stored: Connection, template_id: str, variant: int, cached_prefix: int) -> bool:
    """Whether a call of the template had these very tools and instructions, or this marked prefix."""
    found: bool = stored.value(
        """select count(*) > 0 from internal.calls
        where template_id = $id and (variant = $variant::ubigint or cached_prefix = $prefix::ubigint)""",
        id=template_id,
        variant=str(variant),
        prefix=str(cached_prefix),
    )
    return found


def recent_pace(stored: Connection, template_id: str, lifetime_seconds: float) -> Pace | None:
    """Over its last whole days, up to a week. None with less than a day of traffic."""
    own = f"from internal.calls where template_id = $id and flags & {STRAY_TIME} = 0 and layout is not null"
    ((first_at, last_at),) = stored.rows(f"select min(started_at), max(started_at) {own}", id=template_id)
    if first_at is None or not (days := recent_days(first_at, last_at)):
        return None
    ((calls, warm, read),) = stored.rows(
        f"""select count(*), count(*) filter (read_tokens > 0 or idle_seconds <= $lifetime),
        coalesce(sum(read_tokens), 0)
        {own} and started_at > $since""",
        id=template_id,
        lifetime=lifetime_seconds,
        since=last_at - days * DAY,
    )
    ((provider, model, tokens, layout),) = stored.rows(
        f"select provider, model, prompt_tokens, layout {own} and started_at = $at limit 1",
        id=template_id,
        at=last_at,
    )
    return Pace(
        provider, model, last_at, tokens / sum(block_sizes(layout)), warm / days, (calls - warm) / days, read / days
    )
