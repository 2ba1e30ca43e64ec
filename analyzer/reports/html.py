"""Renders a document as one HTML file with no scripts and no outside resources."""

from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from jinja2 import Environment

from analyzer.reports.document import Chart, Part
from analyzer.words import printable

_KINDS = ("read_tokens", "write_tokens", "uncached_tokens")


def as_html(parts: Iterable[Part]) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"printable": printable, "bars": _bars}
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return page.render(parts=[(type(part).__name__, part) for part in parts])


def _bars(chart: Chart) -> dict[str, Any]:
    """Stacked bars in percent of the plot."""
    first, last = chart.steps[0]["at"], chart.steps[-1]["at"]
    width = 100 * chart.step_seconds / ((last - first).total_seconds() + chart.step_seconds)
    tallest = max(1, *(sum(step[kind] for kind in _KINDS) for step in chart.steps))
    bars = []
    for step in chart.steps:
        left, top = width * (step["at"] - first).total_seconds() / chart.step_seconds, 100.0
        for kind in _KINDS:
            top -= (height := 100 * step[kind] / tallest)
            title = f"{step['at']:%Y-%m-%d %H:%M} UTC: {step[kind]:,} {kind.replace('_', ' ')}"
            bars.append({"kind": kind, "x": left, "y": top, "width": 0.9 * width, "height": height, "title": title})
    return {
        "bars": bars,
        "tallest": f"{tallest:,}",
        "first": f"{first:%Y-%m-%d %H:%M}",
        "last": f"{last:%Y-%m-%d %H:%M}",
    }
