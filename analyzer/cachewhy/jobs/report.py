"""Gathers the report. Its fields are the JSON report, which docs/reports.md describes."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple, TypedDict

from cachewhy import __version__
from cachewhy.jobs.report_notes import left_out_notes, notes
from cachewhy.providers.prices import old_prices_note
from cachewhy.store import Row, figures
from cachewhy.store.acceptances import acceptances
from cachewhy.store.connection import Connection, query
from cachewhy.store.figures import CauseCount, Coverage, Group, Regression, Totals, UsageExports
from cachewhy.store.selection import UNGROUPED, Grouping, Selection

_STEPS = (60, 300, 900, 3600, 4 * 3600, 86_400, 7 * 86_400)
_MOST_STEPS = 100
_MOST_STREAKS = 10


class Period(TypedDict):
    since: datetime | None
    until: datetime | None
    first_at: datetime | None
    last_at: datetime | None


class Timeline(NamedTuple):
    steps: list[Row]
    step_seconds: int


@dataclass
class Report:
    period: Period
    filters: dict[str, tuple[str, ...]]
    coverage: Coverage
    totals: Totals
    findings: list[Row]  # these two are rows of their views
    templates: list[Row]
    causes: list[CauseCount]
    regressions: list[Regression]
    grouped_by: str | None
    groups: list[Group]
    usage_exports: UsageExports | None
    notes: list[str]
    versions: dict[str, str]
    schema_version: int = 1


def stored_report(stored: Connection, selection: Selection, by: Grouping = UNGROUPED) -> Report:
    totals, templates = figures.totals(stored), ranked_templates(stored)
    exports, coverage = figures.usage_exports(stored), figures.coverage(stored)
    times = [at for row in (totals, exports) if row for at in (row["first_at"], row["last_at"]) if at]
    since, until = (None if at is None else datetime.fromtimestamp(at, UTC) for at in selection[:2])
    old_prices = old_prices_note(max(times, default=None))
    return Report(
        Period(since=since, until=until, first_at=min(times, default=None), last_at=max(times, default=None)),
        selection.filters,
        coverage,
        totals,
        findings_with_streaks(stored),
        templates,
        figures.cause_counts(stored),
        figures.regressions(stored),
        by.title or None,
        figures.groups(stored, by) if by.title else [],
        exports,
        [*left_out_notes(stored, selection), *notes(stored, totals, templates), *filter(None, [old_prices])],
        {"cachewhy": __version__, "genai-prices": version("genai-prices")},
    )


def ranked_templates(stored: Connection) -> list[Row]:
    return stored.records("select * from templates order by wasted_write_usd desc nulls last, cost_usd desc, name")


def ranked_findings(stored: Connection) -> list[Row]:
    accepted = acceptances(stored)
    return [row | {"acceptance": accepted.get(row["finding_id"])} for row in stored.records(query("report_findings"))]


def findings_with_streaks(stored: Connection) -> list[Row]:
    longest = dict(stored.rows(query("finding_streaks")))
    return [row | {"streak": longest.get(row["finding_id"])} for row in ranked_findings(stored)]


def versions(stored: Connection) -> list[Row]:
    return stored.records("select * from versions order by version")


def longest_streaks(stored: Connection) -> list[Row]:
    return stored.records(f"select * from streaks order by requests desc, started_at limit {_MOST_STREAKS}")


def avoidable_usd(templates: list[Row]) -> float | None:
    """What the templates' plans would save. It is 0 only where that was shown for every one."""
    amounts = [template["avoidable_usd"] for template in templates]
    return sum(filter(None, amounts)) or (None if None in amounts else 0.0)


def resolved_usd(templates: list[Row]) -> float:
    """What was avoidable in the faults that have since been fixed."""
    return sum(template["resolved_usd"] or 0 for template in templates)


def timeline(stored: Connection, first_at: datetime, last_at: datetime) -> Timeline:
    """Input tokens by step of time. Usage exports stand in where there are no calls."""
    from_exports = not figures.has_calls(stored)
    finest = figures.longest_export_seconds(stored) if from_exports else 0
    seconds = step_seconds(first_at, last_at, finest)
    return Timeline(stored.records(query("timeline"), seconds=seconds, from_exports=from_exports), seconds)


def step_seconds(first_at: datetime, last_at: datetime, finest_seconds: float) -> int:
    """The width of a chart's bars over this period. No bar may be finer than the rows of an aggregate export."""
    least = max((last_at - first_at).total_seconds() / _MOST_STEPS, finest_seconds)
    return next((step for step in _STEPS if step >= least), _STEPS[-1])
