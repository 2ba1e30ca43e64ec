"""The part of the facade that only the dashboard needs. It is apart, so that short commands do not load it."""

from cachewhy.causes import CAUSES, HABITS
from cachewhy.causes.prefix_changed import WHAT
from cachewhy.config import Config, load_config
from cachewhy.jobs import uploads
from cachewhy.jobs.lifetimes import usual_lifetime_seconds
from cachewhy.jobs.plan import Plans, stored_plans
from cachewhy.jobs.plan_map import PlanMap, plan_map
from cachewhy.jobs.prompt_map import prompt_map
from cachewhy.jobs.side_by_side import side_by_side
from cachewhy.plans.changes import CHANGES
from cachewhy.plans.frameworks import framework_named, framework_slugs
from cachewhy.plans.saved import SavedPlan
from cachewhy.reports.comparison import driver_phrase, headline
from cachewhy.reports.data import as_json
from cachewhy.reports.explanations import verdict
from cachewhy.reports.findings import STREAKS
from cachewhy.reports.plans import plan_totals
from cachewhy.reports.spreadsheet import write_csv
from cachewhy.reports.summary import EXPORT_ADVICE, coverage_line
from cachewhy.store import console, schema
from cachewhy.store.figures import planned_tokens
from cachewhy.tokens import are_exact_for

__all__ = [
    "CAUSES",
    "CHANGES",
    "EXPORT_ADVICE",
    "HABITS",
    "STREAKS",
    "WHAT",
    "Config",
    "PlanMap",
    "Plans",
    "SavedPlan",
    "are_exact_for",
    "as_json",
    "console",
    "coverage_line",
    "driver_phrase",
    "framework_named",
    "framework_slugs",
    "headline",
    "load_config",
    "plan_map",
    "plan_totals",
    "planned_tokens",
    "prompt_map",
    "schema",
    "side_by_side",
    "stored_plans",
    "uploads",
    "usual_lifetime_seconds",
    "verdict",
    "write_csv",
]
