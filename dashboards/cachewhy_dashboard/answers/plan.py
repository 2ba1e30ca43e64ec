"""The plans of the selected templates, and one of them drawn on a request."""

from cachewhy.facade import Database, Selection
from cachewhy.facade.pages import PlanMap, Plans, SavedPlan, load_config, plan_map
from cachewhy_dashboard.answers.ranking import Ranking


def plans(database: Database, within: Selection, markers_only: bool, framework: str | None) -> Plans:
    return database.plan(within, load_config(), markers_only, framework)


def plan_file(database: Database, within: Selection, markers_only: bool, framework: str | None) -> str:
    return database.plan_file(within, load_config(), markers_only, framework)


def drawn_plan(database: Database, saved: SavedPlan, ranked: Ranking, example_id: str | None) -> PlanMap | None:
    """For the plan of one template, on a request of the period. None if it changes nothing in a request's body."""
    examples = (row for row in ranked.findings if row["status"] != "resolved" and not row["is_inferred"])
    request_id = next((row["example_request_id"] for row in examples), example_id)
    if not (request_id and saved.templates):
        return None
    with database.reading() as stored:
        return plan_map(stored, request_id, saved.templates[0], load_config())
