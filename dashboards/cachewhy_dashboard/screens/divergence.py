"""One request beside its reference, opened at the first difference."""

import streamlit as st

from cachewhy.facade import Database
from cachewhy.facade.pages import are_exact_for, side_by_side, uploads
from cachewhy.words import moment, plain
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.requests import walk_from

STRUCTURAL = ("tool_order", "tool_set", "history_truncated")

request_id = filters.open_request()
if not request_id:
    drawing.heading("Divergence")
    drawing.nothing_selected()
    st.stop()

compared = data.fetch(side_by_side, request_id)
request, template_id = compared.request, compared.request["template_id"]
origin = f"{uploads.shown_name(request['source_file'])}, line {plain(request['source_line'])}"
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

cure = data.ask(Database.explain_request, request_id).request
if cure["finding_id"] or request["cause"] not in ("hit", "cold_start"):
    drawing.draw("divergence", "fix", cure)
if compared.blocks and not leads_with_blocks:
    drawing.draw("divergence", "blocks", compared)
