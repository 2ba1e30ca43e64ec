"""What was spent, what was wasted, and what to fix first."""

import streamlit as st

from cachewhy.reports.summary import EXPORT_ADVICE, coverage_line
from cachewhy.words import period, spoken
from cachewhy_dashboard import charts, data, drawing, filters
from cachewhy_dashboard.answers.overview import overview
from cachewhy_dashboard.answers.ranking import ranking

FIRST_FINDINGS, MOST_FINDINGS = 10, 300

within = filters.selection()
ranked = data.fetch(ranking, within=within)
shown = data.fetch(overview, ranked, within=within)
has_requests = shown.totals["requests"] > 0
drawing.heading("Overview", period(shown.first_at, shown.last_at) if has_requests or shown.exports else "")
if has_requests:
    drawing.draw("overview", "figures", shown.totals, ranked)
elif shown.exports:
    drawing.draw("overview", "export_figures", shown.exports)
else:
    drawing.nothing_matches()
    st.stop()

if shown.steps:
    drawing.section("Input tokens", f"Per {spoken(shown.step_seconds).removeprefix('1 ')}, UTC")
    charts.tokens_over_time(shown.steps, shown.step_seconds)

if has_requests:
    findings = ranked.findings
    drawing.section("Findings", "What is still going wrong comes first, by dollars a day. Savings are estimates.")
    drawing.draw("parts", "findings", findings[:FIRST_FINDINGS])
    drawing.draw("parts", "standing", ranked)
    if findings[FIRST_FINDINGS:] and st.toggle(f"Show the other {len(findings[FIRST_FINDINGS:MOST_FINDINGS])}"):
        drawing.draw("parts", "findings", findings[FIRST_FINDINGS:MOST_FINDINGS])

if shown.exports:
    if has_requests:
        drawing.section("Usage exports", "Never added to the requests above, which may be the same calls")
        drawing.draw("overview", "export_figures", shown.exports)
    else:
        drawing.notice(EXPORT_ADVICE, "blue")
    drawing.draw("overview", "export_tables", shown.exports)

drawing.draw("overview", "notes", [coverage_line(shown.coverage, shown.totals), *shown.notes])
