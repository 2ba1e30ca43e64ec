"""The logged traffic, replayed under one change."""

import streamlit as st

from cachewhy.facade.pages import CHANGES, verdict
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.answers.what_if import prediction, prediction_in_sum
from cachewhy_dashboard.paging import paged

DEFAULT_CHANGE = "stable-prefix"
PAGE_ROWS = 100

drawing.heading("What-if", "Replays the logged traffic under one change, and prices it.")
ranked = data.fetch(ranking, within=filters.selection())
if not ranked.templates:
    drawing.nothing_selected()
    st.stop()

template_id = filters.chosen_template(ranked)
advised = (row["fix_name"] for row in ranked.findings if template_id in (filters.ALL, row["template_id"]))
change = next(name for name in (st.query_params.get("change"), *advised, DEFAULT_CHANGE) if name in CHANGES)

left, right = st.columns(2)
with left:
    filters.choose_template(ranked, template_id, keeps={"change": change})
with right:
    address.choose("Change", "change", list(CHANGES), change, CHANGES.__getitem__, resets=("page",))

within = filters.of_template(template_id)
templates = data.fetch(ranking, within=within).templates
if not templates:
    drawing.nothing_selected()
    st.stop()
with st.spinner("Replaying"):
    rows = data.ask(prediction, change, within)
total = prediction_in_sum(rows, templates)
drawing.draw("whatif", "outcome", total, f"“{CHANGES[change]}” {verdict(change, total['saving_usd'])}")
drawing.draw("whatif", "listing", paged(rows, PAGE_ROWS, "Templates"))
