"""How templates behaved over time."""

from dataclasses import dataclass

from cachewhy.facade import CauseCount, Connection, Row, cause_counts, longest_streaks, timeline, versions
from cachewhy_dashboard.answers.sql import query

TREND_STEPS = 24
STRIP_REQUESTS = 360


@dataclass
class TemplateHistory:
    steps: list[Row]
    step_seconds: int
    causes: list[CauseCount]
    versions: list[Row]
    streaks: list[Row]
    strip: list[Row]
    latency: list[Row]
    models: list[str]


def matching(templates: list[Row], search: str) -> list[Row]:
    """The templates with every word of the search in their name, or that have it as their id."""
    words = search.casefold().split()
    return [
        row
        for row in templates
        if all(word in row["name"].casefold() for word in words) or row["template_id"] == search.strip()
    ]


def trends(stored: Connection) -> dict[str, list[list[float]]]:
    """Each template's hit ratio over time, as points with both coordinates from 0 to 1."""
    return dict(stored.rows(query("template_trends"), steps=TREND_STEPS))


def template_history(stored: Connection) -> TemplateHistory:
    """What the page of one template shows. The selection must be that template, and hold calls."""
    first_at, last_at, models = stored.rows(
        """select min(started_at) filter (not has_stray_time), max(started_at) filter (not has_stray_time),
        list(distinct model) filter (model is not null) from requests"""
    )[0]
    steps, seconds = timeline(stored, first_at, last_at) if first_at else ([], 0)
    return TemplateHistory(
        steps,
        seconds,
        cause_counts(stored),
        versions(stored),
        longest_streaks(stored),
        stored.records(query("request_strip"), most=STRIP_REQUESTS),
        stored.records(query("latency")),
        models or [],
    )


def request_gaps(stored: Connection, lifetime_seconds: float) -> list[Row]:
    return stored.records(query("request_gaps"), lifetime=float(lifetime_seconds))
