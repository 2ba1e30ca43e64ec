"""A template's prompt, drawn to scale."""

import streamlit as st

from cachewhy.jobs.pages import overviews, prompt_maps, request_details
from cachewhy.words import moment, plain
from cachewhy_dashboard import address, data, drawing, filters

drawing.heading("Prompt map", "The cache reads a prompt from the left, and stops at the first thing that changed.")
linked = filters.linked_template()
within = filters.of_template(linked) if linked else filters.selection()
request_id = st.query_params.get("request") or filters.typical_request(within)
if not request_id:
    drawing.nothing_selected()
    st.stop()

call = data.fetch(request_details.stored_call, request_id)
ranked = [row["template_id"] for row in data.fetch(overviews.ranking, within=filters.selection()).templates]
listed = list(dict.fromkeys([*ranked, call["template_id"]]))
with st.columns(2)[0]:
    address.choose("Template", "template", listed, call["template_id"], drawing.template_name, resets=("request",))

if drawn := data.fetch(prompt_maps.prompt_map, request_id):
    drawing.section("One typical request", f"{moment(drawn.request['started_at'])} · {plain(call['model'])}")
    drawing.draw("map", "picture", drawn, data.rules_for(call))
else:
    advice = "Log the request body with each call to see the prompt. The token counts still show each rebuild."
    turns = address.link("conversation", request=request_id)
    drawing.draw("parts", "empty", "No request body was logged", advice, "Show the turns", turns)
