"""Renders a document as one HTML file with no scripts and no outside resources."""

from collections.abc import Iterable
from importlib.resources import files
from os.path import commonprefix
from typing import Any

from jinja2 import Environment

from cachewhy.reports.document import Chart, Contrast, Part
from cachewhy.words import percent, printable

_KINDS = ("read_tokens", "write_tokens", "uncached_tokens")


def as_html(parts: Iterable[Part]) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"printable": printable, "plots": _plots, "marked": _marked}
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return page.render(parts=[(type(part).__name__, part) for part in parts])


def _marked(part: Contrast) -> list[tuple[str, str, str]]:
    """Each text as what comes before the difference, the difference, and the ending that both share."""
    rests = [text[part.caret :] for text in part.texts]
    shared = len(commonprefix([rest[::-1] for rest in rests]))
    return [
        (text[: part.caret], rest[: len(rest) - shared], rest[len(rest) - shared :])
        for text, rest in zip(part.texts, rests, strict=True)
    ]


def _plots(chart: Chart) -> dict[str, Any]:
    """Stacked bars of tokens, and bars of the hit ratio, in percent of their plots."""
    first, last = chart.steps[0]["at"], chart.steps[-1]["at"]
    width = 100 * chart.step_seconds / ((last - first).total_seconds() + chart.step_seconds)
    tallest = max(1, *(sum(step[kind] or 0 for kind in _KINDS) for step in chart.steps))
    tokens, ratios = [], []
    for step in chart.steps:
        left, top = width * (step["at"] - first).total_seconds() / chart.step_seconds, 100.0
        when = f"{step['at']:%Y-%m-%d %H:%M} UTC"
        for kind in _KINDS:
            top -= (height := 100 * (step[kind] or 0) / tallest)
            tokens.append((kind, left, top, height, f"{when}: {step[kind] or 0:,} {kind.replace('_', ' ')}"))
        if (ratio := step["hit_ratio"]) is not None:
            height = max(1, 100 * ratio)  # so that 0% can be told from no calls
            ratios.append(("read_tokens", left, 100 - height, height, f"{when}: {percent(ratio)}"))
    return {
        "tokens": tokens,
        "ratios": ratios,
        "width": 0.9 * width,
        "tallest": f"{tallest:,}",
        "first": f"{first:%Y-%m-%d %H:%M}",
        "last": f"{last:%Y-%m-%d %H:%M}",
    }
