"""The cheapest layout of a template: what it saves, what to change, and the file that applies it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from cachewhy.facade import Database
from cachewhy.facade.pages import framework_named, framework_slugs, plan_totals, stored_plans
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.plan import drawn_plan, plan_file, plans
from cachewhy_dashboard.answers.ranking import ranking
from cachewhy_dashboard.paging import paged

PAGE_ROWS = 100
SCOPES = {"all": "Text and markers", "markers": "Markers only: no word moves"}
AS_LOGGED = "logged"


def framework_title(slug: str) -> str:
    known = framework_named(None if slug == AS_LOGGED else slug)
    return known.name if known else "As the log shows"


def offer_download(make: Callable[[], str], may_move_text: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        icon = ":material/download:"
        st.download_button("Download the plan", make, "plan.json", on_click="ignore", type="primary", icon=icon)
        drawing.draw("plan", "how_to_apply", may_move_text)


drawing.heading("Plan", "The cheapest way that we can find to send the same requests. Savings are estimates.")
ranked = data.fetch(ranking, within=filters.selection())
if not ranked.templates:
    drawing.nothing_selected()
    st.stop()

template_id = filters.chosen_template(ranked)
scope = "markers" if st.query_params.get("changes") == "markers" else "all"
framework = asked if (asked := st.query_params.get("framework")) in framework_slugs() else None
left, middle, right = st.columns([2, 1.2, 1])
with left:
    filters.choose_template(ranked, template_id)
with middle:
    address.choose("May change", "changes", list(SCOPES), scope, SCOPES.__getitem__)
with right:
    address.choose("Framework", "framework", [AS_LOGGED, *framework_slugs()], framework or AS_LOGGED, framework_title)

within = filters.of_template(template_id)
ranked = data.fetch(ranking, within=within)
if not ranked.templates:
    drawing.nothing_selected()
    st.stop()
asked_for = (within, scope == "markers", framework)
if template_id != filters.ALL:
    with st.spinner("Planning"):
        found = data.ask(plans, *asked_for)
    drawing.draw("plan", "steps", plan := found.templates[0])
    if drawn := data.ask(drawn_plan, found.saved, ranked, plan.example_request_id):
        drawing.draw("plan", "maps", drawn)
    if plan.can_apply:
        offer_download(found.saved.as_json, plan.moves_text)
else:
    with st.spinner("Planning"):
        rows = data.ask(plans, *asked_for).templates if scope == "markers" else data.fetch(stored_plans, within=within)
    drawing.draw("plan", "totals", plan_totals(rows))
    drawing.draw("plan", "listing", paged(rows, PAGE_ROWS, "Templates"))
    if any(row["status"] != "resolved" and not row["is_inferred"] for row in ranked.findings):
        offer_download(partial(plan_file, Database(data.database()), *asked_for), scope != "markers")
