"""One request beside its reference, opened at the first difference."""

import streamlit as st

from cachewhy.facade import Selection
from cachewhy.jobs.uploads import shown_name
from cachewhy.tokens import are_exact_for
from cachewhy.words import moment, plain
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.answers.requests import walk_from
from cachewhy_dashboard.diagnosis.comparison import comparison

STRUCTURAL = ("tool_order", "tool_set", "history_truncated")

request_id = filters.open_request()
if not request_id:
    drawing.heading("Divergence")
    drawing.nothing_selected()
    st.stop()

compared = data.fetch(comparison, request_id)
request, template_id = compared.request, compared.request["template_id"]
origin = f"{shown_name(request['source_file'])}, line {plain(request['source_line'])}"
drawing.heading(
    "Divergence",
    f"{request_id} · {moment(request['started_at'])} · {plain(request['model'])} · {origin}",
    (drawing.template_name(template_id), address.link("templates", template=template_id)),
)
drawing.draw("divergence", "verdict", request, data.fetch(walk_from, request_id, st.query_params.get("among")))

leads_with_blocks = compared.blocks and request["change"] in STRUCTURAL
if leads_with_blocks:
    drawing.draw("divergence", "blocks", compared)
if compared.passages:
    drawing.draw("divergence", "passages", compared, are_exact_for(request["model"]))
elif not request["has_body"]:
    drawing.notice("This log has no request bodies. Log them to see the token where a prompt diverges.", "blue")
elif request["path"] and not any(row.now and row.now.text for row in compared.blocks):
    drawing.notice("The text of this request or its reference is not stored, so only the place is known.", "blue")

if request["cause"] not in ("hit", "cold_start"):
    findings = data.fetch(ranking, within=Selection(template_id=(template_id,))).findings
    drawing.draw("divergence", "fix", request, next((f for f in findings if f["cause"] == request["cause"]), None))
if compared.blocks and not leads_with_blocks:
    drawing.draw("divergence", "blocks", compared)
