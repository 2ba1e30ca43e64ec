"""The logged traffic, replayed under one change."""

import streamlit as st

from cachewhy.analysis.changes import CHANGES, STABLE_PREFIX
from cachewhy.jobs.pages import overviews
from cachewhy.reports.explanations import verdict
from cachewhy_dashboard import address, data, drawing, filters

ALL, MOST_ROWS = "all", 300

drawing.heading("What-if", "Replays the logged traffic under a change, and prices it.")
ranking = data.fetch(overviews.ranking, within=filters.selection())
if not ranking.templates:
    drawing.nothing_selected()
    st.stop()

first = (ranking.findings or ranking.templates)[0]["template_id"]
template_id = ALL if st.query_params.get("template") == ALL else filters.linked_template() or first
advised = (finding["fix_name"] for finding in ranking.findings if template_id in (ALL, finding["template_id"]))
change = asked if (asked := st.query_params.get("change", "")) in CHANGES else next(advised, STABLE_PREFIX.name)

left, right = st.columns(2)
with left:
    listed = list(dict.fromkeys([ALL, *(row["template_id"] for row in ranking.templates), template_id]))
    address.choose(
        "Template", "template", listed, template_id, lambda key: "All" if key == ALL else drawing.template_name(key)
    )
with right:
    address.choose("Change", "change", list(CHANGES), change, lambda name: CHANGES[name].title)

within = filters.selection() if template_id == ALL else filters.of_template(template_id)
templates = data.fetch(overviews.ranking, within=within).templates
if not templates:
    drawing.nothing_selected()
    st.stop()
with st.spinner("Replaying"):
    rows = data.prediction(change, within).to_dicts()
total = overviews.prediction_in_sum(rows, templates)
drawing.draw("whatif", "outcome", total, rows[:MOST_ROWS], f"This change {verdict(change, total['saving_usd'])}")
