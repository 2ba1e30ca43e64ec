"""One agent run, turn by turn."""

import streamlit as st

from cachewhy.facade import Row
from cachewhy.words import counted, moment
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.conversations import conversation_around, conversations

catalogue = data.catalogue()


def describe(run: Row) -> str:
    name = run["conversation"] or moment(run["started_at"])
    counts = f"{counted(run['turns'], 'turn')}, {counted(run['rebuilds'], 'rebuild')}"
    return f"{name} · {counts} · {catalogue.template_name(run['template_id'])}"


drawing.heading("Conversation", "A healthy run reads all that came before. A rebuild pays for it again.")
within = filters.selection()
runs = {run["request_id"]: run for run in data.fetch(conversations, within=within)}
request_id = st.query_params.get("request") or next(iter(runs), None) or filters.typical_request(within)
if not request_id:
    drawing.nothing_selected()
    st.stop()

shown = data.fetch(conversation_around, request_id)
if runs:
    current = shown.first["request_id"]
    address.choose("Conversations, by tokens lost", "request", list(runs), current, lambda key: describe(runs[key]))
if not shown.is_known:
    name = drawing.template_name(shown.first["template_id"])
    advice = "Log a conversation id with each call to follow single runs."
    drawing.notice(f"This request is in no known conversation, so these are all the calls of “{name}”. {advice}")
drawing.draw("conversation", "turns", shown, st.query_params.get("request"))
