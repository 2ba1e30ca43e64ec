"""The stage that turns a run's records into new calls, and into changes to the calls that are stored."""

from typing import NamedTuple

import polars as pl

from cachewhy.analysis.holdings import FORMER_NAME, FORMER_PATTERN, REREAD_COLUMNS, Holdings, Reread, holdings_of
from cachewhy.analysis.strays import Hour, hours_of, usual_period
from cachewhy.ingest.formats.trees import outer_spans
from cachewhy.ingest.intake import Intake
from cachewhy.ingest.logs import EMPTY
from cachewhy.pipeline.read import RunPlan
from cachewhy.store import records
from cachewhy.store.connection import Connection

c = pl.col


class Identified(NamedTuple):
    """`holdings.new` and `holdings.copies` have `has_text`, and the first also the flag for a stray time."""

    holdings: Holdings
    spans: pl.DataFrame
    new_calls: int
    duplicates: int
    too_old: int  # records from a pruned period
    is_first_run: bool


def identify(intake: Intake, plan: RunPlan, stored: Connection | None) -> Identified:
    pruned_before, text_pruned_before = records.pruned_before(stored) if stored else (0, 0)
    recent = intake.calls.filter(_is_from(pruned_before)) if pruned_before else intake.calls
    too_old = len(intake.calls) - len(recent)
    recent = recent.with_columns(has_text=pl.lit(bool(plan.config.store_text)) & _is_from(text_pruned_before))
    reread = pl.DataFrame(_reread_logs(intake, plan, stored), REREAD_COLUMNS, orient="row")
    outer = pl.Series(dtype=pl.String)
    if stored and len(intake.spans):
        outer = outer_spans(intake.spans, records.related_spans(stored, intake.spans))
        recent = recent.filter(~c("request_id").is_in(outer.implode()).fill_null(False))
    if stored:
        related = records.related_records(stored, recent, reread, outer)
    else:
        related = recent.clear().with_columns(call_no=pl.lit(None, pl.Int64), is_counted=True)
    holdings = holdings_of(recent, related, reread, outer)
    hours = [*hours_of(holdings.new), *(_stored_hours(stored) if stored else ())]
    holdings = holdings._replace(new=usual_period(hours).flagged(holdings.new))
    new_calls = max(0, len(holdings.new) - len(holdings.replaced))
    return Identified(holdings, intake.spans, new_calls, len(recent) - new_calls, too_old, is_first_run=not stored)


def store_identified(store: Connection, identified: Identified) -> None:
    """To be called once the new calls are stored, and before anything is worked out from them."""
    holdings = identified.holdings
    records.move_calls(store, holdings.moved)
    records.replace_copies(store, holdings.revised, holdings.copies)
    records.add_spans(store, identified.spans)
    if len(holdings.revised):
        records.list_former_logs(store, FORMER_PATTERN)
    if not identified.is_first_run:
        flag_stray_times(store)


def flag_stray_times(store: Connection) -> None:
    """A time that was stray no longer is once other calls have caught up with it."""
    records.flag_stray_times(store, *usual_period(_stored_hours(store)))


def _stored_hours(stored: Connection) -> list[Hour]:
    return [Hour(*row) for row in records.busy_hours(stored)]


def _reread_logs(intake: Intake, plan: RunPlan, stored: Connection | None) -> list[Reread]:
    found, remapped = [], set(plan.remapped_logs(intake))
    for name, run_id in (records.last_runs(stored, intake.tallies) if stored else {}).items():
        tally = intake.tallies[name]
        former_name = FORMER_NAME.format(name, run_id) if tally.problem in ("", EMPTY) else None
        found.append(Reread(name, intake.resumed_after[name], former_name, name in remapped))
    return found


def _is_from(at: float) -> pl.Expr:
    """A call without a time is never too old."""
    return (c("started_at") >= at).fill_null(True)
