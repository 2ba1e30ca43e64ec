"""Brings the stored plans, savings and findings up to date with the stored calls."""

from collections.abc import Collection, Iterator
from itertools import groupby
from math import inf
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest

from cachewhy.analysis.counted_plans import TOKEN_CHANGES, counted_changes
from cachewhy.analysis.eras import Eras
from cachewhy.analysis.figures import Figures, attributed, figures_of
from cachewhy.analysis.findings import Finding, find_findings, unjudged, with_gains
from cachewhy.analysis.phases import Phased, in_phases
from cachewhy.analysis.planned_changes import CHANGE_COLUMNS, Known, Planned, plan_phases
from cachewhy.config import Config
from cachewhy.frames import with_categories
from cachewhy.piles import Pile
from cachewhy.pipeline.stored_calls import StoredCalls
from cachewhy.pipeline.wording import Wording, word_findings
from cachewhy.plans.steps import Layout, decoded_layout, encoded_layout
from cachewhy.providers.rules import Rulebook
from cachewhy.store import plans
from cachewhy.store.connection import Connection
from cachewhy.store.plans import ALL_TIME, Era, StoredFinding, StoredLayout, TemplateSize
from cachewhy.workers import Workers

c = pl.col
BATCH_CALLS = 400_000  # of whole families. More would only take more memory
ERA_CALLS = 300_000
_ERAS_AT_ONCE = 3  # a template with more calls than so many eras have is assessed era by era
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


def update_findings(store: Connection, changed: Changed, calls: StoredCalls, config: Config, workers: Workers) -> None:
    plans.drop_orphaned_plans(store)
    sizes = plans.template_sizes(store, changed.newest_before)
    huge = {one.template_id for one in sizes if one.calls > _ERAS_AT_ONCE * ERA_CALLS}
    for templates in family_batches(sizes, changed.templates):
        if len(templates) == 1 and templates[0] in huge:
            _update_by_eras(store, templates, changed, calls, config, workers)
        else:
            assessed = assess(store, templates, changed.since, calls, config, workers)
            _store(store, templates, assessed, changed, config, workers)
            del assessed  # before the next is worked out
        store.free_memory()


def family_batches(sizes: list[TemplateSize], wanted: Collection[str] | None) -> Iterator[list[str]]:
    """The wanted templates, each together with those that can share its entries."""
    batch, calls = list[str](), 0
    for _, grouped in groupby(sizes, lambda one: one.lead_id or one.template_id):
        family = list(grouped)
        if wanted is None or any(one.has_open_writes or one.template_id in wanted for one in family):
            size = sum(one.calls for one in family)
            if batch and calls + size > BATCH_CALLS:
                yield batch
                batch, calls = [], 0
            batch += [one.template_id for one in family]
            calls += size
    if batch:
        yield batch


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


def _store(
    store: Connection, templates: list[str], assessed: Assessment, changed: Changed, config: Config, workers: Workers
) -> None:
    findings, figures = assessed.findings, assessed.figures
    wordings = word_findings(store, findings, figures, assessed.layouts, config, workers=workers)
    stored = list(_as_stored(findings, figures, wordings, plans.findings_of(store, templates), changed))
    _store_plans(store, templates, _stored_layouts(assessed), stored)
    _store_savings(store, assessed.saved, _savings(assessed), [finding.finding_id for finding in stored])


def _update_by_eras(
    store: Connection, templates: list[str], changed: Changed, calls: StoredCalls, config: Config, workers: Workers
) -> None:
    """The savings wait in scratch files until the findings are joined, and have their ids."""
    store.limit_memory()
    eras, layouts, wordings, waiting = Eras(), [], dict[int, Wording](), []
    for era in plans.eras_of(store, templates[0], ERA_CALLS):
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
    stored = list(_as_stored(*eras.joined(), worded, plans.findings_of(store, templates), changed))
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


def _still_priced(saved: pl.DataFrame, phased: Phased, planned: Planned) -> pl.DataFrame:
    """The changes that earlier runs stored for the calls with bodies that this one did not replay."""
    if saved.is_empty() or not planned.layouts:
        return pl.DataFrame(schema=CHANGE_COLUMNS)
    calls = phased.calls.select("call_no", "row", "group").filter(
        c("group").is_in(list(planned.layouts)) & ~c("row").is_in(planned.priced_rows.implode())
    )
    kept = saved.filter(c("read_change").is_not_null()).join(calls, on="call_no")
    return kept.select(CHANGE_COLUMNS.names())


def _as_stored(
    findings: list[Finding],
    figures: list[Figures],
    wordings: list[Wording],
    before: list[StoredFinding],
    changed: Changed,
) -> Iterator[StoredFinding]:
    """A finding keeps the id of the stored one that had its cause at its time."""
    earlier: dict[tuple[str, str], list[StoredFinding]] = {}
    for one in before:
        earlier.setdefault((one.template_id, one.cause), []).append(one)
    taken, seen = {one.finding_id for one in before}, set[tuple[str, str]]()
    for finding, own, words in zip(findings, figures, wordings, strict=True):
        key = (finding.phases[0].template_id, finding.cause)
        same = next((one for one in earlier.get(key, []) if _overlap(one, own)), None)
        if same:
            earlier[key].remove(same)
        finding_id = same.finding_id if same else _new_id(key, own.first_at, taken)
        taken.add(finding_id)
        status = _status(finding, same, key in seen, key[0] in changed.busy_templates)
        seen.add(key)
        yield StoredFinding(
            finding_id, *key, words.fix_name, status, own.first_at, own.last_at, own.usd_per_day,
            not finding.phases[0].has_body, own.achieved_usd, own.example_call_no, words.summary, words.fix,
            words.before, words.after, words.steps,
        )  # fmt: skip


def _overlap(stored: StoredFinding, found: Figures) -> bool:
    if stored.first_at is None or found.first_at is None:
        return stored.first_at == found.first_at
    return stored.first_at <= (found.last_at or inf) and found.first_at <= (stored.last_at or inf)


def _new_id(key: tuple[str, str], first_at: float | None, taken: set[str]) -> str:
    name = " ".join(key)
    while (finding_id := "f_" + xxh3_64_hexdigest(name.encode())[:10]) in taken:
        name += f" {first_at}"
    return finding_id


def _status(finding: Finding, before: StoredFinding | None, had_cause_before: bool, has_new_calls: bool) -> str:
    if not finding.is_open:
        return "resolved"
    if before and before.status != "resolved":
        return "ongoing" if has_new_calls else before.status
    return "reopened" if before or had_cause_before else "new"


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
