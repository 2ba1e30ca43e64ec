"""The totals of the selection, and its tokens over time."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from cachewhy.facade import Connection, Coverage, Row, Totals, UsageExports, notes, timeline, usage_exports
from cachewhy.facade import coverage as coverage_of
from cachewhy.facade import totals as totals_of
from cachewhy_dashboard.answers.ranking import Ranking


class Waste(NamedTuple):
    least_usd: float | None
    likely_usd: float | None


@dataclass
class Overview:
    totals: Totals
    exports: UsageExports | None
    waste_by_day: dict[date, Waste]  # in the exports
    coverage: Coverage
    first_at: datetime | None
    last_at: datetime | None
    steps: list[Row]
    step_seconds: int
    notes: list[str]


def overview(stored: Connection, ranked: Ranking) -> Overview:
    totals, exports, coverage = totals_of(stored), usage_exports(stored), coverage_of(stored)
    shown = totals if totals["requests"] else exports or totals
    first_at, last_at = shown["first_at"], shown["last_at"]
    steps, seconds = timeline(stored, first_at, last_at) if first_at and last_at else ([], 0)
    limits = notes(stored, totals, ranked.templates)
    waste_by_day = _waste_by_day(stored) if exports else {}
    return Overview(totals, exports, waste_by_day, coverage, first_at, last_at, steps, seconds, limits)


def _waste_by_day(stored: Connection) -> dict[date, Waste]:
    days = stored.rows(
        """select utc_day(started_at), sum(least_wasted_write_usd), sum(likely_wasted_write_usd)
        from usage_period_waste group by all"""
    )
    return {day: Waste(least, likely) for day, least, likely in days}
