"""A template's prompt, drawn to scale."""

import streamlit as st

from cachewhy.facade import Database, request_named
from cachewhy.facade.pages import prompt_map
from cachewhy.words import moment, plain
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.ranking import ranking

drawing.heading("Prompt map", "The cache reads a prompt from the left, and stops at the first thing that changed.")
linked = filters.linked_template()
within = filters.of_template(linked) if linked else filters.selection()
request_id = st.query_params.get("request") or filters.typical_request(within)
if not request_id:
    drawing.nothing_selected()
    st.stop()

call = data.fetch(request_named, request_id)
with st.columns(2)[0]:
    filters.choose_template(data.fetch(ranking, within=filters.selection()), call["template_id"], offers_all=False)

if drawn := data.configured(prompt_map, request_id):
    title = "This request" if "request" in st.query_params else "One typical request"
    drawing.section(title, f"{moment(call['started_at'])} · {plain(call['model'])}")
    drawing.draw("map", "picture", drawn, data.ask(Database.explain_request, request_id).request)
else:
    advice = "Log the request body with each call to see the prompt. The token counts still show each rebuild."
    turns = address.link("conversation", request=request_id)
    drawing.draw("parts", "empty", "No request body was logged", advice, "Show the turns", turns)
