"""What was spent, what was wasted, and what to fix first."""

import streamlit as st

from cachewhy.facade.pages import EXPORT_ADVICE, coverage_line
from cachewhy.words import period
from cachewhy_dashboard import charts, data, drawing, filters
from cachewhy_dashboard.answers.overview import overview
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.paging import paged

PAGE_FINDINGS = 10

within = filters.selection()
ranked = data.fetch(ranking, within=within)
shown = data.fetch(overview, ranked, within=within)
has_requests = shown.totals["requests"] > 0
drawing.heading("Overview", period(shown.first_at, shown.last_at) if has_requests or shown.exports else "")
if has_requests:
    drawing.draw("overview", "figures", shown.totals, ranked)
elif shown.exports:
    drawing.draw("overview", "export_figures", shown.exports, shown.waste_by_day)
else:
    drawing.nothing_matches()
    st.stop()

if shown.steps:
    note = charts.step_note(shown.step_seconds)
    if untimed := shown.totals["without_time"] + shown.totals["with_stray_time"]:
        note += f". Calls with no time, or a stray one, are only in the totals: {untimed:,}."
    drawing.section("Input tokens", note)
    charts.tokens_over_time(shown.steps, shown.step_seconds)

if has_requests:
    drawing.section("Findings", "What is still going wrong comes first, by dollars a day. Savings are estimates.")
    if ranked.findings:
        drawing.draw("parts", "findings", paged(ranked.findings, PAGE_FINDINGS, "Findings"))
    drawing.draw("parts", "standing", ranked)

if shown.exports:
    if has_requests:
        drawing.section("Usage exports", "Never added to the requests above, which may be the same calls")
        drawing.draw("overview", "export_figures", shown.exports, shown.waste_by_day)
    else:
        drawing.notice(EXPORT_ADVICE, "blue")
    drawing.draw("overview", "export_tables", shown.exports, shown.waste_by_day)

drawing.draw("overview", "notes", [coverage_line(shown.coverage, shown.totals), *shown.notes])
