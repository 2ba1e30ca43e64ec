"""The cheapest layout of a template: what it saves, what to change, and the file that applies it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from cachewhy.facade import Database
from cachewhy.facade.pages import framework_named, framework_slugs, plan_totals, planned_tokens, stored_plans
from cachewhy_dashboard import address, data, drawing, filters
from cachewhy_dashboard.answers.plan import PlanChoice, drawn_plan, plan_file, plans
from cachewhy_dashboard.answers.ranking import Ranking, ranking
from cachewhy_dashboard.paging import paged

PAGE_ROWS = 100
SCOPES = {"all": "Text and markers", "markers": "Markers only: no word moves"}
AS_LOGGED = "logged"


def framework_title(slug: str) -> str:
    known = framework_named(None if slug == AS_LOGGED else slug)
    return known.name if known else "As the log shows"


def offer_download(label: str, make: Callable[[], str], may_move_text: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.download_button(label, make, "plan.json", on_click="ignore", type="primary", icon=":material/download:")
        drawing.draw("plan", "how_to_apply", may_move_text)


def show_one(choice: PlanChoice, ranked: Ranking) -> None:
    with st.spinner("Planning"):
        found = data.ask(plans, choice)
    plan = found.templates[0]
    drawing.draw("plan", "steps", plan, ranked.resolved_usd)
    # The stored analysis knows the tokens of the full plan alone.
    if not choice.markers_only and (tokens := data.fetch(planned_tokens, within=choice.within)):
        drawing.draw("plan", "tokens", *tokens)
    if drawn := data.ask(drawn_plan, found.saved, ranked, plan.example_request_id):
        drawing.draw("plan", "maps", drawn, plan)
    if plan.can_apply:
        offer_download("Download the plan", found.saved.as_json, plan.moves_text)


def list_all(choice: PlanChoice, ranked: Ranking) -> None:
    with st.spinner("Planning"):
        is_stored = not choice.markers_only
        rows = data.fetch(stored_plans, within=choice.within) if is_stored else data.ask(plans, choice).templates
    drawing.draw("plan", "totals", plan_totals(rows), ranked.resolved_usd)
    if ranked.open_findings_with_bodies:
        make = partial(plan_file, Database(data.database()), choice)
        offer_download("Download all plans", make, not choice.markers_only)
    drawing.draw("plan", "listing", paged(rows, PAGE_ROWS, "Templates"))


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

choice = PlanChoice(filters.of_template(template_id), scope == "markers", framework)
ranked = data.fetch(ranking, within=choice.within)
if not ranked.templates:
    drawing.nothing_selected()
elif template_id == filters.ALL:
    list_all(choice, ranked)
else:
    show_one(choice, ranked)
