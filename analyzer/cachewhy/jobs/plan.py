"""The cheapest layout of each template: what it saves, what to change, and the file that `apply` takes."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cachewhy.analysis.findings import Finding
from cachewhy.config import Config
from cachewhy.errors import ConfigError
from cachewhy.pipeline.examples import diff_for
from cachewhy.pipeline.open_findings import OpenFinding, OpenFindings
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.wording import Wording, word_findings
from cachewhy.plans.frameworks import Framework, find_framework, framework_named
from cachewhy.plans.saved import SavedPlan, SavedTemplate
from cachewhy.plans.stencil import block_key
from cachewhy.plans.steps import Layout
from cachewhy.prompts.layout import has_markers
from cachewhy.prompts.spool import TextSpool
from cachewhy.providers.rules import Rulebook
from cachewhy.store import Row, plans, traffic
from cachewhy.store.connection import Connection
from cachewhy.store.database import Location, reading
from cachewhy.store.lookups import stored_texts
from cachewhy.store.plans import TemplateCost
from cachewhy.store.selection import Selection
from cachewhy.words import usd
from cachewhy.workers import collector_paused, local_workers

_PARALLEL_CALLS = 20_000


@dataclass
class PlanStep:
    cause: str
    saving_usd: float | None
    summary: str
    fix: str
    actions: list[str]


@dataclass
class TemplatePlan:
    """A row of `cachewhy plan --format json`. The dollars are for the calls of the period."""

    template_id: str
    template: str
    requests: int
    first_at: datetime | None
    last_at: datetime | None
    cost_usd: float | None
    plan_cost_usd: float | None
    floor_usd: float | None  # if every repeated token were read, and nothing paid for writes
    saving_usd: float | None
    saving_usd_per_day: float | None
    verdict: str
    steps: list[PlanStep]
    can_apply: bool = False  # whether `apply` has something to change
    moves_text: bool = False  # so the model's answers should be checked
    example_request_id: str | None = None
    before: str | None = None  # the example's lines that the plan changes. They may hold prompt text
    after: str | None = None


class Plans(NamedTuple):
    templates: list[TemplatePlan]  # the largest saving first
    saved: SavedPlan


class _Found(NamedTuple):
    """What the open findings of one template add up to."""

    steps: list[PlanStep]
    usd_per_day: float | None
    example: Row
    layout: Layout | None  # with only the steps that are findings
    can_edit: bool


def plan(
    db: Location,
    selection: Selection,
    config: Config,
    markers_only: bool = False,
    framework: str | None = None,
    is_worded: bool = True,
) -> Plans:
    """A plan is made from all of a template's calls. The selection narrows what it is priced on.

    The steps' words and the diffs take most of the time, so `is_worded=False` leaves them out for the file alone.
    """
    chosen, rulebook = framework_named(framework), Rulebook(config)
    with collector_paused(), reading(db, selection) as stored, tempfile.TemporaryDirectory() as scratch:
        costs = plans.template_costs(stored)
        if not costs:
            raise ConfigError("There are no calls to plan for in this period. Aggregate usage exports hold none.")
        selected, by_template = plans.selected_call_nos(stored), defaultdict[str, list[OpenFinding]](list)
        calls = StoredCalls(stored, TextSpool(Path(scratch) / "pages"))
        word = partial(word_findings, stored, config=config, framework=chosen, with_diffs=False)
        open_findings = OpenFindings(stored, selected, word if is_worded else _without_words)
        with local_workers(markers_only and len(selected) >= _PARALLEL_CALLS, Path(scratch)) as workers:
            for one in open_findings.of({cost.template_id for cost in costs}, calls, config, workers, markers_only):
                by_template[one.finding.phases[0].template_id].append(one)
        found = {template_id: _added_up(own, chosen) for template_id, own in by_template.items()}
        texts = stored_texts(stored, (one.example["blocks"] for one in found.values() if is_worded))
        saved = {
            template_id: template
            for template_id, one in found.items()
            if one.layout and one.can_edit and (template := _saved(one.example, one.layout, rulebook))
        }
        others = map(block_key, traffic.wordings_apart_from(stored, list(saved)))
    rows = [_row(cost, found.get(cost.template_id), markers_only) for cost in costs]
    for row in rows:
        if (template := saved.get(row.template_id)) and (layout := found[row.template_id].layout):
            row.can_apply, row.moves_text = True, template.plan.moves_text
            if is_worded:
                diff = diff_for(found[row.template_id].example, layout, range(len(layout.steps)), texts, rulebook)
                row.before, row.after = diff or (None, None)
    rows.sort(key=_by_saving)
    return Plans(rows, SavedPlan([saved[row.template_id] for row in rows if row.can_apply], config, others))


def _without_words(findings: list[Finding], *_: object) -> list[Wording]:
    return [Wording("", "")] * len(findings)


def _added_up(findings: list[OpenFinding], framework: Framework | None) -> _Found:
    findings = sorted(findings, key=lambda one: (not one.finding.phases[0].has_body, one.finding.last_steps))
    first = findings[0]
    steps = [
        PlanStep(one.finding.cause, one.saving_usd, one.wording.summary, one.wording.fix, one.wording.steps or [])
        for one in findings
    ]
    daily = [one.usd_per_day for one in findings if one.usd_per_day is not None]
    last_step = max(step for one in findings if one.layout is first.layout for step in one.finding.last_steps)
    layout = (
        replace(first.layout, steps=first.layout.steps[: last_step + 1]) if first.layout and last_step >= 0 else None
    )
    client = framework or find_framework(first.example["client"])
    return _Found(steps, sum(daily) if daily else None, first.example, layout, not client or client.can_edit_requests)


def stored_plans(stored: Connection) -> list[TemplatePlan]:
    """Each full plan's dollars and verdict as the last analysis found them. Quick, as it leaves out the steps."""
    rows = [_priced(cost, cost.avoidable_usd, bool(cost.avoidable_usd)) for cost in plans.template_costs(stored)]
    return sorted(rows, key=_by_saving)


def _by_saving(row: TemplatePlan) -> tuple[float, str]:
    return -(row.saving_usd or 0), row.template


def _row(cost: TemplateCost, found: _Found | None, markers_only: bool) -> TemplatePlan:
    if not found:
        return _priced(cost, None if cost.avoidable_usd is None else 0.0, False, markers_only)
    known = [step.saving_usd for step in found.steps if step.saving_usd is not None]
    row = _priced(cost, sum(known) if known else None, True)
    row.saving_usd_per_day, row.steps = found.usd_per_day, found.steps
    row.example_request_id = found.example["request_id"]
    return row


def _priced(cost: TemplateCost, saving: float | None, has_steps: bool, markers_only: bool = False) -> TemplatePlan:
    planned = None if cost.cost_usd is None or saving is None else cost.cost_usd - saving
    floor = cost.floor_usd if cost.floor_usd is None or planned is None else min(cost.floor_usd, planned)
    if has_steps:
        verdict = "The saving cannot be priced from this log." if saving is None else f"The plan saves {usd(saving)}."
    elif saving is None:
        verdict = "Cannot be judged: the log lacks a price, cache counts or request bodies."
    elif markers_only and cost.avoidable_usd:
        verdict = f"Markers alone save nothing worth having. The full plan saves {usd(cost.avoidable_usd)}."
    else:
        verdict = "The layout is already the best: no change that we can find is worth making."
    return TemplatePlan(*cost[:6], planned, floor, saving, None, verdict, [])


def _saved(example: Row, layout: Layout, rulebook: Rulebook) -> SavedTemplate | None:
    """None where the plan has only changes of behaviour."""
    rules, plan = rulebook[example["provider"], example["model"]], layout.plan
    has_key = "one-route" in plan.habits and rules.routing_key == "prompt_cache_key"
    if plan.keeps_markers and not plan.moves_text and not has_key:
        return None
    key = f"cachewhy-{example['template_id']}" if has_key else None
    stencil, plan = replace(layout.stencil, shapes={}), replace(plan, habits=())
    style = rules.for_request(has_markers=has_markers(example["layout"])).style
    return SavedTemplate(example["template_id"], example["provider"], example["model"], style, plan, stencil, key)
