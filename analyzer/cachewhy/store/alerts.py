"""What the webhook has been told or is still to be told, and the facts that alerts are worded from."""

import json
from typing import NamedTuple

from cachewhy.store import Row
from cachewhy.store.connection import Connection

_DAY = 86_400
_NEWEST = "(select max(usual_time(started_at, flags)) from internal.calls)"


class Caller(NamedTuple):
    """A template, and who mostly uses it."""

    template_id: str
    name: str
    is_name_prompt_text: bool
    service: str | None
    model: str | None


class FindingNews(NamedTuple):
    finding_id: str
    template_id: str
    cause: str
    status: str
    saving_usd: float | None
    saving_usd_per_day: float | None
    achieved_saving_usd: float | None
    summary: str
    fix: str
    last_seen_at: float | None
    is_recent: bool  # whether it affected a call in the newest 24 hours
    service: str | None  # these are of its example request
    model: str | None
    path: str | None
    char_offset: int | None
    token_index: int | None
    was: str | None
    now: str | None


class Reads(NamedTuple):
    calls: int
    hit_ratio: float | None
    read_tokens: float | None  # on average


def open_problems(store: Connection) -> dict[str, Row]:
    """The latest alert of each subject, where that alert reported a problem and not an all-clear."""
    rows = store.rows(
        "select subject, arg_max(payload, run_id) from internal.alerts group by all having arg_max(is_problem, run_id)"
    )
    return {subject: json.loads(payload) for subject, payload in rows}


def add(store: Connection, subject: str, is_problem: bool, run_id: int, payload: Row, is_to_be_sent: bool) -> None:
    store.rows(
        "insert into internal.alerts values ($subject, $problem, $run, $payload, not $send)",
        subject=subject,
        problem=is_problem,
        run=run_id,
        payload=json.dumps(payload),
        send=is_to_be_sent,
    )


def waiting(stored: Connection) -> list[Row]:
    rows = stored.rows("select payload from internal.alerts where not is_delivered order by run_id, rowid")
    return [json.loads(payload) for (payload,) in rows]


def mark_delivered(store: Connection) -> None:
    store.rows(
        """update internal.alerts set is_delivered = true, payload = json_merge_patch(payload, '{"with_text":null}')
        where not is_delivered"""
    )


def callers(stored: Connection) -> dict[str, Caller]:
    rows = stored.rows(
        f"""select template_id, coalesce(name, template_id), basis = 'discovered', service, model
        from internal.templates left join (
            select template_id, mode(service) as service, mode(model) as model from internal.calls
            where coalesce(started_at > {_NEWEST} - {_DAY}, true) group by template_id
        ) using (template_id)"""
    )
    return {row[0]: Caller(*row) for row in rows}


def findings(stored: Connection) -> list[FindingNews]:
    rows = stored.rows(
        f"""select finding_id, findings.template_id, findings.cause, status, findings.saving_usd, saving_usd_per_day,
        achieved_saving_usd, summary, fix, epoch(last_seen_at),
        coalesce(epoch(last_seen_at) > {_NEWEST} - {_DAY}, true),
        service, model, path, char_offset, token_index, was, now
        from findings left join internal.calls on request_id = example_request_id order by rank"""
    )
    return [FindingNews(*row) for row in rows]


def reads(stored: Connection, template_id: str, from_days_ago: int, to_days_ago: int) -> Reads:
    """What a template's calls read from the cache in some days, which are counted back from the newest call."""
    (row,) = stored.rows(
        f"""select count(read_tokens), hit_ratio(read_tokens, prompt_tokens), avg(read_tokens) from internal.calls
        where template_id = $id and {_NEWEST} - usual_time(started_at, flags) between $least and $most""",
        id=template_id,
        least=to_days_ago * _DAY,
        most=from_days_ago * _DAY,
    )
    return Reads(*row)
