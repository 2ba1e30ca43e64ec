"""What the dashboard's overview and template pages show. Each function reads the connection's selection."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from cachewhy.jobs.report import (
    avoidable_usd,
    cause_counts,
    longest_streaks,
    notes,
    ranked_findings,
    ranked_templates,
    read_coverage,
    timeline,
    usage_exports,
    versions,
)
from cachewhy.providers.rules import Rules
from cachewhy.store import Row
from cachewhy.store.connection import Connection, query

TREND_STEPS = 24
STRIP_REQUESTS = 360


@dataclass
class Catalogue:
    """What a database holds, whatever the filters."""

    first_at: float | None
    last_at: float | None
    is_empty: bool
    templates: dict[str, str]  # names by id
    choices: dict[str, list[str]]  # by the field of `Selection`


@dataclass(eq=False)  # hashable, so that answers built on it can be remembered
class Ranking:
    templates: list[Row]
    findings: list[Row]

    @property
    def avoidable_usd(self) -> float | None:
        return avoidable_usd(self.findings)


@dataclass
class Overview:
    totals: Row
    exports: Row | None
    coverage: Row
    first_at: datetime | None
    last_at: datetime | None
    steps: list[Row]
    step_seconds: int
    notes: list[str]


@dataclass
class TemplateHistory:
    steps: list[Row]
    causes: list[Row]
    versions: list[Row]
    streaks: list[Row]
    strip: list[Row]
    latency: list[Row]
    usual: Row  # the provider, model and lifetime of most calls


def catalogue(stored: Connection) -> Catalogue:
    first_at, last_at, rows = stored.rows(
        """select min(started_at), max(ended_at), count(*) from (
            select started_at, started_at as ended_at from selected_calls
            union all select started_at, ended_at from selected_buckets
        )"""
    )[0]
    names = dict(stored.rows("select template_id, coalesce(name, template_id) from internal.templates order by 2, 1"))
    choices = {"template_id": list(names)}
    for field, choice in stored.rows(query("filter_choices")):
        choices.setdefault(field, []).append(choice)
    return Catalogue(first_at, last_at, not rows, names, choices)


def ranking(stored: Connection) -> Ranking:
    """The templates by wasted writes, and the findings by rank."""
    templates = ranked_templates(stored)
    findings = ranked_findings(stored, templates)
    by_template = defaultdict(list)
    for finding in findings:
        by_template[finding["template_id"]].append(finding)
    for template in templates:
        is_priced = template["cost_usd"] is not None
        template["avoidable_usd"] = avoidable_usd(by_template[template["template_id"]]) if is_priced else None
    return Ranking(templates, findings)


def overview(stored: Connection, ranked: Ranking) -> Overview:
    totals, exports, coverage = stored.records(query("report_totals"))[0], usage_exports(stored), read_coverage(stored)
    shown = totals if totals["requests"] else exports or totals
    first_at, last_at = shown["first_at"], shown["last_at"]
    steps, seconds = timeline(stored, first_at, last_at) if first_at else ([], 0)
    limits = notes(stored, totals, ranked.templates, coverage)
    return Overview(totals, exports, coverage, first_at, last_at, steps, seconds, limits)


def trends(stored: Connection) -> dict[str, list[list[float]]]:
    """Each template's hit ratio over time, as points with both coordinates from 0 to 1."""
    return dict(stored.rows(query("template_trends"), steps=TREND_STEPS))


def template_history(stored: Connection) -> TemplateHistory:
    """For a selection of one template that has calls."""
    usual = stored.records(
        """select mode(provider) as provider, mode(model) as model, mode(retention) as retention,
        count(distinct model) as models,
        coalesce(2 * sum(long_write_tokens) > sum(write_tokens), false) as is_long_lived,
        to_timestamp(min(started_at)) as first_at, to_timestamp(max(started_at)) as last_at from selected_calls"""
    )[0]
    return TemplateHistory(
        timeline(stored, usual["first_at"], usual["last_at"])[0] if usual["first_at"] else [],
        cause_counts(stored),
        versions(stored),
        longest_streaks(stored),
        stored.records(query("request_strip"), most=STRIP_REQUESTS),
        stored.records(query("latency")),
        usual,
    )


def request_gaps(stored: Connection, lifetime_seconds: float) -> list[Row]:
    return stored.records(query("request_gaps"), lifetime=float(lifetime_seconds))


def newest_request(stored: Connection) -> str | None:
    """The newest miss, else the newest call. One with a body comes first."""
    found: str | None = stored.value(
        """select request_id from selected_calls
        order by dialect is null, coalesce(lost_tokens, 0) = 0, started_at desc nulls last, call_no desc limit 1"""
    )
    return found


def lifetime_seconds(usual: Row, rules: Rules) -> float:
    """How long the cache keeps what a template usually writes."""
    if usual["is_long_lived"] and rules.long_lifetime_seconds:
        return rules.long_lifetime_seconds
    return rules.retention_seconds.get(usual["retention"], rules.lifetime_seconds)


def prediction_in_sum(rows: list[Row], templates: list[Row]) -> Row:
    """One change over several templates. Those for which it cannot be judged stay as they were logged."""
    tokens = {template["template_id"]: template["prompt_tokens"] or 0 for template in templates}

    def added(column: str) -> float | None:
        known = [row[column] for row in rows if row[column] is not None]
        return sum(known) if known else None

    def ratio(column: str) -> float | None:
        known = [(row, tokens[row["template_id"]]) for row in rows if row["hit_ratio"] is not None]
        read = sum(weight * (row["hit_ratio"] if row[column] is None else row[column]) for row, weight in known)
        return read / whole if (whole := sum(weight for _, weight in known)) else None

    cost, saving = added("cost_usd"), added("saving_usd")
    return {
        "requests": added("requests"),
        "cost_usd": cost,
        "saving_usd": None if cost is None else saving,
        "cost_after_usd": None if cost is None or saving is None else cost - saving,
        "hit_ratio": ratio("hit_ratio"),
        "hit_ratio_after": ratio("hit_ratio_after"),
    }
