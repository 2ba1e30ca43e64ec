"""Draws the HTML in markup/. Log text reaches a page only through these macros, which escape it.

Streamlit's own text elements read Markdown, where an image in a prompt would make the browser fetch it.
"""

from pathlib import Path
from urllib.parse import quote

import streamlit as st
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from cachewhy import words
from cachewhy.facade.pages import CAUSES, HABITS, STREAKS, WHAT, uploads
from cachewhy_dashboard import address, data
from cachewhy_dashboard.characters import visible

_HERE = Path(__file__).parent
ICON = str(_HERE / "static" / "icon.svg")
# Each cause has a sign as well as a colour.
_SIGNS = {
    "hit": ("✓", "good"),
    "cold_start": ("○", "quiet"),
    "unknown": ("?", "quiet"),
    "prefix_changed": ("≠", "bad"),
    "breakpoint_misplaced": ("B", "bad"),
    "no_breakpoint": ("N", "violet"),
    "below_minimum": ("<", "violet"),
    "write_not_reused": ("W", "violet"),
    "ttl_expired": ("T", "warn"),
    "concurrent_write": ("C", "warn"),
    "lookback_exceeded": ("L", "warn"),
    "parameter_changed": ("P", "blue"),
    "model_changed": ("M", "blue"),
    "scope_changed": ("S", "blue"),
}


def prepare() -> None:
    for sheet in ("frame.css", "prompts.css"):
        st.html(_HERE / "static" / sheet)
    with st.container(key="script"):
        st.html(f"<script>{(_HERE / 'static' / 'links.js').read_text('utf-8')}</script>", unsafe_allow_javascript=True)


def draw(file: str, macro: str, *arguments: object, **named: object) -> None:
    html = getattr(_environment.get_template(f"{file}.html").module, macro)(*arguments, **named)
    st.html(f'<div class="cw">{html}</div>')


def heading(title: str, subtitle: str = "", back: tuple[str, str] | None = None) -> None:
    draw("parts", "heading", title, subtitle, back, data.shows_samples())


def section(title: str, note: str = "") -> None:
    draw("parts", "section", title, note)


def notice(text: str, tone: str = "plain") -> None:
    draw("parts", "notice", text, tone)


def nothing_matches() -> None:
    advice, unfiltered = "Widen the time or remove a filter.", address.unfiltered()
    draw("parts", "empty", "Nothing matches the filters", advice, "Clear the filters", unfiltered)


def nothing_selected() -> None:
    """Says why a page about requests has none to show."""
    if data.catalogue().templates:
        nothing_matches()
    else:
        advice = "A usage export shows totals only. Upload a log with one record per call to see why the cache misses."
        draw("parts", "empty", "This page needs single requests", advice, "Upload a log", address.link("upload"))


def template_name(template_id: str) -> str:
    return data.catalogue().template_name(template_id)


def _with_code(wording: str) -> Markup:
    """Our own wording as HTML, with what is in backticks set as code."""
    parts = enumerate(wording.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)


def _trend_image(points: list[list[float]]) -> str:
    corners = [(round(3 + x * 114), round(25 - y * 22)) for x, y in points]
    line = " ".join(f"{x},{y}" for x, y in corners)
    shapes = (
        '<path d="M3 25.5H117" stroke="#8884"/>'
        f'<polyline points="{line}" fill="none" stroke="#6d6af0" stroke-width="2" stroke-linejoin="round"/>'
        f'<circle cx="{corners[-1][0]}" cy="{corners[-1][1]}" r="2.5" fill="#6d6af0"/>'
    )
    return "data:image/svg+xml," + quote(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 28">{shapes}</svg>')


_environment = Environment(
    loader=FileSystemLoader(_HERE / "markup"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_WORDS = ("usd", "signed_usd", "usd_a_day", "percent", "number", "counted", "moment", "spoken", "plain")
_environment.filters |= {name: getattr(words, name) for name in _WORDS}
_environment.filters |= {"template_name": template_name, "file_name": uploads.shown_name, "trend_image": _trend_image}
_environment.filters |= {"with_code": _with_code, "visible": visible}
_environment.globals |= {"link": address.link, "here": address.here, "request_links": address.request_links}
_environment.globals |= {"place": words.place, "period": words.period, "LEAST_USD": words.LEAST_USD}
_environment.globals |= {"CAUSES": CAUSES, "HABITS": HABITS, "SIGNS": _SIGNS, "STREAKS": STREAKS, "WHAT": WHAT}
