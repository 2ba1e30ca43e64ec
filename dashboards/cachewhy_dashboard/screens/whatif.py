"""The logged traffic, replayed under one change."""

import streamlit as st

from cachewhy.reports.explanations import verdict
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.diagnosis.what_if import DEFAULT_CHANGE, TITLES, prediction_in_sum

ALL, MOST_ROWS = "all", 300

drawing.heading("What-if", "Replays the logged traffic under a change, and prices it.")
ranked = data.fetch(ranking, within=filters.selection())
if not ranked.templates:
    drawing.nothing_selected()
    st.stop()

first = (ranked.findings or ranked.templates)[0]["template_id"]
template_id = ALL if st.query_params.get("template") == ALL else filters.linked_template() or first
advised = (finding["fix_name"] for finding in ranked.findings if template_id in (ALL, finding["template_id"]))
change = asked if (asked := st.query_params.get("change", "")) in TITLES else next(advised, DEFAULT_CHANGE)

left, right = st.columns(2)
with left:
    listed = list(dict.fromkeys([ALL, *(row["template_id"] for row in ranked.templates), template_id]))
    address.choose(
        "Template", "template", listed, template_id, lambda key: "All" if key == ALL else drawing.template_name(key)
    )
with right:
    address.choose("Change", "change", list(TITLES), change, TITLES.__getitem__)

within = filters.selection() if template_id == ALL else filters.of_template(template_id)
templates = data.fetch(ranking, within=within).templates
if not templates:
    drawing.nothing_selected()
    st.stop()
with st.spinner("Replaying"):
    rows = data.prediction(change, within)
total = prediction_in_sum(rows, templates)
drawing.draw("whatif", "outcome", total, rows[:MOST_ROWS], f"This change {verdict(change, total['saving_usd'])}")
