"""The figures of the selected calls, as typed rows. A row of a view also has that view's other columns."""

from datetime import date, datetime
from typing import NamedTuple, TypedDict, cast

from cachewhy.store import Row
from cachewhy.store.connection import Connection, query
from cachewhy.store.selection import Grouping

_MOST_NOTES = 50


class Totals(TypedDict):
    requests: int
    first_at: datetime | None
    last_at: datetime | None
    prompt_tokens: int | None
    read_tokens: int | None
    write_tokens: int | None
    output_tokens: int | None
    hit_ratio: float | None
    cost_usd: float | None
    caching_gain_usd: float | None
    unread_write_usd: float | None
    wasted_write_usd: float | None
    pending_write_tokens: int | None
    with_bodies: int
    unpriced: int
    unpriced_models: list[str] | None
    with_estimated_price: int
    with_estimated_writes: int
    contradictory: int
    without_cache_counts: int
    without_time: int
    with_stray_time: int
    first_stray: str | None  # its time and place, in words
    with_impossible_output: int
    without_markers: int
    with_cut_bodies: int
    with_rebuilt_bodies: int


class FormatRead(TypedDict):
    format: str | None
    files: int
    records: int
    failed_calls: int
    replayed_responses: int


class ProviderTotal(TypedDict):
    provider: str
    logged_tokens: int
    exported_tokens: int


class Coverage(TypedDict):
    formats: list[FormatRead]
    duplicates: int
    failed_calls: int
    replayed_responses: int
    rejects: int
    provider_totals: list[ProviderTotal]


class CauseCount(TypedDict):
    cause: str
    requests: int
    lost_tokens: int | None


class Regression(TypedDict):
    template_id: str
    template: str
    requests: int
    hit_ratio: float
    baseline_requests: int
    baseline_hit_ratio: float
    extra_usd: float | None
    is_estimate: bool


class Group(TypedDict):
    value: str | None  # None for the calls that log none
    requests: int | None
    prompt_tokens: int
    hit_ratio: float | None
    cost_usd: float | None
    wasted_write_usd: float | None
    avoidable_usd: float | None


class Usage(TypedDict):
    """Aggregate exports in sum: all of them, a key and model, or a day."""

    grain: str
    api_key: str | None
    model: str | None
    day: date | None
    first_at: datetime
    last_at: datetime
    requests: int | None
    prompt_tokens: int
    hit_ratio: float | None
    cost_usd: float | None
    write_usd: float | None
    caching_gain_usd: float | None
    unpriced_rows: int


class UsageExports(Usage):
    least_wasted_write_usd: float | None
    by_key_and_model: list[Usage]
    by_day: list[Usage]
    write_only_periods: list[Row]


class InputTokens(NamedTuple):
    prompt_tokens: int
    read_tokens: int
    write_tokens: int | None
    uncached_tokens: int


class LeftOut(NamedTuple):
    untimed_calls: int
    pruned_before: datetime | None


def totals(stored: Connection) -> Totals:
    found = stored.records(query("report_totals"))[0]
    models = "select list(distinct coalesce(model, 'no model named')) from selected_requests where cost_usd is null"
    return cast(Totals, found | {"unpriced_models": stored.value(models) if found["unpriced"] else None})


def planned_tokens(stored: Connection) -> tuple[InputTokens, InputTokens] | None:
    """The input as it was logged, and an estimate of it with the open findings fixed. None where that is not known."""
    rows = stored.rows(query("planned_tokens"))
    return (InputTokens(*rows[0][:4]), InputTokens(*rows[0][4:])) if rows else None


def has_calls(stored: Connection) -> bool:
    return bool(stored.value("select exists (from selected_calls)"))


def has_exports(stored: Connection) -> bool:
    return bool(stored.value("select exists (from selected_buckets)"))


def cause_counts(stored: Connection) -> list[CauseCount]:
    rows = stored.records(
        """select cause, count(*) as requests, sum(lost_tokens)::bigint as lost_tokens
        from selected_calls group by cause order by requests desc, cause"""
    )
    return cast(list[CauseCount], rows)


def regressions(stored: Connection) -> list[Regression]:
    return cast(list[Regression], stored.records("select * from regressions order by extra_usd desc nulls last"))


def groups(stored: Connection, by: Grouping) -> list[Group]:
    """Totals by group, the dearest first. Usage exports stand in where there are no calls."""
    # As in the report's headline, what has been fixed is no longer avoidable.
    resolved = """select request_id, sum(selected_savings.saving_usd) as resolved_usd from selected_savings
        join internal.findings using (finding_id) join internal.calls using (call_no)
        where status = 'resolved' group by request_id"""
    own = f"""{by.of_calls} as value, count(*) as requests, sum(wasted_write_usd) as wasted_write_usd,
        sum(avoidable_usd - coalesce(resolved_usd, 0)) as avoidable_usd
        from requests left join ({resolved}) using (request_id)"""
    if not has_calls(stored):
        own = f"""{by.of_exports} as value, sum(requests)::bigint as requests, null as wasted_write_usd,
            null as avoidable_usd from usage_buckets"""
    rows = stored.records(
        f"""select value, requests, * exclude (value, requests) from (
            select sum(prompt_tokens)::bigint as prompt_tokens, hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
            sum(cost_usd) as cost_usd, {own} group by value
        ) order by cost_usd desc nulls last, value"""
    )
    return cast(list[Group], rows)


def usage_exports(stored: Connection) -> UsageExports | None:
    if not has_exports(stored):
        return None
    rows = stored.records(query("report_usage"))
    total, by_key, by_day = ([row for row in rows if row["grain"] == grain] for grain in ("total", "key", "day"))
    parts = {
        "least_wasted_write_usd": stored.value("select sum(least_wasted_write_usd) from usage_waste"),
        "by_key_and_model": by_key,
        "by_day": by_day,
        "write_only_periods": stored.records(query("write_only_periods")),
    }
    return cast(UsageExports, total[0] | parts)


def coverage(stored: Connection) -> Coverage:
    """What was read from the logs and what was left out, whatever the period."""
    read = stored.records(
        """select format, count(*) as files, sum(records)::bigint as records, sum(failed_calls)::bigint as failed_calls,
        sum(replayed_responses)::bigint as replayed_responses
        from internal.logs group by format order by records desc"""
    )
    formats = cast(list[FormatRead], read)
    kept = stored.value("select (select count(*) from internal.calls) + (select count(*) from internal.buckets)")
    beside_exports = stored.records(query("provider_totals")) if has_exports(stored) and has_calls(stored) else []
    return Coverage(
        formats=formats,
        duplicates=max(0, sum(row["records"] for row in formats) - kept),
        failed_calls=sum(row["failed_calls"] for row in formats),
        replayed_responses=sum(row["replayed_responses"] for row in formats),
        rejects=stored.value(
            "select count(*) + (select coalesce(sum(unlisted_rejects), 0) from internal.logs) from rejects"
        ),
        provider_totals=cast(list[ProviderTotal], beside_exports),
    )


def left_out(stored: Connection) -> LeftOut:
    untimed = "(select count(*) from internal.calls where started_at is null)"
    return LeftOut(*stored.rows(f"select {untimed}, to_timestamp(pruned_before) from internal.state")[0])


def log_notes(stored: Connection) -> list[str]:
    rows = stored.rows(f"select distinct unnest(notes) from internal.logs order by all limit {_MOST_NOTES}")
    return [note for (note,) in rows]


def double_logging(stored: Connection) -> list[tuple[list[str], int]]:
    """Formats that seem to hold the same calls under different ids, and how many."""
    # Asked first, as DuckDB can tell this without reading every id.
    without_id = "exists (from selected_calls where starts_with(request_id, 'record_'))"
    may_differ = stored.value(f"select min(format) != max(format) or {without_id} from selected_calls")
    return stored.rows(query("double_logging")) if may_differ else []


def longest_export_seconds(stored: Connection) -> float:
    return float(stored.value("select max(ended_at - started_at) from selected_buckets") or 0)
