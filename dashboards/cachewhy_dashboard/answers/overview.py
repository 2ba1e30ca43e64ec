"""The totals of the selection, and its tokens over time."""

from dataclasses import dataclass
from datetime import datetime

from cachewhy.jobs.report import notes, read_coverage, timeline, usage_exports
from cachewhy.store import Row
from cachewhy.store.connection import Connection, query
from cachewhy_dashboard.answers.ranking import Ranking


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


def overview(stored: Connection, ranked: Ranking) -> Overview:
    totals, exports, coverage = stored.records(query("report_totals"))[0], usage_exports(stored), read_coverage(stored)
    shown = totals if totals["requests"] else exports or totals
    first_at, last_at = shown["first_at"], shown["last_at"]
    steps, seconds = timeline(stored, first_at, last_at) if first_at else ([], 0)
    limits = notes(stored, totals, ranked.templates, coverage)
    return Overview(totals, exports, coverage, first_at, last_at, steps, seconds, limits)
