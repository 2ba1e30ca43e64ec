"""The plans of the selected templates, and one of them drawn on a request."""

from typing import NamedTuple

from cachewhy.facade import Database, Selection
from cachewhy.facade.pages import PlanMap, Plans, SavedPlan, load_config, plan_map
from cachewhy_dashboard.answers.ranking import Ranking


class PlanChoice(NamedTuple):
    within: Selection
    markers_only: bool = False
    framework: str | None = None


def plans(database: Database, choice: PlanChoice) -> Plans:
    return database.plan(choice.within, load_config(), choice.markers_only, choice.framework)


def plan_file(database: Database, choice: PlanChoice) -> str:
    return database.plan_file(choice.within, load_config(), choice.markers_only, choice.framework)


def drawn_plan(database: Database, saved: SavedPlan, ranked: Ranking, example_id: str | None) -> PlanMap | None:
    """One template's plan, drawn on a request of the period. None if it changes nothing in a request's body."""
    request_id = next((row["example_request_id"] for row in ranked.open_findings_with_bodies), example_id)
    if not (request_id and saved.templates):
        return None
    with database.reading() as stored:
        return plan_map(stored, request_id, saved.templates[0], load_config())
