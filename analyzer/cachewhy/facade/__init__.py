"""The one way into cachewhy for the command line, the Python functions and the dashboard.

`Database` has a method for each job. The dashboard also asks questions of its own: it opens `Database.reading`, queries
the public views, and passes the connection to the functions that this module and `pages` lend it.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from cachewhy.config import Config, load_config
from cachewhy.errors import ConfigError
from cachewhy.jobs import acceptance
from cachewhy.jobs.comparison import Comparison, DriverChange, compare_periods
from cachewhy.jobs.report import (
    Report,
    Timeline,
    avoidable_usd,
    longest_streaks,
    ranked_findings,
    ranked_templates,
    resolved_usd,
    step_seconds,
    stored_report,
    timeline,
    versions,
)
from cachewhy.jobs.report_notes import notes
from cachewhy.pipeline.outcome import Outcome, Progress
from cachewhy.store import Row, runs
from cachewhy.store.acceptances import Acceptance
from cachewhy.store.comparison import extents
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, database_path, reading
from cachewhy.store.figures import (
    CauseCount,
    Coverage,
    Group,
    Totals,
    UsageExports,
    cause_counts,
    coverage,
    groups,
    has_calls,
    has_exports,
    totals,
    usage_exports,
)
from cachewhy.store.lookups import known_call, request_named, template_named
from cachewhy.store.selection import DIMENSIONS, EVERYTHING, Selection, filtered, grouping
from cachewhy.times import time_bound

if TYPE_CHECKING:
    import polars as pl

    from cachewhy.divergence.locating import Divergence
    from cachewhy.jobs.explanation import RequestExplanation, TemplateExplanation
    from cachewhy.jobs.plan import Plans
    from cachewhy.jobs.retention import Pruned

__all__ = [
    "DIMENSIONS",
    "EVERYTHING",
    "Acceptance",
    "CauseCount",
    "Comparison",
    "Connection",
    "Coverage",
    "Database",
    "DriverChange",
    "Group",
    "Location",
    "Outcome",
    "Report",
    "Row",
    "Selection",
    "Time",
    "Timeline",
    "Totals",
    "UsageExports",
    "avoidable_usd",
    "between",
    "cause_counts",
    "coverage",
    "extents",
    "filtered",
    "has_calls",
    "has_exports",
    "longest_streaks",
    "notes",
    "ranked_findings",
    "ranked_templates",
    "request_named",
    "resolved_usd",
    "step_seconds",
    "template_named",
    "timeline",
    "totals",
    "usage_exports",
    "versions",
]

Time = str | date | timedelta | None


def between(since: Time, until: Time) -> Selection:
    """The calls of a period. Each bound is a date, a time or an age, or None for no bound."""
    start, end = time_bound(since), time_bound(until)
    if start and end and start >= end:
        raise ConfigError(f"The period is empty: since ({since}) must be earlier than until ({until}).")
    return Selection(start, end)


class Database:
    """A database file. Nothing stays open between calls. The heavier jobs are imported when they are first used."""

    def __init__(self, db: Location = None) -> None:
        self.path = database_path(db)

    def analyze(
        self,
        paths: Sequence[str | Path],
        config: Config,
        cluster: str | None = None,
        progress: Progress = lambda stage, done, total: None,
    ) -> Outcome:
        from cachewhy.jobs.analysis import run

        return run(paths, self.path, config, cluster, progress)

    def report(self, selection: Selection = EVERYTHING, by: str | None = None) -> Report:
        with self.reading(selection) as stored:
            return stored_report(stored, selection, grouping(by))

    def groups(self, by: str, selection: Selection = EVERYTHING) -> list[Group]:
        with self.reading(selection) as stored:
            return groups(stored, grouping(by))

    def timeline(self, report: Report, selection: Selection = EVERYTHING) -> Timeline | None:
        """Tokens over the report's period. None for logs without times."""
        first_at, last_at = report.period["first_at"], report.period["last_at"]
        with self.reading(selection) as stored:
            return timeline(stored, first_at, last_at) if first_at and last_at else None

    def compare(self, selection: Selection = EVERYTHING, by: str | None = None) -> Comparison:
        with self.reading() as stored:
            return compare_periods(stored, selection, by)

    def explain(
        self, identifier: str, selection: Selection = EVERYTHING, config: Config | None = None
    ) -> "RequestExplanation | TemplateExplanation":
        from cachewhy.jobs.explanation import explain

        with self.reading() as stored:
            return explain(stored, identifier, selection, config or load_config())

    def explain_request(self, request_id: str) -> "RequestExplanation":
        from cachewhy.jobs.explanation import explain_request

        with self.reading() as stored:
            return explain_request(stored, known_call(stored, request_id), load_config())

    def differences(self, first: str, second: str, config: Config | None = None) -> "list[Divergence]":
        """How the second request differs from the first. Each is a stored request's id, or a JSON file with a body."""
        from cachewhy.jobs.explanation import differences

        return differences(first, second, self.path, config or load_config())

    def plan(
        self, selection: Selection, config: Config, markers_only: bool = False, framework: str | None = None
    ) -> "Plans":
        from cachewhy.jobs.plan import plan

        return plan(self.path, selection, config, markers_only, framework)

    def plan_file(self, selection: Selection, config: Config, markers_only: bool, framework: str | None) -> str:
        """Only the file that `apply` takes, which is quicker to make than the plans in words."""
        from cachewhy.jobs.plan import plan

        return plan(self.path, selection, config, markers_only, framework, is_worded=False).saved.as_json()

    def what_if(self, changes: list[str], template: str | None, selection: Selection, config: Config) -> "pl.DataFrame":
        from cachewhy.jobs.what_if import what_if

        return what_if(self.path, changes, template, selection, config)

    def accept(self, finding_id: str, note: str, until: Time = None) -> Acceptance:
        return acceptance.accept(self.path, finding_id, note, until)

    def withdraw_acceptance(self, finding_id: str) -> None:
        acceptance.withdraw(self.path, finding_id)

    def prune(self, older_than: Time, source: str | None, text_only: bool, config: Config) -> "Pruned":
        from cachewhy.jobs.retention import cutoff, prune

        return prune(self.path, cutoff(older_than), source, text_only, config)

    def reading(self, selection: Selection = EVERYTHING) -> AbstractContextManager[Connection]:
        """A read-only connection, on which every view is narrowed to the selection."""
        return reading(self.path, selection)

    def with_template_ids(self, selection: Selection) -> Selection:
        """The selection with each template's name replaced by its id."""
        if not selection.template_id:
            return selection
        with self.reading() as stored:
            ids = {name: template_named(stored, name) for name in selection.template_id}
        if unknown := [name for name, template_id in ids.items() if not template_id]:
            raise ConfigError(f"No template is called {unknown[0]!r}. `cachewhy report` lists them.")
        return selection._replace(template_id=tuple(filter(None, ids.values())))

    def check_output(self, output: Path | None) -> None:
        """Raises where writing a result to this file would destroy what it came from."""
        if output and output.exists():
            with self.reading() as stored:
                if output.samefile(self.path) or runs.is_a_log(stored, str(output.resolve())):
                    raise ConfigError(f"{output} is the database or one of its logs. Write to another file.")
