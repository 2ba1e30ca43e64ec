"""The templates side by side, or the history of one."""

import streamlit as st

from cachewhy.facade.pages import usual_lifetime_seconds
from cachewhy.words import counted, period
from cachewhy_dashboard import acceptance, address, charts, data, drawing, filters
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.answers.templates import matching, request_gaps, template_history, trends
from cachewhy_dashboard.paging import paged

PAGE_ROWS = 100
COLUMNS = {
    "name": "Template",
    "requests": "Requests",
    "hit_ratio": "Hit ratio",
    "cost_usd": "Spend",
    "wasted_write_usd": "Wasted writes",
    "avoidable_usd": "Avoidable",
}
BASES = {"label": "Labelled in the log", "discovered": "Discovered from its prompts"}


def list_all() -> None:
    within = filters.selection()
    templates = data.fetch(ranking, within=within).templates
    drawing.heading("Templates", "A template is the requests that one piece of your code builds.")
    if not templates:
        drawing.nothing_selected()
        return
    with st.columns(2)[0]:
        search = address.search("Search by name or id", "search", resets=("page",))
    if not (found := matching(templates, search)):
        drawing.notice(f"None of the {counted(len(templates), 'template')} has these words in its name.")
        return
    sort = asked if (asked := st.query_params.get("sort", "")) in COLUMNS else "wasted_write_usd"
    is_descending = st.query_params.get("order") != "up"
    rows = sorted((row for row in found if row[sort] is not None), key=lambda row: row[sort], reverse=is_descending)
    rows += [row for row in found if row[sort] is None]
    shown = paged(rows, PAGE_ROWS, "Templates")
    drawing.draw("templates", "listing", shown, data.fetch(trends, within=within), COLUMNS, sort, is_descending)


def show_one(template_id: str) -> None:
    within, back = filters.of_template(template_id), ("Templates", address.here(template=None, accept=None))
    ranked = data.fetch(ranking, within=within)
    if not ranked.templates:
        drawing.heading(drawing.template_name(template_id), back=back)
        drawing.nothing_selected()
        return
    template, history = ranked.templates[0], data.fetch(template_history, within=within)
    basis = BASES.get(template["basis"], "Grouped by service, key or model")
    seen = period(template["first_seen_at"], template["last_seen_at"])
    models = history.models[0] if len(history.models) == 1 else counted(len(history.models), "known model")
    drawing.heading(template["name"], f"{basis} · {models} · {seen}", back)
    drawing.draw("templates", "figures", template, ranked)
    if finding := next((row for row in ranked.findings if row["finding_id"] == st.query_params.get("accept")), None):
        acceptance.draw(finding)
    if ranked.findings:
        drawing.draw("parts", "findings", ranked.findings, is_of_one_template=True)
    drawing.draw("parts", "standing", ranked)
    if history.steps:
        marks = "Shading marks a streak of misses, and an upright line a new version."
        drawing.section("Hit ratio over time", f"{charts.step_note(history.step_seconds)}. {marks}")
        charts.hit_ratio_over_time(history)
    drawing.draw("templates", "strip", history, template["requests"])
    left, right = st.columns(2, gap="medium")
    with left:
        lifetime = data.configured(usual_lifetime_seconds, within=within)
        drawing.section("Gaps between requests", "Past the lifetime, the cache is cold.")
        if gaps := data.fetch(request_gaps, lifetime, within=within):
            charts.gaps(gaps, lifetime)
        else:
            drawing.notice("This needs two requests with times. Log a timestamp with each call.")
    with right:
        if history.latency:
            measure = "Time to the first token" if history.latency[0]["is_first_token"] else "Time to the last token"
            drawing.section("Latency", f"{measure}. Cold starts count as misses.")
            drawing.draw("templates", "latency", history.latency)
        else:
            drawing.section("Latency")
            drawing.notice("Log first_token_ms or duration_ms to compare hits with misses.")
    drawing.draw("templates", "events", history)


if linked := filters.linked_template():
    show_one(linked)
else:
    list_all()
