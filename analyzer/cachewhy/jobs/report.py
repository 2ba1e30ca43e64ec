"""Gathers the report. Its fields are the JSON report, which docs/reports.md describes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple, TypedDict

from cachewhy import __version__
from cachewhy.providers.prices import old_prices_note
from cachewhy.store import Row, figures
from cachewhy.store.acceptances import acceptances
from cachewhy.store.connection import Connection, query
from cachewhy.store.figures import CauseCount, Coverage, Group, Regression, Totals, UsageExports
from cachewhy.store.selection import UNGROUPED, Grouping, Selection
from cachewhy.words import moment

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
        ranked_findings(stored),
        templates,
        figures.cause_counts(stored),
        figures.regressions(stored),
        by.title or None,
        figures.groups(stored, by) if by.title else [],
        exports,
        [*_left_out(stored, selection), *notes(stored, totals, templates, coverage), *filter(None, [old_prices])],
        {"cachewhy": __version__, "genai-prices": version("genai-prices")},
    )


def _left_out(stored: Connection, selection: Selection) -> Iterator[str]:
    untimed, pruned_before = figures.left_out(stored)
    if untimed and (selection.since or selection.until):
        yield f"Calls with no time, left out because a period was given: {untimed:,}."
    if pruned_before:
        yield f"Calls before {moment(pruned_before)} were pruned, and are left out of later runs too."


def ranked_templates(stored: Connection) -> list[Row]:
    return stored.records("select * from templates order by wasted_write_usd desc nulls last, cost_usd desc, name")


def ranked_findings(stored: Connection) -> list[Row]:
    accepted = acceptances(stored)
    return [row | {"acceptance": accepted.get(row["finding_id"])} for row in stored.records(query("report_findings"))]


def versions(stored: Connection) -> list[Row]:
    return stored.records("select * from versions order by version")


def longest_streaks(stored: Connection) -> list[Row]:
    return stored.records(f"select * from streaks order by requests desc, started_at limit {_MOST_STREAKS}")


def avoidable_usd(templates: list[Row]) -> float | None:
    """What their plans would save. It is 0 only where that was shown for every one."""
    amounts = [template["avoidable_usd"] for template in templates]
    return sum(filter(None, amounts)) or (None if None in amounts else 0.0)


def resolved_usd(templates: list[Row]) -> float:
    """What was avoidable in the faults that have since been fixed."""
    return sum(template["resolved_usd"] or 0 for template in templates)


def timeline(stored: Connection, first_at: datetime, last_at: datetime) -> Timeline:
    """Tokens over time."""
    from_exports = not figures.has_calls(stored)
    finest = figures.longest_export_seconds(stored) if from_exports else 0
    seconds = step_seconds(first_at, last_at, finest)
    return Timeline(stored.records(query("timeline"), seconds=seconds, from_exports=from_exports), seconds)


def step_seconds(first_at: datetime, last_at: datetime, finest_seconds: float) -> int:
    """The width of a chart's bars over this period. No bar may be finer than the rows of an aggregate export."""
    least = max((last_at - first_at).total_seconds() / _MOST_STEPS, finest_seconds)
    return next((step for step in _STEPS if step >= least), _STEPS[-1])


def notes(stored: Connection, totals: Totals, templates: list[Row], coverage: Coverage) -> list[str]:
    """What limits these figures, and what to do about it."""
    models = ", ".join(sorted(totals["unpriced_models"] or ())[:10])
    counts: Row = {
        **totals,
        "without_bodies": totals["requests"] - totals["with_bodies"],
        "partial": sum(template["is_partial"] for template in templates),
        "grouped": sum(template["basis"] == "grouping" for template in templates),
    }
    wordings = {
        "unpriced": "Calls with no known price, left out of all dollars: {} ({models}). "
        "Add a price or an alias in cachewhy.toml.",
        "partial": "Templates whose log looks partial or sampled: {}. Many of their reads have no logged write, so "
        "their waste is an upper bound, and no finding rests on a missing call.",
        "without_bodies": "Calls with no request body: {}. Their causes and unread writes are estimates from counts. "
        "Log bodies to see where a prompt diverges (docs/recording.md), or name them with --field request=NAME.",
        "grouped": "Templates with no bodies and no label, grouped by who made the calls: {}.",
        "without_cache_counts": "Calls that report no cache counts, left out of the hit ratios: {}.",
        "contradictory": "Calls whose counts contradict each other, kept and flagged: {}.",
        "without_time": "Calls with no time: {}. Their files replay alone, in file order, at today's prices, and "
        "nothing expires. If a log has times under an unusual name, pass --field timestamp=NAME.",
        "with_stray_time": "Calls with a stray time, far from all others: {}, such as {stray}. They count in the "
        "totals, but move no period or pace. Check the clock that wrote them.",
        "with_impossible_output": "Calls with an impossible output count, which is left out of the totals: {}.",
        "with_cut_bodies": "Calls whose body the logger cut or redacted: {}. A change in the missing part cannot be "
        "seen.",
        "with_rebuilt_bodies": "Calls whose body the logger rebuilt: {}. Paths are into the rebuilt body. It may lack "
        "cache markers, and key order is never blamed.",
        "without_markers": "Calls that used the cache although their logged body has no cache marker: {}. The export "
        "left the markers out, or a gateway added them. Their places are estimates from the counts.",
        "with_estimated_writes": "Calls whose write count is an estimate from their billed cache cost: {}.",
        "with_estimated_price": "Calls whose price is an estimate, as the price list has no exact entry or the log "
        "does not show how long their writes last: {}.",
    }
    found = [
        wording.format(f"{counts[key]:,}", models=models, stray=totals["first_stray"])
        for key, wording in wordings.items()
        if counts[key]
    ]
    if totals["requests"]:
        for formats, calls in figures.double_logging(stored):
            found.append(
                f"{' and '.join(formats)} logs seem to hold the same {calls:,} calls under different ids, so they are "
                "counted twice. Drop one with `cachewhy prune --source`."
            )
    return found + figures.log_notes(stored)
