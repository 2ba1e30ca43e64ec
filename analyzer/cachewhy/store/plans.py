"""Reads what plans and findings are made from, and stores them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from cachewhy.store.connection import Connection, query

if TYPE_CHECKING:
    import polars as pl

_OF_TEMPLATES = "template_id in (select unnest($templates::varchar[]))"
_IN_ERA = "coalesce(started_at >= $start and started_at < $stop, isinf($stop))"


class Era(NamedTuple):
    """A stretch of time. The one that never stops also has the calls without a time."""

    start: float = -inf
    stop: float = inf


ALL_TIME = Era()


class TemplateSize(NamedTuple):
    template_id: str
    lead_id: int  # 0 if its prompts are too short to share an entry, or have no bodies
    calls: int
    has_open_writes: bool  # some were pending before this run
    has_bodies: bool  # in most of its calls


class StoredLayout(NamedTuple):
    phase_id: int
    template_id: str
    first_at: float | None
    last_at: float | None
    fingerprint: int
    layout: str


class StoredFinding(NamedTuple):
    finding_id: str
    template_id: str
    cause: str
    fix_name: str | None
    status: str
    first_at: float | None
    last_at: float | None
    usd_per_day: float | None
    is_inferred: bool
    achieved_usd: float | None
    example_call_no: int
    summary: str
    fix: str
    fix_before: str | None
    fix_after: str | None
    steps: list[str] | None


class TemplateCost(NamedTuple):
    template_id: str
    name: str
    requests: int
    first_seen_at: datetime | None
    last_seen_at: datetime | None
    cost_usd: float | None
    floor_usd: float | None
    avoidable_usd: float | None


def template_costs(stored: Connection) -> list[TemplateCost]:
    return [TemplateCost(*row) for row in stored.rows(f"select {', '.join(TemplateCost._fields)} from templates")]


def selected_call_nos(stored: Connection) -> "pl.Series":
    return stored.frame("select call_no from selected_calls").to_series()


class Cure(NamedTuple):
    """The open finding that a call gains most from."""

    finding_id: str
    fix: str
    layout: str | None  # the plan of the call's phase, if it has a body
    step_nos: list[int]


def cure_for(stored: Connection, call_no: int) -> Cure | None:
    rows = stored.rows(
        f"""select finding_id, fix, layout, list(step_no order by step_no)
        from internal.savings join internal.findings using (finding_id) left join internal.layouts using (phase_id)
        where call_no = {call_no:d} and status != 'resolved'
        group by all having bool_or(is_affected) order by sum(read_change) desc, sum(saving_usd) desc limit 1"""
    )
    return Cure(*rows[0]) if rows else None


def newest_at(stored: Connection) -> float | None:
    found: float | None = stored.value("select newest_at from internal.state")
    return found


def template_sizes(stored: Connection, newest_before: float | None = None) -> list[TemplateSize]:
    rows = stored.rows(
        """select template_id, coalesce(min(lead_id), 0), sum(calls)::bigint, coalesce(bool_or(is_open), false),
            2 * sum(bodies) > sum(calls)
        from (
            select template_id, count(*) as calls, count(head_blocks) as bodies,
                bool_or(expires_at > $before) as is_open,
                case when rank() over (partition by template_id order by count(lead_id) desc) = 1
                then lead_id end as lead_id
            from internal.calls group by template_id, calls.lead_id
        ) group by template_id order by 2, 1""",
        before=newest_before,
    )
    return [TemplateSize(*row) for row in rows]


def eras_of(stored: Connection, template_id: str, era_calls: int) -> list[Era]:
    """Each has about so many of the template's calls, and the last up to twice as many."""
    starts = stored.rows(
        """select started_at from internal.calls where template_id = $id and started_at is not null
        qualify row_number() over (order by started_at) % $calls = 0 order by started_at""",
        id=template_id,
        calls=era_calls,
    )
    return [Era(*bounds) for bounds in pairwise(dict.fromkeys([-inf, *(at for (at,) in starts[:-1]), inf]))]


def fault_calls(stored: Connection, templates: Collection[str], era: Era = ALL_TIME) -> "pl.DataFrame":
    """The narrow columns in which faults are sought, for all calls of these templates."""
    return stored.frame(f"{query('fault_calls')} and {_IN_ERA}", templates=list(templates), **era._asdict())


def selected_calls(stored: Connection) -> "pl.DataFrame":
    """What a what-if sums up, for the selected calls."""
    return stored.frame(
        """select call_no, template_id, started_at, prompt_tokens, read_tokens, predicted_read_tokens,
            is_read_unexplained, input_price, read_price, write_price, long_write_price,
            coalesce(billed_usd, list_cost(calls)) as cost_usd,
            billed_share(billed_usd, list_cost(calls)) as billed_share
        from selected_calls as calls"""
    )


def template_names(stored: Connection) -> "pl.DataFrame":
    return stored.frame("select template_id, coalesce(name, template_id) as template from internal.templates")


def numbered_calls(stored: Connection, call_nos: "pl.Series", columns: Iterable[str]) -> "pl.DataFrame":
    return stored.frame(
        f"""select {", ".join(dict.fromkeys(columns))} from internal.calls
        where call_no between $low and $high and call_no in (select call_no from wanted)""",
        wanted=call_nos.alias("call_no").to_frame(),
        low=call_nos.min(),
        high=call_nos.max(),
    )


def layouts_of(stored: Connection, templates: Collection[str]) -> list[StoredLayout]:
    rows = stored.rows(
        f"select {', '.join(StoredLayout._fields)} from internal.layouts where {_OF_TEMPLATES} order by first_at",
        templates=list(templates),
    )
    return [StoredLayout(*row) for row in rows]


def findings_of(stored: Connection, templates: Collection[str]) -> list[StoredFinding]:
    rows = stored.rows(
        f"select {', '.join(StoredFinding._fields)} from internal.findings where {_OF_TEMPLATES} order by first_at",
        templates=list(templates),
    )
    return [StoredFinding(*row) for row in rows]


def savings_of(stored: Connection, templates: Collection[str], era: Era = ALL_TIME) -> "pl.DataFrame":
    savings = f"select * from internal.savings where {_OF_TEMPLATES} and {_IN_ERA}"
    return stored.frame(savings, templates=list(templates), **era._asdict())


def replace_plans(
    store: Connection, templates: Collection[str], layouts: "pl.DataFrame", findings: "pl.DataFrame"
) -> None:
    for table, rows in (("layouts", layouts), ("findings", findings)):
        store.rows(f"delete from internal.{table} where {_OF_TEMPLATES}", templates=list(templates))
        store.insert(table, rows)


def replace_savings(store: Connection, outdated_calls: "pl.DataFrame", savings: "pl.DataFrame") -> None:
    """`outdated_calls` are a `call_no` and `template_id` each."""
    if len(outdated_calls):
        store.rows(
            """delete from internal.savings using outdated
            where savings.call_no = outdated.call_no and savings.template_id = outdated.template_id::varchar""",
            outdated=outdated_calls,
        )
    store.insert("savings", savings)


def drop_orphaned_plans(store: Connection) -> None:
    for table in ("layouts", "findings", "savings"):
        store.rows(
            f"delete from internal.{table} where template_id not in (select template_id from internal.templates)"
        )
