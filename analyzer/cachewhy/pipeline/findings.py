"""Brings the stored plans, savings and findings up to date with the stored calls."""

from collections.abc import Collection
from math import inf
from typing import NamedTuple

import polars as pl

from cachewhy.analysis.counted_plans import TOKEN_CHANGES
from cachewhy.analysis.eras import Eras
from cachewhy.config import Config
from cachewhy.frames import with_categories
from cachewhy.piles import Pile
from cachewhy.pipeline.assessment import Assessment, assess, eras_to_assess, family_batches
from cachewhy.pipeline.statuses import as_stored
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.wording import Wording, word_findings
from cachewhy.plans.steps import encoded_layout
from cachewhy.store import plans
from cachewhy.store.connection import Connection
from cachewhy.store.plans import Era, StoredFinding, StoredLayout
from cachewhy.workers import Workers, release_memory

_SAVING_COLUMNS = (
    "call_no",
    "template_id",
    "started_at",
    "phase_id",
    "step_no",
    "finding_id",
    "is_affected",
    "is_typical",
    "saving_usd",
    *TOKEN_CHANGES,
)


class Changed(NamedTuple):
    """What a run did to the stored calls."""

    templates: Collection[str] | None = None  # whose calls changed. None for all
    busy_templates: Collection[str] = ()  # those with new calls. The others' findings keep their status
    since: float = -inf  # no earlier call has a new verdict
    newest_before: float | None = None  # the newest time before the run


def update_findings(store: Connection, changed: Changed, calls: StoredCalls, config: Config, workers: Workers) -> None:
    plans.drop_orphaned_plans(store)
    for batch in family_batches(plans.template_sizes(store, changed.newest_before), changed.templates):
        templates = [one.template_id for one in batch]
        if len(eras := eras_to_assess(store, batch)) > 1:
            _update_by_eras(store, templates, eras, changed, calls, config, workers)
        else:
            assessed = assess(store, templates, changed.since, calls, config, workers)
            _store(store, templates, assessed, changed, config, workers)
            del assessed  # before the next is worked out
        if store.is_long_draft:
            store.free_memory()
            release_memory()


def _store(
    store: Connection, templates: list[str], assessed: Assessment, changed: Changed, config: Config, workers: Workers
) -> None:
    findings, figures = assessed.findings, assessed.figures
    # In a long run, the pages for several tasks at once would take too much memory.
    helpers = None if store.is_long_draft else workers
    wordings = word_findings(store, findings, figures, assessed.layouts, config, workers=helpers)
    stored = list(as_stored(findings, figures, wordings, plans.findings_of(store, templates), changed.busy_templates))
    _store_plans(store, templates, _stored_layouts(assessed), stored)
    _store_savings(store, assessed.saved, _savings(assessed), [finding.finding_id for finding in stored])


def _update_by_eras(
    store: Connection,
    templates: list[str],
    periods: list[Era],
    changed: Changed,
    calls: StoredCalls,
    config: Config,
    workers: Workers,
) -> None:
    """The savings wait in scratch files until the findings are joined, and have their ids."""
    store.limit_memory()
    eras, layouts, wordings, waiting = Eras(), [], dict[int, Wording](), []
    for era in periods:
        assessed = assess(store, templates, changed.since, calls, config, workers, era=era)
        numbers = eras.add(assessed.phased, assessed.findings, assessed.figures, assessed.rows)
        worded = word_findings(store, assessed.findings, assessed.figures, assessed.layouts, config)
        wordings.update(zip(numbers, worded, strict=True))
        layouts += _stored_layouts(assessed)
        savings = _savings(assessed)
        pile = Pile(calls.scratch, savings.schema)
        pile.add(savings)
        pile.spill()
        waiting.append((era, numbers, pile))
        del assessed, savings  # before the next is worked out
    worded = [wordings[number] for number in sorted(wordings)]
    stored = list(as_stored(*eras.joined(), worded, plans.findings_of(store, templates), changed.busy_templates))
    _store_plans(store, templates, layouts, stored)
    for era, numbers, pile in waiting:
        saved = with_categories(plans.savings_of(store, templates, era))
        _store_savings(store, saved, pile.take(), [stored[number].finding_id for number in numbers])
        store.free_memory()


def _stored_layouts(assessed: Assessment) -> list[StoredLayout]:
    layouts = assessed.planned.layouts
    phases = [assessed.phased.phases[group] for group in layouts]
    return [
        StoredLayout(
            one.phase_id, one.template_id, one.first_at, one.last_at, known.fingerprint, encoded_layout(known.layout)
        )
        for one, known in zip(phases, layouts.values(), strict=True)
    ]


def _store_plans(
    store: Connection, templates: list[str], layouts: list[StoredLayout], findings: list[StoredFinding]
) -> None:
    frames = (pl.DataFrame(some, orient="row", infer_schema_length=None) for some in (layouts, findings))
    plans.replace_plans(store, templates, *frames)


def _savings(assessed: Assessment) -> pl.DataFrame:
    """As they are stored, but with their finding's number for its id."""
    rows, phase_ids = assessed.rows, pl.Series([phase.phase_id for phase in assessed.phased.phases], dtype=pl.Int64)
    return rows.with_columns(phase_id=phase_ids[rows["group"]], finding_id="finding").select(_SAVING_COLUMNS)


def _store_savings(store: Connection, saved: pl.DataFrame, savings: pl.DataFrame, ids: list[str]) -> None:
    """Only the calls whose rows differ are written."""
    wanted = savings.with_columns(finding_id=pl.Series(ids, dtype=pl.String).gather(savings["finding_id"]))
    outdated = saved.select("call_no", "template_id").clear()
    if len(saved):
        both = pl.concat([wanted, saved.select(_SAVING_COLUMNS)])
        outdated = both.filter(both.hash_rows().is_unique()).select("call_no", "template_id").unique()
        wanted = wanted.join(outdated, on=["call_no", "template_id"], how="semi")
    plans.replace_savings(store, outdated, wanted)
