"""Works out the plans, savings and findings of some templates from their stored calls. It stores nothing."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.counted_plans import counted_changes
from cachewhy.analysis.figures import Figures, attributed, figures_of
from cachewhy.analysis.findings import Finding, find_findings, unjudged, with_gains
from cachewhy.analysis.phases import Phased, in_phases
from cachewhy.analysis.planned_changes import CHANGE_COLUMNS, Known, Planned, plan_phases
from cachewhy.config import Config
from cachewhy.frames import with_categories
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.plans.steps import Layout, decoded_layout
from cachewhy.providers.rules import Rulebook
from cachewhy.store import plans
from cachewhy.store.connection import Connection
from cachewhy.store.plans import ALL_TIME, Era, TemplateSize
from cachewhy.workers import Workers

c = pl.col
# These two count calls without bodies. See `_weight`.
BATCH_CALLS = 300_000  # of whole families. More would only take more memory
ERA_CALLS = 300_000
_ERAS_AT_ONCE = 3  # a template with more calls than so many eras have is assessed era by era


class Assessment(NamedTuple):
    phased: Phased
    planned: Planned
    saved: pl.DataFrame  # the savings that were stored before
    rows: pl.DataFrame  # the savings now, one row per call and step
    findings: list[Finding]
    figures: list[Figures]

    @property
    def layouts(self) -> dict[int, Layout]:
        return {group: known.layout for group, known in self.planned.layouts.items()}


def family_batches(sizes: list[TemplateSize], wanted: Collection[str] | None) -> Iterator[list[TemplateSize]]:
    """The wanted templates, each together with those that can share its entries."""
    batch, calls = list[TemplateSize](), 0
    for _, grouped in groupby(sizes, lambda one: one.lead_id or one.template_id):
        family = list(grouped)
        if wanted is None or any(one.has_open_writes or one.template_id in wanted for one in family):
            size = sum(one.calls * _weight(one) for one in family)
            if batch and calls + size > BATCH_CALLS:
                yield batch
                batch, calls = [], 0
            batch += family
            calls += size
    if batch:
        yield batch


def eras_to_assess(stored: Connection, batch: list[TemplateSize]) -> list[Era]:
    """All time at once, unless the batch is one template that has too many calls for memory."""
    first = batch[0]
    era_calls = ERA_CALLS // _weight(first)
    is_huge = len(batch) == 1 and first.calls > _ERAS_AT_ONCE * era_calls
    return plans.eras_of(stored, first.template_id, era_calls) if is_huge else [ALL_TIME]


def _weight(template: TemplateSize) -> int:
    """Calls with bodies are also replayed by the workers, whose memory leaves room for only half as many."""
    return 2 if template.has_bodies else 1


def assess(
    stored: Connection,
    templates: list[str],
    changed_from: float,
    calls: StoredCalls,
    config: Config,
    workers: Workers,
    markers_only: bool = False,
    era: Era = ALL_TIME,
) -> Assessment:
    """The findings of whole families. What is stored and still holds is not worked out again."""
    phased = in_phases(with_categories(plans.fault_calls(stored, templates, era)), Rulebook(config))
    saved = with_categories(plans.savings_of(stored, templates, era))
    known = {
        row.phase_id: Known(-1 if markers_only else row.fingerprint, decoded_layout(row.layout))
        for row in plans.layouts_of(stored, templates)
    }
    planned = plan_phases(phased, known, changed_from, calls.fetch, config, workers, markers_only)
    changes = [planned.changes, _still_priced(saved, phased, planned), counted_changes(phased, markers_only)]
    gains = pl.concat([with_gains(pl.concat(changes), phased.calls), unjudged(phased)])
    findings = find_findings(phased, gains, {group: one.layout for group, one in planned.layouts.items()})
    rows = attributed(gains, findings)
    return Assessment(phased, planned, saved, rows, findings, figures_of(findings, rows, phased))


def _still_priced(saved: pl.DataFrame, phased: Phased, planned: Planned) -> pl.DataFrame:
    """The changes that earlier runs stored for the calls with bodies that this one did not replay."""
    if saved.is_empty() or not planned.layouts:
        return pl.DataFrame(schema=CHANGE_COLUMNS)
    calls = phased.calls.select("call_no", "row", "group").filter(
        c("group").is_in(list(planned.layouts)) & ~c("row").is_in(planned.priced_rows.implode())
    )
    kept = saved.filter(c("read_change").is_not_null()).join(calls, on="call_no")
    return kept.select(CHANGE_COLUMNS.names())
